"""The methods that all models share, each against a right value for a generalized linear model."""

import pickle

import numpy as np
import polars as pl
import pytest
from glm_helpers import (
    SEPARATED,
    TABLE,
    WITH_GAPS,
    R,
    assert_same_estimates,
    estimates,
    glm_with_separation,
)
from helpers import close, refused, trimmed
from scipy import optimize, stats
from scipy.special import rel_entr
from sklearn import metrics

import leastwise as lw
from leastwise.cli import run

# The sites explain most of v, and all of odd.
BY_SITE = TABLE.with_columns(
    pl.col("flag").cast(int), v=pl.col("x") + 3 * pl.col("site"), odd=pl.col("site") % 2
)


def cases(key):
    return pytest.mark.parametrize("case", R[key], ids=lambda x: f"{x['family']} {x['formula']}")


def columns(table, *names):
    return np.transpose([table[name] for name in names])


def words(printable):
    return " ".join(str(printable).split())


# Printed output


@cases("texts")
def test_the_text_is_rs(case):
    fit = lw.glm(case["formula"], WITH_GAPS, family=case["family"], link=case["link"])
    assert case["summary"] in trimmed(fit.summary())
    assert case["anova"] in trimmed(fit.anova())


def test_the_negative_binomial_prints_and_is_tested_as_in_mass():
    small, large = (lw.glm(x, TABLE, family="negative_binomial") for x in ("count~x", "count~x+a"))
    # MASS counts only the iterations of its last fit.
    before, after = R["theta"]["summary"].split("Number of Fisher Scoring iterations: 1")
    assert words(before) in words(large.summary()) and words(after) in words(large.summary())
    close(lw.anova(small, large)["statistic"][1], R["theta"]["statistic"], 1e-7)


# Effects


@cases("effects")
def test_means_and_ratios_are_those_of_emmeans(case):
    fit = lw.glm(case["formula"], TABLE, family=case["family"])
    means, ratios = fit.means("a", type="response"), fit.pairwise("a", type="response")
    close(columns(means, "estimate", "std_error", "conf_low", "conf_high"), case["means"], 1e-6)
    close(columns(ratios, "estimate", "std_error", "p_value"), case["ratios"], 1e-5, 1e-12)
    assert ("odds ratio" in words(ratios)) == (case["family"] == "binomial")


@cases("effects")
def test_slopes_are_those_of_marginaleffects(case):
    fit = lw.glm(case["formula"], TABLE, family=case["family"])
    for name in ("x", "a"):
        close(estimates(fit.slopes(name)), case[name], 1e-4)


def test_the_notes_name_the_scale_and_the_test():
    fit = lw.glm("cbind(won, lost) ~ a + x", TABLE, family="binomial")
    assert "changes in the chance of a success" in words(fit.slopes())
    assert "logit scale" in words(fit.means("a")) and "z.ratio" in words(fit.pairwise("a"))
    assert "t.ratio" in words(fit.update(family="quasibinomial").pairwise("a"))


def test_means_with_absorbed_effects_are_those_with_dummies():
    absorbed = lw.glm("count ~ a + x | site", TABLE, family="poisson", vcov="classical")
    (case,) = (case for case in R["effects"] if "site" in case["formula"])
    ratios = absorbed.pairwise("a", type="response")
    close(columns(ratios, "estimate", "std_error", "p_value"), case["ratios"], 1e-5, 1e-12)
    # The effects are at their mean over the rows, and Poisson's working weights are its means.
    dummies = lw.glm(case["formula"], TABLE, family="poisson")
    linear = dummies.predict(TABLE.with_columns(a=pl.lit("high"), x=pl.mean("x")), type="link")
    means = absorbed.means("a")
    close(means["estimate"][0], np.average(linear, weights=dummies.fitted()), 1e-6)
    assert "working weights" in words(means)


@pytest.mark.parametrize("terms", ["v + a", "v + odd", "v + odd:flag"])
def test_the_errors_of_slopes_allow_for_effects_that_move_with_the_coefficients(terms):
    """Clustering by the absorbed levels leaves no noise in their own effects."""
    options = {"family": "binomial", "vcov": lw.Cluster("site", kind="CR1")}
    absorbed = lw.glm(f"cbind(won, lost) ~ {terms} | site", BY_SITE, **options)
    dummies = lw.glm(f"cbind(won, lost) ~ factor(site) + {terms}", BY_SITE, **options)
    # The two count their parameters differently, which scales every error alike.
    got, want = (
        estimates(fit.slopes("v"))[0] / estimates(fit.estimate("v"))[0]
        for fit in (absorbed, dummies)
    )
    assert np.isfinite(want).all()
    close(got, want, 1e-5)


@pytest.mark.parametrize("terms", ["odd", "odd:flag", "odd * flag"])
@pytest.mark.parametrize("effects", ["| site", "+ factor(site)"])
def test_a_predictor_that_others_explain_spoils_only_its_own_slope(terms, effects):
    fit = lw.glm(f"count ~ v + {terms} {effects}", BY_SITE, family="poisson", vcov="classical")
    # Poisson's mean slope is the coefficient times the mean count, and the two are independent.
    (slope, error), mean = estimates(fit.estimate("v"))[0], TABLE["count"].mean()
    want = [slope * mean, np.hypot(error * mean, slope * np.sqrt(mean / len(TABLE)))]
    close(estimates(fit.slopes(["v", "odd"])), [want, [np.nan, np.nan]], 1e-6)


def test_effects_under_separation():
    fit = glm_with_separation("event ~ x + a")
    rest = lw.glm("event ~ x + a", TABLE, family="binomial")
    close(
        fit.slopes("a")["estimate"][-1],
        -rest.predict(SEPARATED.with_columns(a=pl.lit("high"))).mean(),
    )
    # The separated rows have a slope of 0, and still count in the average.
    share = len(TABLE) / len(SEPARATED)
    close(estimates(fit.slopes("x")), share * estimates(rest.slopes("x")), 1e-6)
    options = {"type": "response", "at": {"x": 10}}
    means = fit.means("a", **options)
    close(estimates(means), [*estimates(rest.means("a", **options)), [np.nan, np.nan]], 1e-6)
    ratios = estimates(fit.pairwise("a", **options))
    close(ratios[[0, 1, 3]], estimates(rest.pairwise("a", **options)), 1e-6)
    assert np.isnan(ratios[[2, 4, 5], 1]).all()
    for table in (means, fit.pairwise("a")):
        assert "separation" in words(table), str(table)


# Covariances


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("effects", ["+ b", "| b", "| site"])
def test_cr2_is_that_of_the_weighted_working_rows(link, effects):
    options = {"family": "binomial", "link": link}
    dummies = effects.replace("|", "+").replace("site", "factor(site)")
    dense = lw.glm(f"cbind(won, lost) ~ x + z {dummies}", TABLE, **options)
    pearson = dense.residuals("pearson")
    x = np.asarray(dense.model_matrix()) * (pearson / dense.residuals("working"))[:, None]
    influence = np.linalg.pinv(x)[1:3]
    maker, loadings = np.eye(len(x)) - x @ np.linalg.pinv(x), []
    for site in TABLE["site"].unique():
        rows = (TABLE["site"] == site).to_numpy()
        values, vectors = np.linalg.eigh(maker[np.ix_(rows, rows)])
        kept = values > 1e-9
        root = vectors[:, kept] / np.sqrt(values[kept]) @ vectors[:, kept].T
        loadings.append(influence[:, rows] @ root @ maker[rows])
    by_coefficient = np.swapaxes(loadings, 0, 1)  # coefficient × cluster × row
    grams = by_coefficient @ np.swapaxes(by_coefficient, 1, 2)
    df = np.trace(grams, axis1=1, axis2=2) ** 2 / np.square(grams).sum(axis=(1, 2))
    fit = lw.glm(f"cbind(won, lost) ~ x + z {effects}", TABLE, **options)
    table = fit.estimate("x", "z", vcov=lw.Cluster("site", kind="CR2"))
    close(table["std_error"], np.linalg.norm(by_coefficient @ pearson, axis=1), 1e-6)
    close(table["df"], df, 1e-6)


@pytest.mark.parametrize("cluster", [None, "site"])
def test_the_bootstrap_is_near_the_sandwich_and_not_the_classical_error(cluster):
    fit = lw.glm("count ~ x + offset(log(time))", TABLE, family="poisson")
    sandwich = fit.tidy(vcov=lw.Cluster(cluster, kind="CR1") if cluster else "HC0")["std_error"]
    # With 200 draws, an error is itself uncertain by 5%.
    close(fit.tidy(vcov=lw.Bootstrap(200, cluster=cluster))["std_error"], sandwich, 0.15)
    assert (sandwich > 1.3 * fit.tidy()["std_error"]).all()


# Selection and prediction


@cases("searches")
def test_step_and_the_tests_of_types_2_and_3(case):
    fit = lw.glm(case["formula"], TABLE, family=case["family"])
    assert set(fit.step().terms) == set(case["terms"]) != set(fit.terms)
    close(fit.step().aic, case["aic"], 1e-8)
    for kind in (2, 3):
        close(fit.anova(kind)["statistic"], case[f"type{kind}"], 1e-6, 1e-7)


def test_a_search_by_aic_needs_a_likelihood():
    refused(lw.glm("count ~ x + z", TABLE, family="quasipoisson").step, "AIC")


def test_cross_validation_of_counts_of_successes_by_group():
    formula, errors, deviances = "cbind(won, lost) ~ x + a", [], []
    for (k,), held_out in TABLE.group_by("k"):
        means = lw.glm(formula, TABLE.filter(pl.col("k") != k), family="binomial").predict(held_out)
        y, n = held_out["share"].to_numpy(), held_out["trials"].to_numpy()
        errors.append(n @ (y - means) ** 2)
        deviances.append(2 * n @ (rel_entr(y, means) + rel_entr(1 - y, 1 - means)))
    found = lw.glm(formula, TABLE, family="binomial").cross_validate(groups="k")
    close([found.press, found.deviance], [sum(errors), sum(deviances) / TABLE["trials"].sum()])


@pytest.mark.parametrize("formula", ["event ~ x + a", "answer ~ a", "cbind(won, lost) ~ a + k"])
def test_scores_are_those_of_scikit_learn(formula):
    fit, new = lw.glm(formula, TABLE[:90], family="binomial"), TABLE[90:]
    won = {"e": new["event"], "a": (new["answer"] == "yes").cast(int), "c": new["won"]}[formula[0]]
    lost = new["lost"] if "cbind" in formula else 1 - won
    y, chances = np.repeat([1, 0], len(new)), np.tile(fit.predict(new), 2)
    for weights in (None, "w"):
        sizes = np.concatenate([won, lost]) * (np.tile(new["w"], 2) if weights else 1)
        found = fit.score(new, weights=weights)
        close(found["auc"], metrics.roc_auc_score(y, chances, sample_weight=sizes))
        close(found["brier"], metrics.brier_score_loss(y, chances, sample_weight=sizes))
        close(found["log_loss"], metrics.log_loss(y, chances, sample_weight=sizes))


def test_the_score_of_counts_is_their_mean_deviance():
    fit, new = lw.glm("count ~ x + offset(log(time))", TABLE[:90], family="poisson"), TABLE[90:]
    close(fit.score(new)["deviance"], metrics.mean_poisson_deviance(new["count"], fit.predict(new)))


# Groups, files and the command line

SETUPS = {
    "levels": ("answer ~ x + a", {"family": "binomial", "link": "probit"}),
    "cbind": ("cbind(won, lost) ~ x + a", {"family": "quasibinomial"}),
    "firth": ("event ~ x + a", {"family": "binomial", "firth": True}),
    "separation": ("event ~ x + a", {"family": "binomial"}),
    "theta": ("count ~ x + b + offset(log(time))", {"family": "negative_binomial"}),
    "absorbed": ("count ~ x + a | k", {"family": "poisson"}),
    "no null model": ("count ~ x - 1", {"family": "poisson", "link": "identity"}),
}
every_setup = pytest.mark.parametrize(("formula", "options"), SETUPS.values(), ids=SETUPS)


@every_setup
def test_each_group_is_fitted_as_if_alone(formula, options):
    fits = glm_with_separation(formula, **options, by="flag")
    for (flag,), rows in SEPARATED.group_by("flag"):
        alone = glm_with_separation(formula, rows, **options)
        close(estimates(fits[flag].tidy()), estimates(alone.tidy()), 1e-6)
        close(fits.predict(rows), alone.predict(rows), 1e-6)


@every_setup
def test_saved_and_pickled_models_give_the_same_answers(formula, options, tmp_path):
    fit = glm_with_separation(formula, **options)
    fit.save(tmp_path / "model.json")
    for twin in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert type(twin) is lw.GeneralizedModel and str(twin.summary()) == str(fit.summary())
        close(twin.predict(SEPARATED), fit.predict(SEPARATED))
        close(twin.score(SEPARATED).values(), fit.score(SEPARATED).values())
        close(estimates(twin.update(data=TABLE).tidy()), estimates(fit.update(data=TABLE).tidy()))


@every_setup
def test_the_command_line_fits_the_same_model(formula, options, tmp_path, capsys):
    TABLE.write_csv(tmp_path / "d.csv")
    flags = [f"--{name}" if x is True else f"--{name}={x}" for name, x in options.items()]
    assert not run(["fit", formula, str(tmp_path / "d.csv"), *flags])
    assert capsys.readouterr().out == f"{lw.glm(formula, TABLE, **options).summary()}\n"


def test_a_new_family_brings_its_own_link():
    fit = lw.glm("count ~ x", TABLE, family="poisson", link="sqrt").update(family="quasipoisson")
    assert_same_estimates(fit, lw.glm("count ~ x", TABLE, family="quasipoisson", link="log"))


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_grouped_trials_have_the_slopes_of_their_single_rows(link):
    grouped = lw.glm("cbind(won, lost) ~ a + x", TABLE, family="binomial", link=link)
    trials = TABLE.with_columns(trial=pl.int_ranges(pl.col("won") + pl.col("lost")))
    trials = trials.explode("trial").drop_nulls("trial")
    single = lw.glm("I(trial < won) ~ a + x", trials, family="binomial", link=link)
    close(grouped.slopes(), single.slopes(), 1e-6)


def test_a_change_to_a_separated_level_has_no_standard_error():
    rare = pl.when(pl.int_range(pl.len()) == TABLE["flag"].arg_max()).then(pl.lit("rare"))
    with pytest.warns(lw.LeastwiseWarning, match="separation"):
        fit = lw.glm("flag ~ a + x", TABLE.with_columns(a=rare.otherwise("a")), family="binomial")
    slopes = fit.slopes()
    is_rare = np.array(["rare" in row for row in slopes.rows])
    assert np.isfinite(slopes["estimate"]).all() and is_rare.sum() == 1
    assert (np.isnan(slopes["std_error"]) == is_rare).all()


def test_an_interval_across_the_pole_of_the_inverse_link_is_unbounded():
    table = {"x": np.arange(1.0, 9), "y": [1, 3, 0.5, 4, 0.7, 9, 1, 40]}
    fit, new = lw.glm("y ~ x", table, family="gamma"), {"x": [8.0]}
    linear = fit.predict(new, "confidence", 0.999, type="link")
    assert linear["lwr"] < 0 < linear["fit"]
    want = [1 / linear["fit"][0], 1 / linear["upr"][0], np.inf]
    close(fit.predict(new, "confidence", 0.999), [want])


def test_tiny_rates_are_not_taken_for_counts_of_zero():
    with pytest.warns(lw.LeastwiseWarning, match="which no poisson count can be"):
        lw.glm("y ~ x", {"x": [1, 2, 3, 4], "y": [1e-5, 3e-5, 2e-5, 6e-5]}, family="poisson")


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(("rows", "bias"), [(2, "100%"), (5, "25%")])
def test_the_bias_of_a_logit_with_small_levels_is_stated(rows, bias):
    """With 2 rows a level, the estimate tends to twice the truth (Andersen, 1973)."""
    level, place = np.divmod(np.arange(100 * rows), rows)
    table = {"y": place % 2, "x": np.random.default_rng(0).normal(size=len(level)), "id": level}
    notes = " ".join(lw.glm("y ~ x | id", table, family="binomial").summary().notes)
    assert f"about {rows} rows for each id" in notes and f"by roughly {bias}," in notes


def test_a_profile_limit_is_found_where_newtons_whole_steps_overshoot(mtcars):
    fit = lw.glm("am ~ wt + hp", mtcars, family="binomial")
    lower = np.asarray(fit.confint(level=0.9999))[1, 0]
    y, wt, hp = (mtcars[name].to_numpy() for name in ("am", "wt", "hp"))

    def deviance(b):
        linear = b[0] + lower * wt + b[1] * hp / 100
        return 2 * np.sum(np.logaddexp(0, linear) - y * linear)

    least = optimize.minimize(deviance, [0, 0]).fun
    close(least - fit.deviance, stats.chi2.ppf(0.9999, 1), 1e-5)
