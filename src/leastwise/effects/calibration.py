"""`calibrate`: the x at which the fitted curve has a given y, and where its band holds that y.

The interval inverts the band, and so for a straight line it is Fieller's. The curve may have any
shape. It is scanned on a grid that is fine within the data and spreads out far beyond it, and each
crossing is then narrowed down.
"""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from leastwise.effects.calibration_curve import CalibrationCurve
from leastwise.formula.syntax import Name
from leastwise.inference.coefficients import estimates_table
from leastwise.support.arrays import Mask, Vector
from leastwise.support.display.number_formats import in_prose, percent
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, require_probability

_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
_STEPS = 300  # The grid has this many steps across the data.


def calibration_table(curve: CalibrationCurve, given: Any, level: float) -> Table:
    """A table with a row for each reading of the response that is `given`."""
    require_probability("level", level)
    readings = _readings(given)
    grid = _grid(curve.low, curve.high)
    heights = curve.heights(grid)
    grid, heights = grid[np.isfinite(heights)], heights[np.isfinite(heights)]
    if np.count_nonzero((grid >= curve.low) & (grid <= curve.high)) < _STEPS / 2:
        raise LeastwiseError(
            f"The data cannot estimate the curve along {curve.name} at these values, as when a "
            "cell is empty or a column is aliased. Remove that column, or change at."
        )

    band = f"{percent(level)} {curve.interval} band"
    notes = [f"Estimates of {curve.name}, with limits between which the {band} holds y."]
    values = np.full((len(readings), len(_COLUMNS)), np.nan)
    for row, y in enumerate(readings):
        if math.isnan(y):
            continue
        x = _estimate(curve, grid, heights, y)
        low, high, has_gap = _limits(curve, grid, heights, x, y, level)
        values[row] = x, _std_error(curve, x, y), low, high
        if not curve.low <= x <= curve.high:
            notes.append(
                f"An estimate lies outside the data, where {curve.name} ran from {curve.span}. "
                "Nothing shows that the curve holds there."
            )
        if math.isinf(high - low):
            notes.append("A limit is infinite where the curve is too flat to rule out far values.")
        if has_gap:
            notes.append("An interval spans several separate stretches in which the band holds y.")

    response = curve.covariance.fit.design.formula.response
    if not isinstance(response, Name) and not curve.covariance.fit.family:
        notes.append(f"y is on the scale of {response}.")
    notes += curve.notes
    labels = [f"{response} = {y:.12g}" for y in readings]
    columns = dict(zip(_COLUMNS, values.T, strict=True))
    return estimates_table(labels, columns, list(dict.fromkeys(notes)), keys={"y": readings})


def _readings(given: Any) -> list[float]:
    """The user's one or several values of the response, with NaN for any that is missing."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | dict)
    values = [math.nan if y is None else y for y in given] if is_several else [given]
    if not values or not all(isinstance(y, Real) and not math.isinf(y) for y in values):
        raise LeastwiseError("calibrate() needs a value of the response, or a list of them.")
    return list(map(float, values))


def _grid(low: float, high: float) -> Vector:
    """Rising values of x: evenly spaced in the data, and ever more widely spaced beyond it."""
    beyond = (high - low) * np.geomspace(1e-3, 1e9, 150)
    # A curve such as log(x) or 1/x does much of its changing near 0.
    near_zero = max(abs(low), abs(high)) * np.geomspace(1e-12, 1, 100)
    parts = [np.linspace(low, high, _STEPS + 1), low - beyond, high + beyond, near_zero, -near_zero]
    return np.union1d(np.concatenate(parts), [0])


def _estimate(curve: CalibrationCurve, grid: Vector, heights: Vector, y: float) -> float:
    """The one x at which the curve is y. `heights` are the curve's values at the `grid`.

    A crossing within the data comes first. Failing that, it must be on the curve's continuation
    from an end of the data, before the curve turns back.
    """
    target = curve.on_link_scale(y)
    is_above = heights > target
    steps = np.flatnonzero(is_above[1:] != is_above[:-1])
    first, last = np.flatnonzero((grid >= curve.low) & (grid <= curve.high))[[0, -1]]
    # A stretch is a run of steps of the grid in which the curve does not turn.
    rises = np.sign(np.diff(heights))
    moves = np.flatnonzero(rises)
    turns = moves[1:][np.diff(rises[moves]) != 0]
    stretch = turns.searchsorted(np.arange(len(rises)), side="right")
    within = steps[(steps >= first) & (steps < last)]
    beyond = steps[np.isin(stretch[steps], stretch[[first, last - 1]])]

    def crossing(step: int) -> float:
        side = is_above[step]
        return _edge(lambda x: (curve.heights(x) > target) == side, grid[step], grid[step + 1])

    found = list(map(crossing, within if len(within) else beyond))
    # The curve also passes from one side to the other where it jumps, or has a pole.
    allowed = 1e-7 * (np.ptp(heights[first : last + 1]) + abs(target))
    found = [x for x in found if abs(curve.heights(np.array([x]))[0] - target) <= allowed]
    if len(found) > 1:
        places = listing(in_prose(x, 4) for x in found)
        raise LeastwiseError(
            f"The fit is {y:.12g} at several values of {curve.name}: {places}. Fit only a range "
            "in which the curve rises or falls throughout, with subset=."
        )
    if not found:
        means = curve.covariance.fit.link.mean(heights[first : last + 1])
        raise LeastwiseError(
            f"The fitted curve does not reach {y:.12g}. Within the data it runs from "
            f"{in_prose(means.min(), 4)} to {in_prose(means.max(), 4)}. Give y on that scale."
        )
    return found[0]


def _limits(
    curve: CalibrationCurve, grid: Vector, heights: Vector, x: float, y: float, level: float
) -> tuple[float, float, bool]:
    """The limits of the values around `x` where the band holds y, and whether those have a gap."""
    target = curve.on_link_scale(y)

    def holds(points: Vector) -> Mask:
        low, high = curve.estimates(points, y).limits(level).values()
        return np.asarray((low <= target) & (target <= high))

    if np.isnan(curve.estimates(np.array([x]), y).std_errors[0]):
        return math.nan, math.nan, False
    points = np.union1d(grid, [x])
    is_held = holds(points) | (points == x)
    # Far beyond the data the band of a polynomial holds anything, so only these places count.
    starts = np.flatnonzero(
        is_held & (points >= curve.low) & (points <= curve.high) | (points == x)
    )
    outside = np.flatnonzero(~is_held)
    below, above = outside[outside < starts[0]], outside[outside > starts[-1]]
    has_gap = bool(len(below) + len(above) < len(outside))
    is_monotone = (np.diff(heights) >= 0).all() or (np.diff(heights) <= 0).all()
    if is_monotone and not (len(below) and len(above)) and is_held[0] and is_held[-1]:
        # If a line's slope is not significant, the set is everything, or all but one stretch.
        below = above = outside[:0]
        has_gap = bool(len(outside))
    low = _edge(holds, *points[[below[-1] + 1, below[-1]]]) if len(below) else -math.inf
    high = _edge(holds, *points[[above[0] - 1, above[0]]]) if len(above) else math.inf
    return low, high, has_gap


def _edge(is_true: Callable[[Vector], Mask], inside: float, outside: float) -> float:
    """The place where a condition stops being true, between where it is and where it is not.

    Each round keeps one of 64 parts, since many points cost little more than one.
    """
    for _ in range(8):
        points = np.linspace(inside, outside, 65)
        first_false = 1 + int(np.append(is_true(points[1:-1]), False).argmin())
        inside, outside = points[first_false - 1], points[first_false]
    return float(inside)


def _std_error(curve: CalibrationCurve, x: float, y: float) -> float:
    """The error of `x` by the delta method, which is the error of y over the curve's slope."""
    step = 1e-5 * min(abs(x) or math.inf, curve.high - curve.low)
    step = max(step, 1e-9 * (curve.high - curve.low))
    before, after = curve.heights(np.array([x - step, x + step]))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(
            curve.estimates(np.array([x]), y).std_errors[0] * 2 * step / abs(after - before)
        )
