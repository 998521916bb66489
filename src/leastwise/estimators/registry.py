"""The one list of the estimators. Saved models, the command line and `Regressor` look here."""

from typing import Any

from leastwise.estimators.glm.estimator import GeneralizedLinear
from leastwise.estimators.gls.estimator import GeneralizedLeastSquares
from leastwise.estimators.instruments.estimator import TwoStageLeastSquares
from leastwise.estimators.mixed.estimator import LinearMixed
from leastwise.estimators.ols.estimator import OLS
from leastwise.estimators.penalized.estimator import LassoRegression, RidgeRegression
from leastwise.estimators.robust.estimator import RobustRegression
from leastwise.fitting.estimator import Estimator
from leastwise.support.errors import LeastwiseError, listing, require_choice

ESTIMATORS: dict[str, Estimator] = {}


def register(*estimators: Estimator) -> None:
    """List each estimator under its name, with its default options."""
    ESTIMATORS.update({estimator.name: estimator for estimator in estimators})


def estimator_named(argument: str, name: str | None, **options: Any) -> Estimator:
    """Return the estimator called `name`, with those of the `options` that are not None.

    Without a name it is least squares, unless an option belongs to just one estimator. `argument`
    is the argument or flag in which the user gives the name, for use in error messages.
    """
    given = {option: value for option, value in options.items() if value is not None}
    if name is None:
        takers = [key for key, each in ESTIMATORS.items() if given.keys() & set(each.option_names)]
        name = takers[0] if len(takers) == 1 else OLS.name
    require_choice(argument, name, list(ESTIMATORS))
    estimator = ESTIMATORS[name]
    for option in given:
        if option not in estimator.option_names:
            takers = [repr(key) for key, each in ESTIMATORS.items() if option in each.option_names]
            raise LeastwiseError(
                f"The option {option} needs {argument} to be {listing(takers, last='or')}."
            )
    return estimator.with_options(given)


register(
    OLS,
    GeneralizedLinear(),
    LinearMixed(),
    TwoStageLeastSquares(),
    RobustRegression("mm"),
    RobustRegression("huber"),
    GeneralizedLeastSquares("ar1"),
    GeneralizedLeastSquares("unstructured"),
    LassoRegression(),
    RidgeRegression(),
)
