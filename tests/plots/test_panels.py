import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close
from plots.drawn import points, texts

import leastwise as lw
from leastwise.fitting import sample
from leastwise.plots.histograms import bin_edges
from leastwise.plots.looks import two_decimals


def stems(ax):
    return np.array([segment[1, 1] for segment in ax.collections[0].get_segments()])


def test_autocorrelations_are_rs(mtcars):
    """acf(resid(lm(mpg ~ 0 + wt, mtcars))), whose residuals do not average zero."""
    (ax,) = lw.lm("mpg ~ 0 + wt", mtcars).plot("acf").axes
    assert len(stems(ax)) == 15
    close(
        stems(ax)[[0, 1, 2, 14]], [0.544889183279, 0.140161352972, -0.380930113338, -0.060387772654]
    )
    close(ax.lines[-1].get_ydata(), [1.96 / 32**0.5] * 2)


def test_residuals_are_joined_in_order(plain):
    line = plain.plot("order").axes[0].lines[0]
    close(line.get_xydata(), np.transpose([range(1, 33), plain.residuals()]))


def test_order_and_autocorrelation_see_the_rows_that_a_sample_lacks(monkeypatch):
    x, e = np.random.default_rng(0).normal(size=(2, 4_000))
    frame = pl.DataFrame({"x": x, "y": 1 + x + e + np.roll(e, 1)})
    fit = lw.lm("y ~ 0 + x", Pieces(frame[:7], *frame[7:].iter_slices(611)))
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    order, acf = fit.plot(["order", "acf"]).axes
    residuals = np.asarray(fit.residuals())
    close(order.lines[0].get_ydata(), residuals.reshape(400, 10).mean(axis=1))
    assert order.collections[1].get_paths()[0].vertices[:, 1].min() == pytest.approx(
        residuals.min()
    )
    centred = residuals - residuals.mean()
    close(stems(acf), [centred[k:] @ centred[:-k] / (centred @ centred) for k in range(1, 37)])


def test_a_row_of_leverage_one_is_marked_and_named():
    y = [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89]  # Anscombe's fourth set
    axes = lw.lm("y ~ x", {"x": [8] * 7 + [19] + [8] * 3, "y": y}).plot([4, 5, 6]).axes
    for ax in axes:
        (label,) = (text for text in ax.texts if text.get_text() == "8")
        assert ax.viewLim.contains(*label.xy)
    assert axes[1].texts[-1].xy == (1, 0)


def test_constant_leverage_shows_every_cell(data):
    (ax,) = lw.lm("breaks ~ wool * tension", data / "warpbreaks.csv").plot(5).axes
    assert texts(ax.get_xticklabels()) == ["A:H", "A:L", "A:M", "B:H", "B:L", "B:M"]
    assert np.bincount(np.rint(points(ax)[:, 0]).astype(int)).tolist() == [9] * 6


def test_the_smooth_of_many_rows_reaches_both_ends():
    x, e = np.random.default_rng(0).lognormal(size=(2, 30_000))
    fit = lw.lm("y ~ x", {"x": x, "y": x + e})
    close(fit.plot("predictors").axes[0].lines[0].get_xdata()[[0, -1]], [x.min(), x.max()])


@pytest.mark.parametrize(("steps", "bins"), [(9, None), (60, None), (60, 20), (58, 20)])
def test_evenly_spread_whole_numbers_give_even_bars(steps, bins):
    values = np.tile(np.arange(steps), 30) - 4.37
    counts, _ = np.histogram(values, bin_edges(values, bins, most=30))
    assert counts.sum() == len(values) and len(set(counts[1:-1])) == 1 and counts.min() > 0
    assert bins in (None, len(counts))


def test_zero_has_no_sign():
    assert [two_decimals(-0.001), two_decimals(-0.5)] == ["0.00", "−0.50"]
