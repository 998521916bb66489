"""The data with the fitted line or curve, in the data's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from leastwise.data.sources.columns import label_of
from leastwise.effects.prediction import require_classical
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.plots.canvas import AxesArgument, drawing, name_axes
from leastwise.plots.group_lines import GroupLines
from leastwise.plots.labels import label_points
from leastwise.plots.legends import add_legend, entries
from leastwise.plots.looks import AMBER, BLUE, GREY, MARKERS, VERMILION, as_sentence
from leastwise.plots.marks import Pen, jitter
from leastwise.plots.rates import Rates
from leastwise.plots.rulers import Ruler, from_axis_scale, refuse_unused_log_scale, to_axis_scale
from leastwise.plots.slices import Slice
from leastwise.plots.smooths import draw_smooths, span_of
from leastwise.plots.style_options import Feature, Options
from leastwise.support.arrays import Indices, Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.errors import (
    LeastwiseError,
    listing,
    plural,
    require_choice,
    require_probability,
)

_MOST_LABELS = 8  # if more rows than this are omitted, they are ringed but not labelled
_CROWD = 2_000  # grey lines would be lost among more points than this
# The bands that each value of `interval` asks for.
_BANDS = {
    None: [],
    "none": [],
    "confidence": ["confidence"],
    "prediction": ["prediction"],
    "both": ["confidence", "prediction"],
}


class FitWithoutRows(NamedTuple):
    """Some rows that the user asked to leave out, and the fit without them."""

    positions: Indices  # the rows' positions in the data
    fit: Fit


def plot_fit(
    sample: Sample,
    covariance: Covariance,
    x: str | None,
    by: str | None,
    at: Sequence[Any] | None,
    interval: str | None,
    level: float,
    ax: AxesArgument,
    style: Mapping[str, Any],
    without: FitWithoutRows | None = None,
    smooth: object = False,
    line_color: Any = None,
) -> Figure:
    """Plot the data and the fit against the predictor `x`.

    There is a line for each value of the predictor `by`, or for those of its values that are in
    `at`. `without` adds the dashed line of a fit that omits some rows, and `smooth` a loess curve.
    """
    require_choice("interval", interval, ["auto", *_BANDS])
    require_probability("level", level)
    view = Slice(sample, covariance, x, by, at)
    return plot_slice(view, interval, level, ax, style, without, smooth, line_color)


def plot_slice(
    view: Slice,
    interval: str | None,
    level: float,
    ax: AxesArgument,
    style: Mapping[str, Any],
    without: FitWithoutRows | None = None,
    smooth: object = False,
    line_color: Any = None,
) -> Figure:
    """Draw a slice of a model: its points, its lines, and the bands that `interval` names.

    With "auto", a single line of an unweighted fit with classical errors gets both bands, and any
    other plot gets only confidence bands.
    """
    fit = view.sample.fit
    span = span_of(smooth, view)
    level_of_smooth = None if interval in (None, "none") else level
    if interval == "auto":  # with weights, a prediction band depends on the new row's weight
        is_plain = not (view.by or fit.is_weighted or without or view.covariance.description)
        has_both = is_plain and fit.has(Has.TESTS) and fit.has(Has.ADDITIVE_ERRORS)
        has_both = has_both and view.covariance.has_one_error_variance
        interval = "both" if has_both else "confidence"
    elif _BANDS[interval]:
        fit.require(Has.TESTS, "A band")
    if "prediction" in _BANDS[interval]:
        require_classical(view.covariance)
    interval = interval if view.has_bands else None
    features: list[Feature] = ["points", "xscale", "yscale"]
    if view.shows_rates and not view.x.levels:
        features.append("bins")
    options = Options.of(style, [*features, "groups"] if view.by else features)
    picture = _Picture(view, options, level, line_color)
    pen = Pen.of(view.sample, options)
    bands = _BANDS[interval]
    of_groups = GroupLines.of(view)
    with drawing(1, ax, options, size=(5.2, 3.6)) as sheet:
        (axes,) = sheet.axes
        picture.draw_data(axes, pen)
        for line, label in enumerate(entries(picture.labels)):
            picture.draw_line(axes, fit, line, label=label)
            for band in bands:
                picture.draw_band(axes, line, band, level)
        picture.draw_group_lines(axes, of_groups)
        if without:
            picture.draw_omission(axes, without)
        on_smooths = picture.draw_smooths(axes, span, level_of_smooth) if span else []
        picture.finish(axes)
        add_legend(axes, view.by.name if view.by else None, beside=bool(view.by and sheet.is_ours))
        sentences = [as_sentence(fit.design.formula)]
        if view.by and bands:
            sentences.append(f"Bands: {percent(level)} {listing(bands)}.")
        sentences += view.notes(with_prediction_band="prediction" in bands)
        if view.shows_rates:  # the rates count every row, so there is no sampling to admit
            sentences.append(f"Open points: observed rates, with {percent(level)} intervals.")
            sheet.caption(sentences, [view.adjustment()])
        else:
            sampling = pen.approximations(smooths=False)
            sheet.caption(sentences, [*of_groups.notes, view.adjustment(), sampling, *on_smooths])
    return sheet.figure


class _Picture:
    """Draws the parts of a slice. In the methods, `line` is the index of a value of `by`."""

    def __init__(self, view: Slice, options: Options, level: float, line_color: Any) -> None:
        self.view = view
        self.across = Ruler.of("x", view.x, options.xscale)
        self.rates = None
        self.heights = view.points.values
        if view.shows_rates:
            self.rates = Rates.of(view, level, self.across.is_log, options.bins)
            self.heights = self.rates.values
        self.up = Ruler.of("y", replace(view.response, values=self.heights), options.yscale)
        refuse_unused_log_scale(options.xscale, [self.across])
        refuse_unused_log_scale(options.yscale, [self.up])
        self.labels = ["Population" if view.groupings else "Fit"]
        if line_color is not None and view.by:
            raise LeastwiseError(
                f"line_color is for a single line, and this plot has one for each {view.by.name}. "
                "Give color={level: colour}."
            )
        if line_color is not None and not is_color_like(line_color):
            raise LeastwiseError(f"line_color must be a colour, not {line_color!r}.")
        self.colours = [VERMILION if line_color is None else line_color]
        if by := view.by:

            def key(value: Any) -> str:
                is_number = isinstance(value, Real) and not by.levels
                return by.describe(value) if is_number else label_of(value)

            self.labels = [by.describe(value) for value in view.groups]
            shown = [by.levels[int(x)] for x in view.groups] if by.levels else self.labels
            self.colours = options.colours(by.name, shown, by.levels or shown, key)

    def draw_data(self, ax: Axes, pen: Pen) -> None:
        view = self.view
        x, y = self._points()
        self.across.lay(ax)
        self.up.lay(ax)
        if self.rates:
            self._draw_rates(ax, pen, self.rates)
        elif not view.by:
            pen.points(ax, x, y)
        elif pen.is_dense:
            pen.points(ax, x, y, color=GREY)
        else:
            pen.groups(ax, x, y, view.line_of_row, self.colours)

    def draw_line(self, ax: Axes, fit: Fit, line: int, **look: Any) -> None:
        usual: dict[str, Any] = {"color": self.colours[line], "linewidth": 2, "zorder": 4}
        if self.view.x.levels:
            usual |= {"marker": MARKERS[line], "markeredgecolor": "white", "markersize": 8}
            usual |= {"linestyle": "-" if self.view.by else ""}
        span = self.view.span(line)
        (y,) = self.view.curve(fit, span, line)
        ax.plot(self._along(span, line), self.up.places(y), **usual | look)

    def draw_smooths(self, ax: Axes, span: float, level: float | None) -> list[str]:
        colours = self.colours if self.view.by else ["black"]
        return draw_smooths(ax, self.view, self._points(), colours, span, level)

    def draw_group_lines(self, ax: Axes, found: GroupLines) -> None:
        """Draw the groups' thin lines, each in the colour of its value of `by`, if there is one."""
        if not found.lines:
            return
        paths = [
            np.column_stack([self._along(each.x, each.line), self.up.places(each.y)])
            for each in found.lines
        ]
        look: dict[str, Any] = {"linewidth": 0.7, "alpha": 0.5, "zorder": 2.2}
        if self.view.by:
            look["colors"] = [self.colours[each.line] for each in found.lines]
        else:
            look |= {"colors": GREY, "label": entries([f"By {found.name}"])[0]}
            if self.view.sample.matrix.size > _CROWD:
                look |= {"colors": AMBER, "alpha": 0.8}
        ax.add_collection(LineCollection(paths, **look))

    def draw_omission(self, ax: Axes, without: FitWithoutRows) -> None:
        """Draw the fit without some rows as dashed lines, and ring those rows."""
        sample = self.view.sample
        x, y = self._points()
        rows = np.flatnonzero(np.isin(sample.positions, without.positions))
        count = len(without.positions)
        names = listing(sample.labels[rows]) if len(rows) == count else ""
        label = f"Without {names if 0 < len(names) <= 16 else plural(count, 'row')}"
        look: dict[str, Any] = {"linewidth": 1.5, "linestyle": "--"}
        if self.view.x.levels:
            look |= {"marker": "_", "markersize": 22, "markeredgecolor": "black"}
            look |= {"linestyle": "--" if self.view.by else ""}
        for line, colour in enumerate(self.colours if self.view.by else ["black"]):
            self.draw_line(ax, without.fit, line, color=colour, **look)
        ax.plot([], [], color="black", label=entries([label])[0], **look)
        if self.rates:  # single rows are not drawn, so there are none to ring
            return
        ring: dict[str, Any] = {"s": 90, "facecolor": "none", "edgecolor": "black", "zorder": 4.5}
        ax.scatter(x[rows], y[rows], **ring)
        label_points(ax, x, y, sample.labels, rows if len(rows) <= _MOST_LABELS else rows[:0])

    def draw_band(self, ax: Axes, line: int, band: str, level: float) -> None:
        """Draw a line's "confidence" or "prediction" band, or bars if x is a factor."""
        view = self.view
        span = view.span(line)
        x = self._along(span, line)
        low, high = map(self.up.places, view.curve(view.sample.fit, span, line, band, level)[1:])
        # A reciprocal's limit can run off to infinity, and the band then fills the axes.
        high = np.where(
            np.isposinf(high), 100 * np.nanmax(np.abs(self.up.places(self.heights))), high
        )
        label = "" if view.by else f"{percent(level)} {band}"
        look: dict[str, Any] = {"color": self.colours[line], "label": label}
        if view.x.levels:
            ax.vlines(x, low, high, linewidth=3.5 if band == "confidence" else 1, zorder=3, **look)
        elif band == "confidence":
            ax.fill_between(x, low, high, alpha=0.22, linewidth=0, zorder=2.5, **look)
        else:
            # NaN breaks the line, so that both limits share one entry in the legend.
            both = [*x, np.nan, *x], [*low, np.nan, *high]
            ax.plot(*both, linestyle="--", linewidth=1, zorder=3, **look)

    def finish(self, ax: Axes) -> None:
        """Set the limits of the y axis, and label both axes."""
        view = self.view
        # A band that runs off to infinity must not flatten the data.
        y = to_axis_scale(ax.yaxis, self.up.places(self.heights))
        lowest = ax.dataLim.minposy if self.up.is_log else ax.dataLim.y0
        bottom, top = to_axis_scale(ax.yaxis, np.array([lowest, ax.dataLim.y1]))
        span = np.nanmax(y) - np.nanmin(y) or 1
        low, high = max(bottom, np.nanmin(y) - span / 2), min(top, np.nanmax(y) + span / 2)
        if self.rates:  # a probability's band is bounded, and all of it matters
            low, high, span = bottom, top, top - bottom or 1
        ax.set_ylim(*from_axis_scale(ax.yaxis, np.array([low - span / 20, high + span / 20])))
        name_axes(ax, view.x.name, view.response.name)
        if view.points.is_adjusted:
            ax.set_ylabel(f"{ax.get_ylabel()} (adjusted)")

    def _draw_rates(self, ax: Axes, pen: Pen, rates: Rates) -> None:
        """Draw the observed rates with their intervals, beside the fit if x is a factor."""
        view = self.view
        x = self._along(rates.x, rates.lines)
        if view.x.levels:
            x = x - 0.2 / len(view.groups)
        for line, colour in enumerate(self.colours if view.by else [BLUE]):
            bins = rates.lines == line
            look: dict[str, Any] = {"color": colour, "marker": MARKERS[line]}
            look |= {"facecolor": "white", "linewidth": 1.1}
            if not view.by:
                look["label"] = "Observed rate"
            pen.means(ax, x[bins], rates.values[bins], **look)
            bars: dict[str, Any] = {"color": colour, "linewidth": 0.9, "alpha": 0.5}
            ax.vlines(x[bins], rates.low[bins], rates.high[bins], **bars | pen.options.bar_style)

    def _points(self) -> tuple[Vector, Vector]:
        """The x and y at which each row is drawn, with jitter if x is a factor."""
        view = self.view
        x = jitter(view.x.values, 0.18 / len(view.groups)) if view.x.levels else view.x.values
        return self._along(x, view.line_of_row), self.up.places(view.points.values)

    def _along(self, x: Vector, line: Any) -> Vector:
        """The places on the x axis for values of x. At each level, the lines stand side by side."""
        if self.view.x.levels:
            return np.asarray(x + 0.5 * ((line + 0.5) / len(self.view.groups) - 0.5))
        return self.across.places(x)
