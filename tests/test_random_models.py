"""Random formulas over tables with factors and missing values, against the answers that R gave."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import close, trimmed

import leastwise as lw

ORACLE = Path(os.environ.get("ORACLE", Path(__file__).parent / "oracle"))
CASES = [
    json.loads(line)
    for line in (ORACLE / "random_models.jsonl").read_text(encoding="utf-8").splitlines()
]
pytestmark = pytest.mark.filterwarnings("ignore:The levels 'f' and 'F'")


@functools.cache
def table(name):
    return pl.read_csv(ORACLE / f"{name}.csv", null_values="NA", schema_overrides={"g": pl.String})


@functools.cache
def fitted(number):
    case = CASES[number]
    # R is given the subset's rows alone, and so does not count those whose condition is missing.
    subset = case["subset"] and f"({case['subset']}) %in% TRUE"
    return lw.lm(
        case["formula"],
        table(case["table"]),
        weights=case["weights"],
        subset=subset,
        contrasts=dict(case["contrasts"]),
    )


# R is asked for an answer only where it is defined. These shares of the models must have each.
LEAST_SHARES = {
    "coef": 1,
    "robust": 0.85,
    "predict": 0.75,
    "type2": 0.5,
    "step": 0.3,
    "type3": 0.25,
}


def cases_with(key):
    numbers = [number for number, case in enumerate(CASES) if key in case]
    assert len(numbers) >= LEAST_SHARES[key] * len(CASES), f"Stored answers for {key} are absent."
    return pytest.mark.parametrize("number", numbers)


def near(got, want, rtol=1e-7):
    """Relative to the largest, since R's own rounding is."""
    close(got, want, rtol, atol=1e-9 * np.nanmax(np.abs(np.array(want, float))))


def test_there_are_a_few_hundred():
    assert len(CASES) >= 300


@cases_with("coef")
def test_fit(number):
    fit, case = fitted(number), CASES[number]
    assert (fit.terms, list(fit.coef)) == (case["terms"], case["names"])
    near(fit.coef, case["coef"])
    near(fit.tidy()["std_error"], case["std_error"])
    close(fit.aic, case["aic"])
    assert case["summary"] in trimmed(fit.summary())
    assert trimmed(fit.anova()) == case["anova"]
    assert case["drop1"] in trimmed(fit.drop1())


@cases_with("predict")
def test_predict(number):
    fit, case = fitted(number), CASES[number]
    rows = table(case["table"])
    if case["subset"]:
        rows = rows.sql(
            f"select * from self where {case['subset']}".replace('"', "'").replace("&", "and")
        )
    near(fit.predict(rows.head(4), interval="confidence"), case["predict"])


@cases_with("robust")
def test_influence_and_robust_errors(number):
    fit, case = fitted(number), CASES[number]
    influence = fit.influence()
    close(
        np.transpose(
            [influence[name][:3] for name in ("hat", "rstudent", "cooks_distance", "covratio")]
        ),
        case["influence"],
        1e-6,
        1e-12,
    )
    kinds = {"cluster": lw.Cluster("site", kind="CR1"), "newey_west": lw.NeweyWest(3)}
    assert case["robust"].keys() >= {"HC1", "HC3", "HC4", *kinds}
    for name, errors in case["robust"].items():
        ours = fit.tidy(vcov=kinds.get(name, name))["std_error"]
        near(ours[~np.isnan(ours)], errors, 1e-6)


@cases_with("type2")
def test_type_2(number):
    near(fitted(number).anova(type=2)["sum_sq"], CASES[number]["type2"])


@cases_with("type3")
def test_type_3(number):
    near(fitted(number).anova(type=3)["sum_sq"], CASES[number]["type3"])


@cases_with("step")
def test_step(number):
    fit, case = fitted(number), CASES[number]
    close(fit.step().aic, case["step"]["aic"])
    close(fit.step("backward", "bic").bic, case["step"]["bic"])
