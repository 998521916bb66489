"""How a `Reestimated` fit saves its shift from least squares."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from leastwise.estimators.reestimated import CoefficientShift
from leastwise.fitting.linearization import Linearization
from leastwise.support.records import (
    MatrixRows,
    Number,
    Record,
    principal_axes,
    require_agreement,
    sized_matrix,
)


class SavedShift(Record):
    """An estimator subclasses this to add what else it saves."""

    move: list[Number]
    sigma: Annotated[float, Field(gt=0, lt=1e300)]
    meat: MatrixRows
    lone_rows: MatrixRows  # principal axes

    @classmethod
    def state_of(cls, found: CoefficientShift, **others: Any) -> dict[str, Any]:
        lone_rows = principal_axes(found.lone_rows)
        shift = {"move": found.move.tolist(), "sigma": found.sigma, "meat": found.meat.tolist()}
        return cls.model_validate({**shift, "lone_rows": lone_rows, **others}).model_dump()

    def shift_from(self, start: Linearization) -> CoefficientShift:
        rank = len(start.solution.kept)
        require_agreement(len(self.move) == rank, "estimator")
        meat, lone_rows = sized_matrix(self.meat, rank, rank), sized_matrix(self.lone_rows, rank)
        return CoefficientShift(np.array(self.move), self.sigma, meat, lone_rows.T)
