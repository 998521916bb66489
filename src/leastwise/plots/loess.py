"""Local quadratic regression with its confidence band, as R's `loess(surface = "direct")`."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from leastwise.support.arrays import Matrix, Vector

USUAL_SPAN = 0.75  # the share of the points in each local fit, which is R's default
_MOST_ANCHORS = 400  # with more distinct values of x, the residuals use an interpolated curve


class TooFewValuesError(Exception):
    """Some neighbourhood has too few distinct values of x to determine a parabola."""


@dataclass(frozen=True)
class Loess:
    """The smooth at some places, with its standard errors and their degrees of freedom."""

    values: Vector
    std_errors: Vector
    df: float

    def limits(self, level: float) -> tuple[Vector, Vector]:
        reach = stdtrit(self.df, (1 + level) / 2) * self.std_errors
        return self.values - reach, self.values + reach


def loess(x: Vector, y: Vector, weights: Vector, places: Vector, span: float) -> Loess:
    """Smooth y against x, and evaluate the curve at the `places`.

    The fitted values are L y for a matrix L. With M = (I − L)(I − L)ᵀ, the variance of the errors
    is estimated as RSS / tr M, on (tr M)² / tr M² degrees of freedom (Cleveland and Devlin, 1988).
    """
    anchors = np.unique(x)
    if len(anchors) > _MOST_ANCHORS:
        shares = np.linspace(0, 1, _MOST_ANCHORS // 2)
        anchors = np.union1d(np.quantile(x, shares), x.min() + shares * np.ptp(x))
    at_anchors = _multipliers(x, weights, anchors, span)
    interpolation = np.array([np.interp(x, anchors, unit) for unit in np.eye(len(anchors))]).T
    trace, trace_of_square = _residual_traces(interpolation, at_anchors)
    if trace < 1:  # the curve all but passes through the points, and leaves no residuals
        raise TooFewValuesError
    residuals = y - interpolation @ (at_anchors @ y)
    variance = weights @ residuals**2 / trace
    at_places = _multipliers(x, weights, places, span)
    std_errors = np.sqrt(variance * (at_places**2 @ (1 / weights)))
    return Loess(at_places @ y, std_errors, trace**2 / trace_of_square)


def _multipliers(x: Vector, weights: Vector, places: Vector, span: float) -> Matrix:
    """A row for each place, whose product with y is the height there of the local parabola.

    The parabola is fitted to the nearest `span` of the points, with tricube weights for distance.
    """
    neighbours = int(span * len(x) + 1e-5)
    if neighbours < 4:  # a parabola takes three points, and the farthest one has no weight
        raise TooFewValuesError
    rows = np.zeros((len(places), len(x)))
    for row, place in zip(rows, places, strict=True):
        distances = np.abs(x - place)
        reach = np.partition(distances, neighbours - 1)[neighbours - 1]
        near = distances < reach
        offsets = (x[near] - place) / reach
        if len(np.unique(offsets)) < 3:
            raise TooFewValuesError
        roots = np.sqrt(weights[near] * (1 - np.abs(offsets) ** 3) ** 3)
        powers = np.vander(offsets, 3, increasing=True)
        row[near] = np.linalg.pinv(powers * roots[:, None])[0] * roots
    return rows


def _residual_traces(left: Matrix, right: Matrix) -> tuple[float, float]:
    """The traces of M = (I − L)(I − L)ᵀ and of M², where L = left @ right.

    A trace is unchanged when its factors are rotated, so no n × n matrix is needed.
    """
    smoother = right @ left  # this stands for L
    outer = (right @ right.T) @ (left.T @ left)  # and this for L Lᵀ
    trace = len(left) - 2 * np.trace(smoother) + np.trace(outer)
    square = smoother @ (2 * smoother - 4 * outer) + outer @ outer + 4 * (outer - smoother)
    return float(trace), float(len(left) + np.trace(square))
