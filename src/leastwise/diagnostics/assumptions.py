"""The classical tests of a model's assumptions, from one pass over all its rows."""

import math
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.diagnostics.durbin_watson import DurbinWatson, sum_steps
from leastwise.display.layouts import estimates_layout
from leastwise.display.table import Table
from leastwise.distributions import chi_squared_p_value, f_p_value, ratio, t_p_value
from leastwise.estimators.ols import LeastSquares
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.reduce import triangle_of
from leastwise.fitting.sample import Sample
from leastwise.fitting.serial import SerialSum
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle

SHAPIRO_ROWS = 5_000
POSSIBLE_OUTLIER = 3.0


@dataclass(frozen=True)
class ResidualSums:
    squares_on_x: Triangle  # of the squared residuals, regressed on the model's columns
    # [Q, Z]ᵀ Z, where Z holds the squared and cubed fitted values and the residuals.
    powers: Matrix
    steps: SerialSum
    possible_outliers: int

    @classmethod
    def of(cls, fit: LeastSquares, fitted: FittedChunk) -> "ResidualSums":
        matrix, residuals, counted = fitted.matrix, fitted.weighted_residuals, fitted.counted
        ones = None if matrix.weights is None else (matrix.weights > 0).astype(float)
        squares = replace(matrix, response=(residuals / fit.sigma) ** 2, offset=None, weights=ones)
        centre = fit.triangle.means[-1] if fit.design.formula.intercept else 0.0
        spread = math.sqrt(fit.effects @ fit.effects / fit.triangle.total_weight) or math.inf
        z = (matrix.target - fitted.residuals - centre) / spread
        added = np.array([matrix.weighted(z * z), matrix.weighted(z * z * z), residuals])
        return cls(
            triangle_of(squares).select(fit.kept[fit.kept > 0]),
            np.vstack([fitted.q @ added.T, added @ added.T]),
            sum_steps(residuals[counted], fitted.q[:, counted]),
            int((np.abs(fitted.projection.studentized) > POSSIBLE_OUTLIER).sum()),
        )

    def merge(self, other: "ResidualSums") -> "ResidualSums":
        return ResidualSums(
            self.squares_on_x.merge(other.squares_on_x),
            self.powers + other.powers,
            self.steps.merge(other.steps),
            self.possible_outliers + other.possible_outliers,
        )


def sum_residuals(data: FittedData[LeastSquares]) -> ResidualSums:
    return data.reduce(partial(ResidualSums.of, data.fit), ResidualSums.merge)


def tests_table(sample: Sample, sums: ResidualSums | None) -> Table:
    """Without `sums`, as when the fit is exact, nothing can be tested."""
    names = ["breusch_pagan", "durbin_watson", "reset", "shapiro_wilk", "outlier"]
    results, notes = np.full((len(names), 2), np.nan), []
    if sums:
        studentized = sample.projection.studentized
        largest = studentized[np.nan_to_num(np.abs(studentized), nan=-1).argmax()]
        results[:] = [
            _breusch_pagan(sums.squares_on_x),
            astuple(DurbinWatson.of(sample.projection, sums.steps)),
            _reset(sums.powers, sample.fit),
            shapiro_wilk(sample.weighted_residuals[sample.is_sampled]),
            (largest, bonferroni(largest, sample.fit)),
        ]
        if sample.fit.absorption:
            results[1:3] = np.nan
            notes.append("durbin_watson and reset do not allow for absorbed effects, and are NA.")
        elif repeats_rows(sample):
            results[1] = np.nan
            notes.append("durbin_watson is NA, because the subset repeats rows.")
        if (tested := min(sample.is_sampled.sum(), SHAPIRO_ROWS)) < sample.fit.nobs:
            notes.append(f"shapiro_wilk uses a random {tested:,} of the rows.")
    columns = ["statistic", "p_value"]
    return Table.of_matrix(names, columns, results, layout=estimates_layout, notes=notes)


def repeats_rows(sample: Sample) -> bool:
    """The copies lie side by side, and would pass for correlation."""
    return bool((np.diff(sample.positions) == 0).any())


def bonferroni(studentized: Vector, fit: Fit) -> Vector:
    return np.minimum(fit.nobs * t_p_value(studentized, fit.df_residual - 1), 1)


def shapiro_wilk(residuals: Vector) -> tuple[float, float]:
    from scipy.stats import shapiro

    if len(residuals) > SHAPIRO_ROWS:
        residuals = np.random.default_rng(0).choice(residuals, SHAPIRO_ROWS, replace=False)
    if len(residuals) < 3 or not np.ptp(residuals):
        return math.nan, math.nan
    statistic, p_value = shapiro(residuals / np.ptp(residuals))
    return float(statistic), float(p_value)


def _breusch_pagan(triangle: Triangle) -> tuple[float, float]:
    """Koenker's studentized form: n R²."""
    solution = solve(triangle, intercept=True)
    explained, df = float(np.square(solution.effects[1:]).sum()), len(solution.kept) - 1
    if not df:
        return math.nan, math.nan
    statistic = triangle.count * float(ratio(explained, explained + solution.rss))
    return statistic, chi_squared_p_value(statistic, df)


def _reset(products: Matrix, fit: Fit) -> tuple[float, float]:
    """Ramsey's F test for the square and cube of the fitted values."""
    on_q, raw = products[:-3, :2], products[-3:]
    left_over, axes = np.linalg.eigh(raw[:2, :2] - on_q.T @ on_q)
    new = left_over > 1e-10 * np.trace(raw[:2, :2])
    df, df_residual = int(new.sum()), fit.df_residual - int(new.sum())
    if not df or df_residual < 1:
        return math.nan, math.nan
    # Divided before it is squared, since with extreme weights the square alone overflows.
    gain = float(np.square((raw[2, :2] @ axes)[new] / np.sqrt(left_over[new])).sum())
    statistic = float(ratio(gain / df, max(fit.rss - gain, 0) / df_residual))
    return statistic, float(f_p_value(statistic, df, df_residual))
