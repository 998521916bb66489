"""The wild cluster bootstrap, against a refit for every pattern of signs."""

import itertools

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from panel_helpers import PANEL, PANEL_FILE

import leastwise as lw

ROWS = PANEL.drop_nulls().filter(pl.col("firm") <= 8).with_columns(y=pl.col("y") - pl.col("x"))
WILD = lw.Bootstrap(999, cluster="firm", kind="wild")
EFFECTS = [[], ["firm"], ["year"], ["firm", "year"]]


def by_refitting(equations, values, effects, weights):
    """The p-value of `equations` in the slopes of x and v, with every dummy written out."""
    root = np.sqrt(ROWS[weights].to_numpy()) if weights else np.ones(ROWS.height)
    dummies = [ROWS[name].to_dummies() for name in effects]
    x = np.column_stack([ROWS["x"], ROWS["v"], np.ones(ROWS.height), *dummies]) * root[:, None]
    y, in_cluster = ROWS["y"].to_numpy() * root, ROWS["firm"].to_dummies().to_numpy()
    inverse = np.linalg.pinv(x, 1e-10)
    tested = np.array(equations) @ inverse[:2]

    def wald(y):
        scores = tested * (y - x @ (inverse @ y)) @ in_cluster
        return (tested @ y - values) @ np.linalg.solve(scores @ scores.T, tested @ y - values)

    null = x @ inverse @ y - tested.T @ np.linalg.solve(tested @ tested.T, tested @ y - values)
    patterns = itertools.product([1, -1], repeat=8)
    draws = np.array([wald(null + (y - null) * (in_cluster @ signs)) for signs in patterns])
    return np.mean(draws >= wald(y) * (1 - 1e-11))


def fitted(effects=(), weights=None, rows=ROWS):
    return lw.lm(f"y ~ x + v | {' + '.join(effects) or 0}", rows, weights=weights, vcov=WILD)


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_p_values_and_intervals_are_those_of_refitting(effects, weights):
    fit = fitted(effects, weights)

    def expected(equations, values):
        return by_refitting(equations, values, effects, weights)

    table = fit.tidy(level=0.9)
    assert table["x", "p_value"] == expected([[1, 0]], [0])
    assert fit.estimate("v - x - 0.3")["p_value"][0] == expected([[-1, 1]], [0.3])
    assert fit.hypothesis("v = 1").p_value == expected([[0, 1]], [1])
    assert fit.hypothesis("x = 0.5", "v = 1").p_value == expected(np.eye(2), [0.5, 1])
    assert fit.summary().f_test.p_value == expected(np.eye(2), [0, 0])
    close(table["std_error"], fit.tidy(vcov=lw.Cluster("firm", kind="CR1"))["std_error"])
    for end, outward in (("conf_low", -1e-6), ("conf_high", 1e-6)):
        limit = table["x", end]
        assert expected([[1, 0]], [limit + outward]) <= 0.1 < expected([[1, 0]], [limit - outward])


def test_an_interval_holds_0_exactly_when_the_test_does_not_reject():
    fit = lw.lm("z ~ x + v + w + event", PANEL, vcov=WILD)
    for name, p in zip(fit.tidy().rows, fit.tidy()["p_value"], strict=True):
        for size, holds in ((p, False), (p - 1e-4, True)):
            table = fit.tidy(level=1 - size)
            assert (table[name, "conf_low"] < 0 < table[name, "conf_high"]) == holds


def test_random_signs_come_near_all_the_patterns_however_the_rows_are_stored():
    def p_values(rows, draws, seed=0):
        kind = lw.Bootstrap(draws, seed, "year", "wild")
        return lw.lm("v ~ x + z", rows, vcov=kind).tidy()["p_value"]

    drawn = p_values(PANEL, 4_000)
    close(drawn, p_values(PANEL, 2**14), atol=0.03)  # nearly 4 standard errors of 4,000 draws
    assert drawn.tolist() != p_values(PANEL, 4_000, seed=1).tolist()
    for rows in (PANEL_FILE, PANEL.lazy().reverse(), Pieces(PANEL[:9], PANEL[:0], PANEL[9:])):
        assert p_values(rows, 4_000).tolist() == drawn.tolist()


def test_aliased_columns_and_lone_clusters_have_no_test():
    table = lw.lm("y ~ x + I(2 * x) + I(firm == 3) + v", ROWS, vcov=WILD).tidy()
    for column in ("p_value", "conf_low"):
        assert np.isnan(table[column][1:]).tolist() == [False, True, True, False]


def test_too_few_clusters_give_an_interval_without_ends():
    fit = fitted(rows=ROWS.filter(pl.col("firm") <= 5))
    assert np.asarray(fit.confint())[1].tolist() == [-np.inf, np.inf]
    assert "no p-value can be below 0.0625" in " ".join(fit.summary().notes)


def test_a_saved_model_tests_its_coefficients_and_refuses_the_rest(tmp_path):
    fit = fitted()
    fit.save(tmp_path / "model.json")
    again = lw.load(tmp_path / "model.json")
    close(again.estimate("1 - v", level=0.8), fit.estimate("1 - v", level=0.8))
    refused(lambda: again.estimate("x + v"), "needs the rows")
    refused(lambda: again.hypothesis("x = 1", "v = 1"), "needs the rows")


def test_refusals():
    refused(lambda: lw.Bootstrap(kind="wild"), "cluster=")
    refused(lambda: lw.Bootstrap(cluster="firm", kind="tame"), "pairs", "wild")
    refused(lambda: lw.glm("event ~ x", ROWS, family="binomial", vcov=WILD), "least-squares")
    refused(lambda: lw.ivreg("y ~ x | z", ROWS, vcov=WILD), "instruments")
    two_ways = lw.Bootstrap(cluster=["firm", "year"], kind="wild")
    refused(lambda: lw.lm("y ~ x", ROWS, vcov=two_ways), "one way")
    refused(lambda: lw.lm("y ~ factor(year %% 3)", ROWS, vcov=WILD).pairwise("year"), "holm")
    refused(lambda: fitted().predict(ROWS[:2], "confidence", simultaneous=True), "simultaneous")


def test_methods_that_need_the_t_distribution_do_not_pass_for_the_bootstrap():
    line = lw.lm("y ~ x", ROWS, vcov=WILD)
    refused(lambda: line.calibrate(line.fitted().mean(), "confidence"), "wild", "calibrate")
    instrumented = lw.ivreg("y ~ x | I(x^3)", ROWS)
    refused(lambda: instrumented.confint(vcov=WILD, method="anderson_rubin"), "wild", "Anderson")
    fit = lw.lm("y ~ factor(year %% 3)", ROWS)
    options = {"contrast": "poly", "adjust": "scheffe"}
    refused(lambda: fit.means("year", vcov=WILD, **options), "Scheffé", "holm")
    resampled = fit.means("year", vcov=lw.Bootstrap(20), **options)
    assert "not its percentiles" in " ".join(resampled.notes)
