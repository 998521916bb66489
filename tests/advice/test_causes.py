"""The cause comes first: a mistake, a group of bad rows, or the wrong scale."""

import numpy as np
import polars as pl
import pytest
from helpers import Pieces

import leastwise as lw
from leastwise.fitting import sample


def line(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    x, e = rng.uniform(1, 10, rows), rng.normal(size=rows)
    return {"x": x, "y": 10 + 2 * x + e, "e": e}


def with_cluster(rows=100, at=(15, 20)):
    table, bad = line(rows), slice(rows // 10)
    table["x"][bad], table["y"][bad] = at[0] + table["x"][bad] / 10, at[1] + table["e"][bad]
    return table


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


@pytest.mark.parametrize("weights", [None, "1 + x / 20"])
def test_a_group_cannot_hide_itself(weights):
    fit = lw.lm("y ~ x", with_cluster(), weights=weights)
    check, without = fit.check(), fit.update(subset="-(1:10)")
    first, robust = check.findings[0], lw.rlm("y ~ x", with_cluster(), weights=weights)
    assert check.tests["outlier", "p_value"] > 0.05
    assert first.kind == "outlier" and sorted(map(int, first.rows)) == list(range(1, 11))
    assert f"to {without.coef['x']:.3g}" in first.message
    assert 'lw.rlm("y ~ x", data' in first.remedy and f"is {robust.coef['x']:.3g}" in first.remedy
    assert first.formulas == [] and ("weights=" in first.remedy) == bool(weights)


def test_a_group_is_found_in_the_sample_of_a_stream(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 1_000)
    pieces = Pieces(*pl.DataFrame(with_cluster(5_000)).iter_slices(2_000))
    first = lw.lm("y ~ x", pieces).check().findings[0]
    assert first.message.startswith("In the sample") and "subset=" not in first.remedy
    assert len(first.rows) > 70 and max(map(int, first.rows)) <= 500


def test_where_a_curve_would_do_as_well_both_are_given():
    table = with_cluster(at=(40, 40))
    group, curve = lw.lm("y ~ x", table).check().findings
    assert (group.kind, curve.kind) == ("outlier", "nonlinearity") and "rests on" in curve.message


def test_a_typing_error_comes_before_the_uneven_spread():
    table = line()
    table["y"] = 10 + 2 * table["x"] + table["e"] * table["x"] / 3
    table["y"][6] *= 10
    first, second = lw.lm("y ~ x", table).check().findings[:2]
    assert (first.kind, first.rows) == ("outlier", ["7"])
    assert second.kind in ("influence", "heteroscedasticity")
    assert "robust one" not in str(lw.lm("y ~ x", table).check())  # it would be of another fit


def test_a_change_of_scale_beats_blaming_rows():
    table = line(60)
    table["x"] = np.exp(table["x"])
    table["y"] = table["x"] ** 0.7 * np.exp(table["e"] / 2)
    found = lw.lm("y ~ x", table).check().findings
    assert found[0].formulas[0] == "log(y) ~ log(x)" and "outlier" not in [x.kind for x in found]


def test_a_missing_intercept(mtcars):
    (finding,) = lw.lm("mpg ~ wt - 1", mtcars).check().findings
    assert (finding.kind, finding.formulas) == ("missing_intercept", ["mpg ~ wt"])
    assert "37.3" in finding.message
    assert "missing_intercept" not in kinds(lw.lm("mpg ~ 0 + factor(cyl) + wt", mtcars))
    assert kinds(lw.lm("I(y - 10) ~ x - 1", line())) == []


def test_a_binary_response(mtcars):
    fit = lw.lm("vs ~ mpg", mtcars)
    (finding,) = fit.check().findings
    assert finding.kind == "binary_response" and not finding.formulas
    assert "logistic" in finding.remedy and "HC3" in finding.remedy
    assert "vcov=" not in str(fit.update(vcov="HC3").check())


@pytest.mark.parametrize(
    ("formula", "options", "call"),
    [
        ("vs ~ mpg", {}, 'lw.glm("vs ~ mpg", data, family="binomial")'),
        (
            "gear ~ mpg",
            {"weights": "carb", "subset": "gear < 5"},
            'lw.glm("I(gear > 3.5) ~ mpg", data, family="binomial", weights="carb", '
            'subset="gear < 5")',
        ),
        ("I(wt > 3) ~ wt", {}, 'lw.glm("I(wt > 3) ~ wt", data, family="binomial", firth=True)'),
    ],
)
def test_a_binary_response_is_offered_a_logistic_call_that_runs(mtcars, formula, options, call):
    (offer,) = lw.lm(formula, mtcars, **options).check().findings[0].offers
    assert str(offer) == call
    assert np.isfinite(eval(call, {"lw": lw, "data": mtcars}).deviance)


@pytest.mark.parametrize(("column", "code"), [("x", -999), ("x", -9), ("y", 9999), ("x", 99.9)])
def test_a_missing_code_and_the_option_that_mends_it(tmp_path, column, code):
    table, path = line(), tmp_path / "table.csv"
    table[column][[3, 8]] = code
    pl.DataFrame(table).write_csv(path)
    (finding,) = lw.lm("y ~ x", path).check().findings
    assert (finding.kind, finding.rows, finding.terms) == ("missing_code", ["4", "9"], [column])
    assert f'missing="{code}"' in finding.remedy
    assert kinds(lw.lm("y ~ x", lw.scan(path, missing=str(code)))) == []


@pytest.mark.parametrize(
    "x",
    [np.arange(100), [92, 95, 99, 99], [149, 199, 249, 299, 349, 999], [-9, -5, -1, 3]],
    ids=["a count", "years", "prices", "degrees"],
)
def test_nines_among_their_like_are_no_code(x):
    table = {"x": np.resize(x, 200), "y": line(200)["e"]}
    assert "missing_code" not in kinds(lw.lm("y ~ x", table))


def test_dates_written_as_numbers():
    days = np.datetime64("2019-11-01") + np.arange(100)
    table = {"day": [int(str(day).replace("-", "")) for day in days], "y": line()["e"]}
    assert kinds(lw.lm("y ~ day", table)) == ["date_as_number"]
    assert kinds(lw.lm("y ~ day", table | {"day": 20_190_000 + np.arange(100)})) == []


def test_a_significant_trifle_gets_a_line():
    table = line(30_000, seed=1)
    table["y"] += table["e"] * table["x"] / 60
    check = lw.lm("y ~ x", table).check()
    assert not check.findings
    assert any("breusch_pagan" in note and "too small" in note for note in check.notes)


def test_rows_sorted_in_two_runs_are_no_series():
    table = pl.DataFrame(line(200)).with_columns(y=pl.col("e"), run=np.arange(200) % 2)
    check = lw.lm("y ~ x", table.sort("run", "y")).check()
    assert not check.findings and "sorted by the response" in " ".join(check.notes)
