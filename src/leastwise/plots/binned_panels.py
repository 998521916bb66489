"""The panels that pool the rows by their fitted values: binned residuals, calibration and ROC.

Each counts every row, which takes a pass if the sample does not have them all.
"""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leastwise.effects.ranking import Ranking
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.plots.bins import (
    Bins,
    inner_edges,
    prior_weights,
    row_sizes,
    sums_in_bins,
    usual_count,
)
from leastwise.plots.canvas import name_axes
from leastwise.plots.legends import add_legend
from leastwise.plots.looks import BLUE, GREY, GUIDE
from leastwise.plots.marks import Pen, users_style
from leastwise.plots.outcomes import counts_events, event_name, is_of_chances
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import normal_quantile
from leastwise.support.errors import LeastwiseError

_LEVEL = 0.95
_MOST_RESIDUAL_BINS = 40
_MOST_CALIBRATION_BINS = 10
_MOST_BARS = 8  # so few bins differ too much in size for their ranges to join in a band
_CURVE_STEPS = 2_000  # a ROC curve with finer steps than this looks no different


def require_meaning(sample: Sample, panel: int | str) -> None:
    """Refuse one of these panels for a model of which it would say nothing."""
    fit = sample.fit
    if panel == "binned" and fit.family is None:
        raise LeastwiseError(
            "The plot 'binned' is for a model from glm(), whose family says how far the mean of "
            "a bin may stray. Panel 1 shows this model's residuals with a smooth curve."
        )
    if panel in ("calibration", "roc") and not is_of_chances(fit):
        instead = "'binned'" if fit.family else "panel 1"
        raise LeastwiseError(
            f"The plot {panel!r} needs fitted probabilities, as glm() gives with "
            f'family="binomial". To compare this fit with the data, use {instead}.'
        )
    if panel in ("calibration", "roc") and not counts_events(sample):
        raise LeastwiseError(
            f"The plot {panel!r} counts events, but {fit.design.formula.response} holds fractions "
            "that are no share of a whole number of trials. Use 'binned'."
        )


def binned_residuals(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw the mean of y − μ in each bin, with the range in which the model expects it."""
    bins = _by_fitted_value(sample, pen, _MOST_RESIDUAL_BINS)
    reaches = normal_quantile((1 + _LEVEL) / 2) * bins.std_errors(sample.fit.scale**2)
    look: dict[str, Any] = {"color": GREY, "alpha": 0.2, "label": "95% expected", "zorder": 1}
    if len(reaches) > _MOST_BARS:
        ax.fill_between(bins.places, -reaches, reaches, linewidth=0, **look)
    else:
        ax.vlines(bins.places, -reaches, reaches, linewidth=8, **look)
    pen.means(ax, bins.places, bins.observed - bins.fitted)
    ax.axhline(0, linestyle=":", **GUIDE)
    add_legend(ax)
    across = "Fitted probability" if is_of_chances(sample.fit) else "Fitted values"
    name_axes(ax, across, "Mean residual in each bin", "Binned Residuals")


def calibration(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw the observed rate in each bin against its fitted probability."""
    bins = _by_fitted_value(sample, pen, _MOST_CALIBRATION_BINS)
    low, high = bins.rate_limits(sample.fit.scale**2, _LEVEL)
    look: dict[str, Any] = {"color": BLUE, "linewidth": 1, "alpha": 0.6} | pen.options.bar_style
    with users_style():
        ax.vlines(bins.places, low, high, **look)
    pen.means(ax, bins.places, bins.observed)
    ends = [min(low.min(), bins.places.min()), max(high.max(), bins.places.max())]
    ax.plot(ends, ends, linestyle="--", **GUIDE)
    ax.margins(0.04)
    up = f"Observed rate of {event_name(sample)}"
    name_axes(ax, "Fitted probability (bars: 95%)", up, "Calibration")


def roc(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw the true positive rate against the false, over every threshold of the fitted values."""
    ranking = ranking_of(sample)
    x, y = ranking.curve
    if len(x) > _CURVE_STEPS:
        firsts = np.unique(np.rint((x + y) * _CURVE_STEPS), return_index=True)[1]
        kept = np.union1d(firsts, [len(x) - 1])
        x, y = x[kept], y[kept]
    look: dict[str, Any] = {"color": BLUE, "linewidth": 1.8} | pen.options.bar_style
    with users_style():
        ax.plot(x, y, **look)
    ax.plot([0, 1], [0, 1], linestyle="--", **GUIDE)
    ax.margins(0.03)
    name_axes(ax, "False positive rate", "True positive rate", f"ROC (AUC {ranking.area:.3f})")


def ranking_of(sample: Sample) -> Ranking:
    """The events and the other outcomes of all the rows, in the order of their fitted values."""
    return sample.over_all_rows(_ranked, Ranking.merge)


def _ranked(fitted: FittedChunk) -> Ranking:
    family, y = fitted.fit.family, fitted.matrix.response
    assert family is not None and y is not None
    rows = fitted.counted
    return Ranking.of(y[rows], family.inside(fitted.values[rows]), prior_weights(fitted)[rows])


def _by_fitted_value(sample: Sample, pen: Pen, most: int) -> Bins:
    count = pen.options.bins or usual_count(sample, most)
    edges = inner_edges(sample.values, row_sizes(sample), count)
    return Bins.of(sample.over_all_rows(partial(_sums, edges), np.add))


def _sums(edges: Vector, fitted: FittedChunk) -> Matrix:
    bins = np.where(prior_weights(fitted) > 0, np.searchsorted(edges, fitted.values), -1)
    return sums_in_bins(fitted, fitted.values, bins, len(edges) + 1)
