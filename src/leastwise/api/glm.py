"""`glm`, which fits a generalized linear model, and the model that it returns."""

from typing import Any

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.glm.estimator import GeneralizedLinear
from leastwise.fitting.arguments import PerRow
from leastwise.formula.formula import Formula


def glm(
    formula: str | Formula,
    data: Data = None,
    *,
    family: str | None = None,
    link: str | None = None,
    firth: bool = False,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    unit: PerRow = None,
    time: PerRow = None,
    by: Names | None = None,
) -> "GeneralizedModel | Any":
    """Fit a generalized linear model, such as a logistic or a Poisson regression.

    Args:
        formula: As for `lm`, with any effects to absorb after a `|`. A binomial response may be 0
            or 1, true or false, two levels, `cbind(successes, failures)`, or a proportion whose
            weight is its number of trials.
        data: Any kind of data that `lm` takes.
        family: The distribution of the response, which must be given. It is `"binomial"`,
            `"poisson"`, `"negative_binomial"`, `"gamma"`, `"gaussian"`, `"quasibinomial"` or
            `"quasipoisson"`.
        link: The function of the mean that is linear in the terms: `"logit"`, `"probit"`,
            `"cloglog"`, `"cauchit"`, `"log"`, `"identity"`, `"inverse"` or `"sqrt"`. The default
            is R's for the family.
        firth: Whether to use Firth's penalty, which keeps the estimates finite under separation.
        weights: As for `lm`. For a binomial or a count, a weight of 2 counts a row twice.
        subset: As for `lm`.
        contrasts: As for `lm`.
        vcov: As for `lm`.
        unit: As for `lm`.
        time: As for `lm`.
        by: As for `lm`.

    Returns:
        A `GeneralizedModel` or, with `by`, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    options |= {"unit": unit, "time": time}
    estimator = GeneralizedLinear(family, link, firth)
    return fit_formula(estimator, formula, data, **options, vcov=vcov, by=by)


class GeneralizedModel(LinearModel, estimator=GeneralizedLinear):
    """The `LinearModel` that `glm` returns."""

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._figure("deviance")

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with only the intercept and any offset."""
        return self._figure("null_deviance")

    @property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion, or 1 for a family that fixes it."""
        return self._fit.scale**2

    @property
    def theta(self) -> float:
        """The negative binomial's θ, with which the variance is μ + μ²/θ."""
        if "theta" not in self._fit.figures:
            raise AttributeError('Only a model with family="negative_binomial" has a theta.')
        return self._figure("theta")
