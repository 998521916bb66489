import pytest
from helpers import trimmed

import leastwise as lw


@pytest.mark.parametrize(
    ("name", "result"),
    {
        "confint": lambda fit, d: fit.confint(0.9),
        "vcov": lambda fit, d: fit.vcov(),
        "vif": lambda fit, d: fit.vif(),
        "cor": lambda fit, d: lw.cor(d, ["mpg", "cyl", "disp", "hp"]),
        "predict": lambda fit, d: fit.predict(d.head(3), interval="prediction"),
        "coef": lambda fit, d: lw.lm("mpg ~ wt * factor(cyl) + vs + log(hp)", d).coef,
        "type2": lambda fit, d: fit.anova(type=2),
        "nested": lambda fit, d: lw.anova(lw.lm("mpg ~ wt", d), lw.lm("mpg ~ wt + hp", d), fit),
        "add1": lambda fit, d: fit.add1("~ .^2 + qsec"),
        "hypothesis": lambda fit, d: fit.hypothesis("wt = 1"),
    }.items(),
)
def test_prints_as_r_does(r, plain, mtcars, name, result):
    assert trimmed(result(plain, mtcars)) == trimmed(r["printed"][name])


@pytest.mark.parametrize(
    ("name", "formula", "rows", "weights"),
    [
        ("few_rows", "mpg ~ wt", 5, None),
        ("no_df", "mpg ~ wt + qsec + disp", 3, None),
        ("zero_weights", "mpg ~ wt + hp", 32, "carb - 1"),
        ("no_terms", "mpg ~ 0", 32, None),
    ],
)
def test_unusual_summaries(r, mtcars, name, formula, rows, weights):
    wanted = trimmed(r["printed"][name]).partition("Residuals:")[2]
    assert wanted in trimmed(lw.lm(formula, mtcars.head(rows), weights=weights).summary())


def test_print(r, mtcars):
    ours = trimmed(lw.lm("mpg ~ wt * factor(cyl) + vs + log(hp)", mtcars))
    assert (
        ours.partition("Coefficients:")[2]
        == trimmed(r["printed"]["model"]).partition("Coefficients:")[2]
    )


def test_the_centred_r_squared_is_noted(mtcars):
    centred = lw.lm("mpg ~ factor(cyl)", mtcars).r_squared
    assert f"{centred:.4g}" in lw.lm("mpg ~ 0 + factor(cyl)", mtcars).summary().notes[0]
