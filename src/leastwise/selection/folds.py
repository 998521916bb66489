"""Cross-validation by folds. Each fold is reduced once, and the others merge to train for it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise import limits
from leastwise.arrays import Indices
from leastwise.diagnostics.cross_validation import CrossValidation, leave_one_out_press
from leastwise.errors import LeastwiseError, require_count
from leastwise.estimators.ols import LeastSquares
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.reduce import triangle_of
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.sources.source import merge_each

_BLOCK_ROWS = 2**16


def cross_validate(data: FittedData[LeastSquares], folds: int | None, seed: int) -> CrossValidation:
    fit, n = data.fit, data.fit.nobs
    require_count("seed", seed)
    if folds is not None:
        require_count("folds", folds, least=2)
    if folds is None or folds == n:
        press = data.reduce(leave_one_out_press, float.__add__)
        return CrossValidation(press, n, n, fit.triangle.total_weight)
    if folds > (most := min(n, limits.FOLDS)):
        raise LeastwiseError(f"folds can be at most {most:,}. Leave it out for leave-one-out.")
    held_out = _fold_triangles(data, _Shuffle(n, folds, seed))
    pairs = zip(_all_but_each(held_out), held_out, strict=True)
    press = sum(_squared_error(fit, training, testing) for training, testing in pairs)
    return CrossValidation(press, n, folds, fit.triangle.total_weight)


@dataclass(frozen=True)
class _Shuffle:
    """Equal folds, dealt within blocks of rows so that no list of all the rows is needed."""

    nobs: int
    folds: int
    seed: int

    def folds_of(self, first: int, count: int) -> Indices:
        """For `count` observations from number `first` on, however they are chunked."""
        size = self.folds * -(-_BLOCK_ROWS // self.folds)  # a whole number of rows for each fold
        blocks = range(first // size, (first + count - 1) // size + 1)
        lengths = {block: min(size, self.nobs - block * size) for block in blocks}
        shuffled = [np.random.default_rng([self.seed, b]).permutation(lengths[b]) for b in blocks]
        return np.concatenate(shuffled)[first % size :][:count] % self.folds


def _fold_triangles(data: FittedData[LeastSquares], shuffle: _Shuffle) -> list[Triangle]:
    """A first pass numbers the observations, which skip the rows that are not used."""

    def size_by_start(fitted: FittedChunk) -> dict[int, int]:
        positions = fitted.chunk.positions()[fitted.counted]
        return {positions[0]: len(positions)} if len(positions) else {}

    sizes = data.reduce(size_by_start, lambda a, b: a | b, is_dense=False)
    firsts = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    encode = data.problem.encoder

    def triangles(fitted: FittedChunk) -> list[Triangle]:
        chunk = fitted.chunk[fitted.counted]
        if not chunk.size:
            return [Triangle.empty(fitted.matrix.width)] * shuffle.folds
        dealt = shuffle.folds_of(firsts[chunk.positions()[0]], chunk.size)
        return [triangle_of(encode(chunk[dealt == k])) for k in range(shuffle.folds)]

    return data.reduce(triangles, merge_each, is_dense=False)


def _all_but_each(folds: list[Triangle]) -> Iterator[Triangle]:
    """Running merges from both ends, so that the work is linear in the number of folds."""
    nothing = Triangle.empty(len(folds[0].r))
    before = itertools.accumulate(folds[:-1], Triangle.merge, initial=nothing)
    after = itertools.accumulate(reversed(folds[1:]), Triangle.merge, initial=nothing)
    return map(Triangle.merge, before, reversed(list(after)))


def _squared_error(fit: LeastSquares, training: Triangle, testing: Triangle) -> float:
    # What was rounding noise in the whole data is so in its parts.
    training = replace(training, slack=np.maximum(training.slack, fit.triangle.slack))
    solution = solve(training, fit.design.formula.intercept)
    if lost := set(solution.aliased) - set(fit.aliased):
        raise LeastwiseError(
            f"Without one of the folds, {fit.design.column_names[min(lost)]} cannot be "
            "estimated. Use more folds or another seed, or merge rare levels."
        )
    xb_less_y = np.append(solution.padded(solution.shifted_coefficients), -1)
    return float(np.square(testing.shifted_by(solution.shift) @ xb_less_y).sum())
