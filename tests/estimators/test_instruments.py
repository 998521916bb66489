"""Two-stage least squares: R's answers, dense formulas, and where it meets other features."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused

import leastwise as lw
from leastwise.cli import run

ORACLE = Path(__file__).parents[1] / "oracle"
PANEL = pl.read_csv(ORACLE / "panel.csv", null_values="NA")
WHOLE = PANEL.drop_nulls()
R = json.loads((ORACLE / "series.json").read_text("utf-8"))
FORMULA = "y ~ w | x ~ z1 + z2"
KINDS = [None, "HC1", lw.Cluster("firm", kind="CR1")]


@pytest.mark.parametrize("case", R["ivreg"], ids=lambda case: case["formula"])
def test_against_ivreg(case):
    summary = (fit := lw.ivreg(case["formula"], PANEL)).summary()
    close(summary.coefficients, case["coef"], 1e-7)
    close(
        [fit.sigma, fit.r_squared, fit.adj_r_squared, summary.f_test.statistic],
        case["figures"],
        1e-8,
    )
    # Without an intercept R centres Sargan's R², which then is not chi-squared.
    rows = slice(None, None if fit.formula.intercept else -1)
    close(summary.diagnostics[rows], case["diagnostics"][rows], 1e-6)


@pytest.mark.parametrize(
    "formula",
    ["y ~ x + w | z1 + z2 + w", "y ~ x + w | . - x + z1 + z2", "y ~ w | x | z1 + z2", FORMULA],
)
def test_every_spelling_is_one_model(formula):
    fit, want = lw.ivreg(formula, PANEL), lw.lm(FORMULA, PANEL)
    assert (
        str(fit.summary()) == str(want.summary()) == str(lw.lm(str(fit.formula), PANEL).summary())
    )


def test_it_takes_the_passes_of_lm():
    for effects in ("", "| firm + year"):
        ours, plain = Pieces(WHOLE[:100], WHOLE[100:]), Pieces(WHOLE[:100], WHOLE[100:])
        streamed = lw.lm(f"y ~ w {effects} | x ~ z1 + z2", ours).tidy()
        lw.lm(f"y ~ w + x + z1 + z2 {effects}", plain).tidy()
        assert ours.passes == plain.passes
        close(streamed, lw.lm(f"y ~ w {effects} | x ~ z1 + z2", WHOLE).tidy(), 1e-8)


@pytest.mark.parametrize("kind", [None, "HC1", "HC3", lw.Cluster("firm", kind="CR2")])
def test_absorbed_effects_equal_dummies(kind):
    options = {"weights": "weight", "vcov": kind}
    absorbed = lw.lm("y ~ w + offset(v) | firm | x ~ z1 + z2", PANEL, **options)
    dummies = lw.lm("y ~ w + factor(firm) + offset(v) | x ~ z1 + z2", PANEL, **options)
    close(absorbed.tidy(), dummies.tidy()[1:3], 1e-7)
    close(absorbed.predict(PANEL), dummies.predict(PANEL), 1e-8)
    close(absorbed.residuals(), dummies.residuals(), 1e-7)
    close(absorbed.r_squared, dummies.r_squared)
    close(absorbed.summary().diagnostics[:2], dummies.summary().diagnostics[:2], 1e-7)
    close(*(x.confint(method="anderson_rubin") for x in (absorbed, dummies)), 1e-7)


def test_large_means_and_units_cost_no_digits():
    moved = WHOLE.with_columns(pl.col("z1") + 1e7, pl.col("x") * 1e-6 + 1, pl.col("y") + 1e6)
    got, want = (lw.lm(FORMULA, table, vcov="HC1").tidy() for table in (moved, WHOLE))
    close(got["statistic"][1:], want["statistic"][1:], 1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("instruments", ["z1", "z1 + z2", "t", "t + u", "z3"])
def test_the_anderson_rubin_set_is_where_the_instruments_explain_nothing(kind, instruments):
    fit = lw.lm(f"y ~ w | x ~ {instruments}", WHOLE, vcov=kind)
    pieces = np.asarray(fit.confint(0.9, method="anderson_rubin"))

    def p_value(beta):
        reduced = lw.lm(f"I(y - {beta} * x) ~ w + {instruments}", WHOLE, vcov=kind)
        return reduced.hypothesis(instruments.split(" + ")).p_value

    for end in pieces[np.isfinite(pieces)]:
        close(p_value(end), 0.1, 1e-6)
    for beta in (-1e4, -5, 0, 1, 3, 1e4):
        assert ((pieces[:, 0] < beta) & (beta < pieces[:, 1])).any() == (p_value(beta) > 0.1)


def test_a_summary_gives_that_set_only_for_weak_instruments(tmp_path):
    assert "Anderson" not in str(lw.lm(FORMULA, PANEL).summary())
    for kind in KINDS:
        weak = lw.lm("y ~ w | x ~ t", PANEL, vcov=kind)
        assert "Anderson–Rubin set" in " ".join(weak.summary().notes)
        weak.save(tmp_path / "model.json")
        for twin in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(weak))):
            assert str(twin.summary()) == str(weak.summary())


def test_the_bootstrap_refits_both_stages():
    rng, draws = np.random.default_rng(3), []
    for _ in range(20):
        draws.append(
            np.asarray(lw.lm(FORMULA, WHOLE[rng.integers(len(WHOLE), size=len(WHOLE))]).coef)
        )
    resampled = lw.lm(FORMULA, WHOLE).tidy(vcov=lw.Bootstrap(20, seed=3))
    close(resampled["std_error"], np.std(draws, axis=0, ddof=1), 1e-7)


def test_the_first_stage_is_a_model_of_the_same_rows():
    stages = lw.lm("y ~ w | g + x ~ z1 + z2 + h", PANEL, vcov="HC1").first_stage()
    rows = PANEL.drop_nulls(["y", "x"])
    assert list(stages) == ["gyes", "x"]
    want = lw.lm("I(g == 'yes') ~ w + z1 + z2 + h", rows, vcov="HC1")
    close(stages["gyes"].tidy(), want.tidy(), 1e-8)


def test_a_test_between_models_is_that_of_their_coefficients():
    large = lw.lm("y ~ w + v + g | x ~ z1 + z2", WHOLE)
    table = lw.anova(large.update("~ . - v - g"), large)
    close(table["statistic"][1], large.hypothesis("v", "g").statistic, 1e-8)


def test_update_changes_each_part():
    fit = lw.lm(FORMULA, WHOLE)
    assert str(fit.update("~ . + v").formula) == "y ~ w + v | x ~ z1 + z2"
    assert (
        str(fit.update("~ . | firm | . + p ~ . + z3").formula)
        == "y ~ w | firm | x + p ~ z1 + z2 + z3"
    )
    plain = fit.update("~ . - x")
    assert type(plain) is lw.LinearModel and str(plain) == str(lw.lm("y ~ w", WHOLE))
    assert str(plain.update("~ . | x ~ z1 + z2").summary()) == str(fit.summary())
    refused(lambda: fit.update("~ . | z3"), "~ . | . ~ z3")


def test_new_rows_need_no_instruments():
    fit, new = lw.lm(FORMULA, WHOLE, by="g"), {"x": 2, "w": 1, "g": "no"}
    close(fit.predict(new), [np.asarray(fit["no"].coef) @ [1, 2, 1]])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ w | x + p ~ z1", ["too few instruments", "x and p", "z1"]),
        ("y ~ w | x ~ w", ["no instrument for x"]),
        ("y ~ w | x ~ I(2 * w)", ["cannot identify", "x"]),
        ("y ~ w | firm | x ~ I(firm^2)", ["cannot identify", "absorbed"]),
        ("y ~ w | x + p ~ z1 + I(-z1)", ["cannot identify", "x and p"]),
        ("y ~ w + I(x^2) | x ~ z1", ["I(x^2)", "endogenous"]),
        ("y ~ x | x ~ z1", ["both before the | and endogenous"]),
        ("y ~ w | x ~ x + z1", ["its own instrument"]),
        ("y ~ w ~ z1", ["second only for instruments"]),
        ("y ~ x + w | z1 + w", ["lw.ivreg"]),
    ],
)
def test_what_is_not_identified_is_refused(formula, words):
    refused(lambda: lw.lm(formula, PANEL), *words)


def test_other_estimators_take_no_instruments():
    refused(lambda: lw.rlm(FORMULA, PANEL), "rlm takes no instruments")
    refused(lambda: lw.ivreg("y ~ x | x + z1", PANEL), "No predictor is endogenous")


def test_the_command_line_takes_both_spellings(capsys):
    path, printed = str(ORACLE / "panel.csv"), []
    for arguments in ([FORMULA, path], ["y ~ x + w | z1 + z2 + w", path, "--estimator=ivreg"]):
        assert not run(["fit", *arguments])
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] and "Wu-Hausman" in printed[0]
