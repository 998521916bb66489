"""The sums over neighbouring rows from which the AR(1) likelihood follows, whatever ρ is.

Let the rows z of A = [Q, e] be in order of time, and let two neighbours be d steps apart, so that
their errors have the correlation φ = ρᵈ. Whitening replaces the later row by (z₂ − φ z₁) / √(1 −
φ²). Since AᵀA = I, the cross products of the whitened rows are

    I + Σ [φ D − φ (1 − φ) E] / (1 − φ²),

summed over the distinct gaps d. D sums (z₂ − z₁)(z₂ − z₁)ᵀ over the neighbours with that gap, and E
sums z₁z₁ᵀ + z₂z₂ᵀ.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.linalg import factored
from leastwise.linalg.basics import cross_products
from leastwise.linalg.factored import Compact
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError

UNRELATED = 0  # This is the gap between the last row of one unit and the first of the next.


@dataclass(frozen=True)
class GapSums:
    """The number of neighbours with some gap, and their sums D and E."""

    count: int
    differences: Matrix
    squares: Matrix

    def plus(self, other: "GapSums", sign: int = 1) -> "GapSums":
        return GapSums(
            self.count + sign * other.count,
            self.differences + sign * other.differences,
            self.squares + sign * other.squares,
        )


@dataclass(frozen=True)
class Neighbours:
    """The sums for a run of rows, whose first and last are kept so that runs can be joined.

    Most gaps are usually of one step. Their sums are not formed, since they follow from the others
    and from the `differences` of all neighbours.
    """

    count: int
    differences: Matrix
    other_gaps: Mapping[int, GapSums]
    ends: Matrix
    end_times: Indices

    @classmethod
    def of(cls, rows: Compact, times: Indices, gaps: Indices | None = None) -> "Neighbours":
        """Sum some rows, which are columns here. The `gaps` are by default those of the times."""
        gaps = np.maximum(np.diff(times), 1) if gaps is None else gaps
        earlier = np.flatnonzero(gaps != 1)
        earlier = earlier[gaps[earlier].argsort(kind="stable")]
        distinct, starts = np.unique(gaps[earlier], return_index=True)
        _require_room(len(distinct), rows.shape[0])
        other_gaps = {}
        for gap, at in zip(distinct.tolist(), np.split(earlier, starts[1:]), strict=False):
            first, second = rows[:, at], rows[:, at + 1]
            squares = factored.products(first) + factored.products(second)
            other_gaps[gap] = GapSums(len(at), factored.products(second - first), squares)
        ends = [0, -1] if len(times) else []
        differences = factored.products(factored.steps(rows))
        return cls(len(gaps), differences, other_gaps, np.array(rows[:, ends]), times[ends])

    def merge(self, later: "Neighbours") -> "Neighbours":
        if not (len(self.end_times) and len(later.end_times)):
            return self if len(self.end_times) else later
        ends = np.hstack([self.ends, later.ends])
        times = np.append(self.end_times, later.end_times)
        parts = [self, Neighbours.of(ends[:, 1:3], times[1:3]), later]
        other_gaps: dict[int, GapSums] = {}
        for gap, sums in (item for part in parts for item in part.other_gaps.items()):
            other_gaps[gap] = other_gaps[gap].plus(sums) if gap in other_gaps else sums
        _require_room(len(other_gaps), len(ends))
        differences = np.sum([part.differences for part in parts], axis=0)
        count = sum(part.count for part in parts)
        return Neighbours(count, differences, other_gaps, ends[:, ::3], times[::3])

    def by_gap(self) -> dict[int, GapSums]:
        """Return the sums for each gap within a series. This must be the run of all the rows."""
        # Every row but the first and the last is in two pairs of neighbours.
        squares = 2 * np.eye(len(self.ends)) - cross_products(self.ends)
        single = GapSums(self.count, self.differences, squares)
        for sums in self.other_gaps.values():
            single = single.plus(sums, -1)
        every = {1: single, **self.other_gaps}
        return {gap: sums for gap, sums in every.items() if sums.count and gap != UNRELATED}


class WhitenedProducts:
    """AᵀV⁻¹A and log |V| as functions of ρ, from the sums for each gap."""

    def __init__(self, by_gap: Mapping[int, GapSums], step: int) -> None:
        self.gaps: Vector = np.array(list(by_gap)) // step
        self._counts = np.array([sums.count for sums in by_gap.values()])
        self._differences = np.array([sums.differences for sums in by_gap.values()])
        self._squares = np.array([sums.squares for sums in by_gap.values()])

    def at(self, rho: float) -> tuple[Matrix, float]:
        correlations = rho**self.gaps
        left = 1 - correlations**2
        products = np.eye(self._squares.shape[1])
        products += np.tensordot(correlations / left, self._differences, 1)
        products -= np.tensordot(correlations / (1 + correlations), self._squares, 1)
        return products, float(self._counts @ np.log(left))


def _require_room(gaps: int, width: int) -> None:
    if gaps > limits.DISTINCT_GAPS or gaps * width**2 > limits.REPEATED_CELLS:
        raise LeastwiseError(
            f"The times leave {gaps:,} different gaps between neighbouring rows, which is too many "
            f"(the limit is {limits.DISTINCT_GAPS:,}, and less for a very wide model). Round the "
            "times to a longer step."
        )
