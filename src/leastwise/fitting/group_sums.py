"""Sums by group that can be merged across chunks, although each chunk numbers its own groups.

A *key* is a grouping variable, and a *group* is a combination of the keys' values that occurs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.design.ids import Ids, add_by_group
from leastwise.support.arrays import Indices, Matrix, Vector

_FEW_GROUPS = 2**16  # Pooling is not worth while until more than this many groups are waiting.


@dataclass(frozen=True)
class GroupSums:
    """The sums of some quantities in each group.

    Merging only collects the parts. They are pooled once the later parts outgrow the first, so that
    many small chunks cost no more than a few large ones.
    """

    ids: list[list[Ids]]  # For each part and each key, this gives the key's value in every group.
    parts: list[Matrix]  # Each part has a row for every quantity and a column for every group.

    @classmethod
    def of(cls, keys: list[Ids], groups: Ids, sums: Matrix) -> "GroupSums":
        """Return the sums of one chunk.

        `keys` and `groups` give each row's keys and its group. `sums` has a column for each group.
        """
        return cls([[key.of_cells(groups) for key in keys]], [sums])

    @classmethod
    def of_values(cls, keys: Sequence[NDArray[Any]] | Matrix, values: Matrix) -> "GroupSums":
        """Return the sums of each row of `values`, grouped by keys that are plain numbers."""
        ids = [Ids.of_numbers(key) for key in keys]
        groups = groups_of(ids, values.shape[1])
        return cls.of(ids, groups, groups.sums(values))

    def merge(self, other: "GroupSums") -> "GroupSums":
        both = GroupSums(self.ids + other.ids, self.parts + other.parts)
        first, *rest = (part.shape[1] for part in both.parts)
        return both._pooled() if sum(rest) > max(first, _FEW_GROUPS) else both

    def total(self) -> tuple[list[Ids], Matrix]:
        """Return each key's value in every group, and the sums with a column for each group."""
        whole = self if len(self.parts) == 1 else self._pooled()
        return whole.ids[0], whole.parts[0]

    def total_by_value(self) -> tuple[list[Vector], Matrix]:
        """Return what `total` does, but with each key as an array of floats."""
        keys, sums = self.total()
        return [key.labels[key.codes].astype(float) for key in keys], sums

    def _pooled(self) -> "GroupSums":
        sizes = [part.shape[1] for part in self.parts]
        keys, groups = merged_groups(self.ids, sum(sizes))
        sums = np.zeros((len(self.parts[0]), groups.count))
        every = np.arange(groups.count)
        for part, places in zip(self.parts, np.split(groups.codes, np.cumsum(sizes)), strict=False):
            if np.array_equal(places, every):
                sums += part
            else:
                add_by_group(sums, places, part)
        return GroupSums([keys], [sums])


def merged_groups(parts: Sequence[Sequence[Ids]], count: int) -> tuple[list[Ids], Ids]:
    """Match the groups of several parts by their keys.

    The first result is each key's value in every distinct group. The second gives, for each group
    of each part in turn, its number among the distinct groups. `count` is the number of groups in
    all the parts together.
    """
    keys = [Ids.joined(key) for key in zip(*parts, strict=True)]
    groups = groups_of(keys, count)
    return [key.of_cells(groups) for key in keys], groups


def groups_of(keys: Sequence[Ids], size: int) -> Ids:
    """Return the group of each of `size` rows. Without keys, all the rows are in one group."""
    return Ids.crossed(keys or [Ids.of_numbers(np.zeros(size))])


def distinct(keys: Sequence[NDArray[Any]] | Matrix, size: int) -> tuple[Indices, Indices]:
    """Return the first row of each distinct combination of numeric keys, and each row's group.

    The groups are numbered in ascending order of their keys. `size` is the number of rows.
    """
    codes = groups_of([Ids.of_numbers(key) for key in keys], size).codes
    return np.unique(codes, return_index=True)[1], codes
