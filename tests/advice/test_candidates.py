"""Which formulas are tried, and the penalties that make a harder one earn its place."""

import numpy as np
import pytest

import leastwise as lw
from leastwise.advice.candidates import new_right_sides
from leastwise.fitting.sample import Sample

RNG = np.random.default_rng(1)
X, Z, E = RNG.uniform(1, 10, 120), RNG.uniform(2, 8, 120), RNG.normal(size=120)


def offers(formula, table):
    findings = lw.lm(formula, table).check().findings
    return [offered for finding in findings for offered in finding.formulas]


def bic_in_data_units(formula, table):
    """The BIC of a formula for y, with the Jacobian of any transformation of the response."""
    y = table["y"]
    slopes = {"y": np.ones(len(y)), "log(y)": 1 / y, "I(1/y)": y**-2}
    slope = slopes[formula.partition(" ~ ")[0]]
    return lw.lm(formula, table).bic - 2 * np.log(slope).sum()


# Each case has a model, its response, a plain remedy, and a rival that fits slightly better.
CLOSE_CALLS = {
    "a log of the response": (
        "y ~ x",
        X**0.1 * np.exp(0.02 * E),
        "y ~ log(x)",
        "log(y) ~ log(x)",
    ),
    "a reciprocal of the response": (
        "y ~ x",
        1 / (2 + 0.1 * X + 0.07 * E),
        "log(y) ~ x",
        "I(1/y) ~ x",
    ),
    "a second log": (
        "y ~ x + z",
        10 + 8 * np.log(X) + np.log(Z) + E,
        "y ~ log(x) + z",
        "y ~ log(x) + log(z)",
    ),
    "a reciprocal of a predictor": (
        "y ~ x",
        -10 * X**-0.525 + 0.6 * E,
        "y ~ log(x)",
        "y ~ I(1/x)",
    ),
    "another column": (
        "y ~ x",
        X**0.279 / 0.0279 + 3 * E,
        "y ~ log(x)",
        "y ~ x + I(x^2)",
    ),
    "logs of only some amounts": (
        "y ~ x + z",
        X**2 * np.exp(0.05 * Z + 0.3 * E),
        "log(y) ~ log(x) + log(z)",
        "log(y) ~ log(x) + z",
    ),
    "a log and a new term at once": (
        "y ~ x",
        20 + (X - 5) ** 2 + 2 * E * (1 + 0.05 * (X - 5) ** 2),
        "y ~ x + I(x^2)",
        "log(y) ~ x + I(x^2)",
    ),
}


@pytest.mark.parametrize("case", CLOSE_CALLS)
def test_a_slightly_better_fit_does_not_pay_for(case):
    formula, y, plain, rival = CLOSE_CALLS[case]
    table = {"x": X, "z": Z, "y": y}
    assert bic_in_data_units(rival, table) < bic_in_data_units(plain, table)
    assert offers(formula, table)[0] == plain


def test_exponential_growth_gets_a_log_though_a_root_fits_about_as_well():
    assert offers("y ~ x", {"x": X, "y": np.exp(0.1 * X + 0.1 * E)})[0] == "log(y) ~ x"


def test_two_logs_come_before_a_spline_that_fits_somewhat_better(data):
    boston = lw.read(data / "Boston.csv")
    logs, spline = "log(nox) ~ log(crim)", "log(nox) ~ ns(crim, df = 5)"
    assert lw.lm(spline, boston).bic < lw.lm(logs, boston).bic
    assert offers("nox ~ crim", boston)[0] == logs


def test_a_log_that_predicts_worse_in_the_datas_units_is_not_offered(mtcars):
    hp = mtcars["hp"].to_numpy()
    plain, logged = (lw.lm(formula, mtcars) for formula in ("hp ~ carb", "log(hp) ~ carb"))
    assert np.abs(hp - np.exp(logged.fitted())).mean() > 1.05 * np.abs(plain.residuals()).mean()
    assert "log(hp) ~ carb" not in offers("hp ~ carb", mtcars)


@pytest.mark.parametrize(("count", "remedy"), [(7, "y ~ factor(x)"), (8, "y ~ log(x)")])
def test_only_a_few_whole_numbers_are_taken_for_codes(count, remedy):
    x = np.arange(120) % count + 1
    assert offers("y ~ x", {"x": x, "y": 8 * np.log(x) + E})[0] == remedy


def right_sides_tried(formula, table):
    """The formulas that are tried when the residuals show no curve."""
    rows = Sample(lw.lm(formula, table)._data)
    return [str(candidate.formula) for candidate in new_right_sides(rows, [])]


def test_each_of_a_few_amounts_is_also_logged_alone():
    tried = right_sides_tried("y ~ x + z", {"x": X, "z": Z, "y": E})
    assert tried == ["y ~ log(x) + log(z)", "y ~ log(x) + z", "y ~ x + log(z)"]


def test_a_wide_model_tries_only_one_set_of_logs():
    table = {"x": X, "z": Z, "y": E, "g": np.arange(120) % 100}
    assert right_sides_tried("y ~ x + z + factor(g)", table) == ["y ~ log(x) + log(z) + factor(g)"]
