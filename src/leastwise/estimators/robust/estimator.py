"""The MM estimate of Yohai (1987), and Huber's."""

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
    no_rows,
)
from leastwise.estimators.robust.losses import EFFICIENT, HUBER, RESISTANT, Bisquare, Huber
from leastwise.estimators.robust.reweighting import Rows, minimised
from leastwise.estimators.robust.search import least_scale
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit, WorkingRows
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.factored import products
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, plural, require_choice

METHODS = ("mm", "huber")
SAMPLE_ROWS = 2_000
_SLIGHT = 0.25  # of a weight


@dataclass(frozen=True)
class RobustRegression(Estimator):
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

    def fit(self, problem: Problem) -> "RobustFit":
        start = least_squares_start(problem, "no wild rows to discount")
        if start.fit.df_residual < 2:
            raise LeastwiseError("There are too few residuals to tell which of them are wild.")
        if self.method == "mm":
            found, slight, breads = _mm(Rows(start), problem.start)
        else:
            found, slight, breads = _huber(Rows(start, may_be_factored=True))
        return RobustFit(self, start.fit.linearization, found, slight, breads)

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> "RobustFit":
        from leastwise.estimators.robust.record import SavedRobustFit

        saved = SavedRobustFit.model_validate(state)
        return RobustFit(self, linearization, saved.shift_from(linearization), saved.slight)


@dataclass(frozen=True)
class _Breads:
    """Two inverses that a sandwich needs. It also needs the rows, so a saved model lacks these."""

    by_curvature: Matrix  # of Σ ψ′(u) q qᵀ
    by_weight: Matrix  # of Σ ψ(u)/u q qᵀ

    @classmethod
    def of(cls, *sums: Matrix) -> "_Breads":
        return cls(*(np.linalg.pinv(each, 1e-10, hermitian=True) for each in sums))


class RobustFit(Reestimated):
    """Its estimating equations are Σ ψ(u) x = 0, where u is a residual in units of the scale."""

    abilities = Fit.abilities | Has.ADDITIVE_ERRORS
    kind = "a robust fit"
    allows_for = ("outlier", "non_normality")

    def __init__(
        self,
        estimator: RobustRegression,
        start: Linearization,
        found: CoefficientShift,
        slight: int,
        breads: _Breads | None = None,
    ) -> None:
        """`slight` counts the rows of little weight."""
        super().__init__(estimator, start, found)
        self.loss, self.slight, self._breads = estimator.loss, slight, breads

    def robustness_weights(self, matrix: ModelMatrix, residuals: Vector) -> Vector:
        """ψ(u) / u for each row, or 0 for a row that had no weight to begin with."""
        weights = self.loss.weights(matrix.weighted(residuals) / self.scale)
        return weights if matrix.weights is None else weights * (matrix.weights > 0)

    def working_rows(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> WorkingRows:
        return WorkingRows(matrix, residuals * self.robustness_weights(matrix, residuals))

    @property
    def curvature_correction(self) -> Matrix:
        assert self._breads
        return self._breads.by_curvature

    def leverage_of_scores(self, fitted: FittedChunk) -> Vector:
        """The leverage in the last step of reweighting, as R's sandwich takes it."""
        assert self._breads
        weights, q = self.robustness_weights(fitted.matrix, fitted.residuals), fitted.q
        leverage = weights * np.einsum("ij,ij->j", self._breads.by_weight @ q, q)
        return np.where(leverage > FULL_LEVERAGE, 1, leverage)

    @property
    def summary_text(self) -> SummaryText:
        rows = plural(self.slight, "row")
        return self.text_with(
            f"{self.estimator.label} estimate: {rows} with a weight below {_SLIGHT}"
        )

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.robust.record import SavedRobustFit

        return SavedRobustFit.state_of(self.found, slight=self.slight)


def _huber(rows: Rows) -> tuple[CoefficientShift, int, _Breads]:
    """Its covariance assumes errors of one spread: Huber (1981), section 7.6."""
    start = rows.data.fit
    move, scale = minimised(rows, HUBER, np.zeros(start.rank), None)

    def sums(q: Matrix, e: Vector) -> list[Any]:
        u = (e - move @ q) / scale
        weights, inside = HUBER.weights(u), HUBER.curvature(u)
        counts = inside.sum(), (weights < _SLIGHT).sum()
        return [
            np.square(weights * u).sum(),
            *counts,
            products(q * inside, q),
            products(q * weights, q),
        ]

    squares, inside, slight, *weighted = rows.summed(sums)
    share = inside / start.nobs
    correction = 1 + start.rank / (start.nobs - 1) * (1 - share) / share
    meat = squares / start.df_residual * (scale * correction / share) ** 2 * np.eye(start.rank)
    return (
        CoefficientShift(move, scale, meat, no_rows(start.rank)),
        int(slight),
        _Breads.of(*weighted),
    )


def _mm(rows: Rows, nearby: Fit | None) -> tuple[CoefficientShift, int, _Breads]:
    """Its covariance allows for uneven spread and for the error in the scale: Croux, Dhaene and
    Hoorelbeke (2003)."""
    start = rows.data.fit
    if nearby and np.array_equal(nearby.kept, start.kept):  # which spares the search
        change = nearby.estimated.values - start.estimated.values
        guess = np.linalg.solve(start.estimated.coordinates, change)
        first, scale = minimised(rows, RESISTANT, guess, nearby.scale)
    else:
        first, scale = s_estimate(rows)
    move, _ = minimised(rows, EFFICIENT, first, scale)

    def sums(q: Matrix, e: Vector) -> list[Any]:
        u, v = (e - move @ q) / scale, (e - first @ q) / scale
        weights, curvature, share = EFFICIENT.weights(u), EFFICIENT.curvature(u), RESISTANT.share(v)
        scores = q * (weights * u)
        of_slopes = [(q * curvature) @ q.T, scores @ scores.T, q @ (curvature * u), scores @ share]
        of_scale = [RESISTANT.share_growth(v).sum(), np.sum(share**2 - 0.25)]
        return [*of_slopes, *of_scale, (weights < _SLIGHT).sum(), (q * weights) @ q.T]

    hessian, squares, pull, shared, growth, share_squares, slight, weighted = rows.summed(sums)
    breads = _Breads.of(hessian, weighted)
    pull /= growth
    cross = np.outer(pull, shared)
    variances, axes = np.linalg.eigh(
        squares - cross - cross.T + share_squares * np.outer(pull, pull)
    )
    root = scale * breads.by_curvature @ (axes * np.sqrt(variances.clip(0)))

    def lone_rows(q: Matrix, e: Vector) -> Matrix:
        """What each decides alone, as does the one row of a level whose others have no weight."""
        moves = breads.by_weight @ q
        leverage = EFFICIENT.weights((e - move @ q) / scale) * np.einsum("ij,ij->j", moves, q)
        return unit_rows(moves[:, leverage > FULL_LEVERAGE].T).T

    lone = rows.reduce(lone_rows, lambda a, b: np.hstack([a, b]))
    return CoefficientShift(move, scale, root @ root.T, lone), int(slight), breads


def s_estimate(rows: Rows) -> tuple[Vector, float]:
    """The move whose residuals have the least robust scale, and that scale."""
    fit = rows.data.fit
    if fit.rank > limits.ROBUST_COLUMNS:
        raise LeastwiseError(
            f'The MM estimate takes at most {limits.ROBUST_COLUMNS} columns. Use method="huber".'
        )
    share = max(SAMPLE_ROWS, 10 * fit.rank) / fit.nobs

    def sampled(fitted: FittedChunk) -> Matrix:
        drawn = np.flatnonzero(lottery(fitted.chunk.positions()) < share)
        part = FittedChunk(fit, fitted.matrix[drawn].without_zero_weights())
        return np.vstack([part.q, part.weighted_residuals])

    sample = rows.data.reduce(sampled, lambda a, b: np.hstack([a, b]), is_dense=False)
    sizes, axes = np.linalg.eigh(sample[:-1] @ sample[:-1].T)
    is_seen = sizes > 1e-10 * min(share, 1)
    basis = axes[:, is_seen] / np.sqrt(sizes[is_seen])
    found, scale = least_scale(basis.T @ sample[:-1], sample[-1], rows.least_scale)
    # Along directions that the sample missed, such as a rare level's, least squares stands.
    return minimised(rows, RESISTANT, basis @ found, scale)
