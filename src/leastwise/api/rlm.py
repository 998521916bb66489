"""`rlm`, which fits a formula so that a few wild rows cannot sway it."""

from typing import Any, cast

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.robust.estimator import RobustFit, RobustRegression
from leastwise.fitting.arguments import PerRow
from leastwise.formula.formula import Formula
from leastwise.support.arrays import Vector


def rlm(
    formula: str | Formula,
    data: Data = None,
    *,
    method: str = "mm",
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: Names | None = None,
) -> "RobustModel | Any":
    """Fit a linear model that a few wild rows cannot sway. The arguments are those of `lm`.

    `method="mm"`, as in R's `lmrob`, withstands a group of bad rows even far out in the
    predictors. `"huber"`, as in `MASS::rlm`, is quicker, and withstands only wild responses.

    Returns:
        The model or, with `by` or with `cbind(y1, y2)` as the response, the `Models`.
    """
    rows = {"weights": weights, "subset": subset, "contrasts": contrasts}
    return fit_formula(RobustRegression(method), formula, data, **rows, vcov=vcov, by=by)


class RobustModel(LinearModel, estimator=RobustRegression):
    """The `LinearModel` that `rlm` returns."""

    def robustness_weights(self) -> Vector:
        """For each row used, the weight from 0 to 1 that the fit gave it."""
        fit = cast(RobustFit, self._fit)
        return self._data.gather(
            lambda fitted: fit.robustness_weights(fitted.matrix, fitted.residuals), is_dense=False
        )
