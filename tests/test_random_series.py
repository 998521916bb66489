"""Random models with instruments and lags, on a shuffled panel with gaps, against fixest."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import close

import leastwise as lw

ORACLE = Path(__file__).parent / "oracle"
PANEL = pl.read_csv(ORACLE / "panel.csv", null_values="NA")
CASES = list(map(json.loads, (ORACLE / "random_series.jsonl").read_text("utf-8").splitlines()))
BY_FIRM = lw.Cluster("firm", kind="CR1")


def test_the_cases_have_instruments_and_lags():
    assert sum("first" in case for case in CASES) >= 80
    assert sum("lag(" in case["formula"] for case in CASES) >= 20


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_against_fixest(case):
    fit = lw.lm(case["formula"], PANEL, weights=case["weights"], unit="firm", time="year")
    by_size = np.argsort(np.asarray(fit.coef))
    assert fit.nobs == case["nobs"]
    close(np.asarray(fit.coef)[by_size], case["coef"], 1e-7, 1e-9)
    for name, kind in (("classical", None), ("hc1", "HC1"), ("cr1", BY_FIRM)):
        close(fit.tidy(vcov=kind)["std_error"][by_size], case[name], 1e-7)
    for name, kind in (("first", None), ("first_cr1", BY_FIRM)) if "first" in case else ():
        close(np.sort(fit.summary(kind).diagnostics["statistic"][:-2]), case[name], 1e-7)
