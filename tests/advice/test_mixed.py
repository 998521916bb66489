"""What `check` finds in mixed models and repeated measures, and whether its offers run."""

import pickle
import re

import numpy as np
import polars as pl
import pytest
from helpers import as_if_alone

import leastwise as lw
from leastwise.advice.mixed import whole_groups
from leastwise.advice.mixed.rows import Rows
from leastwise.fitting import sample
from leastwise.support.display.number_formats import in_prose


def drawn(groups=60, times=8):
    """A shuffled table with a sound response `y`, and others that each have one fault."""
    rng = np.random.default_rng(1)
    size = groups * times
    g, t = np.divmod(np.arange(size), times)
    effects, slopes, centres = rng.normal(size=(3, groups))
    x, errors = centres[g] + rng.normal(size=size), rng.normal(size=size)
    series = errors.reshape(groups, times).copy()
    for time in range(1, times):
        series[:, time] = 0.75 * series[:, time - 1] + 0.66 * series[:, time]
    mean = 20 + t / 2 + x
    y = mean + effects[g] + errors
    columns = {
        "g": g,
        "t": t,
        "x": x,
        "site": g // 4,
        "item": rng.integers(12, size=size),
        "arm": np.array(["a", "b"])[g % 2],
        "dose": np.array(["low", "mid", "high"])[np.arange(size) % 3],
        "w": rng.uniform(0.8, 1.25, size),
        "y": y,
        "sloped": y + 0.4 * slopes[g] * t,
        "cells": y + rng.normal(size=3 * groups)[3 * g + np.arange(size) % 3],
        "bent": y + 0.3 * x**2,
        "by_arm": y + 0.4 * t * (g % 2),
        "amount": np.exp(y / 5),
        "wild": np.where(np.arange(size) == 7, y + 9, y),
        "apart": np.where(g == 5, y + 8, y),
        "contextual": mean + effects[g] / 2 + 1.2 * centres[g] + errors,
        "skewed_effects": mean + 3 * effects[g] ** 2 + errors,
        "serial": mean + series.ravel(),
        "lasting": y + 0.5 * effects[g],
        "ungrouped": mean + errors - errors.reshape(groups, times).mean(axis=1)[g],
    }
    return pl.DataFrame(columns)[rng.permutation(size)]


DATA = drawn()


def model(response, data=DATA, random="(1 | g)", **options):
    return lw.lmer(f"{response} ~ t + x + arm + dose + {random}", data, **options)


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def followed(offer, fit, data=DATA):
    """The model that an offer gives, when it is run as it is printed."""
    return (
        fit.update(str(offer)) if offer.is_formula else eval(str(offer), {"lw": lw, "data": data})
    )


@pytest.mark.parametrize(
    "random", ["(1 | g)", "(t | g)", "(t || g)", "(1 | site/g)", "(1 | g) + (1 | item)"]
)
def test_a_sound_model_has_no_problem(random):
    assert kinds(model("y", random=random)) == []


@pytest.mark.parametrize("options", [{}, {"weights": "w", "subset": "g != 3", "reml": False}])
@pytest.mark.parametrize(
    ("response", "kind", "words"),
    [
        ("sloped", "random_slope", "(t | g)"),
        ("cells", "random_slope", "(1 | g:dose)"),
        ("bent", "nonlinearity", "I(x^2)"),
        ("contextual", "group_means", '~ t + x + dose | g", data'),
        ("serial", "autocorrelation", 'unit="g", time="t"'),
    ],
)
def test_a_fault_is_named_and_its_offer_cures_it(response, kind, words, options):
    fit = model(response, **options)
    (finding,) = (x for x in fit.check().findings if x.kind == kind)
    assert words in str(finding.offers[0])
    cured = followed(finding.offers[0], fit)
    assert cured.nobs == fit.nobs
    assert kind not in kinds(cured)


def test_a_model_may_have_no_fixed_effect():
    assert lw.lmer("I(y - 22) ~ 0 + (1 | g)", DATA).check().was_checked


def test_the_offers_for_an_interaction_with_time_include_it():
    assert any("t:arm" in x.remedy for x in model("by_arm").check().findings)


def test_a_log_is_offered_where_it_cures():
    offers = [each for x in model("amount").check().findings for each in x.formulas]
    assert any(offer.startswith("log(amount) ~") for offer in offers)


def test_the_slope_s_figures_are_those_of_the_offer():
    fit = model("sloped")
    (finding,) = fit.check().findings
    after = fit.update(finding.formulas[0])
    errors = [in_prose(x.tidy()["t", "std_error"]) for x in (fit, after)]
    assert "from {} to {}".format(*errors) in finding.remedy


def test_the_two_slopes_are_those_of_a_model_with_the_group_means():
    (finding,) = model("contextual").check().findings
    within, between = map(float, re.findall(r"(?:is|and) (\d\.\d+)", finding.message)[:2])
    data = DATA.with_columns(means=pl.col("x").mean().over("g"))
    coef = model("contextual", data, "means + (1 | g)").coef
    assert (within, between) == pytest.approx((coef["x"], coef["x"] + coef["means"]), abs=0.03)


def test_the_projection_agrees_with_dense_algebra():
    fit = model("sloped", DATA.filter(pl.col("g") < 15), "(t | g)", weights="w")
    rows = Rows(sample.Sample(fit._data))
    (grouping,) = rows.groupings
    z = rows.matrix.weighted(np.array([np.ones(rows.size), rows.chunk.columns["t"]]))
    is_same = np.equal.outer(grouping.ids.codes, grouping.ids.codes)
    shared = np.where(is_same, z.T @ grouping.effects.covariance @ z, 0) / rows.fit.scale**2
    inverse, x = np.linalg.inv(np.eye(rows.size) + shared), rows.q.T
    p = inverse - inverse @ x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)
    assert rows.conditional.visible == pytest.approx(p.diagonal())
    assert rows.conditional.residuals == pytest.approx(rows.weighted_residuals, abs=1e-7)
    assert rows.projection.variance == pytest.approx(rows.fit.scale**2)


def test_outlying_rows_and_groups_are_named():
    (finding,) = model("wild").check().findings
    assert finding.rows == [str(1 + (DATA["wild"] != DATA["y"]).arg_max())]
    (finding,) = model("apart").check().findings
    assert finding.kind == "outlying_group"
    assert "Without g 5," in finding.message


def test_a_group_that_moves_a_coefficient_is_a_remark():
    far = pl.when(pl.col("g") == 5).then(20).otherwise(pl.col("g") % 3)
    data = DATA.with_columns(size=far, y=pl.col("y") + far**2 / 60)
    remarks = lw.lmer("y ~ t + x + size + (1 | g)", data).check().remarks
    assert any(x.kind == "influential_group" and "Without g 5," in x.message for x in remarks)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("skewed_effects ~ t + x + (1 | g)", "non_normal_effects"),
        ("y ~ t + x + (1 | g) + (1 | dose)", "few_levels"),
        ("ungrouped ~ t + x + (1 | g)", "singular_fit"),
        ("ungrouped ~ t + x + (t | g)", "singular_fit"),
    ],
)
def test_remarks_about_groups(formula, kind):
    fit = lw.lmer(formula, DATA)
    check = fit.check()
    (remark,) = (x for x in check.remarks if x.kind == kind)
    assert remark.message in check.notes
    if kind == "singular_fit":
        assert followed(remark.offers[0], fit).nobs == fit.nobs


def test_units_missing_values_and_the_source_change_nothing():
    gaps = DATA.with_columns(pl.when(pl.col("item") != 0).then("sloped"))
    expected = str(model("sloped", gaps).check())
    assert "[random_slope]" in expected
    assert str(model("sloped", gaps.lazy()).check()) == expected
    assert as_if_alone(pickle.loads(pickle.dumps(model("sloped", gaps))).check()) == expected
    assert kinds(model("sloped", gaps.with_columns(t=1e3 * pl.col("t") + 1e7))) == ["random_slope"]


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | site/g)"])
def test_large_data_is_sampled_by_whole_groups(monkeypatch, random):
    monkeypatch.setattr(sample, "MOST_ROWS", 4000)
    fit = model("sloped", drawn(groups=2000).lazy(), random)
    rows = whole_groups.rows_to_examine(sample.Sample(fit._data))
    assert 3000 < rows.size < 5000
    assert set(np.bincount(rows.groupings[0].ids.codes)) == {8}
    check = fit.check()
    assert [x.kind for x in check.findings] == ["random_slope"]
    assert any(f"{rows.size:,} of the 16,000 rows" in note for note in check.notes)


def test_a_crossed_grouping_is_thinned(monkeypatch):
    monkeypatch.setattr(whole_groups, "_MOST_CROSSED", 7)
    fit = model("y", random="(1 | g) + (1 | item)")
    assert whole_groups.rows_to_examine(sample.Sample(fit._data)).groupings[1].ids.count < 12


def test_gls_is_checked_by_unit_and_time_in_any_order():
    def checked(response, data=DATA, **options):
        return lw.gls(f"{response} ~ t + x", data, unit="g", time="t", **options).check()

    assert checked("serial").findings == []
    (finding,) = checked("lasting").findings
    assert finding.kind == "autocorrelation"
    assert checked("lasting", DATA.sort("g", "t")).findings[0].message == finding.message
    free = checked("lasting", correlation="unstructured")
    assert free.findings == []
    assert any("every pair of times" in note for note in free.notes)


def test_gls_is_sampled_by_whole_units(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 4000)
    data = drawn(groups=2000)
    for response, expected in (("serial", []), ("lasting", ["autocorrelation"])):
        assert kinds(lw.gls(f"{response} ~ t + x", data, unit="g", time="t")) == expected


def test_one_series_is_checked_in_order_of_time():
    rng = np.random.default_rng(0)
    y = np.sin(np.arange(400) / 2) + rng.normal(size=400) / 10
    data = pl.DataFrame({"t": range(400), "x": rng.normal(size=400), "y": y})
    tables = (data, data[rng.permutation(400)])
    in_order, shuffled = (lw.gls("y ~ x", each, time="t").check() for each in tables)
    assert shuffled.findings[-1].kind == "autocorrelation"
    assert shuffled.findings[-1].message == in_order.findings[-1].message


@pytest.mark.parametrize("options", [{}, {"subset": "x > -0.5"}, {"by": "half"}])
def test_the_gls_offer_for_lm_has_the_rho_of_its_call(options):
    rng = np.random.default_rng(0)
    errors = np.convolve(rng.normal(size=630), 0.8 ** np.arange(31), "valid")
    x, half = rng.normal(size=600), rng.integers(2, size=600)
    y = np.where(rng.random(600) < 0.2, np.nan, x + errors)
    data = pl.DataFrame({"x": x, "y": y, "half": half})

    def first(models):
        return next(iter(models.values())) if "by" in options else models

    fit = first(lw.lm("y ~ x", data, **options))
    (offer,) = fit.check().findings[0].offers
    rho = first(followed(offer, fit, data)).glance()["rho"][0]
    assert f"rho is {rho:.2f}," in offer.gain
