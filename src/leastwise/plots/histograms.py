"""Where the bars of a histogram begin and end."""

import math

import numpy as np

from leastwise.support.arrays import Vector

_MOST_STEPS = 2_000  # with more, a bar that holds one step more than the next looks no taller


def bin_edges(values: Vector, asked: int | None, most: int) -> Vector:
    """The edges of a histogram's bars.

    `asked` is the number of bars that the user wants. Without it, there are about 2 ∛n (Rice's
    rule), from 6 to `most`. Where the values come in steps, as whole numbers do, each bar spans
    equally many steps, since otherwise some bars would be taller for no reason.
    """
    bins = asked or int(np.clip(2 * len(values) ** (1 / 3), 6, most))
    if step := _step(values):
        steps = round(np.ptp(values) / step) + 1
        per_bar = math.ceil(steps / bins) if asked else max(round(steps / bins), 1)
        bars = asked or math.ceil(steps / per_bar)
        spare = bars * per_bar - steps
        if not asked or spare <= steps / 2:
            start = values.min() - step * (spare // 2 + 0.5)
            return np.asarray(start + step * per_bar * np.arange(bars + 1))
    return even_edges(values, bins)


def even_edges(values: Vector, bins: int) -> Vector:
    """The edges of bins of equal width, which have some width even if the values are constant."""
    if np.ptp(values) <= 1e-9 * np.abs(values).max():
        return np.asarray(values[0] + np.linspace(-0.5, 0.5, bins + 1) * (abs(values[0]) or 1))
    return np.histogram_bin_edges(values, bins)


def _step(values: Vector) -> float | None:
    """The distance of which every gap between the values is a multiple, or None.

    Only the smallest gap and 1 are tried.
    """
    span = np.ptp(values)
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 1e-9 * span]  # residuals that should tie differ by rounding
    for step in (gaps.min(initial=np.inf), 1.0):
        multiples = gaps / step
        if 1 <= span / step <= _MOST_STEPS and np.allclose(multiples, np.rint(multiples), 0, 1e-4):
            return float(step)
    return None
