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
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: Names | None = None,
) -> "LinearModel | Any":
    """Fit a linear model with autocorrelated errors, by generalized least squares.

    The errors follow an AR(1) process over the rows used, in their order, and `correlation` must be
    `"ar1"`. The autocorrelation is estimated by REML, as nlme's `gls` does with `corAR1()`, and is
    the model's `rho`. The other arguments are those of `lm`.

    Returns:
        A `LinearModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    estimator = GeneralizedLeastSquares(correlation)
    return fit_formula(estimator, formula, data, **options, vcov=vcov, by=by)
