"""`rlm` and `gls`, and the panels of oracle/estimators.R."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import leastwise as lw
from leastwise.estimators.robust import reweighting

ANSWERS = json.loads((Path(__file__).parents[1] / "oracle" / "estimators.json").read_text())
ESTIMATORS = {
    "mm": lw.rlm,
    "huber": lambda *given, **options: lw.rlm(*given, method="huber", **options),
    "ar1": lw.gls,
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("case", ANSWERS["fits"], ids=lambda case: case["data"])
def test_against_r(data, case, name):
    path, wanted = data / f"{case['data']}.csv", case[name]
    fit = ESTIMATORS[name](case["formula"], path, weights=case["weights"] or None)
    close((fit.tidy()["estimate"] - wanted["coef"]) / wanted["se"], 0, atol=1e-4)
    close([*fit.tidy()["std_error"], fit.sigma], np.append(wanted["se"], wanted["sigma"]), 1e-4)
    if name == "ar1":
        close(fit.rho, case["rho"], atol=1e-5)


@pytest.mark.parametrize("case", [x for x in ANSWERS["fits"] if not x["weights"]])
def test_robust_errors_of_hubers_fit_are_those_of_sandwich(data, case):
    fit = lw.rlm(case["formula"], data / f"{case['data']}.csv", method="huber")
    for kind in ("HC0", "HC1", "HC2", "HC3"):
        close(fit.tidy(vcov=kind)["std_error"], case["huber_robust"][kind], 1e-4)


@pytest.mark.parametrize("name", ["mm", "huber"])
@pytest.mark.parametrize("by", [None, "id"])
def test_the_bootstrap_refits_each_resample(name, by):
    rng, ids = np.random.default_rng(2), np.arange(200) // (5 if by else 1)
    table = pl.DataFrame({"x": rng.normal(size=200), "y": rng.standard_t(3, 200), "id": ids})
    draws, slopes = np.random.default_rng(7), []
    for _ in range(20):
        times = np.bincount(draws.integers(ids[-1] + 1, size=ids[-1] + 1), minlength=ids[-1] + 1)
        slopes.append(ESTIMATORS[name]("y ~ x", table[np.arange(200).repeat(times[ids])]).coef["x"])
    fit = ESTIMATORS[name]("y ~ x", table, vcov=lw.Bootstrap(20, 7, by))
    close(fit.tidy()["x", "std_error"], np.std(slopes, ddof=1), 1e-5)


def test_a_draw_that_lacks_a_level_says_nothing_of_it(mtcars):
    fit = lw.rlm("mpg ~ wt + I(carb == 8)", mtcars, method="huber", vcov=lw.Bootstrap(50))
    assert np.isnan(fit.tidy()["std_error"]).tolist() == [False, False, True]


def series(seed, curve=0.0, rho=0.8):
    rng = np.random.default_rng(seed)
    errors = lfilter([1], [1, -rho], rng.normal(size=200))
    x = np.linspace(-2, 2, 200)
    return {"x": x, "y": x + curve * x**2 + errors}


def test_check_of_gls_is_not_fooled_by_the_correlation_that_it_allows_for():
    def kinds(make, **options):
        return [
            [x.kind for x in make("y ~ x", series(i, **options)).check().findings]
            for i in range(30)
        ]

    assert sum("nonlinearity" in x for x in kinds(lw.lm)) >= 10
    assert sum(map(bool, kinds(lw.gls))) <= 4
    assert sum("nonlinearity" in x for x in kinds(lw.gls, curve=2)) >= 27


def test_check_of_rlm_sees_past_the_rows_that_it_discounts():
    table = series(0, rho=0)
    table["y"][[5, 50]] += 30
    found = lw.rlm("y ~ x", table).check()
    assert not found.findings and set(found.remarks[0].rows) == {"6", "51"}
    table["y"] += table["x"] ** 2
    assert lw.rlm("y ~ x", table).check().findings[0].formulas == ["y ~ x + I(x^2)"]


@pytest.mark.parametrize("case", ANSWERS["panels"], ids=lambda x: f"{x['formula'][36:]}, {x['by']}")
def test_panels_against_fixest(data, case):
    table = lw.read(data / "Fatalities.csv").with_columns(region=pl.col("state").str.head(1))
    options = {"weights": "pop", "subset": "-c(2:7, 20, 50:55, 100)"}
    fit = lw.lm(case["formula"], table, vcov=lw.Cluster(case["by"], "CR1"), **options)
    close(np.asarray(fit.tidy())[:, :4], case["tidy"], 1e-6)
    close([fit.nobs, fit.r_squared, fit.adj_r_squared, fit.within_r_squared], case["figures"], 1e-7)
    if case["formula"].endswith("| state"):
        close(fit.fixed_effects()["state"]["estimate"], case["effects"], 1e-7)


def contaminated(rows, seed=0):
    """A fifth of the rows lie together, far out and far off the plane. One level is rare."""
    rng = np.random.default_rng(seed)
    x, g, is_bad = rng.normal(size=rows), rng.integers(3, size=rows), rng.random(rows) < 0.2
    g[:6], is_bad[:6] = 3, False
    y = 2 * x + g + rng.normal(size=rows)
    return pl.DataFrame({"x": x + 8 * is_bad, "g": g, "y": y - 9 * is_bad, "is_bad": is_bad})


@pytest.mark.parametrize("rows", [200, 12_000])
def test_mm_withstands_bad_leverage(rows):
    table = contaminated(rows)
    fit = lw.rlm("y ~ x + factor(g)", table)
    assert np.abs((fit.tidy()["estimate"] - [0, 2, 1, 2, 3]) / fit.tidy()["std_error"]).max() < 4
    assert ((fit.robustness_weights() == 0) == table["is_bad"].to_numpy()).all()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_stream_gives_the_same(name):
    table = contaminated(5_000).with_columns(pl.when(pl.col("x") > -2).then(pl.col("x")))
    whole, streamed = (
        ESTIMATORS[name]("y ~ x + factor(g)", rows, weights="g")
        for rows in (table, Pieces(*table.iter_slices(1_300)))
    )
    close(streamed.tidy(), whole.tidy(), 1e-5)


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(list(ESTIMATORS)), st.floats(-9, 9), st.floats(-9, 9))
def test_units_and_origins_change_nothing(seed, name, power, slope):
    table, unit = contaminated(60, seed), 10.0**power
    moved = table.with_columns(y=unit * (pl.col("y") + slope * pl.col("x") + 100))
    one, other = (ESTIMATORS[name]("y ~ x", rows) for rows in (table, moved))
    close(
        [other.coef["x"] / unit - slope, other.sigma / unit], [one.coef["x"], one.sigma], 1e-5, 1e-6
    )


@pytest.mark.parametrize("name", ESTIMATORS)
def test_they_serve_as_models(mtcars, name, tmp_path):
    fit = ESTIMATORS[name]("mpg ~ wt * factor(am)", mtcars)
    close(fit.predict(mtcars) + fit.residuals(), mtcars["mpg"])
    close(fit.slopes("wt", by="am"), fit.estimate("wt", "wt + wt:factor(am)1"))
    close(fit.anova(2)["wt:factor(am)", "p_value"], fit.tidy()["p_value"][-1])
    close(fit.update("~ wt").tidy(), ESTIMATORS[name]("mpg ~ wt", mtcars).tidy())
    fit.save(tmp_path / "model.json")
    for twin in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(twin.summary()) == str(fit.summary())
        close(twin.predict(mtcars, "confidence"), fit.predict(mtcars, "confidence"))
    assert lw.compare(lw.lm(fit.formula, mtcars), fit)["Estimator", "(1)"] == "Least squares"
    assert len(fit.plot().axes) == 4 and len(fit.plot_fit("wt").axes) == 1
    for call in (fit.influence, fit.step, fit.boxcox):
        refused(call, "not available", "lm()")


def test_two_rows_that_disagree_give_their_level_no_test():
    table = contaminated(100).with_columns(pair=pl.int_range(100) < 2)
    table = table.with_columns(pl.col("y") + 40 * (pl.int_range(100) == 0))
    assert np.isnan(lw.rlm("y ~ x + pair", table).tidy()["std_error"]).tolist() == [0, 0, 1]


def test_a_scale_of_zero_is_an_error():
    table = {"x": np.arange(20), "y": np.append(np.zeros(15), np.arange(1, 6) ** 2)}
    refused(lambda: lw.rlm("y ~ x", table), "fit exactly")


def test_newtons_steps_do_not_leap_past_the_minimum_that_reweighting_reaches(monkeypatch):
    """Each resample starts from the whole fit, and one here has a second minimum further off."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=30)
    table = {"x": x, "y": x + rng.standard_t(2, 30)}
    quick = lw.rlm("y ~ x", table, vcov=lw.Bootstrap(20, 7)).vcov()
    monkeypatch.setattr(reweighting, "_FLATTEST", np.inf)  # no step of Newton's is then trusted
    close(quick, lw.rlm("y ~ x", table, vcov=lw.Bootstrap(20, 7)).vcov(), 1e-4)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rows", [300, 1_200, 6_000])
def test_mm_follows_no_outlier_in_many_rare_levels(rows, seed):
    """The first round of the search sees a few hundred rows, which may lack these levels."""
    rng = np.random.default_rng(seed)
    level = np.concatenate([np.repeat(np.arange(1, 13), 5), np.zeros(rows - 60, int)])
    x = rng.normal(size=rows)
    y = x + 5 * level + rng.normal(size=rows) / 10
    y[:60:5] += 300  # One of the five rows of each rare level is wrong.
    fit = lw.rlm("y ~ x + factor(level)", {"y": y, "x": x, "level": level})
    np.testing.assert_allclose(np.asarray(fit.coef)[2:], 5 * np.arange(1, 13), atol=0.4)
