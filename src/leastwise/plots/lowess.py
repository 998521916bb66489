"""Cleveland's (1979) robust local regression, with the settings of R's `lowess`."""

import math

import numpy as np

from leastwise.support.arrays import Indices, Vector

_SPAN = 2 / 3
_ROBUST_ROUNDS = 3
_SKIP = 0.01  # points within this share of the range of the last one fitted are interpolated


def lowess(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """The smooth at each x, in order of x."""
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    if len(x) < 2:
        return x, y
    anchors = x[_anchors(x)]
    offsets = x - anchors[:, None]
    neighbours = max(2, int(_SPAN * len(x) + 1e-7))
    distances = np.abs(offsets)
    reach = np.partition(distances, neighbours - 1, axis=1)[:, neighbours - 1, None]
    nearness = _tapered(distances, reach, power=3)
    extent = float(np.ptp(x))
    trust: Vector = np.ones(len(x))
    for _ in range(_ROBUST_ROUNDS + 1):
        lines = _local_lines(offsets, y, nearness * trust, extent, np.interp(anchors, x, y))
        smooth = np.interp(x, anchors, lines)
        misses = np.abs(y - smooth)
        limit = 6 * np.median(misses)
        if limit <= 1e-7 * misses.mean():
            break
        trust = _tapered(misses, limit, power=2)
    return x, smooth


def _anchors(x: Vector) -> Indices:
    places = [0]
    while x[places[-1]] < x[-1]:
        here = x[places[-1]]
        last_near = x.searchsorted(here + _SKIP * (x[-1] - x[0]), "right") - 1
        places.append(max(last_near, x.searchsorted(here, "right")))
    return np.array(places)


def _tapered(distances: Vector, reach: Vector | float, power: int) -> Vector:
    """The tricube weight for a power of 3, and the bisquare for 2."""
    share = np.divide(distances, reach, out=np.sign(distances), where=distances < reach)
    rest = 1 - math.prod([share] * power)  # `**` is many times slower
    return np.where(share > 0.999, 0, np.where(share <= 0.001, 1, math.prod([rest] * power)))


def _local_lines(
    offsets: Vector, y: Vector, weights: Vector, extent: float, fallback: Vector
) -> Vector:
    """Each row's weighted line at 0, or its mean if the points are too close for a slope."""
    totals = weights.sum(axis=1)
    weights = weights / np.where(totals, totals, 1)[:, None]
    centre = np.einsum("ij,ij->i", weights, offsets)
    deviations = offsets - centre[:, None]
    leaning = weights * deviations
    spread = np.einsum("ij,ij->i", leaning, deviations)
    slope = (leaning @ y) / np.where(np.sqrt(spread) > 0.001 * extent, spread, np.inf)
    return np.where(totals, weights @ y - slope * centre, fallback)
