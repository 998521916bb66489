"""Influence, the classical tests, and what `check` says."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Pieces, close

import leastwise as lw
from leastwise.fitting import sample
from leastwise.plots.lowess import lowess


def findings(fit):
    return {finding.kind: finding for finding in fit.check().findings}


def simulated(change, rows=100, seed=0, formula="y ~ x + z"):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 10, (2, rows))
    return lw.lm(
        formula, {"x": x, "z": z, "y": 30 + 2 * x + z + change(x, z, rng.normal(size=rows), rng)}
    )


@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [("weighted", "mpg ~ wt + hp", "carb - 1"), ("lonely", "mpg ~ wt + factor(carb)", None)],
)
def test_influence_with_zero_weights_and_leverage_one(r, mtcars, name, formula, weights):
    fit, theirs = lw.lm(formula, mtcars, weights=weights), r["influence"][name]
    assert fit.influence().rows == theirs["rows"]
    close(fit.influence(), theirs["measures"], 1e-8)
    close(fit.dfbetas(), theirs["dfbetas"], 1e-8, 1e-12)


def test_classical_tests_match_r(r, plain, data):
    seats = lw.read(data / "Carseats.csv")
    for name, fit in (
        ("few", plain),
        ("many", lw.lm("Sales ~ Price + Age + ShelveLoc", Pieces(*seats.iter_slices(90)))),
    ):
        close(np.asarray(fit.check().tests)[:4], r["tests"][name], 1e-5)


def test_lowess_matches_r(r, data, mtcars):
    boston = lw.read(data / "Boston.csv")
    for (x, y), theirs in zip(
        (boston["lstat", "medv"], mtcars["cyl", "mpg"]), r["lowess"], strict=True
    ):
        close(lowess(x.to_numpy().astype(float), y.to_numpy())[1], theirs)


def test_augment_returns_the_callers_kind_with_all_rows(mixed, tmp_path):
    mixed.write_csv(tmp_path / "mixed.csv")
    fit = lw.lm("y ~ x + g", mixed, subset="z > 2")
    used = (mixed["x"].is_not_null() & (mixed["z"] > 2)).to_numpy()
    kinds = [
        (mixed, pl.DataFrame, lambda frame: frame),
        (tmp_path / "mixed.csv", pl.DataFrame, lambda frame: frame),
        (mixed.lazy(), pl.LazyFrame, pl.LazyFrame.collect),
        (mixed.to_pandas(), pd.DataFrame, lambda frame: frame),
        (mixed.to_arrow(), type(mixed.to_arrow()), pl.DataFrame),
        (mixed.to_dict(as_series=False), dict, lambda frame: frame),
        (dd.from_pandas(mixed.to_pandas(), npartitions=3), dd.DataFrame, dd.DataFrame.compute),
    ]
    for source, kind, in_memory in kinds:
        augmented = fit.update(data=source).augment()
        assert isinstance(augmented, kind)
        hat = np.asarray(in_memory(augmented)["hat"], float)
        close(hat[used], fit.influence()["hat"])
        assert np.isnan(hat[~used]).all()


def test_augment_overwrites_nothing(mtcars):
    augmented = lw.lm("mpg ~ wt", mtcars.rename({"hp": "hat"})).augment()
    assert augmented["hat"][0] == 110 and augmented[".hat"][0] < 1


def test_an_influential_row_is_shown_with_its_effect(data):
    fit = lw.lm("Time ~ Cases + Distance", data / "delivery.csv")
    finding, without = findings(fit)["influence"], fit.update(subset="-c(9)")
    assert finding.rows == ["9"] and 'subset="-c(9)"' in finding.remedy
    assert (
        f"Without row 9, the slope of Distance falls from {fit.coef['Distance']:.3g} to "
        f"{without.coef['Distance']:.3g}"
    ) in finding.message


def test_log_log_is_offered_for_mammals_and_diamonds(data):
    mammals = findings(lw.lm("brain ~ body", data / "mammals.csv"))
    assert mammals["influence"].rows == ["African elephant", "Asian elephant"]
    assert mammals["influence"].formulas == ["log(brain) ~ log(body)"]
    diamonds = findings(lw.lm("price ~ carat", data / "diamonds.csv.gz"))
    assert (
        diamonds["nonlinearity"].formulas[0]
        == diamonds["heteroscedasticity"].formulas[0]
        == "log(price) ~ log(carat)"
    )


def skewed(rows, rng):
    """An exponential's quantiles in random order. A random draw may hold a true outlier too."""
    return rng.permutation(-np.log((np.arange(rows) + 0.5) / rows))


@pytest.mark.parametrize(
    ("change", "kind", "remedy"),
    [
        (lambda x, z, e, rng: e + 0.2 * x**2, "nonlinearity", "y ~ x + z + I(x^2)"),
        (lambda x, z, e, rng: e + 0.3 * x * z, "nonlinearity", "y ~ x + z + x:z"),
        (lambda x, z, e, rng: e * x / 3, "heteroscedasticity", 'vcov="HC3"'),
        (lambda x, z, e, rng: skewed(len(e), rng), "non_normality", "plot(which=2)"),
        (lambda x, z, e, rng: e + 7 * (np.arange(len(e)) == 4), "outlier", "-c(5)"),
        (lambda x, z, e, rng: e + np.roll(e, 1) + np.roll(e, 2), "autocorrelation", "NeweyWest"),
    ],
)
def test_a_planted_fault_is_named_without_echoes(change, kind, remedy):
    found = findings(simulated(change))
    assert list(found) == [kind]
    assert remedy in found[kind].remedy


def test_a_boxcox_power_is_offered():
    fit = simulated(
        lambda x, z, e, rng: 1 / (0.1 + 0.1 * x + 0.01 * e) - 30 - 2 * x - z, formula="y ~ x"
    )
    assert "I(1/y) ~ x" in findings(fit)["nonlinearity"].formulas


def test_a_sound_model_is_called_sound():
    check = simulated(lambda x, z, e, rng: e).check()
    assert check.findings == []
    assert "No problems found" in str(check) and "Not checked" in str(check)


def test_with_many_rows_size_decides():
    check = simulated(lambda x, z, e, rng: e * (1 + x / 100) + 0.005 * x**2, rows=60_000).check()
    assert max(check.tests["reset", "p_value"], check.tests["breusch_pagan", "p_value"]) < 1e-3
    assert check.findings == [] and len(check.possible_outliers) > 100


def test_collinearity_but_not_of_a_square_with_its_root(data, mtcars):
    assert findings(lw.lm("Employed ~ .", data / "longley.csv"))["collinearity"].terms[0] == "GNP"
    assert "collinearity" not in findings(
        lw.lm("Volume ~ Diam + I(Diam^2) + Height", data / "cherry.csv")
    )
    assert findings(lw.lm("mpg ~ wt + I(2 * wt)", mtcars))["collinearity"].terms == ["I(2 * wt)"]


def test_high_leverage():
    x = np.append(np.linspace(0, 1, 40), 4)
    assert findings(lw.lm("y ~ x", {"x": x, "y": np.append(np.resize([1, -1, -1, 1], 40), 0) + x}))[
        "high_leverage"
    ].rows == ["41"]


def test_a_sample_keeps_the_extremes_and_says_so(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 2_000)
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "x": rng.normal(size=30_000),
            "g": rng.choice(list("abc"), 30_000),
            "y": rng.normal(size=30_000),
        }
    )
    table[17_000, "y"] = 12
    whole, chunked = (
        lw.lm("y ~ x + g", source).check() for source in (table, Pieces(*table.iter_slices(7_000)))
    )
    assert [(finding.kind, finding.rows) for finding in whole.findings] == [("outlier", ["17001"])]
    assert str(whole) == str(chunked) and "random sample" in str(whole)


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ 1",
        "mpg ~ 0",
        "mpg ~ 0 + wt",
        "am ~ factor(am)",
        "mpg ~ .",
        "mpg ~ factor(carb) * wt",
        "vs ~ ns(wt, 2) + offset(am)",
    ],
)
@pytest.mark.parametrize("rows", [5, 9, 32])
def test_odd_models_get_an_answer(mtcars, formula, rows):
    assert "Not checked" in str(lw.lm(formula, mtcars.head(rows)).check())


def test_no_power_is_offered_beyond_what_the_values_allow():
    dose = np.repeat([0.5, 1, 2], 20)
    y = 10 * np.minimum(dose, 1.2) + np.random.default_rng(0).normal(size=60)
    offered = findings(lw.lm("y ~ dose", {"y": y, "dose": dose}))["nonlinearity"].formulas
    assert offered[0] == "y ~ dose + I(dose^2)"


def test_a_finding_says_when_its_figures_leave_a_curve_out():
    fit = simulated(lambda x, z, e, rng: skewed(len(e), rng) + 0.3 * x**2)
    assert "the curve allowed for" in findings(fit)["non_normality"].message


def test_the_rounding_left_by_an_exact_curve_is_not_examined():
    x = np.arange(4.0, 15)
    found = findings(lw.lm("y ~ x", {"x": x, "y": (2.78 * x - 0.1267 * x**2).round(2)}))
    assert "nonlinearity" in found and "non_normality" not in found
