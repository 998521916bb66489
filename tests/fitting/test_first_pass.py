"""A stream's levels are found in the pass that fits, and its quartiles in the pass after."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw
from leastwise.data.sources.quantiles import Brackets

FORMULAS = [
    "y ~ x + g",
    "y ~ 0 + g + x",
    "y ~ x * g + h",
    "y ~ g * h",
    "y ~ g:h",
    "y ~ g / x",
    "y ~ C(g, sum) * x + C(h, helmert)",
    "y ~ x:z + x:g",
    "y ~ h:g + x:g:h",
    "y ~ factor(k) * x + I(z > 0)",
    "y ~ ordered(k) + relevel(factor(g), ref='c')",
    "y ~ cut(z, c(-9, -1, 0, 1, 9)) + offset(x)",
]


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.normal(size=rows) for name in "xzy"}
    return pl.DataFrame(numbers).with_columns(
        g=pl.Series(rng.choice(list("abcd"), rows, p=[0.05, 0.45, 0.3, 0.2])),
        h=pl.Series(rng.choice(["u", "v", "w"], rows)).scatter([3, 50], None),
        k=rng.choice([2, 10, 33], rows),
        w=rng.choice([0, 1, 2.5], rows),
        firm=rng.integers(40, size=rows),
    )


def pieces(frame, cuts):
    ends = [0, *sorted(cuts), frame.height]
    return Pieces(*(frame[start:end] for start, end in itertools.pairwise(ends)))


@settings(max_examples=60)
@given(
    formula=st.sampled_from(FORMULAS),
    order=st.sampled_from(["x", "g", "h", "k", "w"]),
    is_descending=st.booleans(),
    cuts=st.lists(st.integers(0, 400), max_size=6),
    options=st.sampled_from([{}, {"weights": "w"}, {"subset": "x > -1"}]),
)
def test_any_division_of_the_rows_gives_one_fit(formula, order, is_descending, cuts, options):
    frame = table().sort(order, descending=is_descending)
    fit, expected = lw.lm(formula, pieces(frame, cuts), **options), lw.lm(formula, frame, **options)
    assert str(fit.summary()) == str(expected.summary())
    close(fit.anova()["Sum Sq"], expected.anova()["Sum Sq"], 1e-8, 1e-10)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x * g + h"])
@pytest.mark.parametrize("vcov", [None, "HC3", lw.Cluster("firm")])
def test_a_summary_takes_two_passes(formula, vcov):
    frame = table(5000).sort("g")
    source = pieces(frame, [1000, 1000, 3000])
    fit = lw.lm(formula, source)
    assert source.passes == 1
    assert str(fit.summary(vcov=vcov)) == str(lw.lm(formula, frame).summary(vcov=vcov))
    assert source.passes == 2


def test_quartiles_are_exact_when_the_sample_is_not_typical():
    # The sample takes every 37th row, and these are all far above the rest.
    frame = table(37 * 200).with_columns(pl.col("y") + pl.Series(np.tile([50] + 36 * [0], 200)))
    source = pieces(frame, [3700])
    assert str(lw.lm("y ~ x", source).summary()) == str(lw.lm("y ~ x", frame).summary())
    assert source.passes == 3


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=60), st.integers(0, 60))
def test_a_tally_gives_exact_quantiles(values, cut):
    values, shares = np.array(values, float), [0, 0.25, 0.5, 0.75, 1]
    brackets = Brackets.from_sample(values, shares)
    found = brackets.tally(values[:cut]).merge(brackets.tally(values[cut:])).quantiles()
    close(found, np.quantile(values, shares))


@pytest.mark.parametrize(
    "fitted",
    [
        lambda data: lw.lm("y ~ x + g", data),
        lambda data: lw.lm("y ~ x | firm", data),
        lambda data: lw.rlm("y ~ x + g", data),
        lambda data: lw.gls("y ~ x + g", data),
        lambda data: lw.lasso("y ~ x + g", data, penalty=0.01),
        lambda data: lw.glm("k ~ x + g", data, family="poisson"),
        lambda data: lw.lmer("y ~ x + (1 | firm)", data),
        lambda data: lw.ivreg("y ~ x | z", data),
    ],
)
def test_a_pickle_holds_none_of_the_sample(fitted, tmp_path):
    frame = table()
    frame.write_parquet(tmp_path / "rows.parquet")
    pickled = pickle.dumps(fitted(tmp_path / "rows.parquet"))
    assert b"SpacedRows" not in pickled
    assert frame["x"].to_numpy()[[0, 37]].tobytes() not in pickled


def test_a_check_or_a_report_takes_three_passes(monkeypatch, tmp_path):
    monkeypatch.setattr("leastwise.fitting.sample.MOST_ROWS", 1000)
    for work in (lambda fit: fit.check(), lambda fit: fit.report(tmp_path / "report.html")):
        source = pieces(table(5000, seed=1), [2000])
        work(lw.lm("y ~ x + g", source))
        assert source.passes == 3  # the fit, the sample with its sums, and the unused columns


def test_text_that_parquet_codes_as_it_reads_is_still_text(monkeypatch, tmp_path):
    monkeypatch.setattr("leastwise.data.files.parquet._MANY_ROWS", 100)
    frame = table(600).with_columns(pl.col("firm").cast(pl.String))
    for number, part in enumerate([frame[:300], frame[300:350], frame[350:]]):
        part.write_parquet(tmp_path / f"{number}.parquet")
    assert lw.read(tmp_path).equals(frame) and lw.read(tmp_path).schema == frame.schema
    formula, subset = "y ~ x * g + h", "g != 'b' & firm != '7'"
    fit, expected = (lw.lm(formula, data, subset=subset) for data in (tmp_path, frame))
    for vcov in (lw.Cluster("firm"), lw.Bootstrap(20, cluster="firm")):
        assert str(fit.summary(vcov=vcov)) == str(expected.summary(vcov=vcov))
    assert fit.augment().schema == expected.augment().schema


def test_files_that_repeat_one_another_still_give_a_fair_sample(monkeypatch):
    monkeypatch.setattr("leastwise.data.sources.spaced_rows._MOST_CELLS", 4_000)
    frame = table(37 * 2_000).select("x", "y")
    source = Pieces(*[frame] * 100)
    fit = lw.lm("y ~ x", source)
    assert "Residuals" in str(fit.summary())
    assert source.passes == 2
