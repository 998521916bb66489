"""The model that every fitting function returns."""

from typing import ClassVar

from leastwise.api.model.coefficient_methods import CoefficientMethods
from leastwise.api.model.diagnostic_methods import DiagnosticMethods
from leastwise.api.model.effect_methods import EffectMethods
from leastwise.api.model.hypothesis_methods import HypothesisMethods
from leastwise.api.model.prediction_methods import PredictionMethods
from leastwise.api.model.refitting_methods import RefittingMethods
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.selection.history import History


class LinearModel(
    CoefficientMethods,
    PredictionMethods,
    DiagnosticMethods,
    HypothesisMethods,
    EffectMethods,
    RefittingMethods,
):
    """A fitted model. `lm` and the other fitting functions make one, and nothing changes it.

    Wherever a method takes `vcov`, it is as for `lm`, or `"classical"`. By default it is the fit's.
    A method that has no meaning for the model's estimator raises an error that says why.
    """

    _subclasses: ClassVar[dict[type[Estimator], type["LinearModel"]]] = {}

    def __init_subclass__(cls, estimator: type[Estimator] | None = None) -> None:
        """A subclass adds the methods that only the fits of one `estimator` have."""
        if estimator:
            cls._subclasses[estimator] = cls


def model_of(data: FittedData[Fit], history: History) -> LinearModel:
    """The model of a fit, in the class that has its estimator's own methods."""
    classes = LinearModel._subclasses.items()
    own = (model for estimator, model in classes if isinstance(data.fit.estimator, estimator))
    return next(own, LinearModel)(data, history)
