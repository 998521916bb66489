"""The short cut for a large factor gives what the written-out columns give."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close

import leastwise as lw
from leastwise.fitting.large_factor import LargeFactor


@pytest.fixture(scope="module")
def table():
    """With a level of one row, weights of 0, gaps, and spreads that differ a hundredfold."""
    rng, n = np.random.default_rng(4), 1_500
    level, x = np.append(60, rng.integers(60, size=n - 1)), rng.normal(size=n)
    columns = {
        "y": 1e4 + x + np.sin(level) + rng.normal(size=n) * 10 ** np.cos(level),
        "x": np.where(np.arange(n) % 97 == 5, np.nan, x),
        "year": rng.integers(1990, 2020, n),
        "f": [f"f{i}" for i in level],
        "g": [f"g{i}" for i in rng.integers(7, size=n)],
        "of_level": np.sqrt(level),
        "w": rng.uniform(0.2, 5, n) * (np.arange(n) % 41 != 3),
    }
    return pl.DataFrame(columns)


def answers(fit):
    errors = [fit.tidy(vcov=kind)["std_error"] for kind in ("HC0", "HC3", "HC4")]
    influence = fit.influence().to_polars().select(pl.col(float))
    power = 0 if fit.formula.offsets else fit.boxcox().power
    return [*errors, influence, fit.cross_validate().rmse, fit.check().tests, power]


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ f",
        "y ~ 0 + f + x",
        "y ~ x + C(f, sum) + g",
        "y ~ of_level + f + x + offset(x)",
        "y ~ year + I(year^2) + f + x:g",
    ],
)
def test_leverage_robust_errors_and_tests(table, formula, weights, monkeypatch):
    fit = lw.lm(formula, table, weights=weights)
    quick = answers(fit)
    assert fit._data.fit.large_factor
    monkeypatch.setattr(LargeFactor, "term_in", lambda design: None)
    for found, wanted in zip(quick, answers(lw.lm(formula, table, weights=weights)), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-7)


def test_a_level_that_fits_exactly_has_no_robust_error(table):
    exact = table.with_columns(y=pl.when(pl.col("f") == "f7").then(3.3).otherwise("y"))
    found = lw.lm("y ~ 0 + f", exact).tidy(vcov="HC1")
    unknown = np.array(list(found.rows))[np.isnan(found["std_error"])]
    assert unknown.tolist() == ["ff60", "ff7"]


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("estimator", [lw.gls, partial(lw.rlm, method="huber")])
def test_other_estimators_in_chunks_long_and_short(table, estimator, monkeypatch):
    pieces = Pieces(table[:700], table[700:703], table[703:])
    quick = estimator("y ~ x + f", pieces, weights="w").tidy()
    monkeypatch.setattr(LargeFactor, "term_in", lambda design: None)
    wanted = estimator("y ~ x + f", table, weights="w").tidy()
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(quick[column], wanted[column], rtol=1e-6)


def test_box_cox_is_the_same_with_a_mean_for_each_level(table):
    powers = [lw.lm(formula, table).boxcox().power for formula in ("y ~ f", "y ~ 0 + f")]
    assert powers[0] == pytest.approx(powers[1], abs=1e-3)


def test_a_slope_for_each_level_is_not_taken_for_a_large_factor(table):
    rows = table.filter(pl.col("f") != "f60").drop_nans()
    fit = lw.lm("y ~ x:f", rows)
    q = np.linalg.qr(np.asarray(lw.model_matrix("y ~ x:f", rows))).Q
    np.testing.assert_allclose(fit.influence()["hat"], np.square(q).sum(axis=1), rtol=1e-7)


@pytest.mark.parametrize("lags", [0, 1, 7])
def test_newey_west_without_dummies_equals_its_definition(lags):
    rng, rows = np.random.default_rng(0), 900
    table = pl.DataFrame({name: rng.normal(size=rows) for name in "xy"}).with_columns(
        f=pl.Series(rng.integers(60, size=rows)), w=pl.Series(rng.choice([0, 1, 1, 2.0], rows))
    )
    fit = lw.lm("y ~ x + factor(f)", Pieces(table[:500], table[500:503], table[503:]), weights="w")
    assert fit._fit.large_factor
    w = table["w"].to_numpy()
    x = np.asarray(fit.model_matrix(table))
    scores = (x * (w * np.asarray(fit.residuals()))[:, None])[w > 0]
    steps = np.arange(len(scores))
    kernel = np.maximum(1 - np.abs(steps[:, None] - steps) / (lags + 1), 0)
    bread = np.linalg.inv(x.T * w @ x)
    close(fit.vcov(lw.NeweyWest(lags)), bread @ scores.T @ kernel @ scores @ bread, 1e-8, 1e-12)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "formula", ["y ~ x + f", "y ~ 0 + C(f, sum) + offset(x)", "y ~ of_level + f"]
)
@pytest.mark.parametrize("vcov", [None, "HC1"])
def test_intervals_of_predictions(table, formula, vcov, monkeypatch):
    def intervals():
        fit = lw.lm(formula, table, weights="w", vcov=vcov)
        bands = fit.predict(table, "confidence", se=True), fit.predict(interval="confidence")
        return [*bands, fit.predict(table, "prediction", weights="w + 1")]

    quick = intervals()
    monkeypatch.setattr(LargeFactor, "term_in", lambda design: None)
    for found, wanted in zip(quick, intervals(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ f | x ~ I(x^3) + year",
        "y ~ 0 + f + g | poly(x, 2, raw = TRUE) + year ~ I(x^3) + I(x^4) + I(year^2)",
    ],
)
def test_instruments_beside_a_large_factor(table, formula, monkeypatch):
    def errors():
        fit = lw.lm(formula, table, weights="w")
        kinds = "HC1", "HC3", lw.Cluster("year", "CR1"), lw.Cluster("g", "CR2"), lw.NeweyWest(2)
        return fit, [fit.tidy(vcov=kind)["std_error"] for kind in kinds]

    fit, quick = errors()
    assert fit._fit.large_factor
    monkeypatch.setattr(type(fit._fit), "regresses_on_dummies", False)
    for found, wanted in zip(quick, errors()[1], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6)
