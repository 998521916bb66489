"""Gathering the levels of a factor from chunks that each see only some of them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.columns import Factor, SortKey
from leastwise.design.collation import in_level_order
from leastwise.formula.syntax import Expression
from leastwise.support import limits


@dataclass(frozen=True)
class LevelCounts:
    """The number of rows at each level of a factor, with the levels' sort keys if it has any."""

    variable: Expression
    counts: Counter[str]
    keys: dict[str, SortKey]

    @classmethod
    def of(cls, variable: Expression, factor: Factor, with_unused: bool = False) -> "LevelCounts":
        """Count the levels in one chunk, stopping at one more than a model may have.

        `with_unused` adds 1 to every count, so that levels with no rows are kept.
        """
        with_missing = np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)
        frequencies = with_missing[1:] + with_unused
        present = np.flatnonzero(frequencies)[: limits.MODEL_COLUMNS + 1].tolist()
        counts = Counter[str]()
        for code in present:
            counts[factor.levels[code]] += int(frequencies[code])
        keys = {factor.levels[code]: factor.keys[code] for code in present} if factor.keys else {}
        return cls(variable, counts, keys)

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        if self.overflowed:
            return self
        return LevelCounts(self.variable, self.counts + other.counts, other.keys | self.keys)

    @property
    def overflowed(self) -> bool:
        """Whether there are too many levels for any model, so that counting has stopped."""
        return len(self.counts) > limits.MODEL_COLUMNS

    def in_order(self) -> list[str]:
        return in_level_order(self.counts, self.keys)
