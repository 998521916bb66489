"""Slopes, means and robust tests of random models, against marginaleffects, emmeans and car."""

import functools
import json

import numpy as np
import polars as pl
import pytest
from helpers import close
from test_random_models import ORACLE, near, table

import leastwise as lw

CASES = list(map(json.loads, (ORACLE / "random_effects.jsonl").read_text().splitlines()))


@functools.cache
def fitted(number):
    case, rows = CASES[number], table("large").drop_nulls()
    rows = rows.with_columns(on=(pl.col("site") > 6).cast(int))
    return lw.lm(case["formula"], rows, weights=case["weights"])


def cases_with(key):
    numbers = [number for number, case in enumerate(CASES) if key in case]
    assert len(numbers) >= 15
    return pytest.mark.parametrize("number", numbers)


def like_marginaleffects(ours, theirs):
    """It sorts its contrasts by their characters' codes, and takes a coarser difference."""
    want, order = np.array(theirs, float), np.argsort(ours["contrast"], kind="stable")
    close(np.asarray(ours[["estimate", "std_error"]])[order], want, 1e-4, 1e-4 * want[:, 1].max())


@cases_with("slopes")
def test_slopes(number):
    fit, case = fitted(number), CASES[number]
    every = fit.slopes(vcov=case["vcov"])
    for name, want in case["slopes"].items():
        like_marginaleffects(every[every["term"] == name], want)
    if name := case.get("number"):
        like_marginaleffects(fit.slopes(name, by="b", vcov=case["vcov"]), case["by_b"])
        like_marginaleffects(fit.slopes(name, at={name: 1.5}, vcov=case["vcov"]), case["at"])


@cases_with("means")
def test_means_and_pairs(number):
    fit, case = fitted(number), CASES[number]
    options = {"weights": case["averaging"], "vcov": case["vcov"]}
    near(fit.means(case["factor"], **options)[["estimate", "std_error"]], case["means"])
    pairs = fit.pairwise(case["factor"], adjust=case["adjust"], **options)
    close(pairs[["estimate", "std_error", "p_value"]], [x[:3] for x in case["pairs"]], 1e-5, 1e-7)
    varies = pairs["std_error"] != 0  # R gives no limits to a difference that must be 0
    close(pairs["conf_low"][varies], np.array(case["pairs"], float)[varies, 3], 1e-5, 1e-7)


@cases_with("type2")
def test_robust_type_2(number):
    case = CASES[number]
    near(fitted(number).anova(2, case["vcov"])["statistic"][:-1], case["type2"], 1e-6)


@cases_with("type3")
def test_robust_type_3(number):
    case = CASES[number]
    near(fitted(number).anova(3, case["vcov"])["statistic"][:-1], case["type3"], 1e-6)


@cases_with("against_first")
def test_wald_test_of_nested_models(number):
    fit, case = fitted(number), CASES[number]
    test = lw.anova(fit, fit.update(f"~ {fit.terms[0]}"), vcov=case["vcov"])
    close(test["2", "statistic"], case["against_first"], 1e-6)
