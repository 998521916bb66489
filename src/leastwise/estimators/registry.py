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
    """The estimator that the user named in some `argument`, with any options that are not None."""
    require_choice(argument, name, list(ESTIMATORS))
    estimator = ESTIMATORS[name]
    given = {option: value for option, value in options.items() if value is not None}
    for option in (x for x in given if x not in estimator.option_names):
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
