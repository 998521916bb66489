"""`fit.test`, against lmtest and car."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused

import leastwise as lw

ORACLE = Path(__file__).parents[1] / "oracle"
TABLE = pl.read_csv(ORACLE / "panel.csv", null_values="NA").drop_nulls()
R = json.loads((ORACLE / "series.json").read_text("utf-8"))["tests"]
FORMULA = "y ~ x + w + g"


def figures(test):
    return [test.statistic, test.p_value]


@pytest.mark.parametrize("data", [TABLE, Pieces(TABLE[:70], TABLE[70:])])
def test_against_r(data):
    fit = lw.lm(FORMULA, data)
    close(figures(fit.test("breusch_godfrey", order=3)), R["godfrey"], 1e-8)
    weighted = fit.update(weights="weight").test("breusch_godfrey", order=2)
    close(figures(weighted), R["weighted_godfrey"], 1e-8)
    close(figures(fit.test("white")), R["white"], 1e-8)
    close(figures(fit.update("~ g * h").test("levene")), R["levene"], 1e-8)
    close(figures(fit.test("levene", by="h")), R["levene_by"], 1e-8)


@pytest.mark.parametrize(
    "fit", [lw.lm(FORMULA, TABLE), lw.glm("I(y > 0) ~ x", TABLE, family="binomial")]
)
def test_the_tests_of_check_are_there_too(fit):
    table = fit.check().tests
    close([figures(fit.test(name)) for name in table.rows], table[["statistic", "p_value"]])


def test_serial_tests_follow_time_in_any_order():
    series = TABLE.with_columns(when=pl.int_range(pl.len()))
    shuffled = lw.lm(FORMULA, series.sort("v"), time="when")
    for name in ("breusch_godfrey", "durbin_watson"):
        close(figures(shuffled.test(name)), figures(lw.lm(FORMULA, series).test(name)), 1e-8)


def test_a_panel_has_its_lags_within_units_and_across_gaps():
    fit = lw.lm(FORMULA, TABLE, unit="firm", time="year")
    rows = TABLE.with_columns(e=fit.residuals())
    earlier = rows.select("firm", year=pl.col("year") + 2, before="e")
    rows = rows.join(earlier, on=["firm", "year"], how="left").fill_null(0)
    want = fit.nobs * lw.lm("e ~ x + w + g + before", rows).r_squared
    close(fit.test("breusch_godfrey").statistic, want, 1e-8)
    assert np.isnan(fit.test("durbin_watson").statistic)


def test_misuse_is_refused():
    fit = lw.lm("y ~ x", TABLE)
    refused(lambda: fit.test("whites"), "white")
    refused(lambda: fit.test("white", order=2), "breusch_godfrey only")
    refused(lambda: fit.test("levene"), "by=")
    refused(lambda: fit.test("sargan"), "instruments")
    refused(lambda: fit.update("~ . | firm").test("breusch_godfrey"), "lw.Cluster")


def test_reset_says_that_it_ignores_robust_errors(mtcars):
    assert "one spread" in str(lw.lm("mpg ~ wt", mtcars, vcov="HC3").test("reset"))
    assert "one spread" not in str(lw.lm("mpg ~ wt", mtcars).test("reset"))
