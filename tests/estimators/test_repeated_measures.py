"""`gls` with `unit=` and `time=`, against nlme and against the t test."""

import datetime as dt
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from scipy import stats

import leastwise as lw

R = json.loads((Path(__file__).parents[1] / "oracle" / "mixed.json").read_text("utf-8"))["gls"]
FORMULA = "Reaction ~ Days"
BY_DAY = {"unit": "Subject", "time": "Days"}
IS_KEPT = (pl.col("Subject") + 3 * pl.col("Days")) % 7 > 1


@pytest.fixture(scope="module")
def sleep(data):
    table = pl.read_csv(data / "sleepstudy.csv")
    return table.with_columns(w=1 + (pl.col("Subject") + pl.col("Days")) % 3)


@pytest.fixture(scope="module")
def gapped(sleep):
    return sleep.filter(IS_KEPT)


@pytest.fixture(scope="module")
def visits(sleep):
    return sleep.filter((pl.col("Subject") + 3 * pl.col("Days")) % 7 > 0, pl.col("Days") < 3)


def assert_as_in_nlme(fit, name, rtol=1e-5):
    want = R[name]
    figures = [fit.log_likelihood, fit.aic, fit.bic]
    close(figures, [want["log_likelihood"], want["aic"], want["bic"]], 0, 1e-6)
    close(fit.coef, want["coef"], rtol, rtol * min(want["std_error"]))
    close(fit.tidy()["std_error"], want["std_error"], rtol)
    if np.size(want["correlations"]) == 1:
        close([fit.rho, fit.sigma], [want["correlations"], want["sigma"]], rtol)


def test_ar1(sleep, gapped):
    assert_as_in_nlme(lw.gls(FORMULA, sleep, **BY_DAY), "complete")
    assert_as_in_nlme(lw.gls(FORMULA, gapped, **BY_DAY), "gapped")
    assert_as_in_nlme(lw.gls(FORMULA, gapped, weights="w", **BY_DAY), "weighted")
    assert_as_in_nlme(lw.gls(FORMULA, gapped.filter(Subject=308), time="Days"), "one_series")


@pytest.mark.parametrize("time", ["Days", None])
def test_a_row_that_is_left_out_is_a_gap(sleep, time):
    table = sleep.with_columns(kept=IS_KEPT).sort("Days", maintain_order=True)
    missing = table.with_columns(pl.when("kept").then("Reaction"))
    for data, options in [
        (missing, {}),
        (Pieces(*missing.iter_slices(25)), {}),
        (table, {"subset": "kept"}),
        (table, {"weights": "as.numeric(kept)"}),
    ]:
        assert_as_in_nlme(lw.gls(FORMULA, data, unit="Subject", time=time, **options), "gapped")


def test_a_gap_in_one_series_read_in_chunks(sleep):
    series = sleep.filter(Subject=308).with_columns(pl.when(IS_KEPT).then("Reaction"))
    for size in (1, 3, 10):
        assert_as_in_nlme(lw.gls(FORMULA, Pieces(*series.iter_slices(size))), "one_series")


def test_shuffled_rows_in_chunks(gapped):
    shuffled = gapped.sample(fraction=1, shuffle=True, seed=0)
    named = shuffled.with_columns(pl.format("s{}", "Subject").alias("Subject"))
    for data in (shuffled, Pieces(*named.iter_slices(17)), named.lazy()):
        assert_as_in_nlme(lw.gls(FORMULA, data, weights="w", **BY_DAY), "weighted")


def later(start, unit):
    return pl.lit(start).dt.offset_by(pl.format("{}" + unit, "Days"))


# The clocks went forward in London at 01:00 on 31 March 2024.
TIMES = {
    "1 day": later(dt.date(2024, 2, 25), "d"),
    "7 days": later(dt.date(2024, 2, 25), "w"),
    "1 month": later(dt.date(2023, 11, 15), "mo"),
    "1 month, at its end": later(dt.date(2023, 11, 1), "mo").dt.month_end(),
    "3 months": later(dt.date(2023, 1, 1), "q"),
    "12 months": later(dt.date(2015, 7, 1), "y"),
    "1 day, in local time": later(dt.datetime(2024, 3, 27, 9), "d").dt.replace_time_zone(
        "Europe/London"
    ),
    "1 month, in Tokyo": later(dt.datetime(2024, 1, 1), "mo").dt.replace_time_zone("Asia/Tokyo"),
    "3,600 seconds": later(dt.datetime(2024, 3, 30, 21, tzinfo=dt.UTC), "h").dt.convert_time_zone(
        "Europe/London"
    ),
    "60 seconds, as a duration": pl.duration(minutes="Days"),
    "0.1 seconds": dt.datetime(2024, 1, 1) + pl.duration(milliseconds=100 * pl.col("Days")),
    "0.001 seconds": dt.datetime(2024, 1, 1) + pl.duration(milliseconds="Days"),
    "0.1": pl.col("Days") / 10 - 0.4,
    "0.0833333": 1990 + pl.col("Days") / 12,
    "5": 2000 + 5 * pl.col("Days"),
}


@pytest.mark.parametrize("step", TIMES)
def test_times_are_counted_in_their_own_step(gapped, step):
    fit = lw.gls(FORMULA, gapped.with_columns(when=TIMES[step]), unit="Subject", time="when")
    assert_as_in_nlme(fit, "gapped")
    assert f"for a step of {step.split(', ')[0]}," in str(fit.summary())


def test_times_that_a_float_cannot_tell_apart_are_refused(sleep):
    table = sleep.with_columns(when=2**60 + pl.col("Days"))
    refused(lambda: lw.gls(FORMULA, table, unit="Subject", time="when"), "too close")


def test_unstructured(data, visits):
    options = {"correlation": "unstructured", "unit": "patient", "time": "month"}
    trial = lw.gls("bdi ~ baseline + treatment * factor(month)", data / "BtheB.csv", **options)
    assert_as_in_nlme(trial, "dropouts", 1e-4)
    shuffled = visits.sample(fraction=1, shuffle=True, seed=0)
    for rows in (shuffled, Pieces(*shuffled.iter_slices(7))):
        fit = lw.gls(FORMULA, rows, correlation="unstructured", **BY_DAY)
        assert_as_in_nlme(fit, "missed_visits", 1e-4)


def test_a_complete_trial_has_the_t_test_of_each_visit(sleep):
    trial = sleep.filter(pl.col("Days") < 4).with_columns(
        treated=(pl.col("Subject") % 3 == 0).cast(int), visit=pl.format("day {}", "Days")
    )
    formula = "Reaction ~ 0 + visit + visit:treated"
    table = lw.gls(formula, trial, correlation="unstructured", unit="Subject", time="visit").tidy()
    for day in range(4):
        arms = (trial.filter(Days=day, treated=arm)["Reaction"] for arm in (1, 0))
        test = stats.ttest_ind(*arms)
        found = [table[name][4 + day] for name in ("statistic", "df", "p_value")]
        close(found, [test.statistic, test.df, test.pvalue], 1e-4)


@pytest.mark.parametrize("correlation", ["ar1", "unstructured"])
def test_by_saving_and_pickling(visits, correlation, tmp_path):
    fit = lw.gls(FORMULA, visits, correlation=correlation, **BY_DAY)
    fit.save(tmp_path / "fit.json")
    copies = pl.concat([visits.with_columns(copy=number) for number in (1, 2)]).sort("Days")
    by_copy = lw.gls(FORMULA, copies, correlation=correlation, by="copy", **BY_DAY)
    for other in (lw.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)), by_copy[2]):
        close(other.tidy(), fit.tidy(), 1e-6)
        close(other.aic, fit.aic)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "Days"}, "Days is 0 in more than one row. If the rows are of several series"),
        ({"unit": "Subject", "time": "floor(Days / 2)"}, "more than one row where Subject is 308"),
        ({"unit": "Subject", "time": "sqrt(Days)"}, "not whole numbers of any one step"),
        ({"unit": "Subject", "time": "factor(Days)"}, "do not say how far apart"),
        ({"unit": "Subject", "time": "1 / Days"}, "infinite"),
        ({"unit": "Reaction"}, "No Reaction has two rows"),
        ({"correlation": "unstructured"}, "Give unit="),
        ({"correlation": "unstructured", "unit": "Days"}, "There are 18 times"),
        ({"correlation": "unstructured", "unit": "Subject", "time": "w"}, "more than one row"),
        (
            {"correlation": "unstructured", "subset": "Subject < 311 & Days < 4"} | BY_DAY,
            "too few units",
        ),
        (
            {"correlation": "unstructured", "subset": "Days != Subject %% 2"} | BY_DAY,
            "measured at both 0 and 1",
        ),
    ],
)
def test_refusals(sleep, options, words):
    refused(lambda: lw.gls(FORMULA, sleep, **options), words)
