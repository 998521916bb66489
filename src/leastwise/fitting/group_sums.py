"""Sums by group, for groups that each chunk numbers in its own way. Those of chunks merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.design.ids import Ids
from leastwise.support.arrays import Indices, Matrix, Vector

_FEW_GROUPS = 2**16


@dataclass(frozen=True)
class GroupSums:
    """Sums for each combination of some keys that occurs.

    Merging only collects the parts, and pools them when they have grown, so that many small chunks
    cost no more than a few large ones.
    """

    ids: list[list[Ids]]  # for each part and each key, the key's value in every group
    parts: list[Matrix]  # each has a row for every quantity and a column for every group

    @classmethod
    def of(cls, keys: list[Ids], groups: Ids, sums: Matrix) -> "GroupSums":
        """From the keys of some rows, the groups that those make, and the sums of the groups."""
        return cls([[key.of_cells(groups) for key in keys]], [sums])

    @classmethod
    def of_values(cls, keys: Sequence[NDArray[Any]] | Matrix, values: Matrix) -> "GroupSums":
        """Sum each row of `values`, by keys that are plain numbers."""
        ids = [Ids.of_numbers(key) for key in keys]
        groups = groups_of(ids, values.shape[1])
        return cls.of(ids, groups, groups.sums(values))

    def merge(self, other: "GroupSums") -> "GroupSums":
        both = GroupSums(self.ids + other.ids, self.parts + other.parts)
        first, *rest = (part.shape[1] for part in both.parts)
        return both._pooled() if sum(rest) > max(first, _FEW_GROUPS) else both

    def total(self) -> tuple[list[Ids], Matrix]:
        """Each key's value in every group, and the groups' sums."""
        whole = self if len(self.parts) == 1 else self._pooled()
        return whole.ids[0], whole.parts[0]

    def total_by_value(self) -> tuple[list[Vector], Matrix]:
        """The same for keys that are plain numbers."""
        keys, sums = self.total()
        return [key.labels[key.codes].astype(float) for key in keys], sums

    def _pooled(self) -> "GroupSums":
        sums = np.hstack(self.parts)
        keys, groups = merged_groups(self.ids, sums.shape[1])
        return GroupSums([keys], [groups.sums(sums)])


def merged_groups(parts: Sequence[Sequence[Ids]], count: int) -> tuple[list[Ids], Ids]:
    """Match the groups of several parts, which have `count` groups between them, by their keys.

    Returns each key's value in every distinct group, and the place among those of each group of
    each part in turn.
    """
    keys = [Ids.joined(key) for key in zip(*parts, strict=True)]
    groups = groups_of(keys, count)
    return [key.of_cells(groups) for key in keys], groups


def groups_of(keys: Sequence[Ids], size: int) -> Ids:
    """The combination of keys that each of `size` rows has. Without keys, all are in one group."""
    return Ids.crossed(keys or [Ids.of_numbers(np.zeros(size))])


def distinct(keys: Sequence[NDArray[Any]] | Matrix, size: int) -> tuple[Indices, Indices]:
    """The first row of each combination of some numbers, in order, and each row's combination."""
    codes = groups_of([Ids.of_numbers(key) for key in keys], size).codes
    return np.unique(codes, return_index=True)[1], codes
