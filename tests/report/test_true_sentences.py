"""Each sentence of a report is true of the data, and is said once."""

import datetime
import re

import numpy as np
import pytest

import leastwise as lw
from leastwise.effects.overlap import has_rows_like
from leastwise.fitting.sample import Sample
from leastwise.report.words import CoefficientSentences


def sentences_of(fit):
    found = CoefficientSentences(Sample(fit._data), fit._covariance(None)).coefficients()
    return {x.name: str(x.statement) for x in found}


@pytest.mark.parametrize(
    ("formula", "name", "part"),
    [
        (
            "mpg ~ wt",
            "wt",
            "Each additional unit of wt goes with an average mpg that is 5.34 lower.",
        ),
        (
            "log(mpg) ~ log(wt)",
            "log(wt)",
            "10% higher wt goes with a typical mpg that is 7.71% lower",
        ),
        (
            "log(mpg) ~ factor(am)",
            "factor(am)1",
            "than 0 goes with a typical mpg that is 41.4% higher",
        ),
        (
            "mpg ~ am",
            "am",
            "Having am = 1 rather than 0 goes with an average mpg that is 7.24 higher",
        ),
        ("mpg ~ I(2 * am - 1)", "I(2 * am - 1)", "than -1 goes with an average mpg that is 7.24"),
        ("mpg ~ disp", "disp", "100 units of disp goes with an average mpg that is 4.12 lower"),
        (
            "mpg ~ I(wt/100)",
            "I(wt/100)",
            "0.01 units of I(wt/100) goes with an average mpg that is 5.34",
        ),
        ("mpg ~ wt * factor(am)", "wt", "that is 3.79 lower where am is 0."),
        ("mpg ~ wt * factor(am)", "wt:factor(am)1", "is 5.3 lower when am is 1 than when it is 0."),
        ("mpg ~ am * wt", "am:wt", "unit of wt is 5.3 lower when am is 1 than when it is 0."),
        ("mpg ~ 0 + factor(cyl)", "factor(cyl)6", "The average mpg is 19.7 when cyl is 6."),
        ("mpg ~ wt + I(wt^2)", "wt", "It has no reading apart from the other terms in wt."),
        ("mpg ~ wt", "(Intercept)", "where wt is 0, which is outside the data."),
        ("mpg ~ carb", "(Intercept)", "where carb is 0, which is outside the data."),
        ("mpg ~ log(hp)", "(Intercept)", "where hp is 1, which is outside the data."),
        ("mpg ~ poly(wt, 3)", "(Intercept)", "how the curve in wt is written."),
        ("mpg ~ ns(wt, 2) * am", "am", "how the curve in wt is written."),
        ("mpg ~ wt * am", "am", "where wt is 0, which is outside the data."),
        ("mpg ~ 0 + factor(am) + wt", "factor(am)1", "which is outside the data."),
        ("mpg ~ I(wt - 3) + am", "(Intercept)", "when I(wt - 3) is 0 and am is 0."),
        # Cars of 5,000 lb exist, and so do cars with four cylinders, but none is both.
        ("mpg ~ I(wt - 5) + factor(cyl)", "(Intercept)", "cyl is 4, and no row is like that."),
        ("mpg ~ I(wt - 5) * am", "am", "and no row that it compares is like that."),
    ],
)
def test_coefficients_in_words(mtcars, formula, name, part):
    assert part in sentences_of(lw.lm(formula, mtcars))[name]


def test_coefficients_that_aliasing_makes_arbitrary_get_no_reading(data):
    fit = lw.lm("breaks ~ wool:tension", data / "warpbreaks.csv")
    assert not any(map(str.isdigit, "".join(sentences_of(fit).values())))


def test_a_point_may_be_ordinary_in_each_column_and_yet_unlike_every_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    columns = [x, x + rng.normal(size=500) / 10]
    points = np.array([[0, 1, 1], [0, 1, -1]], float)
    assert list(has_rows_like(columns, [False, False], points)) == [True, True, False]


def test_levels_are_compared_only_where_both_have_rows(words_of):
    x = np.r_[np.arange(170, 211), np.arange(203, 244), np.arange(300, 341)]
    rows = {"x": x, "g": np.repeat(["a", "b", "c"], 41)}
    rows["y"] = x + np.random.default_rng(0).normal(size=123)
    text = words_of(lw.lm("y ~ x * g", rows))
    (place,) = re.findall(r"where x is (\d+) \(", text)
    assert 203 <= int(place) <= 210
    assert text.count("on average over the rows") == 1  # that of x, and not that of g
    assert "Having g = c rather than a" not in text
    assert text.count("where g is a") == 1 and text.count("The data and the fit against") == 1

    text = words_of(lw.lm("y ~ x + g", rows))
    assert text.count("The two levels do not overlap in x") == 1
    assert "The part of the fit that comes from g" in text


def test_an_interval_is_in_the_units_of_its_sentence(mtcars, words_of):
    fit = lw.lm("log(mpg) ~ disp", mtcars)
    limits = fit.confint()
    most, least = (-100 * np.expm1(100 * limits[end][1]) for end in ("conf_low", "conf_high"))
    assert f"(95% interval {least:.3g}% to {most:.3g}% lower)" in words_of(fit)


def test_dates_step_by_a_year():
    days = [datetime.date(2000, 1, 1) + datetime.timedelta(100 * k) for k in range(40)]
    fit = lw.lm("y ~ day", {"day": days, "y": np.arange(40) * 100 + np.resize([1, -1, -1, 1], 40)})
    assert "year of day goes with an average y that is 365 higher" in sentences_of(fit)["day"]


def test_levels_are_compared_at_dates(words_of):
    days = [datetime.date(2000, 1, 1) + datetime.timedelta(k) for k in range(40)]
    rows = {"day": days, "g": ["a", "b"] * 20, "y": np.random.default_rng(0).normal(size=40)}
    assert "where day is 2000-01-2" in words_of(lw.lm("y ~ g * day", rows))


def test_a_number_that_is_cut_into_levels_has_no_slope_along_itself(mtcars, words_of):
    assert "Having hp =" not in words_of(lw.lm("mpg ~ cut(hp, 3) * wt", mtcars))


def test_a_figure_with_no_standard_error_is_marked(mtcars, words_of, tmp_path):
    text = words_of(lw.lm("mpg ~ wt + factor(carb)", mtcars, vcov="HC3"))
    assert "4.35 lower for carb = 6 (no interval, so it may be chance)" in text
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>4.61 lower" in page and "<b>4.35 lower" not in page
    assert text.count("Standard errors: heteroscedasticity") == 1


def test_a_square_that_is_a_column_of_its_own_is_not_held_fixed(mtcars, words_of):
    rows = {name: np.asarray(mtcars[name]) for name in ("mpg", "wt", "qsec")}
    text = words_of(lw.lm("mpg ~ wt + square + qsec", rows | {"square": rows["wt"] ** 2}))
    assert "wt and square: It is part of a curve in wt" in text
    assert "unit of wt" not in text and "unit of qsec" in text


def test_a_nearly_perfect_fit_is_not_called_perfect(words_of):
    x = np.arange(40.0)
    assert "R² 0.999925 " in words_of(lw.lm("y ~ x", {"x": x, "y": x + np.resize([0.1, -0.1], 40)}))


def test_the_smooth_of_partial_residuals_does_not_blame_skewed_errors():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=4000)
    y = x + (1 + 2 * x) * (rng.exponential(size=4000) ** 2 - 2) / 2
    fit = lw.lm("y ~ x", {"x": x, "y": y})
    dashed, smooth = fit.plot_partial(kind="partial_residual").axes[0].lines
    # The median error is from 0.8 to 2.3 below the mean.
    assert np.abs(dashed.get_ydata() - smooth.get_ydata()).max() < 0.4


def test_a_distributed_lag_is_read_by_its_delays_and_their_sum(words_of):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    rows = {"t": np.arange(200), "x": x, "y": x + 2 * np.roll(x, 1) + rng.normal(size=200)}
    fit = lw.lm("y ~ lag(x, 0:2)", rows, time="t")
    text, b = words_of(fit), np.asarray(fit.coef)
    assert f"{b[1]:.3g} higher in the same period" in text
    assert f"{b[2]:.3g} higher 1 period later" in text
    # This form of the same model has the sum as a coefficient.
    total = lw.lm("y ~ x + diff(x) + lag(diff(x))", rows, time="t").tidy()
    value, low, high = (total[name][1] for name in ("estimate", "conf_low", "conf_high"))
    interval = f"(95% interval {low:.3g} to {high:.3g} higher)"
    assert f"{value:.3g} higher when it holds in all those periods {interval}" in text
    assert "short-run" not in text
    assert "short-run" in words_of(lw.lm("y ~ lag(y) + x", rows, time="t"))


@pytest.fixture
def confounded():
    z, other, w, u, noise = np.random.default_rng(0).normal(size=(5, 300))
    x = z + u
    return {"y": x - 3 * u + w, "x": x + noise / 9, "z": z, "other": other, "w": w}


def test_instruments_are_named_and_their_residuals_are_not_blamed(confounded, text_of):
    fit = lw.ivreg("y ~ w + x | w + z + other", confounded)
    text = text_of(fit).partition("The summary")[0]
    assert text.index("unit of x leads, if the instruments are valid, to") < text.index("unit of w")
    assert "The instruments for x: z and other." in text
    assert f"first-stage F is {fit.summary().diagnostics['statistic'][0]:.3g}" in text
    assert "can affect y only through x" in text and "Sargan" in text
    assert text.count("only through x") == text.count("No test can show") == 1
    assert text.count("the residuals may be correlated with x") == 1
    assert "a bend means" not in text and "R²" not in text
    caption = fit.plot_partial(kind="partial_residual").get_supxlabel().replace("\n", " ")
    assert "may be correlated with x" in caption and "another shape" not in caption


def test_instruments_that_disagree_are_reported_once(confounded, words_of):
    rows = confounded | {"x": confounded["x"] + confounded["other"]}
    rows["y"] = confounded["y"] + 5 * confounded["other"]
    text = words_of(lw.ivreg("y ~ w + x | w + z + other", rows)).partition("The summary")[0]
    assert text.count("Sargan") == 1 and "give different estimates" in text


def test_weak_instruments_get_no_usual_interval(confounded, words_of):
    text = words_of(lw.ivreg("y ~ w + x | w + other", confounded)).partition("The summary")[0]
    assert text.count("anderson_rubin") == 1 and "Sargan" not in text
    assert text.count("biased towards") == text.count("instruments are weak") == 1
    assert "(95% interval" not in text and "95% bands" not in text
