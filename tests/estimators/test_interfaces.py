"""A second estimator and a new covariance, added as the architecture page says."""

from dataclasses import replace

import numpy as np
from helpers import Pieces, close
from scipy import stats

import leastwise as lw
from leastwise.fitting.covariance import Covariance, CovarianceKind
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.fitting.solve import weighted_solve


def reweighted(model):
    """One step of Cauchy reweighting, as a plain `Fit`."""
    start, source = model._fit, model._data.source

    def transform(matrix):
        _, residuals = start.linear_predictor(matrix)
        return replace(matrix, weights=1 / (1 + residuals**2))

    observations, _, solution = weighted_solve(Problem(start.design, source, transform))
    df = solution.count - len(solution.kept)
    fit = Fit(start.design, observations, solution, (solution.rss / df) ** 0.5, df, transform)
    return lw.LinearModel(FittedData(fit, source))


def test_summaries_effects_plots_and_covariances_serve_any_fit(mixed):
    table = mixed.drop_nulls()
    start = lw.lm("y ~ x + g", Pieces(*table.iter_slices(100)))
    model, expected = reweighted(start), start.update(weights=1 / (1 + start.residuals() ** 2))
    for answer in (
        lambda m: m.summary().coefficients,
        lambda m: m.summary().residuals.values,
        lambda m: m.summary().f_test.statistic,
        *(
            lambda m, kind=kind: m.tidy(vcov=kind)
            for kind in ("HC3", lw.Cluster("h"), lw.NeweyWest())
        ),
        lambda m: m.hypothesis("gb = gc"),
        lambda m: m.pairwise("g"),
        lambda m: m.predict(table, "confidence"),
        lambda m: m.influence(),
        lambda m: m.plot(1).axes[0].collections[0].get_offsets(),
        lambda m: m.plot_fit("x").axes[0].lines[0].get_ydata(),
        lambda m: m.plot_partial("x").axes[0].collections[0].get_offsets(),
    ):
        close(answer(model), answer(expected), 1e-8, 1e-12)
    assert lw.compare(model, start)["x", "(1)"] == lw.compare(expected)["x", "(1)"]


def test_a_kind_of_covariance_can_give_each_contrast_its_own_df(plain):
    class OwnDf(Covariance):
        def df_of(self, coordinates):
            return np.arange(1.0, len(coordinates) + 1)

    class Kind(CovarianceKind):
        def covariance(self, data):
            return OwnDf(data.fit, data.fit.df_residual, "a trial")

    table = plain.tidy(vcov=Kind())
    close(table["p_value"], 2 * stats.t.sf(np.abs(table["statistic"]), [1, 2, 3, 4, 5]))
    assert plain.means("cyl", vcov=Kind())["df"].tolist() == [1, 2, 3]
