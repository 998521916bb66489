"""Which formula or other fit is offered."""

import numpy as np
import pytest

import leastwise as lw

RNG = np.random.default_rng(1)
X, Z, E = RNG.uniform(1, 10, 120), RNG.normal(size=120), RNG.normal(size=120)


def checked(y, formula="y ~ x + z", **columns):
    return lw.lm(formula, {"x": X, "z": Z, "y": y} | columns).check()


def offers(check):
    return [formula for finding in check.findings for formula in finding.formulas]


@pytest.mark.parametrize(
    ("truth", "y"),
    [
        ("log(y) ~ x + z", np.exp(1 + 0.25 * X + 0.2 * E)),
        ("y ~ log(x) + z", 10 + 8 * np.log(X) + E),
        ("I(1/y) ~ x + z", 1 / (2 + 0.5 * X + 0.2 * E)),
        ("y ~ I(1/x) + z", 10 + 20 / X + E),
        ("y ~ x + z + I(x^2)", 10 + 2 * X + 0.2 * X**2 + E),
    ],
)
def test_the_truth_is_offered_first_and_once(truth, y):
    offered = offers(checked(y))
    assert offered[0] == truth and len(set(offered)) == len(offered)


def test_a_code_is_made_a_factor_and_never_logged():
    origin = np.arange(120) % 3 + 1
    check = checked(20 + 9 * np.log(origin) + E / 3, "y ~ origin", origin=origin)
    assert offers(check) == ["y ~ factor(origin)"]


def test_no_offer_predicts_the_impossible():
    y = np.exp(3 - X + E / 5) + 0.01
    assert lw.lm("y ~ x + I(x^2)", {"x": X, "y": y}).fitted().min() < 0
    offered = offers(checked(y, "y ~ x"))
    assert offered and all(formula.startswith("log(y)") for formula in offered)


def test_a_model_of_factors_has_no_slope_and_no_curvature():
    a, b = np.arange(120) % 2, np.arange(120) // 2 % 3
    for y in (E, E + 3 * a * b, (E + 3 * a * b) * (1 + a), np.exp(a + b + E / 4)):
        text = str(checked(y, "y ~ factor(a) + factor(b)", a=a, b=b))
        assert "slope" not in text and "curv" not in text


def test_gls_is_offered_only_for_errors_that_it_whitens():
    y = X + np.convolve(E, 0.7 ** np.arange(30))[:120]
    (finding,) = checked(y, "y ~ x").findings
    rho = lw.gls("y ~ x", {"x": X, "y": y}).rho
    assert f'lw.gls("y ~ x", data) (when fitted, rho is {rho:.2f}' in finding.remedy
    assert finding.formulas == []
    finding = checked(X + 5 * np.sin(np.arange(120) / 2) + E / 5, "y ~ x").findings[0]
    assert finding.kind == "autocorrelation" and "gls" not in finding.remedy


def test_rlm_is_offered_for_heavy_tails():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    finding = lw.lm("y ~ x", {"x": x, "y": x + rng.standard_t(3, 1000)}).check().findings[0]
    assert finding.kind == "non_normality" and "lw.rlm" in finding.remedy


def test_a_straight_line_is_not_bent_to_even_its_spread():
    (finding,) = checked(5 + 2 * X + E * X / 3, "y ~ x").findings
    assert finding.kind == "heteroscedasticity" and "curvature" not in finding.remedy
