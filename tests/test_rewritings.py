"""One model gives one answer: a model is drawn, written in two ways, and asked everything."""

import pickle
import warnings
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw

REFUSED = "refused"
SEEDS = st.integers(0, 2**31)
KINDS = ["classical", "HC1", "HC3", lw.Cluster("firm"), lw.Cluster("firm", kind="CR1")]
PIECES = [
    *("x", "z", "f", "x:f", "x * f", "f * treat", "x:treat", "treat:post", "treat * post"),
    *("x:region", "log(z)", "x + I(x^2)", "z + I(z > 5)", "f + x:I(f == 'q')", "f:post"),
    *("I(treat * post)", "x:z", "x:lone", "I(lone * post)"),
]
COLUMNS = ["x", "z", "f", "treat", "post", "region", "lone"]


@dataclass
class Study:
    """A small unbalanced panel with gaps, and a model for it."""

    rows: pl.DataFrame
    terms: str
    options: dict
    rng: np.random.Generator
    columns: list = field(default_factory=list)

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        firms, years = rng.integers(9, 15), rng.integers(6, 9)
        firm, year = np.divmod(np.arange(firms * years), years)
        n = len(firm)
        table = {"firm": firm, "year": year, "region": np.array(list("abc"))[firm % 3]}
        table |= {"treat": firm % 2, "post": 1 * (year >= 3), "lone": 1 * (firm == 0)}
        table |= {"f": rng.choice(list("pqr"), n), "x": rng.normal(size=n) + firm / 5}
        table |= {"z": rng.uniform(1, 9, n), "w": rng.uniform(0.3, 3, n)}
        table["y"] = table["x"] + firm % 4 + year / 3 + rng.normal(size=n) * (1 + table["treat"])
        rows = pl.DataFrame(table).filter(rng.random(n) > 0.05)
        rows = rows.with_columns(pl.when(pl.Series(rng.random(len(rows)) > 0.03)).then("y"))
        terms = " + ".join(rng.choice(PIECES, rng.integers(1, 4), replace=False))
        options = {"weights": "w" if rng.random() < 0.4 else None, "vcov": KINDS[rng.integers(5)]}

        formula = lw.lm(f"y ~ {terms}", rows).formula
        used = {name for variable in formula.predictors for name in variable.names()}

        return cls(rows, terms, options, rng, [name for name in COLUMNS if name in used])

    def fit(self, right=None, rows=None, **options):
        rows = self.rows if rows is None else rows
        return lw.lm(f"y ~ {right or self.terms}", rows, **self.options | options)

    def with_effects(self):
        """The terms, sometimes with effects that are dummies or absorbed."""
        return self.terms + self.rng.choice(
            ["", "", " + factor(firm)", " | firm", " | firm + year"]
        )


def questions(study):
    """Every public answer that does not depend on how the coefficients are named."""
    new = study.rows.drop_nulls().head(9)
    figures = "nobs df_residual sigma rss r_squared adj_r_squared log_likelihood aic bic".split()
    asked = {name: lambda fit, name=name: getattr(fit, name) for name in figures}
    asked |= {
        "fitted": lambda fit: fit.fitted(),
        "residuals": lambda fit: fit.residuals(),
        "influence": lambda fit: fit.influence(),
        "F test": lambda fit: fit.glance()[["statistic", "df"]],
        "predict": lambda fit: fit.predict(new),
        "confidence": lambda fit: fit.predict(new, "confidence"),
        "prediction": lambda fit: fit.predict(new, "prediction", vcov="classical"),
        "score": lambda fit: fit.score(new),
        "leave one out": lambda fit: fit.cross_validate().rmse,
        "folds": lambda fit: fit.cross_validate(4).rmse,
        "folds by firm": lambda fit: fit.cross_validate(groups="firm").rmse,
        "type 2": lambda fit: np.sort(fit.anova(2)["statistic"]),
        "drop1": lambda fit: np.sort(fit.drop1()["statistic"]),
        "effect sizes": lambda fit: np.sort(fit.effect_sizes()["partial_r_squared"]),
        "update": lambda fit: fit.update(data=study.rows).rss,
        "check": lambda fit: [len(finding.rows) for finding in fit.check().findings],
    }
    for name in study.columns:
        asked[f"slopes {name}"] = lambda fit, name=name: fit.slopes(name)
        asked[f"slopes {name} by"] = lambda fit, name=name: fit.slopes(name, by="post")
        if name not in "xz":
            asked[f"means {name}"] = lambda fit, name=name: fit.means(name)
            asked[f"pairwise {name}"] = lambda fit, name=name: fit.pairwise(name)
    return asked


def answer(question, fit):
    try:
        return np.asarray(question(fit), float)
    except lw.LeastwiseError:
        return REFUSED


def assert_twins(study, one, other, but=(), seen_as=lambda name, answer: answer):
    """They must agree, and refuse alike, on every question `but` those that start so."""
    for name, question in questions(study).items():
        if name.startswith(tuple(but)):
            continue
        first, second = answer(question, one), answer(question, other)
        about = f"{name}: {one.formula} and {other.formula}, with {study.options}"
        assert (first is REFUSED) == (second is REFUSED), about
        if first is not REFUSED:
            first, second = seen_as(name, first), seen_as(name, second)
            np.testing.assert_allclose(first, second, rtol=1e-6, atol=1e-7, err_msg=about)


def rewriting(test):
    """Run a test of one kind of rewriting on many studies."""

    @settings(max_examples=settings().max_examples // 2)
    @given(SEEDS)
    def run(seed):
        with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
            test(Study.drawn(seed))

    run.__name__ = test.__name__
    return run


@rewriting
def test_absorbed_effects_or_dummies(study):
    effects = [["firm"], ["year"], ["firm", "year"]][study.rng.integers(3)]
    absorbed = study.fit(f"{study.terms} | {' + '.join(effects)}")
    dummies = study.fit(" + ".join([study.terms, *(f"factor({x})" for x in effects)]))
    is_cr1 = study.options["vcov"] == KINDS[-1]

    def comparable(name, found):
        """CR1 does not count nested effects, so only whether there is an error must agree."""
        return np.c_[found[:, 0], 0 * found[:, 1]] if is_cr1 and found.ndim == 2 else found

    # Dummies are terms, with tests of their own, and means average over them in another way.
    differing = "F type drop1 effect means pairwise confidence prediction leave folds check"
    assert_twins(study, absorbed, dummies, differing.split(), comparable)


@rewriting
def test_the_order_within_an_interaction(study):
    terms = study.with_effects()
    swapped = terms
    for a, b in [("x", "f"), ("treat", "post"), ("x", "region"), ("f", "post"), ("x", "z")]:
        swapped = swapped.replace(f"{a}:{b}", f"{b}:{a}").replace(f"{a} * {b}", f"{b} * {a}")
    assert_twins(study, study.fit(terms), study.fit(swapped))


@rewriting
def test_an_aliased_main_effect_or_none(study):
    effects = study.rng.choice([" | firm + year", " + factor(firm) + factor(year)"])
    study.columns = sorted({*study.columns, "treat", "post"})
    bare = study.fit(f"treat:post + {study.terms}{effects}")
    full = study.fit(f"treat * post + {study.terms}{effects}")
    assert_twins(study, bare, full, but=["type", "drop1", "effect", "check"])


@rewriting
def test_a_zero_weight_or_a_dropped_row(study):
    terms, is_kept = study.with_effects(), study.rng.random(len(study.rows)) > 0.15
    is_kept &= study.rows["f"].to_numpy() != study.rng.choice(["p", "r", "none"])
    study.options["weights"] = "w"
    wild = study.rows.with_columns(w=pl.col("w") * is_kept, z=pl.col("z") + 500 * ~is_kept)
    study.rows = study.rows.filter(is_kept)
    # As in R, a row of zero weight has a residual, and a level of such rows an aliased column.
    differing = ["fitted", "residuals", *(["check"] if study.rows["f"].n_unique() < 3 else [])]
    assert_twins(study, study.fit(terms, wild), study.fit(terms), but=differing)


@rewriting
def test_a_group_or_a_subset(study):
    terms, half = study.with_effects(), study.rows.with_columns(half=pl.lit(1))
    other = half.with_columns(half=0, y=pl.col("y") * 3 + pl.col("z"))
    study.rows = pl.concat([half, other], how="vertical_relaxed").sample(
        fraction=1, shuffle=True, seed=0
    )
    group, subset = study.fit(terms, by="half")[1], study.fit(terms, subset="half == 1")
    assert_twins(study, group, subset)
    assert (
        str(group.check()).split("subset")[0][:200] == str(subset.check()).split("subset")[0][:200]
    )


@rewriting
def test_one_of_several_responses_or_one_on_their_rows(study):
    terms, has_both = study.with_effects(), pl.Series(study.rng.random(len(study.rows)) > 0.1)
    study.rows = study.rows.with_columns(other=pl.when(has_both).then(pl.col("z") ** 3))
    several = lw.lm(f"cbind(y, other) ~ {terms}", study.rows, **study.options)
    assert_twins(study, several["y"], study.fit(terms, subset="!is.na(other)"))


@rewriting
def test_another_coding(study):
    terms = study.with_effects()
    plain = study.fit(terms)
    if "depends on how" in " ".join(plain.summary().notes):
        return  # R's rule leaves a column out of `x:z + x:f`, and the summary says so
    factors = [name for name in ("f", "region") if name in map(str, plain.formula.predictors)]
    contrasts = {name: str(study.rng.choice(["sum", "helmert", "poly"])) for name in factors}
    assert_twins(study, plain, study.fit(terms, contrasts=contrasts), but=["check"])


@rewriting
def test_another_baseline(study):
    terms = study.with_effects()
    reversed_levels = study.rows.with_columns(pl.col("f").cast(pl.Enum(list("rqp"))))

    def in_any_order(name, found):
        return np.sort(np.abs(found[:, :2]), axis=0) if name.endswith(" f") else found

    one, other = study.fit(terms), study.fit(terms, reversed_levels)
    if "depends on how" in " ".join(one.summary().notes):
        return
    assert_twins(study, one, other, ["slopes f", "check"], in_any_order)


@rewriting
def test_an_expression_or_a_ready_column(study):
    terms = f"log(w):x + I(z > 7) + {study.with_effects()}".replace("I(z > 7)", "I(w > 1)")
    study.rows = study.rows.with_columns(a=pl.col("w").log(), b=pl.col("w") > 1)
    ready = terms.replace("log(w)", "a").replace("I(w > 1)", "b")
    # A mean holds w at its mean, and not the ready column at its own.
    assert_twins(study, study.fit(terms), study.fit(ready), but=["means", "pairwise", "check"])


@rewriting
def test_pickled_or_fresh(study):
    fresh = study.fit(study.with_effects(), subset="z > mean(z) - 3")
    needing_other_columns = ["slopes", "folds by", "check"]
    assert_twins(study, fresh, pickle.loads(pickle.dumps(fresh)), but=needing_other_columns)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("rewritings") / "model.json"


@settings(max_examples=settings().max_examples // 2)
@given(SEEDS)
def test_saved_or_fresh(path, seed):
    with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
        study = Study.drawn(seed)
        fresh = study.fit(study.with_effects())
        fresh.save(path)
        needing_rows = "fitted residuals influence leave folds check slopes".split()
        if fresh.formula.absorbed:
            needing_rows += ["confidence", "prediction"]
        assert_twins(study, fresh, lw.load(path), but=needing_rows)
        assert str(lw.load(path).summary()) == str(fresh.summary())
