"""The classical tests of a model's assumptions, from one pass over all its rows."""

import math
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from leastwise.diagnostics.durbin_watson import DurbinWatson, sum_steps
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.reduce import triangle_of
from leastwise.fitting.sample import Sample
from leastwise.fitting.serial_sums import SerialSum
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import chi_squared_p_value, f_p_value, ratio, t_p_value

SHAPIRO_ROWS = 5_000  # the approximation to Shapiro and Wilk's p-value holds up to this many rows
_RIDER = "residual sums"
POSSIBLE_OUTLIER = 3.0  # a studentized residual beyond ± this marks a possible outlier


@dataclass(frozen=True)
class ResidualSums:
    """The sums over the rows from which the tests follow. Those of two chunks merge.

    Q is the orthonormal factor of the weighted model matrix, √W X = QR.
    """

    # The triangle of Breusch and Pagan's unweighted regression of the squared residuals on a
    # constant and the model's columns. It is None if Q spans just those, as `powers` then serves.
    squares_on_x: Triangle | None
    # [Q, Z]ᵀ Z, where Z holds the squared and cubed fitted values, the residuals and their squares.
    powers: Matrix
    steps: SerialSum  # the sums over neighbouring rows for Durbin and Watson's test

    @classmethod
    def of(cls, fit: LeastSquares, fitted: FittedChunk) -> "ResidualSums":
        matrix, residuals, counted = fitted.matrix, fitted.weighted_residuals, fitted.counted
        squares = (residuals / fit.scale) ** 2
        squares_on_x = None
        if fit.is_weighted or fit.effects.levels or not fit.design.formula.intercept:
            ones = None if matrix.weights is None else (matrix.weights > 0).astype(float)
            regression = replace(matrix, response=squares, offset=None, weights=ones)
            squares_on_x = triangle_of(regression).select(fit.kept[fit.kept > 0])
        # The fitted values are standardized, so that their powers are not nearly collinear.
        centre = fit.triangle.means[-1] if fit.design.formula.intercept else 0.0
        spread = math.sqrt(fit.qty @ fit.qty / fit.triangle.total_weight) or math.inf
        z = (matrix.target - fitted.residuals - centre) / spread
        added = np.array([matrix.weighted(z * z), matrix.weighted(z * z * z), residuals, squares])
        return cls(
            squares_on_x,
            np.vstack([fitted.compact_q @ added[:, counted].T, added @ added.T]),
            sum_steps(residuals[counted], fitted.compact_q),
        )

    def merge(self, other: "ResidualSums") -> "ResidualSums":
        mine, theirs = self.squares_on_x, other.squares_on_x
        return ResidualSums(
            mine.merge(theirs) if mine and theirs else None,
            self.powers + other.powers,
            self.steps.merge(other.steps),
        )


def summing_residuals(fit: LeastSquares) -> AbstractContextManager[None]:
    """Within this context, the next pass makes the sums too. It must read the rows in order."""
    return fit.riders.carrying(_RIDER, partial(ResidualSums.of, fit), ResidualSums.merge)


def sum_residuals(data: FittedData[LeastSquares]) -> ResidualSums:
    """Return the sums that the last pass made, or else make a pass for them."""
    if isinstance(sums := data.fit.riders.results.pop(_RIDER, None), ResidualSums):
        return sums
    task = partial(ResidualSums.of, data.fit)
    return data.reduce(task, ResidualSums.merge, is_dense=not data.fit.large_factor)


def tests_table(sample: Sample, sums: ResidualSums | None) -> Table:
    """The statistic and p-value of each test of the assumptions.

    `sums` covers all the rows, whereas the test of normality uses the `sample`. Without `sums`, as
    when the fit is exact, every figure is NaN.
    """
    names = ["breusch_pagan", "durbin_watson", "reset", "shapiro_wilk", "outlier"]
    results = np.full((len(names), 2), np.nan)
    notes = []
    if sums:
        studentized = sample.influence.studentized
        largest = studentized[np.nan_to_num(np.abs(studentized), nan=-1).argmax()]
        results[:] = [
            _breusch_pagan(sums, sample.fit),
            astuple(DurbinWatson.of(sample.projection, sums.steps)),
            _reset(sums.powers[:-1, :-1], sample.fit),
            shapiro_wilk(sample.weighted_residuals[sample.is_sampled]),
            (largest, bonferroni(largest, sample.fit)),
        ]
        if sample.fit.effects.levels:
            results[1:3] = np.nan
            notes.append("durbin_watson and reset do not allow for absorbed effects, and are NA.")
        elif sample.fit.design.recipe.unit or sample.fit.design.recipe.time:
            if (in_time := _durbin_watson_in_time(sample, sums)) is None:
                notes.append(
                    "durbin_watson is for one series in order, and is NA. Use breusch_godfrey."
                )
            results[1] = astuple(in_time) if in_time else np.nan
        elif repeats_rows(sample):
            results[1] = np.nan
            notes.append("durbin_watson is NA, because the subset repeats rows.")
        if (tested := min(sample.is_sampled.sum(), SHAPIRO_ROWS)) < sample.fit.nobs:
            notes.append(f"shapiro_wilk uses a random {tested:,} of the rows.")
    columns = ["statistic", "p_value"]
    return Table.of_matrix(names, columns, results, layout=estimates_layout, notes=notes)


def _durbin_watson_in_time(sample: Sample, sums: ResidualSums) -> DurbinWatson | None:
    """The test along the fit's `time`, or None for several units, or for unsorted large data."""
    occasions = Occasions.of(sample.fit.design, sample.chunk)
    if occasions.units.count > 1 or occasions.times.count < sample.chunk.size:
        return None
    order, rows = occasions.times.codes.argsort(), sample.projection
    if (np.diff(order) == 1).all():
        return DurbinWatson.of(rows, sums.steps)
    if not sample.is_whole:
        return None
    return DurbinWatson.of(replace(rows, residuals=rows.residuals[order], q=rows.q[:, order]))


def repeats_rows(sample: Sample) -> bool:
    """Whether the subset takes some row twice in succession.

    The copies have equal residuals, which would pass for serial correlation.
    """
    return bool((np.diff(sample.positions) == 0).any())


def bonferroni(studentized: Vector, fit: Fit) -> Vector:
    """The p-values of studentized residuals times the number of rows, by Bonferroni's rule."""
    return np.minimum(fit.nobs * t_p_value(studentized, fit.df_residual - 1), 1)


def shapiro_wilk(residuals: Vector) -> tuple[float, float]:
    """Shapiro and Wilk's W and its p-value, from at most `SHAPIRO_ROWS` random residuals.

    Both are NaN if there are fewer than three residuals, or if all are equal.
    """
    from scipy.stats import shapiro

    if len(residuals) > SHAPIRO_ROWS:
        residuals = np.random.default_rng(0).choice(residuals, SHAPIRO_ROWS, replace=False)
    if len(residuals) < 3 or not np.ptp(residuals):
        return math.nan, math.nan
    statistic, p_value = shapiro(residuals / np.ptp(residuals))
    return float(statistic), float(p_value)


def _breusch_pagan(sums: ResidualSums, fit: Fit) -> tuple[float, float]:
    """Breusch and Pagan's statistic for uneven variance, and its p-value.

    This is Koenker's studentized form: n R² from the regression of the squared residuals on the
    model's columns.
    """
    if sums.squares_on_x:
        solution = solve(sums.squares_on_x, intercept=True)
        qty, rest = solution.qty, solution.rss
    else:
        qty, squares = sums.powers[:-4, -1], sums.powers[-1, -1]
        rest = squares - qty @ qty
        if squares - qty[0] ** 2 < 1e-12 * squares:  # the residuals are all of one size
            return math.nan, math.nan
    explained = float(np.square(qty[1:]).sum())  # the first entry belongs to the constant
    df = len(qty) - 1
    if not df:
        return math.nan, math.nan
    statistic = fit.nobs * float(ratio(explained, explained + rest))
    return statistic, chi_squared_p_value(statistic, df)


def _reset(products: Matrix, fit: Fit) -> tuple[float, float]:
    """Ramsey's RESET: the F statistic and p-value for adding the squared and cubed fitted values.

    `products` is [Q, Z]ᵀ Z, where Z holds those two powers and then the residuals.
    """
    on_q, raw = products[:-3, :2], products[-3:]
    # Only the directions in which the powers leave the model's own column space count as new.
    left_over, axes = np.linalg.eigh(raw[:2, :2] - on_q.T @ on_q)
    new = left_over > 1e-10 * np.trace(raw[:2, :2])
    df = int(new.sum())
    df_residual = fit.df_residual - df
    if not df or df_residual < 1:
        return math.nan, math.nan
    # The division comes first, because with extreme weights the square alone would overflow.
    gain = float(np.square((raw[2, :2] @ axes)[new] / np.sqrt(left_over[new])).sum())
    statistic = float(ratio(gain / df, max(fit.residual_squares - gain, 0) / df_residual))
    return statistic, float(f_p_value(statistic, df, df_residual))
