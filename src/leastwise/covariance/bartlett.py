"""Bartlett's sum of the scores' cross products, on which the covariances over time rest.

Scores sᵢ and sⱼ that are d steps apart have the weight 1 − d / (lags + 1), or 0 beyond `lags`. They
lie together in lags + 1 − d windows of lags + 1 steps. So Σ weight × sᵢ sⱼᵀ is the cross products
of the windows' sums, over lags + 1, and costs the same for any number of lags.
"""

import numpy as np

from leastwise.support.arrays import Indices, Matrix


def of_consecutive(lags: int, scores: Matrix) -> Matrix:
    """Return the sum for scores that are each one step after the last, with a column for each."""
    running = np.pad(scores, [(0, 0), (lags + 1, lags)]).cumsum(axis=1)
    windows: Matrix = running[:, lags + 1 :] - running[:, : -(lags + 1)]
    return windows @ windows.T / (lags + 1)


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
