"""The one list of the estimators. Saved models, the command line and `Regressor` look here."""

from typing import Any

from leastwise.estimators.gls.estimator import GeneralizedLeastSquares
from leastwise.estimators.ols.estimator import OLS
from leastwise.estimators.penalized.estimator import LassoRegression, RidgeRegression
from leastwise.estimators.robust.estimator import RobustRegression
from leastwise.fitting.estimator import Estimator
from leastwise.support.errors import LeastwiseError, listing, require_choice

ESTIMATORS: dict[str, Estimator] = {}


def register(*estimators: Estimator) -> None:
    """List each estimator under its name, with its default options."""
    ESTIMATORS.update({estimator.name: estimator for estimator in estimators})


def estimator_named(argument: str, name: str, **options: Any) -> Estimator:
    """Return the estimator called `name`, with those of the `options` that are not None.

    `argument` is the argument or flag in which the user gave the name, for use in error messages.
    """
    require_choice(argument, name, list(ESTIMATORS))
    estimator = ESTIMATORS[name]
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if option not in estimator.option_names:
            takers = [repr(key) for key, each in ESTIMATORS.items() if option in each.option_names]
            raise LeastwiseError(f"A {option} needs {argument} to be {listing(takers, last='or')}.")
    return estimator.with_options(given)


register(
    OLS,
    RobustRegression("mm"),
    RobustRegression("huber"),
    GeneralizedLeastSquares("ar1"),
    LassoRegression(),
    RidgeRegression(),
)
