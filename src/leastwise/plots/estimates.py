"""Estimates with their intervals: coefficients, an event study, means and their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.data.sources.columns import label_of
from leastwise.effects.averaging import Averaging
from leastwise.effects.dimensions import label
from leastwise.effects.events import EventStudy
from leastwise.effects.means import means_table
from leastwise.effects.settings import written
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.inference.coefficients import tidy
from leastwise.inference.comparison import standard_error_notes
from leastwise.inference.summary_notes import inseparable
from leastwise.plots.canvas import AxesArgument, drawing, name_axes, whole_ticks
from leastwise.plots.coefficient_scale import CoefficientScale
from leastwise.plots.legends import add_legend, entries
from leastwise.plots.looks import BLUE, GUIDE, MARKERS, MOST_GROUPS, short_and_distinct
from leastwise.plots.marks import users_style
from leastwise.plots.outcomes import is_of_chances
from leastwise.plots.rulers import Ruler
from leastwise.plots.style_options import Options
from leastwise.plots.ticks import ChosenTicks
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, require_switch

_LONGEST_NAME = 40  # in characters
_MOST_COEFFICIENTS = 100  # the labels of more would overlap, even in the tallest figure


@dataclass(frozen=True)
class _Series:
    """The estimates of one model or one group, with their confidence limits."""

    name: str
    places: Vector  # where each estimate stands along the axis of coefficients, times or levels
    values: Vector
    low: Vector
    high: Vector

    @classmethod
    def of(cls, name: str, places: Vector, estimates: Estimates, level: float) -> "_Series":
        return cls(name, places, estimates.values, *estimates.limits(level).values())

    def on(self, scale: CoefficientScale) -> "_Series":
        return _Series(
            self.name, self.places, *map(scale.places, (self.values, self.low, self.high))
        )

    def __getitem__(self, rows: Any) -> "_Series":
        return _Series(
            self.name, *(x[rows] for x in (self.places, self.values, self.low, self.high))
        )


def plot_coefficients(
    models: Sequence[tuple[str, Covariance]],
    labels: Mapping[str, str],
    baseline: Any,
    exponentiate: bool,
    standardized: bool,
    level: float,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    """Plot the coefficients of one or more named models, with their confidence intervals.

    `labels` maps the name of each coefficient to show to its label. If in every model those
    coefficients are the times of an event study, they are drawn along time and measured from
    `baseline`. Otherwise they are listed down the page. `exponentiate` shows them as ratios, on a
    log axis, and `standardized` in standard deviations.
    """
    covariances = [covariance for _, covariance in models]
    studies = [EventStudy.among(x.fit, list(labels), baseline) for x in covariances]
    # Standardizing gives each time its own unit, so such effects are not drawn along one axis.
    require_switch("standardized", standardized)
    events = [study for study in studies if study and not standardized]
    if standardized and baseline is not None:
        raise LeastwiseError("Give only one of standardized=True and baseline=.")
    scale = CoefficientScale.of([x.fit for x in covariances], exponentiate, standardized)
    options = Options.of(style, ["line", "groups"] if len(models) > 1 else ["line"])
    notes = [
        f"Bars: {percent(level)} intervals.",
        *standard_error_notes(covariances, [name for name, _ in models]),
    ]
    if standardized:
        notes.append("Each is in standard deviations of the response, for one of its own column.")
        if any(x.fit.effects.hold_intercept for x in covariances):
            notes.append("The deviations are those that the absorbed effects leave.")
    if len(events) == len(models):
        series = [
            _Series.of(name, study.times, covariance.estimates(study.effects), level).on(scale)
            for (name, covariance), study in zip(models, events, strict=True)
        ]
        with drawing(1, ax, options, size=(5.2, 3.3)) as sheet:
            _draw_events(sheet.axes[0], series, events[0], scale, options)
            sheet.caption(
                notes + _no_std_error_notes(series) + _not_estimated_notes(series, events[0]),
                [f"Each is measured from {events[0].name} = {events[0].baseline}."],
            )
        return sheet.figure
    rows = list(dict.fromkeys(labels.values()))
    if not 0 < len(rows) <= _MOST_COEFFICIENTS:
        raise LeastwiseError(
            f"There are {len(rows):,} coefficients to plot. Choose some with keep."
        )
    series = [
        _coefficient_series(name, covariance, labels, rows, level, standardized).on(scale)
        for name, covariance in models
    ]
    with drawing(1, ax, options, size=_size_of_list(rows, len(models))) as sheet:
        (axes,) = sheet.axes
        _draw_list(axes, series, rows, scale, options)
        if len(series) > 1:
            add_legend(axes, beside=sheet.is_ours)
        essential = []
        if any(np.isnan(x.values).any() for x in series):
            blank = "Aliased or inseparable"
            if any(np.isnan(list(x.fit.infinite_columns.values())).any() for x in covariances):
                blank = "Undetermined"
            essential.append(f"{blank} coefficients are left blank.")
        if any(np.isinf(x.values).any() for x in series):
            essential.append("An arrow marks an infinite coefficient, from separation.")
        sheet.caption(notes + _no_std_error_notes(series), essential)
    return sheet.figure


def plot_means(
    covariance: Covariance,
    averaging: Averaging,
    level: float,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    """Plot adjusted means with their confidence intervals.

    The first variable of `averaging` goes along the x axis, and each combination of the others gets
    a line.
    """
    table = means_table(covariance, averaging, level, covariance.fit.link)
    across, *others = averaging.names + averaging.by
    keys = averaging.keys(across)
    is_numeric = len(set(keys)) > 2 and all(isinstance(key, float) for key in keys)
    levels = list(dict.fromkeys(keys))
    places = np.array(keys if is_numeric else list(map(levels.index, keys)), float)
    combinations = zip(*map(averaging.keys, others), strict=True)
    line_names = [", ".join(map(written, combination)) for combination in combinations]
    line_of_mean = np.array(line_names or [""] * len(keys))
    all_means = _Series("", places, table["estimate"], table["conf_low"], table["conf_high"])
    series = [
        replace(all_means[line_of_mean == name], name=name)
        for name in dict.fromkeys(line_of_mean.tolist())
    ]
    options = Options.of(style, ["line", "groups"] if others else ["line"])
    with drawing(1, ax, options, size=(5.2, 3.6)) as sheet:
        (axes,) = sheet.axes
        title = ", ".join(map(label, others))
        _draw_series(
            axes, series, options, title, _least_gap(places), is_joined=bool(others) or is_numeric
        )
        if is_numeric and len(levels) <= 12:
            axes.xaxis.set_major_locator(ChosenTicks(levels))
        if not is_numeric:
            Ruler("x", list(map(written, levels))).lay(axes)
        mean = f"Mean of {covariance.fit.design.formula.response}"
        name_axes(axes, label(across), "Probability" if is_of_chances(covariance.fit) else mean)
        if others:
            add_legend(axes, title, beside=sheet.is_ours)
        notes = (x for x in table.notes if not x.startswith(("Confidence level", "Results are on")))
        sheet.caption([f"Bars: {percent(level)} intervals.", *notes])
    return sheet.figure


def plot_differences(
    table: Table, scale: CoefficientScale, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    """Plot the estimates and intervals of a table from `pairwise`, which may hold ratios."""
    if len(table) > _MOST_COEFFICIENTS:
        raise LeastwiseError(
            f"There are {len(table):,} comparisons to plot. Choose some levels with at=, or give "
            'adjust="dunnett" to compare each with the first.'
        )
    options = Options.of(style, ["line"])
    places = np.arange(len(table), dtype=float)
    series = _Series("", places, table["estimate"], table["conf_low"], table["conf_high"])
    with drawing(1, ax, options, size=_size_of_list(table.rows, 1)) as sheet:
        _draw_list(sheet.axes[0], [series], table.rows, scale, options)
        notes = [note.replace("P values and ", "Bars: ") for note in table.notes]
        sheet.caption(notes + _no_std_error_notes([series]))
    return sheet.figure


def _size_of_list(rows: Sequence[str], models: int) -> tuple[float, float]:
    longest = max(map(len, short_and_distinct(rows, _LONGEST_NAME)))
    height = 1.1 + len(rows) * (0.12 + 0.08 * models)
    return max(5.0, 2.8 + 0.06 * longest), min(max(height, 2.2), 16)


def _draw_list(
    ax: Axes,
    series: Sequence[_Series],
    rows: Sequence[str],
    scale: CoefficientScale,
    options: Options,
) -> None:
    """Draw estimates down the page, beside the names of their `rows`."""
    scale.lay(ax, "x")
    ax.axvline(scale.no_effect, linestyle=":", **GUIDE)
    _draw_series(ax, series, options, "Model", 1, is_sideways=True)
    ax.set_yticks(range(len(rows)), short_and_distinct(rows, _LONGEST_NAME))
    ax.set_ylim(len(rows) - 0.4, -0.6)
    name_axes(ax, scale.name, "")


def _coefficient_series(
    name: str,
    covariance: Covariance,
    labels: Mapping[str, str],
    rows: list[str],
    level: float,
    standardized: bool,
) -> _Series:
    """One model's coefficients, each placed at the position of its label in `rows`.

    A coefficient that cannot be separated from an aliased column means nothing alone, and is NaN.
    """
    design = covariance.fit.design
    places = np.array([rows.index(labels[x]) if x in labels else -1 for x in design.names], float)
    table = tidy(covariance, level, standardized)
    meaningless = np.array(list(inseparable(covariance.fit)), np.intp) - design.in_model.start
    blank = np.where(np.isin(np.arange(len(places)), meaningless), np.nan, 0)
    columns = (table[column] + blank for column in ("estimate", "conf_low", "conf_high"))
    return _Series(name, places, *columns)[places >= 0]


def _draw_events(
    ax: Axes,
    series: Sequence[_Series],
    study: EventStudy,
    scale: CoefficientScale,
    options: Options,
) -> None:
    """Draw an event study, with an open circle at the baseline."""
    scale.lay(ax, "y")
    ax.axhline(scale.no_effect, linestyle=":", **GUIDE)
    ax.axvline(study.origin, linestyle="--", **GUIDE)
    times = np.concatenate([[study.origin], *(x.places for x in series)])
    _draw_series(ax, series, options, "Model", _least_gap(times))
    ax.plot(study.origin, scale.no_effect, "o", color="black", markerfacecolor="white", zorder=4)
    # Times with no estimate are shown too.
    ax.update_datalim([(time, scale.no_effect) for time in times])
    ax.autoscale_view()
    if study.levels:
        Ruler("x", study.levels).lay(ax)
    elif not (times % 1).any():
        whole_ticks(ax, 12)
    name_axes(ax, study.name, scale.effect)
    if len(series) > 1:
        add_legend(ax)


def _draw_series(
    ax: Axes,
    series: Sequence[_Series],
    options: Options,
    title: str,
    gap: float,
    *,
    is_sideways: bool = False,
    is_joined: bool = False,
) -> None:
    """Draw each series as points with bars, and cross any point that has no standard error.

    The series are offset from one another within `gap`, the least distance between two places.
    `title` is what an error message calls the variable that tells the series apart.
    """
    names = [each.name for each in series]
    if len(names) > MOST_GROUPS:
        raise LeastwiseError(
            f"A plot can tell {MOST_GROUPS} series apart, and this has {len(names)}."
        )
    colours = options.colours(title, names, names, label_of) if len(names) > 1 else [BLUE]
    labels = entries(names)
    for number, (each, colour) in enumerate(zip(series, colours, strict=True)):
        places = each.places + gap * min(0.16, 0.6 / len(names)) * (number - (len(names) - 1) / 2)
        look: dict[str, Any] = {
            "color": colour,
            "marker": MARKERS[number],
            "linestyle": "-" if is_joined else "",
        }
        point = (each.values, places) if is_sideways else (places, each.values)
        with users_style():
            (line,) = ax.plot(*point, label=labels[number], zorder=3, **look | dict(options.style))
        if (lacks_interval := np.isnan(each.low) & np.isfinite(each.values)).any():
            ax.plot(
                *(x[lacks_interval] for x in point), "x", color="black", markersize=11, zorder=4
            )
        bars = ax.hlines if is_sideways else ax.vlines
        bars(places, each.low, each.high, color=line.get_color(), linewidth=1.6, zorder=2)
        if is_sideways:
            _point_to_infinity(ax, each.values, places, line.get_color())


def _point_to_infinity(ax: Axes, values: Vector, places: Vector, colour: Any) -> None:
    """Draw an arrowhead at the left or right edge for each infinite value."""
    for limit, edge, marker in ((-np.inf, 0.015, "<"), (np.inf, 0.985, ">")):
        if len(heights := places[values == limit]):
            look: dict[str, Any] = {"color": colour, "transform": ax.get_yaxis_transform()}
            ax.plot(np.full(len(heights), edge), heights, marker, markersize=8, **look)


def _no_std_error_notes(series: Sequence[_Series]) -> list[str]:
    if any((np.isnan(x.low) & np.isfinite(x.values)).any() for x in series):
        return ["A crossed point has no standard error, so its precision is unknown."]
    return []


def _not_estimated_notes(series: Sequence[_Series], study: EventStudy) -> list[str]:
    times = np.unique(np.concatenate([x.places[np.isnan(x.values)] for x in series]))
    names = [study.levels[int(time)] if study.levels else written(float(time)) for time in times]
    note = f"The data cannot estimate the effect at {study.name} = {listing(names)}."
    return [note] if names else []


def _least_gap(places: Vector) -> float:
    gaps = np.diff(np.unique(places))
    return float(gaps.min()) if len(gaps) else 1.0
