"""What the batch gives for many groups at once equals what each group's own model gives."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close

import leastwise as lw


@pytest.fixture(scope="module")
def table():
    """Eight groups, with 3 to 45 clusters. One has a lone treated cluster, and one a short x."""
    rng, parts = np.random.default_rng(0), []
    for group, clusters in enumerate([3, 8, 8, 12, 29, 30, 45, 45]):
        ids = np.tile(np.arange(clusters), 200)[:150]
        x = rng.choice([1.0, 2.0], 150) if group == 2 else rng.normal(1e6 * group, 1 + group, 150)
        columns = {"g": group, "id": ids, "x": x, "y": rng.normal(size=150) + ids % 3}
        treated = ids == 0 if group in (3, 6) else rng.random(150) < 0.5
        others = {"t": treated * 1.0, "w": rng.choice([0, 1, 3.0], 150), "z": rng.normal(size=150)}
        parts.append(pl.DataFrame(columns | others))
    whole = pl.concat(parts).sample(fraction=1, shuffle=True, seed=0)
    return whole.with_columns(pl.when(pl.int_range(1200) % 40 != 0).then(pl.col("y")))


def assert_same(stacked, tables):
    for column in stacked.columns:
        expected = [x[column] if column in x.columns else [np.nan] * len(x) for x in tables]
        close(stacked[column], np.concatenate(expected), 1e-7, 1e-11)


@pytest.mark.parametrize("kind", [None, "CR1", "CR2"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + t", {}), ("y ~ 0 + z + t", {"subset": "z > -1"}), ("y ~ z + t", {"weights": "w"})],
)
def test_clusters(table, kind, formula, options):
    options = options | {"vcov": lw.Cluster("id", kind)}
    models = [lw.lm(formula, table.filter(g=g), **options) for g in range(8)]
    fits = lw.lm(formula, Pieces(*table.iter_slices(500)), by="g", **options)
    assert len(fits._fits.models) < 8 or (kind == "CR2" and "weights" in options)
    assert_same(fits.tidy(), [x.tidy() for x in models])
    assert_same(fits.glance(), [x.glance() for x in models])
    if kind == "CR1":
        assert f"For g = 4: {models[4].tidy().notes[0]}" in fits.tidy().notes


@pytest.mark.filterwarnings("ignore:1 model could not be fitted", "ignore:.*prediction is NaN")
@pytest.mark.parametrize("formula", ["y ~ poly(x, 3) + t", "y ~ t * poly(x, z, degree = 2)"])
def test_each_group_has_its_own_polynomials(table, formula, tmp_path):
    fits = lw.lm(formula, table, by="g", subset="z > -1.5")
    assert len(fits._fits.models) <= 1
    assert "needs more than" in fits.failures[2]
    rows = table.filter(pl.col("g") != 2).sort("g")
    models = [lw.lm(formula, x, subset="z > -1.5") for x in rows.partition_by("g")]
    for vcov in (None, "HC1", lw.Cluster("id")):
        assert_same(fits.tidy(vcov=vcov), [x.tidy(vcov=vcov) for x in models])
    assert str(fits[7].summary()).split("\n")[3:] == str(models[-1].summary()).split("\n")[3:]
    fits.save(tmp_path / "fits.json")
    expected = [x.predict(y, se=True) for x, y in zip(models, rows.partition_by("g"), strict=True)]
    for each in (fits, pickle.loads(pickle.dumps(fits)), lw.load(tmp_path / "fits.json")):
        assert_same(each.predict(rows, se=True), expected)


def test_a_far_value_costs_a_high_polynomial_no_digits():
    x = np.append(np.linspace(0, 1, 40), 3)
    rows = {"x": x, "y": np.random.default_rng(0).normal(size=41), "g": ["a"] * 41}
    formula = "y ~ poly(x, 14)"
    close(lw.lm(formula, rows, by="g")["a"].coef, lw.lm(formula, rows).coef, 1e-10)


@pytest.mark.parametrize("interval", [None, "confidence", "prediction"])
def test_intervals(table, interval):
    rows = table.sort("g")
    options = {"interval": interval, "level": 0.9, "se": True}
    fits = lw.lm("y ~ x + t + offset(z)", table, by="g")
    found = fits.predict(rows, **options)
    assert len(fits._fits.models) == 1
    assert_same(found, [fits[g].predict(rows.filter(g=g), **options) for g in range(8)])


@pytest.mark.parametrize(
    ("groups", "order", "passes"),
    [([1, 2, 4], "id", 2), ([4, 5, 7], "z", 3), ([1, 5, 7], "g", 3)],
)
def test_cr2_takes_another_pass_only_if_some_chunk_has_many_clusters(table, groups, order, passes):
    rows = table.filter(pl.col("g").is_in(groups)).sort(order)
    source = Pieces(rows[:150], rows[:0], rows[150:])
    found = lw.lm("y ~ z", source, by="g", vcov=lw.Cluster("id")).tidy()
    assert source.passes == passes
    models = [lw.lm("y ~ z", rows.filter(g=g), vcov=lw.Cluster("id")) for g in groups]
    assert_same(found, [x.tidy() for x in models])
