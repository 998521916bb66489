"""The predicted random effects of a mixed model: caterpillar plots, and normal Q-Q plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.design import INTERCEPT
from leastwise.fitting.fit import Fit
from leastwise.fitting.level_tables import level_table
from leastwise.plots.canvas import AxesArgument, drawing, name_axes
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.looks import BLUE, GUIDE, short_and_distinct
from leastwise.plots.marks import DENSE, Pen, users_style
from leastwise.plots.normal_quantiles import draw_envelope, draw_line, plotting_positions
from leastwise.plots.style_options import Options
from leastwise.support.arrays import Indices, Labels, Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.distributions import normal_quantile
from leastwise.support.errors import (
    LeastwiseError,
    listing,
    require_name,
    require_probability,
    suggestion,
)

_MOST_NAMED = 30  # the names of more levels than this would overlap
_MOST_BARS = 200  # more bars than this would merge into a block
_LEAST_INFORMATION = 1e-8  # a prediction with less of the effect's variance is rounding noise


@dataclass(frozen=True)
class RandomEffect:
    """One effect of one grouping, such as the subjects' slopes, with a value for each level."""

    group: str
    name: str
    variance: float  # in the population of levels
    labels: Labels
    values: Vector
    std_errors: Vector  # the standard deviations of the true effects, given the data

    @property
    def title(self) -> str:
        return f"{self.group}: {'intercept' if self.name == INTERCEPT else self.name}"

    @property
    def standardized(self) -> Vector:
        """Each prediction over its own standard deviation, as in Lange and Ryan (1989).

        A level with few rows is shrunk further towards 0, so the raw predictions of unequal levels
        are a mixture of normals. A level that says nothing about this effect is NaN.
        """
        variances = self.variance - self.std_errors**2
        is_known = variances > _LEAST_INFORMATION * self.variance
        return self.values / np.sqrt(np.where(is_known, variances, np.nan))


def random_effects_of(fit: Fit) -> list[RandomEffect]:
    """Every random effect of a fit, in the order of its summary."""
    found = []
    for each in fit.effects.random_levels:
        table = level_table(fit.design, each.levels, {}, ":")
        labels, order = np.array(table.rows, object), each.levels.order()
        for k, name in enumerate(each.names):
            figures = each.values[k, order], each.std_errors[k, order]
            found.append(RandomEffect(each.label, name, each.covariance[k, k], labels, *figures))
    return found


def plot_random_effects(
    fit: Fit, group: str | None, level: float, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    """Draw a caterpillar plot of each effect of the grouping `group`, or of every grouping."""
    require_probability("level", level)
    effects = random_effects_of(fit)
    if group is not None:
        require_name("group", group)
        names = list(dict.fromkeys(x.group for x in effects))
        effects = [x for x in effects if set(x.group.split(":")) == set(group.split(":"))]
        if not effects:
            raise LeastwiseError(f"The model has no grouping '{group}'. {suggestion(group, names)}")
    return plot_caterpillars(effects, level, ax, style)


def plot_caterpillars(
    effects: Sequence[RandomEffect], level: float, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    """Draw a panel for each of the `effects`, with its levels sorted and their intervals."""
    options = Options.of(style, ["line"])
    most_named = max((len(x.values) for x in effects if len(x.values) <= _MOST_NAMED), default=0)
    # A lone panel is enlarged by the sheet, and one of three or more in a row is shrunk.
    height = 3.2 if len(effects) == 1 else max(3.7, 1.5 + 0.15 * most_named)
    with drawing(len(effects), ax, options, size=(4.4, height)) as sheet:
        for axes, effect in zip(sheet.axes, effects, strict=True):
            _caterpillar(axes, effect, level, options)
        sentence = (
            f"Bars: {percent(level)} intervals for each level's own effect, "
            "taking the fixed effects and variances as known."
        )
        essential = []
        if any(len(x.values) > _MOST_BARS for x in effects):
            essential.append(f"Bars are drawn for at most {_MOST_BARS} levels, evenly spaced.")
        sheet.caption([sentence, zero_variance_note(effects)], essential)
    return sheet.figure


def zero_variance_note(effects: Sequence[RandomEffect]) -> str:
    """The sentence that names the effects whose variance is estimated as 0, if there are any."""
    titles = [x.title for x in effects if not x.variance]
    return f"The variance is estimated as 0 for {listing(titles, most=4)}." if titles else ""


def _caterpillar(ax: Axes, effect: RandomEffect, level: float, options: Options) -> None:
    order = np.argsort(effect.values, kind="stable")
    values, labels, count = effect.values[order], effect.labels[order], len(order)
    reach = normal_quantile((1 + level) / 2) * effect.std_errors[order]
    ranks = np.arange(1.0, count + 1)
    is_named = count <= _MOST_NAMED
    look: dict[str, Any] = {"color": BLUE, "marker": "o", "linestyle": "", "zorder": 3}
    look |= {"markersize": 5 if is_named else 2.5, "rasterized": count > 5000}
    with users_style():
        (points,) = ax.plot(values, ranks, **look | dict(options.style))
    barred = _evenly_spaced(count, _MOST_BARS)
    bars: dict[str, Any] = {"linewidth": 1.4} if is_named else {"linewidth": 0.8, "alpha": 0.35}
    limits = (values - reach)[barred], (values + reach)[barred]
    ax.hlines(ranks[barred], *limits, color=points.get_color(), zorder=2, **bars)
    ax.axvline(0, linestyle=":", **GUIDE)
    if is_named:
        size = "x-small" if count > 20 else "small"
        ax.set_yticks(ranks, short_and_distinct(list(map(str, labels)), 22), fontsize=size)
        ax.set_ylim(0.3, count + 0.7)
    else:
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.margins(y=0.07)
        if effect.variance:
            label_points(ax, values, ranks, labels, np.array([count - 1, 0]))
    side = "" if is_named else f"Rank among {count:,} levels"
    name_axes(ax, "Predicted effect", side, effect.title)


def quantile_quantile(ax: Axes, effect: RandomEffect, options: Options) -> None:
    """Draw the normal Q-Q plot of an effect's standardized predictions, a point for each level."""
    y = effect.standardized
    order = np.argsort(y)[: np.isfinite(y).sum()]
    y, labels, count = y[order], effect.labels[order], len(order)
    x = plotting_positions(np.arange(1.0, count + 1), count)
    shown = np.arange(count)
    if count > DENSE:  # one point for each small step along the curve draws the same picture
        shown = np.unique(np.round((x + y) * 200), return_index=True)[1]
    every = np.ones(count, bool)
    Pen(options, every, ~every, count).scatter(ax, x[shown], y[shown])
    if count > 1:
        quartiles = np.quantile(y, [0.25, 0.75])
        draw_envelope(ax, quartiles, count)
        draw_line(ax, quartiles)
    label_points(ax, x, y, labels, most_extreme(np.abs(y)))
    name_axes(ax, "Theoretical Quantiles", "Standardized effects", f"Q-Q {effect.title}")


def _evenly_spaced(count: int, most: int) -> Indices:
    """At most `most` of the positions below `count`, with the first and the last among them."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(np.intp))
