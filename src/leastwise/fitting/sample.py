"""The rows that plots and checks look at: all of them, or else a sample and the exact extremes."""

from collections.abc import Callable

import numpy as np

from leastwise.data.sources.excerpts import Sampling
from leastwise.data.sources.source import T
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.arrays import Vector
from leastwise.support.caching import cached_property

MOST_ROWS = 100_000  # A fit to more rows than this is sampled down to about this many.
# A wide model's sample is cut to about this many numbers, but keeps four rows for each column.
_MOST_CELLS = 4_000_000


class Sample(FittedChunk):
    """The fit's rows of positive weight, or a selection of them, in the data's order.

    A selection has a random sample, marked by `is_sampled`, and the rows with the most extreme
    residuals, fitted values and influence, marked by `is_extreme`. Drawing it takes one pass.
    """

    def __init__(self, data: FittedData[Fit]) -> None:
        width = data.fit.design.width + 2
        share = min(MOST_ROWS, max(_MOST_CELLS // width, 4 * width)) / data.fit.nobs
        sampling = data.reduce(
            lambda fitted: _sampled(fitted, share),
            Sampling.merge,
            is_dense=not data.fit.large_factor,
        )
        excerpt, self.is_sampled, self.is_extreme = sampling.excerpt()
        super().__init__(data.fit, data.problem.encoder(excerpt))
        self.data = data
        self.names = excerpt.names()
        self.positions = self.names.positions
        self.labels = self.names.labels
        self.is_whole = len(self.positions) == data.fit.nobs

    @cached_property
    def stands_for(self) -> Vector:
        """Return how many rows of the data each row represents. An extreme row represents one."""
        extremes = int(self.is_extreme.sum())
        others = (self.fit.nobs - extremes) / max(len(self.positions) - extremes, 1)
        return np.where(self.is_extreme, 1, others)

    def over_all_rows(self, task: Callable[[FittedChunk], T], merge: Callable[[T, T], T]) -> T:
        """Return a task's result on all the rows, which costs a pass unless all are held here."""
        return task(self) if self.is_whole else self.data.reduce(task, merge, is_dense=False)

    def __str__(self) -> str:
        return f"a random sample of {self.is_sampled.sum():,} of the {self.fit.nobs:,} rows"


def _sampled(fitted: FittedChunk, share: float) -> Sampling:
    """Return a random `share` of a chunk's rows, with its extreme rows unless all are taken."""
    # Each row of `extremity` is a measure on which the data rows with the highest values are kept.
    extremity = np.empty((0, fitted.chunk.size))
    if share < 1:
        influence = fitted.influence
        both_ways = np.array([influence.residuals, influence.standardized, fitted.values])
        if fitted.fit.family:
            both_ways = np.vstack([both_ways, fitted.quantile_residuals])
        one_way = [influence.leverage, influence.cooks_distance]
        extremity = np.vstack([both_ways, -both_ways, *one_way])
    counted = fitted.chunk if fitted.matrix.weights is None else fitted.chunk[fitted.counted]
    return Sampling.of(counted, share, extremity[:, fitted.counted])
