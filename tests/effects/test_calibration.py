"""Reading an unknown off a fitted curve."""

import warnings

import numpy as np
import polars as pl
import pytest
from helpers import close, oracle_table, refused, stored_results

import leastwise as lw
from scripts.contract import fitted

R = stored_results("calibration")
STANDARDS = pl.DataFrame(stored_results("standards"))
LINE = lw.lm("signal ~ conc", STANDARDS)
ANSWER = ["estimate", "conf_low", "conf_high"]


@pytest.mark.parametrize(
    ("name", "formula", "weights", "y", "options"),
    [
        ("line", "signal ~ conc", None, 25, {}),
        ("beyond", "signal ~ conc", None, 90, {}),
        ("three", "signal ~ conc", None, 25, {"weights": 3}),
        ("mean", "signal ~ conc", None, 25, {"interval": "confidence"}),
        ("quadratic", "signal ~ poly(conc, 2)", None, 25, {}),
        ("quadratic", "signal ~ conc + I(conc^2)", None, 25, {}),
        ("logs", "log(signal) ~ log(conc)", None, 3, {}),
        ("held", "signal ~ conc * lab", None, 25, {"at": {"lab": "q"}}),
        ("by_conc", "signal ~ conc", "1 / conc^2", 25, {}),
        ("by_signal", "signal ~ conc", "1 / signal", 25, {}),
    ],
)
def test_the_answer_is_where_the_band_of_r_crosses_y(name, formula, weights, y, options, tmp_path):
    fit = lw.lm(formula, STANDARDS, weights=weights)
    fit.save(tmp_path / "fit.json")
    for model in (fit, lw.load(tmp_path / "fit.json")):
        table = model.calibrate(y, **options)
        close(table[ANSWER], [R[name]])
        assert ("outside the data" in str(table)) == (name == "beyond")


def test_a_curve_with_a_pole_and_a_median_dose():
    fit = lw.lm("I(1 / signal) ~ I(1 / conc)", STANDARDS.lazy())
    close(fit.calibrate(0.15)[ANSWER], [R["reciprocal"]])
    logistic = lw.glm("event ~ z", oracle_table("glm_table.csv"), family="binomial")
    dose = logistic.calibrate(0.5, "confidence")
    close(dose[ANSWER], [R["ed50"]], 1e-5)
    close(dose["std_error"], stored_results("ed50_error"), 1e-5)
    refused(lambda: logistic.calibrate(0.5), 'interval="confidence"')
    refused(lambda: logistic.calibrate(50, "confidence"), "does not reach")


@pytest.mark.parametrize("setup", ["mm", "ar1", "lmer", "ivreg"])
def test_other_estimators_invert_their_own_band(setup):
    fit, at = fitted(setup), {"z": 2, "g": "b"}
    (x,) = np.asarray(fit.calibrate(22, at=at)[ANSWER])
    new = pl.DataFrame({"x": x}).with_columns(z=2.0, g=pl.lit("b"))
    with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
        band = fit.predict(new, "prediction", random=False)
    close([band["fit"][0], band["upr"][1], band["lwr"][2]], [22, 22, 22])


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (-1e6, 0), (1, 1e6)])
def test_the_units_of_x_do_not_matter(scale, shift):
    moved = lw.lm("signal ~ conc", STANDARDS.with_columns(pl.col("conc") * scale + shift))
    table = moved.calibrate(25)
    close(np.sort((np.asarray(table[ANSWER])[0] - shift) / scale), np.sort(R["line"]), 1e-8)
    close(table["std_error"], LINE.calibrate(25)["std_error"] * abs(scale), 1e-5)


def test_several_readings_each_get_a_row():
    ends = LINE.predict({"conc": [1, 40]})
    close(LINE.calibrate([25, None, *ends])["estimate"], [R["line"][0], np.nan, 1, 40])


def test_a_flat_line_has_no_limits_and_a_hill_has_two_answers():
    x = np.arange(8.0)
    flat = lw.lm("y ~ x", {"x": x, "y": [1, 3, 2, 1, 3, 2, 1, 3]})
    for y in (2, 9):  # The band holds the first everywhere, and the second on two rays.
        assert np.asarray(flat.calibrate(y)[ANSWER[1:]]).tolist() == [[-np.inf, np.inf]]
    hill = lw.lm("y ~ x + I(x^2)", {"x": x, "y": x * (7 - x) + x % 2 / 10})
    refused(lambda: hill.calibrate(8), "several values")
    refused(lambda: hill.calibrate(20), "does not reach")


def test_a_curve_that_levels_off_keeps_its_lower_limit():
    fit = lw.lm("y ~ x + I(x^2)", {"x": range(8), "y": [0, 5, 6, 11, 11, 15, 14, 17]})
    table = fit.calibrate(15)
    assert table["conf_high"] == np.inf
    close(fit.predict({"x": table["conf_low"]}, "prediction")["upr"], [15])


def test_what_cannot_be_answered_is_refused():
    two = lw.lm("signal ~ conc + lab", STANDARDS)
    refused(lambda: two.calibrate(25), "conc and lab", "at=")
    refused(lambda: two.calibrate(25, at={"conc": 1}), "does not take lab")
    refused(lambda: two.calibrate(25, at={"lab": ["p", "q"]}), "one value")
    refused(lambda: two.calibrate(25, at={"lab": "z"}), "lab")
    refused(lambda: LINE.calibrate("25"), "a value of the response")
    refused(lambda: LINE.calibrate(25, weights=0), "positive")
    aliased = lw.lm("signal ~ conc + twice", STANDARDS.with_columns(twice=2 * pl.col("conc")))
    refused(lambda: aliased.calibrate(25, at={"twice": 2}), "cannot estimate")
    weighted = lw.lm("signal ~ conc", STANDARDS, weights=np.arange(1, 13))
    refused(lambda: weighted.calibrate(25), "Give weights=")
