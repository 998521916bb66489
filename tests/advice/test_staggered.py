"""`check` on a plain treatment that units adopt at different times."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw

PANEL = pl.read_csv(Path(__file__).parent.parent / "oracle" / "staggered.csv", null_values="NA")
PANEL = PANEL.with_columns(post=(pl.col("year") >= pl.col("cohort")).cast(int))


def staggered(fit):
    return [x for x in fit.check().findings if x.kind == "staggered_adoption"]


@pytest.mark.parametrize(
    ("right", "better"),
    [
        ("post + x | unit + year", "sunab(cohort, year) + x | unit + year"),
        ("I(year >= cohort) | year + unit", "sunab(cohort, year) | year + unit"),
        ("post + factor(year) | unit", "sunab(cohort, year) + factor(year) | unit"),
    ],
)
def test_the_advice_is_a_formula_that_ends_the_finding(right, better):
    (finding,) = staggered(lw.lm(f"y ~ {right}", PANEL))
    assert "from year = 2003 to 2008" in finding.message
    assert f"fit y ~ {better}," in finding.advice
    assert not staggered(lw.lm(f"y ~ {better}", PANEL))


def test_a_count_model_is_warned_too():
    assert staggered(lw.glm("count ~ post | unit + year", PANEL, family="poisson"))


@pytest.mark.parametrize(
    "right",
    [
        "I(treated * (year >= 2005)) | unit + year",  # one date, though gaps hide it in some units
        "I(post * (year - cohort < 2)) | unit + year",  # the treatment ends
        "I(post * w) | unit + year",
        "post | unit",
    ],
)
def test_other_designs_are_left_alone(right):
    assert not staggered(lw.lm(f"y ~ {right}", PANEL))


def test_a_large_stream_is_judged_on_all_its_rows():
    unit, year = np.divmod(np.arange(160_000), 8)
    post = (year >= unit % 7 + 3).astype(float)
    rows = pl.DataFrame({"unit": unit, "year": year, "post": post})
    rows = rows.with_columns(y=post + np.random.default_rng(1).normal(size=len(unit)))
    (finding,) = staggered(lw.lm("y ~ post | unit + year", rows.lazy()))
    assert "from year = 3 to 7" in finding.message
