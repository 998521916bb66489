"""Plots of residuals and influence: R's six panels, and four more."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from leastwise.arrays import Vector
from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER
from leastwise.distributions import normal_quantile
from leastwise.effects.predictors import Predictor, predictors_of
from leastwise.errors import LeastwiseError, require_choice
from leastwise.fitting.sample import Sample
from leastwise.plots import canvas
from leastwise.plots.canvas import BLUE, GUIDE, VERMILION, AxesArgument
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.marks import Pen, jitter

Panel: TypeAlias = Callable[[Axes, Sample, Pen], None]
Which: TypeAlias = int | str | Sequence[int | str]

_MOST_STEMS = 2_000
_STANDARDIZED = "Standardized residuals"


def plot_residuals(
    sample: Sample, which: Which, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    if not sample.fit.rss:
        raise LeastwiseError("The model fits exactly, so there are no residuals to plot.")
    chosen = chosen_panels(sample, which)
    figure, axes = canvas.panels(len(chosen), ax)
    pen = Pen.of(sample, style)
    for panel, each in zip(chosen, axes, strict=True):
        each.margins(0.06, 0.12)
        with np.errstate(all="ignore"):
            panel(each, sample, pen)
    sentences = [f"{sample.fit.design.formula}"[:150] + "."]
    if set(chosen) & set(NUMBERED):
        sentences.append(
            "The three most extreme rows are always labelled, and need not be outliers."
        )
    if exact := int((sample.projection.leverage == 1).sum()):
        sentences.append(f"Rows of leverage 1 ({exact}) have no standardized residual.")
    canvas.caption(figure, ax, [*sentences, sample.names.caution or ""], pen.approximations())
    return figure


def chosen_panels(sample: Sample, which: Which) -> list[Panel]:
    chosen: list[Panel] = []
    names: Any = which if isinstance(which, list | tuple | range | np.ndarray) else [which]
    for name in names:
        require_choice("which", name, [*range(1, 7), *NAMED, "predictors"])
        if name == "predictors":
            chosen += [partial(_against_predictor, predictor=x) for x in predictors_of(sample)]
        else:
            chosen.append(NAMED[name] if isinstance(name, str) else NUMBERED[name - 1])
    return chosen


def _against_fitted(ax: Axes, sample: Sample, pen: Pen) -> None:
    x, y = sample.values, sample.weighted_residuals
    _smoothed_cloud(ax, sample, pen, x, y, np.abs(y))
    ax.axhline(0, linestyle=":", **GUIDE)
    canvas.name_axes(ax, "Fitted values", _residuals_name(sample), "Residuals vs Fitted")


def _quantile_quantile(ax: Axes, sample: Sample, pen: Pen) -> None:
    y = sample.projection.standardized
    order = np.argsort(y)[: np.isfinite(y).sum()]
    weights = sample.stands_for[order]
    n, ranks = weights.sum(), weights.cumsum() - (weights - 1) / 2
    margin = 3 / 8 if n <= 10 else 1 / 2
    x = np.full(len(y), np.nan)
    x[order] = normal_quantile((ranks - margin) / (n + 1 - 2 * margin))
    # Where points merge into a line, one for each small step along it draws the same picture.
    if pen.is_dense:
        order = order[np.unique(np.round((x + y)[order] * 200), return_index=True)[1]]
    pen.scatter(ax, x[order], y[order])
    quartiles = normal_quantile([0.25, 0.75]), np.nanquantile(y[sample.is_sampled], [0.25, 0.75])
    ax.axline(*zip(*quartiles, strict=True), linestyle="--", **GUIDE)
    label_points(ax, x, y, sample.labels, most_extreme(np.abs(y)))
    canvas.name_axes(ax, "Theoretical Quantiles", _STANDARDIZED, "Q-Q Residuals")


def _scale_location(ax: Axes, sample: Sample, pen: Pen) -> None:
    y = np.sqrt(np.abs(sample.projection.standardized))
    _smoothed_cloud(ax, sample, pen, sample.values, y, y)
    ax.set_ylim(bottom=0)
    canvas.name_axes(ax, "Fitted values", "√|Standardized residuals|", "Scale-Location")


def _cooks_by_row(ax: Axes, sample: Sample, pen: Pen) -> None:
    y = sample.projection.cooks_distance
    _stems(ax, sample, pen, y)
    label_points(ax, sample.positions + 1.0, y, sample.labels, most_extreme(y))
    canvas.name_axes(ax, "Obs. number", "Cook's distance", "Cook's distance")


def _against_leverage(ax: Axes, sample: Sample, pen: Pen) -> None:
    x, y = sample.projection.leverage, sample.projection.standardized
    ax.axhline(0, linestyle=":", **GUIDE)
    if np.ptp(x) < 1e-10 * x.mean() and (factors := [p for p in predictors_of(sample) if p.levels]):
        _by_level(ax, sample, pen, factors[0], y)  # a balanced design: leverage would show nothing
        title = "Constant Leverage: Residuals vs Levels"
        canvas.name_axes(ax, factors[0].name, _STANDARDIZED, title)
        return
    _smoothed_cloud(ax, sample, pen, x, y, sample.projection.cooks_distance)
    right = 1.06 * np.max(x[x < 1], initial=0) or 1
    ax.set(xlim=(0, right), ylim=ax.get_ylim())
    h = np.linspace(right / 500, min(right, 1), 200)
    shown = []
    for level in (0.5, 1.0):
        contour = np.sqrt(level * sample.fit.rank * (1 - h) / h)
        if contour[-1] < np.abs(ax.get_ylim()).max():
            ax.plot([*h, np.nan, *h], [*contour, np.nan, *-contour], linestyle="--", **GUIDE)
            shown.append(f"{level:g}")
    key = f" (dashed: Cook's distance {', '.join(shown)})" if shown else ""
    canvas.name_axes(ax, "Leverage" + key, _STANDARDIZED, "Residuals vs Leverage")


def _cooks_against_leverage(ax: Axes, sample: Sample, pen: Pen) -> None:
    """On the scale h / (1 − h), rows with equal standardized residuals lie on a line through 0."""
    leverage, y = sample.projection.leverage, sample.projection.cooks_distance
    x = np.where(leverage < 1, leverage / (1 - leverage), np.nan)
    _smoothed_cloud(ax, sample, pen, x, y, y)
    right, top = 1.06 * np.nanmax(x) or 1, 1.1 * np.nanmax(np.nan_to_num(y)) or 1
    ax.set(xlim=(0, right), ylim=(0, top))
    largest = np.nanmax(np.abs(sample.projection.standardized))
    sizes = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, largest)[1:4]
    for size in sizes:
        ax.axline((0, 0), slope=size**2 / max(sample.fit.rank, 1), linestyle="--", **GUIDE)
    ticks = MaxNLocator(4).tick_values(0, right / (1 + right))
    ticks = [h for h in ticks if h == 0 or (h < 1 and right / 9 < h / (1 - h) <= right)]
    ax.set_xticks([h / (1 - h) for h in ticks], [f"{h:.3g}" for h in ticks])
    key = ", ".join(f"{size:g}" for size in sizes)
    title = "Cook's dist vs Leverage h/(1 − h)"
    canvas.name_axes(ax, f"Leverage (dashed: |residual| {key})", "Cook's distance", title)


def _studentized(ax: Axes, sample: Sample, pen: Pen) -> None:
    x, y = sample.values, sample.projection.studentized
    pen.points(ax, x, y)
    ax.axhline(0, linestyle=":", **GUIDE)
    for bound in (-POSSIBLE_OUTLIER, POSSIBLE_OUTLIER):
        ax.axhline(bound, color=VERMILION, linestyle="--", linewidth=1)
    beyond = np.where(np.abs(y) > POSSIBLE_OUTLIER, np.abs(y), np.nan)
    label_points(ax, x, y, sample.labels, most_extreme(beyond, 6))
    canvas.name_axes(ax, "Fitted values", "Studentized residuals", "Studentized Residuals")


def _leverage_by_row(ax: Axes, sample: Sample, pen: Pen) -> None:
    leverage, average = sample.projection.leverage, sample.fit.rank / sample.fit.nobs
    _stems(ax, sample, pen, leverage)
    for times, dashes in ((2, "--"), (3, ":")):
        label = f"{times} × average"
        ax.axhline(times * average, color=VERMILION, linestyle=dashes, linewidth=1, label=label)
    ax.set_ylim(0, 1.25 * max(leverage.max(), 3 * average) or 1)
    ax.legend(fontsize="x-small", ncols=2, loc="upper center", frameon=False)
    high = np.where(leverage > 2 * average, leverage, np.nan)
    label_points(ax, sample.positions + 1.0, leverage, sample.labels, most_extreme(high))
    canvas.name_axes(ax, "Obs. number", "Leverage", "Leverage by Row")


def _histogram(ax: Axes, sample: Sample, pen: Pen) -> None:
    residuals, sigma = sample.weighted_residuals, sample.fit.sigma
    bins = int(np.clip(2 * len(residuals) ** (1 / 3), 5, 80))
    look = {"color": pen.style.get("color", BLUE), "edgecolor": "white", "linewidth": 0.5}
    ax.hist(residuals, bins, weights=sample.stands_for, density=True, alpha=0.6, **look)
    places = np.linspace(min(residuals.min(), -3 * sigma), max(residuals.max(), 3 * sigma), 400)
    density = np.exp(-((places / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))
    ax.plot(places, density, color=VERMILION, label="Normal")
    ax.legend(fontsize="small", frameon=False)
    canvas.name_axes(ax, _residuals_name(sample), "Density", "Histogram of Residuals")


def _against_predictor(ax: Axes, sample: Sample, pen: Pen, predictor: Predictor) -> None:
    y = sample.weighted_residuals
    if predictor.levels:
        _by_level(ax, sample, pen, predictor, y)
    else:
        _smoothed_cloud(ax, sample, pen, predictor.values, y, np.abs(y))
    ax.axhline(0, linestyle=":", **GUIDE)
    canvas.name_axes(ax, predictor.name, _residuals_name(sample), f"Residuals vs {predictor.name}")


def _smoothed_cloud(
    ax: Axes, sample: Sample, pen: Pen, x: Vector, y: Vector, extremity: Vector
) -> None:
    pen.points(ax, x, y)
    pen.smooth(ax, x, y)
    label_points(ax, x, y, sample.labels, most_extreme(extremity))


def _by_level(ax: Axes, sample: Sample, pen: Pen, factor: Predictor, y: Vector) -> None:
    x = jitter(factor.values)
    pen.points(ax, x, y)
    canvas.name_levels(ax, factor.levels)
    label_points(ax, x, y, sample.labels, most_extreme(np.abs(y)))


def _stems(ax: Axes, sample: Sample, pen: Pen, heights: Vector) -> None:
    """With many rows, only the tallest stem at each place could be seen, so only it is drawn."""
    x = sample.positions + 1.0
    tallest_first = np.argsort(-heights)
    places = (x * min(1, _MOST_STEMS / x[-1])).astype(int)
    _, first_at_each = np.unique(places[tallest_first], return_index=True)
    rows = tallest_first[first_at_each]
    width = 1.2 if len(x) < 150 else 0.7
    ax.vlines(x[rows], 0, heights[rows], color=pen.style.get("color", BLUE), linewidth=width)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_ylim(bottom=0)


def _residuals_name(sample: Sample) -> str:
    return "Weighted residuals" if sample.fit.is_weighted else "Residuals"


NUMBERED: list[Panel] = [
    _against_fitted,
    _quantile_quantile,
    _scale_location,
    _cooks_by_row,
    _against_leverage,
    _cooks_against_leverage,
]
NAMED: dict[str, Panel] = {
    "studentized": _studentized,
    "leverage": _leverage_by_row,
    "histogram": _histogram,
}
