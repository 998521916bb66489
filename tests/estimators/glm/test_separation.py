"""Separation, Firth's penalty, and the fits and responses that are refused."""

import numpy as np
import polars as pl
import pytest
from glm_helpers import SEPARATED, TABLE, assert_same_estimates, estimates, glm_with_separation
from helpers import Pieces, close, refused
from scipy import optimize, special, stats

import leastwise as lw

MODELS = [
    ("event", "binomial", "logit"),
    ("event", "binomial", "probit"),
    ("event", "binomial", "cloglog"),
    ("event", "binomial", "cauchit"),
    ("cbind(won, lost + 1)", "binomial", "log"),
    ("cbind(won, lost + 1)", "quasibinomial", "logit"),
    ("count", "poisson", "log"),
    ("count", "quasipoisson", "log"),
    ("count", "negative_binomial", "log"),
]


@pytest.mark.parametrize(("response", "family", "link"), MODELS)
def test_a_level_with_one_outcome_is_set_aside(response, family, link):
    formula = f"{response} ~ x + a"
    with pytest.warns(lw.LeastwiseWarning, match="7 rows .* No finite estimate exists for anone"):
        fit = lw.glm(formula, SEPARATED, family=family, link=link)
    rest = lw.glm(formula, TABLE, family=family, link=link)
    close(estimates(fit.tidy())[-1], [-np.inf, np.nan])
    for vcov in ("classical", "HC0", "HC3"):
        assert_same_estimates(fit, rest, 1e-6, vcov=vcov)
    close([fit.deviance, fit.dispersion], [rest.deviance, rest.dispersion], 1e-6)
    close(fit.fitted(), [*rest.fitted(), *[0] * 7], 1e-6, 1e-14)
    close(fit.predict(SEPARATED), fit.fitted(), atol=1e-14)
    close(fit.residuals()[-7:], 0, atol=1e-6)
    close(fit.drop1()["p_value"][1], rest.drop1()["p_value"][1], 1e-5)
    if link in ("logit", "probit"):  # Each limit takes many fits.
        close(np.asarray(fit.confint())[1], np.asarray(rest.confint())[1], 1e-4)


def test_a_separated_baseline_leaves_the_other_levels_comparable():
    table = SEPARATED.with_columns(pl.col("a").replace("none", "absent"))
    fit = glm_with_separation("event ~ x + a", table)
    rest = lw.glm("event ~ x + a", TABLE, family="binomial")
    close(fit.coef, [-np.inf, rest.coef["x"], np.inf, np.inf, np.inf], 1e-7)
    close(estimates(fit.estimate("alow - ahigh")), estimates(rest.estimate("alow")), 1e-7)


def test_the_term_is_still_tested_and_has_one_finite_limit():
    table = {"won": [6, 0], "lost": [4, 8], "treated": [0, 1]}
    fit = glm_with_separation("cbind(won, lost) ~ treated", table)
    counts = [table["won"], table["lost"]]
    want = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    close(fit.drop1()["p_value"][1], want.pvalue, 1e-6)
    low, high = np.asarray(fit.confint())[1]
    held = lw.glm(f"cbind(won, lost) ~ offset({high} * treated)", table, family="binomial")
    close([low, held.deviance], [-np.inf, stats.chi2.ppf(0.95, 1)], 1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_number_separates_all_but_its_tied_rows(unit):
    table = TABLE.with_columns(v=unit * (pl.col("k") + 10))
    table = table.with_columns(event=(pl.col("k") + pl.col("event") >= 3).cast(int))
    fit = glm_with_separation("event ~ v + x", table)
    rest = lw.glm("event ~ x", table.filter(k=2), family="binomial")
    close(fit.coef, [-np.inf, np.inf, rest.coef["x"]], 1e-7)
    assert_same_estimates(fit, rest, names=["x"])


def test_a_stream_finds_the_same_separation(monkeypatch):
    monkeypatch.setattr("leastwise.estimators.glm.passes._SAMPLE_ROWS", 50)
    fit = glm_with_separation("event ~ x + a", Pieces(*SEPARATED.iter_slices(60)))
    assert str(fit.summary()) == str(glm_with_separation("event ~ x + a").summary())


def test_separation_beside_absorbed_effects():
    fit = glm_with_separation("count ~ x + a | site", family="poisson", vcov="HC0")
    assert fit.coef["anone"] == -np.inf
    rest = lw.glm("count ~ x + a | site", TABLE, family="poisson", vcov="HC0")
    assert_same_estimates(fit, rest, 1e-6)


def test_absorbed_levels_with_one_outcome_are_dropped_and_counted():
    fit = lw.glm("event ~ x | a", SEPARATED, family="binomial")
    assert_same_estimates(fit, lw.glm("event ~ x | a", TABLE, family="binomial"))
    assert fit.nobs == len(TABLE) and "7 " in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize(
    ("response", "named"), [("I(z > 0)", "by z:"), ("I(z + u > 0)", "by x, z and u together")]
)
def test_complete_separation_is_an_error(response, named, link):
    formula = f"{response} ~ x + z + u"
    refused(lambda: lw.glm(formula, TABLE, family="binomial", link=link), named, "firth=True")


@pytest.mark.parametrize("far", [50, 500, 5e4, 5e6])
def test_fitted_values_near_0_or_1_are_not_separation(far):
    x = np.array([-far, -200, -40, -1, -0.5, 0.5, 1, 40, 200, far])
    y = np.array([0, 0, 0, 0, 1, 0, 1, 1, 1, 1])
    fit = lw.glm("y ~ x", {"x": x, "y": y}, family="binomial")
    slope = optimize.brentq(lambda b: x @ (y - special.expit(b * x)), 0.1, 5, xtol=1e-14)
    close(fit.coef, [0, slope], 1e-7, 1e-9)
    assert fit.fitted().min() < 1e-15 and "separation" not in str(fit.summary())


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_the_separated_rows_are_those_that_a_linear_program_finds(link):
    """The program moves as many rows as it can toward their own outcomes, and none away."""
    counts = []
    for seed in range(10):
        rng, rows = np.random.default_rng(seed), 18
        table = {"x": rng.normal(size=rows), "g": list("abc") * 6, "y": rng.binomial(1, 0.3, rows)}
        x = np.asarray(lw.lm("y ~ g * x", table).model_matrix())
        sides = np.where(table["y"], 0 if link == "log" else 1, -1)
        program = optimize.linprog(
            np.append(np.zeros(6), -np.ones(rows)),
            A_ub=np.hstack([-x * sides[:, None], np.eye(rows)]),
            b_ub=np.zeros(rows),
            A_eq=np.hstack([x, np.eye(rows)])[sides == 0],
            b_eq=np.zeros((sides == 0).sum()),
            bounds=[(None, None)] * 6 + [(0, 1)] * rows,
        )
        separated = program.x[6:] > 0.5
        counts.append(separated.sum())
        if not separated.all():
            family = "poisson" if link == "log" else "binomial"
            fit = glm_with_separation("y ~ g * x", table, family, link=link)
            assert (np.isinf(fit.predict(type="link")) == separated).all()
    assert len(set(counts) - {0, 18}) > 1


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = {"won": [6, 0], "lost": [4, 8], "treated": [0, 1]}
    fit = lw.glm("cbind(won, lost) ~ treated", table, family="binomial", firth=True)
    close(np.cumsum(fit.coef.values()), np.log([6.5 / 4.5, 0.5 / 8.5]), 1e-8)
    counts = lw.glm("won ~ treated", table, family="poisson", firth=True)
    close(counts.fitted(), [6.5, 0.5], 1e-8)


def test_firth_maximises_the_penalized_likelihood_and_profiles_it():
    fit = lw.glm("I(z > 0) ~ u + z", TABLE[:30], family="binomial", firth=True)
    x, y = np.asarray(fit.model_matrix()), (TABLE[:30]["z"] > 0).to_numpy()

    def objective(coefficients):
        linear = x @ coefficients
        weights = special.expit(linear) * special.expit(-linear)
        deviance = 2 * (np.logaddexp(0, linear) - y * linear).sum()
        return deviance - np.linalg.slogdet(x.T * weights @ x)[1]

    def rise_with_last_at(value):
        held = optimize.minimize(lambda others: objective([*others, value]), [0, 0])
        return held.fun - objective(fit.coef.values())

    close(fit.coef, optimize.minimize(objective, np.zeros(3), jac="3-point", tol=1e-10).x, 1e-6)
    close(fit.drop1()["statistic"][-1], rise_with_last_at(0), 1e-6)
    limits = np.asarray(fit.confint())[-1]
    close(list(map(rise_with_last_at, limits)), stats.chi2.ppf(0.95, 1), 1e-5)


def test_firth_is_refused_where_it_is_not_defined():
    for options in ({"family": "gamma"}, {"family": "binomial", "link": "probit"}):
        refused(lambda o=options: lw.glm("event ~ x", TABLE, firth=True, **o), "logit link")
    refused(lambda: lw.glm("event ~ x | a", TABLE, family="binomial", firth=True), "absorbs no")


@pytest.mark.parametrize(
    ("y", "family", "link", "safe"),
    [
        ([0, 0, 1, 0, 1, 1, 1, 1], "binomial", "log", "logit"),
        ([0, 0, 1, 0, 1, 1, 1, 1], "binomial", "identity", "logit"),
        ([0, 0, 0, 0, 1, 5, 9, 30], "poisson", "identity", "log"),
        ([0, 0, 0, 0, 1, 5, 9, 30], "poisson", "sqrt", "log"),
    ],
)
def test_a_maximum_on_the_edge_names_the_link_to_use(y, family, link, safe):
    words = "did not converge", f"the {link} link", f'link="{safe}"'
    refused(lambda: lw.glm("y ~ x", {"y": y, "x": range(8)}, family=family, link=link), *words)


def test_a_coefficient_that_runs_away_is_named():
    table = {"y": [3, 4, 5, 3, -1, -2], "x": [1, 2, 4, 3, 2, 3], "late": [0, 0, 0, 0, 1, 1]}
    words = "did not converge", "coefficient of late"
    refused(lambda: lw.glm("y ~ x + late", table, family="gaussian", link="log"), *words)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        ("binomial", 2),
        ("binomial", 0.5),
        ("quasibinomial", -0.1),
        ("poisson", -3),
        ("negative_binomial", 1.5),
        ("gamma", 0),
    ],
)
def test_a_response_out_of_range_is_named_with_its_row(family, value):
    table = pl.DataFrame({"sold": [1.0, None, 1, 1, value, 1], "x": range(6)})
    for data in (table, Pieces(*table.iter_slices(2))):
        refused(lambda d=data: lw.glm("sold ~ x", d, family=family), f"sold is {value} in row 5")


def test_other_binomial_responses_are_refused():
    def fit(response):
        return lambda: lw.glm(f"{response} ~ x", TABLE, family="binomial")

    refused(fit("a"), "3 levels", "I(a == 'Mid')")
    refused(fit("cbind(won, lost - 20)"), "negative", "row 1")
    refused(fit("cbind(won, lost, k)"), "two columns")
    refused(fit("I(0 * won)"), "0 in every row")


def test_fractional_counts_have_no_likelihood():
    with pytest.warns(lw.LeastwiseWarning, match="amount is .* in row 1.*quasipoisson"):
        fit = lw.glm("amount ~ x", TABLE, family="poisson")
    close(fit.coef, lw.glm("amount ~ x", TABLE, family="quasipoisson").coef)
    assert "aic" not in fit.glance()


def test_counts_that_vary_too_little_have_an_infinite_theta():
    fit = lw.glm("k ~ x", TABLE, family="negative_binomial")
    assert fit.theta == np.inf and "theta is infinite" in " ".join(str(fit.summary()).split())
    assert_same_estimates(fit, lw.glm("k ~ x", TABLE, family="poisson"))
