"""Newey-West and Driscoll-Kraay errors by a fit's unit and time."""

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from panel_helpers import PANEL, PANEL_FILE, R

import leastwise as lw

WHEN = {"unit": "firm", "time": "year"}
GAPPY = PANEL.drop_nulls().filter(~pl.col("year").is_in([2004, 2009, 2010]))


def by_definition(rows, lags, within_units, dummies):
    """The errors of the two slopes, from a weight for every pair of rows."""
    firm, year, w = (rows[x].to_numpy() for x in ("firm", "year", "w"))
    rest = firm[:, None] == np.unique(firm) if dummies else np.ones(len(w))
    x = np.column_stack([rows["x"], rows["v"], rest])
    estimator = np.linalg.solve(x.T * w @ x, x.T * w)
    scores = estimator * (rows["y"].to_numpy() - x @ estimator @ rows["y"].to_numpy())
    kernel = np.maximum(1 - np.abs(year[:, None] - year) / (lags + 1), 0)
    if within_units:
        kernel[firm[:, None] != firm] = 0
    return np.sqrt(np.diag(scores @ kernel @ scores.T))[:2]


@pytest.mark.parametrize("kind", [lw.NeweyWest, lw.DriscollKraay])
@pytest.mark.parametrize("lags", [0, 2, 13])
@pytest.mark.parametrize("effects", ["", "| firm"])
def test_pairs_are_weighted_by_their_distance_in_time(kind, lags, effects):
    expected = by_definition(GAPPY, lags, kind is lw.NeweyWest, effects)
    unused = GAPPY[:9].with_columns(w=0.0)  # These repeat their times, but do not count.
    for rows in (GAPPY, Pieces(GAPPY[:50], GAPPY[:0], unused, GAPPY[50:]), GAPPY.lazy().reverse()):
        fit = lw.lm(f"y ~ x + v {effects}", rows, weights="w", **WHEN)
        close(fit.tidy(vcov=kind(lags))["std_error"][-2:], expected)


@pytest.mark.parametrize("case", R["over_time"])
def test_driscoll_kraay_agrees_with_fixest(case):
    fit = lw.lm(case["formula"], PANEL_FILE, weights="w" if case["weighted"] else None, **WHEN)
    table = fit.tidy(vcov=lw.DriscollKraay(case["lags"]))
    close([table[name, "std_error"] for name in case["names"]], case["errors"], 1e-7)
    close([table[name, "p_value"] for name in case["names"]], case["p"], 1e-5)


def test_a_shuffled_series_of_months_agrees_with_sandwich():
    months = pl.date(1990, 1, 1).dt.offset_by(pl.format("{}mo", pl.int_range(pl.len())))
    series = PANEL.sort("firm", "year").with_columns(month=months).sort("z")
    fit = lw.lm("y ~ x", series, time="month")
    for kind in (lw.NeweyWest(3), lw.DriscollKraay(3)):
        close(fit.tidy(vcov=kind)["std_error"], R["newey_west"])


def test_the_default_lags_follow_the_periods_and_few_are_cautioned():
    fit = lw.lm("y ~ x | firm", PANEL, vcov=lw.DriscollKraay(), **WHEN)
    notes = " ".join(fit.summary().notes)
    assert "Driscoll-Kraay (1 lag of year, 14 periods)" in notes and "only 14 periods" in notes
    assert "Newey-West (2 lags of year within firm)" in fit.tidy(vcov=lw.NeweyWest()).notes[0]


def test_driscoll_kraay_reads_the_rows_once():
    rows = Pieces(PANEL[:100], PANEL[100:])
    fit = lw.lm("y ~ x + v | firm", rows, time="year")
    before = rows.passes
    fit.tidy(vcov=lw.DriscollKraay(2))
    assert rows.passes == before + 1


@pytest.mark.parametrize("effects", ["", "| firm"])
def test_what_rests_on_one_period_has_no_error(effects):
    fit = lw.lm(f"y ~ x + I(year == 2005) {effects}", PANEL, **WHEN)
    table = fit.tidy(vcov=lw.DriscollKraay(1))
    assert np.isnan(table["std_error"][-2:]).tolist() == [False, True]
    assert "single period" in " ".join(table.notes)


def test_the_level_is_hidden_by_the_effects_of_periods():
    fit = lw.lm("y ~ x + factor(psu) | year", PANEL, vcov=lw.DriscollKraay(1), **WHEN)
    assert np.isnan(fit.means("psu")["std_error"]).all()
    assert np.isfinite(fit.pairwise("psu")["std_error"]).all()


def test_refusals():
    def tidy(kind, formula="y ~ x", **options):
        return lambda: lw.lm(formula, PANEL, **options).tidy(vcov=kind)

    refused(tidy(lw.DriscollKraay()), "time=")
    refused(tidy(lw.NeweyWest(), "y ~ x | firm"), "time=", "unit=")
    refused(tidy(lw.NeweyWest(), time="year"), "more than one row", "unit=")
    refused(tidy(lw.DriscollKraay(14), **WHEN), "at most 13")
    refused(tidy(lw.NeweyWest(14), **WHEN), "at most 13")
    refused(tidy(lw.DriscollKraay(), subset="year == 2003", **WHEN), "only one value")
    refused(tidy(lw.DriscollKraay(), time="region"), "text")
    refused(lambda: lw.DriscollKraay(-1), "lags")
