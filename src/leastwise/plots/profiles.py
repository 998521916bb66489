"""Criteria along a path: the Box-Cox likelihood, and the best subsets by size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from leastwise.diagnostics.boxcox import Profile
from leastwise.formula.formula import Term
from leastwise.plots.canvas import AxesArgument, drawing, name_axes, whole_ticks
from leastwise.plots.legends import add_legend
from leastwise.plots.looks import BLUE, GUIDE, VERMILION, short_and_distinct, two_decimals
from leastwise.plots.marks import users_style
from leastwise.plots.style_options import Options
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice

# Each criterion's name, and a sign that is 1 if it is best when least and -1 if when greatest.
_CRITERIA = {"cp": ("Mallows' Cp", 1), "bic": ("BIC", 1), "adj_r_squared": ("Adjusted R²", -1)}


def plot_boxcox(profile: Profile, ax: AxesArgument, style: Mapping[str, Any]) -> Figure:
    """Plot the profile log likelihood of the power, with its maximum and confidence interval."""
    options = Options.of(style, ["line"])
    low, high = profile.interval
    reach = max(high - low, 0.25)
    asked = [end for end in options.xlim or () if isinstance(end, float)]
    # The curve always covers the powers 0 and 1, since they are the usual choices.
    left = min(low - reach, -0.25, *asked)
    right = max(high + reach, 1.25, *asked)
    shown = (left <= profile.powers) & (profile.powers <= right)
    powers, heights = profile.powers[shown], profile.log_likelihoods[shown]
    with drawing(1, ax, options) as sheet:
        (axes,) = sheet.axes
        with users_style():
            axes.plot(powers, heights, **{"color": BLUE, **options.style})
        axes.axhline(profile.cutoff, linestyle=":", **GUIDE)
        # The marks stop at the curve, which leaves room above it for the legend.
        floor = axes.get_ylim()[0]
        inside = np.linspace(low, high, 50)
        label = f"{percent(profile.level)} interval: {two_decimals(low)} to {two_decimals(high)}"
        look: dict[str, Any] = {"color": VERMILION, "alpha": 0.15, "linewidth": 0, "label": label}
        axes.fill_between(inside, floor, np.interp(inside, powers, heights), **look)
        label = f"Best power: {two_decimals(profile.power)}"
        axes.plot([profile.power] * 2, [floor, heights.max()], c=VERMILION, lw=1.2, label=label)
        axes.set_ylim(bottom=floor)
        add_legend(axes)
        xlabel = "Power λ (0 is the log, 1 is no change)"
        name_axes(axes, xlabel, "Log likelihood", "Box-Cox Profile")
    return sheet.figure


def plot_subsets(table: Table, ax: AxesArgument, style: Mapping[str, Any]) -> Figure:
    """Plot Cp, BIC and adjusted R² against the number of terms, and ring the best of each."""
    options = Options.of(style, ["line"])
    look: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 4, **options.style}
    sizes = np.arange(1, len(table) + 1)
    with drawing(3, ax, options) as sheet:
        for each, (column, (name, sign)) in zip(sheet.axes, _CRITERIA.items(), strict=True):
            values = table[column]
            best = int(np.nan_to_num(sign * values, nan=np.inf).argmin())
            with users_style():
                each.plot(sizes, values, **look)
            point = sizes[best], values[best]
            each.plot(*point, "o", markersize=11, markerfacecolor="none", color=VERMILION)
            whole_ticks(each)
            name_axes(each, "Number of terms", name, f"{name}: best at {sizes[best]}")
        sentence = "Each point is the model of that size with the least residual sum of squares."
        sheet.caption([sentence])
    return sheet.figure


def plot_subset_map(
    table: Table,
    terms: Sequence[Term],
    models: Sequence[Sequence[Term]],
    criterion: str,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    """Draw a row for each of the `models`, best first, with a tile for each term that it has."""
    require_choice("criterion", criterion, list(_CRITERIA))
    options = Options.of(style, [])
    name, sign = _CRITERIA[criterion]
    values = table[criterion]
    order = np.argsort(sign * values, kind="stable")
    rows, columns = np.nonzero([[term in models[k] for term in terms] for k in order])
    size = max(3.6, 1 + 0.24 * len(terms)), max(2.6, 1.4 + 0.2 * len(models))
    with drawing(1, ax, options, size=size) as sheet:
        (axes,) = sheet.axes
        look: dict[str, Any] = {"color": np.where(rows == 0, VERMILION, BLUE).tolist()}
        with users_style():
            axes.bar(columns, 0.86, 0.9, rows - 0.43, **look | options.bar_style)
        names = short_and_distinct([term.label for term in terms], 24)
        axes.set_xticks(range(len(terms)), names, rotation=90)
        decimals = 3 if criterion == "adj_r_squared" else 1
        labels = [f"{values[k]:z.{decimals}f} ({k + 1})".replace("-", "−") for k in order]
        axes.set_yticks(range(len(order)), labels)
        axes.set(xlim=(-0.6, len(terms) - 0.4), ylim=(len(order) - 0.4, -0.6))
        name_axes(axes, "", f"{name} (number of terms)", "Best Subsets")
        sheet.caption([f"Each row is the best model of its size. The top one is best by {name}."])
    return sheet.figure
