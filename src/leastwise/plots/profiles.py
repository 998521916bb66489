"""Criteria along a path: the Box-Cox likelihood, and the best subsets by size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from leastwise.diagnostics.boxcox import Profile
from leastwise.display.numbers import percent
from leastwise.display.table import Table
from leastwise.plots.canvas import BLUE, GUIDE, VERMILION, AxesArgument, caption, name_axes, panels


def plot_boxcox(profile: Profile, ax: AxesArgument, style: Mapping[str, Any]) -> Figure:
    figure, (axes,) = panels(1, ax)
    low, high = profile.interval
    reach = max(high - low, 0.25)
    left, right = min(low - reach, -0.25), max(high + reach, 1.25)
    shown = (left <= profile.powers) & (profile.powers <= right)
    axes.plot(profile.powers[shown], profile.log_likelihoods[shown], **{"color": BLUE, **style})
    axes.axhline(profile.cutoff, linestyle=":", **GUIDE)
    label = f"{percent(profile.level)} interval: {low:.2f} to {high:.2f}"
    axes.axvspan(low, high, color=VERMILION, alpha=0.15, linewidth=0, label=label)
    label = f"Best power: {profile.power:.2f}"
    axes.axvline(profile.power, color=VERMILION, linewidth=1.2, label=label)
    axes.legend(fontsize="small", edgecolor="none", loc="lower center")
    name_axes(axes, "Power λ (0 is the log, 1 is no change)", "Log likelihood", "Box-Cox Profile")
    return figure


def plot_subsets(table: Table, ax: AxesArgument, style: Mapping[str, Any]) -> Figure:
    figure, axes = panels(3, ax)
    sizes = np.arange(1, len(table) + 1)
    criteria = (("cp", "Mallows' Cp", 1), ("bic", "BIC", 1), ("adj_r_squared", "Adjusted R²", -1))
    for each, (column, name, sign) in zip(axes, criteria, strict=True):
        values = table[column]
        best = int(np.nan_to_num(sign * values, nan=np.inf).argmin())
        each.plot(sizes, values, **{"color": BLUE, "marker": "o", "markersize": 4, **style})
        point = sizes[best], values[best]
        each.plot(*point, "o", markersize=11, markerfacecolor="none", color=VERMILION)
        each.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        name_axes(each, "Number of terms", name, f"{name}: best at {sizes[best]}")
    sentence = "Each point is the model of that size with the least residual sum of squares."
    caption(figure, ax, [sentence])
    return figure
