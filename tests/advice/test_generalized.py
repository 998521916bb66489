"""What `check` finds in generalized linear models, and whether its offers run."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.fitting import sample

ROWS = 400


def drawn(seed=0, rows=ROWS):
    """A table with sound responses, and others that each have one fault."""
    rng = np.random.default_rng(seed)
    x, z, exposure = rng.normal(size=rows), rng.uniform(1, 9, rows), rng.uniform(1, 5, rows)
    mean, chance = np.exp(0.5 + 0.4 * x), 1 / (1 + np.exp(-x))
    return {
        "x": x,
        "z": z,
        "exposure": exposure,
        "g": np.array(["a", "b", "c", "d"])[np.arange(rows) % 4],
        "unit": np.arange(rows) // 8,
        "w": rng.integers(1, 4, rows),
        "sampling": rng.uniform(100, 900, rows),
        "count": rng.poisson(mean),
        "yes": rng.binomial(1, chance),
        "of_ten": rng.binomial(10, chance),
        "amount": rng.gamma(3, mean / 3),
        "wide": rng.negative_binomial(mean, 0.5),
        "clumped": rng.negative_binomial(1, 1 / (1 + mean * exposure)),
        "wide_of_ten": rng.binomial(10, rng.beta(8 * chance, 8 * (1 - chance))),
        "inflated": np.where(rng.random(rows) < 0.3, 0, rng.poisson(3 * mean * exposure)),
        "bent": rng.binomial(1, 1 / (1 + np.exp(0.7 - x - 0.7 * x * x))),
        "power": rng.poisson(z**2),
    }


DATA = drawn()


def kinds(check):
    return [finding.kind for finding in check.findings]


def run(offer, fit):
    return fit.update(str(offer)) if offer.function == "lm" else eval(str(offer), {"fit": fit})


def test_false_alarms_are_rare_and_twofold_overdispersion_is_named():
    tables = [drawn(seed, 200) for seed in range(60)]

    def share(formula, family, holds):
        return np.mean([holds(kinds(lw.glm(formula, x, family=family).check())) for x in tables])

    assert share("yes ~ x + z + g", "binomial", bool) <= 0.1
    assert share("count ~ x + z + g", "poisson", bool) <= 0.1
    assert share("wide ~ x + z", "poisson", lambda found: "overdispersion" in found) >= 0.85


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cbind(of_ten, 10 - of_ten) ~ x", {"family": "binomial", "link": "probit"}),
        ("count ~ x", {"family": "poisson", "weights": "sampling"}),
        ("count ~ x", {"family": "poisson", "weights": "sampling / 1e9"}),
        ("count ~ x | unit", {"family": "poisson"}),
        ("count ~ 1", {"family": "negative_binomial"}),
        ("wide ~ x", {"family": "quasipoisson"}),
        ("amount ~ x + z", {"family": "gamma", "link": "log"}),
    ],
)
def test_a_sound_model_has_no_finding(formula, options):
    check = lw.glm(formula, DATA, **options).check()
    assert check.was_checked and not check.findings


def test_overdispersion_is_offered_two_families_with_true_figures():
    fit = lw.glm("clumped ~ x + offset(log(exposure))", DATA, family="poisson")
    check = fit.check()
    (finding,) = check.findings
    assert finding.kind == "overdispersion" and not finding.formulas
    assert "the negative binomial accounts for that" in finding.message
    wider, quasi = (run(offer, fit) for offer in finding.offers)
    assert f"theta is {wider.theta:.3g}" in finding.offers[0].gain
    assert check.tests["overdispersion", "statistic"] == pytest.approx(quasi.dispersion)
    assert kinds(wider.check()) == kinds(quasi.check()) == []
    robust = fit.update(vcov="HC1").check()
    assert not robust.findings and "overdispersion" in [x.kind for x in robust.remarks]


def test_grouped_outcomes_can_be_overdispersed_and_single_ones_cannot():
    fit = lw.glm("cbind(wide_of_ten, 10 - wide_of_ten) ~ x", DATA, family="binomial", link="probit")
    (finding,) = fit.check().findings
    assert list(map(str, finding.offers)) == ['fit.update(family="quasibinomial", link="probit")']
    single = lw.glm("yes ~ x", DATA, family="binomial", weights="w").check()
    assert "overdispersion" not in [*kinds(single), *single.tests.rows]


def test_a_table_of_frequencies_is_judged_as_its_rows_are():
    rows = pl.DataFrame(DATA).select("wide", "g")
    table = rows.group_by("wide", "g", maintain_order=True).len()
    expanded = lw.glm("wide ~ g", rows, family="poisson").check()
    counted = lw.glm("wide ~ g", table, family="poisson", weights="len").check()
    assert kinds(counted) == kinds(expanded) == ["overdispersion"]
    for test in ("overdispersion", "zeros"):
        assert counted.tests[test, "statistic"] == pytest.approx(expanded.tests[test, "statistic"])
    # The quasi family would take the frequencies for precisions.
    assert "quasi" not in counted.findings[0].remedy


@pytest.mark.parametrize(
    "options",
    [{}, {"firth": True}, {"subset": "-c(1, 2)", "weights": "w"}, {"subset": DATA["z"] > 2}],
)
def test_excess_zeros_are_offered_two_parts_that_run(options):
    fit = lw.glm("inflated ~ x + offset(log(exposure))", DATA, family="poisson", **options)
    finding = fit.check().findings[0]
    assert finding.kind == "excess_zeros" and "negative binomial expects" in finding.message
    whether, how_many = (run(offer, fit) for offer in finding.offers)
    assert whether.nobs == fit.nobs and 0.6 < how_many.nobs / fit.nobs < 0.8
    assert how_many.coef["x"] == pytest.approx(0.4, abs=0.05)


def test_whole_weights_beside_a_continuous_predictor_are_sampling_weights():
    fits = (lw.glm("yes ~ x + z", drawn(k), family="binomial", weights="20 * w") for k in range(10))
    checks = [fit.check() for fit in fits]
    assert sum(bool(check.findings) for check in checks) <= 1
    assert 'update(vcov="HC1")' in " ".join(checks[0].notes)


def test_a_count_that_cannot_be_zero():
    assert "no_zeros" in kinds(
        lw.glm("count ~ x", DATA, family="poisson", subset="count > 0").check()
    )


def test_fractions_need_the_quasi_family():
    with pytest.warns(lw.LeastwiseWarning):
        fit = lw.glm("I(count / exposure) ~ x", DATA, family="poisson")
    (finding,) = fit.check().findings
    assert finding.kind == "not_counts" and "quasipoisson" in finding.remedy


@pytest.mark.parametrize(
    ("formula", "family", "offer"),
    [
        ("bent ~ x + z", "binomial", "bent ~ x + z + I(x^2)"),
        ("bent ~ x | g", "binomial", "bent ~ x + I(x^2) | g"),
        ("power ~ z + x", "poisson", "power ~ log(z) + x"),
        ("amount ~ x", "gamma", 'fit.update(link="log")'),
    ],
)
def test_a_curve_is_the_only_finding_and_its_offer_cures_it(formula, family, offer):
    fit = lw.glm(formula, DATA, family=family)
    (finding,) = fit.check().findings
    assert finding.kind == "nonlinearity" and list(map(str, finding.offers)) == [offer]
    assert not run(finding.offers[0], fit).check().findings


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial"])
def test_one_wild_count_is_an_outlier_and_not_overdispersion(family):
    counts = DATA["count"].copy()
    counts[3] = 60
    (finding,) = lw.glm("y ~ x", DATA | {"y": counts}, family=family).check().findings
    assert (finding.kind, finding.rows) == ("outlier", ["4"])


def test_influence_is_measured_by_a_true_refit():
    table = {"x": np.append(9, DATA["x"][1:]), "y": np.append(12, DATA["count"][1:])}
    fit = lw.glm("y ~ x", table, family="poisson")
    (finding,) = fit.check().findings
    assert (finding.kind, finding.rows) == ("influence", ["1"])
    assert f"to {fit.update(subset='-c(1)').coef['x']:.3g} " in finding.message


@pytest.mark.parametrize(("link", "offers"), [("logit", 1), ("probit", 0)])
@pytest.mark.parametrize("level", ["a", "d"])
def test_separation_is_not_called_collinearity(level, link, offers):
    table = DATA | {"y": np.where(DATA["g"] == level, 0, DATA["yes"])}
    with pytest.warns(lw.LeastwiseWarning):
        fit = lw.glm("y ~ x + g", table, family="binomial", link=link)
    (finding,) = fit.check().findings
    assert (finding.kind, finding.terms, len(finding.rows)) == ("separation", ["g"], ROWS / 4)
    assert len(finding.offers) == offers
    assert all(not run(offer, fit).check().findings for offer in finding.offers)


def test_an_aliased_column_is_collinearity():
    assert kinds(lw.glm("yes ~ x + I(2 * x)", DATA, family="binomial").check()) == ["collinearity"]


@pytest.mark.parametrize(
    ("events", "problems", "remarks"), [(7, 1, 0), (8, 0, 1), (19, 0, 1), (20, 0, 0), (393, 1, 0)]
)
def test_the_rarer_outcome_is_counted_against_the_slopes(events, problems, remarks):
    table = DATA | {"y": np.arange(ROWS) < events}
    check = lw.glm("y ~ x + z", table, family="binomial").check()
    assert kinds(check).count("few_events") == problems
    assert [x.kind for x in check.remarks].count("few_events") == remarks


def test_a_wrong_variance_function_is_offered_the_right_one():
    fit = lw.glm("amount ~ x", DATA, family="gaussian", link="log")
    (finding,) = (x for x in fit.check().findings if x.kind == "heteroscedasticity")
    assert list(map(str, finding.offers)) == ['fit.update(family="gamma", link="log")']


def test_serial_counts_are_named_and_sorted_ones_are_not():
    rng = np.random.default_rng(2)
    wave = rng.poisson(np.exp(2 + 0.3 * np.sin(np.arange(ROWS) / 5)))
    assert "autocorrelation" in kinds(lw.glm("y ~ x", DATA | {"y": wave}, family="poisson").check())
    ordered = pl.DataFrame(DATA).sort("g", "count")
    assert not lw.glm("count ~ x + g", ordered, family="poisson").check().findings


def test_a_sample_of_a_query_with_missing_values(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 1_000)
    table = drawn(rows=5_000)
    table["x"][::10] = np.nan
    table["count"][4_001] = 80
    frame = pl.DataFrame(table).lazy()
    check = lw.glm("count ~ x", frame, family="poisson").check()
    assert (check.findings[0].kind, check.findings[0].rows) == ("outlier", ["4002"])
    assert "random sample" in str(check)
    assert kinds(lw.glm("wide ~ x", frame, family="poisson").check()) == ["overdispersion"]


def test_models_with_nothing_to_examine_or_to_estimate():
    saturated = lw.glm("y ~ g", {"y": [30, 50, 90], "g": list("abc")}, family="poisson").check()
    assert not saturated.was_checked
    fixed = lw.glm("clumped ~ 0 + offset(log(exposure))", DATA, family="poisson").check()
    assert "overdispersion" in kinds(fixed)
