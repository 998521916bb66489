"""Random generalized linear models, against the answers of R's `glm` and `glm.nb`, converged."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import close

import leastwise as lw
from leastwise.estimators.glm.families import FAMILIES

ORACLE = Path(os.environ.get("ORACLE", Path(__file__).parent / "oracle"))
TABLE = pl.read_csv(ORACLE / "glm_table.csv", null_values="NA")
CASES = [
    json.loads(line)
    for line in (ORACLE / "random_glms.jsonl").read_text(encoding="utf-8").splitlines()
]
# R's own refits fail for some links. These shares of the models must have each answer.
LEAST_SHARES = {"coef": 1, "null_deviance": 0.95, "anova": 0.9, "drop1": 0.9, "profile": 0.5}


@functools.cache
def fitted(number):
    case = CASES[number]
    options = {name: case[name] for name in ("family", "link", "weights")}
    return lw.glm(case["formula"], TABLE, **options)


def cases_with(key, every=1):
    numbers = [number for number, case in enumerate(CASES) if key in case]
    assert len(numbers) >= LEAST_SHARES[key] * len(CASES), f"Stored answers for {key} are absent."
    return pytest.mark.parametrize("number", numbers[::every])


def near(got, want, rtol=1e-7):
    """Relative to the largest, since R's own rounding is."""
    close(got, want, rtol, atol=1e-9 * np.nanmax(np.abs(np.array(want, float))))


def test_every_family_and_link_is_among_them():
    every = {(name, link) for name, family in FAMILIES.items() for link in family.links}
    assert {(case["family"], case["link"]) for case in CASES} == every
    assert len(CASES) >= 150


@cases_with("coef")
def test_fit(number):
    fit, case = fitted(number), CASES[number]
    assert (list(fit.coef), fit.df_residual) == (case["names"], case["df_residual"])
    near(fit.coef, case["coef"])
    table, kept = fit.tidy(), ~np.isnan(fit.coef.values())
    near(table["std_error"][kept], case["std_error"])
    near(table["p_value"][kept], case["p_value"], 1e-6)
    close([fit.deviance, fit.dispersion], [case["deviance"], case["dispersion"]], 1e-7)
    if case["aic"] is None:
        assert "aic" not in fit.glance()
    else:
        close(fit.aic, case["aic"], 1e-8)
    if "theta" in case:
        close(fit.theta, case["theta"], 1e-7)


@cases_with("null_deviance")
def test_null_deviance(number):
    close(fitted(number).null_deviance, CASES[number]["null_deviance"], 1e-7)


@cases_with("coef")
def test_rows_and_robust_errors(number):
    fit, case = fitted(number), CASES[number]
    for kind, residuals in case["residuals"].items():
        near(fit.residuals(kind)[:3], residuals)
    predicted, influence = fit.predict(se=True), fit.influence()
    close(np.transpose([predicted["fit"], predicted["se_fit"]])[:3], case["predict"], 1e-7)
    near(np.transpose([influence["hat"], influence["cooks_distance"]])[:3], case["influence"])
    for name, errors in case["robust"].items():
        ours = fit.tidy(vcov=lw.Cluster("site", kind="CR1") if name == "cluster" else name)
        near(ours["std_error"][~np.isnan(fit.coef.values())], errors)


@cases_with("anova")
def test_anova(number):
    table, want = fitted(number).anova(), CASES[number]["anova"]
    close(table["df"][1:], want["df"])
    close(table["residual_deviance"][1:], want["residual_deviance"], 1e-8)


@cases_with("drop1")
def test_drop1(number):
    table, want = fitted(number).drop1(), CASES[number]["drop1"]
    close(table["df"][1:], want["df"])
    close(table["deviance"][1:], want["deviance"], 1e-8)


@cases_with("profile", every=4)
def test_profile_intervals(number):
    """R's `confint` interpolates, and so is rough. The exact limits solve its equation in R."""
    limits, want = np.asarray(fitted(number).confint())[-1], CASES[number]["profile"]
    width = want["exact"][1] - want["exact"][0]
    close(limits, want["exact"], 0, 1e-5 * width)
    close(limits, want["rough"], 0, 2e-3 * width)


def test_a_profile_limit_just_short_of_where_no_fit_exists():
    formulas = ["I(count > 6) ~ I(u^2) / I(z > 0)", "won ~ flag / x + offset(time / 50)"]
    for formula in formulas:
        test_profile_intervals([case["formula"] for case in CASES].index(formula))
