"""The tests of Breusch and Godfrey, of White and of Levene, which a user asks for by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.id_variables import complete_ids
from leastwise.design.ids import Ids, places_within
from leastwise.design.recipe import columns_used
from leastwise.estimators.ols.estimator import as_least_squares
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.reduce import triangle_of
from leastwise.fitting.timeline import Timeline
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Name
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Vector
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError, as_names, require_count

_WHITE_COLUMNS = 40  # With more columns than this, their products would be too many to mean much.


def breusch_godfrey(data: FittedData[Fit], order: int) -> tuple[float, int]:
    """Return n R² for the regression of the residuals on X and on their own lags, and its df.

    A lag that does not exist is 0. With `time`, the lags are in time and within each unit. Unlike
    Durbin and Watson's test, this one stays valid if a lag of the response is among the predictors.
    """
    fit = as_least_squares(data, "breusch_godfrey").fit
    require_count("order", order, 1)
    if fit.effects.levels:
        raise LeastwiseError(
            "Absorbed effects make a unit's residuals negatively correlated, whatever its errors "
            "are, so breusch_godfrey would mislead. Allow for correlation with lw.Cluster instead."
        )
    if order >= fit.df_residual:
        raise LeastwiseError(f"order must be below the residual df, which are {fit.df_residual}.")

    def of_chunk(fitted: FittedChunk) -> tuple[Occasions, Vector]:
        rows = fitted.counted
        return Occasions.of(fit.design, fitted.chunk[rows]), fitted.weighted_residuals[rows]

    parts, pieces = zip(*data.map(of_chunk, is_dense=False), strict=True)
    occasions, residuals = Occasions.joined(parts), np.concatenate(pieces)
    if fit.design.recipe.time is None:
        occasions = replace(occasions, times=Ids.of_numbers(places_within(occasions.units.codes)))
    timeline = Timeline(occasions, np.arange(fit.nobs), fit.nobs)
    padded = np.append(residuals, 0)
    lags = np.array([padded[timeline.rows_at(-step)] for step in range(1, order + 1)])

    on_q, start = np.zeros((fit.rank, order)), 0
    for q in data.map(lambda fitted: fitted.compact_q, is_dense=not fit.large_factor):
        on_q += q @ lags[:, start : start + q.shape[1]].T
        start += q.shape[1]
    products = lags @ residuals
    explained = products @ np.linalg.lstsq(lags @ lags.T - on_q.T @ on_q, products)[0]
    return float(fit.nobs * ratio(explained, fit.rss)), order


def white(data: FittedData[Fit]) -> tuple[float, int]:
    """Return n R² for the squared residuals on the columns and all their products, and its df."""
    fit = as_least_squares(data, "white").fit
    kept = fit.kept[fit.kept > 0]
    if not 0 < len(kept) <= _WHITE_COLUMNS:
        raise LeastwiseError(
            f"White's test needs from 1 to {_WHITE_COLUMNS} slopes, and there are {len(kept)}. "
            "Use breusch_pagan."
        )
    columns = np.append(0, kept)
    first, second = (each[1:] for each in np.triu_indices(len(columns)))
    means = np.append(0, fit.triangle.means[kept])

    def of_chunk(fitted: FittedChunk) -> Triangle:
        matrix = fitted.matrix.without_zero_weights()
        squares = np.square(ratio(fitted.weighted_residuals[fitted.counted], fit.scale))
        x = matrix.dense()[columns] - means[:, None]
        whole = Triangle.empty(len(first) + 2)
        for rows in matrix.runs(len(first), most_rows=8_192):
            part = replace(matrix[np.arange(matrix.size)[rows]], weights=None)
            products = part.with_columns(x[first, rows] * x[second, rows], squares[rows])
            whole = whole.merge(triangle_of(products))
        return whole

    if not fit.rss:
        return np.nan, 0
    solution = solve(data.reduce(of_chunk, Triangle.merge, any_order=True), intercept=True)
    explained = float(np.square(solution.qty[1:]).sum())
    return float(fit.nobs * ratio(explained, explained + solution.rss)), len(solution.kept) - 1


def levene(data: FittedData[Fit], by: Any) -> FTest:
    """Return the F test that the residuals lie equally far from their medians in all groups.

    This is the form of Brown and Forsythe, as in R's package car. The groups are the combinations
    of the columns in `by`, or by default of the model's factors.
    """
    fit, source = data.fit, data.problem.source
    fit.require(Has.ADDITIVE_ERRORS, "levene")
    design = fit.design
    keys = [x for x in design.formula.predictors if design.variables[x].is_factor]
    if by is not None:
        keys = [Name(x) if source.has(x) else parse_expression(x) for x in as_names("by", by)]
    if not keys:
        raise LeastwiseError('Levene\'s test compares groups. Name them, as in by="treatment".')

    def of_chunk(fitted: FittedChunk) -> list[tuple[list[Ids], Vector]]:
        operands = (evaluate_frozen(x, fitted.chunk, design.recipe.learned) for x in keys)
        ids = [complete_ids("group", x, fitted.counted) for x in operands]
        return [(ids, fitted.weighted_residuals[fitted.counted])]

    columns = columns_used(keys, source)
    parts = data.reduce(of_chunk, list.__add__, columns, is_dense=False, any_order=True)
    ids, pieces = zip(*parts, strict=True)
    groups = Ids.crossed([Ids.joined(each) for each in zip(*ids, strict=True)])
    residuals, sizes = np.concatenate(pieces), np.bincount(groups.codes)
    if groups.count < 2 or sizes.max() < 3:
        raise LeastwiseError(
            "Levene's test needs two or more groups, and three rows in some group."
        )
    ascending, starts = residuals[np.lexsort([residuals, groups.codes])], sizes.cumsum() - sizes
    medians = (ascending[starts + (sizes - 1) // 2] + ascending[starts + sizes // 2]) / 2
    distances = np.abs(residuals - medians[groups.codes])
    means = np.bincount(groups.codes, distances) / sizes
    df, df_residual = groups.count - 1, fit.nobs - groups.count
    between = sizes @ np.square(means - distances.mean()) / df
    within = np.square(distances - means[groups.codes]).sum() / df_residual
    return FTest(float(ratio(between, within)), df, df_residual)
