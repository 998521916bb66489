"""The panels about leverage and Cook's distance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from leastwise.effects.predictors import Predictor, predictors_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.sample import Sample
from leastwise.plots.canvas import name_axes, whole_ticks
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.legends import add_legend
from leastwise.plots.looks import BLUE, GUIDE, VERMILION
from leastwise.plots.marks import Pen, jitter, users_style
from leastwise.plots.row_residuals import cooks_residuals, smoothing_weights
from leastwise.plots.rulers import Ruler
from leastwise.support.arrays import Vector

_MOST_STEMS = 2_000  # a panel has no room to show more stems than this apart
_MOST_BUBBLES = 300  # only the most influential rows get circles, as more would merge into a blot
_LARGEST_BUBBLE = 700  # in square points
_VISIBLE_BESIDE_ONE = 0.05  # an axis that reached 1 would crush leverages smaller than this


def cooks_by_row(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw R's panel 4: Cook's distance against the number of the row."""
    x = sample.positions + 1.0
    y = sample.influence.cooks_distance
    _stems(ax, sample, pen, y)
    _label_extremes(ax, sample, x, y, y, exact_at=(x, 0))
    name_axes(ax, "Obs. number", "Cook's distance", "Cook's distance")


def against_leverage(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw R's panel 5: standardized residuals against leverage.

    With p parameters, the dashed contour for a Cook's distance D is at ±√(D p (1 − h) / h).
    """
    x = sample.influence.leverage
    y, name = cooks_residuals(sample)
    ax.axhline(0, linestyle=":", **GUIDE)
    if np.ptp(x) < 1e-10 * x.mean() and (factors := [p for p in predictors_of(sample) if p.levels]):
        _against_cells(ax, sample, pen, factors)  # a balanced design: leverage would show nothing
        return
    pen.points(ax, x, y)
    pen.smooth(ax, x, y, smoothing_weights(sample))
    last_place = float(np.max(x[x < 1], initial=0))
    if x.max() == 1:
        last_place = 1.15 * last_place if 0 < last_place < _VISIBLE_BESIDE_ONE else 1
    _label_extremes(
        ax,
        sample,
        x,
        y,
        sample.influence.cooks_distance,
        (last_place, 0),
        is_off_scale=last_place < 1,
    )
    right = 1.06 * last_place or 1
    ax.set(xlim=(0, right), ylim=ax.get_ylim())
    h = np.linspace(right / 500, min(right, 1), 200)
    shown = []
    distances = (0.5, 1.0) if sample.fit.has(Has.LEVERAGE) else ()
    for distance in distances:
        contour = np.sqrt(distance * sample.fit.parameters * (1 - h) / h)
        if contour[-1] < np.abs(ax.get_ylim()).max():
            ax.plot([*h, np.nan, *h], [*contour, np.nan, *-contour], linestyle="--", **GUIDE)
            shown.append(f"{distance:g}")
    key = f" (dashed: Cook's distance {', '.join(shown)})" if shown else ""
    name_axes(ax, "Leverage" + key, name, "Residuals vs Leverage")


def cooks_against_leverage(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw R's panel 6: Cook's distance against leverage.

    The x axis is on the scale h / (1 − h), where rows with standardized residuals of equal size lie
    on a line through the origin.
    """
    leverage = sample.influence.leverage
    y = sample.influence.cooks_distance
    x = np.where(leverage < 1, leverage / (1 - leverage), np.nan)
    pen.points(ax, x, y)
    pen.smooth(ax, x, y)
    last_place = np.nanmax(x) * (1.15 if leverage.max() == 1 else 1)
    _label_extremes(ax, sample, x, y, y, exact_at=(last_place, 0), is_off_scale=True)
    right = 1.06 * last_place or 1
    top = 1.1 * np.nanmax(np.nan_to_num(y)) or 1
    ax.set(xlim=(0, right), ylim=(0, top))
    largest = np.nanmax(np.abs(cooks_residuals(sample)[0]))
    sizes = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, largest)[1:4]
    for size in sizes:
        ax.axline((0, 0), slope=size**2 / max(sample.fit.parameters, 1), linestyle="--", **GUIDE)
    ticks = MaxNLocator(4).tick_values(0, right / (1 + right))
    ticks = [h for h in ticks if h == 0 or (h < 1 and right / 9 < h / (1 - h) <= right)]
    ax.set_xticks([h / (1 - h) for h in ticks], [f"{h:.3g}" for h in ticks])
    key = ", ".join(f"{size:g}" for size in sizes)
    title = "Cook's dist vs Leverage h/(1 − h)"
    name_axes(ax, f"Leverage (dashed: |residual| {key})", "Cook's distance", title)


def leverage_by_row(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw leverage against the number of the row, with lines at 2 and 3 times the average."""
    leverage = sample.influence.leverage
    average = sample.fit.parameters / sample.fit.nobs
    _stems(ax, sample, pen, leverage)
    ends = sample.positions[[0, -1]] + 1
    for times, dashes in ((2, "--"), (3, ":")):
        label = f"{times} × average"
        ax.plot(ends, [times * average] * 2, dashes, color=VERMILION, linewidth=1, label=label)
    ax.set_ylim(0, 1.12 * max(leverage.max(), 3 * average) or 1)
    add_legend(ax)
    high = np.where((leverage > 2 * average) | (leverage == 1), leverage, np.nan)
    label_points(ax, sample.positions + 1.0, leverage, sample.labels, most_extreme(high))
    name_axes(ax, "Obs. number", "Leverage", "Leverage by Row")


def bubbles(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw studentized residuals against leverage, in circles whose areas are Cook's distances.

    As in R's `car::influencePlot`, there are guides at ±2, and at 2 and 3 times the mean leverage.
    """
    x, y = sample.influence.leverage, sample.influence.studentized
    distances = np.where(np.isfinite(y), sample.influence.cooks_distance, np.nan)
    pen.points(ax, x, y, s=5)
    rows = most_extreme(distances, _MOST_BUBBLES)
    largest = np.max(distances[rows], initial=0)
    look: dict[str, Any] = {"color": BLUE, "alpha": 0.25, "linewidth": 0.8} | pen.options.bar_style
    with users_style():
        ax.scatter(x[rows], y[rows], _LARGEST_BUBBLE * distances[rows] / (largest or 1), **look)
    ax.margins(0.1, 0.15)
    for height, dashes in ((-2, "--"), (0, ":"), (2, "--")):
        ax.axhline(height, linestyle=dashes, **GUIDE)
    average = sample.fit.parameters / sample.fit.nobs
    for place in (2 * average, 3 * average):
        if place < np.max(x[rows], initial=0):
            ax.axvline(place, linestyle="--", **GUIDE)
    label_points(ax, x, y, sample.labels, rows[:3])
    key = f"Leverage (area: Cook's distance, to {largest:.2g})"
    name_axes(ax, key, "Studentized residuals", "Influence")


def _against_cells(ax: Axes, sample: Sample, pen: Pen, factors: Sequence[Predictor]) -> None:
    """Draw standardized residuals against each combination of the levels of the factors."""
    codes = np.nan_to_num([factor.values for factor in factors], nan=-1).astype(np.intp)
    cells, cell_of_row = np.unique(codes, axis=1, return_inverse=True)
    names = [np.take([*f.level_names, "NA"], each) for f, each in zip(factors, cells, strict=True)]
    Ruler("x", [":".join(cell) for cell in zip(*names, strict=True)]).lay(ax)
    x = jitter(cell_of_row.ravel().astype(float))
    y, name = cooks_residuals(sample)
    pen.points(ax, x, y)
    label_points(ax, x, y, sample.labels, most_extreme(np.abs(y)))
    title = "Constant Leverage: Residuals vs Levels"
    name_axes(ax, ":".join(factor.name for factor in factors), name, title)


def _label_extremes(
    ax: Axes,
    sample: Sample,
    x: Vector,
    y: Vector,
    extremity: Vector,
    exact_at: tuple[Vector | float, float],
    is_off_scale: bool = False,
) -> None:
    """Label the rows with the largest `extremity`, and mark any rows of leverage 1.

    A row of leverage 1 has no standardized residual or Cook's distance, so it is marked at the
    point `exact_at`. `is_off_scale` says that its true place is beyond the end of the x axis.
    """
    rows = most_extreme(extremity)
    is_exact = sample.influence.leverage == 1
    if is_exact.any():
        x = np.where(is_exact, exact_at[0], x)
        y = np.where(is_exact, exact_at[1], y)
        label = "Leverage 1 (off the scale)" if is_off_scale else "Leverage 1"
        marker = ">" if is_off_scale else "D"
        ax.plot(x[is_exact], y[is_exact], marker, c=VERMILION, clip_on=False, label=label)
        add_legend(ax)
        rows = np.append(rows, np.flatnonzero(is_exact)[:3])
    label_points(ax, x, y, sample.labels, rows)


def _stems(ax: Axes, sample: Sample, pen: Pen, heights: Vector) -> None:
    """Draw a vertical line from 0 to each row's height.

    With many rows, only the tallest stem at each place could be seen, so only that one is drawn.
    """
    x = sample.positions + 1.0
    tallest_first = np.argsort(-heights)
    places = (x * min(1, _MOST_STEMS / x[-1])).astype(int)
    _, first_at_each = np.unique(places[tallest_first], return_index=True)
    rows = tallest_first[first_at_each]
    look: dict[str, Any] = {
        "color": BLUE,
        "linewidth": 1.2 if len(x) < 150 else 0.7,
    } | pen.options.bar_style
    with users_style():
        ax.vlines(x[rows], 0, heights[rows], **look)
    whole_ticks(ax)
    ax.set_ylim(bottom=0)
