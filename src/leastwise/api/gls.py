"""`gls`, which fits a formula whose errors are correlated."""

from typing import Any

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.gls.estimator import GeneralizedLeastSquares
from leastwise.fitting.arguments import PerRow
from leastwise.formula.formula import Formula


def gls(
    formula: str | Formula,
    data: Data = None,
    *,
    correlation: str = "ar1",
    unit: PerRow = None,
    time: PerRow = None,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: Names | None = None,
) -> "LinearModel | Any":
    """Fit a linear model with correlated errors, by generalized least squares.

    The correlations are estimated by REML, as nlme's `gls` does it.

    Args:
        formula: As for `lm`.
        data: Any kind of data that `lm` takes.
        correlation: `"ar1"` for errors whose correlation is `rho` to the power of the steps between
            their times. `"unstructured"` gives each time its own variance and each pair of times
            its own correlation, which is the usual analysis of a trial with repeated measures.
        unit: The column that says whose measurement a row is, such as the patient. Errors of
            different units are independent. Without it, the rows are one series.
        time: The column or expression that says when a row was measured. Without it, a row's place
            among the rows of its unit is its time, so that a row that is left out is a gap.
        weights: As for `lm`.
        subset: As for `lm`.
        contrasts: As for `lm`.
        vcov: Only `"classical"`, since the model itself allows for the correlation.
        by: As for `lm`.

    Returns:
        A `LinearModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    estimator = GeneralizedLeastSquares(correlation)
    return fit_formula(estimator, formula, data, **options, vcov=vcov, by=by, unit=unit, time=time)
