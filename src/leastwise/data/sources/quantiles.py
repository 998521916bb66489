"""This module finds exact quantiles of any number of values, in bounded memory.

A first pass keeps a sketch, which is simply every value while there are few. Past its capacity
the sketch still brackets each quantile, and a second pass counts the values in the brackets.
The sketch is that of Manku, Rajagopalan and Lindsay (1998).
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leastwise.support.arrays import Indices, Vector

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
    positions = (sketch.count - 1) * np.asarray(probabilities, float)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)]).astype(np.intp)
    if sketch.rank_error:
        below, above = _order_statistics(sketch, ranks, second_pass).reshape(2, -1)
    else:
        below, above = np.sort(sketch.tiers[0])[ranks].reshape(2, -1)
    share = positions % 1
    return np.where(below == above, below, (1 - share) * below + share * above)


def _order_statistics(sketch: Sketch, ranks: Indices, second_pass: ValuePass) -> Vector:
    """Return the exact value at each rank, by tallying the values between the sketch's bounds."""
    lows, highs = (sketch.at_ranks(ranks + side * sketch.rank_error) for side in (-1, 1))

    def tally(values: Vector) -> list[_Bracket]:
        ordered = np.sort(values)
        spans = zip(ordered.searchsorted(lows), ordered.searchsorted(highs, "right"), strict=True)
        return [_Bracket(int(a), *np.unique(ordered[a:b], return_counts=True)) for a, b in spans]

    brackets = second_pass(tally, lambda first, second: list(map(_Bracket.merge, first, second)))
    return np.array(list(map(_Bracket.at_rank, brackets, ranks)))


@dataclass(frozen=True)
class _Bracket:
    """A bracket tallies the values between the lower and the upper bound for one rank."""

    below: int  # the number of values under the lower bound
    values: Vector  # distinct, so that ties take no room
    counts: Indices

    def merge(self, other: "_Bracket") -> "_Bracket":
        values, place = np.unique(np.concatenate([self.values, other.values]), return_inverse=True)
        counts = np.bincount(place, np.concatenate([self.counts, other.counts])).astype(np.intp)
        return _Bracket(self.below + other.below, values, counts)

    def at_rank(self, rank: int) -> float:
        return float(self.values[np.searchsorted(self.below + self.counts.cumsum(), rank, "right")])
