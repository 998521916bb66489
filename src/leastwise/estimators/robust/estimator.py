"""Robust regression: the MM estimate of Yohai (1987), and Huber's M estimate.

Both solve Σ ψ(u) x = 0, where u is a residual divided by a robust scale and ψ is the derivative of
the loss. Both work in the coordinates of the least-squares fit. There `q` is Q of √W X = QR,
transposed, and `e` holds the weighted least-squares residuals. An estimate is a `move` away from
least squares, and its residuals are e − move @ q.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.excerpts import lottery
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.reestimated import (
    CoefficientShift,
    Reestimated,
    least_squares_start,
    no_lone_rows,
)
from leastwise.estimators.robust.losses import EFFICIENT, HUBER, RESISTANT, Bisquare, Huber
from leastwise.estimators.robust.reweighting import CoordinateRows, minimised
from leastwise.estimators.robust.search import ROWS_A_LEVEL, least_scale
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit, WorkingRows
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText
from leastwise.formula.formula import Formula
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.factored import products
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, plural, require_choice

METHODS = ("mm", "huber")
# The search for the S estimate samples about this many rows, or 10 for each column if that is more.
SAMPLE_ROWS = 2_000
_LOW_WEIGHT = 0.25  # the summary counts the rows whose robustness weight is below this


@dataclass(frozen=True)
class RobustRegression(Estimator):
    """The estimator behind `rlm`. Its `method` is "mm" or "huber"."""

    method: str = "mm"
    function = "rlm"

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", str(self.method).lower())
        require_choice("method", self.method, METHODS)

    @property
    def name(self) -> str:
        return self.method

    @property
    def label(self) -> str:
        return "MM" if self.method == "mm" else "Huber"

    @property
    def loss(self) -> Huber | Bisquare:
        return EFFICIENT if self.method == "mm" else HUBER

    def starts_from_least_squares(self, formula: Formula) -> bool:
        return True

    def fit(self, problem: Problem) -> "RobustFit":
        start = least_squares_start(problem, "no wild rows to discount")
        if start.fit.df_residual < 2:
            raise LeastwiseError("There are too few residuals to tell which of them are wild.")
        if self.method == "mm":
            shift, downweighted, breads = _mm_estimate(CoordinateRows(start), problem.start)
        else:
            shift, downweighted, breads = _huber_estimate(
                CoordinateRows(start, may_be_factored=True)
            )
        return RobustFit(self, start.fit.linearization, shift, downweighted, breads)

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> "RobustFit":
        from leastwise.estimators.robust.record import SavedRobustFit

        saved = SavedRobustFit.model_validate(state)
        return RobustFit(self, linearization, saved.shift_from(linearization), saved.slight)


@dataclass(frozen=True)
class _Breads:
    """Two inverse matrices that a sandwich covariance of a robust fit needs.

    A saved model lacks them, because a sandwich also needs the rows.
    """

    by_curvature: Matrix  # the inverse of Σ ψ′(u) q qᵀ
    by_weight: Matrix  # the inverse of Σ ψ(u)/u q qᵀ

    @classmethod
    def of(cls, *sums: Matrix) -> "_Breads":
        """Invert the two sums. They are singular if all rows of a level have a weight of 0."""
        return cls(*(np.linalg.pinv(each, 1e-10, hermitian=True) for each in sums))


class RobustFit(Reestimated):
    """A fit that solves Σ ψ(u) x = 0, where u is a residual in units of the scale."""

    abilities = Fit.abilities | Has.ADDITIVE_ERRORS
    kind = "a robust fit"
    allows_for = ("outlier", "non_normality")

    def __init__(
        self,
        estimator: RobustRegression,
        start: Linearization,
        shift: CoefficientShift,
        downweighted: int,
        breads: _Breads | None = None,
    ) -> None:
        """`downweighted` is the number of rows whose robustness weight is below `_LOW_WEIGHT`."""
        super().__init__(estimator, start, shift)
        self.loss = estimator.loss
        self.downweighted = downweighted
        self._breads = breads

    def robustness_weights(self, matrix: ModelMatrix, residuals: Vector) -> Vector:
        """Return ψ(u) / u for each row, or 0 for a row that had no weight to begin with."""
        weights = self.loss.weights(matrix.weighted(residuals) / self.scale)
        return weights if matrix.weights is None else weights * (matrix.weights > 0)

    def working_rows(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> WorkingRows:
        return WorkingRows(matrix, residuals * self.robustness_weights(matrix, residuals))

    @property
    def curvature_correction(self) -> Matrix:
        assert self._breads
        return self._breads.by_curvature

    def leverage_of_scores(self, fitted: FittedChunk) -> Vector:
        """Return each row's leverage in the last reweighted fit, as R's sandwich takes it."""
        assert self._breads
        weights = self.robustness_weights(fitted.matrix, fitted.residuals)
        q = fitted.q
        leverage = weights * np.einsum("ij,ij->j", self._breads.by_weight @ q, q)
        return np.where(leverage > FULL_LEVERAGE, 1, leverage)

    @property
    def summary_text(self) -> SummaryText:
        rows = plural(self.downweighted, "row")
        return self.text_with(
            f"{self.estimator.label} estimate: {rows} with a weight below {_LOW_WEIGHT}"
        )

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.robust.record import SavedRobustFit

        return SavedRobustFit.state_of(self.coefficient_shift, slight=self.downweighted)


def _huber_estimate(rows: CoordinateRows) -> tuple[CoefficientShift, int, _Breads]:
    """Return Huber's estimate, the number of rows of low weight, and the breads.

    The covariance assumes errors of one spread, as in Huber (1981), section 7.6. It is
    (K s / m)² Σ ψ(u)² / (n − p) × (XᵀWX)⁻¹, where s is the scale, m is the mean of ψ′(u), and K is
    a correction for small samples.
    """
    start = rows.data.fit
    move, scale = minimised(rows, HUBER, np.zeros(start.rank), None)

    def sums(q: Matrix, e: Vector) -> list[Any]:
        u = (e - move @ q) / scale
        weights, curvature = HUBER.weights(u), HUBER.curvature(u)
        return [
            np.square(weights * u).sum(),
            curvature.sum(),
            (weights < _LOW_WEIGHT).sum(),
            products(q * curvature, q),
            products(q * weights, q),
        ]

    psi_squares, total_curvature, downweighted, hessian, weighted_products = rows.summed(sums)
    mean_curvature = total_curvature / start.nobs
    correction = 1 + start.rank / (start.nobs - 1) * (1 - mean_curvature) / mean_curvature
    variance = psi_squares / start.df_residual * (scale * correction / mean_curvature) ** 2
    shift = CoefficientShift(move, scale, variance * np.eye(start.rank), no_lone_rows(start.rank))
    return shift, int(downweighted), _Breads.of(hessian, weighted_products)


def _mm_estimate(rows: CoordinateRows, nearby: Fit | None) -> tuple[CoefficientShift, int, _Breads]:
    """Return the MM estimate, the number of rows of low weight, and the breads.

    An S estimate gives the scale and a start, from which the efficient loss is minimised at that
    scale. `nearby` is a fit to much the same rows, as in a bootstrap. Starting the S estimate from
    it spares the random search.

    The covariance allows for uneven spread and for the error in the scale, as in Croux, Dhaene and
    Hoorelbeke (2003). It is a sandwich of the scores ψ(u) q − a (ρ(v) − ½). Here u and v are the
    scaled residuals of the MM and S estimates, ρ is the loss of the S estimate, and
    a = Σ ψ′(u) u q / Σ v ρ′(v) carries the error of the scale into the coefficients.
    """
    start = rows.data.fit
    if nearby and np.array_equal(nearby.kept, start.kept):
        change = nearby.estimated.values - start.estimated.values
        guess = np.linalg.solve(start.estimated.coordinates, change)
        s_move, scale = minimised(rows, RESISTANT, guess, nearby.scale)
    else:
        s_move, scale = s_estimate(rows)
    move, _ = minimised(rows, EFFICIENT, s_move, scale)

    def sums(q: Matrix, e: Vector) -> list[Any]:
        u = (e - move @ q) / scale
        v = (e - s_move @ q) / scale
        weights, curvature = EFFICIENT.weights(u), EFFICIENT.curvature(u)
        rho = RESISTANT.rho(v)
        scores = q * (weights * u)
        return [
            (q * curvature) @ q.T,
            scores @ scores.T,
            q @ (curvature * u),
            scores @ rho,
            RESISTANT.rho_growth(v).sum(),
            np.sum(rho**2 - 0.25),
            (weights < _LOW_WEIGHT).sum(),
            (q * weights) @ q.T,
        ]

    (
        hessian,  # Σ ψ′(u) q qᵀ
        score_products,  # Σ ψ(u)² q qᵀ
        scale_effect,  # Σ ψ′(u) u q
        scores_by_rho,  # Σ ψ(u) ρ(v) q
        rho_growth,  # Σ v ρ′(v)
        rho_squares,  # Σ (ρ(v)² − ¼)
        downweighted,
        weighted_products,  # Σ ψ(u)/u q qᵀ
    ) = rows.summed(sums)
    breads = _Breads.of(hessian, weighted_products)
    scale_effect /= rho_growth  # which makes it the vector a
    cross = np.outer(scale_effect, scores_by_rho)
    variances, axes = np.linalg.eigh(
        score_products - cross - cross.T + rho_squares * np.outer(scale_effect, scale_effect)
    )
    # Clipping the eigenvalues at 0 keeps the covariance positive semi-definite.
    root = scale * breads.by_curvature @ (axes * np.sqrt(variances.clip(0)))

    def lone_rows(q: Matrix, e: Vector) -> Matrix:
        """Return a column for each direction that a single row determines.

        Such a row has leverage 1 under the robustness weights, as when every other row of its
        level has a weight of 0.
        """
        moves = breads.by_weight @ q
        leverage = EFFICIENT.weights((e - move @ q) / scale) * np.einsum("ij,ij->j", moves, q)
        return unit_rows(moves[:, leverage > FULL_LEVERAGE].T).T

    lone = rows.reduce(lone_rows, lambda a, b: np.hstack([a, b]))
    return CoefficientShift(move, scale, root @ root.T, lone), int(downweighted), breads


def s_estimate(rows: CoordinateRows) -> tuple[Vector, float]:
    """Return the move whose residuals have the least robust scale, and that scale.

    A random search on a sample of the rows finds a start, which is then refined on all of them.
    """
    fit = rows.data.fit
    if fit.rank > limits.ROBUST_COLUMNS:
        raise LeastwiseError(
            f'The MM estimate takes at most {limits.ROBUST_COLUMNS} columns. Use method="huber".'
        )
    sampled_share = max(SAMPLE_ROWS, 10 * fit.rank) / fit.nobs

    def sampled(fitted: FittedChunk) -> Matrix:
        # Rows of high leverage are likelier to be drawn, so that a rare level is sampled whole.
        chances = np.maximum(sampled_share, ROWS_A_LEVEL * fitted.influence.leverage)
        drawn = np.flatnonzero(lottery(fitted.chunk.positions()) < chances)
        part = FittedChunk(fit, fitted.matrix[drawn].without_zero_weights())
        return np.vstack([part.q, part.weighted_residuals])

    sample = rows.data.reduce(sampled, lambda a, b: np.hstack([a, b]))
    q, e = sample[:-1], sample[-1]
    # The search needs regressors of full rank, so it gets an orthonormal basis of the sample's.
    eigenvalues, axes = np.linalg.eigh(q @ q.T)
    is_seen = eigenvalues > 1e-10 * min(sampled_share, 1)
    basis = axes[:, is_seen] / np.sqrt(eigenvalues[is_seen])
    best, scale = least_scale(basis.T @ q, e, rows.scale_floor)
    # Along any direction that the sample missed, the start is least squares.
    return minimised(rows, RESISTANT, basis @ best, scale)
