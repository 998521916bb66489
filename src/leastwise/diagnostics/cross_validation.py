"""How well the model predicts rows that it was not fitted to."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise import limits
from leastwise.arrays import Indices
from leastwise.display.numbers import format_number
from leastwise.display.prose import Printable
from leastwise.errors import LeastwiseError, require_count
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows
from leastwise.fitting.reduce import triangle_of
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle

_SHUFFLED_ROWS = 2**16  # folds are dealt within runs this long, so that no list of all rows exists


@dataclass(frozen=True, repr=False)
class CrossValidation(Printable):
    """With weights, each squared error is weighted as in the fit.

    Attributes:
        press: The sum of the squared errors of prediction.
        nobs: The number of rows.
        folds: The number of folds, which is `nobs` for leave-one-out.
        total_weight: The sum of the weights, which is `nobs` if there are none.
    """

    press: float
    nobs: int
    folds: int
    total_weight: float

    @property
    def mse(self) -> float:
        """The mean squared error of prediction."""
        return self.press / self.total_weight

    @property
    def rmse(self) -> float:
        """Its square root."""
        return float(self.mse**0.5)

    def __str__(self) -> str:
        method = "Leave-one-out" if self.folds == self.nobs else f"{self.folds}-fold"
        figures = f"RMSE: {format_number(self.rmse, 4)},  PRESS: {format_number(self.press, 4)}"
        return f"{method} cross-validation on {self.nobs} rows\n{figures}"


def cross_validate(rows: FittedRows, folds: int | None, seed: int) -> CrossValidation:
    n, total_weight = rows.estimate.nobs, rows.estimate.triangle.total_weight
    require_count("seed", seed)
    if folds is None or folds == n:
        return CrossValidation(rows.reduce(_leave_one_out, float.__add__), n, n, total_weight)
    require_count("folds", folds, least=2)
    if folds > min(n, limits.FOLDS):
        raise LeastwiseError(
            f"folds can be at most {min(n, limits.FOLDS):,}. Leave it out for leave-one-out."
        )
    return CrossValidation(_k_fold(rows, folds, seed), n, folds, total_weight)


def _leave_one_out(chunk: FittedChunk) -> float:
    if (chunk.hat == 1).any():
        row = chunk.rows.chunk.name_row(int(chunk.hat.argmax()))
        raise LeastwiseError(
            f"Without {row}, which has leverage 1, the model cannot predict it. "
            "Is it alone in its level?"
        )
    return float(np.square(chunk.errors / (1 - chunk.hat)).sum())


def _k_fold(rows: FittedRows, folds: int, seed: int) -> float:
    estimate, fold_of = rows.estimate, _dealer(rows, folds, seed)

    def triangles(chunk: FittedChunk) -> list[Triangle]:
        counted = chunk.rows.chunk[chunk.counted]
        dealt = fold_of(counted.positions())
        return [
            triangle_of(estimate.design.encode(counted[dealt == fold])) for fold in range(folds)
        ]

    held_out = rows.reduce(triangles, lambda a, b: list(map(Triangle.merge, a, b)), needs_q=False)
    nothing = Triangle.empty(len(estimate.triangle.r))
    before = itertools.accumulate(held_out, Triangle.merge, initial=nothing)
    after = list(itertools.accumulate(held_out[:0:-1], Triangle.merge, initial=nothing))[::-1]
    press = 0.0
    for earlier, fold, later in zip(before, held_out, after, strict=False):
        solution = solve(earlier.merge(later), estimate.design.formula.intercept)
        if lost := set(solution.aliased) - set(estimate.solution.aliased):
            raise LeastwiseError(
                f"Without one of the folds, {estimate.design.column_names[min(lost)]} cannot be "
                "estimated. Use more folds or another seed, or merge rare levels."
            )
        errors = fold.shifted_by(solution.shift) @ np.append(
            solution.spread(solution.shifted_coefficients), -1
        )
        press += float(errors @ errors)
    return press


def _dealer(rows: FittedRows, folds: int, seed: int) -> Callable[[Indices], Indices]:
    """The folds of a chunk's rows, from their positions, however the rows are chunked."""
    n, run = rows.estimate.nobs, folds * -(-_SHUFFLED_ROWS // folds)
    chunks = rows.reduce(
        lambda c: [(p[0], len(p))] if len(p := c.rows.chunk.positions()[c.counted]) else [],
        list.__add__,
        needs_q=False,
    )
    starts, sizes = zip(*chunks, strict=True)
    rows_before = dict(zip(starts, itertools.accumulate(sizes, initial=0), strict=False))

    def fold_of(positions: Indices) -> Indices:
        if not len(positions):
            return positions
        first = rows_before[positions[0]]
        runs = range(first // run, (first + len(positions) - 1) // run + 1)
        shuffles = [
            np.random.default_rng([seed, i]).permutation(min(run, n - i * run)) for i in runs
        ]
        return np.concatenate(shuffles)[first % run :][: len(positions)] % folds

    return fold_of
