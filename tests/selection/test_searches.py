import itertools

import numpy as np
import pytest
from helpers import close, refused
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import leastwise as lw

SEARCHED = [
    "a + b + c + d + e + poly(f, 2)",
    "a * g + b * c + h",
    "g + g:a + b + h",
    "0 + g + h + a + b",
    "0 + a + b + c",
    "a + b + I(a + b) + c + g",
    "a:g + a:h + b",
    "a:b + a:g + c",
]


def draw(seed, rows=40):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(6, rows)) + rng.normal(size=rows) * rng.uniform(0, 3)
    table = dict(zip("abcdef", numbers, strict=True)) | {
        "g": np.resize(list("pqr"), rows),
        "h": rng.permutation(np.resize(list("stuv"), rows)),
    }
    return table | {
        "y": rng.normal(size=6) @ numbers
        + 2 * (table["g"] == "p") * numbers[0]
        + rng.normal(0, 2, rows)
    }


@given(st.integers(0, 10**6), st.sampled_from(SEARCHED))
def test_best_subsets_is_brute_force(seed, right):
    table = draw(seed)
    fit = lw.lm(f"y ~ {right}", table)
    subsets, terms = fit.best_subsets(), fit.formula.terms
    for size in range(1, len(terms) + 1):
        allowed = [
            chosen
            for chosen in itertools.combinations(terms, size)
            if all(
                other in chosen for term in chosen for other in terms if other.is_marginal_to(term)
            )
        ]
        least = min(lw.lm(fit.formula.with_terms(chosen), table).rss for chosen in allowed)
        close([subsets["rss"][size - 1], subsets.model(size).rss], [least, least], 1e-8)


def test_best_subsets_matches_leaps(r, data):
    fit = lw.lm("medv ~ .", data / "Boston.csv")
    subsets = fit.best_subsets()
    for ours, theirs in zip(subsets.columns[1:], r["subsets"].values(), strict=True):
        close(subsets[ours], theirs)
    assert subsets["2", "terms"] == "rm + lstat"
    assert len(subsets.model("bic").terms) == 11
    close(fit.best_subsets(max_size=4)["rss"], subsets["rss"][:4])
    refused(fit.update("~ .^2").best_subsets, "40 terms")


def test_step_records_its_path_and_owns_up(mtcars):
    chosen = lw.lm("mpg ~ wt + hp + drat + qsec + disp", mtcars).step()
    assert chosen.steps.rows == ["<start>", "- disp", "- hp"]
    close(chosen.steps["aic"], [65.46630, 64.20525, 63.89108], 1e-6)
    assert "ignore that search" in " ".join(chosen.summary().notes)


def test_step_keeps_terms_and_their_margins(mtcars):
    chosen = lw.lm("mpg ~ wt + drat * gear", mtcars).step("forward", keep="gear:drat")
    assert sorted(chosen.terms) == ["drat", "drat:gear", "gear", "wt"]
    refused(lambda: chosen.step(keep=["drta"]), "'drat'")


def test_step_holds_the_rows_fixed(data):
    fit = lw.lm("Temp ~ Ozone + Solar.R + Day", data / "airquality.csv")
    chosen = fit.step(criterion="bic")
    assert (chosen.terms, chosen.nobs, len(chosen.residuals())) == (["Ozone"], 111, 111)
    with pytest.warns(lw.LeastwiseWarning, match="37 rows"):
        assert fit.update("~ Day").step(scope="~ . + Ozone").nobs == 116


@given(st.integers(0, 10**6), st.floats(0.01, 0.9), st.floats(0.01, 0.9))
def test_p_value_rules_stop_where_the_textbook_says(seed, enter, leave):
    fit = lw.lm("y ~ a * g + b + c + d + h", draw(seed))
    backward = fit.step("backward", "p", leave=leave)
    assert (backward.drop1()["p_value"][1:] <= leave).all()
    assert (backward.steps["p_value"][1:] > leave).all()
    forward = fit.step("forward", "p", enter=enter)
    assert (forward.steps["p_value"][1:] < enter).all()
    assert (
        len(forward.terms) == len(fit.terms)
        or (forward.add1(fit.formula)["p_value"][1:] >= enter).all()
    )
    both = fit.update("~ 1").step(
        "both", "p", fit.formula, enter, leave
    )  # ends even if enter > leave
    assert (both.drop1()["p_value"][1:] <= leave).all()


def test_adjusted_r_squared_rises_along_its_path(mtcars):
    chosen = lw.lm("mpg ~ .", mtcars).step(criterion="adj_r_squared")
    assert (np.diff(chosen.steps["adj_r_squared"]) > 0).all()
    close(chosen.steps["adj_r_squared"][-1], chosen.adj_r_squared)


def test_step_judges_the_recoded_model(mixed):
    chosen = lw.lm("y ~ 0 + I(w > 1) + g", mixed).step(criterion="bic")
    assert list(chosen.coef) == ["gA", "gb", "gc"]


def test_forward_with_more_columns_than_rows(mtcars):
    fit = lw.lm("mpg ~ .^2", mtcars)
    assert fit.step("forward", "bic").terms[0] == "wt"
    refused(fit.step, "forward")


def test_of_terms_that_add_nothing_the_last_is_dropped_first():
    fit = lw.lm("y ~ a + b + I(a + b)", draw(0))
    chosen = fit.step("backward", "p", leave=0.999)
    assert chosen.terms == ["a", "b"]


def test_a_search_of_a_glm_divides_by_the_estimated_dispersion(mtcars):
    """With the gaussian family, each p-value is that of the F test between two linear models."""
    chosen = lw.glm("mpg ~ wt + factor(gear)", mtcars, family="gaussian").step(
        "backward", "p", leave=1e-4
    )
    small, large = (lw.lm(formula, mtcars) for formula in ("mpg ~ wt", "mpg ~ wt + factor(gear)"))
    statistic = (small.rss - large.rss) / 2 / large.sigma**2
    assert chosen.steps.rows == ["<start>", "- factor(gear)"]
    close(chosen.steps["p_value"][1], stats.f.sf(statistic, 2, 28))
