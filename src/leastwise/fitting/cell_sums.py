"""Sums by group, for groups that each chunk numbers in its own way."""

from dataclasses import dataclass

import numpy as np

from leastwise.design.ids import Ids
from leastwise.support.arrays import Matrix

_FEW_CELLS = 2**16


@dataclass(frozen=True)
class CellSums:
    """Sums for each combination of the ways' groups, pooled now and then to merge quickly."""

    ids: list[list[Ids]]  # by part and then by way, with a row for each cell
    parts: list[Matrix]  # a column for each cell

    @classmethod
    def of(cls, ways: list[Ids], cells: Ids, sums: Matrix) -> "CellSums":
        return cls([[way.of_cells(cells) for way in ways]], [sums])

    def merge(self, other: "CellSums") -> "CellSums":
        both = CellSums(self.ids + other.ids, self.parts + other.parts)
        first, *rest = (part.shape[1] for part in both.parts)
        return both._pooled() if sum(rest) > max(first, _FEW_CELLS) else both

    def total(self) -> tuple[list[Ids], Matrix]:
        whole = self if len(self.parts) == 1 else self._pooled()
        return whole.ids[0], whole.parts[0]

    def _pooled(self) -> "CellSums":
        ways = [Ids.joined(way) for way in zip(*self.ids, strict=True)]
        cells = Ids.crossed(ways)
        return CellSums.of(ways, cells, cells.sums(np.hstack(self.parts)))
