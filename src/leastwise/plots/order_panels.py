"""Plots of the residuals in the order of the rows.

Sampled rows are not neighbours, so on large data these plots make a pass over every row.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.fitting.serial_sums import SerialSum
from leastwise.plots.canvas import name_axes, whole_ticks
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.legends import add_legend
from leastwise.plots.looks import BLUE, GUIDE, VERMILION
from leastwise.plots.marks import Pen, users_style
from leastwise.plots.row_residuals import residuals_name, shown_residuals
from leastwise.support.arrays import Matrix, Vector

_STRETCHES = 400  # many rows are summarized in at most this many runs of consecutive rows
_MOST_JOINED = 5_000  # a line that joined more rows than this would be one blot


def against_order(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw the residuals against the number of the row, or their mean and range by stretches."""
    _require_order(sample)
    x = sample.positions + 1.0
    y = shown_residuals(sample)
    extremes = most_extreme(np.abs(y))
    colour = pen.options.bar_style.get("color", BLUE)
    if sample.is_whole and len(x) <= _MOST_JOINED:
        pen.scatter(ax, x, y)
        ax.plot(x, y, color=colour, linewidth=0.8 if len(x) < 500 else 0.4, alpha=0.6)
    else:
        pen.scatter(ax, x[extremes], y[extremes])
        length = math.ceil(x[-1] / _STRETCHES)
        totals = sample.over_all_rows(partial(_stretches, length), _merge_stretches)
        count, row_number_sums, residual_sums, high, negated_low = totals[:, totals[0] > 0]
        look: dict[str, Any] = {"color": colour, "alpha": 0.3, "linewidth": 0, "label": "Range"}
        ax.fill_between(row_number_sums / count, -negated_low, high, **look)
        label = f"Mean of each {length:,} rows"
        ax.plot(
            row_number_sums / count, residual_sums / count, color=colour, linewidth=1, label=label
        )
        add_legend(ax)
    ax.axhline(0, linestyle=":", **GUIDE)
    label_points(ax, x, y, sample.labels, extremes)
    whole_ticks(ax)
    name_axes(ax, "Obs. number", residuals_name(sample.fit), "Residuals vs Order")


def autocorrelation(ax: Axes, sample: Sample, pen: Pen) -> None:
    """Draw the autocorrelations of the residuals, with the 95% limits for white noise."""
    _require_order(sample)
    heights = _autocorrelations(sample)
    look: dict[str, Any] = {"color": BLUE, "linewidth": 2} | pen.options.bar_style
    with users_style():
        ax.vlines(np.arange(1, len(heights) + 1), 0, heights, **look)
    ax.axhline(0, **GUIDE)
    bound = 1.96 / math.sqrt(sample.fit.nobs)
    for each in (-bound, bound):
        ax.axhline(each, color=VERMILION, linestyle="--", linewidth=1)
    ax.update_datalim([(0.5, -bound), (0.5, bound)])
    ax.autoscale_view()
    whole_ticks(ax)
    name_axes(ax, "Lag (dashed: ±1.96/√n)", "Autocorrelation", "Autocorrelation of Residuals")


def _require_order(sample: Sample) -> None:
    sample.data.problem.source.require_order("a plot in the order of the rows", "")


def _counted_residuals(fitted: FittedChunk) -> Vector:
    """The residuals of the rows of positive weight, with 0 for a row that has none."""
    return np.nan_to_num(shown_residuals(fitted)[fitted.counted])


def _stretches(length: int, fitted: FittedChunk) -> Matrix:
    """A column of summaries for each stretch of `length` consecutive rows.

    The five summaries are the count, the sum of the row numbers, the sum of the residuals, the
    largest residual, and the negative of the smallest. So chunks merge by sums and maxima.
    """
    positions = fitted.chunk.positions()[fitted.counted]
    residuals = _counted_residuals(fitted)
    stretch = np.minimum(positions // length, _STRETCHES - 1)
    sums = [np.bincount(stretch, x, _STRETCHES) for x in (None, positions + 1.0, residuals)]
    highs = np.full((2, _STRETCHES), -np.inf)
    np.maximum.at(highs[0], stretch, residuals)
    np.maximum.at(highs[1], stretch, -residuals)
    return np.vstack([*sums, highs])


def _merge_stretches(a: Matrix, b: Matrix) -> Matrix:
    return np.vstack([a[:3] + b[:3], np.maximum(a[3:], b[3:])])


def _autocorrelations(sample: Sample) -> Vector:
    """The autocorrelations of the residuals about their mean, from lag 1.

    There are 10 log₁₀ n lags, as in R's `acf`.
    """
    n = sample.fit.nobs
    lags = min(int(10 * math.log10(n)), n - 1)
    sums = sample.over_all_rows(partial(_lagged_sums, lags), SerialSum.merge)
    products = sums.total[:-1]
    total = sums.total[-1]
    # At lag k, the first k rows have no earlier partner, and the last k no later one.
    unpaired = np.append(0, np.cumsum(sums.head[0] + sums.tail[0, ::-1]))
    mean = total / n
    pairs = n - np.arange(lags + 1)
    centred = products - mean * (2 * total - unpaired) + pairs * mean**2
    return np.asarray(centred[1:] / centred[0])


def _lagged_sums(lags: int, fitted: FittedChunk) -> SerialSum:
    residuals = _counted_residuals(fitted)
    return SerialSum.of(partial(_products, lags), lags, residuals[None])


def _products(lags: int, run: Matrix) -> Vector:
    """For a run of residuals e, the sums Σ eᵢ eᵢ₊ₖ for each lag k from 0, followed by Σ eᵢ."""
    (e,) = run
    return np.array([*(e[lag:] @ e[: max(len(e) - lag, 0)] for lag in range(lags + 1)), e.sum()])
