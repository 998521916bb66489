"""Iterating to an M or S estimate over all the rows. Each step is one pass.

The work is done in the coordinates of the least-squares fit. There `q` is Q of √W X = QR,
transposed, and `e` holds the weighted least-squares residuals. An estimate is a `move` away from
least squares, and its residuals are e − move @ q.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leastwise.data.sources.quantiles import Sketch, quantiles
from leastwise.data.sources.source import Merge, T, add_each, slices
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.robust.losses import NORMAL_MAD, RESISTANT, Bisquare, Huber
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.factored import products
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError
from leastwise.support.threads import in_threads, threads_for

MOST_STEPS = 1_000
_TOLERANCE = 1e-6  # the iteration stops at a step shorter than this share of a standard error
_HELD_CELLS = 2**26  # data in memory keep q and e between passes, up to this many numbers
_BLOCK_ROWS = 8_192  # rows are summed in blocks of this size, which keeps temporary arrays small
_BLOCKS_A_TASK = 8  # a thread is given this many blocks at once
_FEW_COLUMNS = 16  # with no more than this, a block is too little work for threads to gain
_FLATTEST = 0.02  # Newton's step is trusted only if the loss curves this much in every direction


class CoordinateRows:
    """The rows of positive weight, served in blocks of `q` and `e` for one pass after another."""

    def __init__(self, data: FittedData[LeastSquares], may_be_factored: bool = False) -> None:
        """If `may_be_factored`, the tasks accept a `q` that keeps a large factor sparse."""
        self.data = data
        fit = data.fit
        self._is_dense = not (may_be_factored and fit.large_factor)
        # A scale no larger than this is 0 but for rounding.
        self.scale_floor = 100 * fit.solution.rounding / fit.nobs**0.5 + 1e-10 * fit.sigma
        self._held: list[tuple[Matrix, Vector]] = []
        self._in_memory = data.problem.source.in_memory
        if self._in_memory and fit.nobs * (fit.rank + 1) <= _HELD_CELLS:
            self._held = self._read(lambda blocks: blocks, list.__add__)

    def reduce(self, task: Callable[[Matrix, Vector], T], merge: Merge[T]) -> T:
        """Call `task(q, e)` on every block, and merge the results."""

        def over(blocks: Sequence[tuple[Matrix, Vector]]) -> T:
            return functools.reduce(merge, (task(*block) for block in blocks))

        if not self._held:
            return self._read(over, merge)
        blocks = self._held
        runs = slices(len(blocks), _BLOCKS_A_TASK, 1)
        rank = self.data.fit.rank
        threads = threads_for(rank) if rank > _FEW_COLUMNS else 1
        return functools.reduce(merge, in_threads(over, (blocks[run] for run in runs), threads))

    def _read(self, task: Callable[[list[tuple[Matrix, Vector]]], T], merge: Merge[T]) -> T:
        """Read the source once, and call `task` on the list of each chunk's blocks."""
        blocks = _blocks if self._is_dense else _one_compact_block
        return self.data.reduce(
            lambda fitted: task(blocks(fitted)), merge, is_dense=self._is_dense, any_order=True
        )

    def summed(self, task: Callable[[Matrix, Vector], list[Any]]) -> list[Any]:
        """Call `task(q, e)` on every block, and add up the lists that it returns, item by item."""
        return self.reduce(task, add_each)

    def mad(self, move: Vector) -> float:
        """Return the median absolute residual after a `move`, scaled to estimate a normal's σ."""

        def one_pass(task: Callable[[Vector], T], merge: Merge[T]) -> T:
            return self.reduce(lambda q, e: task(np.abs(e - move @ q)), merge)

        in_memory = self._in_memory
        sketch = one_pass(lambda sizes: Sketch.of(sizes, in_memory), Sketch.merge)
        return float(quantiles(sketch, [0.5], one_pass)[0]) / NORMAL_MAD


def _blocks(fitted: FittedChunk) -> list[tuple[Matrix, Vector]]:
    q = fitted.q[:, fitted.counted]
    residuals = fitted.weighted_residuals[fitted.counted]
    return [(q[:, run], residuals[run]) for run in slices(len(residuals), _BLOCK_ROWS, 1)]


def _one_compact_block(fitted: FittedChunk) -> list[tuple[Matrix, Vector]]:
    return [(fitted.compact_q, fitted.weighted_residuals[fitted.counted])]


def minimised(
    rows: CoordinateRows, loss: Huber | Bisquare, move: Vector, scale: float | None
) -> tuple[Vector, float]:
    """Return the local minimum of the loss that is reached from `move`, and the scale there.

    If `scale` is None, each step takes the MAD of the residuals as the scale. A given scale stays
    fixed, except with the loss `RESISTANT`. That asks for the S estimate, whose scale s moves with
    the coefficients to solve Σ ρ(residual / s) = (n − p) / 2.

    Newton's steps are taken for as long as they shrink. After that come the steps of iteratively
    reweighted least squares, which are slow but sure. Newton's get another try each time that
    those have shrunk tenfold.
    """
    fit = rows.data.fit
    is_newton = True
    longest_allowed = np.inf
    next_try = 0.0  # Newton's method is tried again once a step is shorter than this.
    for _ in range(MOST_STEPS):
        current_scale = rows.mad(move) if scale is None else scale
        if current_scale <= rows.scale_floor:
            raise LeastwiseError(
                "At least half of the rows fit exactly, so the robust scale is 0 and nothing can "
                "be weighed against it. Is the response constant in them?"
            )
        sums = functools.partial(_step_sums, loss, move, current_scale, is_newton)
        gradient, curvature, total_loss, growth = rows.summed(sums)
        # The step uses a pseudo-inverse, because all rows of a level may have a weight of 0.
        eigenvalues, axes = np.linalg.eigh(curvature)
        step = axes @ (gradient @ axes / np.where(eigenvalues > 1e-10, eigenvalues, np.inf))

        log_scale_step = 0.0
        if loss is RESISTANT:
            target = fit.df_residual / 2
            if is_newton:
                log_scale_step = (total_loss - target) / max(growth, 1e-9)
            else:
                log_scale_step = np.log(total_loss / target) / 2

        # Both parts of the length are roughly in standard errors. A length of √n / 2 would move a
        # typical fitted value by half the scale, which is too far for a quadratic approximation.
        length = np.hypot(np.linalg.norm(step), log_scale_step * fit.nobs**0.5)
        is_flat = eigenvalues.min(initial=1) < _FLATTEST
        is_too_long = length > min(longest_allowed, 0.5 * fit.nobs**0.5)
        if is_newton and (is_flat or is_too_long):
            is_newton = False
            continue

        move = move + current_scale * step
        longest_allowed = 0.9 * length
        if not is_newton and not next_try:
            next_try = length / 10
        elif not is_newton and length < next_try:
            is_newton, next_try, longest_allowed = True, length / 10, length / _FLATTEST
        if scale is not None:
            scale = current_scale * float(np.exp(log_scale_step))
        if length < _TOLERANCE:
            return move, current_scale
    raise LeastwiseError(f"The robust fit did not converge in {MOST_STEPS:,} steps.")


def _step_sums(
    loss: Huber | Bisquare, move: Vector, scale: float, is_newton: bool, q: Matrix, e: Vector
) -> list[Any]:
    """Return a block's part of the four sums that a step needs.

    The first is Σ ψ(u) q. The second is Σ ψ′(u) q qᵀ for Newton's step, or Σ ψ(u)/u q qᵀ for
    reweighting. The last two are Σ ρ(u) and Σ u ρ′(u), which are left at 0 except for the S
    estimate.
    """
    u = (e - move @ q) / scale
    weights = loss.weights(u)
    curvature = products(q * (loss.curvature(u) if is_newton else weights), q)
    if loss != RESISTANT:  # A worker of a cluster has a copy of the loss, so `is` would fail.
        return [q @ (weights * u), curvature, 0, 0]
    return [q @ (weights * u), curvature, RESISTANT.rho(u).sum(), RESISTANT.rho_growth(u).sum()]
