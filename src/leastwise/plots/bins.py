"""Bins of neighbouring rows, in which the observed mean is set against the fitted one.

The sample decides where the bins begin and end, and every row of the data is then counted in them.
"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.plots.outcomes import is_of_chances
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.distributions import normal_quantile

_FEWEST_BINS = 4
_EVENTS_A_BIN = 4  # with fewer of the rarer outcome, a bin's rate is mostly noise
_LEAST_SHARE = 0.3  # a bin with less than this share of the average bin's rows joins the next
_ENOUGH_ROWS = 25  # a bin with this many rows stands alone, however large the others are


@dataclass(frozen=True)
class Bins:
    """The weighted means of the rows in each bin that has any."""

    numbers: Indices  # which of the bins these are
    weights: Vector  # the total weight of each
    places: Vector  # the mean of the variable that was cut into bins
    observed: Vector
    fitted: Vector
    variances: Vector  # the mean of the family's variance function

    @classmethod
    def of(cls, sums: Matrix) -> "Bins":
        """The bins whose `sums` came from `sums_in_bins`."""
        numbers = np.flatnonzero(sums[0] > 0)
        weights = sums[0, numbers]
        return cls(numbers, weights, *(sums[1:, numbers] / weights))

    def std_errors(self, dispersion: float) -> Vector:
        """The standard deviation of each observed mean, if the fitted model is the true one."""
        return np.sqrt(dispersion * self.variances / self.weights)

    def rate_limits(self, dispersion: float, level: float) -> tuple[Vector, Vector]:
        """Wilson's (1927) interval for each observed rate, which has some width even at 0 or 1."""
        pull = normal_quantile((1 + level) / 2) ** 2 * dispersion / self.weights
        rates = self.observed
        centres = (rates + pull / 2) / (1 + pull)
        reaches = np.sqrt(pull * rates * (1 - rates) + pull**2 / 4) / (1 + pull)
        return np.maximum(centres - reaches, 0), np.minimum(centres + reaches, 1)


def sums_in_bins(fitted: FittedChunk, places: Vector, bins: Indices, count: int) -> Matrix:
    """A column of weighted sums for each of `count` bins. Those of two chunks merge by adding.

    `bins` holds the bin of each row, or -1 to leave the row out.
    """
    family, y = fitted.fit.family, fitted.matrix.response
    assert family is not None and y is not None
    rows = bins >= 0
    weights = prior_weights(fitted)[rows]
    means = fitted.values[rows]
    averaged = (1.0, places[rows], y[rows], means, family.variance(means))
    return np.array([np.bincount(bins[rows], weights * x, count) for x in averaged], float)


def prior_weights(fitted: FittedChunk) -> Vector:
    """The weight of each row, which includes its number of trials."""
    weights = fitted.matrix.weights
    return np.ones(fitted.matrix.size) if weights is None else weights


def row_sizes(sample: Sample) -> Vector:
    """How many observations each sampled row stands for, where each trial is an observation."""
    weights, family = sample.matrix.weights, sample.fit.family
    if weights is None or not (family and family.is_discrete):
        return sample.stands_for
    # Weights that average less than 1 are relative, and do not make the rows any fewer.
    return np.asarray(sample.stands_for * weights / min(weights.mean(), 1))


def usual_count(sample: Sample, most: int) -> int:
    """About √n bins (Gelman and Hill, 2007), or fewer if one outcome is rare."""
    size = float(row_sizes(sample).sum())
    count = math.sqrt(size)
    if is_of_chances(sample.fit):
        rate = sample.fit.response_moments[1]
        count = min(count, size * min(rate, 1 - rate) / _EVENTS_A_BIN)
    return min(max(int(count), _FEWEST_BINS), most)


def inner_edges(values: Vector, sizes: Vector, count: int) -> Vector:
    """The boundaries between at most `count` bins of some values, which never part equal values.

    Bins of equal size would hide a long tail in one bin, and bins of equal width would hide the
    crowded part. So these are evenly spaced in the mean of a value's rank and its place in the
    range. `sizes` says how many observations each value stands for.
    """
    is_known = np.isfinite(values)
    order = np.argsort(values[is_known])
    values, below = values[is_known][order], sizes[is_known][order].cumsum()
    if not len(values):
        return values
    # Fitted values that should tie differ by rounding.
    gaps = np.flatnonzero(np.diff(values) > 1e-12 * np.maximum(np.abs(values[1:]), np.ptp(values)))
    middles = (values[gaps] + values[gaps + 1]) / 2
    if len(gaps) < count:
        return middles
    total, below = below[-1], below[gaps]
    progress = (below / total + (middles - values[0]) / np.ptp(values)) / 2
    cuts = np.unique(np.searchsorted(progress, np.arange(1, count) / count))
    least = min(_LEAST_SHARE * total / count, _ENOUGH_ROWS * np.median(sizes))
    edges, done = [], 0.0
    for cut in cuts[cuts < len(gaps)]:
        if min(below[cut] - done, total - below[cut]) >= least:
            edges.append(middles[cut])
            done = below[cut]
    return np.array(edges)
