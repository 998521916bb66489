"""Sums over neighbouring rows, from chunks that each see only their own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.linalg.factored import Compact
from leastwise.support.arrays import Matrix


@dataclass(frozen=True)
class SerialSum:
    """A sum whose terms join rows at most `reach` apart. The ends of a run pair with the next's."""

    summed: Callable[[Matrix], Matrix]  # from a column for each row of a run
    reach: int
    total: Matrix
    head: Matrix
    tail: Matrix

    @classmethod
    def of(cls, summed: Callable[[Matrix], Matrix], reach: int, run: Compact) -> "SerialSum":
        ends = np.array(run[:, :reach]), np.array(_last(run, reach))
        return cls(summed, reach, summed(run), *ends)

    def merge(self, later: "SerialSum") -> "SerialSum":
        seam = np.hstack([self.tail, later.head])
        across = self.summed(seam) - self.summed(self.tail) - self.summed(later.head)
        head = np.hstack([self.head, later.head])[:, : self.reach]
        tail = _last(np.hstack([self.tail, later.tail]), self.reach)
        return SerialSum(self.summed, self.reach, self.total + later.total + across, head, tail)


def _last(run: Compact, count: int) -> Compact:
    return run[:, max(run.shape[1] - count, 0) :]
