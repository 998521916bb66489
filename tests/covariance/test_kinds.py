import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from scipy import stats

import leastwise as lw


def test_robust_tests(r, plain):
    summary = plain.summary(vcov="HC3")
    close(summary.f_test.statistic, r["robust_f"])
    close(
        plain.hypothesis("wt = 10 * hp", "factor(cyl)6 = 1", vcov="HC2").statistic,
        r["robust_hypothesis"],
    )
    for result in (
        summary,
        plain.tidy(vcov="HC3"),
        plain.confint(vcov="HC3"),
        plain.vcov("HC3"),
        lw.compare(plain, vcov="HC3"),
    ):
        assert "HC3" in str(result)


def test_robust_confidence_intervals(plain, mtcars):
    row = np.asarray(lw.model_matrix(plain.formula, mtcars))[0]
    kind = lw.Cluster("carb", "CR1")
    margin = stats.t.ppf(0.975, 5) * np.sqrt(row @ np.asarray(plain.vcov(kind)) @ row)
    fit, _, high = np.asarray(plain.predict(mtcars, "confidence", vcov=kind))[0]
    close(high - fit, margin)
    refused(lambda: plain.predict(mtcars, "prediction", vcov=kind), "confidence")


@pytest.mark.parametrize(
    "kind",
    [
        "HC1",
        "HC4",
        lw.Cluster("h"),
        lw.Cluster("round(z)"),
        lw.NeweyWest(),
        lw.NeweyWest(0),
        lw.NeweyWest(9),
    ],
)
def test_robust_errors_ignore_chunks_and_zero_weights(mixed, kind):
    pieces = Pieces(mixed[:0], mixed[:3], mixed[3:4], mixed[4:300], mixed[300:])
    chunked = lw.lm("y ~ x + g", pieces, weights="w * (z > 3)")
    close(
        chunked.vcov(kind),
        lw.lm("y ~ x + g", mixed.filter(pl.col("z") > 3), weights="w").vcov(kind),
        1e-8,
    )


def test_what_robust_errors_cannot_do(mtcars, mixed, plain):
    table = lw.lm("mpg ~ factor(carb)", mtcars).tidy(vcov="HC3")
    assert np.isnan(table["std_error"]).tolist() == [False] * 4 + [True] * 2
    assert "Ferrari Dino" in table.notes[-1]
    assert np.isnan(plain.summary(lw.Cluster("am")).f_test.statistic)
    refused(lambda: lw.lm("y ~ z", mixed).vcov(lw.Cluster("x")), "missing in row 8")
    refused(lambda: plain.vcov("HC9"), "HC4")


@pytest.mark.parametrize("rows", [40, 300_000])
def test_a_comparison_of_single_clusters_has_no_test(rows):
    y, site = 1e3 + np.random.default_rng(0).normal(size=rows), np.resize(["north", "south"], rows)
    fit, kind = lw.lm("y ~ site", {"y": y, "site": site}), lw.Cluster("site")
    tables = [fit.tidy(vcov=kind), fit.means("site", vcov=kind), fit.pairwise("site", vcov=kind)]
    for table in tables:
        assert np.isnan(table["std_error"]).all() and "single cluster" in " ".join(table.notes)
    assert np.isnan(
        [fit.hypothesis("sitesouth", vcov=kind).p_value, *np.ravel(fit.vcov(kind))]
    ).all()
    assert lw.compare(fit, vcov=kind)["sitesouth", "(1)"][-1].isdigit()


def test_a_level_whose_rows_all_agree_has_no_robust_test():
    table = {"y": [0.1, 0.1, 0.1, 1, 2, 4], "g": list("aaabbb")}
    tests = lw.lm("y ~ 0 + g", table).tidy(vcov="HC1")
    assert np.isnan(tests["p_value"]).tolist() == [True, False] and "rounding" in tests.notes[-1]


@pytest.mark.parametrize("weights", [None, "hp"])
def test_the_dummy_of_one_cluster_has_no_clustered_test(mtcars, weights):
    fit = lw.lm("mpg ~ wt + I(carb == 3)", mtcars, weights=weights)
    tests = fit.tidy(vcov=lw.Cluster("carb"))
    assert np.isnan(tests["p_value"]).tolist() == [False, False, True]
    within = fit.update("~ wt + factor(carb)").tidy(vcov=lw.Cluster("carb"))
    assert np.isfinite(within["p_value"]).tolist() == [False, True] + [False] * 5


def test_a_code_that_takes_nearly_all_the_leverage_has_no_robust_test(mtcars):
    fit = lw.lm("mpg ~ wt + ifelse(carb == 8, 9999, drat)", mtcars)
    assert np.isnan(fit.tidy(vcov="HC1")["p_value"]).tolist() == [False, False, True]


@pytest.mark.parametrize(
    "kind", [*(f"HC{k}" for k in range(5)), lw.Cluster("gear"), lw.NeweyWest(1)]
)
def test_a_coefficient_that_rests_on_one_row_has_no_robust_test(mtcars, kind):
    fit = lw.lm("mpg ~ wt + I(carb == 8)", mtcars)
    assert np.isnan(fit.tidy(vcov=kind)["p_value"]).tolist() == [False, False, True]
    assert np.isnan(fit.summary(kind).f_test.statistic)
    assert np.isfinite(fit.hypothesis("wt", vcov=kind).statistic)
    intervals = fit.predict(interval="confidence", vcov=kind)
    assert np.isnan(intervals["lwr"]).tolist() == (mtcars["carb"] == 8).to_list()


@pytest.mark.parametrize("kind", ["HC0", "HC2", "HC3"])
def test_the_other_coefficients_have_the_errors_that_they_have_without_that_row(mtcars, kind):
    without = lw.lm("mpg ~ wt", mtcars, subset="carb != 8").tidy(vcov=kind)["std_error"]
    close(lw.lm("mpg ~ wt + I(carb == 8)", mtcars).tidy(vcov=kind)["std_error"][:2], without)


@pytest.mark.parametrize("kind", ["HC0", "HC4", lw.Cluster("gear"), lw.NeweyWest()])
def test_a_model_of_no_coefficients_has_robust_errors_for_none(mtcars, kind):
    fit = lw.lm("mpg ~ 0", mtcars)
    assert "No Coefficients" in str(fit.summary(kind)) and fit.vcov(kind).shape == (0, 0)


def test_cluster_ids_are_never_multiplied(plain):
    for by in ("~gear*carb", "gear + carb - am", "(gear / carb)", "gear^carb", "gear | carb"):
        refused(lambda by=by: plain.vcov(lw.Cluster(by)), "interaction(gear, carb")
    close(plain.vcov(lw.Cluster("gear:carb")), plain.vcov(lw.Cluster("I(10 * gear + carb)")))
    assert "4 clusters" in plain.vcov(lw.Cluster("hp %/% 100")).notes[0]
