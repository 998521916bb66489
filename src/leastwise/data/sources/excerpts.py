"""This module keeps a few whole rows of large data: a random sample, and the most extreme rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk, Origin
from leastwise.data.sources.columns import Column, Factor, Logical, is_missing, numbers_in
from leastwise.data.sources.long_numbers import concatenated
from leastwise.data.sources.times import Times
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.display.row_names import RowNames

EXTREMES = 100  # the number of rows kept for each measure of extremity


@dataclass(frozen=True)
class Sampling:
    """A sampling holds a random sample and the most extreme rows. Those of chunks can be merged."""

    samples: list[Chunk]
    extremes: Chunk
    extremity: Matrix  # a row for each measure, such as leverage, and a column for each extreme

    @classmethod
    def of(cls, chunk: Chunk, share: float, extremity: Matrix) -> "Sampling":
        """Sample each row of a chunk with probability `share`, and keep its most extreme rows.

        `extremity` has a row for each measure and a column for each row of the chunk, and larger
        values are more extreme. If `share` is 1 or more, no rows are marked as extreme.
        """
        sampled = np.flatnonzero(lottery(chunk.positions()) < share)
        highest = _most_extreme(extremity if share < 1 else extremity[:0])
        return cls([joined([chunk[sampled]])], joined([chunk[highest]]), extremity[:, highest])

    def merge(self, other: "Sampling") -> "Sampling":
        extremity = np.hstack([self.extremity, other.extremity])
        highest = _most_extreme(extremity)
        extremes = joined([self.extremes, other.extremes])[highest]
        return Sampling(self.samples + other.samples, extremes, extremity[:, highest])

    def excerpt(self) -> tuple[Chunk, Mask, Mask]:
        """Return the kept rows in the data's order, and masks of the sampled and extreme ones."""
        sample = joined(self.samples)
        unsampled = self.extremes[~np.isin(self.extremes.positions(), sample.positions())]
        both = joined([sample, unsampled])
        in_order = np.argsort(both.positions(), kind="stable")  # a subset may repeat a row
        positions = both.positions()[in_order]
        is_sampled = np.isin(positions, sample.positions())
        is_extreme = np.isin(positions, self.extremes.positions())
        return joined([both[in_order]]), is_sampled, is_extreme


def joined(parts: Sequence[Chunk]) -> Chunk:
    """Return the rows of all the parts as one chunk.

    The values are copied, so the larger chunks from which the parts were cut can be freed.
    """
    parts = [part for part in parts if part.size] or parts[:1]
    columns = {
        name: concatenated_column([p.columns[name] for p in parts]) for name in parts[0].columns
    }
    names = RowNames.joined([part.names() for part in parts])
    return Chunk(columns, len(names), Origin(names.positions, names.index, names.is_labelled))


def lottery(positions: Indices) -> Matrix:
    """Return a pseudo-random number in [0, 1) for each row position.

    It is a hash of the position, by the mixing steps of SplitMix64. A sample drawn with it is
    therefore the same however the rows are cut into chunks.
    """
    state = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return (state >> np.uint64(11)) / 2.0**53


def _most_extreme(extremity: Matrix) -> Indices:
    """Return the columns that are among the `EXTREMES` largest in any row of `extremity`."""
    if extremity.shape[1] <= EXTREMES and len(extremity):
        return np.arange(extremity.shape[1])
    tops = [np.argpartition(-each, EXTREMES)[:EXTREMES] for each in extremity]
    return np.unique(np.array(tops, np.intp))


def concatenated_column(parts: Sequence[Column]) -> Column:
    """Join the parts of one column. The result is a factor if any part with values is one."""
    # A part in which a column is wholly missing does not know its kind.
    known = [part for part in parts if not is_missing(part).all()] or parts[:1]
    if not any(isinstance(part, Factor) for part in known):
        first = known[0]
        values = concatenated(list(map(numbers_in, parts)))
        if isinstance(first, Logical | Times):
            return replace(first, values=values)
        kind = np.result_type(*(x for x in known if isinstance(x, np.ndarray)))
        return values.astype(kind, copy=False)
    factors = [x if isinstance(x, Factor) else Factor.of_numbers(numbers_in(x)) for x in parts]
    keys: dict[str, Any] = {}
    for factor in factors:
        codes = factor.codes
        used = range(len(factor.levels)) if factor.keeps_unused else np.unique(codes[codes >= 0])
        keys |= {factor.levels[code]: factor.keys and factor.keys[code] for code in used}
    levels = list(keys)
    codes = np.concatenate([factor.codes_among(levels) for factor in factors])
    model = next(part for part in known if isinstance(part, Factor))
    ordering = list(keys.values()) if all(keys.values()) else None
    return replace(model, codes=codes, levels=levels, keys=ordering)
