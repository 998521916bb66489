"""Clustering in several ways, CR2, and what a single cluster hides."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.covariance.kinds import covariance_of, kind_of
from leastwise.support import limits

ORACLE = Path(__file__).parents[1] / "oracle"
CASES = json.loads((ORACLE / "covariances.json").read_text(encoding="utf-8"))
KINDS = [
    lw.Cluster("firm"),
    lw.Cluster("name + year"),
    lw.Cluster("name", kind="CR2"),
    lw.Bootstrap(130),
    lw.Bootstrap(130, cluster="name"),
]


def panel(firms=12, years=8, seed=0):
    rng, n = np.random.default_rng(seed), firms * years
    firm, year = np.divmod(np.arange(n), years)
    x = rng.normal(size=n) + rng.normal(size=firms)[firm]
    y = x + rng.normal(size=n) + rng.normal(size=firms)[firm] + rng.normal(size=years)[year]
    table = {"y": y, "x": x, "w": rng.uniform(0.5, 4, n), "firm": firm, "year": year}
    return pl.DataFrame(table).with_columns(name=pl.format("f{}", "firm"))


@pytest.fixture(scope="module")
def oracle():
    tables = {name: lw.read(ORACLE / f"{name}.csv") for name in ("small", "large")}
    with pytest.warns(lw.LeastwiseWarning, match="differ only in case"):
        return [(x, lw.lm(x["formula"], tables[x["table"]], weights=x["weights"])) for x in CASES]


def test_cr2_is_estimatrs(oracle):
    compared = tested = 0
    for case, fit in oracle:
        covariance = covariance_of(fit._data, lw.Cluster(case["by"], kind="CR2"))
        ours = covariance.estimates(fit._fit.estimated)
        known = np.isfinite(ours.std_errors)
        assert known.all() or "single cluster" in ours.caveats[0]
        close(ours.std_errors[known], np.array(case["std_error"], float)[known], 1e-6)
        close(ours.df[known], np.array(case["df"], float)[known], 1e-6)
        compared += known.sum()
        rows = [fit._fit.design.names.index(name) for name in case["tested"]]
        if known[rows].all():
            basis, r = np.linalg.qr(fit._fit.estimated.coordinates[rows].T)
            test = covariance.joint_test(basis.T, np.linalg.solve(r.T, ours.values[rows]))
            close([test.statistic, test.df_residual], case["hotelling"], 1e-6)
            tested += 1
    assert compared > 300 and tested > 70


def test_several_ways_are_fixests_unless_a_variance_is_negative(oracle):
    same = repaired = 0
    for case, fit in oracle:
        table = fit.tidy(vcov=lw.Cluster(case["ways"]))
        variances, raw = np.asarray(table["std_error"]) ** 2, np.array(case["variance"])
        known = np.isfinite(variances)
        if "negative variance" in " ".join(table.notes):
            assert not case["is_definite"] and (variances[known] >= raw[known] * 0.999999).all()
            repaired += 1
        else:
            close(variances[known], raw[known], 1e-6)
            same += known.any()
    assert same > 20 and repaired > 20


def test_a_negative_variance_gives_way_to_the_larger_one_way_error():
    a, b = np.divmod(np.arange(36), 6)
    fit = lw.lm("y ~ 1", {"y": (-1.0) ** (a + b) + a / 20 + b / 50, "a": a, "b": b})
    close(fit.vcov(lw.Cluster(["a", "b"])), fit.vcov(lw.Cluster("a")))
    assert "negative variance" in fit.tidy(vcov=lw.Cluster(["a", "b"])).notes[1]


def test_the_repair_does_not_depend_on_units():
    table, kind = lw.read(ORACLE / "small.csv"), lw.Cluster("k + site")
    one, other = (lw.lm(f"y ~ {x} + z + a", table).tidy(vcov=kind) for x in ("x", "I(x / 1e3)"))
    assert "negative variance" in one.notes[1]
    close(one["statistic"], other["statistic"])


def test_ways_are_given_as_text_lists_or_arrays():
    table = panel()
    source = Pieces(*table.iter_slices(30))
    fit = lw.lm("y ~ x", source)
    before, expected = source.passes, fit.tidy(vcov=lw.Cluster(["firm", "year"]))
    assert source.passes == before + 1
    assert "firm (12 clusters) and year (8 clusters)" in expected.notes[0]
    assert covariance_of(fit._data, lw.Cluster("firm + year")).df == 7
    firm, year = table["name"].to_list(), table["year"].to_numpy()
    for by in ("~ firm + year", ("name", year), [firm, year], ["firm", "year", "firm"]):
        close(fit.tidy(vcov=lw.Cluster(by)), expected)
    close(fit.vcov(lw.Cluster(firm)), fit.vcov(lw.Cluster(["firm"])))
    tiny = lw.lm("y ~ 1", {"y": [1, 2, 4, 9], "a": [1, 2, 3, 4], "b": [1, 1, 1, 2]})
    close(tiny.vcov(lw.Cluster(list("aabb"))), [[2.5**2]])


@given(st.lists(st.integers(0, 96), max_size=5), st.sampled_from(KINDS), st.integers(0, 9))
def test_chunks_change_nothing(cuts, kind, seed):
    table = panel(seed=seed).sample(fraction=1, shuffle=True, seed=seed)
    edges = [0, *sorted(cuts), 96]
    pieces = Pieces(*(table[a:b] for a, b in itertools.pairwise(edges)))
    chunked = lw.lm("y ~ x", pieces, weights="w * (w > 1)")
    whole = lw.lm("y ~ x", table.filter(pl.col("w") > 1), weights="w").tidy(vcov=kind)
    assert np.isfinite(whole).all()
    close(chunked.tidy(vcov=kind), whole, 1e-8)


@given(st.integers(0, 1000), st.integers(3, 12))
def test_cr2_of_single_rows_is_hc2(seed, firms):
    fit = lw.lm("y ~ x + w", panel(firms, seed=seed))
    close(fit.vcov(lw.Cluster(np.arange(8 * firms), kind="CR2")), fit.vcov("HC2"), 1e-8)


def test_cr2_gives_df_to_any_number_of_rows():
    fit = lw.lm("y ~ x", panel(40), weights="w")
    covariance = covariance_of(fit._data, lw.Cluster("firm", kind="CR2"))
    rows = np.vstack([[0, 0], [np.nan, np.nan], np.random.default_rng(0).normal(size=(5000, 2))])
    df = covariance.df_of(rows)
    close(df[:2], [39, 39])
    close(df[2:5], covariance.df_of(1e200 * rows[2:5]))
    close(
        covariance.joint_test(np.eye(2)[:1], np.ones(1)).df_residual, covariance.df_of(np.eye(2))[0]
    )
    assert covariance.df_of(rows[:0]).shape == (0,)


@pytest.mark.parametrize("kind", [*KINDS[:3], KINDS[4]])
@pytest.mark.parametrize(("firms", "effects"), [(12, "name"), (60, "name"), (12, "I(firm == 3)")])
@pytest.mark.parametrize("pieces", [1, 3])
def test_one_treated_cluster_has_no_test(kind, firms, effects, pieces):
    table = panel(firms)
    data = table if pieces == 1 else Pieces(*table.iter_slices(table.height // pieces))
    model = f"y ~ x + I((firm == 3) * (year > 3)) + {effects} + factor(year)"
    tests = lw.lm(model, data, weights="w").tidy(vcov=kind)
    assert np.isnan(tests["p_value"][1:3]).tolist() == [False, True]
    assert "single cluster" in " ".join(tests.notes)
    several = lw.lm(model.replace("(firm == 3) *", "(firm < 3) *"), data).tidy(vcov=kind)
    assert np.isfinite(several["p_value"][1:3]).all()


@pytest.mark.parametrize("kind", ["CR1", "CR2"])
def test_a_column_nearly_all_in_one_cluster_has_no_test(kind):
    fit = lw.lm("y ~ x + I(w * ifelse(firm == 3, 3000, 1))", panel())
    assert np.isnan(fit.tidy(vcov=lw.Cluster("firm", kind))["p_value"]).tolist() == [0, 0, 1]


def test_a_large_factor_has_the_errors_of_its_written_columns():
    table, formula = panel(60, 30), "y ~ x * name"
    x, y = np.asarray(lw.model_matrix(formula, table)), table["y"].to_numpy()
    fit = lw.lm(formula, table, weights="w")
    rows = np.linalg.solve(x.T * table["w"].to_numpy() @ x, x.T * table["w"].to_numpy())
    sums = (rows * (y - x @ (rows @ y))).reshape(120, 60, 30).sum(axis=1)
    close(fit.vcov(lw.Cluster("year")), sums @ sums.T * 30 / 29 * 1799 / 1680, 1e-7, 1e-12)


def test_few_clusters_call_for_cr2():
    def cautions(firms, kind):
        return covariance_of(lw.lm("y ~ x", panel(firms))._data, lw.Cluster("firm", kind)).cautions

    assert 'lw.Cluster("firm", kind="CR2")' in cautions(49, "CR1")[0]
    assert cautions(50, "CR1") == cautions(10, "CR2") == []


def test_kinds_given_as_text_are_equal_and_know_their_columns():
    assert len({lw.Cluster("a"), lw.Cluster("~ a"), lw.Cluster(["a"]), lw.Cluster("a", "cr2")}) == 2
    assert lw.Bootstrap(9, cluster="a") == lw.Bootstrap(9, 0, "a") != lw.Bootstrap(9, 1, "a")
    assert lw.Cluster(np.arange(3)) != lw.Cluster(np.ones(3))
    assert kind_of("hc3") == kind_of("HC3") and kind_of("classical") is None
    source = Pieces(panel())
    assert lw.Cluster(["round(w) + year", np.arange(96)]).columns(source) == ["w", "year"]
    assert lw.Bootstrap(cluster="name").columns(source) == ["name"]
    assert lw.Bootstrap().columns(source) == []


@pytest.mark.parametrize(
    "wrong",
    [
        None,
        3.5,
        b"x",
        [],
        [None],
        ["firm", 3],
        [["firm"], "year"],
        {"a": 1},
        {1},
        np.ones((96, 2)),
        list,
        "",
        "1",
    ],
    ids=range(13),
)
def test_wrong_arguments_are_refused(wrong):
    fit = lw.lm("y ~ x", panel())
    refused(lambda: fit.vcov(lw.Cluster(wrong)))

    refused(lambda: lw.Bootstrap(wrong), "draws")
    refused(lambda: lw.Bootstrap(seed=wrong), "seed")
    if wrong is not None:
        refused(lambda: lw.Cluster("firm", kind=wrong), "CR2")
        refused(lambda: fit.vcov(lw.Bootstrap(cluster=wrong)))
        refused(lambda: kind_of(wrong), "Bootstrap")


def test_what_is_past_the_limits_is_refused(monkeypatch):
    fit, cr2 = lw.lm("y ~ x + w + year", panel()), lw.Cluster("firm", "CR2")
    refused(lambda: fit.vcov(lw.Cluster("firm + year", "CR2")), "one way")
    refused(lambda: fit.vcov(lw.Bootstrap(cluster="firm + year")), "one way")
    refused(lambda: fit.vcov(lw.Cluster("firm + I(x > 99)")), "I(x > 99) has one")
    refused(lambda: fit.vcov(lw.Bootstrap(10**9)), "draws × columns")
    monkeypatch.setattr(limits, "CR2_WORK", 1000)
    with pytest.warns(lw.LeastwiseWarning, match="no joint test"):
        assert np.isnan(fit.summary(cr2).f_test.statistic)
    monkeypatch.setattr(limits, "CR2_WORK", 500)
    refused(lambda: fit.vcov(cr2), "clusters × columns³")
    monkeypatch.setattr(limits, "CLUSTER_CELLS", 100)
    refused(lambda: fit.vcov(lw.Bootstrap(cluster="firm")), "in memory")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("formula", ["y ~ 0", "I(2 * x) ~ x", "y ~ factor(firm * 8 + year)"])
def test_a_model_with_nothing_to_test_has_no_tests(kind, formula):
    summary = lw.lm(formula, panel(3)).summary(kind)
    assert np.isnan(summary.coefficients["p_value"]).all() and "Call" in str(summary)
