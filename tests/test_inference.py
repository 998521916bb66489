import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from scipy import stats

import leastwise as lw
from leastwise.effects.tukey import range_p_value


def test_the_triangle_is_enough(mixed):
    source = Pieces(mixed[:300], mixed[300:])
    fit = lw.lm("y ~ x * g + log(z) + h", source)
    source.locked = True
    chosen = fit.step(criterion="bic")
    results = [
        *(fit.anova(kind) for kind in (1, 2, 3)),
        *(
            fit.tidy(),
            fit.confint(),
            fit.vcov(),
            fit.vif(),
            fit.drop1(),
            fit.hypothesis("x = 1"),
            fit.means("g"),
            fit.pairwise("g", by="h"),
        ),
        *(
            fit.best_subsets().model("cp").tidy(),
            chosen.steps,
            lw.anova(chosen, fit),
            lw.compare(chosen, fit),
        ),
    ]
    assert all(len(table) for table in results)
    with pytest.raises(AssertionError, match="rows were read"):
        fit.summary()


def test_means_and_pairs_match_emmeans(r, mtcars, data):
    cars = lw.lm("mpg ~ wt * factor(cyl) + vs + log(hp)", mtcars)
    breaks = lw.lm("breaks ~ wool * tension", data / "warpbreaks.csv")
    ours = {
        "cars": cars.means("cyl"),
        "cars_pairs": cars.pairwise("factor(cyl)"),
        "robust": cars.means("cyl", vcov="HC3"),
        "within": breaks.means("tension", by="wool"),
        "within_pairs": breaks.pairwise("tension", by="wool"),
        "empty_cell": lw.lm("mpg ~ factor(cyl) * factor(gear)", mtcars).means("cyl"),
    }
    for name, table in ours.items():
        columns = ["estimate", "std_error", "conf_low", "p_value"][: 4 if "pairs" in name else 3]
        close(
            np.transpose([table[column] for column in columns]),
            np.array(r["means"][name], float)[:, : len(columns)],
            1e-6,
        )
    assert ours["within_pairs"].rows[0] == "H - L | wool = A"


@pytest.mark.parametrize(("means", "df"), [(2, 1), (3, 4), (12, 50), (200, 5000)])
def test_studentized_range(means, df):
    q = np.array([0.5, 3, 6])
    close(range_p_value(q, means, df), stats.studentized_range.sf(q, means, df), 1e-6, 1e-10)


def test_means_refuse_to_hold_fixed_what_must_vary(mtcars):
    refused(lambda: lw.lm("mpg ~ factor(cyl) + I(cyl * wt)", mtcars).means("cyl"), "both use cyl")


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
    kind = lw.Cluster("carb")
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


def test_equations_over_awkward_names(mtcars):
    fit = lw.lm("mpg ~ wt * I(hp > 120) + I(wt^2)", mtcars)
    tests = fit.tidy()
    for name in fit.coef:
        close(fit.hypothesis(name).statistic, tests[name, "statistic"] ** 2)
    close(
        fit.hypothesis("2 wt = -(Intercept)/4 + 1").statistic,
        fit.hypothesis("(8*wt + (Intercept)) == 4").statistic,
    )
    refused(lambda: fit.hypothesis("wtt = 0"), "'wt'")
    refused(lambda: fit.hypothesis("wt * wt = 0"), "linear")
    refused(lambda: fit.hypothesis("wt = 0", "2 * wt = 1"), "contradict")
    refused(lambda: lw.lm("mpg ~ wt + I(2 * wt)", mtcars).hypothesis("wt = 0"), "aliased")


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("wt", "poly(wt, 3)"),
        ("cyl", "factor(cyl)"),
        ("0 + wt", "wt"),
        ("1", "0 + factor(am)"),
        ("I(wt + qsec)", "wt + qsec"),
        ("offset(-5 * wt)", "wt"),
    ],
)
def test_nesting_is_about_spans_not_names(mtcars, small, large):
    a, b = (lw.lm(f"mpg ~ {right}", mtcars) for right in (small, large))
    close(lw.anova(a, b)["sum_sq"][1], a.rss - b.rss)


def test_models_that_cannot_be_compared(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, subset="1:20")
    refused(lambda: lw.anova(fit, fit.update("~ hp + qsec")), "not nested")
    refused(lambda: lw.anova(fit, fit.update("~ 0 + wt + hp + qsec")), "not nested")
    refused(lambda: lw.anova(fit, fit.update("log(.) ~ . + hp")), "responses")
    refused(lambda: lw.anova(fit, fit.update("~ . + hp", subset="2:21")), "different rows")
    refused(lambda: lw.anova(fit, fit.update("~ . + hp", weights="carb")), "weights")


def test_type_3_does_not_depend_on_the_contrasts(mixed):
    tables = [
        lw.lm("y ~ g * h * z", mixed, contrasts={"g": kind}).anova(3)
        for kind in ("treatment", "sum", "poly")
    ]
    close(tables[0], tables[1], 1e-8)
    close(tables[0], tables[2], 1e-8)


def test_compare(plain):
    smaller = plain.update("~ wt")
    table = lw.compare(smaller, plain, names=["Small", "Large"])
    assert (table["wt", "Small"], table["hp", "Small"], table["AIC", "Large"]) == (
        "-5.344***",
        "",
        f"{plain.aic:.1f}",
    )
    assert table.to_latex().count(r"\hline") == 4
    assert "AIC" not in lw.compare(plain, plain.update("log(.) ~ .")).rows


def test_boxcox(r, plain, mtcars):
    weighted = lw.lm("mpg ~ wt + hp", mtcars, weights="carb")
    close([plain.boxcox().power, weighted.boxcox().power], r["boxcox"], atol=1e-3)
    result, logs = plain.boxcox(), np.log(mtcars["mpg"].to_numpy()).sum()

    def likelihood(power):
        return (
            plain.update(f"I((mpg^{power} - 1) / {power}) ~ .").log_likelihood + (power - 1) * logs
        )

    close(
        [likelihood(result.power) - likelihood(end) for end in result.interval],
        [stats.chi2.ppf(0.95, 1) / 2] * 2,
        0.01,
    )
    assert result.formula == "log(mpg) ~ wt + hp + factor(cyl)"
    refused(lw.lm("vs ~ wt", mtcars).boxcox, "positive", "Mazda RX4")


@pytest.mark.parametrize("span", [0.5, 5, 25])
def test_boxcox_holds_however_many_orders_of_magnitude_the_response_spans(span):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    y = np.exp(span * (x + rng.normal(0, 0.05, 200)))
    fit = lw.lm("y ~ x", {"x": x, "y": y})

    def likelihood(power):
        changed = fit.update(f"I((y^{power} - 1) / {power}) ~ .")
        return changed.log_likelihood + (power - 1) * np.log(y).sum()

    result = fit.boxcox()
    drops = [likelihood(result.power) - likelihood(end) for end in result.interval]
    close(drops, [stats.chi2.ppf(0.95, 1) / 2] * 2, 0.01)
    assert result.rounded == 0
