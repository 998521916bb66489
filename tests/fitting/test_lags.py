"""Lags are those of a join on unit and time, whatever else is asked for."""

import datetime as dt
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.cli import run

PATH = Path(__file__).parents[1] / "oracle" / "panel.csv"
PANEL = pl.read_csv(PATH, null_values="NA")
KEYS = {"unit": "firm", "time": "year"}


def joined(table, column, steps, name, step=2):
    earlier = table.select("firm", pl.col("year") + step * steps, pl.col(column).alias(name))
    return table.join(earlier, on=["firm", "year"], how="left", maintain_order="left")


READY = joined(joined(joined(PANEL, "x", 1, "x1"), "x", 2, "x2"), "h", 1, "h1")


@given(
    st.sets(st.tuples(st.integers(0, 2), st.integers(0, 9) | st.just(10**6)), min_size=2),
    st.integers(1, 3),
)
def test_a_lag_is_the_value_so_many_steps_earlier(cells, steps):
    cells = list(cells | {(9, year) for year in range(8)})
    x = np.random.default_rng(0).normal(size=(2, len(cells)))
    table = pl.DataFrame(cells, ["firm", "year"], orient="row").with_columns(x=x[0], y=x[1])
    for term, sign in ((f"lag(x, {steps})", 1), (f"lead(x, {steps})", -1)):
        want = joined(table, "x", sign * steps, "other", 1)["other"].drop_nulls()
        close(lw.lm(f"y ~ {term}", table, **KEYS).model_matrix()[term], want)


@pytest.mark.parametrize(
    "data",
    [
        PANEL,
        PANEL.lazy(),
        str(PATH),
        Pieces(PANEL[:50], PANEL[50:]),
        dd.from_pandas(PANEL.to_pandas(), 3),
    ],
)
def test_every_source_gives_the_ready_columns(data):
    fit = lw.lm("y ~ lag(x, 0:2) + lag(h) | firm", data, **KEYS, vcov=lw.Cluster("firm"))
    close(
        fit.tidy(),
        lw.lm("y ~ x + x1 + x2 + h1 | firm", READY, vcov=lw.Cluster("firm")).tidy(),
        1e-7,
    )
    assert list(fit.coef)[2:4] == ["lag(x, 0:2)2", "lag(h)b"]


def test_lags_are_found_before_subset_groups_and_folds():
    options = {"subset": "year > 1996 & w < 1", "weights": "weight"}
    fit, want = lw.lm("y ~ lag(x)", PANEL, **KEYS, **options), lw.lm("y ~ x1", READY, **options)
    close(fit.tidy(), want.tidy())
    close(fit.cross_validate(4).rmse, want.cross_validate(4).rmse)
    close(pickle.loads(pickle.dumps(fit)).update("~ . - 1").coef, want.update("~ . - 1").coef)
    fits, wanted = lw.lm("y ~ lag(x)", PANEL, **KEYS, by="g"), lw.lm("y ~ x1", READY, by="g")
    close(fits.tidy(), wanted.tidy())
    close(fits.predict(PANEL, "confidence"), wanted.predict(READY, "confidence"))
    close(fits["no"].update("~ . + lag(x, 2)").coef, wanted["no"].update("~ . + x2").coef)
    close(
        lw.lm("y ~ w", PANEL, **KEYS, subset="lag(x) > 0").coef,
        lw.lm("y ~ w", READY, subset="x1 > 0").coef,
    )


@pytest.mark.parametrize(
    "fit",
    [
        lambda *given, **options: lw.glm(*given, family="gaussian", **options),
        lambda formula, data, **options: lw.lmer(f"{formula} + (1 | firm)", data, **options),
        lambda *given, **options: lw.ridge(*given, penalty=0.1, **options),
        lambda formula, data, **options: lw.lm(
            f"cbind({formula.replace(' ~', ', p) ~')}", data, **options
        )["p"],
        lw.rlm,
        lw.gls,
    ],
)
def test_every_estimator_takes_them(fit):
    close(fit("y ~ lag(x)", PANEL, **KEYS).coef, fit("y ~ x1", READY, **KEYS).coef, 1e-7)


def test_they_may_be_of_any_expression_and_within_one():
    fit = lw.lm("diff(y) ~ diff(diff(x)) + I(lag(x - mean(x))^2)", PANEL, **KEYS)
    ready = joined(READY, "y", 1, "y1")
    want = lw.lm(f"I(y - y1) ~ I(x - 2 * x1 + x2) + I((x1 - {PANEL['x'].mean()!r})^2)", ready)
    close(fit.coef, want.coef)
    # New rows use the fit's mean, and not their own.
    new = PANEL["firm"] < 3
    close(fit.predict(PANEL.filter(new)), want.predict(ready.filter(new)))
    close(fit.score(PANEL.filter(new)).values(), want.score(ready.filter(new)).values())


def test_a_saved_model_finds_the_lags_of_new_rows(tmp_path):
    fit, want = lw.lm("y ~ lag(x, 1:2)", PANEL, **KEYS), lw.lm("y ~ x1 + x2", READY)
    fit.save(tmp_path / "model.json")
    for model in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        close(model.predict(PANEL), want.predict(READY))
        close(model.estimate("2 * lag(x, 1:2)"), want.estimate("2 * (x1 + x2)"))
    close(fit.hypothesis("lag(x, 1:2)").statistic, want.hypothesis("x1", "x2").statistic)
    one = fit.update("~ lag(x)")
    close(one.predict({"lag(x)": [2.0]}), [np.asarray(one.coef) @ [1, 2]])
    refused(lambda: one.predict({"x": [2.0]}), "earlier rows", "firm", "'lag(x)'")


def test_update_and_searches_find_new_lags():
    fit = lw.lm("y ~ lag(x)", PANEL, **KEYS)
    close(fit.update("diff(.) ~ .").coef, lw.lm("diff(y) ~ lag(x)", PANEL, **KEYS).coef)
    close(fit.update(time="-year").coef, lw.lm("y ~ lead(x)", PANEL, **KEYS).coef)
    with pytest.warns(lw.LeastwiseWarning, match="rows"):
        close(fit.add1("~ . + lag(x, 2)"), lw.lm("y ~ x1", READY).add1("~ . + x2"))


@pytest.mark.parametrize(
    "time",
    [
        lambda i: dt.date(2000 + i // 12, i % 12 + 1, 1),
        lambda i: dt.date(2000 + (i + 1) // 4, (i + 1) % 4 * 3 + 1, 1) - dt.timedelta(1),
        lambda i: dt.date(2000, 1, 3) + dt.timedelta(7 * i),
        lambda i: dt.datetime(2000, 1, 1) + dt.timedelta(minutes=5 * i),
        lambda i: 2000 + i / 12,
    ],
)
def test_the_step_is_the_one_that_the_times_share(time):
    steps = [i for i in range(40) if i % 7]
    table = PANEL.select("x", "y")[: len(steps)].with_columns(
        n=np.array(steps), when=pl.Series(map(time, steps))
    )
    close(*(lw.lm("y ~ lag(x)", table, time=x).coef for x in ("when", "n")))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ lag(x)", {}, ["lag(x)", "time="]),
        ("y ~ lag(x)", {"time": "year"}, ["more than one row", "unit="]),
        ("y ~ lag(x)", {"time": "year", "unit": "g"}, ["more than one row where g is"]),
        ("y ~ lag(x)", {"time": "sqrt(year)", "unit": "firm"}, ["any one step"]),
        (
            "y ~ lag(x)",
            {"time": "(year %/% 4) * 100 + 150000 + (year %% 4) * 5 + 1", "unit": "firm"},
            ["months"],
        ),
        ("y ~ lag(x, -1)", KEYS, ["lead(x, 1)"]),
        ("y ~ lag(x, 0.5)", KEYS, ["whole numbers"]),
        ("y ~ lag(x, w)", KEYS, ["whole numbers"]),
        ("y ~ lag(h, 1:2)", KEYS, ["h must be numeric"]),
        ("y ~ lag(nothing)", KEYS, ["no column 'nothing'"]),
        ("y ~ diff(x, differences = 2)", KEYS, ["diff(diff(x))"]),
        ("y ~ lag(log(x))", KEYS, ["log(x)", "row"]),
    ],
)
def test_what_is_unclear_is_refused(formula, options, words):
    refused(lambda: lw.lm(formula, PANEL, **options), *words)


def test_the_command_line_takes_them(capsys):
    assert not run(["fit", "y ~ lag(x)", str(PATH), "--unit=firm", "--time=year"])
    assert (
        str(lw.lm("y ~ lag(x)", PANEL, **KEYS).summary()).strip() == capsys.readouterr().out.strip()
    )


@pytest.mark.parametrize("kind", [lw.NeweyWest(2), lw.DriscollKraay(2)])
def test_a_time_given_as_an_array_is_called_time(mtcars, kind):
    table = lw.lm("mpg ~ wt", mtcars, time=np.arange(32), vcov=kind).tidy()
    assert "2 lags of time" in table.notes[0]
