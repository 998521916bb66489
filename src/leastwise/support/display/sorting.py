"""The order of a table's rows for `Table.sort`, and the cells of a table after `Table.round`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastwise.support.arrays import Indices, Vector
from leastwise.support.display.text_table import TextColumn, TextTable

if TYPE_CHECKING:
    from leastwise.support.display.table import Table


def sorted_order(columns: Sequence[NDArray[Any]], descending: bool) -> Indices:
    """Return the positions of the rows in the order of the first column, then the second, and on.

    Rows that tie keep their order, and NaN comes last in either direction.
    """
    keys = [-_ranks(values) if descending else _ranks(values) for values in columns]
    return np.asarray(np.lexsort(keys[::-1]))


def _ranks(values: NDArray[Any]) -> Vector:
    """Return numbers that sort as the values do. Levels such as "2" and "10" sort as numbers."""
    try:
        return values.astype(float)
    except (TypeError, ValueError):
        texts = [str(value).casefold() for value in values]
        return np.unique(texts, return_inverse=True)[1].astype(float)


def rounded_layout(table: "Table", digits: int) -> TextTable:
    """Lay out a rounded table with just its `digits` decimals, whatever its layout was before."""
    columns = []
    for name, values in table.items():
        is_rounded = values.dtype.kind == "f"
        cells = _rounded_cells(name, values, digits) if is_rounded else list(map(str, values))
        columns.append(TextColumn(table.heading(name), cells, flush_left=values.dtype.kind == "O"))
    return TextTable(table.rows, columns)


def _rounded_cells(name: str, values: Vector, digits: int) -> list[str]:
    """Return the cells of the column `name`, whose values were rounded to `digits` decimals."""
    is_count = name.startswith("df") and np.array_equal(values, values.round(), equal_nan=True)
    decimals = 0 if is_count else digits

    def cell(value: float) -> str:
        if not math.isfinite(value):
            return "NA" if math.isnan(value) else f"{value}".replace("inf", "Inf")
        if name == "p_value" and value == 0:  # A small p-value must not seem to be exactly 0.
            return f"<{10.0**-decimals:.{decimals}f}"
        return f"{value:z.{decimals}f}"

    return list(map(cell, values.tolist()))
