import numpy as np
import polars as pl
import pytest
from helpers import Pieces
from scipy.signal import lfilter

import leastwise as lw
from leastwise.fitting import sample


def findings(fit):
    return {finding.kind: finding for finding in fit.check().findings}


def simulated(change, rows=100, seed=0, formula="y ~ x + z"):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 10, (2, rows))
    return lw.lm(
        formula, {"x": x, "z": z, "y": 30 + 2 * x + z + change(x, z, rng.normal(size=rows), rng)}
    )


def test_an_influential_outlier_is_one_finding_with_its_effect():
    fit = simulated(lambda x, z, e, rng: e + 12 * (x == x.max()), rows=30)
    (finding,) = fit.check().findings
    (row,) = finding.rows
    without = fit.update(subset=f"-c({row})")
    assert finding.kind == "outlier" and f'subset="-c({row})"' in finding.remedy
    assert f"Cook's distance is {fit.influence()['cooks_distance'].max():.2g}" in finding.message
    change = f"the slope of x falls from {fit.coef['x']:.3g} to {without.coef['x']:.3g}"
    assert change in finding.message


def test_a_change_of_scale_is_tried_before_an_influential_row_is_blamed(data):
    (finding,) = lw.lm("Time ~ Cases + Distance", data / "delivery.csv").check().findings
    assert finding.rows == ["9"] and finding.formulas[0].startswith("log(Time)")


def test_log_log_is_offered_for_mammals_and_diamonds(data):
    mammals = findings(lw.lm("brain ~ body", data / "mammals.csv"))
    (finding,) = mammals.values()
    assert finding.rows == ["African elephant", "Asian elephant"]
    assert finding.formulas == ["log(brain) ~ log(body)"]
    diamonds = findings(lw.lm("price ~ carat", data / "diamonds.csv.gz"))
    assert diamonds["nonlinearity"].formulas[0] == "log(price) ~ log(carat)"


def skewed(rows, rng):
    """An exponential's quantiles in random order. A random draw may hold a true outlier too."""
    return rng.permutation(-np.log((np.arange(rows) + 0.5) / rows))


@pytest.mark.parametrize(
    ("change", "kind", "remedy"),
    [
        (lambda x, z, e, rng: e + 0.2 * x**2, "nonlinearity", "y ~ x + z + I(x^2)"),
        (lambda x, z, e, rng: e + 0.3 * x * z, "nonlinearity", "y ~ x + z + x:z"),
        (lambda x, z, e, rng: e * x / 3, "heteroscedasticity", 'vcov="HC3"'),
        (lambda x, z, e, rng: skewed(len(e), rng), "non_normality", "plot(which=2)"),
        (lambda x, z, e, rng: e + 7 * (np.arange(len(e)) == 4), "outlier", "-c(5)"),
        (lambda x, z, e, rng: e + np.roll(e, 1) + np.roll(e, 2), "autocorrelation", "NeweyWest"),
    ],
)
def test_a_planted_fault_is_named_without_echoes(change, kind, remedy):
    found = findings(simulated(change))
    assert list(found) == [kind]
    assert remedy in found[kind].remedy


def test_a_boxcox_power_is_offered():
    fit = simulated(
        lambda x, z, e, rng: 1 / (0.1 + 0.1 * x + 0.01 * e) - 30 - 2 * x - z, formula="y ~ x"
    )
    assert "I(1/y) ~ x" in findings(fit)["nonlinearity"].formulas


def test_a_sound_model_is_called_sound():
    check = simulated(lambda x, z, e, rng: e).check()
    assert check.findings == []
    assert check.verdict == "No problems found." and check.notes[-2].startswith("Looked for")


def test_with_many_rows_size_decides():
    check = simulated(lambda x, z, e, rng: e * (1 + x / 100) + 0.005 * x**2, rows=60_000).check()
    assert max(check.tests["reset", "p_value"], check.tests["breusch_pagan", "p_value"]) < 1e-3
    assert check.findings == [] and len(check.possible_outliers) > 100


def test_collinearity_but_not_of_a_square_with_its_root(data, mtcars):
    assert findings(lw.lm("Employed ~ .", data / "longley.csv"))["collinearity"].terms[0] == "GNP"
    assert "collinearity" not in findings(
        lw.lm("Volume ~ Diam + I(Diam^2) + Height", data / "cherry.csv")
    )
    assert findings(lw.lm("mpg ~ wt + I(2 * wt)", mtcars))["collinearity"].terms == ["I(2 * wt)"]


def test_high_leverage_alone_is_a_remark():
    x, e = np.append(np.linspace(0, 1, 40), 4), np.random.default_rng(0).normal(size=20)
    check = lw.lm("y ~ x", {"x": x, "y": np.concatenate([e, e[::-1], [0]]) + x}).check()
    (remark,) = check.remarks
    assert (remark.kind, remark.rows) == ("high_leverage", ["41"])
    assert check.verdict == "No problems found." and remark.message in check.notes


def test_a_sample_keeps_the_extremes_and_says_so(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 2_000)
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "x": rng.normal(size=30_000),
            "g": rng.choice(list("abc"), 30_000),
            "y": rng.normal(size=30_000),
        }
    )
    table[17_000, "y"] = 12
    whole, chunked = (
        lw.lm("y ~ x + g", source).check() for source in (table, Pieces(*table.iter_slices(7_000)))
    )
    assert [(finding.kind, finding.rows) for finding in whole.findings] == [("outlier", ["17001"])]
    assert str(whole) == str(chunked) and "random sample" in str(whole)


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ 1",
        "mpg ~ 0",
        "mpg ~ 0 + wt",
        "am ~ factor(am)",
        "mpg ~ .",
        "mpg ~ factor(carb) * wt",
        "vs ~ ns(wt, 2) + offset(am)",
    ],
)
@pytest.mark.parametrize("rows", [5, 9, 32])
def test_odd_models_get_an_answer(mtcars, formula, rows):
    fit = lw.lm(formula, mtcars.head(rows))
    check, has_residuals = fit.check(), bool(fit.rss) and fit.df_residual > 1
    assert np.isfinite(check.tests["durbin_watson", "p_value"]) == has_residuals
    assert any("anything that needs residuals" in note for note in check.notes) != has_residuals
    if has_residuals and fit.df_residual < 5:
        reasons = ["too few rows", "only echo", "side effects"]
        assert any(reason in note for reason in reasons for note in check.notes)


def test_no_power_is_offered_beyond_what_the_values_allow():
    dose = np.repeat([0.5, 1, 2], 20)
    y = 10 * np.minimum(dose, 1.2) + np.random.default_rng(0).normal(size=60)
    offered = findings(lw.lm("y ~ dose", {"y": y, "dose": dose}))["nonlinearity"].formulas
    assert offered and not any("^3" in formula or "ns(" in formula for formula in offered)


def test_a_finding_says_when_its_figures_leave_a_curve_out():
    fit = simulated(lambda x, z, e, rng: skewed(len(e), rng) + 0.3 * x**2)
    assert "the curvature allowed for" in findings(fit)["non_normality"].message


def test_the_rounding_left_by_an_exact_curve_is_not_examined():
    x = np.arange(4.0, 15)
    found = findings(lw.lm("y ~ x", {"x": x, "y": (2.78 * x - 0.1267 * x**2).round(2)}))
    assert "nonlinearity" in found and "non_normality" not in found


def test_a_finding_never_quotes_the_robust_error_of_a_lone_row():
    rng, x = np.random.default_rng(0), np.linspace(1, 10, 200)
    table = {"x": x, "lone": np.arange(200) == 7, "y": x + x * rng.normal(size=200)}
    message = findings(lw.lm("y ~ x + lone", table))["heteroscedasticity"].message
    assert "standard errors" in message and "lone" not in message


def test_few_rows_are_said_to_limit_the_checks(mtcars):
    assert "With only 12 rows" in str(lw.lm("mpg ~ wt", mtcars.head(12)).check())


def lingering(firms, years):
    """Within each firm, the predictor and the errors follow their own past."""
    x, errors = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2, firms, years)))
    firm, year = np.indices((firms, years)).reshape(2, -1)
    return {
        "y": (x + errors).ravel(),
        "x": x.ravel(),
        "firm": firm,
        "year": year,
        "area": firm // 2,
    }


@pytest.mark.parametrize(("by", "is_named"), [("year", True), ("firm", False), ("area", False)])
def test_only_clusters_that_hold_whole_units_allow_for_them(by, is_named):
    fit = lw.lm("y ~ x | firm", lingering(60, 40), vcov=lw.Cluster(by))
    assert ("autocorrelation" in findings(fit)) == is_named


def test_what_was_not_checked_was_not_looked_for():
    notes = " ".join(lw.lm("y ~ x | firm", lingering(20, 50)).check().notes)
    assert "firm has fewer than 30 levels" in notes and "correlated errors" not in notes


def test_skew_in_a_short_panel_is_not_uneven_spread():
    for rng in map(np.random.default_rng, range(5)):
        x, firm = rng.normal(size=600), np.arange(600) // 3
        y = x + rng.normal(size=200)[firm] + rng.exponential(size=600)
        fit = lw.lm("y ~ x | firm", {"y": y, "x": x, "firm": firm})
        assert "heteroscedasticity" not in findings(fit)


def test_weights_that_cause_the_spread_are_blamed():
    fit = simulated(lambda x, z, e, rng: e, rows=300).update(weights="x^2")
    finding = findings(fit)["heteroscedasticity"]
    assert "weighted residuals" in finding.message and "do not match" in finding.remedy
