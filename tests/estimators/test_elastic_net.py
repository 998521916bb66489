"""The elastic net, against glmnet."""

import numpy as np
import pytest
from helpers import close, oracle_table, refused, stored_results

import leastwise as lw

R = stored_results("nets")
D = oracle_table("large.csv").drop_nulls(["y", "x", "z"])
FORMULA = "y ~ x * z + u + pos + factor(k) + b"


@pytest.mark.parametrize(
    ("name", "formula", "rows", "options"),
    [
        ("half", FORMULA, None, {"alpha": 0.5}),
        ("ridge", FORMULA, None, {"alpha": 0}),
        ("weighted", FORMULA, None, {"alpha": 0.2, "weights": "w"}),
        ("offset", f"{FORMULA} + offset(3 * w)", None, {"alpha": 0.5}),
        ("no_intercept", "y ~ 0 + x + z", None, {"alpha": 0.5}),
        ("wide", "y ~ (x + z + u + pos + w)^3", 12, {"alpha": 0.5}),
    ],
)
def test_the_coefficients_are_those_of_glmnet(name, formula, rows, options):
    close(lw.lasso(formula, D[:rows], 0.4, **options).coef, R[name], 1e-7)


def test_cross_validation_is_that_of_glmnet_and_is_saved(tmp_path):
    fit = lw.lasso(FORMULA, D, alpha=0.3, groups=np.array(R["folds"]))
    close(fit.path["penalty"], R["penalties"])
    close(fit.path["mse"], R["mse"], 1e-7)
    fit.save(tmp_path / "net.json")
    loaded = lw.load(tmp_path / "net.json")
    close([loaded.penalty, loaded.at("1se").penalty], R["choices"])
    close(loaded.coef, fit.coef)
    assert "alpha = 0.3" in str(loaded) and "Elastic net" in str(lw.compare(loaded))


def test_the_limits_are_least_squares_and_the_lasso():
    close(lw.lasso(FORMULA, D, 0, alpha=0.5).coef, lw.lm(FORMULA, D).coef)
    close(lw.lasso(FORMULA, D, 0.1, alpha=1 - 1e-9).coef, lw.lasso(FORMULA, D, 0.1).coef, 1e-6)


def test_copies_of_a_column_share_its_slope_in_every_group():
    for fit in lw.lasso("y ~ x + I(x + 1) + z", D, 0.2, alpha=0.5, by="b").values():
        assert fit.coef["x"] > 0
        close(fit.coef["x"], fit.coef["I(x + 1)"])


@pytest.mark.parametrize("alpha", [-0.1, 2, "half", None, True, np.nan])
def test_a_bad_alpha_is_refused(alpha):
    refused(lambda: lw.lasso(FORMULA, D, alpha=alpha), "alpha must be", "penalty=")
