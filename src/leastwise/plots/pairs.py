"""A scatterplot matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leastwise.data.sources.columns import label_of
from leastwise.effects.predictors import Predictor
from leastwise.plots.canvas import AxesArgument, Sheet, drawing
from leastwise.plots.histograms import bin_edges
from leastwise.plots.legends import entries
from leastwise.plots.looks import (
    BLUE,
    GREY,
    MARKERS,
    VERMILION,
    short,
    short_and_distinct,
    two_decimals,
)
from leastwise.plots.marks import Pen, jitter, users_style
from leastwise.plots.paired import Paired
from leastwise.plots.rulers import Ruler, from_axis_scale, refuse_unused_log_scale, to_axis_scale
from leastwise.plots.style_options import Feature, Options
from leastwise.plots.ticks import CHARACTER_WIDTH, FittingTicks
from leastwise.support.arrays import Vector
from leastwise.support.display.table import Table

_MANY = 7  # from this many columns on, the panels are small


def plot_pairs(
    paired: Paired, correlations: Table | None, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    """Draw scatterplots below the diagonal, histograms on it, and correlations above it.

    A factor has no correlation, so its panels above the diagonal show quartiles or counts.
    """
    features: list[Feature] = ["points", "bins", "xscale", "yscale"]
    options = Options.of(style, [*features, "groups"] if paired.by else features)
    grid = _Grid(paired, options)
    count = len(paired.columns)
    side = min(1.9 * count + 1, 13)
    with drawing(count**2, ax, options, square=side) as sheet:
        panels = np.array(sheet.axes, object).reshape(count, count)
        for (row, column), each in np.ndenumerate(panels):
            each.tick_params(labelsize="small")
            if count >= _MANY and row == count - 1:
                each.tick_params(axis="x", labelrotation=90)
            if row > column:
                grid.scatter(each, row, column)
            elif row == column:
                grid.histogram(each, row)
            elif paired.columns[row].levels or paired.columns[column].levels:
                grid.summary(each, row, column)
            else:
                _correlation(each, correlations, paired.columns[row], paired.columns[column])
            _frame(each, left=column == 0 < row, bottom=row == count - 1)
        numeric = np.array([not column.levels for column in paired.columns])
        diagonal = np.eye(count, dtype=bool)
        has_axes = ~diagonal & (np.tri(count, dtype=bool) | ~np.outer(numeric, numeric))
        # The user's xlim and ylim apply to these panels, and xlabel and ylabel to the outer ones.
        sheet.limited = {
            "x": panels[(has_axes | diagonal) & numeric].tolist(),
            "y": panels[has_axes & numeric[:, None]].tolist(),
        }
        sheet.labelled = {"x": panels[-1].tolist(), "y": panels[1:, 0].tolist()}
        notes = [*paired.notes, *(correlations.notes if correlations else ())]
        if not numeric.all():
            notes.append("Above the diagonal, a factor shows ranges and quartiles, or counts.")
        if paired.by:
            grid.legend(sheet, paired.by, corner=panels[0, -1])
            if correlations:
                notes.append("Correlations are over all groups.")
        if correlations and "log" in (options.xscale, options.yscale):
            notes.append("Correlations are of the values, not of their logarithms.")
        sheet.caption(notes, [grid.pen.approximations(smooths=False, in_groups=bool(paired.by))])
    return sheet.figure


class _Grid:
    """Draws the panels of a scatterplot matrix, which share each column's scale and jitter."""

    def __init__(self, paired: Paired, options: Options) -> None:
        self.columns = paired.columns
        self.options = options
        self.pen = Pen(options, paired.is_sampled, paired.is_extreme, paired.total)
        self.across = [Ruler.of("x", column, options.xscale) for column in self.columns]
        # The first column is on no y axis that has ticks, so yscale does not apply to it.
        self.up = [Ruler.of("y", self.columns[0], None)]
        self.up += [Ruler.of("y", column, options.yscale) for column in self.columns[1:]]
        refuse_unused_log_scale(options.xscale, self.across)
        refuse_unused_log_scale(options.yscale, self.up)
        self.places = [
            jitter(column.values, 0.25, seed) if column.levels else ruler.places(column.values)
            for seed, (column, ruler) in enumerate(zip(self.columns, self.across, strict=True))
        ]
        self.group_of_row = None
        self.colours = [options.bar_style.get("color", BLUE)]
        if by := paired.by:
            self.group_of_row = by.values.astype(np.intp)
            self.colours = options.colours(by.name, by.levels, by.levels, label_of)
            if "color" in options.bar_style:
                self.colours = [options.bar_style["color"]] * len(by.levels)

    def scatter(self, ax: Axes, row: int, column: int) -> None:
        x, y = self.places[column], self.places[row]
        _set_up_axis(ax, ax.xaxis, self.across[column], x)
        _set_up_axis(ax, ax.yaxis, self.up[row], y)
        size = 12 if len(x) < 200 and len(self.columns) < _MANY else 4
        if self.group_of_row is None:
            self.pen.points(ax, x, y, s=size)
        else:
            self.pen.mingled_groups(ax, x, y, self.group_of_row, self.colours, s=size)

    def summary(self, ax: Axes, row: int, column: int) -> None:
        """Draw a number's quartiles at each level of a factor, or the counts of two factors."""
        _set_up_axis(ax, ax.xaxis, self.across[column], self.places[column])
        _set_up_axis(ax, ax.yaxis, self.up[row], self.places[row])
        x, y = self.columns[column], self.columns[row]
        rows = self.pen.is_sampled
        room = 0.8 * min(ax.bbox.size) * 72 / ax.figure.dpi / max(len(x.levels), len(y.levels))
        if x.levels and y.levels:
            pairs = np.array([x.values, y.values])
            is_known = rows & ~np.isnan(pairs).any(axis=0)
            cells, counts = np.unique(pairs[:, is_known], axis=1, return_counts=True)
            areas = room**2 * counts / np.max(counts, initial=1)
            ax.scatter(cells[0], cells[1], areas, GREY, marker="s", alpha=0.6, linewidth=0)
            return
        codes = (x if x.levels else y).values[rows]
        numbers = self.places[row if x.levels else column][rows]
        levels = np.unique(codes[~np.isnan(codes)])
        shares = np.linspace(0, 1, 5)
        found = np.reshape([np.quantile(numbers[codes == k], shares) for k in levels], (-1, 5))
        least, lower, median, upper, greatest = found.T
        bars = ax.vlines if x.levels else ax.hlines
        bars(levels, least, greatest, color=GREY, linewidth=0.8)
        bars(levels, lower, upper, color="#AAAAAA", linewidth=min(0.7 * room, 14))
        middles = (levels, median) if x.levels else (median, levels)
        ax.plot(*middles, "_" if x.levels else "|", c="black", markersize=min(0.7 * room, 14))

    def histogram(self, ax: Axes, place: int) -> None:
        """Draw the histogram of the column at `place`, stacked by group, with the column's name."""
        column = self.columns[place]
        bins = self.options.bins
        _set_up_axis(ax, ax.xaxis, self.across[place], self.places[place])
        values = column.values if column.levels else self.places[place]
        rows = self.pen.is_sampled
        if column.levels:
            edges = np.arange(len(column.levels) + 1) - 0.5
        else:
            even = bin_edges(to_axis_scale(ax.xaxis, values[rows]), bins, most=30)
            edges = from_axis_scale(ax.xaxis, even)
            edges[[0, -1]] = min(edges[0], values.min()), max(edges[-1], values.max())
        groups = 0 if self.group_of_row is None else self.group_of_row
        parts = [values[rows & (groups == group)] for group in range(len(self.colours))]
        look: dict[str, Any] = {"alpha": 0.45 if len(parts) == 1 else 0.65, "color": self.colours}
        if bins or column.levels:
            look["rwidth"] = 0.8 if column.levels else 0.94
        else:
            look["histtype"] = "stepfilled"  # one outline is quicker to draw than many bars
        with users_style():
            heights = ax.hist(parts, edges.tolist(), stacked=True, **look)[0]
        ax.set_ylim(0, 1.45 * np.max(heights) or 1)
        size = 10 if len(self.columns) < _MANY else 8
        room = ax.bbox.width * 72 / ax.figure.dpi / (CHARACTER_WIDTH * size)
        name = short_and_distinct([x.name for x in self.columns], max(int(room), 6))[place]
        look = {"ha": "center", "va": "top", "fontweight": "bold", "fontsize": size}
        ax.text(0.5, 0.94, name, transform=ax.transAxes, **look)

    def legend(self, sheet: Sheet, by: Predictor, corner: Axes) -> None:
        """Add the legend of the groups beside our figure, or beside the user's `corner` panel."""
        markers: Sequence[Any] = MARKERS
        if "marker" in self.options.style:
            markers = [self.options.style["marker"]] * len(by.levels)
        handles = [
            Line2D([], [], color=colour, marker=marker, linestyle="", label=name)
            for name, colour, marker in zip(
                entries(by.level_names), self.colours, markers, strict=False
            )
        ]
        look: dict[str, Any] = {"title": short(by.name, 24), "fontsize": "small", "frameon": False}
        if sheet.is_ours:
            sheet.figure.legend(handles=handles, loc="outside right center", **look)
        else:
            corner.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), **look)


def _set_up_axis(ax: Axes, axis: Axis, ruler: Ruler, places: Vector) -> None:
    """Give an axis the ruler's scale, few ticks, and limits just beyond the `places`."""
    ruler.lay(ax, ticks=4)
    if isinstance(locator := axis.get_major_locator(), FittingTicks):
        locator.stays_inside = True
    if not ruler.levels:
        ends = to_axis_scale(axis, np.array([places.min(), places.max()]))
        width = np.ptp(ends)
        if not width and not ruler.clock:  # the margin of a constant column depends on its value
            width = abs(ends[0])
        margin = 0.07 * (width or 1)
        ax.set(**{f"{ruler.side}lim": from_axis_scale(axis, ends + np.array([-margin, margin]))})


def _correlation(ax: Axes, correlations: Table | None, a: Predictor, b: Predictor) -> None:
    """Write the correlation of two columns, larger the stronger it is."""
    if correlations is None or not {a.name, b.name} <= set(correlations.columns):
        return
    r = correlations[a.name][correlations.columns.index(b.name)]
    if np.isnan(r):
        text, size, colour = "NA", 9, GREY
    else:
        text = two_decimals(r)
        size = 9 + 9 * abs(r)
        colour = VERMILION if round(r, 2) < 0 else BLUE
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", size=size, c=colour)


def _frame(ax: Axes, left: bool, bottom: bool) -> None:
    """Give a panel a pale border, and show its `left` and `bottom` axes only if asked."""
    ax.yaxis.set_visible(left)
    ax.xaxis.set_visible(bottom)
    ax.spines[:].set_color("#BBBBBB")
