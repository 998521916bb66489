"""This module finds exact quantiles of any number of values, in bounded memory.

Each quantile is first bracketed, and a pass then tallies the values within the brackets. A sketch
gives brackets that are certain, but takes a pass of its own. It is simply every value while there
are few, and then that of Manku, Rajagopalan and Lindsay (1998). A sample gives likely brackets.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leastwise.support.arrays import Indices, Matrix, Vector

# Called with a task and a merge, a value pass runs the task on each chunk's values, and returns the
# merged results.
ValuePass: TypeAlias = Callable[[Callable[[Vector], Any], Callable[[Any, Any], Any]], Any]

# A tier of a sketch is halved when it holds more values than this. A larger capacity would take
# more memory, and give narrower brackets.
CAPACITY = 2**16


@dataclass(frozen=True)
class Sketch:
    """A sketch summarises many values, so that any rank is known to within `rank_error`."""

    tiers: list[Vector]  # a value in tier k stands for 2**k values
    capacity: float
    rank_error: int = 0

    @classmethod
    def of(cls, values: Vector, source_in_memory: bool) -> "Sketch":
        """Return the sketch of one chunk's values. Data in memory keeps all, to spare a pass."""
        return cls([values], np.inf if source_in_memory else CAPACITY)._thinned()

    def merge(self, other: "Sketch") -> "Sketch":
        pairs = itertools.zip_longest(self.tiers, other.tiers, fillvalue=np.empty(0))
        tiers = [np.concatenate(pair) for pair in pairs]
        return Sketch(tiers, self.capacity, self.rank_error + other.rank_error)._thinned()

    @property
    def count(self) -> int:
        return sum(len(tier) << k for k, tier in enumerate(self.tiers))

    def at_ranks(self, ranks: Indices) -> Vector:
        """Return the approximate value at each rank, from 0, or ±inf past either end."""
        values = np.concatenate(self.tiers)
        weights = np.concatenate([np.full(len(tier), 2**k) for k, tier in enumerate(self.tiers)])
        order = np.argsort(values)
        above = np.concatenate([[0], np.cumsum(weights[order])])
        padded = np.concatenate([[-np.inf], values[order], [np.inf]])
        return padded[np.searchsorted(above, ranks, side="right")]

    def _thinned(self) -> "Sketch":
        """Return the sketch with no tier above its capacity.

        A full tier k is sorted, and every second value moves up a tier, where it counts double.
        That shifts any rank by at most 2**k. If the length is odd, the least value stays behind.
        """
        tiers, error = list(self.tiers), self.rank_error
        for k, tier in enumerate(tiers):  # the list grows as values move up
            if len(tier) > self.capacity:
                ordered, odd = np.sort(tier), len(tier) % 2
                if k + 1 == len(tiers):
                    tiers.append(np.empty(0))
                tiers[k] = ordered[:odd].copy()
                tiers[k + 1] = np.concatenate([tiers[k + 1], ordered[odd + k % 2 :: 2]])
                error += 2**k
        return Sketch(tiers, self.capacity, error)


def quantiles(sketch: Sketch, probabilities: Sequence[float], second_pass: ValuePass) -> Vector:
    """Return R's default quantiles (type 7). `second_pass` runs only if the sketch was thinned."""
    ranks = _ranks(sketch.count, probabilities)
    if not sketch.rank_error:
        return _interpolated(np.sort(sketch.tiers[0])[ranks], sketch.count, probabilities)
    lows, highs = (
        sketch.at_ranks(x + side * sketch.rank_error)
        for x, side in zip(ranks, (-1, 1), strict=True)
    )
    found = second_pass(Brackets(probabilities, lows, highs).tally, Tally.merge).quantiles()
    assert found is not None
    return np.asarray(found)


@dataclass(frozen=True)
class Brackets:
    """A lower and an upper bound on the quantile at each of some probabilities."""

    probabilities: Sequence[float]
    lows: Vector
    highs: Vector

    @classmethod
    def from_sample(cls, sample: Vector, probabilities: Sequence[float]) -> "Brackets":
        """Return brackets that a random sample misses only about once in 100,000 times."""
        shares, count = np.asarray(probabilities, float), len(sample)
        margins = 4.5 * np.sqrt(count * shares * (1 - shares)) + 2
        padded = np.concatenate([[-np.inf], np.sort(sample), [np.inf]])
        ends = ((count * shares + side * margins).clip(0, count + 1) for side in (-1, 1))
        return cls(probabilities, *(padded[np.rint(end).astype(np.intp)] for end in ends))

    def tally(self, values: Vector) -> "Tally":
        below, within = [], []
        for low, high in zip(self.lows, self.highs, strict=True):
            is_above = values >= low
            below.append(len(values) - np.count_nonzero(is_above))
            within.append([np.unique(values[is_above & (values <= high)], return_counts=True)])
        return Tally(self.probabilities, len(values), np.array(below), within)


@dataclass(frozen=True)
class Tally:
    """For each bracket, the number of values below it, and those within it.

    Each chunk lists its distinct values with their counts, so that ties take no room.
    """

    probabilities: Sequence[float]
    count: int
    below: Indices
    within: list[list[tuple[Vector, Indices]]]

    def merge(self, other: "Tally") -> "Tally":
        within = [a + b for a, b in zip(self.within, other.within, strict=True)]
        return Tally(self.probabilities, self.count + other.count, self.below + other.below, within)

    def quantiles(self) -> Vector | None:
        """Return the exact quantiles, or None if any lies outside its bracket."""
        found = []
        ranks = _ranks(self.count, self.probabilities).T - self.below[:, None]
        for own_ranks, parts in zip(ranks, self.within, strict=True):
            values, counts = map(np.concatenate, zip(*parts, strict=True))
            if own_ranks[0] < 0 or own_ranks[1] >= counts.sum():
                return None
            order = values.argsort()
            found.append(values[order[counts[order].cumsum().searchsorted(own_ranks, "right")]])
        return _interpolated(np.transpose(found), self.count, self.probabilities)


def _ranks(count: int, probabilities: Sequence[float]) -> Indices:
    """Return two rows: the ranks, from 0, just below and just above each quantile."""
    positions = (count - 1) * np.asarray(probabilities, float)
    return np.array([np.floor(positions), np.ceil(positions)], np.intp)


def _interpolated(neighbours: Matrix, count: int, probabilities: Sequence[float]) -> Vector:
    """Return each quantile, given the values at its two `_ranks`."""
    below, above = neighbours
    share = (count - 1) * np.asarray(probabilities, float) % 1
    return np.asarray(np.where(below == above, below, (1 - share) * below + share * above))
