"""Bartlett's sum of the scores' cross products, on which the covariances over time rest.

Scores sᵢ and sⱼ that are d steps apart have the weight 1 − d / (lags + 1), or 0 beyond `lags`. They
lie together in lags + 1 − d windows of lags + 1 steps. So Σ weight × sᵢ sⱼᵀ is the cross products
of the windows' sums, over lags + 1, and costs the same for any number of lags.
"""

import numpy as np

from leastwise.linalg.factored import Compact, Factored
from leastwise.support.arrays import Indices, Matrix


def of_consecutive(lags: int, scores: Compact) -> Matrix:
    """Return the sum for scores that are each one step after the last, with a column for each."""
    if isinstance(scores, Factored):
        return _with_large_factor(lags, scores)
    windows = _window_sums(lags, scores)
    return windows @ windows.T / (lags + 1)


def _window_sums(lags: int, values: Matrix) -> Matrix:
    """Return the sums over every window of lags + 1 steps that holds any of the values."""
    running = np.pad(values, [(0, 0), (lags + 1, lags)]).cumsum(axis=1)
    return np.asarray(running[:, lags + 1 :] - running[:, : -(lags + 1)])


def _with_large_factor(lags: int, scores: Factored) -> Matrix:
    """Return the same sum without writing out the dummies, whose pairs are added lag by lag."""
    count, size = scores.sparse.shape
    levels, values = scores.sparse.indices.astype(np.intp), scores.sparse.data
    # Summing over the windows twice gives each row the weighted sum of its neighbours.
    neighbours = _window_sums(lags, _window_sums(lags, scores.dense))[:, lags : lags + size]
    neighbours /= lags + 1
    across = scores.sparse @ neighbours.T
    pairs, starts = np.zeros(count**2), levels * count
    for lag in range(1, min(lags + 1, size)):
        cells = starts[:-lag] + levels[lag:]
        np.add.at(pairs, cells, values[:-lag] * values[lag:] * (1 - lag / (lags + 1)))
    table = pairs.reshape(count, count)
    between = table + table.T + np.diag(np.bincount(levels, values**2, count))
    whole = np.block([[scores.dense @ neighbours.T, across.T], [across, between]])
    return np.asarray(scores.axes @ whole @ scores.axes.T)


def across_gaps(lags: int, scores: Matrix, gaps: Indices) -> Matrix:
    """Return the sum for scores in order of time, with `gaps` steps between each and the next.

    A window's sum changes only where a score enters or leaves it. So each distinct sum is taken
    once, and weighted by the number of windows that share it.
    """
    enters = np.append(0, np.minimum(gaps, lags + 1).cumsum())
    times = np.concatenate([enters, enters + lags + 1])
    order = times.argsort(kind="stable")
    durations = np.diff(times[order])
    lasting = np.flatnonzero(durations)
    entered = (order < len(enters)).cumsum()[lasting]
    left = lasting + 1 - entered
    running = np.pad(scores, [(0, 0), (1, 0)]).cumsum(axis=1)
    windows: Matrix = running.take(entered, axis=1) - running.take(left, axis=1)
    windows *= np.sqrt(durations[lasting] / (lags + 1))
    return windows @ windows.T
