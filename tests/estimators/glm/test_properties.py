"""What must hold of any generalized linear model, on random tables."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from glm_helpers import assert_same_estimates
from helpers import Pieces, close
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import leastwise as lw
from leastwise.estimators.glm import estimator
from leastwise.estimators.glm.rough_start import RoughFit

# The means are written out here, so that the tests do not rest on the library's own.
MEANS = {
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": lambda linear: 1 - np.exp(-np.exp(linear)),
    "cauchit": stats.cauchy.cdf,
    "log": np.exp,
    "identity": lambda linear: linear,
    "sqrt": np.square,
    "inverse": np.reciprocal,
}
MODELS = [
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit")),
    *(("poisson", link) for link in ("log", "sqrt")),
    *(("gamma", link) for link in ("log", "inverse")),
    *(("gaussian", link) for link in ("identity", "log")),
    ("quasibinomial", "logit"),
    ("quasipoisson", "log"),
    ("negative_binomial", "log"),
]
seeds = st.integers(0, 2**32 - 1)
every_model = pytest.mark.parametrize(("family", "link"), MODELS)
# A smaller seed is no simpler, so a failure is not shrunk.
a_few = settings(max_examples=settings().max_examples // 20, phases=[Phase.generate])


def drawn(seed, family, rows=300):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-1, 1, rows), rng.normal(50, 5, rows)
    firm, year = rng.integers(5, size=rows), rng.integers(3, size=rows)
    signal = 0.4 * x + 0.1 * firm - 0.1 * year
    if family.endswith("binomial") and family != "negative_binomial":
        y = rng.binomial(1, special.expit(signal))
    elif family in ("gamma", "gaussian"):
        y = rng.gamma(8, np.exp(signal))
    else:
        y = rng.poisson(rng.gamma(3, 2 * np.exp(signal)))
    columns = {"y": y, "x": x, "z": z, "firm": firm, "year": year, "o": rng.uniform(0, 0.02, rows)}
    columns |= {"g": rng.choice(["a", "b", "c"], rows), "site": rng.integers(12, size=rows)}
    return pl.DataFrame(columns | {"w": rng.integers(1, 4, rows)})


def variance(fit, family, means):
    if family == "negative_binomial":
        return means + means**2 / fit.theta
    if family.endswith("binomial"):
        return means * (1 - means)
    return means ** {"gaussian": 0, "gamma": 2}.get(family, 1)


@every_model
@a_few
@given(seed=seeds)
def test_the_score_equations_hold(family, link, seed):
    table = drawn(seed, family)
    fit = lw.glm("y ~ x * g + z + offset(o)", table, family=family, link=link, weights="w")
    x, y, w = np.asarray(fit.model_matrix()), table["y"].to_numpy(), table["w"].to_numpy()
    linear, mean = x @ fit.coef.values() + table["o"].to_numpy(), MEANS[link]
    slopes = (mean(linear * (1 + 1e-5)) - mean(linear * (1 - 1e-5))) / (2e-5 * linear)
    terms = x.T * w * slopes * (y - mean(linear)) / variance(fit, family, mean(linear))
    close(terms.sum(axis=1) / np.linalg.norm(terms, axis=1), 0, atol=1e-6)


@every_model
@a_few
@given(seed=seeds, weights=st.sampled_from([None, "w"]))
def test_absorbed_effects_equal_dummies(family, link, seed, weights):
    table, options = drawn(seed, family), {"family": family, "link": link, "weights": weights}
    absorbed = lw.glm("y ~ x + g + offset(o) | firm + year", table, **options, vcov="classical")
    dummies = lw.glm("y ~ x + g + offset(o) + factor(firm) + factor(year)", table, **options)
    for vcov in ("classical", "HC1", lw.Cluster("site", kind="CR1")):
        assert_same_estimates(dummies, absorbed, 1e-5, vcov=vcov)
    close(absorbed.deviance, dummies.deviance, 1e-7)
    assert absorbed.df_residual == dummies.df_residual
    new = drawn(seed + 1, family, 20)
    close(absorbed.predict(new), dummies.predict(new), 1e-6)
    close(*(fit.slopes(["x", "g"])["estimate"] for fit in (absorbed, dummies)), 1e-5, 1e-7)


@a_few
@given(seed=seeds, link=st.sampled_from(["logit", "probit", "cloglog"]), firth=st.booleans())
def test_a_grouped_binomial_equals_its_rows(seed, link, firth):
    rows = drawn(seed, "binomial")
    groups = rows.group_by("g", "firm", maintain_order=True).agg(won=pl.sum("y"), n=pl.len())
    options = {"family": "binomial", "link": "logit" if firth else link, "firth": firth}
    expanded = lw.glm("y ~ g + firm", rows, **options)
    for fit in (
        lw.glm("cbind(won, n - won) ~ g + firm", groups, **options),
        lw.glm("I(won / n) ~ g + firm", groups, weights="n", **options),
    ):
        assert_same_estimates(fit, expanded)
        close(fit.drop1()["p_value"], expanded.drop1()["p_value"], 1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
@a_few
@given(seed=seeds)
def test_whole_weights_equal_repeated_rows(family, seed):
    table = drawn(seed, family).with_columns(pl.col("w") - 1)
    repeated = table[np.repeat(np.arange(len(table)), table["w"])]
    fit = lw.glm("y ~ x + g + offset(o)", table, family=family, weights="w")
    want = lw.glm("y ~ x + g + offset(o)", repeated, family=family)
    assert_same_estimates(fit, want, 1e-6)
    for figure in ("deviance", "null_deviance", "aic"):
        close(getattr(fit, figure), getattr(want, figure), 1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + g + offset(o)", "y ~ x + g | firm"])
@a_few
@given(seed=seeds, model=st.sampled_from(MODELS), size=st.integers(70, 200))
def test_a_stream_equals_a_frame(formula, seed, model, size):
    family, link = model
    table = drawn(seed, family).sort("y", "g")  # so that a chunk may lack a level or an outcome
    options = {"family": family, "link": link, "weights": "w", "vcov": "HC1"}
    want = lw.glm(formula, table, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leastwise.estimators.glm.passes._SAMPLE_ROWS", 50)  # so that none are held
        for stream in (Pieces(*table.iter_slices(size)), table.lazy()):
            fit = lw.glm(formula, stream, **options)
            assert_same_estimates(fit, want, 1e-6)
            close(fit.glance(), want.glance(), 1e-6)


@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
def test_dask_equals_a_frame(family, monkeypatch):
    monkeypatch.setattr("leastwise.estimators.glm.passes._SAMPLE_ROWS", 50)
    table = drawn(0, family).sort("y", "g")
    fit = lw.glm("y ~ x + g", dd.from_pandas(table.to_pandas(), npartitions=3), family=family)
    assert str(fit.summary()) == str(lw.glm("y ~ x + g", table, family=family).summary())


@every_model
def test_the_sampled_start_changes_nothing(family, link, monkeypatch):
    table, starts, start = drawn(1, family, 40_000).sort("y"), [], RoughFit.start
    monkeypatch.setattr(RoughFit, "start", lambda *x: starts.append(start(*x)) or starts[-1])
    options = {"family": family, "link": link, "weights": "w"}
    formula = "y ~ x + z + I(2 * x) + g + offset(o)"
    fit = lw.glm(formula, table, **options)
    assert len(starts) == 1 and starts[0] is not None
    monkeypatch.setattr(estimator, "LARGE_ROWS", np.inf)
    monkeypatch.setattr("leastwise.estimators.glm.newton.LARGE_ROWS", np.inf)
    want = lw.glm(formula, table, **options)
    assert len(starts) == 1
    assert_same_estimates(fit, want, 1e-5)
    close(fit.deviance, want.deviance, 1e-7)
