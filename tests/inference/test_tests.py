import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused

import leastwise as lw


def test_the_triangle_is_enough(mixed):
    source = Pieces(mixed[:300], mixed[300:])
    fit = lw.lm("y ~ x * g + log(z) + h", source)
    source.locked = True
    chosen = fit.step(criterion="bic")
    results = [
        *(fit.anova(kind) for kind in (1, 2, 3)),
        *(
            fit.tidy(),
            fit.confint(),
            fit.vcov(),
            fit.vif(),
            fit.drop1(),
            fit.hypothesis("x = 1"),
            fit.means("g"),
            fit.pairwise("g", by="h"),
        ),
        *(
            fit.best_subsets().model("cp").tidy(),
            chosen.steps,
            lw.anova(chosen, fit),
            lw.compare(chosen, fit),
        ),
    ]
    assert all(len(table) for table in results)
    with pytest.raises(AssertionError, match="rows were read"):
        fit.summary()


def test_equations_over_awkward_names(mtcars):
    fit = lw.lm("mpg ~ wt * I(hp > 120) + I(wt^2)", mtcars)
    tests = fit.tidy()
    for name in fit.coef:
        close(fit.hypothesis(name).statistic, tests[name, "statistic"] ** 2)
    close(
        fit.hypothesis("2 wt = -(Intercept)/4 + 1").statistic,
        fit.hypothesis("(8*wt + (Intercept)) == 4").statistic,
    )
    refused(lambda: fit.hypothesis("wtt = 0"), "'wt'")
    refused(lambda: fit.hypothesis("wt * wt = 0"), "linear")
    refused(lambda: fit.hypothesis("wt = 0", "2 * wt = 1"), "contradict")
    refused(lambda: lw.lm("mpg ~ wt + I(2 * wt)", mtcars).hypothesis("wt = 0"), "aliased")


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("wt", "poly(wt, 3)"),
        ("cyl", "factor(cyl)"),
        ("0 + wt", "wt"),
        ("1", "0 + factor(am)"),
        ("I(wt + qsec)", "wt + qsec"),
        ("offset(-5 * wt)", "wt"),
    ],
)
def test_nesting_is_about_spans_not_names(mtcars, small, large):
    a, b = (lw.lm(f"mpg ~ {right}", mtcars) for right in (small, large))
    close(lw.anova(a, b)["sum_sq"][1], a.rss - b.rss)


def test_models_that_cannot_be_compared(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, subset="1:20")
    refused(lambda: lw.anova(fit, fit.update("~ hp + qsec")), "not nested")
    refused(lambda: lw.anova(fit, fit.update("~ 0 + wt + hp + qsec")), "not nested")
    refused(lambda: lw.anova(fit, fit.update("log(.) ~ . + hp")), "responses")
    refused(lambda: lw.anova(fit, fit.update("~ . + hp", subset="2:21")), "different rows")
    refused(lambda: lw.anova(fit, fit.update("~ . + hp", weights="carb")), "weights")


def test_type_3_does_not_depend_on_the_contrasts(mixed):
    tables = [
        lw.lm("y ~ g * h * z", mixed, contrasts={"g": kind}).anova(3)
        for kind in ("treatment", "sum", "poly")
    ]
    close(tables[0], tables[1], 1e-8)
    close(tables[0], tables[2], 1e-8)


def test_compare(plain):
    smaller = plain.update("~ wt")
    table = lw.compare(smaller, plain, names=["Small", "Large"])
    assert (table["wt", "Small"], table["hp", "Small"], table["AIC", "Large"]) == (
        "-5.344***",
        "",
        f"{plain.aic:.1f}",
    )
    assert table.to_latex().count(r"\hline") == 4
    assert "AIC" not in lw.compare(plain, plain.update("log(.) ~ .")).rows


@pytest.mark.parametrize(
    ("small", "large"),
    [("g", "g + z"), ("g", "g * z"), ("g:z", "g * z"), ("z", "poly(z, 2)"), ("offset(z)", "z")],
)
def test_the_same_names_over_other_data_are_not_nested(mixed, small, large):
    other = mixed.with_columns(pl.col("g", "z").reverse())
    a, b = lw.lm(f"y ~ {small}", other), lw.lm(f"y ~ {large}", mixed)
    refused(lambda: lw.anova(a, b), "other values")
    assert lw.anova(a.update(data=mixed), b)["df"][1] >= 1


def test_a_term_that_adds_no_column_has_no_sum_of_squares(mtcars):
    table = lw.lm("mpg ~ wt + I(2 * wt) + hp", mtcars).anova(2)
    assert table["df"].tolist() == [0, 0, 1, 29]
    assert np.isnan(table["sum_sq"]).tolist() == [True, True, False, False]


def test_models_with_other_effects_are_not_nested_if_a_predictor_has_changed(mtcars):
    changed = pl.DataFrame(mtcars).with_columns(wt=pl.col("wt") ** 2)
    large = lw.lm("mpg ~ wt | cyl + am", mtcars)
    assert lw.anova(lw.lm("mpg ~ wt | cyl", mtcars), large)["Df"][1] == 1
    refused(lambda: lw.anova(lw.lm("mpg ~ wt | cyl", changed), large), "other values")
