"""A scatterplot matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from leastwise.arrays import Matrix, Vector
from leastwise.plots.canvas import BLUE, VERMILION, AxesArgument, caption, new_figure, panels, short
from leastwise.plots.marks import Pen


def plot_pairs(
    names: Sequence[str],
    columns: Matrix,
    correlations: Matrix,
    pen: Pen,
    ax: AxesArgument,
    notes: Sequence[str],
) -> Figure:
    """Points below the diagonal, histograms on it, and correlations above."""
    count = len(names)
    if ax is None:
        side = min(1.9 * count + 1, 13)
        figure = new_figure(side, side)
        axes = figure.subplots(count, count).ravel().tolist()
    else:
        figure, axes = panels(count**2, ax)
    limits = [_limits(values) for values in columns]
    size = 12 if len(columns[0]) < 200 and count < 7 else 4
    for place, each in enumerate(axes):
        row, column = divmod(place, count)
        if row > column:
            pen.points(each, columns[column], columns[row], s=size)
            each.set_ylim(limits[row])
        elif row == column:
            name = short(names[row], 18 if count < 7 else 11)
            _histogram(each, columns[row][pen.is_sampled], limits[row], name)
        else:
            _correlation(each, correlations[row, column])
        each.set_xlim(limits[column])
        _ticks(each, left=column == 0 < row, bottom=row == count - 1)
    caption(figure, ax, notes, pen.approximations(smooths=False))
    return figure


def _limits(values: Vector) -> tuple[float, float]:
    margin = 0.07 * (np.ptp(values) or abs(values[0]) or 1)
    return values.min() - margin, values.max() + margin


def _histogram(ax: Axes, values: Vector, limits: tuple[float, float], name: str) -> None:
    counts, edges = np.histogram(values, int(np.clip(2 * len(values) ** (1 / 3), 6, 30)), limits)
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.45)
    ax.set_ylim(0, 1.45 * counts.max())
    ax.text(0.5, 0.94, name, transform=ax.transAxes, ha="center", va="top", fontweight="bold")


def _correlation(ax: Axes, r: float) -> None:
    text, size = ("NA", 9) if np.isnan(r) else (f"{r:.2f}".replace("-", "−"), 9 + 9 * abs(r))
    colour = VERMILION if r < 0 else BLUE
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", size=size, c=colour)


def _ticks(ax: Axes, left: bool, bottom: bool) -> None:
    for axis, shown in ((ax.yaxis, left), (ax.xaxis, bottom)):
        if shown:
            axis.set_major_locator(MaxNLocator(3))
        else:
            axis.set_ticks([])
    ax.tick_params(labelsize="small")
    ax.spines[:].set_color("#BBBBBB")
