"""`gls`: generalized least squares, with the errors' correlation estimated by REML."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from leastwise.estimators.gls.autoregressive import autoregressive_fit
from leastwise.estimators.gls.correlated_fit import CorrelatedFit
from leastwise.estimators.gls.unstructured import unstructured_fit
from leastwise.estimators.reestimated import least_squares_start
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.support.errors import LeastwiseError, require_choice

_FITS = {"ar1": autoregressive_fit, "unstructured": unstructured_fit}


@dataclass(frozen=True)
class GeneralizedLeastSquares(Estimator):
    """The estimator behind `gls`."""

    correlation: str = "ar1"
    function = "gls"

    def __post_init__(self) -> None:
        object.__setattr__(self, "correlation", str(self.correlation).lower())
        require_choice("correlation", self.correlation, list(_FITS))

    @property
    def name(self) -> str:
        return self.correlation

    @property
    def label(self) -> str:
        return "GLS" if self.correlation == "ar1" else "GLS, unstructured"

    def starts_from_least_squares(self, formula: Formula) -> bool:
        return True

    def fit(self, problem: Problem) -> CorrelatedFit:
        start = least_squares_start(problem, "no errors whose correlation could be estimated")
        if start.fit.df_residual < 2:
            raise LeastwiseError(
                "There are too few residuals from which to estimate a correlation."
            )
        return _FITS[self.correlation](self, start)

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> CorrelatedFit:
        from leastwise.estimators.gls.record import RECORDS

        return RECORDS[self.correlation].model_validate(state).fit_from(self, linearization)
