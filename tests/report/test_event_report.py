"""The report of an event study gives the averages that the model was fitted for."""

import numpy as np
import pytest

import leastwise as lw

TERMS = "sunab(cohort, year) | state + year"


@pytest.fixture
def castle(data):
    return data / "castle.csv"


def test_the_cells_give_way_to_their_averages(castle, text_of):
    fit = lw.lm(f"homicide ~ {TERMS}", castle, weights="year - 1990")
    text = text_of(fit).partition("The summary")[0]
    assert "cohort::" not in text and "against cohort" not in text
    assert "average effect at each time since treatment" in text
    average = fit.att()["estimate"][0]
    assert f"{abs(average):.3g} {_side(average)} on average over the treated rows" in text
    study = fit.event_study()
    for period, effect in zip(study["period"], study["estimate"], strict=True):
        assert f"{abs(effect):.3g} {_side(effect)} where year since treatment is {period:g}" in text
    assert f"F = {study.pre_test.statistic:.4g}" in text


def _side(effect):
    return "lower" if effect < 0 else "higher"


def test_under_a_log_link_the_average_is_a_ratio(castle, words_of):
    fit = lw.glm(f"homicide ~ {TERMS}", castle, family="quasipoisson")
    text = words_of(fit).partition("The summary")[0]
    assert f"{np.exp(fit.att()['estimate'][0]):.3g} times as large on average over" in text
    assert "No average is shown" not in text


def test_a_cohort_of_one_cluster_is_named(castle, words_of):
    text = words_of(lw.lm(f"homicide ~ {TERMS}", castle, vcov=lw.Cluster("state")))
    assert "over the treated rows (no interval" in text
    assert "cohorts 2006 and 2010 have no standard error" in text


@pytest.mark.parametrize("drift", [0, 1])
def test_an_earlier_trend_casts_doubt(drift, words_of):
    unit, year = np.divmod(np.arange(30 * 30), 30)
    cohort = np.where(unit < 15, 15.0 + unit % 2, np.nan)
    y = np.random.default_rng(1).normal(size=len(unit)) + drift * np.where(unit < 15, year, 0)
    rows = {"y": y, "cohort": cohort, "year": year, "state": unit}
    text = words_of(lw.lm(f"y ~ {TERMS}", rows))
    assert ("Here they do" in text) == bool(drift)
    for kind in ("CR1", "CR2") if drift else ():
        fit = lw.lm(f"y ~ {TERMS}", rows, subset="year > 11", vcov=lw.Cluster("state", kind=kind))
        clustered = words_of(fit)
        assert ("Here they do" in clustered) == (kind == "CR2")
        assert ("Do not rely" in clustered) == (kind == "CR1")
    assert text.count("where year since treatment is") == 20 and "are in event_study()" in text


def test_one_date_of_treatment_is_drawn_along_time(castle, text_of):
    term = "i(year, !is.na(cohort), ref = 2006)"
    text = text_of(lw.lm(f"homicide ~ {term} | state + year", castle))
    assert "The effect in each period" in text and "against cohort" not in text
    assert text.count("The change in homicide for") == 1
    assert text.count("than when it is 2006") == 10


def test_an_average_with_no_estimate_is_explained(castle, words_of):
    text = words_of(lw.lm(f"homicide ~ post + {TERMS}", castle))
    assert "average effect has no estimate" in text and "over the treated rows" not in text
