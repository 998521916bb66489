"""A Poisson regression, added by the recipe of the architecture page, is served by all the rest."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close
from scipy import optimize, stats

import leastwise as lw
from leastwise.api.fitting_call import fit_formula
from leastwise.estimators.registry import ESTIMATORS
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit, WorkingRows
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.links import LOG


class CountFit(Fit):
    link, scale, df_tests = LOG, 1.0, math.inf

    def working_rows(self, matrix, linear, residuals):
        mean = np.exp(linear)
        return WorkingRows(replace(matrix, weights=mean), residuals / mean)

    def weighted_residuals(self, matrix, linear, residuals):
        return residuals / np.exp(linear / 2)


@dataclass(frozen=True)
class Counts(Estimator):
    function = "counts"

    def fit(self, problem):
        observations, fit = Linearization.of(problem).observations, None
        for _ in range(10):

            def reweighted(matrix, fit=fit):
                y = matrix.response
                linear = fit.linear_predictor(matrix)[0] if fit else np.log(y + 0.5)
                mean = np.exp(linear)
                return replace(matrix, response=linear + (y - mean) / mean, weights=mean)

            step = Linearization.of(replace(problem, transform=reweighted))
            fit = CountFit(self, replace(step, observations=observations))
        return fit

    def restore(self, linearization, state):
        return CountFit(self, linearization)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, g, firm = rng.normal(size=400), rng.integers(2, size=400), np.arange(400) % 40
    return pl.DataFrame({"y": rng.poisson(np.exp(0.5 * x + g)), "x": x, "g": g > 0, "firm": firm})


def by_hand(table):
    """The columns, the root of the score equations, the means, and the inverse information."""
    x, y = np.column_stack([np.ones(len(table)), table["x"], table["g"]]), table["y"].to_numpy()
    b = optimize.fsolve(lambda b: (y - np.exp(x @ b)) @ x, [0, 0.5, 1], xtol=1e-12)
    mean = np.exp(x @ b)
    return x, b, mean, np.linalg.inv(x.T * mean @ x)


def test_its_tests_predictions_slopes_and_clustered_errors_are_right(table):
    fit = fit_formula(Counts(), "y ~ x + g", Pieces(*table.iter_slices(90)))
    x, b, mean, bread = by_hand(table)
    close(fit.tidy()["p_value"], 2 * stats.norm.sf(np.abs(b) / bread.diagonal() ** 0.5), 1e-6)
    assert "z value" in str(fit.summary()) and "Chisq" in str(fit.drop1())
    margin = stats.norm.ppf(0.975) * np.sqrt((x @ bread * x).sum(axis=1))
    close(fit.predict(table, "confidence"), (mean * np.exp([0 * margin, -margin, margin])).T, 1e-7)
    on, off = (np.column_stack([x[:, :2], np.full(400, g)]) for g in (1, 0))
    slopes = [b[1] * mean.mean(), np.mean(np.exp(on @ b) - np.exp(off @ b))]
    gradients = np.array(
        [b[1] * mean @ x + [0, mean.sum(), 0], np.exp(on @ b) @ on - np.exp(off @ b) @ off]
    )
    close(fit.slopes()["estimate"], slopes, 1e-7)
    close(fit.slopes()["std_error"], np.diag(gradients @ bread @ gradients.T) ** 0.5 / 400, 1e-7)
    sums = (x.T * (table["y"].to_numpy() - mean)).reshape(3, 10, 40).sum(axis=1)
    close(fit.vcov(lw.Cluster("firm")), bread @ sums @ sums.T @ bread * 40 / 39 * 399 / 397, 1e-7)


def test_it_is_fitted_by_group_and_saved(table, tmp_path, monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "counts", Counts())
    fits = fit_formula(Counts(), "y ~ x + g", table, by="firm < 20", vcov="HC0")
    close(fits[True].coef, by_hand(table.filter(pl.col("firm") < 20))[1], 1e-7)
    fits.save(tmp_path / "fits.json")
    loaded = lw.load(tmp_path / "fits.json")
    assert str(loaded.summary()) == str(fits.summary())
    close(loaded.predict(table, "confidence"), fits.predict(table, "confidence"))
