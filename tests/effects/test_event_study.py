"""`i()`, `sunab()`, `event_study()` and `att()`, against fixest and against each other."""

import datetime as dt
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.matrix import ModelMatrix
from tests.helpers import Pieces, close, refused

ORACLE = Path(__file__).parent.parent / "oracle"
PANEL = pl.read_csv(ORACLE / "staggered.csv", null_values="NA")
CASES = list(map(json.loads, (ORACLE / "events.jsonl").read_text().splitlines()))
FORMULA = "y ~ sunab(cohort, year) + x | unit + year"
BY_UNIT = lw.Cluster("unit", kind="CR1")


def recoded(old, new):
    cohort = pl.when(pl.col("cohort") == old).then(new).otherwise("cohort")
    return PANEL.with_columns(cohort=cohort)


def notes_of(table):
    return " ".join(table.notes)


@pytest.mark.parametrize("errors", ["classical", "clustered"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_against_fixest(case, errors):
    options = {name: case[name] for name in ("weights", "subset", "family") if case[name]}
    options["vcov"] = BY_UNIT if errors == "clustered" else None
    fit = (lw.glm if case["family"] else lw.lm)(case["formula"], PANEL, **options)
    expected, tables = case[errors], {"cells": fit.tidy()}
    if "att" in expected:
        tables |= {"periods": fit.event_study(), "att": fit.att()}
    # fixest gives a cohort of one cluster an error that leaves out that cluster's own.
    has_lone_cluster = "att" in expected and errors == "clustered" and not case["subset"]
    for name, table in tables.items():
        assert table.rows == expected[name]["names"]
        close(table["estimate"], expected[name]["estimate"], 1e-6)
        is_known = np.isfinite(table["std_error"]) | (not has_lone_cluster)
        close(table["std_error"][is_known], np.array(expected[name]["std_error"])[is_known], 1e-5)
    if "att" in expected and not has_lone_cluster:
        close(tables["periods"].pre_test.statistic, expected["pre_test"], 1e-5)


def test_the_joint_test_uses_the_periods_that_have_an_error():
    # The cohort of one unit is then alone at −7 and −6, and absent from −5 to −2.
    rows = PANEL.filter((pl.col("cohort") != 2008) | ~pl.col("year").is_between(2003, 2006))
    study = lw.lm(FORMULA, rows, vcov=BY_UNIT).event_study()
    assert np.isnan(study["std_error"][:2]).all()
    assert study.pre_test.df == 4
    assert "at -5, -4, -3 and -2, are 0" in notes_of(study)
    assert "leaves out -7 and -6" in notes_of(study)
    assert "the cohort 2008 have no standard error" in notes_of(study)

    study = lw.lm(FORMULA, PANEL, subset="cohort > 2007", vcov="HC1").event_study()
    assert study.pre_test is None
    assert "there is no test" in notes_of(study)


def test_the_event_study_of_i_is_its_coefficients():
    fit = lw.lm("y ~ x + i(year, treated, ref = 2004) | unit + year", PANEL, vcov=BY_UNIT)
    study = fit.event_study()
    close(study, fit.tidy()[1:])
    assert study.to_polars()["period"].to_list() == [2001, 2002, 2003, 2005, 2006, 2007, 2008]
    earlier = fit.hypothesis([f"year::{x}:treated = 0" for x in (2001, 2002, 2003)])
    close(study.pre_test.p_value, earlier["p_value"][-1])
    refused(fit.att, "sunab(cohort, period)")


@pytest.mark.parametrize(
    "term",
    [
        "i(year, cohort < 10000, ref = 2004)",
        "i(ref = 2004, var = treated, factor_var = year)",
        "treated:i(year, 2004)",
        "i(day, treated, ref = '2004-01-01')",
    ],
)
def test_spellings_of_one_event_study(term):
    rows = PANEL.with_columns(day=pl.date("year", 1, 1))
    expected = lw.lm("y ~ i(year, treated, ref = 2004) | unit + year", rows).event_study()
    study = lw.lm(f"y ~ {term} | unit + year", rows).event_study()
    close(study, expected)
    close(study.pre_test.statistic, expected.pre_test.statistic)


@pytest.mark.parametrize("never", [-1000, np.inf])
def test_a_code_for_the_never_treated_is_no_baseline(never):
    since = pl.when(treated=1).then(pl.col("year") - pl.col("cohort")).otherwise(float(never))
    formula = f"y ~ i(since, ref = c(-1, {str(never).title()})) | unit + year"
    assert lw.lm(formula, PANEL.with_columns(since=since)).event_study().pre_test.df == 6


def test_i_with_a_factor_and_with_several_terms():
    fit = lw.lm("y ~ i(year, g, keep = 2003)", PANEL)
    assert list(fit.coef)[1:] == [f"year::2003:g::{level}" for level in "abc"]
    fit = lw.lm("y ~ i(year, treated, ref = 2002) + i(year, x, ref = 2002) | unit + year", PANEL)
    refused(fit.event_study, "term=", "i(year, ref = 2002):x")
    close(fit.event_study("i(year, x, ref = 2002)"), fit.tidy()[7:])
    assert len(fit.update("~ . - i(year, x, ref = 2002)").event_study()) == 7
    assert "As in R" not in str(fit.summary())


def test_type_3_tests_do_not_depend_on_the_spelling():
    ours, usual = (lw.lm(f"y ~ {f} * w", PANEL) for f in ("i(g, ref = 'b')", "g"))
    close(ours.anova(type=3), usual.anova(type=3))


@pytest.mark.parametrize("never", [None, 0, 2009, float("inf")])
def test_codes_for_the_never_treated(never, tmp_path):
    lw.lm(FORMULA, recoded(10000, never)).save(tmp_path / "fit.json")
    close(lw.load(tmp_path / "fit.json").event_study(), lw.lm(FORMULA, PANEL).event_study())


def test_ambiguous_cohorts_are_refused_with_a_remedy_that_works():
    expected = lw.lm(FORMULA, PANEL).att()
    from_one = recoded(10000, 2000).with_columns(pl.col("year", "cohort") - 2000)
    refused(lambda: lw.lm(FORMULA, from_one), "ifelse(cohort == 0, NA, cohort)")
    close(
        lw.lm(FORMULA.replace("cohort", "ifelse(cohort == 0, NA, cohort)"), from_one).att(),
        expected,
    )
    for always in (1990, 2001):
        subset = f"is.na(cohort) | cohort != {always}"
        refused(lambda x=always: lw.lm(FORMULA, recoded(2003, x)), "treated throughout", subset)
        assert lw.lm(FORMULA, recoded(2003, always), subset=subset).att()["std_error"] > 0
    refused(lambda: lw.lm(FORMULA, PANEL, subset="treated == 1"), 'subset="year < 2008"')
    biennial = PANEL.with_columns(pl.col("year", "cohort") * 2)
    refused(lambda: lw.lm(FORMULA, biennial), "ref.p = c(-1, -2)")
    close(lw.lm(FORMULA.replace("year)", "year, ref.p = c(-1, -2))"), biennial).att(), expected)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("sunab(cohort, year - cohort)", "calendar period"),
        ("sunab(cohort - 2000, year - cohort)", "calendar period"),
        ("sunab(cohort, day)", "year(day)"),
        ("sunab(cohort)", "lacks its argument period"),
        ("i(year, ref = 1999)", "'1999'"),
        ("i(year, ref = c(2001, 1999))", "no level '1999'"),
        ("i(g, keep = c('a', 'b', 'c'))", "leave it out"),
        ("i(g, keep = 'a', ref = 'a')", "no level of g a column"),
        ("I(i(g, x))", "among the terms"),
    ],
)
def test_bad_calls(right, words):
    rows = PANEL.with_columns(day=dt.date(2020, 1, 1))
    refused(lambda: lw.lm(f"y ~ {right}", rows), words)


def test_a_term_within_an_interaction_is_no_event_study():
    refused(lw.lm("y ~ sunab(cohort, year) * g", PANEL).att, "no further interaction")
    fit = lw.lm("y ~ i(year, ref = 2002) * treated", PANEL)
    close(fit.event_study(), fit.tidy()[-7:])


def test_other_refusals():
    refused(lambda: lw.lm("y ~ i(g)", PANEL, contrasts={"g": "sum"}), "treatment contrasts")
    refused(lw.lm("y ~ i(g, ref = 'a')", PANEL).event_study, "numbers or dates")
    refused(lambda: lw.lm(FORMULA, PANEL).plot_coef(baseline=-2), "ref.p")


def test_an_average_that_needs_an_aliased_cell_is_not_given():
    # The response is missing in the reference period of one cohort.
    lost = (pl.col("cohort") == 2005) & (pl.col("year") == 2004)
    fit = lw.lm(FORMULA, PANEL.with_columns(y=pl.when(~lost).then("y")))
    study = fit.event_study()
    assert np.isnan([study["year::0", "estimate"], fit.att()["ATT", "estimate"]]).all()
    assert np.isfinite(study["year::5", "estimate"])
    assert "aliased" in notes_of(study)


def test_a_cell_of_zero_counts_gives_no_finite_average():
    is_zero = (pl.col("cohort") == 2005) & (pl.col("year") == 2005)
    rows = PANEL.with_columns(count=pl.when(is_zero).then(0).otherwise("count"))
    with pytest.warns(lw.LeastwiseWarning):
        fit = lw.glm("count ~ sunab(cohort, year) | unit + year", rows, family="poisson")
    study = fit.event_study()
    assert not np.isfinite(study["year::0", "estimate"])
    assert np.isfinite(study["year::1", "std_error"])


def test_streams_groups_updates_and_saved_models_agree(tmp_path):
    options = {"weights": "w", "subset": "cohort != 2008", "vcov": BY_UNIT}
    fit = lw.lm(FORMULA, PANEL, **options)
    stream = Pieces(*PANEL.sort("cohort", "year").iter_slices(45))
    streamed = lw.lm(FORMULA, stream, **options)
    stream.locked = True
    fit.save(tmp_path / "fit.json")
    twice = pl.concat([PANEL.with_columns(part=1), PANEL.head(300).with_columns(part=2)])
    others = [
        streamed,
        lw.lm(FORMULA, PANEL.lazy(), **options),
        lw.load(tmp_path / "fit.json"),
        pickle.loads(pickle.dumps(fit)),
        lw.lm(FORMULA, twice, by="part", **options)[1],
        lw.lm(FORMULA.replace("y ~", "cbind(count, y) ~"), PANEL, **options)["y"],
        lw.lm("y ~ x | unit + year", PANEL, **options).update("~ sunab(cohort, year) + ."),
    ]
    for other in others:
        close(other.event_study(), fit.event_study(), 1e-7)
        close(other.att(), fit.att(), 1e-7)

    saved = json.loads((tmp_path / "fit.json").read_text())
    saved["cell_weights"]["sunab(cohort, year)"].pop()
    (tmp_path / "fit.json").write_text(json.dumps(saved))
    refused(lambda: lw.load(tmp_path / "fit.json"), "damaged")


@pytest.mark.parametrize(
    "right",
    ["sunab(cohort, year) + x", "i(year, x, ref = 2004)", "0 + i(year, x > 0, keep = 2003:2006)"],
)
def test_chunks_that_lack_the_reference_or_other_levels(right):
    stream = Pieces(*PANEL.sort("year", "cohort", descending=True).iter_slices(20))
    streamed, whole = (lw.lm(f"y ~ {right}", x, weights="w") for x in (stream, PANEL))
    close(streamed.event_study(), whole.event_study(), 1e-7)


def test_groups_that_share_a_design():
    fits = lw.lm("y ~ i(year, x, ref = 2003)", PANEL, by="g")
    alone = lw.lm("y ~ i(year, x, ref = 2003)", PANEL, subset="g == 'b'")
    close(fits["b"].event_study(), alone.event_study())


def test_predictions_of_new_rows():
    rows = PANEL.drop_nulls()
    fit = lw.lm(FORMULA, rows)
    close(fit.predict(rows.head(3)), np.asarray(fit.fitted())[:3])
    fit = lw.lm("y ~ sunab(cohort, year)", rows)
    close(fit.predict({"cohort": [2012], "year": [2011]}), [fit.coef["(Intercept)"]])
    refused(lambda: fit.predict({"cohort": [2012], "year": [2012]}), "did not see")


def test_a_sunab_model_is_shown_as_an_event_study():
    fit = lw.lm(FORMULA, PANEL)
    assert "event_study()" in str(fit.summary())
    assert "event_study()" in str(lw.compare(fit, fit))
    points = next(x for x in fit.plot_coef().axes[0].lines if len(x.get_xdata()) > 2)
    close(points.get_xdata(), [-7, -6, -5, -4, -3, -2, 0, 1, 2, 3, 4, 5])
    close(points.get_ydata(), fit.event_study()["estimate"])


@pytest.mark.parametrize("term", ["sunab(cohort, year)", "C(k, sum) + i(k, x)"])
def test_large_factors_stay_sparse_beside_absorbed_effects(term, monkeypatch):
    rng = np.random.default_rng(1)
    unit, year = np.divmod(np.arange(1440), 12)
    columns = {"unit": unit, "year": year, "cohort": unit % 12 + 2, "k": rng.integers(0, 40, 1440)}
    columns |= {name: rng.uniform(1, 2, 1440) for name in "xyzw"}
    rows = pl.DataFrame(columns)
    dummies = lw.lm(f"y ~ {term} + z + factor(unit) + factor(year)", rows, weights="w")
    product, most_written = ModelMatrix.product, [0]

    def watched(matrix, *arguments):
        block = product(matrix, *arguments)
        most_written[0] = max(most_written[0], block.size)
        return block

    monkeypatch.setattr(ModelMatrix, "product", watched)
    pieces = Pieces(rows[:0], rows[:700], rows[700:])
    table = lw.lm(f"y ~ {term} + z | unit + year", pieces, weights="w").tidy()
    close(table, dummies.tidy()[1 : len(table) + 1], 1e-7)
    assert most_written[0] <= 128 * len(table)  # only the rows sampled for a shift are written


def test_slopes_leave_the_cells_to_att():
    fit = lw.lm(FORMULA, PANEL)
    slopes = fit.slopes()
    assert slopes.rows == ["x"] and notes_of(slopes).count("Use att()") == 1
    with pytest.raises(lw.LeastwiseError, match="event_study"):
        fit.slopes("sunab(cohort, year)")


def test_a_rejection_by_plain_clustered_errors_comes_with_a_warning(data, tmp_path):
    """The response is pure noise, yet small cohorts make the test reject about 4 times in 10."""
    rows = pl.read_csv(data / "castle.csv", null_values="NA")
    formula, subset = "z ~ sunab(cohort, year) | state + year", "!(cohort %in% c(2006, 2010))"
    rejected = []
    for noise in np.random.default_rng(0).normal(size=(10, len(rows))):
        fit = lw.lm(formula, rows.with_columns(z=noise), subset=subset, vcov=lw.Cluster("state"))
        study = fit.event_study()
        assert ("Do not rely" in notes_of(study)) == (study.pre_test.p_value < 0.05)
        if study.pre_test.p_value < 0.05:
            rejected.append(fit)
    assert len(rejected) >= 2
    rejected[0].save(tmp_path / "model.json")
    assert "Do not rely" in notes_of(lw.load(tmp_path / "model.json").event_study())
