import re

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close
from scipy import stats

import leastwise as lw
from leastwise.diagnostics.durbin_watson import _chance_negative
from leastwise.fitting import sample


def test_classical_tests_match_r(r, plain, data):
    seats = lw.read(data / "Carseats.csv")
    for name, fit in (
        ("few", plain),
        ("many", lw.lm("Sales ~ Price + Age + ShelveLoc", Pieces(*seats.iter_slices(90)))),
    ):
        close(np.asarray(fit.check().tests)[:4], r["tests"][name], 1e-5)


def test_durbin_watson_keeps_its_digits_far_in_the_tail(r):
    series = r["austres"]
    fit = lw.lm("y ~ t", {"y": series["y"], "t": range(len(series["y"]))})
    close(np.asarray(fit.check().tests)[1], series["durbin_watson"], 1e-5)


@pytest.mark.parametrize(
    ("below", "above", "ratio"), [(1, 1, 1), (2, 90, 1e-4), (40, 3, 7), (5, 5, 1e-9)]
)
def test_the_chance_of_a_negative_sum_of_squares_is_an_f_probability(below, above, ratio):
    weights = np.array([-ratio] * below + [1.0] * above)
    close(_chance_negative(weights), stats.f.cdf(ratio * below / above, above, below), 1e-6)


@pytest.fixture(scope="module")
def sampled_and_whole():
    """Rows sorted by group, with a curve, a growing spread and correlated errors."""
    rng, n = np.random.default_rng(0), 20_000
    x, e = rng.lognormal(0, 0.4, n), rng.normal(size=n + 1)
    table = {"x": x, "z": rng.exponential(size=n), "g": np.arange(n) // 400}
    table["y"] = table["g"] + 1.5 * x**2 + table["z"] + x * (e[1:] + 0.002 * e[:-1])
    fit = lw.lm("y ~ x + z + factor(g)", Pieces(*pl.DataFrame(table).iter_slices(3_333)))

    def answers():
        return fit.check(), fit.plot_fit("x").get_supxlabel(), fit.plot(1).axes[0].texts

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample, "MOST_ROWS", 4_000)
        sampled = answers()
    return sampled, answers()


def test_past_the_sample_the_tests_and_extremes_are_still_exact(sampled_and_whole):
    (sampled, _, labels), (whole, _, all_labels) = sampled_and_whole
    exact = [0, 1, 2, 4]
    close(np.asarray(sampled.tests)[exact], np.asarray(whole.tests)[exact], 1e-8)
    assert 0.01 < whole.tests["durbin_watson", "p_value"] < 0.99
    assert sampled.possible_outliers[:50] == whole.possible_outliers[:50]
    assert len(whole.possible_outliers) >= 50 and sampled.notes[0] == whole.notes[0]
    assert [text.get_text() for text in labels] == [text.get_text() for text in all_labels]


def test_what_a_sample_estimates_is_near_the_exact_value_and_says_so(sampled_and_whole):
    (sampled, caption, _), (whole, exact_caption, _) = sampled_and_whole

    def figures(check, caption):
        text = " ".join([*(finding.message for finding in check.findings), caption])
        patterns = [r"explains (\d+)%", r"are ([\d.]+) times as wide", r"z = ([\d.]+\d)"]
        return np.array([float(re.search(pattern, text)[1]) for pattern in patterns])

    gaps = np.abs(figures(sampled, caption) - figures(whole, exact_caption))
    assert (gaps <= [3, 0.3, 0.05]).all()  # about three standard errors of each
    close(
        sampled.tests["shapiro_wilk", "statistic"], whole.tests["shapiro_wilk", "statistic"], 0.02
    )
    size = re.search(r"random sample of ([\d,]+) of", " ".join(sampled.notes))[1]
    assert sampled.tests.notes == [f"shapiro_wilk uses a random {size} of the rows."]


@pytest.mark.parametrize("unit", ["1", "1e-200", "1e200"])
def test_reset_is_the_same_for_any_scale_of_weights(mtcars, unit):
    fit = lw.lm("mpg ~ wt + hp + disp + factor(cyl)", mtcars, weights=f"qsec * {unit}")
    tests = fit.check().tests
    close([tests["reset", "statistic"], tests["reset", "p_value"]], [3.5618, 0.0442], atol=5e-5)


def test_the_outlier_test_is_the_t_test_of_a_dummy_times_the_number_of_rows():
    table = {"x": np.arange(8), "y": [0.1, 1.2, 1.9, 6.0, 4.2, 4.8, 6.1, 7.0]}
    dummy = lw.lm("y ~ x + I(x == 3)", table).tidy()
    found = np.asarray(lw.lm("y ~ x", table).check().tests)[4]
    close(found, [dummy["statistic"][-1], 8 * dummy["p_value"][-1]])


def test_the_rows_of_a_sample_stand_for_all_the_rows(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 4_000)
    rng = np.random.default_rng(0)
    fit = lw.lm("y ~ x", {"x": rng.normal(size=20_000), "y": rng.normal(size=20_000)})
    rows = sample.Sample(fit._data)
    assert rows.is_extreme.any() and not rows.is_whole
    close(rows.stands_for[rows.is_extreme], 1)
    close(rows.stands_for.sum(), 20_000)
