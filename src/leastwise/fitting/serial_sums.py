"""Sums of terms in neighbouring rows, such as autocovariances, computed chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.linalg.factored import Compact
from leastwise.support.arrays import Matrix


@dataclass(frozen=True)
class SerialSum:
    """A sum over a run of consecutive rows, whose terms involve rows at most `reach` apart.

    The first and last `reach` rows of the run are kept as `head` and `tail`, so that merging can
    add the terms that cross from one run into the next.
    """

    summed: Callable[[Matrix], Matrix]  # This sums a run, given a column for each of its rows.
    reach: int
    total: Matrix
    head: Matrix
    tail: Matrix

    @classmethod
    def of(cls, summed: Callable[[Matrix], Matrix], reach: int, run: Compact) -> "SerialSum":
        head = np.array(run[:, :reach])
        tail = np.array(_last(run, reach))
        return cls(summed, reach, summed(run), head, tail)

    def merge(self, later: "SerialSum") -> "SerialSum":
        """Return the sum over this run and the `later` one, which must follow it directly."""
        seam = np.hstack([self.tail, later.head])
        across = self.summed(seam) - self.summed(self.tail) - self.summed(later.head)
        head = np.hstack([self.head, later.head])[:, : self.reach]
        tail = _last(np.hstack([self.tail, later.tail]), self.reach)
        return SerialSum(self.summed, self.reach, self.total + later.total + across, head, tail)


def _last(run: Compact, count: int) -> Compact:
    return run[:, max(run.shape[1] - count, 0) :]
