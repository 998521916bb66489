"""The rows that plots and checks look at: all of them, or else a sample and the exact extremes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Indices, Labels, Mask, Vector
from leastwise.diagnostics import influence
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows
from leastwise.sources.chunk import Chunk
from leastwise.sources.excerpts import Selection

MOST_ROWS = 100_000
_MOST_CELLS = 4_000_000


@dataclass(frozen=True)
class Cases:
    """Rows of positive weight, in the data's order."""

    rows: FittedChunk
    positions: Indices
    is_sampled: Mask
    is_extreme: Mask

    @property
    def estimate(self) -> Estimate:
        return self.rows.estimate

    @property
    def chunk(self) -> Chunk:
        return self.rows.rows.chunk

    @property
    def is_whole(self) -> bool:
        return len(self.positions) == self.estimate.nobs

    @cached_property
    def labels(self) -> Labels:
        return self.rows.labels()

    @cached_property
    def stands_for(self) -> Vector:
        """How many rows of the data each one represents."""
        extremes = int(self.is_extreme.sum())
        return np.where(
            self.is_extreme,
            1,
            (self.estimate.nobs - extremes) / max(len(self.positions) - extremes, 1),
        )

    def measure(self, name: str) -> Vector:
        with np.errstate(all="ignore"):
            return influence.MEASURES[name](self.rows)

    def sample_note(self) -> str:
        return f"a random sample of {self.is_sampled.sum():,} of the {self.estimate.nobs:,} rows"


def gather_cases(rows: FittedRows, columns: Sequence[str] = ()) -> Cases:
    estimate = rows.estimate
    width = estimate.design.width + 2
    share = min(MOST_ROWS, max(_MOST_CELLS // width, 4 * width)) / estimate.nobs

    def select(chunk: FittedChunk) -> Selection:
        scores = np.empty((0, chunk.rows.size))
        if share < 1:
            both_ways = np.array([chunk.errors, influence.rstandard(chunk), chunk.fitted])
            scores = np.vstack([both_ways, -both_ways, chunk.hat, influence.cooks_distance(chunk)])
        counted = (
            chunk.rows.chunk if chunk.rows.weights is None else chunk.rows.chunk[chunk.counted]
        )
        return Selection.of(counted, share, scores[:, chunk.counted])

    excerpt, is_sampled, is_extreme = rows.reduce(select, Selection.merge, columns).rows()
    return Cases(
        FittedChunk(estimate, estimate.design.encode(excerpt.chunk())),
        excerpt.positions,
        is_sampled,
        is_extreme,
    )
