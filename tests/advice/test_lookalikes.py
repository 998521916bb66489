"""Columns that pass for what they are not: scores for counts, dates for ids, and censored times."""

import numpy as np
import pytest
from scipy.signal import lfilter

import leastwise as lw

ROWS = 240
DAYS = (np.datetime64("2020-01-01") + np.arange(ROWS)).astype(str)


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def x(rng):
    return rng.uniform(0, 3, ROWS)


def kinds(formula, data, **options):
    return [finding.kind for finding in lw.lm(formula, data, **options).check().findings]


def test_a_score_is_known_by_its_name(rng, x):
    y = rng.poisson(np.exp(0.7 * x))
    assert "count_response" in kinds("visits ~ x", {"x": x, "visits": y})
    assert "count_response" not in kinds("rating ~ x", {"x": x, "rating": y})


def test_a_score_is_known_by_a_crowd_at_its_top(rng, x):
    y = rng.negative_binomial(2, 2 / (2 + np.exp(0.7 * x)))
    assert "count_response" in kinds("y ~ x", {"x": x, "y": y})
    assert "count_response" not in kinds("y ~ x", {"x": x, "y": np.minimum(y, 10)})


def test_a_score_is_known_by_a_top_that_the_predictors_share(rng):
    a, b = rng.integers(0, 19, (2, ROWS))
    y = np.append(18, np.minimum(rng.poisson(np.exp(a[1:] / 9)), 17))
    assert "count_response" in kinds("y ~ a + b", {"y": y, "a": a + 1, "b": b + 1})
    assert "count_response" not in kinds("y ~ a + b", {"y": y, "a": a, "b": b})


def test_a_count_that_is_named_as_one_may_be_far_from_zero(rng, x):
    data = {"x": x, "freq": rng.poisson(60 * np.exp(x))}
    assert kinds("freq ~ x", data) == ["count_response"]


@pytest.mark.parametrize("labels", [DAYS[:30], np.array(["T", *(f"0.{k}" for k in range(29))])])
def test_dates_and_decimals_in_text_are_no_ids(rng, x, labels):
    codes = rng.integers(30, size=ROWS)
    data = {"x": x, "y": x + rng.normal(size=30)[codes] + rng.normal(size=ROWS)}
    assert "grouped_rows" not in kinds("y ~ x", {**data, "other": labels[codes]})
    assert "grouped_rows" in kinds("y ~ x", {**data, "batch": labels[codes]})


@pytest.mark.parametrize(
    ("time", "status", "is_censored"),
    [
        ("time", "status", True),
        ("futime", "fustat", True),
        ("relapse_days", "relapse_event", True),
        ("time", "marital_status", False),
        ("income", "status", False),
    ],
)
def test_a_duration_beside_its_status_is_censored(rng, x, time, status, is_censored):
    event, end = rng.exponential(np.exp(x / 2)), rng.uniform(0, 8, ROWS)
    data = {"x": x, time: np.minimum(event, end), status: (event < end).astype(int)}
    assert (kinds(f"{time} ~ x", data) == ["censored_response"]) == is_censored
    assert "censored_response" not in kinds(f"{time} ~ x + {status}", data)


def test_a_curve_outlasts_the_factor_by_which_the_rows_are_sorted(rng, x):
    kind = np.arange(ROWS) // 80
    y = (x - 1) ** 2 + 2 * kind + rng.normal(size=ROWS) - 5
    data = {"x": x, "y": y, "kind": np.array([*"abc"])[kind]}
    assert kinds("y ~ x", data) == ["grouped_rows", "nonlinearity"]


def test_serial_correlation_comes_before_skew(rng, x):
    y = x + lfilter([1], [1, -0.6], rng.exponential(size=ROWS)) - 5
    assert kinds("y ~ x", {"x": x[:90], "y": y[:90]}) == ["autocorrelation", "non_normality"]


@pytest.mark.parametrize(("rho", "is_wandering"), [(0.5, False), (0.99, True)])
def test_a_wandering_series_is_told_to_compare_changes(rng, x, rho, is_wandering):
    data = {"x": x, "y": x + lfilter([1], [1, -rho], rng.normal(size=ROWS)), "when": DAYS}
    (serial,) = (x for x in lw.lm("y ~ x", data).check().findings if x.kind == "autocorrelation")
    assert "in order of when" in serial.message and "sort" not in serial.advice
    assert ("diff()" in serial.advice) == is_wandering


@pytest.mark.parametrize("function", [lw.lm, lw.rlm])
@pytest.mark.parametrize(
    ("times", "reason"),
    [
        (np.arange(ROWS) // 4, "several rows share a value of t"),
        ([f"week {k:03}" for k in range(ROWS)], "t does not say how far apart"),
    ],
)
def test_times_that_make_no_series_get_a_note(rng, x, function, times, reason):
    data = {"x": x, "y": x + lfilter([1], [1, -0.7], rng.normal(size=ROWS)), "t": times}
    assert any(reason in note for note in function("y ~ x", data, time="t").check().notes)
