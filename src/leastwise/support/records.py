"""The building blocks of a saved model's records, which Pydantic checks as it reads them.

Pydantic is slow to import, so this module is imported only to save or to load.
"""

from typing import Annotated, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError

Number = Annotated[float, Field(gt=-1e300, lt=1e300)]
Size = Annotated[float, Field(ge=0, lt=1e300)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
MatrixRows: TypeAlias = list[list[Number]]


class Record(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def require_agreement(condition: bool, part: str) -> None:
    if not condition:
        raise LeastwiseError(f"The entry for its {part} does not agree with the rest.")


def sized_matrix(
    rows: MatrixRows, width: int, height: int | None = None, part: str = "covariance"
) -> Matrix:
    """A saved matrix, which must have this many columns, and this many rows if that is given."""
    require_agreement(all(len(row) == width for row in rows) and height in (None, len(rows)), part)
    return np.array(rows, float).reshape(len(rows), width)


def principal_axes(columns: Matrix) -> MatrixRows:
    """Rows with the same sum of outer products as these columns. None is a row of the data."""
    axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return list((axes * lengths).T.tolist())
