"""A mixed model gives one answer, however its rows are written, ordered or delivered."""

import datetime as dt
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Pieces, close
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw
from leastwise.formula.formula import parse_formula

BARS = ["(x | g)", "(1 | h/g)", "(x | g) + (1 | k)"]
bars, seeds = st.sampled_from(BARS), st.integers(0, 3)
few = settings(max_examples=settings().max_examples // 4)


def table_of(seed, ratio=1.0, rows=300):
    """The effects of g have `ratio` times the standard deviation of the residuals."""
    rng = np.random.default_rng(seed)
    g, k, x = rng.integers(48, size=rows), rng.integers(16, size=rows), rng.normal(size=rows)
    own, slope, outer, crossed = rng.normal(size=(4, 48))
    y = x + ratio * own[g] + slope[g] * x + 2 * outer[g // 3] + crossed[k] + rng.normal(size=rows)
    return pl.DataFrame({"y": y, "x": x, "g": g, "h": g // 3, "k": k, "w": rng.uniform(1, 3, rows)})


def answers(bar, data, y_unit=1.0, x_unit=1.0, **options):
    """What does not depend on the origin of x, in the original units."""
    fit = lw.lmer(f"y ~ x + {bar}", data, reml=False, **options)
    slope = fit.tidy()
    return [
        fit.log_likelihood + fit.nobs * np.log(y_unit),
        fit.sigma / y_unit,
        slope["estimate"][1] * x_unit / y_unit,
        slope["std_error"][1] * x_unit / y_unit,
        slope["df"][1],
        fit.glance()["icc"][0],
    ]


@few
@given(bars, seeds, st.integers(-8, 8), st.integers(-8, 8), st.sampled_from([0, 1e3, 1e8]))
def test_units_and_origins(bar, seed, y_power, x_power, origin):
    table, y_unit, x_unit = table_of(seed), 10.0**y_power, 10.0**x_power
    moved = table.with_columns((pl.col("y") + origin) * y_unit, (pl.col("x") - origin) * x_unit)
    close(answers(bar, moved, y_unit, x_unit), answers(bar, table), 1e-5)


def test_a_slope_in_a_time_stamp():
    table = table_of(0).with_columns((pl.col("x") * 3600).round())
    stamps = table.with_columns(x=dt.datetime(2024, 5, 1) + pl.duration(seconds="x"))
    close(answers("(x | g)", stamps), answers("(x | g)", table), 1e-6)


@few
@given(bars, seeds, st.randoms(use_true_random=False), st.lists(st.integers(0, 300), max_size=6))
def test_order_chunks_and_kinds_of_id(bar, seed, random, cuts):
    table = table_of(seed)
    shuffled = table.sample(fraction=1, shuffle=True, seed=random.randrange(100))
    named = shuffled.with_columns(pl.format("id {}", "g").alias("g"), pl.col("k") * -0.5)
    ends = [0, *sorted(cuts), table.height]
    pieces = Pieces(*(named[start:stop] for start, stop in pairwise(ends)))
    close(answers(bar, pieces, weights="w"), answers(bar, table, weights="w"), 1e-6)


@pytest.mark.parametrize("bar", BARS)
def test_a_query_and_dask(bar, tmp_path):
    table = table_of(1).sort("h")
    for number, part in enumerate(table.iter_slices(39)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    frame = dd.from_pandas(pd.DataFrame(table.to_dict(as_series=False)), npartitions=4)
    for data in (pl.scan_parquet(tmp_path / "*.parquet"), frame):
        close(answers(bar, data), answers(bar, table), 1e-6)


@pytest.mark.parametrize("bar", BARS)
def test_the_rows_are_read_once(bar):
    pieces = Pieces(*table_of(0).iter_slices(40))
    fit = lw.lmer(f"y ~ x + {bar}", pieces)
    assert pieces.passes == 1
    pieces.locked = True
    for result in (fit, fit.tidy(), fit.anova(), fit.variances(), fit.random_effects(se=True)):
        assert str(result)


@few
@given(bars, seeds, st.integers(0, 23))
def test_zero_weights_drop_their_rows(bar, seed, level):
    is_kept = (pl.col("g") != level) & (pl.col("w") > 1.2)
    table = table_of(seed).with_columns(w=pl.when(is_kept).then("w").otherwise(0))
    close(answers(bar, table, weights="w"), answers(bar, table.filter(is_kept), weights="w"), 1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_the_weights(unit):
    table = table_of(2)
    fits = [lw.lmer("y ~ x + (x | g)", table, weights=x) for x in ("w", f"w * {unit}")]
    close(fits[1].tidy(), fits[0].tidy(), 1e-6)
    close(fits[1].fitted(), fits[0].fitted(), 1e-6)


@pytest.mark.parametrize("ratio", [1e-4, 1e-2, 1, 1e3, 1e5])
def test_extreme_ratios_of_variances(ratio):
    """In a balanced layout, REML gives the estimates of the analysis of variance."""
    rng, levels, size = np.random.default_rng(0), 20, 6
    within, between = rng.normal(size=(levels, size)), rng.normal(size=levels)
    within -= within.mean(axis=1, keepdims=True)
    within /= np.sqrt(np.square(within).sum() / (levels * (size - 1)))
    between *= np.sqrt(ratio**2 + 1 / size) / between.std(ddof=1)
    data = {"y": (within + between[:, None]).ravel(), "g": np.repeat(np.arange(levels), size)}
    fit = lw.lmer("y ~ 1 + (1 | g)", data)
    # The standard error of a small variance is 0.06 here, and the search comes within 1/5000 of it.
    close(fit.variances()["variance"], [ratio**2, 1], 1e-4, 0.06 / 5000)
    close(fit.tidy()["std_error"], [between.std(ddof=1) / levels**0.5], 1e-4)


@pytest.mark.parametrize("bar", BARS)
def test_a_huge_variance_acts_as_fixed_effects_do(bar):
    table = table_of(0, ratio=1e4)
    fixed = bar.replace("(x | g)", "(0 + x | g)").replace("(1 | h/g)", "0")
    limit = (lw.lm if fixed == "0" else lw.lmer)(f"y ~ x + factor(g) + {fixed}", table)
    close(lw.lmer(f"y ~ x + {bar}", table).sigma, limit.sigma, 2e-2)


slopes = st.lists(st.sampled_from(["x", "w", "log(w)", "x:w"]), unique=True, max_size=2)


@given(st.sampled_from(["0", "1"]), slopes, st.sampled_from(["|", "||"]), st.data())
def test_the_text_of_random_terms_reads_back(intercept, slopes, bar, data):
    group = data.draw(st.sampled_from(["g", "h/g", "h:k", "`a b`", "factor(g)", "k/h/g"]))
    effects = " + ".join([intercept, *slopes]) if slopes else "1"
    formula = parse_formula(f"y ~ x + ({effects} {bar} {group}) + w")
    assert str(parse_formula(str(formula))) == str(formula)
    for again in (formula.with_random(formula.random), formula.updated(". ~ . - w")):
        pairs = zip(parse_formula(str(again)).random, formula.random, strict=True)
        assert all(ours.is_within(theirs) and theirs.is_within(ours) for ours, theirs in pairs)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_the_contrasts_do_not_change_the_degrees_of_freedom_of_anova(kind):
    table = table_of(0).with_columns(a=pl.format("a{}", pl.col("k") % 4))
    formula = "y ~ a * I(h < 3) + factor(w > 2) + (x | g)"
    tables = [
        lw.lmer(formula, table, contrasts={"a": coding}).anova(type=kind)
        for coding in ("treatment", "sum", "helmert")
    ]
    for other in tables[1:]:
        close(other, tables[0], 1e-6)


def test_update_and_the_dot():
    fit = lw.lmer("y ~ . + (x | g)", table_of(0).select("y", "x", "w", "g"))
    assert str(fit.formula) == "y ~ x + w + (x | g)"
    simpler = fit.update("~ . - w - (x | g) + (1 | g)")
    assert str(simpler.summary()) == str(lw.lmer("y ~ x + (1 | g)", table_of(0)).summary())
