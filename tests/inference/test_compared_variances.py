"""Mixed models and REML likelihoods in a table of models. The figures are lme4's."""

from pathlib import Path

import polars as pl
import pytest

import leastwise as lw

DATA = Path(__file__).parents[2] / "examples" / "data"
SLEEP = pl.read_csv(DATA / "sleepstudy.csv")
INTERCEPTS = "Reaction ~ Days + (1 | Subject)"


def rows_of(*models, **options):
    table = lw.compare(*models, digits=2, **options)
    cells = zip(*(column for _, column in table.items()), strict=True)
    return dict(zip(table.rows, cells, strict=True)), " ".join(table.notes)


def test_random_effects_have_rows_and_equal_fixed_effects_keep_their_likelihoods():
    models = lw.lmer(INTERCEPTS, SLEEP), lw.lmer("Reaction ~ Days + (Days | Subject)", SLEEP)
    rows, notes = rows_of(*models)
    assert rows["Groups: Subject"] == ("18", "18")
    assert rows["SD of intercepts: Subject"] == ("37.12", "24.74")
    assert rows["SD of Days: Subject"] == ("", "5.92")
    assert rows["Marginal R-squared"] == ("0.28", "0.28")
    assert rows["Conditional R-squared"] == ("0.70", "0.80")
    assert rows["AIC"] == ("1794.5", "1755.6")
    assert "REML" not in notes
    rows, _ = rows_of(*models, statistics=["random_sd"], rename={"Subject": "Driver", "Days": "t"})
    assert list(rows)[-2:] == ["SD of intercepts: Driver", "SD of t: Driver"]


def test_a_reml_likelihood_is_blank_beside_an_ordinary_one():
    ordinary = lw.lm("Reaction ~ Days", SLEEP), lw.lmer(INTERCEPTS, SLEEP, reml=False)
    restricted = lw.lmer(INTERCEPTS, SLEEP), lw.gls("Reaction ~ Days", SLEEP, unit="Subject")
    rows, notes = rows_of(*ordinary, *restricted, statistics=["aic", "log_likelihood"])
    assert rows["AIC"] == ("1906.3", "1802.1", "", "")
    assert rows["Log likelihood"] == ("-950.1", "-897.0", "", "")
    assert "The AIC and log likelihood of (3) and (4) are not shown" in notes


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("Reaction ~ 1 + (1 | Subject)", SLEEP),
        (INTERCEPTS, SLEEP.with_columns(pl.col("Days") * 24)),
    ],
)
def test_reml_likelihoods_of_other_fixed_effects_or_units_are_left_out(formula, data):
    rows, notes = rows_of(lw.lmer(INTERCEPTS, SLEEP), lw.lmer(formula, data))
    assert not {"AIC", "BIC"} & rows.keys()
    assert "between different fixed effects" in notes


def test_lmer_and_gls_share_an_aic_but_not_a_bic():
    rows, notes = rows_of(
        lw.lmer(INTERCEPTS, SLEEP), lw.gls("Reaction ~ Days", SLEEP, unit="Subject")
    )
    assert all(rows["AIC"])
    assert "BIC" not in rows
    assert "The BIC is not shown" in notes


def test_a_grouping_has_one_row_however_it_is_written():
    formulas = "yield ~ (1 | Block/Variety)", "yield ~ (1 | Block) + (1 | Block:Variety)"
    rows, _ = rows_of(*(lw.lmer(x, DATA / "Oats.csv") for x in formulas))
    assert rows["Groups: Variety:Block"] == ("18", "18")
