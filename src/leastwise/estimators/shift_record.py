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
    """The saved form of a `CoefficientShift`. An estimator subclasses it to save more fields."""

    move: list[Number]
    sigma: Annotated[float, Field(gt=0, lt=1e300)]
    meat: MatrixRows
    lone_rows: MatrixRows  # as their principal axes, so that no row of the data is saved

    @classmethod
    def state_of(cls, shift: CoefficientShift, **others: Any) -> dict[str, Any]:
        """Return the record as values that JSON holds. `others` are the fields of a subclass."""
        fields = {
            "move": shift.move.tolist(),
            "sigma": shift.sigma,
            "meat": shift.meat.tolist(),
            "lone_rows": principal_axes(shift.lone_rows),
        }
        return cls.model_validate({**fields, **others}).model_dump()

    def shift_from(self, start: Linearization) -> CoefficientShift:
        """Rebuild the shift, and check that its sizes agree with the least-squares fit `start`."""
        rank = len(start.solution.kept)
        require_agreement(len(self.move) == rank, "estimator")
        meat = sized_matrix(self.meat, rank, rank)
        lone_rows = sized_matrix(self.lone_rows, rank)
        return CoefficientShift(np.array(self.move), self.sigma, meat, lone_rows.T)
