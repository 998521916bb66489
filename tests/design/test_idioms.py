"""Formulas as R users write them."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import COURSE
from helpers import Pieces, close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.support import limits

OWN = {"trend": [-1, 0, 1], "bend": [1, 1, -2]}


@pytest.fixture(scope="module")
def cars(mtcars):
    days = [dt.date(2019, 11, 20) + dt.timedelta(23 * i) for i in range(32)]
    return mtcars.with_columns(day=pl.Series(days), g=pl.Series(list("baca") * 8))


@pytest.mark.parametrize(("formula", "want"), COURSE["idioms"].items())
def test_as_in_r_whole_or_streamed_and_frozen_for_new_rows(cars, formula, want, tmp_path):
    for source in (cars, Pieces(cars[:3], cars[3:20], cars[20:])):
        fit = lw.lm(formula, source)
        assert list(fit.coef) == want["names"]
        close(fit.coef, want["coef"], 1e-8, 1e-12)  # R leaves 3e-14 of a true 0
    if "rank" in formula:
        refused(lambda: fit.save(tmp_path / "m.json"), "rank(mpg)", "no rows")
        again = pickle.loads(pickle.dumps(lw.lm(formula, cars)))
    else:
        fit.save(tmp_path / "m.json")
        again = lw.load(tmp_path / "m.json")
    close(again.predict(cars[4:7]), fit.fitted()[4:7])


@pytest.mark.parametrize(
    "response", ["asin(sqrt(p))", "acos(p)", "atan(p)", "asinh(p)", "logit(p)", "qnorm(p)"]
)
def test_each_transformation_is_undone(response):
    table = {"p": [0.1, 0.1, 0.7, 0.7], "g": list("aabb")}
    fit = lw.lm(f"{response} ~ g", table)
    close(fit.predict(table, back_transform="median")["fit"], table["p"])


@pytest.mark.parametrize(
    ("patsy", "names"),
    [
        ("C(g, Treatment('b'))", "ac"),
        ("C(g, Treatment(reference='c'))", "ab"),
        ("C(g, Treatment(1))", "ac"),
        ("C(cyl, Treatment(6))", "48"),
        ("C(g, Treatment)", "bc"),
        ("C(g, Sum)", "12"),
    ],
)
def test_patsys_contrasts(cars, patsy, names):
    assert "".join(name[-1] for name in list(lw.lm(f"mpg ~ {patsy}", cars).coef)[1:]) == names


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("train$mpg ~ test$wt", ["train and test", "one table"]),
        ("mpg ~ d$", ["after $"]),
        ("mpg ~ rep(1:2, 16)", ["by position"]),
        ("mpg ~ factor(rep(1:2, 16))", ["by position"]),
        ("mpg ~ diff(wt)", ["give time="]),
        ("mpg ~ year(wt)", ["wt must be", "dates"]),
        ("mpg ~ format(day, '%Q')", ["%Q", "format"]),
        ("mpg ~ as.logical(g)", ["'Mazda RX4' holds 'b'"]),
        ("mpg ~ C(g, Treatment('z'))", ["'z'"]),
        ("mpg ~ C(g, sum, base = 2)", ["only treatment"]),
        ("mpg ~ C(g, diff)", ["'helmert'"]),
        ("mpg ~ reorder(g, wt, sd)", ["'median'"]),
        ("mpg ~ cut(wt, seq(1, 7, -2))", ["never lead"]),
        ("mpg ~ cut(wt, rep(1:1000, 10000))", ["limited"]),
        ("logit(mpg) ~ wt", ["undefined", "mpg is 21"]),
    ],
)
def test_refusals(cars, formula, words):
    refused(lambda: lw.lm(formula, cars), *words)


def test_no_suggestion_changes_the_model(cars):
    for name in "acosh cumsum log3 is.numeric gamma rev sort cor lead exp2".split():
        with pytest.raises(lw.LeastwiseError) as caught:
            lw.lm(f"mpg ~ {name}(wt)", cars)
        assert "Did you mean" not in str(caught.value)
    for typed, meant in {"sqr": "sqrt", "as_factor": "as.factor", "facotr": "factor"}.items():
        refused(lambda typed=typed: lw.lm(f"mpg ~ {typed}(wt)", cars), f"mean '{meant}'")
    table = {name: [1, 2, 4] for name in ("y", "x10", "x2", "x1")}
    refused(lambda: lw.lm("y ~ x3", table), "Choose from x1, x2, x10 or y.")


def test_a_dot_beside_a_frames_name(cars):
    assert lw.lm("d$mpg ~ . - d$hp", cars.select("mpg", "wt", "hp")).terms == ["wt"]


def test_missing_values_get_no_rank_and_new_ones_lie_between():
    fit = lw.lm("y ~ rank(x)", {"y": [1, 2.5, 2.5, 4, 9], "x": [10, 20, 20, 40, None]})
    close(fit.predict({"x": [20, 30, 5, None]}), [2.5, 3.5, 0.5, np.nan])


def test_a_long_stream_is_not_held(cars, monkeypatch):
    monkeypatch.setattr(limits, "HELD_VALUES", 20)
    refused(lambda: lw.lm("mpg ~ rank(wt)", Pieces(cars[:16], cars[16:])), "rank(wt)", "stream")


def test_the_calendar_is_the_local_one():
    times = pd.Series(pd.date_range("2023-12-31 22:30", periods=4, freq="h", tz="Asia/Tokyo"))
    matrix = lw.model_matrix("~ 0 + year(t) + hour(t) + day(t)", {"t": times})
    close(matrix, [[2023, 22, 31], [2023, 23, 31], [2024, 0, 1], [2024, 1, 1]])


@given(st.integers(-50, 50), st.integers(1, 30), st.sampled_from([0.1, 0.3, 0.7, 2.0]))
def test_a_sequence_reaches_its_end(start, steps, by):
    sequence = f"seq({start / 10}, {round(start / 10 + steps * by, 9)}, {by})"
    close(lw.model_matrix(f"~ 0 + I(x * length({sequence}))", {"x": [1]}), [[steps + 1]])


def test_a_matrix_is_one_term(cars, tmp_path):
    x, plain = cars.select("wt", "hp").to_numpy(), lw.lm("mpg ~ wt + hp", cars)
    fit = lw.lm("y ~ .", {"y": cars["mpg"], "X": x})
    assert (fit.terms, list(fit.coef)) == (["X"], ["(Intercept)", "X1", "X2"])
    close(fit.coef, plain.coef)
    close(fit.influence(), plain.influence())
    assert fit.augment()["X"].shape == (32, 2)
    assert len(fit.plot(which="predictors").axes) == 2
    fit.save(tmp_path / "m.json")
    for model in (lw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(fit))):
        close(model.predict({"X": x[:2]}), plain.fitted()[:2])
    refused(lambda: fit.predict({"X": x[:, [0, 1, 1]]}), "X must have the fit's columns")
    named = lw.lm("y ~ log(X)", {"y": cars["mpg"], "X": cars.select("wt", "hp")})
    assert list(named.coef)[1:] == ["log(X)wt", "log(X)hp"]


def test_contrast_matrices(cars, tmp_path):
    want = COURSE["own_contrasts"]
    shuffled = pd.DataFrame(OWN, index=list("abc")).iloc[[2, 0, 1]]
    for matrix in (OWN, shuffled, pl.DataFrame(OWN), lw.contrasts(list("abc"), OWN)):
        fit = lw.lm("mpg ~ wt * g", cars, contrasts={"g": matrix})
        assert list(fit.coef) == want["names"]
        close(fit.coef, want["coef"])
    fit.save(tmp_path / "m.json")
    close(lw.load(tmp_path / "m.json").contrasts("g"), np.transpose(list(OWN.values())))
    usual = lw.lm("mpg ~ wt * g", cars)
    close(fit.anova(type=3), usual.anova(type=3))
    close(fit.update("~ . - wt").fitted(), usual.update("~ . - wt").fitted())
    assert list(fit.update("~ g + hp").coef)[1] == "gtrend"


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ([-1, 0, 1], ["2 columns", "3 by 1"]),
        ([[1, 2], [1, 0], [1, 5]], ["independent"]),
        (pd.DataFrame(OWN, index=list("abz")), ["a, b and z"]),
        ([["a"], [1, 2]], ["matrix of numbers"]),
    ],
)
def test_bad_contrast_matrices(cars, matrix, words):
    refused(lambda: lw.lm("mpg ~ g", cars, contrasts={"g": matrix}), *words)


def test_a_lost_level_names_the_column_that_dropped_its_rows():
    table = {"y": range(9), "g": list("aaabbbccc"), "pool": [1, 2, 4] + [None] * 6}
    refused(lambda: lw.lm("y ~ g + pool", table), "g has only one level", "pool in 6 of the 9")
    refused(lambda: lw.lm("y ~ g", table, subset="y < 3"), "subset keeps 3 of the 9")


def test_reorder_needs_only_the_factor_afterwards(cars):
    fit = lw.lm("mpg ~ reorder(g, -mpg)", cars)
    close(fit.predict({"g": ["a"]}), [cars.filter(g="a")["mpg"].mean()])
    ticks = [label.get_text() for label in fit.plot_fit().axes[0].get_xticklabels()]
    assert ticks == fit.contrasts("g").rows == fit.means("g").rows != sorted(ticks)


def test_a_factor_of_the_calendar_is_plotted_by_its_levels(cars):
    ax = lw.lm("mpg ~ quarters(day)", cars).plot_fit().axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["Q1", "Q2", "Q3", "Q4"]


def test_the_columns_of_a_matrix_are_checked_and_described(data, tmp_path):
    longley = lw.read(data / "longley.csv")
    fit = lw.lm("y ~ X", {"y": longley["Employed"], "X": longley.select("GNP", "Year")})
    (finding,) = (x for x in fit.check().findings if x.kind == "collinearity")
    assert sorted(finding.terms) == ["XGNP", "XYear"]
    fit.report(tmp_path / "r.html")
    assert "unit of X in its column Year" in (tmp_path / "r.html").read_text()
    assert fit.plot_fit("XYear").axes[0].get_xlabel() == "X[, Year]"
    refused(lambda: fit.predict({"X": [1, 2]}), "two dimensions")


def test_another_measurement_is_no_misspelling():
    table = {name: [1, 2, 4] for name in ("y", "bill_depth")}
    refused(lambda: lw.lm("y ~ bill_width", table), "Choose from")
    refused(lambda: lw.lm("y ~ bill_dpeth", table), "Did you mean 'bill_depth'")
    refused(lambda: lw.cor([1, 2], ["a", "b"]), "two vectors")
    refused(lambda: lw.cor([1, 2], np.array(["a", "b"])), "y must be numeric")
