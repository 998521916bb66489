"""Plots of residuals: R's six panels, and more by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER
from leastwise.effects.predictors import Predictor, predictors_of, response_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.sample import Sample
from leastwise.plots import binned_panels, canvas, influence_panels, normal_quantiles, order_panels
from leastwise.plots.canvas import AxesArgument
from leastwise.plots.histograms import bin_edges
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.legends import add_legend
from leastwise.plots.looks import BLUE, GUIDE, VERMILION, as_sentence
from leastwise.plots.marks import Pen, jitter, users_style
from leastwise.plots.outcomes import has_repeated_measures, is_binary, is_generalized, linear_name
from leastwise.plots.random_effects import (
    RandomEffect,
    quantile_quantile,
    random_effects_of,
    zero_variance_note,
)
from leastwise.plots.row_residuals import (
    are_normalized,
    normal_residuals,
    residuals_name,
    shown_residuals,
    smoothing_weights,
)
from leastwise.plots.rulers import Ruler, refuse_unused_log_scale, scale_features
from leastwise.plots.style_options import Feature, Options
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, listing, require_choice

Which: TypeAlias = int | str | Sequence[int | str]


@dataclass(frozen=True)
class Panel:
    """One kind of residual plot."""

    draw: Callable[[Axes, Sample, Pen], None]
    features: Sequence[Feature] = ()  # these decide which style options the plot accepts
    smooths: bool = False  # whether it draws a lowess curve
    sees_all_rows: bool = False  # whether it reads all the data, and not just the sample
    pools_rows: bool = False  # whether it shows only sums over rows, and no row's own residual
    shows_levels: bool = False  # whether its points are the levels of a grouping, and not rows

    @property
    def shows_rows(self) -> bool:
        return not (self.pools_rows or self.shows_levels)


def plot_residuals(
    sample: Sample, which: Which | None, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    """Draw the panels that `which` gives by R's number or by name, or else the usual ones."""
    if not sample.fit.residual_squares:
        raise LeastwiseError("The model fits exactly, so there are no residuals to plot.")
    chosen = chosen_panels(sample, usual_panels(sample) if which is None else which)
    return plot_panels(sample, chosen, ax, style)


def plot_panels(
    sample: Sample, chosen: Sequence[Panel], ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    """Draw some panels, with a caption that covers them all."""
    options = Options.of(style, {feature for panel in chosen for feature in panel.features})
    pen = Pen.of(sample, options)
    pen_of_bins = pen
    if any(panel.shows_rows for panel in chosen):  # a colour for each row is only for those
        pen_of_bins = replace(pen, options=options.without_values_by_row())
    with canvas.drawing(len(chosen), ax, options) as sheet:
        for panel, each in zip(chosen, sheet.axes, strict=True):
            each.margins(0.06, 0.12)
            with np.errstate(all="ignore"):
                panel.draw(each, sample, pen if panel.shows_rows else pen_of_bins)
        sheet.caption(_sentences(sample, chosen), [_approximations(sample, pen, chosen)])
    return sheet.figure


def usual_panels(sample: Sample) -> list[int | str]:
    """The numbers of R's four default panels, less the one of leverage if the fit has no tests.

    A fit without tests, such as the lasso, has no (XᵀWX)⁻¹ by which to measure leverage. A 0/1
    response has no spread apart from its mean, and gets the panels that pool its rows instead.
    Where rows come in groups, the leverage of least squares is not their leverage in the fit.
    """
    fit = sample.fit
    if fit.family and is_binary(sample):
        # Without a distribution, or with rows that stand for many, no row has a fair quantile.
        has_quantiles = not (fit.family.is_quasi or _has_frequencies(sample))
        return ["binned", "calibration", "roc", *([1, 2, 5] if has_quantiles else [5])]
    if fit.effects.random_levels:
        vary = any(each.covariance.any() for each in fit.effects.random_levels)
        return [1, 2, 3, "random"] if vary else [1, 2, 3]
    return [1, 2, 3, 5] if fit.has(Has.TESTS) and not has_repeated_measures(fit) else [1, 2, 3]


def chosen_panels(sample: Sample, which: Which) -> list[Panel]:
    """The panels that `which` asks for. "predictors" and "random" can each give several."""
    chosen: list[Panel] = []
    names: Any = which if isinstance(which, list | tuple | range | np.ndarray) else [which]
    for name in names:
        require_choice("which", name, [*range(1, 7), *NAMED, "predictors", "random"])
        if name == "predictors":
            for x in predictors_of(sample):
                draw = partial(_against_predictor, predictor=x)
                chosen.append(Panel(draw, ["points", *scale_features([x])], smooths=not x.levels))
        elif name == "random":
            chosen += _random_effect_panels(sample)
        else:
            sample.fit.require(_NEEDS.get(name, Has.NOTHING), f"The plot {name!r}")
            binned_panels.require_meaning(sample, name)
            chosen.append(NAMED[name] if isinstance(name, str) else NUMBERED[name - 1])
    return chosen


def _random_effect_panels(sample: Sample) -> list[Panel]:
    """A normal Q-Q panel for each random effect whose variance is not 0."""
    effects = [x for x in random_effects_of(sample.fit) if x.variance]
    if not effects:
        raise LeastwiseError("The plot 'random' needs a random effect with a variance above 0.")

    def draw(ax: Axes, sample: Sample, pen: Pen, effect: RandomEffect) -> None:
        quantile_quantile(ax, effect, pen.options)

    return [Panel(partial(draw, effect=x), ["points"], shows_levels=True) for x in effects]


def _sentences(sample: Sample, chosen: Sequence[Panel]) -> list[str]:
    """The sentences of the caption: the formula, and how to read the labelled rows."""
    sentences = [as_sentence(sample.fit.design.formula)]
    if any(panel in NUMBERED for panel in chosen):
        sentences.append(
            "The three most extreme rows are always labelled, and need not be outliers."
        )
    if any(x.shows_levels or x is NUMBERED[1] for x in chosen) and _has_distribution(sample):
        sentences.append(normal_quantiles.ENVELOPE_NOTE)
    if any(panel.shows_levels for panel in chosen):
        sentences.append(zero_variance_note(random_effects_of(sample.fit)))
    is_grouped = sample.fit.effects.random_levels or are_normalized(sample)
    if not is_grouped and len(exact := np.flatnonzero(sample.influence.leverage == 1)):
        rows = listing((sample.labels[row] for row in exact), most=3)
        sentences.append(f"Rows of leverage 1 have no standardized residual: {rows}.")
    if any(panel.shows_rows for panel in chosen):
        sentences += family_notes(sample)
    return [*sentences, *sample.fit.effects.leverage_notes, sample.names.caution or ""]


def family_notes(sample: Sample) -> list[str]:
    """The sentences on what the residuals of single rows leave out, under a family."""
    notes = []
    if np.isinf(sample.linear).any():
        notes.append("Rows that are predicted without fail have no residual to show.")
    if _has_frequencies(sample):
        notes.append("Each row is one point, whatever its weight.")
    return notes


def _has_frequencies(sample: Sample) -> bool:
    """Whether a discrete response has weights that repeat rows, beyond their numbers of trials."""
    family, weights = sample.fit.family, sample.matrix.weights
    if weights is None or not (family and family.is_discrete):
        return False
    return not np.allclose(weights, sample.fit.trials(sample.matrix))


def _approximations(sample: Sample, pen: Pen, chosen: Sequence[Panel]) -> str:
    """The sentences that admit to any sampling or shading in the chosen panels."""
    sampled = [panel for panel in chosen if not (panel.sees_all_rows or panel.shows_levels)]
    if not sampled or (sample.is_whole and not any("points" in x.features for x in sampled)):
        return ""
    text = pen.approximations(smooths=any(panel.smooths for panel in sampled))
    if not sample.is_whole and any(x.sees_all_rows and not x.pools_rows for x in chosen):
        text += " Order and autocorrelation use every row."
    if not sample.is_whole and any(panel.pools_rows for panel in chosen):
        text += " Bins and the ROC curve use every row."
    return text


def _against_fitted(ax: Axes, sample: Sample, pen: Pen) -> None:
    x = _fitted_places(ax, sample, pen)
    y = shown_residuals(sample)
    _smoothed_cloud(ax, sample, pen, x, y, np.abs(y))
    ax.axhline(0, linestyle=":", **GUIDE)
    canvas.name_axes(ax, _fitted_name(sample), residuals_name(sample.fit), "Residuals vs Fitted")


def _quantile_quantile(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw the normal Q-Q plot of the standardized residuals, with a line through the quartiles.

    The plotting positions are those of R's `ppoints`. A sampled row takes the middle rank of the
    rows that it stands for. Quantile residuals have a known spread, so their line is the diagonal.
    """
    y, name = normal_residuals(sample)
    order = np.argsort(y)[: np.isfinite(y).sum()]
    weights = sample.stands_for[order]
    n = weights.sum()
    ranks = weights.cumsum() - (weights - 1) / 2
    x = np.full(len(y), np.nan)
    x[order] = normal_quantiles.plotting_positions(ranks, n)
    # Where points merge into a line, one for each small step along it draws the same picture.
    if pen.is_dense:
        order = order[np.unique(np.round((x + y)[order] * 200), return_index=True)[1]]
    pen.scatter(ax, x[order], y[order])
    quartiles = np.nanquantile(y[sample.is_sampled], [0.25, 0.75])
    if _has_distribution(sample):
        if is_generalized(sample.fit):
            quartiles = normal_quantiles.NORMAL_QUARTILES
        normal_quantiles.draw_envelope(ax, quartiles, np.isfinite(y[sample.is_sampled]).sum())
    normal_quantiles.draw_line(ax, quartiles)
    label_points(ax, x, y, sample.labels, most_extreme(np.abs(y)))
    canvas.name_axes(ax, "Theoretical Quantiles", name, "Q-Q Residuals")


def _has_distribution(sample: Sample) -> bool:
    return not (sample.fit.family and sample.fit.family.is_quasi)


def _scale_location(ax: Axes, sample: Sample, pen: Pen) -> None:
    residuals, name = normal_residuals(sample)
    y = np.sqrt(np.abs(residuals))
    _smoothed_cloud(ax, sample, pen, _fitted_places(ax, sample, pen), y, y)
    ax.set_ylim(bottom=0)
    canvas.name_axes(ax, _fitted_name(sample), f"√|{name}|", "Scale-Location")


def _studentized(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw studentized residuals against fitted values, and label the largest beyond ±3."""
    x = _fitted_places(ax, sample, pen)
    y = sample.influence.studentized
    pen.points(ax, x, y)
    ax.axhline(0, linestyle=":", **GUIDE)
    for bound in (-POSSIBLE_OUTLIER, POSSIBLE_OUTLIER):
        ax.axhline(bound, color=VERMILION, linestyle="--", linewidth=1)
    beyond = np.where(np.abs(y) > POSSIBLE_OUTLIER, np.abs(y), np.nan)
    label_points(ax, x, y, sample.labels, most_extreme(beyond, 6))
    canvas.name_axes(ax, _fitted_name(sample), "Studentized residuals", "Studentized Residuals")


def _histogram(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw a histogram of the residuals, under the normal density with the fit's scale."""
    residuals = shown_residuals(sample)
    is_known = ~np.isnan(residuals)
    residuals, weights = residuals[is_known], sample.stands_for[is_known]
    sigma = 1.0 if is_generalized(sample.fit) else sample.fit.scale
    edges = bin_edges(residuals, pen.options.bins, most=80).tolist()
    look: dict[str, Any] = {"color": BLUE, "edgecolor": "white", "linewidth": 0.5, "alpha": 0.6}
    with users_style():
        look |= pen.options.bar_style
        ax.hist(residuals, edges, weights=weights, density=True, **look)
    places = np.linspace(min(residuals.min(), -3 * sigma), max(residuals.max(), 3 * sigma), 400)
    density = np.exp(-((places / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))
    ax.plot(places, density, color=VERMILION, label="Normal")
    add_legend(ax)
    canvas.name_axes(ax, residuals_name(sample.fit), "Density", "Histogram of Residuals")


def _against_predictor(ax: Axes, sample: Sample, pen: Pen, predictor: Predictor) -> None:
    ruler = Ruler.of("x", predictor, pen.options.xscale)
    y = shown_residuals(sample)
    ruler.lay(ax)
    if predictor.levels:
        x = jitter(predictor.values)
        pen.points(ax, x, y)
        label_points(ax, x, y, sample.labels, most_extreme(np.abs(y)))
    else:
        _smoothed_cloud(ax, sample, pen, ruler.places(predictor.values), y, np.abs(y))
    ax.axhline(0, linestyle=":", **GUIDE)
    title = f"Residuals vs {predictor.name}"
    canvas.name_axes(ax, predictor.name, residuals_name(sample.fit), title)


def _smoothed_cloud(
    ax: Axes, sample: Sample, pen: Pen, x: Vector, y: Vector, extremity: Vector
) -> None:
    """Draw points and their lowess curve, and label the rows with the largest `extremity`."""
    pen.points(ax, x, y)
    pen.smooth(ax, x, y, smoothing_weights(sample))
    label_points(ax, x, y, sample.labels, most_extreme(extremity))


def _fitted_places(ax: Axes, sample: Sample, pen: Pen) -> Vector:
    """Set up the x axis for the fitted values, and return each row's place on it.

    Under a link they are on its scale, where they do not crowd against the ends of their range.
    """
    name = "the linear predictor" if _is_on_link_scale(sample) else "the fitted values"
    values = sample.linear if _is_on_link_scale(sample) else sample.values
    fitted = replace(response_of(sample, None), name=name, values=values)
    ruler = Ruler.of("x", fitted, pen.options.xscale)
    refuse_unused_log_scale(pen.options.xscale, [ruler])
    ruler.lay(ax)
    return ruler.places(values)


def _fitted_name(sample: Sample) -> str:
    if _is_on_link_scale(sample):
        return f"Linear predictor ({linear_name(sample.fit)})"
    return "Fitted values"


def _is_on_link_scale(sample: Sample) -> bool:
    return is_generalized(sample.fit) and not sample.fit.link.is_identity


_pooled = partial(Panel, sees_all_rows=True, pools_rows=True)
# These are in the order of R's `plot.lm`, whose numbers start at 1.
NUMBERED = [
    Panel(_against_fitted, ["points", "xscale"], smooths=True),
    Panel(_quantile_quantile, ["points"]),
    Panel(_scale_location, ["points", "xscale"], smooths=True),
    Panel(influence_panels.cooks_by_row),
    Panel(influence_panels.against_leverage, ["points"], smooths=True),
    Panel(influence_panels.cooks_against_leverage, ["points"], smooths=True),
]
NAMED = {
    "studentized": Panel(_studentized, ["points", "xscale"]),
    "leverage": Panel(influence_panels.leverage_by_row),
    "influence": Panel(influence_panels.bubbles, ["points"]),
    "histogram": Panel(_histogram, ["bins"]),
    "order": Panel(order_panels.against_order, ["points"], sees_all_rows=True),
    "acf": Panel(order_panels.autocorrelation, sees_all_rows=True),
    "binned": _pooled(binned_panels.binned_residuals, ["points", "bins"]),
    "calibration": _pooled(binned_panels.calibration, ["points", "bins"]),
    "roc": _pooled(binned_panels.roc),
}


# The ability that a fit must have for each of these panels.
_NEEDS: dict[int | str, Has] = {
    4: Has.LEVERAGE,
    5: Has.TESTS,
    6: Has.LEVERAGE,
    "studentized": Has.LEVERAGE,
    "leverage": Has.TESTS,
    "influence": Has.LEVERAGE,
}
