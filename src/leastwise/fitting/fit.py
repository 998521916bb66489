"""The fitting pass."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Vector
from leastwise.data.chunk import Chunk
from leastwise.data.columns import Factor, Logical, Times
from leastwise.data.source import CHUNK_ROWS, Source
from leastwise.design.design import Design
from leastwise.design.rows import ModelRows
from leastwise.design.survey import no_rows_error
from leastwise.errors import LeastwiseError
from leastwise.fitting.estimate import Estimate, Tally
from leastwise.fitting.reduce import triangle_of
from leastwise.formula.syntax import Name
from leastwise.linalg.triangle import Triangle

_LARGEST_VALUE = 1e150  # whose square is still a float64


def fit_design(design: Design, source: Source) -> Estimate:
    if design.formula.response is None:
        raise LeastwiseError(f"The formula {design.formula} has no response. Put one before the ~.")
    # A column that is a term by itself has its mean in the triangle, unless that is weighted.
    in_triangle = {
        variable.name: term.start
        for term in design.terms
        if isinstance(variable := term.term.variables[0], Name)
        and len(term.term) == 1
        and not (term.factors or design.recipe.weights)
    }
    summed = [name for name in design.recipe.columns_of(design.inputs) if name not in in_triangle]

    def reduce_chunk(chunk: Chunk) -> _Totals:
        rows = design.encode(chunk)
        return _Totals(triangle_of(rows), Tally.of(rows), _column_sums(rows, summed))

    totals = source.reduce(reduce_chunk, _Totals.merge, design.recipe.columns, fitting_rows(design))
    triangle, tally = totals.triangle, totals.tally
    if not triangle.count:
        raise (
            LeastwiseError("All the weights are zero.")
            if tally.used
            else no_rows_error(design.recipe, source)
        )
    _require_moderate(triangle, design)
    means = dict(zip(summed, (totals.sums / tally.used).tolist(), strict=True))
    means |= dict(
        zip(in_triangle, triangle.means[list(in_triangle.values())].tolist(), strict=True)
    )
    return Estimate.solved(design, triangle, tally, means)


def fitting_rows(design: Design) -> int:
    """Rows in a chunk: enough that factoring its triangle is a small part of the work."""
    return max(CHUNK_ROWS, 16 * design.width**2)


@dataclass(frozen=True)
class _Totals:
    triangle: Triangle
    tally: Tally
    sums: Vector

    def merge(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.triangle.merge(other.triangle),
            self.tally.merge(other.tally),
            self.sums + other.sums,
        )


def _column_sums(rows: ModelRows, names: list[str]) -> Vector:
    columns = (rows.chunk.columns[name] for name in names)
    with np.errstate(all="ignore"):
        sums = [
            np.nan
            if isinstance(c, Factor)
            else (c.values if isinstance(c, Logical | Times) else c).sum()
            for c in columns
        ]
    return np.array(sums) if rows.size else np.zeros(len(names))


def _require_moderate(triangle: Triangle, design: Design) -> None:
    moderate = np.abs(triangle.r).max(axis=0) + np.abs(triangle.shift) < _LARGEST_VALUE
    if not moderate.all():
        name = ["the weights", *design.column_names[1:], design.formula.response][moderate.argmin()]
        raise LeastwiseError(f"The values of {name} are too large to square. Use larger units.")
