"""`rlm`, which fits a formula by robust regression, and the model that it returns."""

from typing import Any, cast

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.robust.estimator import RobustFit, RobustRegression
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.padding import for_each_row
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
    unit: PerRow = None,
    time: PerRow = None,
    by: Names | None = None,
) -> "RobustModel | Any":
    """Fit a robust linear model, which a few outlying rows cannot sway.

    `method="mm"` gives the MM estimate, as in R's `lmrob`. It withstands a group of bad rows even
    if they lie far out in the predictors. `method="huber"` gives Huber's M estimate, as in
    `MASS::rlm`. It is quicker, but withstands only outliers in the response. The other arguments
    are those of `lm`.

    Returns:
        A `RobustModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    options |= {"unit": unit, "time": time}
    return fit_formula(RobustRegression(method), formula, data, **options, vcov=vcov, by=by)


class RobustModel(LinearModel, estimator=RobustRegression):
    """The `LinearModel` that `rlm` returns."""

    def robustness_weights(self, *, pad: bool = False) -> Vector:
        """Return the weight that the fit gave each row used, from 0 for an outlier up to 1.

        To line up with the data, give `pad=True`. A row that the fit left out then gets NaN.
        """
        fit = cast(RobustFit, self._fit)
        return for_each_row(
            self._data, lambda fitted: fit.robustness_weights(fitted.matrix, fitted.residuals), pad
        )
