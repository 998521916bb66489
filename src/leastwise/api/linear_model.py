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
    """A fitted model, as `lm` and the other fitting functions return it. It never changes.

    Where a method takes `vcov`, that chooses the kind of standard error: any value that `lm` takes,
    or `"classical"`. By default it is the kind that the model was fitted with. Where a method takes
    `level`, that is the confidence level of its intervals. Every plot returns a Matplotlib figure,
    and draws in the axes `ax` if they are given.

    A method that has no meaning for the model's estimator raises an error that says why.
    """

    _subclasses: ClassVar[dict[type[Estimator], type["LinearModel"]]] = {}

    def __init_subclass__(cls, estimator: type[Estimator] | None = None) -> None:
        """Register a subclass as the model class of `estimator`, whose own methods it adds."""
        super().__init_subclass__()
        if estimator:
            cls._subclasses[estimator] = cls

    @classmethod
    def _class_for(cls, fit: Fit) -> type["LinearModel"]:
        """Return the class that is registered for the fit's estimator, or else `LinearModel`."""
        own = (x for kind, x in cls._subclasses.items() if isinstance(fit.estimator, kind))
        return next(own, LinearModel)


def model_of(data: FittedData[Fit], history: History) -> LinearModel:
    """Return a fit as a model of its estimator's own class."""
    return LinearModel._class_for(data.fit)(data, history)
