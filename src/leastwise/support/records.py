"""The building blocks of a saved model's records, which Pydantic checks as it reads them.

Pydantic is slow to import, so this module is imported only to save or to load.
"""

from typing import Annotated, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError

# A file cannot be trusted, so its numbers are bounded: floats short of overflow, and counts at the
# largest whole number that a float holds exactly.
Number = Annotated[float, Field(gt=-1e300, lt=1e300)]
Size = Annotated[float, Field(ge=0, lt=1e300)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
MatrixRows: TypeAlias = list[list[Number]]


class Record(BaseModel):
    """The base of every saved record. It refuses wrong types, unknown fields, NaN and infinity."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def require_agreement(condition: bool, part: str) -> None:
    """Refuse a saved model unless `condition` holds. `part` names the inconsistent entry."""
    if not condition:
        raise LeastwiseError(f"The entry for its {part} does not agree with the rest.")


def sized_matrix(
    rows: MatrixRows, width: int, height: int | None = None, part: str = "covariance"
) -> Matrix:
    """Return saved rows as a matrix, after checking its shape.

    The matrix must have `width` columns and, if `height` is given, that many rows. `part` names the
    entry in the error.
    """
    require_agreement(all(len(row) == width for row in rows) and height in (None, len(rows)), part)
    return np.array(rows, float).reshape(len(rows), width)


def principal_axes(columns: Matrix) -> MatrixRows:
    """Return the rows of a matrix B for which BᵀB = A Aᵀ, where A is `columns`.

    With the singular value decomposition A = U S Vᵀ, B is (U S)ᵀ. Each column of A comes from one
    row of the data, so saving B keeps the sum of their outer products without listing those
    columns.
    """
    axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return list((axes * lengths).T.tolist())
