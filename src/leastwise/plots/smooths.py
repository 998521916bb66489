"""The loess curves that `plot_fit` draws through its points, to compare with the fit."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leastwise.plots.loess import USUAL_SPAN, TooFewValuesError, loess
from leastwise.plots.marks import THINNED_ROWS
from leastwise.plots.rulers import from_axis_scale, to_axis_scale
from leastwise.plots.slices import Slice
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.errors import LeastwiseError, listing

_PLACES = 80  # a curve is evaluated at this many places, as in R's ggplot2
_DASHES: dict[str, Any] = {"linestyle": "-.", "linewidth": 1.6}


def span_of(smooth: object, view: Slice) -> float | None:
    """The span that the user's `smooth=` asks for, or None for no smooth."""
    if isinstance(smooth, bool | np.bool_):
        if not smooth:
            return None
        smooth = USUAL_SPAN
    if not (isinstance(smooth, Real) and 0 < float(smooth) <= 1):
        raise LeastwiseError(
            "smooth must be True, or the share of the points in each local fit, as in "
            f"smooth=0.5. It cannot be {smooth!r}."
        )
    if view.x.levels:
        raise LeastwiseError(f"smooth needs numbers on the x axis, and {view.x.name} has levels.")
    if view.shows_rates:
        raise LeastwiseError(
            "smooth needs a point for each row, and this plot pools the rows into observed rates, "
            "which show the shape already. Change their number with bins=."
        )
    return float(smooth)


def draw_smooths(
    ax: Axes,
    view: Slice,
    points: tuple[Vector, Vector],
    colours: Sequence[Any],
    span: float,
    level: float | None,
) -> list[str]:
    """Draw a curve through the points of each line, and return the caption's sentences on them.

    The curves are fitted on the scales of the axes. Each has a band, unless `level` is None.
    """
    sample = view.sample
    with np.errstate(all="ignore"):
        x, y = to_axis_scale(ax.xaxis, points[0]), to_axis_scale(ax.yaxis, points[1])
    weights = np.ones(len(x)) if sample.matrix.weights is None else sample.matrix.weights
    is_usable = np.isfinite(x) & np.isfinite(y) & sample.is_sampled
    notes, failed = [], []
    for line, colour in enumerate(colours):
        rows = np.flatnonzero(is_usable & (view.line_of_row == line))
        if len(rows) > THINNED_ROWS:
            rows = np.random.default_rng(0).choice(rows, THINNED_ROWS, replace=False)
            notes = [f"A loess curve uses a random sample of at most {THINNED_ROWS:,} rows."]
        try:
            _draw_smooth(ax, x[rows], y[rows], weights[rows], colour, span, level)
        except TooFewValuesError:
            failed.append(view.groups[line])
    if len(failed) == len(colours):
        raise LeastwiseError(
            f"{view.x.name} has too few distinct values for a loess curve with a span of {span:g}. "
            "Leave out smooth, or give a wider span, up to smooth=1."
        )
    if view.by and failed:
        names = listing(map(view.by.describe, failed))
        notes.append(f"Too few values for a loess curve: {view.by.name} = {names}.")
    ax.plot([], [], color="black", label="Loess", **_DASHES)
    if level:
        notes.append(f"The loess band ({percent(level)}) takes the points as independent.")
    return notes


def _draw_smooth(
    ax: Axes, x: Vector, y: Vector, weights: Vector, colour: Any, span: float, level: float | None
) -> None:
    if not len(x):
        raise TooFewValuesError
    places = np.linspace(x.min(), x.max(), _PLACES)
    curve = loess(x, y, weights, places, span)
    across = from_axis_scale(ax.xaxis, places)
    ax.plot(across, from_axis_scale(ax.yaxis, curve.values), color=colour, zorder=4, **_DASHES)
    if level:
        low, high = (from_axis_scale(ax.yaxis, limit) for limit in curve.limits(level))
        ax.fill_between(across, low, high, color=colour, alpha=0.13, linewidth=0, zorder=2.4)
