"""What a fit with correlated errors saves."""

from typing import Annotated

import numpy as np
from pydantic import Field

from leastwise.estimators.gls.autoregressive import AutoregressiveFit
from leastwise.estimators.gls.unstructured import UnstructuredFit
from leastwise.estimators.shift_record import SavedShift
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.linearization import Linearization
from leastwise.support.records import Count, MatrixRows, Number, require_agreement, sized_matrix


class SavedAutoregressiveFit(SavedShift):
    """The defaults are for a model of format 2, which saved only ρ."""

    rho: Annotated[float, Field(gt=-1, lt=1)]
    log_likelihood: Number | None = None
    step: str = "1"
    gaps: Count = 0

    def fit_from(self, estimator: Estimator, start: Linearization) -> AutoregressiveFit:
        own = self.log_likelihood, self.rho, self.step, self.gaps
        return AutoregressiveFit(estimator, start, self.shift_from(start), *own)


class SavedUnstructuredFit(SavedShift):
    log_likelihood: Number
    times: Annotated[list[str], Field(min_length=2)]
    covariance: MatrixRows
    changes: Annotated[MatrixRows, Field(min_length=1)]

    def fit_from(self, estimator: Estimator, start: Linearization) -> UnstructuredFit:
        shift = self.shift_from(start)
        covariance = sized_matrix(self.covariance, len(self.times), len(self.times))
        require_agreement(np.linalg.eigvalsh(covariance)[0] > 0, "covariance")
        changes = sized_matrix(self.changes, 1 + shift.meat.size)
        own = self.log_likelihood, self.times, covariance, changes
        return UnstructuredFit(estimator, start, shift, *own)


RECORDS: dict[str, type[SavedAutoregressiveFit | SavedUnstructuredFit]] = {
    "ar1": SavedAutoregressiveFit,
    "unstructured": SavedUnstructuredFit,
}
