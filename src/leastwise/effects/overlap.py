"""Whether the data has rows like some settings of the predictors, judged jointly."""

from collections.abc import Sequence

import numpy as np

from leastwise.support.arrays import Indices, Mask, Matrix, Vector

_NEAR = 0.5  # a row within this many standard deviations of a point is always like it
_PROBES = 60  # a share of the rows is estimated from this many of them
_MOST_NEIGHBOURS = 5_000  # the nearest row is sought among at most this many
_RIDGE = 1e-3  # this is added to the correlations' diagonal, so that collinear columns have a scale
MOST = 0.75  # a figure is true of the data if this share of the settings behind it occurs


def has_rows_like(columns: Sequence[Vector], are_levels: Sequence[bool], points: Matrix) -> Mask:
    """Return whether the data has rows like each point. `points` has a row for each column.

    Only the rows with all of a point's levels count. Each of its numbers must lie within the range
    of those rows, and it must be no more isolated among them than they are themselves.
    """
    if not len(columns):
        return np.ones(points.shape[1], bool)
    rows = np.array(columns, float)
    rows = rows[:, np.isfinite(rows).all(axis=0)]
    is_level = np.array(are_levels, bool)
    found = np.zeros(points.shape[1], bool)
    for cell in dict.fromkeys(map(tuple, points[is_level].T)):
        levels = np.array(cell)[:, None]
        asked = (points[is_level] == levels).all(axis=0)
        in_cell = (rows[is_level] == levels).all(axis=0)
        if in_cell.any():
            found[asked] = _are_among(rows[~is_level][:, in_cell], points[~is_level][:, asked])
    return found


def evenly_spaced(rows: Indices, most: int = _PROBES) -> Indices:
    """Return at most so many of the rows, from all parts of the data."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)]


def _are_among(rows: Matrix, points: Matrix) -> Mask:
    """Return whether each point is inside the cloud of rows. Both have a row for each variable."""
    low, high = rows.min(axis=1, keepdims=True), rows.max(axis=1, keepdims=True)
    rounding = 1e-9 * np.maximum(np.abs(low), np.abs(high))
    is_inside = ((points >= low - rounding) & (points <= high + rounding)).all(axis=0)
    varies = (high > low)[:, 0]
    if varies.sum() < 2 or not is_inside.any():
        return np.asarray(is_inside)
    rows, points = rows[varies], points[varies]

    # Mahalanobis distances show a point that is ordinary in each column, but not in both at once.
    centre, spread = rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True)
    root = np.linalg.cholesky(np.corrcoef(rows) + _RIDGE * np.eye(len(rows)))
    rows = rows[:, evenly_spaced(np.arange(rows.shape[1]), _MOST_NEIGHBOURS)]
    rows, points = (np.linalg.solve(root, (x - centre) / spread) for x in (rows, points))
    probes = rows[:, evenly_spaced(np.arange(rows.shape[1]))]
    # A row's nearest row is itself, so its neighbour is the second nearest.
    own_gaps = np.partition(_distances(probes, rows), 1, axis=1)[:, 1]
    reach = max(_NEAR, float(np.quantile(own_gaps, 0.95)))
    return np.asarray(is_inside & (_distances(points, rows).min(axis=1) <= reach))


def _distances(points: Matrix, rows: Matrix) -> Matrix:
    """Return the distance from each point (down) to each row (across)."""
    squares = (points**2).sum(axis=0)[:, None] + (rows**2).sum(axis=0) - 2 * points.T @ rows
    return np.asarray(np.sqrt(np.maximum(squares, 0)))
