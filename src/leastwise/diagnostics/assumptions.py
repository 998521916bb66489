"""The classical tests of a model's assumptions, from one pass over all its rows."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.diagnostics import influence
from leastwise.diagnostics.cases import Cases
from leastwise.display.layouts import estimates_layout
from leastwise.display.table import Table
from leastwise.distributions import (
    chi_squared_p_value,
    f_p_value,
    normal_cdf,
    ratio,
    t_p_value,
)
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows
from leastwise.fitting.reduce import triangle_of
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle

SHAPIRO_ROWS = 5_000
POSSIBLE_OUTLIER = 3.0
_EXACT_DURBIN_WATSON_ROWS = 100


@dataclass(frozen=True)
class ResidualSums:
    squares_on_x: Triangle  # of the squared residuals, regressed on the model's columns
    # [Q, Z]ᵀ Z, where Z holds the squared and cubed fitted values and the residuals.
    powers: Matrix
    ends: Vector  # the first and last residual
    squared_steps: float
    possible_outliers: int

    @classmethod
    def of(cls, chunk: FittedChunk) -> "ResidualSums":
        estimate, rows = chunk.estimate, chunk.rows
        counted = None if rows.weights is None else (rows.weights > 0).astype(float)
        squares = replace(
            rows, response=(chunk.errors / estimate.sigma) ** 2, offset=None, weights=counted
        )
        centre = estimate.triangle.means[-1] if estimate.design.formula.intercept else 0.0
        spread = math.sqrt(estimate.explained / estimate.triangle.total_weight) or math.inf
        z = (rows.target - chunk.residuals - centre) / spread
        added = np.array([chunk.weighted(z * z), chunk.weighted(z * z * z), chunk.errors])
        errors = chunk.errors[chunk.counted]
        return cls(
            triangle_of(squares),
            np.vstack([chunk.q @ added.T, added @ added.T]),
            errors[[0, -1]] if len(errors) else errors,
            float(np.square(np.diff(errors)).sum()),
            int((np.abs(influence.rstudent(chunk)) > POSSIBLE_OUTLIER).sum()),
        )

    def merge(self, other: "ResidualSums") -> "ResidualSums":
        ends = np.append(self.ends, other.ends)
        return ResidualSums(
            self.squares_on_x.merge(other.squares_on_x),
            self.powers + other.powers,
            ends[[0, -1]] if len(ends) else ends,
            self.squared_steps
            + other.squared_steps
            + (float(ends[2] - ends[1]) ** 2 if len(ends) == 4 else 0),
            self.possible_outliers + other.possible_outliers,
        )


def sum_residuals(rows: FittedRows) -> ResidualSums:
    return rows.reduce(ResidualSums.of, ResidualSums.merge)


def tests_table(cases: Cases, sums: ResidualSums | None) -> Table:
    """Without `sums`, as when the fit is exact, nothing can be tested."""
    names = ["breusch_pagan", "durbin_watson", "reset", "shapiro_wilk", "outlier"]
    results, notes = np.full((len(names), 2), np.nan), []
    if sums:
        estimate = cases.estimate
        durbin_watson = sums.squared_steps / estimate.rss
        results[:] = [
            _breusch_pagan(sums.squares_on_x),
            (
                durbin_watson,
                durbin_watson_p_value(
                    durbin_watson, cases.rows.q if cases.is_whole else None, estimate.nobs
                ),
            ),
            _reset(sums.powers, estimate),
            shapiro_wilk(cases.rows.errors[cases.is_sampled]),
            _largest_outlier(cases),
        ]
        if estimate.nobs > SHAPIRO_ROWS:
            notes.append(f"shapiro_wilk uses a random {SHAPIRO_ROWS:,} of the rows.")
    return Table.of_matrix(
        names, ["statistic", "p_value"], results, layout=estimates_layout, notes=notes
    )


def bonferroni(rstudent: Vector, estimate: Estimate) -> Vector:
    return np.minimum(estimate.nobs * t_p_value(rstudent, estimate.df_residual - 1), 1)


def shapiro_wilk(errors: Vector) -> tuple[float, float]:
    from scipy.stats import shapiro

    if len(errors) > SHAPIRO_ROWS:
        errors = np.random.default_rng(0).choice(errors, SHAPIRO_ROWS, replace=False)
    if len(errors) < 3 or not np.ptp(errors):
        return math.nan, math.nan
    with warnings.catch_warnings(action="ignore"):
        statistic, p_value = shapiro(errors / np.ptp(errors))
    return float(statistic), float(p_value)


def durbin_watson_p_value(statistic: float, q: Matrix | None, n: int) -> float:
    """The chance of so small a value: exact for few rows, and else normal with the exact moments.

    The statistic is eᵀAe / eᵀe, where A = DᵀD and D takes differences. Without Q, which needs every
    row in memory, the moments are their limits.
    """
    if q is None:
        return float(normal_cdf((statistic - 2) * math.sqrt(n) / 2))
    df = n - len(q)
    if n < _EXACT_DURBIN_WATSON_ROWS:
        steps = np.diff(np.linalg.qr(q.T, mode="complete").Q[:, len(q) :], axis=0)
        return _chance_negative(np.linalg.eigvalsh(steps.T @ steps) - statistic)
    dq = np.diff(q)
    qaq, aq = dq @ dq.T, np.diff(dq, prepend=0, append=0)
    trace = 2 * (n - 1) - np.trace(qaq)
    trace_of_square = 2 * (3 * n - 4) - 2 * np.square(aq).sum() + np.square(qaq).sum()
    variance = 2 * (trace_of_square - trace**2 / df) / (df * (df + 2))
    return float(normal_cdf(ratio(statistic - trace / df, math.sqrt(max(variance, 0)))))


def _chance_negative(weights: Vector) -> float:
    """P(Σ wᵢ χ²ᵢ < 0), by Imhof's (1961) integral on a logarithmic grid."""
    logs = np.linspace(-30, 30, 1501)
    scaled = np.outer(np.exp(logs), weights)
    integrand = np.sin(np.arctan(scaled).sum(axis=1) / 2) * np.exp(
        -np.log1p(scaled**2).sum(axis=1) / 4
    )
    return float(np.clip(0.5 - np.trapezoid(integrand, logs) / np.pi, 0, 1))


def _breusch_pagan(triangle: Triangle) -> tuple[float, float]:
    """Koenker's studentized form: n R²."""
    solution = solve(triangle, intercept=True)
    explained, df = float(np.square(solution.effects[1:]).sum()), len(solution.kept) - 1
    if not df:
        return math.nan, math.nan
    statistic = triangle.count * float(ratio(explained, explained + solution.rss))
    return statistic, chi_squared_p_value(statistic, df)


def _reset(products: Matrix, estimate: Estimate) -> tuple[float, float]:
    """Ramsey's F test for the square and cube of the fitted values."""
    on_q, raw = products[:-3, :2], products[-3:]
    left_over, axes = np.linalg.eigh(raw[:2, :2] - on_q.T @ on_q)
    new = left_over > 1e-10 * np.trace(raw[:2, :2])
    df, df_residual = int(new.sum()), estimate.df_residual - int(new.sum())
    if not df or df_residual < 1:
        return math.nan, math.nan
    gain = float(((raw[2, :2] @ axes)[new] ** 2 / left_over[new]).sum())
    statistic = float(ratio(gain / df, max(estimate.rss - gain, 0) / df_residual))
    return statistic, float(f_p_value(statistic, df, df_residual))


def _largest_outlier(cases: Cases) -> tuple[float, float]:
    rstudent = cases.measure("rstudent")
    largest = rstudent[np.nan_to_num(np.abs(rstudent), nan=-1).argmax()]
    return largest, float(bonferroni(largest, cases.estimate))
