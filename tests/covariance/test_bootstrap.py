import itertools

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from helpers import close

import leastwise as lw
from leastwise.covariance import resampling
from leastwise.covariance.kinds import covariance_of


def test_counts_are_multinomial_across_blocks():
    """A mean's bootstrap variance is known. The rows are sorted, so that blocks differ."""
    y = np.arange(1300.0)
    fit, kind = lw.lm("y ~ 1", {"y": y}), lw.Bootstrap(4000)
    close(fit.tidy(vcov=kind)["std_error"], [y.std() / 1300**0.5], 0.03)
    moves = covariance_of(fit._data, kind).resampled(fit._fit.estimated.coordinates)
    close(1300 * moves, np.round(1300 * moves), 0, 1e-6)  # so each draw has 1,300 rows
    assert abs(moves.mean()) < 0.5


def test_each_draw_is_the_weighted_fit_to_some_clusters(mixed):
    fit = lw.lm("y ~ x + z", mixed, weights="w")
    covariance = covariance_of(fit._data, lw.Bootstrap(200, cluster="g"))
    draws = covariance.estimates(fit._fit.estimated).draws
    refits = [
        lw.lm("y ~ x + z", pl.concat(mixed.filter(g=g) for g in picks), weights="w").coef
        for picks in itertools.combinations_with_replacement("Abc", 3)
    ]
    distances = np.abs(draws[:, None] - np.array(refits)).max(axis=2)
    assert distances.min(axis=1).max() < 1e-9 and len(set(distances.argmin(axis=1))) == 10
    assert covariance.df == 2


def test_errors_and_limits_are_those_of_the_draws(mixed):
    fit, kind = lw.lm("y ~ x + g + h", mixed), lw.Bootstrap(2000, seed=3)
    draws = covariance_of(fit._data, kind).estimates(fit._fit.estimated).draws
    close(fit.vcov(kind), np.cov(draws.T), 1e-7)
    close(fit.confint(vcov=kind), np.quantile(draws, [0.025, 0.975], axis=0).T)
    close(fit.tidy(vcov=kind)["std_error"], fit.tidy(vcov="HC1")["std_error"], 0.07)
    assert not np.allclose(fit.vcov(kind), fit.vcov(lw.Bootstrap(2000, seed=4)))


@pytest.mark.parametrize("kind", [lw.Bootstrap(300), lw.Bootstrap(300, cluster="h")])
def test_the_answer_is_the_same_from_every_source(mixed, folder, kind, monkeypatch):
    table = mixed.sort("h", maintain_order=True)
    expected = lw.lm("y ~ x + g", table, weights="w").tidy(vcov=kind)
    monkeypatch.setattr(resampling, "_HELD_CELLS", 1)  # and in three passes
    for data in (folder / "*.parquet", folder / "*.text", dd.from_pandas(table.to_pandas(), 7)):
        close(lw.lm("y ~ x + g", data, weights="w").tidy(vcov=kind), expected, 1e-8)


def test_a_rare_level_uses_the_draws_that_have_it():
    rng = np.random.default_rng(0)
    table = {"y": rng.normal(size=60), "g": ["a"] * 57 + ["b"] * 2 + ["c"]}
    table["y"][57:59] = 50, 52
    fit, kind = lw.lm("y ~ 0 + g", table), lw.Bootstrap(2000)
    tests = fit.tidy(vcov=kind)
    assert np.isnan(tests["std_error"]).tolist() == [False, False, True]
    close(fit.confint(vcov=kind)[1:2], [[50, 52]])
    close(tests["std_error"][1], 0.577**0.5, 0.04)  # E[1/k] for a Poisson k > 0 of mean 2
    close(np.diag(fit.vcov(kind)), np.square(tests["std_error"]))
    close(fit.hypothesis("gb", vcov=kind).statistic, tests["statistic"][1] ** 2)
    assert "rare level" in tests.notes[1] and "single row" in tests.notes[2]
    assert np.isnan(fit.summary(kind).f_test.statistic)
