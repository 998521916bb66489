"""Absorbed effects give the answers of the same model with dummies."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Pieces, close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.fitting.sample import Sample
from leastwise.linalg import conjugate_gradient, crosstab, fixed_effect_solver


def panel(seed, rows=160, sets=1, left=1.0):
    """Unbalanced, in so many unconnected sets. The effects explain all but `left` of x."""
    rng = np.random.default_rng(seed)
    island = rng.integers(sets, size=rows)
    unit = island * 100 + rng.geometric(0.12, rows)
    place, year = island * 100 + rng.integers(5, size=rows), rng.integers(4, size=rows)
    effects = np.sin(unit) + np.cos(place)
    x, z = effects + left * rng.normal(size=rows), rng.normal(50, 3, rows)
    columns = {"unit": unit, "place": [f"p{i}" for i in place], "year": year, "x": x, "z": z}
    columns |= {"g": rng.choice(list("abcdef"), rows), "w": rng.uniform(0.2, 3, rows)}
    return pl.DataFrame(columns | {"y": x + z + 3 * effects + rng.normal(size=rows)})


def without_singletons(table, effects):
    while (kept := table.filter(pl.len().over(x) > 1 for x in effects)).height < table.height:
        table = kept
    return table


def with_dummies(table, effects, terms="x + z", **options):
    factors = [
        f"factor({x[0]})" if len(x) == 1 else f"interaction({', '.join(x)})" for x in effects
    ]
    rows = without_singletons(table, effects)
    return lw.lm(f"y ~ {' + '.join(factors)} + {terms}", rows, **options), rows


def absorbing(table, effects, terms="x + z", **options):
    return lw.lm(f"y ~ {terms} | {' + '.join(map('^'.join, effects))}", table, **options)


EFFECTS = [
    [["unit"]],
    [["place"], ["unit"]],
    [["unit"], ["place"], ["year"]],
    [["unit"], ["place", "year"], ["year"]],
]
SEEDS, WEIGHTS = st.integers(0, 10**6), st.sampled_from([None, "w"])


@given(SEEDS, st.sampled_from(EFFECTS), st.integers(1, 3), WEIGHTS)
def test_absorbed_equals_dummies(seed, effects, sets, weights):
    table = panel(seed, 160 * sets, sets)
    fit = absorbing(table, effects, "x + z + g", weights=weights)
    wanted, rows = with_dummies(table, effects, "x + z + g", weights=weights)
    for vcov in (None, "HC1", "HC3"):
        close(fit.tidy(vcov=vcov), wanted.tidy(vcov=vcov)[-7:], 1e-7, 1e-9)
    for name in ("nobs", "df_residual", "r_squared", "adj_r_squared", "aic"):
        close(getattr(fit, name), getattr(wanted, name))
    close(fit.predict(rows), wanted.fitted())
    close(fit.residuals(), wanted.residuals(), atol=1e-9)
    close(fit.influence()["hat"], wanted.influence()["hat"], 1e-8)
    close(fit.anova(2), wanted.anova(2)[-4:], 1e-7)
    close(fit.drop1()[1:], wanted.drop1()[-3:], 1e-7)


@given(SEEDS, st.sampled_from(EFFECTS[1:]), st.integers(1, 3), WEIGHTS, st.booleans())
def test_when_the_effects_explain_nearly_all(seed, effects, sets, weights, iterates):
    table = panel(seed, 160 * sets, sets, left=1e-6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixed_effect_solver, "FACTORED_LEVELS", 0 if iterates else 1000)
        fit = absorbing(table, effects, weights=weights)
    wanted, _ = with_dummies(table, effects, weights=weights)
    gaps = (fit.tidy()["estimate"] - wanted.tidy()["estimate"][-2:]) / fit.tidy()["std_error"]
    close(gaps, [0, 0], atol=1e-6)
    close(fit.rss, wanted.rss, 1e-7)
    is_bound = "conservative" in " ".join(fit.summary().notes)
    assert (
        fit.df_residual <= wanted.df_residual if is_bound else fit.df_residual == wanted.df_residual
    )


@pytest.mark.parametrize("moves", ["ring", "random", "rarely"])
def test_each_way_to_iterate_solves_the_normal_equations(moves):
    rng, rows = np.random.default_rng(1), np.arange(30_000)
    firms = {
        "ring": rows % 1103,
        "random": rng.integers(1100, size=len(rows)),
        "rarely": (rows // 10 + (rng.random(len(rows)) < 0.1) * rng.integers(40, size=len(rows)))
        % 1100,
    }
    table = {"worker": rows // 10, "firm": firms[moves], "year": rows % 10}
    x = rng.normal(size=len(rows)) + np.sin(table["firm"] / 100)
    fit = lw.lm("y ~ x | worker + firm + year", table | {"x": x, "y": x + rng.normal(size=len(x))})
    residuals = fit.residuals()
    for codes in table.values():
        unexplained = np.linalg.norm(np.bincount(codes, residuals) / np.bincount(codes) ** 0.5)
        assert unexplained < conjugate_gradient.TOLERANCE * 2.5 * np.linalg.norm(
            residuals
        )  # y's and x's
    close([x @ residuals, residuals @ residuals], [0, fit.rss], atol=1e-5)


def test_failing_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(fixed_effect_solver, "MOST_STEPS", 1)
    rows = np.arange(30_000)
    table = {"a": rows // 3, "b": rows % 1103, "x": np.sin(rows), "y": np.sin(rows % 1103 / 99)}
    refused(lambda: lw.lm("y ~ x | a + b", table), "did not converge")


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_stream_with_gaps_gives_the_same(weights, monkeypatch):
    monkeypatch.setattr(crosstab, "_SMALL_CELLS", 0)
    table = panel(3, 2000, sets=2).with_columns(
        pl.when(pl.col("w") < 2.9).then(pl.col("unit", "z"))
    )
    effects, options = EFFECTS[3], {"weights": weights, "vcov": lw.Cluster("place")}
    streamed = absorbing(Pieces(*table.iter_slices(130)), effects, **options)
    assert str(streamed.summary()) == str(absorbing(table, effects, **options).summary())
    close(streamed.coef["x"], with_dummies(table.drop_nulls(), effects, **options)[0].coef["x"])


def test_counts_past_a_byte_are_kept(monkeypatch):
    monkeypatch.setattr(crosstab, "_SMALL_CELLS", 0)
    pairs = np.zeros(200, int), np.ones(200, int), None
    one = crosstab.Crosstab.of(pairs, (2, 2), 800)
    assert one.merge(one).merge(one.merge(one)).total().tolist() == [[0, 800], [0, 0]]


def test_a_predictor_that_the_effects_explain():
    table = panel(0).with_columns(
        fixed=pl.col("unit").sqrt(), age=pl.col("unit") / 7 + pl.col("year")
    )
    for data in (table, table.cast({"age": pl.Float32})):
        fit = lw.lm("y ~ fixed + age + x | unit + year", data)
        assert np.isnan([fit.coef["fixed"], fit.coef["age"]]).all()
        close(fit.tidy()[2:], lw.lm("y ~ x | unit + year", data).tidy(), 1e-6)
    assert "explained by the absorbed effects" in " ".join(fit.summary().notes)
    fit, row = lw.lm("y ~ fixed + x | unit", table), table.filter(unit=1).head(1)
    assert np.isfinite(fit.predict(row)).all()
    with pytest.warns(lw.LeastwiseWarning, match="effects explain"):
        assert np.isnan(fit.predict(row.with_columns(fixed=1.5))).all()


def test_levels_that_are_unknown_or_unconnected_have_no_prediction():
    fit = lw.lm("y ~ x | unit + place", panel(0, 400, sets=2))
    new = {"x": 0, "unit": [1, 1, 999, None], "place": ["p0", "p100", "p0", "p0"]}
    with pytest.warns(lw.LeastwiseWarning, match="NaN for 2 rows"):
        assert np.isnan(fit.predict(new)).tolist() == [False, True, True, True]
    assert "2 sets" in fit.summary().notes[0]


@pytest.mark.parametrize("effects", EFFECTS[:3])
def test_the_effects_add_up_to_the_fitted_values(effects):
    table = without_singletons(panel(1, 400, sets=2), effects)
    fit = absorbing(table, effects, "x")
    total = fit.coef["x"] * table["x"].to_numpy()
    for number, (name, found) in enumerate(fit.fixed_effects().items()):
        total += table.join(found.to_polars(), name, "left", maintain_order="left")[
            "estimate"
        ].to_numpy()
        assert (found["estimate"][0] == 0) == (number > 0)
    close(total, fit.fitted())


def test_clustered_errors_do_not_count_nested_effects():
    table = without_singletons(panel(2, 600), EFFECTS[0]).with_columns(region=pl.col("unit") // 2)
    fit, (wanted, _) = absorbing(table, EFFECTS[0]), with_dummies(table, EFFECTS[0])
    ratio = np.sqrt(wanted.df_residual / (fit.nobs - 3))
    for by, factor in (("unit", ratio), ("region", ratio), ("g", 1)):
        errors = [x.tidy(vcov=lw.Cluster(by, "CR1"))["std_error"][-2:] for x in (fit, wanted)]
        close(errors[0], factor * errors[1])
    close(*(x.tidy(vcov=lw.Cluster("region", "CR2"))[-2:] for x in (fit, wanted)), 1e-7)
    close(*(x.tidy(vcov=lw.Cluster("g", "CR2"))[-2:] for x in (fit, wanted)), 1e-7)
    refused(lambda: fit.tidy(vcov=lw.Bootstrap()), "absorbed effects")
    assert "| unit" in " ".join(wanted.summary(lw.Cluster("unit", "CR1")).notes)


def test_one_treated_cluster_has_no_clustered_error():
    table = panel(4, 600).with_columns(d=((pl.col("unit") == 1) & (pl.col("year") > 1)).cast(int))
    errors = lw.lm("y ~ d + x | unit + year", table, vcov=lw.Cluster("unit")).tidy()["std_error"]
    assert np.isnan(errors).tolist() == [True, False]


def test_effects_agree_with_those_of_dummies():
    table = panel(5, 500)
    fit, (wanted, _) = (
        absorbing(table, EFFECTS[1], "x * g"),
        with_dummies(table, EFFECTS[1], "x * g"),
    )
    close(fit.slopes("x", by="g"), wanted.slopes("x", by="g"), 1e-7)
    close(fit.pairwise("g"), wanted.pairwise("g"), 1e-6)
    for vcov in (None, "HC1"):
        tests = (lw.anova(x.update("~ . - x:g"), x, vcov=vcov)["p_value"] for x in (fit, wanted))
        close(*tests, 1e-7)
    refused(lambda: fit.means("unit"), "absorbed")
    complete = table.drop_nulls()[:20]
    close(fit.predict(complete, "confidence"), wanted.predict(complete, "confidence"), 1e-6)
    refused(fit.step, "absorbed")


def test_saved_and_pickled(tmp_path):
    table = without_singletons(panel(6, 400, sets=2), EFFECTS[3])
    fit = absorbing(table, EFFECTS[3], vcov=lw.Cluster("unit"))
    fit.save(tmp_path / "model.json")
    for twin in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(twin.summary()) == str(fit.summary())
        close(twin.predict(table), fit.fitted())
        close(twin.fixed_effects()["place^year"], fit.fixed_effects()["place^year"])
    close(twin.tidy(vcov="HC3"), fit.tidy(vcov="HC3"))


def test_losing_most_rows_is_a_warning():
    with pytest.warns(lw.LeastwiseWarning, match="Only .* of the 600 rows"):
        lw.lm("y ~ x | round(z * 400)", panel(0, 600))


def test_formulas():
    fit = lw.lm("y ~ . - 1 | factor(unit) + place:year", panel(0).drop("g", "w"))
    for change, formula in {
        "~ . - z": "y ~ x | unit + place^year",
        "~ . | . - unit": "y ~ x + z | place^year",
        "~ x | 0": "y ~ x",
    }.items():
        assert str(fit.update(change).formula) == formula
    refused(lambda: lw.lm("y ~ x > 0 | z < 50", panel(0)), "I()")
    refused(lambda: lw.lm("y ~ x | z", panel(0)), "alone in a level")


def test_check_advises_clustering_only_where_it_matters():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    x, noise = rng.normal(size=(2, 200, 10))
    for errors, kinds in ((noise, []), (noise.cumsum(axis=1), ["autocorrelation"])):
        table = {"unit": rows // 10, "x": x.cumsum(axis=1).ravel()}
        fit = lw.lm("y ~ x | unit", table | {"y": table["x"] + errors.ravel()})
        assert [x.kind for x in fit.check().findings if x.kind == "autocorrelation"] == kinds
    assert "Cluster" not in str(fit.update(vcov=lw.Cluster("unit")).check())


def test_the_hour_that_comes_twice_is_two_levels():
    hours = pd.date_range("2024-11-03", periods=4, freq="h", tz="America/New_York").repeat(4)
    table = pd.DataFrame({"k": hours, "x": np.sin(np.arange(16)), "y": np.arange(16) ** 2.0})
    fit = lw.lm("y ~ x | k", table)
    close(fit.predict(table), fit.fitted())
    close(fit.predict(table, type="terms")["x"], fit.coef["x"] * (table["x"] - table["x"].mean()))
    close(fit.effect_sizes()["added_r_squared"], fit.r_squared - fit.update("~ 1").r_squared)
    assert fit.df_residual == 11 and fit.fixed_effects()["k"].rows[0] == "2024-11-03 00:00:00"


def test_check_finds_a_curve_that_the_effects_would_drown():
    """Nearly all of x² is between the units, so it must be swept like the model's own columns."""
    rng, unit = np.random.default_rng(0), np.arange(1000) // 10
    x = rng.choice([-40, 0, 40], 100)[unit] + rng.normal(size=1000)
    z = rng.choice([-40, 0, 40], 100)[unit] + rng.normal(size=1000)
    table = {"y": x * z / 30 + rng.normal(size=1000), "x": x, "z": z, "unit": unit}
    assert lw.lm("y ~ x + z | unit", table).check().findings[0].formulas == [
        "y ~ x + z + x:z | unit"
    ]


def test_repeated_sweeps_remove_nearly_all_of_two_unbalanced_effects():
    rng = np.random.default_rng(0)
    firm = rng.integers(10, size=400)
    year = np.where(rng.random(400) < 0.6, firm, rng.integers(10, size=400))
    table = {"firm": firm, "year": year, "x": rng.normal(size=400), "y": rng.normal(size=400)}
    rows = Sample(lw.lm("y ~ x | firm + year", table)._data)
    explained = np.array([firm - 2.0 * year])  # an exact projection would leave none of this
    left = rows.fit.effects.swept(explained, rows.matrix)
    assert np.linalg.norm(left) < 0.1 * np.linalg.norm(explained - explained.mean())
