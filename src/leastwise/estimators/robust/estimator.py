"""The MM estimate of Yohai (1987), and Huber's."""

from typing import Any

import numpy as np

from leastwise.data.sources.excerpts import lottery
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.estimators.reestimated import CoefficientShift, Reestimated, no_rows, require_scatter
from leastwise.estimators.robust.losses import EFFICIENT, HUBER, RESISTANT
from leastwise.estimators.robust.reweighting import Rows, minimised
from leastwise.estimators.robust.search import least_scale
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, plural

METHODS = ("mm", "huber")
SAMPLE_ROWS = 2_000
_SLIGHT = 0.25  # of a weight


class Robust(Reestimated):
    call, kind = "rlm", "a robust fit"

    def __init__(
        self, start: LeastSquares, departure: CoefficientShift, method: str, slight: int
    ) -> None:
        super().__init__(start, departure)
        self.method, self.slight = method, slight
        self.estimator = "MM" if method == "mm" else "Huber"

    def again(self, data: FittedData[LeastSquares]) -> "Robust":
        return robust_fit(data, self.method)

    def weights(self, fitted: FittedChunk) -> Vector:
        loss = EFFICIENT if self.method == "mm" else HUBER
        weights, own = loss.weights(fitted.weighted_residuals / self.sigma), fitted.matrix.weights
        return weights if own is None else weights * (own > 0)

    @property
    def details(self) -> list[str]:
        return [
            f"{self.estimator} estimate: {plural(self.slight, 'row')} with a weight below {_SLIGHT}"
        ]


def robust_fit(data: FittedData[LeastSquares], method: str = "mm") -> Robust:
    start = data.fit
    require_scatter(start, "no wild rows to discount")
    if start.df_residual < 2:
        raise LeastwiseError("There are too few residuals to tell which of them are wild.")
    return _mm(Rows(data)) if method == "mm" else _huber(Rows(data, may_be_factored=True))


def _huber(rows: Rows) -> Robust:
    """Its covariance assumes errors of one spread: Huber (1981), section 7.6."""
    start = rows.data.fit
    move, scale = minimised(rows, HUBER, np.zeros(start.rank), None)

    def sums(q: Matrix, e: Vector) -> list[Any]:
        u = (e - move @ q) / scale
        weights = HUBER.weights(u)
        return [np.square(weights * u).sum(), HUBER.curvature(u).sum(), (weights < _SLIGHT).sum()]

    squares, inside, slight = rows.summed(sums)
    share = inside / start.nobs
    correction = 1 + start.rank / (start.nobs - 1) * (1 - share) / share
    meat = squares / start.df_residual * (scale * correction / share) ** 2 * np.eye(start.rank)
    return Robust(
        start, CoefficientShift(move, scale, meat, no_rows(start.rank)), "huber", int(slight)
    )


def _mm(rows: Rows) -> Robust:
    """Its covariance allows for uneven spread and for the error in the scale: Croux, Dhaene and
    Hoorelbeke (2003)."""
    start = rows.data.fit
    first, scale = s_estimate(rows)
    move, _ = minimised(rows, EFFICIENT, first, scale)

    def sums(q: Matrix, e: Vector) -> list[Any]:
        u, v = (e - move @ q) / scale, (e - first @ q) / scale
        weights, curvature, share = EFFICIENT.weights(u), EFFICIENT.curvature(u), RESISTANT.share(v)
        scores = q * (weights * u)
        of_slopes = [(q * curvature) @ q.T, scores @ scores.T, q @ (curvature * u), scores @ share]
        of_scale = [RESISTANT.share_growth(v).sum(), np.sum(share**2 - 0.25)]
        return [*of_slopes, *of_scale, (weights < _SLIGHT).sum(), (q * weights) @ q.T]

    hessian, squares, pull, shared, growth, share_squares, slight, products = rows.summed(sums)
    pull /= growth
    cross = np.outer(pull, shared)
    variances, axes = np.linalg.eigh(
        squares - cross - cross.T + share_squares * np.outer(pull, pull)
    )
    root = (
        scale * np.linalg.pinv(hessian, 1e-10, hermitian=True) @ (axes * np.sqrt(variances.clip(0)))
    )
    inverse = np.linalg.pinv(products, 1e-10, hermitian=True)

    def lone_rows(q: Matrix, e: Vector) -> Matrix:
        """What each decides alone, as does the one row of a level whose others have no weight."""
        moves = inverse @ q
        leverage = EFFICIENT.weights((e - move @ q) / scale) * np.einsum("ij,ij->j", moves, q)
        return unit_rows(moves[:, leverage > FULL_LEVERAGE].T).T

    lone = rows.reduce(lone_rows, lambda a, b: np.hstack([a, b]))
    return Robust(start, CoefficientShift(move, scale, root @ root.T, lone), "mm", int(slight))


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
