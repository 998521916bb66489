"""Ids, which say which group or cluster each row is in.

Each chunk numbers its own groups, and the numberings of several chunks can be merged.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.columns import Factor, label_of
from leastwise.data.sources.long_numbers import identities, identity_of, may_have_merged
from leastwise.design.operand import Operand
from leastwise.support.arrays import Indices, Labels, Matrix, Selector, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class Ids:
    """The group of each row, as a code that points into the groups' distinct labels.

    A label is text or a number. A number too long for a float is held as a complex *identity*,
    whose imaginary part is the remainder that the float lacks.
    """

    labels: Labels
    codes: Indices  # for each row, the position of its label

    @classmethod
    def of(cls, x: Operand, rows: Selector) -> "Ids":
        """Return the ids of the selected rows of a variable, which must not be missing in them."""
        if x.is_constant:
            raise x.must_be("a column, to define groups")
        if isinstance(x.value, Factor):
            used, codes = _distinct(x.value.codes[rows])
            return cls(np.array(x.value.levels, object)[used], codes)
        ids = cls(*_distinct(identities(x.vector())[rows]))
        if not np.iscomplexobj(ids.labels) and may_have_merged(ids.labels):
            raise x.must_be("text to define groups: its numbers are too long to tell apart")
        return ids

    @classmethod
    def of_numbers(cls, values: Labels) -> "Ids":
        return cls(*_distinct(np.asarray(values)))

    @classmethod
    def joined(cls, parts: Sequence["Ids"]) -> "Ids":
        """Return the rows of one part after another, under one sorted set of labels."""
        parts = [part for part in parts if part.count] or parts[:1]
        if len({part.labels.dtype == object for part in parts}) > 1:
            raise LeastwiseError("The ids are numbers in some rows and text in others.")
        are_alike = all(np.array_equal(part.labels, parts[0].labels) for part in parts[1:])
        listed = parts[:1] if are_alike else parts
        labels, places = _distinct(np.concatenate([part.labels for part in listed]))
        starts = np.cumsum([0, *(0 if are_alike else part.count for part in parts)])
        codes = [places[start + part.codes] for start, part in zip(starts, parts, strict=False)]
        return cls(labels, np.concatenate(codes))

    @classmethod
    def crossed(cls, ways: Sequence["Ids"]) -> "Ids":
        """Return ids with a group for each combination of the given ids that occurs in a row."""
        cells, *others = ways
        for way in others:
            if not cells.is_nested_in(way):
                cells = cls(*_distinct(cells.codes * way.count + way.codes))
        return cells

    @property
    def count(self) -> int:
        return len(self.labels)

    def is_nested_in(self, other: "Ids") -> bool:
        """Return whether all the rows of each of these groups are in one group of the other."""
        if self.count < other.count:
            return False
        return np.array_equal(other.of_cells(self).codes.take(self.codes), other.codes)

    def of_cells(self, cells: "Ids") -> "Ids":
        """Return these ids with one entry for each cell, in place of one for each row.

        `cells` must divide the same rows more finely, so that each cell lies within one group.
        """
        if cells is self:
            return Ids(self.labels, np.arange(self.count))
        codes = np.empty(cells.count, np.intp)
        codes[cells.codes] = self.codes
        return Ids(self.labels, codes)

    def sums(self, values: Any) -> NDArray[Any]:
        """Return the sums by group, with a row for each row of `values` and a column per group."""
        sums = [np.bincount(self.codes, each, self.count) for each in values]
        return np.array(sums, float).reshape(len(sums), self.count)

    def marks(self) -> Vector:
        """Return a hash of each label, between 1 and 2, which is the same in every chunk."""
        if self.labels.dtype == object:
            text = (label.encode(errors="replace") for label in self.labels)
            bits = np.fromiter(map(zlib.crc32, text), np.uint64, self.count)
        else:
            bits = (self.labels.real + 0.0).view(np.uint64)  # −0 is 0
            bits = bits + (self.labels.imag + 0.0).view(np.uint64) // np.uint64(3)
        for _ in range(3):  # Knuth's multiplicative hash
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        return 1 + bits / 2.0**64


class Numbering:
    """A lookup of positions among distinct labels, in which a number and its text are equal."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.is_text = labels.dtype == object

    def places_of(self, ids: Ids) -> Indices:
        """Return the position of each row's label among these labels, or −1 if it is absent."""
        is_same = ids.count == len(self.labels) and (ids.labels == self.labels).all()
        return ids.codes if is_same else self.find(ids.labels).take(ids.codes)

    def find(self, wanted: Labels) -> Indices:
        """Return the position of each wanted label among these labels, or −1 if it is absent."""
        if self.is_text:
            texts = wanted if wanted.dtype == object else map(label_of, wanted.tolist())
            return np.fromiter(map(self._places.get, texts, repeat(-1)), np.intp, len(wanted))
        if wanted.dtype == object:
            wanted = np.array(list(map(identity_of, wanted)))
        order, ascending = self._sorted
        places = ascending.searchsorted(wanted).clip(max=len(order) - 1)
        return np.where(ascending[places] == wanted, order[places], -1)

    @cached_property
    def _sorted(self) -> tuple[Indices, Labels]:
        order = self.labels.argsort(kind="stable")
        return order, self.labels[order]

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.labels, range(len(self.labels)), strict=True))


def places_within(groups: Labels) -> Indices:
    """Return the number of each item among those of its own group, from 0, in their given order."""
    order = groups.argsort(kind="stable")
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return places


def add_by_group(sums: Iterable[Vector], codes: Indices, block: Matrix) -> None:
    """Add the group totals of each row of `block` to the same row of `sums`, in place.

    `codes` gives the group of each column of `block`, and `sums` has a column for each group.
    """
    changes = codes[1:] != codes[:-1]
    if 3 * np.count_nonzero(changes) < len(codes):  # runs of one group average over 3 observations
        block, codes = _summed_by_run(block, codes, np.flatnonzero(changes) + 1)
    for total, values in zip(sums, block, strict=True):
        np.add.at(total, codes, values)


def _summed_by_run(block: Matrix, codes: Indices, breaks: Indices) -> tuple[Matrix, Indices]:
    """Return the block summed over each run of equal codes, and the code of each run.

    `breaks` are the positions at which the code changes. Summing runs saves time only if they are
    long, over 16 on average, or if all the inner ones have one length, as in a balanced panel.
    Otherwise the block and the codes are returned unchanged.
    """
    starts = np.append(0, breaks)
    lengths = np.diff(breaks)  # without the first and last runs, which the block may cut short
    if len(codes) > 16 * len(starts):
        return np.add.reduceat(block, starts, 1), codes[starts]
    if not len(lengths) or np.ptp(lengths):
        return block, codes
    first, middle, last = np.split(block, breaks[[0, -1]], axis=1)
    by_run = middle.reshape(len(block), -1, lengths[0]) @ np.ones(lengths[0])
    return np.column_stack([first.sum(axis=1), by_run, last.sum(axis=1)]), codes[starts]


def _distinct(values: Labels) -> tuple[Labels, Indices]:
    """Return the sorted distinct values, and the position of each value among them.

    `np.unique` gives the same, but is slow for text and needlessly sorts small whole numbers.
    """
    if values.dtype == object:
        labels = sorted(dict.fromkeys(values))
        places = dict(zip(labels, range(len(labels)), strict=True))
        return np.array(labels, object), np.fromiter(map(places.get, values), np.intp, len(values))
    is_real = len(values) and not np.iscomplexobj(values)
    least, most = (values.min(), values.max()) if is_real else (0, np.inf)
    # Whole numbers in a narrow range are ticked off in a table, of at most 8 entries for each row.
    if most - least < 8 * len(values) and abs(least) < 2**53:
        codes = values.astype(np.intp)
        if (codes == values).all():
            if least:
                codes -= int(least)
            is_used = np.zeros(int(most - least) + 1, bool)
            is_used[codes] = True
            used = np.flatnonzero(is_used)
            if not is_used.all():
                codes = (is_used.cumsum() - 1).take(codes)
            return used + least, codes
    return np.unique(values, return_inverse=True)
