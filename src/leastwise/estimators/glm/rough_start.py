"""A start for a large fit, from rows that are held in single precision.

Those take half the memory, and their products and exponentials less than half the time. Newton's
method on a few thousand of them, and then on all, gets within about 1e-7 of the answer. If that
was all the rows, a single exact pass then finishes the fit.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.source import add_each, slices
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.glm.families import ExponentialFamily
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.working import Working, first_linear
from leastwise.fitting.links import Link
from leastwise.linalg.basics import NARROW, cross_products
from leastwise.support.arrays import Matrix, Selector, Vector
from leastwise.support.threads import in_threads

MOST_HELD_CELLS = 2**24
_FIRST_ROWS, _FIRST_ROWS_A_COLUMN = 10_000, 80
_BLOCK_CELLS, _MOST_BLOCK_ROWS = 2**19, 2**15  # about what stays in a processor's cache
_MOST_STEPS = 20
# The root mean square of a step in η, at which the first rows and then all the rows are done.
_NEAR, _SETTLED = 2e-2, 4e-7
_NOISE = 1e-5  # steps that are this short and no longer shrink are single precision's rounding
_SLOW = 0.1  # if a step is more than this share of the last, the Hessian is computed afresh
_JITTER = 1e-6  # added to the Hessian's unit diagonal, so that aliased columns stay still


@dataclass(frozen=True)
class _Block:
    """Some rows in single precision, few enough to stay in a processor's cache."""

    columns: Matrix  # the constant and the shifted columns, each as a row
    y: Vector
    weights: Vector | None
    offset: Vector | None

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, matrix: ModelMatrix, rows: Selector, shift: Vector) -> "_Block":
        def single(values: Vector | None) -> Any:
            return None if values is None else values[rows].astype(np.float32)

        y = single(matrix.response)
        columns = matrix.write(
            np.empty((len(shift), len(y)), np.float32), matrix.terms, rows, shift
        )
        return cls(columns, y, single(matrix.weights), single(matrix.offset))


@dataclass(frozen=True)
class RoughFit:
    """A fit in single precision, whose estimate is the start of the exact one."""

    family: ExponentialFamily
    link: Link
    shift: Vector
    mean: float  # of the response

    def start(self, matrices: Sequence[ModelMatrix], has_intercept: bool) -> LinearPredictor | None:
        """Return the estimate from these rows, or None if the steps do not settle."""
        shift = self.shift if has_intercept else 0 * self.shift
        width, size = len(shift), sum(matrix.size for matrix in matrices)
        held = max(-(-size * width // MOST_HELD_CELLS), 1)
        first = size // max(_FIRST_ROWS, _FIRST_ROWS_A_COLUMN * width)
        free, values = slice(1 - has_intercept, None), None
        if first > 2 * held:
            values = self._settled(_blocks(matrices, first, shift), None, free, _NEAR)
        blocks = _blocks(matrices, held, shift)
        goal = _SETTLED if held == 1 else _NOISE
        if values is not None:
            values = self._settled(blocks, values, free, goal)
        if values is None:  # the few rows may have lacked some kind of response
            values = self._settled(blocks, None, free, goal)
        if values is None:
            return None
        values[0] += (self.shift - shift) @ values
        return LinearPredictor(self.shift, values)

    @np.errstate(all="ignore")
    def _settled(
        self, blocks: Sequence[_Block], values: Vector | None, free: slice, goal: float
    ) -> Vector | None:
        """Return the coefficients once Newton's steps are below the `goal`, or else None.

        The steps start from `values` or, without those, from the responses. Only the `free`
        coefficients move. The Hessian costs far more than the gradient, so it is reused for as long
        as the steps shrink quickly.
        """
        size, ratio, spreads = math.inf, 1.0, np.empty(0)
        for number in range(_MOST_STEPS):
            is_fresh = ratio > _SLOW and (values is None or number != 1 or goal == _NEAR)
            sums = self._summed(blocks, values, with_hessian=is_fresh or size > 1)
            if not all(np.isfinite(each).all() for each in sums):
                return None
            if len(sums) > 1:
                inverse = _inverse(sums[1][free, free])
                # Steps are measured with the first weights, which separation has not yet shrunk.
                if not number:
                    spreads = np.sqrt(sums[1].diagonal() / sums[1][0, 0])
            step = np.zeros(len(self.shift))
            step[free] = inverse @ sums[0][free]
            if values is None:
                values = step
                continue
            values, before, size = values + step, size, float(np.linalg.norm(step * spreads))
            ratio = size / before if math.isfinite(before) else 1.0
            if size * min(ratio, 1) < goal or (ratio > 0.5 and size < _NOISE):
                return values
        return None

    def _summed(
        self, blocks: Sequence[_Block], values: Vector | None, with_hessian: bool
    ) -> list[Any]:
        """Return the score XᵀWr and, if asked, the information XᵀWX, summed over the blocks.

        Without `values`, the means are guessed from the responses, and r is the whole working
        response. The step that solves these sums is then the first estimate itself.
        """

        @np.errstate(all="ignore")
        def of_block(block: _Block) -> list[Any]:
            offset = 0 if block.offset is None else block.offset
            if values is None:
                linear = first_linear(self.link, (block.y + self.mean) / 2, self.mean)
                linear = linear.astype(np.float32)
            else:
                linear = values.astype(np.float32) @ block.columns + offset
            rows = Working.at(self.family, self.link, block.y, linear, block.weights, True)
            target = rows.residuals + (linear - offset) if values is None else rows.residuals
            scores = (rows.weights * target).astype(np.float32, copy=False)
            sums: list[Any] = [block.columns @ scores if rows.is_valid else np.nan]
            if with_hessian:
                roots = np.sqrt(rows.weights).astype(np.float32, copy=False)
                sums.append(cross_products(block.columns * roots))
            return [np.asarray(each, float) for each in sums]

        # BLAS shares a wide product among the processors, but not a narrow one.
        each = in_threads if len(self.shift) <= NARROW else map
        return functools.reduce(add_each, each(of_block, blocks))


def _blocks(matrices: Sequence[ModelMatrix], stride: int, shift: Vector) -> list[_Block]:
    """Return one row in every `stride`, in blocks. Each is drawn at random, as data has cycles."""
    most = min(_BLOCK_CELLS // len(shift), _MOST_BLOCK_ROWS)
    rng, parts = np.random.default_rng(0), list[tuple[ModelMatrix, Selector]]()
    for matrix in matrices:
        if stride == 1:
            parts += [(matrix, run) for run in matrix.runs(len(shift), most)]
        elif count := matrix.size // stride:
            rows = stride * np.arange(count) + rng.integers(stride, size=count)
            parts += [(matrix, rows[run]) for run in slices(count, most, 1)]
    return list(in_threads(lambda part: _Block.of(*part, shift), parts))


def _inverse(hessian: Matrix) -> Matrix:
    """Return the inverse of the Hessian, with a slight ridge in case some column is aliased."""
    scales = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    outer = np.outer(scales, scales)
    return np.asarray(np.linalg.inv(hessian / outer + _JITTER * np.eye(len(outer))) / outer)
