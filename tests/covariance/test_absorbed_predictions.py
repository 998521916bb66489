"""The errors of predictions with absorbed effects are those of the model with dummies."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import close, refused
from panel_helpers import PANEL

import leastwise as lw

# These pair firms with years in which they have no row, and include missing predictors.
NEW = PANEL.with_columns(pl.col("year").reverse(), pl.col("x") / 2)


@pytest.mark.parametrize("effects", [["firm"], ["year", "firm"], ["firm", "year", "event"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_intervals_equal_those_of_the_model_with_dummies(effects, weights):
    absorbed = lw.lm(f"y ~ x + v | {' + '.join(effects)}", PANEL, weights=weights)
    dummies = absorbed.update(f"y ~ x + v + {' + '.join(f'factor({x})' for x in effects)} | 0")
    for new in (None, NEW.lazy()):
        for options in (
            {"interval": "confidence", "se": True},
            {"interval": "confidence", "simultaneous": True},
            {"interval": "prediction"},
        ):
            close(absorbed.predict(new, **options), dummies.predict(new, **options), 1e-7)


def test_so_do_those_of_a_count_and_of_instruments():
    counts = [f"round(w / 20) ~ x {x}" for x in ("| firm + year", "+ factor(firm) + factor(year)")]
    fits = [lw.glm(formula, PANEL, family="poisson") for formula in counts]
    close(*(fit.predict(NEW, "confidence") for fit in fits), 1e-5)
    fits = [lw.lm(f"y ~ v {x} | x ~ z", PANEL) for x in ("| firm", "+ factor(firm)")]
    close(*(fit.predict(NEW, "confidence") for fit in fits), 1e-7)


def test_a_row_that_cannot_be_predicted_has_no_error():
    fit = pickle.loads(pickle.dumps(lw.lm("y ~ x + psu | firm", PANEL)))
    new = {"x": [0, 0, 0], "firm": [99, 1, 1], "psu": [1, 1, 2]}
    with pytest.warns(lw.LeastwiseWarning, match="NaN for 2 rows"):
        found = fit.predict(new, se=True)["se_fit"]
    expected = lw.lm("y ~ x + factor(firm)", PANEL).predict({"x": [0], "firm": [1]}, se=True)
    close(found, [np.nan, expected["se_fit"][0], np.nan])


def test_robust_errors_and_saved_models_are_refused(tmp_path):
    fit = lw.lm("y ~ x | firm", PANEL)
    refused(lambda: fit.predict(NEW, "confidence", vcov="HC1"), 'vcov="classical"')
    fit.save(tmp_path / "model.json")
    refused(lambda: lw.load(tmp_path / "model.json").predict(NEW, se=True), "saved model")
