"""What the plots of a generalized linear model draw, against numbers that are found another way."""

import io

import numpy as np
import polars as pl
import pytest
from matplotlib.collections import LineCollection
from plots.drawn import points
from scipy import stats
from scipy.special import expit, logit

import leastwise as lw
from leastwise.fitting import sample
from leastwise.plots.bins import inner_edges


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(3), 900
    x, z = rng.normal(size=(2, n))
    dose, exposure = rng.integers(5, size=n), rng.uniform(1, 9, n)
    g = np.array(["a", "b", "c"])[rng.integers(3, size=n)]
    y = rng.binomial(1, expit(x + z / 2 + dose / 3 - 1))
    columns = {"x": x, "z": z, "dose": dose, "g": g, "exposure": exposure, "y": y}
    columns |= {"count": rng.poisson(exposure * np.exp(x / 2)), "size": rng.gamma(3, np.exp(x / 2))}
    columns |= {"w": rng.integers(3, size=n), "never_c": np.where(g == "c", 0, y)}
    return pl.DataFrame(columns)


def logistic(formula, data, **options):
    return lw.glm(formula, data, family="binomial", **options)


def fitted(fit):
    return np.asarray(fit.fitted())


def bars(ax):
    """The low and high ends of the first set of vertical bars."""
    first = next(each for each in ax.collections if isinstance(each, LineCollection))
    return np.array(first.get_segments())[:, :, 1]


def by_dose(table):
    return table.group_by("dose").agg(events=pl.col("y").sum(), trials=pl.len()).sort("dose")


@pytest.mark.parametrize(
    ("response", "options", "titles"),
    [
        ("y", {"family": "binomial"}, "Binned Calibration ROC Residuals Q-Q Residuals"),
        ("y", {"family": "binomial", "weights": "w"}, "Binned Calibration ROC Residuals"),
        ("cbind(count, w)", {"family": "binomial"}, "Residuals Q-Q Scale-Location Residuals"),
        ("count", {"family": "poisson"}, "Residuals Q-Q Scale-Location Residuals"),
    ],
)
def test_the_default_panels_suit_the_response(table, response, options, titles):
    axes = lw.glm(f"{response} ~ x", table, **options).plot().axes
    assert [ax.get_title().split()[0] for ax in axes] == titles.split()


def test_a_gamma_shows_quantile_residuals_against_the_linear_predictor(table):
    fit = lw.glm("size ~ x", table, family="gamma", link="log")
    means, shape = fitted(fit), 1 / fit.dispersion
    expected = stats.norm.ppf(stats.gamma.cdf(table["size"], shape, scale=means / shape))
    first, second = fit.plot([1, 2]).axes
    np.testing.assert_allclose(points(first), np.column_stack([np.log(means), expected]), atol=1e-8)
    np.testing.assert_allclose(points(second)[:, 1], np.sort(expected), atol=1e-8)


def test_the_leverage_panel_shows_pearson_residuals(table):
    fit = lw.glm("count ~ x", table, family="poisson")
    means = fitted(fit)
    q = np.linalg.qr(np.sqrt(means)[:, None] * np.column_stack([np.ones(900), table["x"]]))[0]
    hat = (q**2).sum(axis=1)
    pearson = (table["count"].to_numpy() - means) / np.sqrt(means * (1 - hat))
    np.testing.assert_allclose(points(fit.plot(5).axes[0]), np.column_stack([hat, pearson]), 1e-5)


def test_binned_residuals_and_calibration_pool_equal_fitted_values(table):
    fit = logistic("y ~ dose", table)
    doses, events, trials = by_dose(table).to_numpy().T
    chances = expit(fit.coef["(Intercept)"] + fit.coef["dose"] * doses)
    binned, calibration = fit.plot(["binned", "calibration"]).axes
    np.testing.assert_allclose(points(binned).T, [chances, events / trials - chances], atol=1e-12)
    np.testing.assert_allclose(points(calibration).T, [chances, events / trials])
    reaches = stats.norm.ppf(0.975) * np.sqrt(chances * (1 - chances) / trials)
    np.testing.assert_allclose(bars(binned).T, [-reaches, reaches])
    tests = map(stats.binomtest, events.tolist(), trials.tolist())
    np.testing.assert_allclose(bars(calibration), [x.proportion_ci(0.95, "wilson") for x in tests])


def test_grouped_weighted_and_single_rows_give_the_same_bins_and_roc(table):
    frequencies = table.group_by("dose", "y").len()
    fits = [
        logistic("y ~ dose", table),
        logistic("cbind(events, trials - events) ~ dose", by_dose(table)),
        logistic("y ~ dose", frequencies, weights="len"),
    ]
    single, *others = (fit.plot(["binned", "roc"]).axes for fit in fits)
    for binned, roc in others:
        np.testing.assert_allclose(points(binned), points(single[0]), atol=1e-7)
        np.testing.assert_allclose(roc.lines[0].get_xydata(), single[1].lines[0].get_xydata())


def test_the_area_under_the_roc_curve_is_mann_and_whitneys(table):
    fit = logistic("y ~ x + z", table)
    chances, is_event = fitted(fit), table["y"].to_numpy() == 1
    area = np.mean(chances[is_event, None] > chances[~is_event])
    (ax,) = fit.plot("roc").axes
    x, y = ax.lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(area)
    assert ax.get_title() == f"ROC (AUC {area:.3f})"


def test_bins_count_every_row_of_a_stream_that_is_sampled(table, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 100)
    fit = logistic("y ~ dose", table.lazy())
    _, events, trials = by_dose(table).to_numpy().T
    for figure in (fit.plot("calibration"), fit.plot_fit()):
        np.testing.assert_allclose(points(figure.axes[0])[:, 1], events / trials)
    assert "random sample" in fit.plot(1).get_supxlabel()


def test_the_quantile_residuals_of_a_sample_are_standard_normal(monkeypatch):
    """Rows are sampled by a lottery, which must not also give the residuals their random part."""
    monkeypatch.setattr(sample, "MOST_ROWS", 2_000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_000)
    fit = logistic("y ~ x", {"x": x, "y": rng.binomial(1, expit(x))})
    theory, found = points(fit.plot(2).axes[0]).T
    assert np.abs(found - theory)[np.abs(theory) < 2].max() < 0.15


def test_a_long_tail_gets_bins_and_no_bin_is_nearly_empty():
    values = np.random.default_rng(0).exponential(size=10_000)
    edges = inner_edges(values, np.ones(10_000), 10)
    assert edges[-1] > np.quantile(values, 0.97)
    assert np.bincount(np.searchsorted(edges, values)).min() >= 25


@pytest.mark.parametrize(
    ("formula", "family", "panel", "reason"),
    [
        ("size ~ x", None, "binned", "is for a model from glm"),
        ("count ~ x", "poisson", "roc", "needs fitted probabilities"),
        ("I(exposure / 10) ~ x", "quasibinomial", "calibration", "holds fractions"),
    ],
)
def test_a_panel_with_no_meaning_is_refused(table, formula, family, panel, reason):
    fit = lw.glm(formula, table, family=family) if family else lw.lm(formula, table)
    with pytest.raises(lw.LeastwiseError, match=reason):
        fit.plot(panel)


def test_a_colour_for_each_row_leaves_the_bins_alone(table):
    binned, rows = logistic("y ~ x", table).plot(["binned", 1], c=table["z"].to_numpy()).axes
    assert binned.collections[-1].get_array() is None
    np.testing.assert_array_equal(rows.collections[0].get_array(), table["z"])


def test_the_curve_and_its_band_are_made_on_the_links_scale(table):
    fit = logistic("y ~ x", table)
    (ax,) = fit.plot_fit().axes
    x, curve = ax.lines[0].get_data()
    columns, rows = np.column_stack([np.ones(900), table["x"]]), np.column_stack([x**0, x])
    covariance = np.linalg.inv(columns.T * (fitted(fit) * (1 - fitted(fit))) @ columns)
    linear = rows @ [fit.coef["(Intercept)"], fit.coef["x"]]
    reach = stats.norm.ppf(0.975) * np.sqrt(np.einsum("ij,jk,ik->i", rows, covariance, rows))
    np.testing.assert_allclose(curve, expit(linear))
    band = ax.collections[-1].get_paths()[0].vertices
    limits = [np.unique(band[band[:, 0] == place, 1]) for place in x]
    np.testing.assert_allclose(np.transpose(limits), expit([linear - reach, linear + reach]), 1e-5)
    assert ax.get_ylabel() == "Chance of y = 1"


def test_rates_are_adjusted_to_the_predictors_that_are_held(table):
    fit = logistic("y ~ dose + x", table)
    pooled = table.with_columns(mean=fitted(fit)).group_by("dose").agg(pl.col("y", "mean").mean())
    doses, observed, means = pooled.sort("dose").to_numpy().T
    line = fit.coef["(Intercept)"] + fit.coef["dose"] * doses + fit.coef["x"] * table["x"].mean()
    expected = [doses, expit(logit(observed) - logit(means) + line)]
    np.testing.assert_allclose(points(fit.plot_fit("dose").axes[0]).T, expected)


def test_each_line_has_the_rates_of_its_own_level(table):
    drawn = points(logistic("y ~ dose * g", table).plot_fit(bins=5).axes[0])
    rates = table.group_by("g", "dose").agg(pl.col("y").mean()).sort("g", "dose")
    np.testing.assert_allclose(drawn, rates.drop("g").to_numpy())


def test_counts_are_adjusted_to_the_mean_exposure(table):
    (ax,) = lw.glm("count ~ x + offset(log(exposure))", table, family="poisson").plot_fit().axes
    expected = table["count"] / table["exposure"] * table["exposure"].mean()
    np.testing.assert_allclose(points(ax).T, [table["x"], expected])


def test_a_negative_binomial_has_a_line_though_its_means_are_not_whole(table):
    fit = lw.glm("count ~ x", table, family="negative_binomial")
    x, curve = fit.plot_fit().axes[0].lines[0].get_data()
    np.testing.assert_allclose(np.log(curve), fit.coef["(Intercept)"] + fit.coef["x"] * x)


def test_a_band_that_crosses_the_pole_of_the_inverse_link_still_holds_the_curve():
    rows = {"x": np.arange(1.0, 9), "y": [1, 3, 0.5, 4, 0.7, 9, 1, 40]}
    (ax,) = lw.glm("y ~ x", rows, family="gamma").plot_fit(level=0.999).axes
    x, curve = ax.lines[0].get_data()
    band = ax.collections[-1].get_paths()[0].vertices
    last = band[band[:, 0] == x[-1], 1]
    assert 0 < last.min() < curve[-1] < ax.get_ylim()[1] < last.max()


def test_the_added_variable_plot_has_the_coefficient_as_its_slope(table):
    fit = logistic("y ~ x + z", table, link="probit")
    x, y = points(fit.plot_partial("x").axes[0]).T
    assert x @ y / (x @ x) == pytest.approx(fit.coef["x"], rel=1e-5)


def test_the_smooth_of_partial_residuals_follows_a_right_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4_000)
    fit = logistic("y ~ x", {"x": x, "y": rng.binomial(1, expit(x - 2))})
    dashed, smooth = fit.plot_partial(kind="partial_residual").axes[0].lines
    assert np.abs(dashed.get_ydata() - smooth.get_ydata()).max() < 0.35


def test_odds_ratios_lie_on_a_log_axis(table):
    fit = logistic("y ~ x + z", table)
    (ax,) = fit.plot_coef(exponentiate=True).axes
    guide, estimates = ax.lines
    np.testing.assert_allclose(estimates.get_xdata(), np.exp([fit.coef["x"], fit.coef["z"]]))
    assert (ax.get_xscale(), ax.get_xlabel(), guide.get_xdata()[0]) == ("log", "Odds ratio", 1)
    assert 1 in ax.get_xticks()
    with pytest.raises(lw.LeastwiseError, match="no meaning under the probit link"):
        logistic("y ~ x", table, link="probit").plot_coef(exponentiate=True)


def test_separation_is_shown_and_explained(table):
    with pytest.warns(lw.LeastwiseWarning, match="separation"):
        fit = logistic("never_c ~ g + x + z", table)
    figure = fit.plot_coef(exponentiate=True)
    figure.savefig(io.BytesIO())
    (arrow,) = (line for line in figure.axes[0].lines if line.get_marker() == "<")
    assert figure.axes[0].get_yticklabels()[int(arrow.get_ydata()[0])].get_text() == "gc"
    assert len(points(fit.plot(2).axes[0])) == (table["g"] != "c").sum()
    assert [ax.get_xlabel()[:2] for ax in fit.plot_partial().axes] == ["gb", "x ", "z "]
    figure = fit.plot_fit("g")
    assert points(figure.axes[0])[2, 1] == 0
    assert "separation" in figure.get_supxlabel()
    assert "separation" not in fit.plot_fit("x").get_supxlabel()
