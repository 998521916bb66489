"""Tables, pages, plots and messages say only what is true of the model."""

import html
import re

import numpy as np
import polars as pl
import pytest
from helpers import close, refused

import leastwise as lw


@pytest.fixture(scope="module")
def panel():
    firm, year = np.divmod(np.arange(48), 4)
    x, z, y = np.random.default_rng(0).normal(size=(3, 48))
    return pl.DataFrame({"firm": firm, "year": year, "treat": firm % 2, "x": x, "z": z, "y": y})


def test_compare_knows_effects_however_they_are_written(panel):
    fits = [lw.lm(f"y ~ {x}", panel) for x in ("x:z | firm + year", "z:x + factor(year) | firm")]
    table = lw.compare(*fits, indicate={"Years": "year"}, rename={"z:x": "Product"})
    assert table.rows[:5] == ["Product", "", "Years", "firm effects", "year effects"]
    assert list(table["(1)"][:5]) == list(table["(2)"][:5])
    assert lw.compare(*fits, keep="z:x").rows[:3] == ["x:z", "", "firm effects"]


def test_the_reports_equation_gives_the_predictions(panel, tmp_path):
    rows = panel.with_columns(t=2000 + 10 * pl.col("x"), y=pl.col("x") ** 2 * 14 + pl.col("y") / 9)
    fit = lw.lm("y ~ t + I(t^2)", rows)
    fit.report(tmp_path / "report.html")
    page = html.unescape(re.sub("<[^>]+>", " ", (tmp_path / "report.html").read_text("utf-8")))
    shown = re.findall(r"\d[\d.]*", page[page.index("≈") :].replace(",", ""))[:3]
    predicted = np.sign(np.asarray(fit.coef)) * np.array(shown, float) @ [1, 2005, 2005**2]
    close(predicted, fit.predict({"t": 2005})[0], atol=fit.sigma / 50)


def test_an_event_study_names_the_periods_that_it_cannot_estimate(panel):
    rows = panel.filter((pl.col("year") < 3) | (pl.col("treat") == 0))
    figure = lw.lm("y ~ treat:factor(year) | firm + year", rows).plot_coef(baseline=0)
    assert "cannot estimate the effect at year = 3" in " ".join(
        x.get_text() for x in figure.texts
    ).replace("\n", " ")
    assert figure.axes[0].get_xlim()[1] >= 3


@pytest.mark.parametrize(
    "right",
    ["x + year | z + year", "x + factor(year) | z + factor(year)", "x * year | z * year"],
)
def test_instruments_are_not_taken_for_effects(panel, right):
    refused(lambda: lw.lm(f"y ~ {right}", panel), "year", "instrument")


def test_the_main_effect_of_an_interaction_may_be_absorbed(panel):
    assert lw.lm("y ~ treat * factor(year) | firm + year", panel).rank == 3


def test_no_message_leads_to_another_model(panel):
    refused(lambda: lw.lm("y ~ x + Error(firm)", panel), 'lw.lmer("y ~ x + (1 | firm)"')


def test_a_refusal_gives_the_true_cause(panel, tmp_path):
    for fit in (lw.rlm, lw.gls):
        refused(lambda fit=fit: fit("I(2 * x) ~ x", panel), "exact")
    lw.lm("y ~ x | firm + year", panel).save(tmp_path / "model.json")
    refused(lw.load(tmp_path / "model.json").influence, "saved model")


def test_cross_validation_refuses_a_predictor_that_has_seen_every_response(panel):
    leaky = "y ~ x + as.numeric(reorder(factor(firm), y))"
    refused(lw.lm(leaky, panel).cross_validate, "reorder")
    refused(lambda: lw.lasso(leaky, panel), "reorder")
    honest, reordered = (lw.lm(f"y ~ {x}", panel) for x in ("factor(firm)", "reorder(firm, y)"))
    close(reordered.cross_validate().rmse, honest.cross_validate().rmse)


def test_the_repr_of_a_formula_holds_no_control_character():
    fit = lw.lm("y ~ .", {"y": [1, 3, 2], "a\x1b[2J": [1, 2, 4]})
    assert "\x1b" not in repr(fit.formula)
