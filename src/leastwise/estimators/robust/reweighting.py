"""M and S estimates over all the rows. Each step is one pass."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leastwise.data.sources.quantiles import Sketch, quantiles
from leastwise.data.sources.source import Merge, T, add_each, slices
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.robust.losses import NORMAL_MAD, RESISTANT, Bisquare, Huber
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.linalg.factored import products
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError

MOST_STEPS = 1_000
_TOLERANCE = 1e-6  # of a standard error
_HELD_CELLS, _BLOCK_ROWS = 2**26, 8_192
_FLATTEST = 0.02  # Newton's step is trusted only if the loss curves this much in every direction


class Rows:
    """The rows of positive weight, as coordinates and least-squares residuals."""

    def __init__(self, data: FittedData[LeastSquares], may_be_factored: bool = False) -> None:
        self.data, fit = data, data.fit
        self._is_dense = not (may_be_factored and fit.large_factor)
        self.least_scale = 100 * fit.solution.rounding / fit.nobs**0.5 + 1e-10 * fit.sigma
        self._held: list[tuple[Matrix, Vector]] = []
        self._in_memory = data.problem.source.in_memory
        if self._in_memory and fit.nobs * (fit.rank + 1) <= _HELD_CELLS:
            self._held = self._read(lambda blocks: blocks, list.__add__)

    def reduce(self, task: Callable[[Matrix, Vector], T], merge: Merge[T]) -> T:
        def over(blocks: Sequence[tuple[Matrix, Vector]]) -> T:
            return functools.reduce(merge, (task(*block) for block in blocks))

        return over(self._held) if self._held else self._read(over, merge)

    def _read(self, task: Callable[[list[tuple[Matrix, Vector]]], T], merge: Merge[T]) -> T:
        blocks = _blocks if self._is_dense else _one_compact_block
        return self.data.reduce(
            lambda fitted: task(blocks(fitted)), merge, is_dense=self._is_dense, any_order=True
        )

    def summed(self, task: Callable[[Matrix, Vector], list[Any]]) -> list[Any]:
        return self.reduce(task, add_each)

    def mad(self, move: Vector) -> float:
        """The median absolute residual, on the scale of a normal's standard deviation."""

        def one_pass(task: Callable[[Vector], T], merge: Merge[T]) -> T:
            return self.reduce(lambda q, e: task(np.abs(e - move @ q)), merge)

        in_memory = self._in_memory
        sketch = one_pass(lambda sizes: Sketch.of(sizes, in_memory), Sketch.merge)
        return float(quantiles(sketch, [0.5], one_pass)[0]) / NORMAL_MAD


def _blocks(fitted: FittedChunk) -> list[tuple[Matrix, Vector]]:
    q, residuals = fitted.q[:, fitted.counted], fitted.weighted_residuals[fitted.counted]
    return [(q[:, run], residuals[run]) for run in slices(len(residuals), _BLOCK_ROWS, 1)]


def _one_compact_block(fitted: FittedChunk) -> list[tuple[Matrix, Vector]]:
    return [(fitted.compact_q, fitted.weighted_residuals[fitted.counted])]


def minimised(
    rows: Rows, loss: Huber | Bisquare, move: Vector, scale: float | None
) -> tuple[Vector, float]:
    """The nearest minimum, and its scale: that given, or the S estimate's, or else the MAD.

    Newton's steps are taken for as long as they shrink. After that come those of reweighting,
    which are slow and sure.
    """
    fit, is_newton, before = rows.data.fit, True, np.inf
    for _ in range(MOST_STEPS):
        s = rows.mad(move) if scale is None else scale
        if s <= rows.least_scale:
            raise LeastwiseError(
                "At least half of the rows fit exactly, so the robust scale is 0 and nothing can "
                "be weighed against it. Is the response constant in them?"
            )
        sums = functools.partial(_sums, loss, move, s, is_newton)
        gradient, curvature, share, growth = rows.summed(sums)
        sizes, axes = np.linalg.eigh(curvature)
        step = axes @ (gradient @ axes / np.where(sizes > 1e-10, sizes, np.inf))
        change = 0.0  # in the logarithm of the scale
        if loss is RESISTANT:
            half = fit.df_residual / 2
            change = (share - half) / max(growth, 1e-9) if is_newton else np.log(share / half) / 2
        length = np.hypot(np.linalg.norm(step), change * fit.nobs**0.5)
        is_wild = sizes.min(initial=1) < _FLATTEST or length > min(before, 0.5 * fit.nobs**0.5)
        if is_newton and is_wild:
            is_newton = False
            continue
        move, before = move + s * step, 0.9 * length
        if scale is not None:
            scale = s * float(np.exp(change))
        if length < _TOLERANCE:
            return move, s
    raise LeastwiseError(f"The robust fit did not converge in {MOST_STEPS:,} steps.")


def _sums(
    loss: Huber | Bisquare, move: Vector, scale: float, is_newton: bool, q: Matrix, e: Vector
) -> list[Any]:
    u = (e - move @ q) / scale
    weights = loss.weights(u)
    curvature = products(q * (loss.curvature(u) if is_newton else weights), q)
    if loss is not RESISTANT:
        return [q @ (weights * u), curvature, 0, 0]
    return [q @ (weights * u), curvature, RESISTANT.share(u).sum(), RESISTANT.share_growth(u).sum()]
