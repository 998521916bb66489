"""The solvers of `lmer` against the textbook's formulas, with V written out in full."""

import numpy as np
import polars as pl
import pytest
from helpers import close
from scipy import special

import leastwise as lw
from leastwise.estimators.mixed import coupling, likelihood
from leastwise.estimators.mixed.likelihood import MixedDeviance

# Each grouping has the columns of its effects. As in lmer, the one with most levels is first.
MODELS = {
    "one": {"pupil": ["1", "x"]},
    "nested": {"pupil": ["1"], "room": ["1", "x"], "school": ["1", "u"]},
    "crossed in full": {"pupil": ["1", "x"], "item": ["1", "u"], "school": ["1"]},
    "crossed in pairs": {"pupil": ["1", "x"], "item": ["1", "u"], "school": ["1"]},
}


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(3), 160
    pupil, item = np.sort(rng.integers(30, size=rows)), rng.integers(7, size=rows)
    groups = {"pupil": pupil, "room": pupil // 3, "school": pupil // 6, "item": item}
    x, u = rng.normal(3, 1, rows), rng.normal(0, 2, rows)
    y = x + rng.normal(size=rows)
    for codes in groups.values():
        own, by_x, by_u = rng.normal(size=(3, 30))[:, codes]
        y += 2 * own + by_x * x / 2 + by_u * u / 2
    return pl.DataFrame(groups | {"y": y, "x": x, "u": u, "w": rng.uniform(0.5, 3, rows)})


@pytest.fixture(params=MODELS)
def effects(request, monkeypatch):
    """The random effects of a model, whose crossed groupings are held as its name says."""
    monkeypatch.setattr(coupling, "_COST_OF_A_PAIR", 0 if "pairs" in request.param else 10**9)
    monkeypatch.setattr(likelihood, "_FEW_LEVELS", 0)  # The formulas hold at any peak.
    return MODELS[request.param]


def fit_of(effects, table, reml=True):
    bars = [f"({' + '.join(columns)} | {group})" for group, columns in effects.items()]
    return lw.lmer(f"y ~ x + {' + '.join(bars)}", table, reml=reml, weights="w")


def columns_of(rows, names):
    return rows.with_columns(pl.lit(1.0).alias("1")).select(names).to_numpy()


class Dense:
    """A fit's model, in full: y = Xβ + Zb + ε, where Cov(b) = G and Cov(ε) = R."""

    def __init__(self, effects, table, fit):
        self.effects = effects
        self.levels = {group: np.unique(table[group]) for group in effects}
        self.x, self.z, self.y = (
            columns_of(table, ["1", "x"]),
            self.z_of(table),
            table["y"].to_numpy(),
        )
        self.covariances = [each.covariance for each in fit._fit.effects.random_levels]
        self.g = np.zeros((self.z.shape[1],) * 2)
        start = 0
        for levels, covariance in zip(self.levels.values(), self.covariances, strict=True):
            block = np.kron(np.eye(len(levels)), covariance)
            self.g[start : start + len(block), start : start + len(block)] = block
            start += len(block)
        self.r = np.diag(fit.sigma**2 / table["w"].to_numpy())
        self.v = self.z @ self.g @ self.z.T + self.r

    def z_of(self, rows):
        """A level that the fit did not see has no column."""
        parts = []
        for group, names in self.effects.items():
            is_level = rows[group].to_numpy()[:, None] == self.levels[group]
            part = np.where(is_level[..., None], columns_of(rows, names)[:, None], 0)
            parts.append(part.reshape(rows.height, -1))
        return np.hstack(parts)

    def log_likelihood(self, reml):
        information = self.x.T @ np.linalg.solve(self.v, self.x)
        beta = np.linalg.solve(information, self.x.T @ np.linalg.solve(self.v, self.y))
        residuals = self.y - self.x @ beta
        deviance = np.linalg.slogdet(2 * np.pi * self.v)[1]
        deviance += residuals @ np.linalg.solve(self.v, residuals)
        if reml:
            deviance += np.linalg.slogdet(information / (2 * np.pi))[1]
        return -deviance / 2

    def predictions(self, rows):
        """Solve Henderson's equations for b = G^½ u, which holds for a singular G too."""
        values, axes = np.linalg.eigh(self.g)
        root = axes * np.sqrt(values.clip(0))
        both = np.hstack([self.x, self.z @ root])
        penalty = np.diag([0.0, 0.0, *np.ones(len(root))])
        covariance = np.linalg.inv(both.T @ np.linalg.solve(self.r, both) + penalty)
        new = np.hstack([columns_of(rows, ["1", "x"]), self.z_of(rows) @ root])
        estimates = covariance @ both.T @ np.linalg.solve(self.r, self.y)
        return new @ estimates, ((new @ covariance) * new).sum(axis=1)

    def variance_of_new_levels(self, rows):
        total = np.zeros(rows.height)
        for (group, names), covariance in zip(self.effects.items(), self.covariances, strict=True):
            z = columns_of(rows, names)
            total += np.where(
                np.isin(rows[group], self.levels[group]), 0, (z @ covariance * z).sum(1)
            )
        return total


@pytest.mark.parametrize("reml", [True, False])
def test_likelihood_and_fixed_effects(effects, table, reml):
    fit = fit_of(effects, table, reml)
    dense = Dense(effects, table, fit)
    close(fit.log_likelihood, dense.log_likelihood(reml), 1e-11)
    close(fit.vcov(), np.linalg.inv(dense.x.T @ np.linalg.solve(dense.v, dense.x)), 1e-9)
    close(fit.fitted(), dense.predictions(table)[0], 1e-8, 1e-9)


@pytest.mark.parametrize("reml", [True, False])
def test_gradient(effects, table, reml, monkeypatch):
    deviances, minimum = [], MixedDeviance.minimum
    monkeypatch.setattr(MixedDeviance, "minimum", lambda x: deviances.append(x) or minimum(x))
    fit_of(effects, table, reml)
    (deviance,) = deviances
    parameters = np.random.default_rng(0).normal(size=len(deviance.counts))

    def slope(step):
        above, below = (deviance.at(parameters + x).criterion.deviance for x in (step, -step))
        return (above - below) / 2e-5

    slopes = list(map(slope, 1e-5 * np.eye(len(parameters))))
    close(deviance.at(parameters).gradient, slopes, 1e-6, 1e-6)


def test_errors_of_predictions_for_known_and_new_levels(effects, table, monkeypatch):
    known = table[::23].with_columns(x=pl.col("x") + 0.5, w=pl.lit(2.0))
    unseen = [["pupil"], ["pupil", "room"], ["item"], ["pupil", "room", "school", "item"]]
    new = pl.concat([known, *(known.with_columns(pl.col(names) + 100) for names in unseen)])
    fit = fit_of(effects, table)
    dense = Dense(effects, table, fit)
    values, variances = dense.predictions(new)
    found = fit.predict(new, se=True)
    close(found["fit"], values, 1e-8)
    close(found["se_fit"] ** 2, variances, 1e-8)

    # With a multiplier of 1 in place of the t quantile, an interval shows its standard error.
    monkeypatch.setattr(special, "stdtrit", lambda df, p: np.sign(p - 0.5) * np.ones_like(df))
    interval = fit.predict(new, interval="prediction")
    variances += dense.variance_of_new_levels(new) + fit.sigma**2 / 2
    close((interval["upr"] - interval["fit"]) ** 2, variances, 1e-8)
