"""When rows are blamed, when a remedy is worth its price, and what is left unsaid."""

import numpy as np
import pytest

import leastwise as lw


def kinds(findings):
    return [finding.kind for finding in findings]


def line(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    x, e = rng.uniform(1, 10, rows), rng.normal(size=rows)
    return {"x": x, "y": 10 + 2 * x + e, "e": e}


def skewed(rows):
    """An exponential's quantiles in random order."""
    return np.random.default_rng(0).permutation(-np.log((np.arange(rows) + 0.5) / rows))


def test_a_row_that_is_ordinary_in_logs_is_no_outlier():
    x = np.append(np.linspace(2, 8, 22), 20)
    y = x**1.25 * np.exp(np.random.default_rng(3).normal(size=23) / 14)
    fit = lw.lm("y ~ x", {"x": x, "y": y})
    (finding,) = fit.check().findings
    assert fit.check().tests["outlier", "p_value"] < 0.001
    assert finding.kind == "nonlinearity" and finding.formulas[0] == "log(y) ~ log(x)"


@pytest.mark.parametrize("weights", [None, "1 + x / 20"])
@pytest.mark.parametrize(("count", "kind"), [(8, "outlier"), (25, "second_population")])
def test_more_than_a_tenth_of_the_rows_are_not_outliers(count, kind, weights):
    table = line()
    table["y"][::4][:count] += 15
    finding = lw.lm("y ~ x", table, weights=weights).check().findings[0]
    assert (finding.kind, len(finding.rows)) == (kind, count)
    assert ("rlm" in finding.remedy) == ("subset=" in finding.remedy) == (kind == "outlier")


def test_the_end_of_a_bend_is_no_second_population():
    x = np.arange(60.0)
    y = np.maximum(x - 48, 0) * 1.5 - x / 2 + line(60)["e"] / 2
    assert kinds(lw.lm("y ~ x", {"x": x, "y": y}).check().findings)[0] == "nonlinearity"


@pytest.mark.parametrize(("shifted", "kind"), [(3, "nonlinearity"), (1, "outlier")])
def test_replicates_that_agree_point_to_the_curve(shifted, kind):
    dose = np.repeat(np.arange(12.0), 3)
    y = dose - 5 + np.random.default_rng(0).normal(size=36) / 10
    y[-shifted:] -= 3
    found = kinds(lw.lm("y ~ dose", {"y": y, "dose": dose}).check().findings)
    assert found[0] == kind and ("outlier" in found) == (kind == "outlier")


def test_two_rows_that_cover_for_each_other_are_influential():
    rng = np.random.default_rng(7)
    x = np.append(rng.normal(size=58), [3.4, 3.5])
    y = np.append(x[:58] + rng.normal(size=58), [0.2, 0.3])
    fit = lw.lm("y ~ x", {"x": x, "y": y})
    (finding,) = fit.check().findings
    assert fit.influence()["cooks_distance"].max() < 1
    assert (finding.kind, finding.rows) == ("influence", ["59", "60"])
    assert f"to {fit.update(subset='-c(59, 60)').coef['x']:.3g}" in finding.message


def test_robust_errors_do_not_excuse_a_huge_residual():
    table = line(300)
    table["y"] = 2 * table["x"] + table["e"] * table["x"] / 3 - 20
    assert not lw.lm("y ~ x", table, vcov="HC3").check().findings
    table["y"][7] += 17
    check = lw.lm("y ~ x", table, vcov="HC3").check()
    assert [(x.kind, x.rows) for x in check.findings] == [("outlier", ["8"])]
    assert kinds(check.remarks) == ["heteroscedasticity"]


@pytest.mark.parametrize(("rows", "is_remark"), [(80, False), (600, True)])
def test_skew_alone_is_a_remark_in_a_large_sample(rows, is_remark):
    table = line(rows)
    check = lw.lm("y ~ x", table | {"y": table["x"] + skewed(rows) - 9}).check()
    assert kinds(check.remarks if is_remark else check.findings) == ["non_normality"]
    assert bool(check.findings) != is_remark


def test_a_response_with_many_zeros_gets_no_root():
    table = line(150)
    y = np.maximum(table["x"] / 2 + 2 * table["e"] - 1, 0) ** 2
    assert "sqrt(" not in str(lw.lm("y ~ x", table | {"y": y}).check())


def test_a_log_that_leaves_most_of_the_spread_is_not_offered():
    group = np.arange(400) % 2
    y = 50 + 12 * group + line(400)["e"] * (1 + 7 * group)
    (finding,) = lw.lm("y ~ factor(group)", {"y": y, "group": group}).check().findings
    assert finding.kind == "heteroscedasticity" and not finding.offers


def test_problems_with_one_cure_are_one_finding_that_says_what_changes():
    table = line(200)
    table["y"] = np.exp(table["x"] / 3 + table["e"] / 4)
    check = lw.lm("y ~ x", table).check()
    (finding,) = check.findings
    assert finding.kind == "nonlinearity" and "the spread is uneven" in finding.message
    assert finding.formulas[0] == "log(y) ~ x" and "ratios, not differences" in finding.remedy
    assert len(str(check).split()) < 150


def test_residuals_that_chance_explains_are_not_listed():
    check = lw.lm("y ~ x", line(3000)).check()
    assert check.possible_outliers and "studentized" not in str(check)


def test_a_shift_of_nothing_is_not_quoted():
    table = line()
    middle = np.abs(table["x"] - table["x"].mean()).argmin()
    table["y"][middle] += 9
    (finding,) = lw.lm("y ~ x", table).check().findings
    assert "no coefficient moves much" in finding.message


@pytest.mark.parametrize(
    ("terms", "word"),
    [("x", "slope"), ("x + I(x^2)", "coefficient"), ("x * z", "coefficient")],
)
def test_only_a_variable_in_one_term_has_a_slope(terms, word):
    table = line(40) | {"z": line(40, seed=1)["e"]}
    table["y"][table["x"].argmax()] += 30
    assert f"the {word} of" in lw.lm(f"y ~ {terms}", table).check().findings[0].message


@pytest.mark.parametrize("fit", [lw.lm, lw.rlm])
def test_a_stored_square_or_product_is_no_collinearity_but_a_near_copy_is(fit):
    table, z = line(), line(seed=1)["x"] + 20
    x = table["x"]
    table |= {"z": z, "square": x**2 / 100, "product": x * z, "copy": x + z / 20}
    for terms in ("x + square", "square + x", "x + z + product"):
        assert "collinearity" not in kinds(fit(f"y ~ {terms}", table).check().findings)
    (finding,) = fit("y ~ x + square + copy", table).check().findings
    assert sorted(finding.terms) == ["copy", "x"] and "changes what the others" in finding.remedy
