"""Errors by a survey's design, and slopes that are averaged with its weights."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from panel_helpers import PANEL, PANEL_FILE, R

import leastwise as lw

DESIGN = lw.Survey(strata="region", cluster="psu")


def fitted(rows=PANEL, formula="y ~ x + v", vcov=DESIGN, **options):
    return lw.lm(formula, rows, weights="w", vcov=vcov, **options)


@pytest.mark.parametrize("case", R["surveys"])
def test_errors_and_tests_agree_with_svyglm(case):
    kind = lw.Survey(strata=case["strata"], cluster=case["cluster"])
    options = {"weights": "w", "subset": case["subset"], "vcov": kind}
    if case["model"] == "glm":
        fit = lw.glm("event ~ x + v", PANEL, family="quasibinomial", **options)
    elif case["model"] == "ivreg":
        fit = lw.ivreg("y ~ x | z", PANEL_FILE, **options)
    else:
        fit = lw.lm("y ~ x + v", Pieces(PANEL[:7], PANEL[:0], PANEL[7:]), **options)
    close(fit.tidy()["std_error"], case["errors"], 1e-6)
    if case["p"]:
        close(fit.tidy()["p_value"], case["p"], 1e-5)


def test_groups_missing_values_and_zero_weights_keep_the_whole_design():
    rows = PANEL.with_columns(is_late=pl.col("firm") > 9)
    expected = fitted(rows, subset="is_late").tidy()
    close(fitted(rows.lazy(), by="is_late")[True].tidy(), expected)
    close(fitted(rows.with_columns(y=pl.when("is_late").then("y"))).tidy(), expected)
    close(fitted(rows.with_columns(w=pl.when("is_late").then("w").otherwise(0))).tidy(), expected)
    assert fitted(rows.filter("is_late")).tidy()["x", "std_error"] != expected["x", "std_error"]


def test_arrays_and_absorbed_effects_give_the_same_answers():
    by_position = lw.Survey(strata=PANEL["region"], cluster=PANEL["firm"].to_numpy())
    close(fitted(vcov=by_position).tidy(), fitted().tidy())
    with_dummies = np.asarray(fitted(formula="y ~ x + factor(year)").tidy())[1:2]
    close(fitted(formula="y ~ x | year").tidy(), with_dummies)


def test_a_stratum_with_one_unit_is_named_if_the_fit_uses_it():
    rows = PANEL.filter((pl.col("region") != "east") | (pl.col("psu") == 2))
    refused(lambda: fitted(rows), "Stratum east has only one sampling unit")
    assert np.isfinite(fitted(rows, subset='region != "east"').tidy()).all()


def test_what_rests_on_one_unit_has_no_error_but_a_stratum_has():
    table = fitted(formula='y ~ x + I(firm == 3) + I(region == "north")').tidy()
    assert np.isnan(table["std_error"][1:]).tolist() == [False, True, False]


def test_too_many_coefficients_leave_errors_but_no_tests():
    fit = fitted(formula="y ~ factor(year)", vcov=lw.Survey(cluster="psu"))
    assert np.isfinite(fit.tidy()["std_error"]).all() and np.isnan(fit.tidy()["p_value"]).all()
    assert "too few units" in " ".join(fit.summary().notes)


def test_a_pickle_of_a_subset_keeps_its_errors_and_not_the_design():
    fit = fitted(subset='region != "east" & firm > 2', vcov=lw.Survey(strata="psu", cluster="firm"))
    again = pickle.loads(pickle.dumps(fit))
    close(again.slopes(), fit.slopes())
    refused(lambda: again.update("~ x"), "whole design")


def test_refusals():
    refused(lambda: fitted(vcov=lw.Survey(cluster="psu + firm")), "only the first")
    refused(lambda: fitted(vcov=lw.Survey(strata="regoin")), "region")
    refused(lambda: fitted(formula="y ~ x", vcov=lw.Survey(cluster="v")), "v is missing")
    refused(lambda: fitted(subset="firm == 1"), "one sampling unit")
    refused(lambda: lw.Survey(strata=3), "strata")


@pytest.mark.parametrize("family", ["gaussian", "quasibinomial"])
def test_weighted_slopes_are_those_of_repeated_rows(family):
    rows = PANEL.with_columns(times=pl.col("firm") % 3)
    repeated = rows[np.repeat(np.arange(rows.height), rows["times"])].drop_nulls()
    fit = lw.glm("event ~ x * v", rows, family=family, weights="w")
    up, down = (fit.predict(repeated.with_columns(pl.col("x") + h)) for h in (1e-5, -1e-5))
    for weights in ("times", rows["times"].to_numpy()):
        close(fit.slopes("x", weights=weights)["estimate"], [np.mean(up - down) / 2e-5], 1e-6)


def test_weighted_slopes_have_the_error_of_their_combination():
    fit, rows = fitted(formula="y ~ x * v"), PANEL.drop_nulls()
    mean = np.average(rows["v"], weights=rows["w"])
    table = fit.slopes("x", weights="w")
    close(table, fit.estimate(f"x + {mean} * `x:v`"), 1e-7)
    assert "The average is weighted by w." in table.notes
    refused(lambda: fit.slopes(weights="-w"), "negative")
    refused(lambda: fit.slopes(weights="0 * w"), "0 in every row")
    refused(lambda: fitted(formula="y ~ x").slopes(weights="abs(v)"), "missing")
