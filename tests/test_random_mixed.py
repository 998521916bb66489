"""Random mixed models, against the answers of lmerTest with a tight optimizer."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import close

import leastwise as lw

ORACLE = Path(os.environ.get("ORACLE", Path(__file__).parent / "oracle"))
TABLE = pl.read_csv(ORACLE / "mixed_table.csv", null_values="NA")
CASES = [
    json.loads(line)
    for line in (ORACLE / "random_mixed.jsonl").read_text(encoding="utf-8").splitlines()
]


@functools.cache
def fitted(number):
    case = CASES[number]
    options = {name: case[name] for name in ("reml", "weights", "subset")}
    return lw.lmer(case["formula"], TABLE, **options)


def cases_with(key):
    numbers = [number for number, case in enumerate(CASES) if key in case]
    assert len(numbers) >= len(CASES) / 3, f"Stored answers for {key} are absent."
    return pytest.mark.parametrize("number", numbers)


def near(got, want, scale):
    """lme4 searches without a gradient, which gives about half the digits of a double."""
    close(got, want, 1e-5, 1e-5 * scale)


def test_they_are_many_and_some_are_singular():
    assert len(CASES) >= 150
    assert sum(case["singular"] for case in CASES) >= 20


@cases_with("coef")
def test_fit(number):
    fit, case = fitted(number), CASES[number]
    close([fit.log_likelihood, fit.aic], [case["log_likelihood"], case["aic"]], 0, 1e-6)
    table, kept = fit.tidy(), ~np.isnan(fit.coef.values())
    assert (np.array(list(fit.coef))[kept].tolist(), fit.nobs) == (case["names"], case["nobs"])
    near(table["estimate"][kept], case["coef"], min(case["std_error"]))
    close(table["std_error"][kept], case["std_error"], 1e-5)
    close(table["df"][kept], case["df"], 1e-4)
    near(fit.fitted()[:3], case["fitted"], fit.sigma)
    near(fit.predict(random=False)[:3], case["population"], fit.sigma)


@cases_with("std_dev")
def test_variances_and_effects(number):
    fit, case = fitted(number), CASES[number]
    variances, scale = fit.variances(), case["sigma"]
    near(np.sort(variances["std_dev"]), case["std_dev"], scale)
    assert bool(variances.notes) == case["singular"]
    tables = fit.random_effects(se=True)
    assert set(tables) == set(case["effects"])
    for group, want in case["effects"].items():
        values = np.array([tables[group][name] for name in want["names"]])
        spreads = np.array([tables[group][f"se_{name}"] for name in want["names"]])
        first = list(map(str, tables[group].rows)).index(want["level"])
        near(values[:, first], want["values"], scale)
        near(spreads[:, first], want["spreads"], scale)
        near(np.square(values).sum(axis=1), want["value_squares"], scale**2)
        near(np.square(spreads).sum(axis=1), want["spread_squares"], scale**2)


@cases_with("anova")
def test_anova(number):
    """lmerTest states the hypotheses of types 1 and 2 without the weights.

    Its type 2 test of a factor is at x = 0 if the factor interacts with x. Ours does not depend on
    the origin of x, and is the type 1 test of the factor after x.
    """
    fit, case = fitted(number), CASES[number]
    for kind, want in enumerate(case["anova"], 1):
        table = fit.anova(type=kind)
        assert (list(table.rows), list(table["df"])) == (want["terms"], want["df"])
        if kind < 3 and case["weights"]:
            continue
        if kind == 2 and {"x:a", "a:u"} & set(fit.terms):
            first, place = case["anova"][0], want["terms"].index("a")
            want = {
                name: [*values[:place], first[name][place], *values[place + 1 :]]
                for name, values in want.items()
            }
        near(table["statistic"], want["statistic"], 1)
        close(table["df_residual"], want["df_residual"], 1e-4)


@cases_with("means")
def test_means(number):
    table, want = fitted(number).means("a"), CASES[number]["means"]
    close(table["estimate"], want["estimate"], 1e-5)
    close(table["std_error"], want["std_error"], 1e-5)
    close(table["df"], want["df"], 1e-4)
