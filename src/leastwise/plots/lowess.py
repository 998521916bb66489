"""Cleveland's (1979) robust local regression, with the settings of R's `lowess`."""

import math

import numpy as np

from leastwise.support.arrays import Indices, Vector

_SPAN = 2 / 3  # the share of the points in each local fit, which is R's `f`
_ROBUST_ROUNDS = 3  # how often outliers are downweighted and the fit repeated, which is R's `iter`
_SKIP = 0.01  # points within this share of the range of the last one fitted are interpolated


def lowess(x: Vector, y: Vector, weights: Vector | None = None) -> tuple[Vector, Vector]:
    """The values of x in ascending order, and the smooth at each.

    A line is fitted around each anchor, with tricube weights for distance. Each further round
    multiplies those by bisquare weights of the residuals, which reach 0 at six times the median
    absolute residual.

    If the points have their own `weights`, there are no further rounds. The smooth is then a local
    mean, as skewed residuals need: those rounds would take every rare event for an outlier.
    """
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    if len(x) < 2:
        return x, y
    anchors = x[_anchors(x)]
    offsets = x - anchors[:, None]
    neighbours = max(2, int(_SPAN * len(x) + 1e-7))
    distances = np.abs(offsets)
    reach = np.partition(distances, neighbours - 1, axis=1)[:, neighbours - 1, None]
    distance_weights = _tapered(distances, reach, power=3)
    extent = float(np.ptp(x))
    robustness_weights: Vector = np.ones(len(x)) if weights is None else weights[order]
    for _ in range(_ROBUST_ROUNDS + 1):
        lines = _local_lines(
            offsets, y, distance_weights * robustness_weights, extent, np.interp(anchors, x, y)
        )
        smooth = np.interp(x, anchors, lines)
        residual_sizes = np.abs(y - smooth)
        limit = 6 * np.median(residual_sizes)
        if weights is not None or limit <= 1e-7 * residual_sizes.mean():
            break
        robustness_weights = _tapered(residual_sizes, limit, power=2)
    return x, smooth


def _anchors(x: Vector) -> Indices:
    """The positions in the sorted x at which a line is fitted. The others are interpolated."""
    places = [0]
    while x[places[-1]] < x[-1]:
        here = x[places[-1]]
        last_near = x.searchsorted(here + _SKIP * (x[-1] - x[0]), "right") - 1
        places.append(max(last_near, x.searchsorted(here, "right")))
    return np.array(places)


def _tapered(distances: Vector, reach: Vector | float, power: int) -> Vector:
    """The weights (1 − uᵖ)ᵖ for u = distance / reach, which are 0 from the reach on.

    A power p of 3 gives the tricube, and 2 the bisquare.
    """
    share = np.divide(distances, reach, out=np.sign(distances), where=distances < reach)
    rest = 1 - math.prod([share] * power)  # `**` is many times slower
    return np.where(share > 0.999, 0, np.where(share <= 0.001, 1, math.prod([rest] * power)))


def _local_lines(
    offsets: Vector, y: Vector, weights: Vector, extent: float, fallback: Vector
) -> Vector:
    """The height at each anchor of the weighted least-squares line through the points near it.

    `offsets` and `weights` have a row for each anchor, and `extent` is the range of x. If the
    points are too close together for a slope, their weighted mean is used. An anchor whose weights
    are all 0 gets its value from `fallback`.
    """
    totals = weights.sum(axis=1)
    weights = weights / np.where(totals, totals, 1)[:, None]
    centre = np.einsum("ij,ij->i", weights, offsets)
    deviations = offsets - centre[:, None]
    weighted_deviations = weights * deviations
    spread = np.einsum("ij,ij->i", weighted_deviations, deviations)
    slope = (weighted_deviations @ y) / np.where(np.sqrt(spread) > 0.001 * extent, spread, np.inf)
    return np.where(totals, weights @ y - slope * centre, fallback)
