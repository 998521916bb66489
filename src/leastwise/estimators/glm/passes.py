"""The rows that an iterative fit reads again and again, and one weighted regression on them.

Rows in memory are encoded once and held. Any others are read afresh for each pass.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.reservoir import Reservoir
from leastwise.data.sources.source import Merge, T, merge_each
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.solve_within import WithinRegression
from leastwise.estimators.glm.families import ExponentialFamily
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.tally import ResponseTally
from leastwise.fitting.cross_products import WrittenColumns
from leastwise.fitting.observations import Observations
from leastwise.fitting.problem import Problem
from leastwise.fitting.reduce import SMALL_WORK, triangle_by_products, triangle_of
from leastwise.fitting.solve import chunk_rows, observation_recorder, require_rows, solved
from leastwise.linalg.basics import NARROW
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Mask, Matrix, Vector
from leastwise.support.threads import in_threads

_SAMPLE_ROWS, _SAMPLE_CELLS = 2**16, 2**23

# From a matrix, some of its rows and their η less any offset, to their working weights, their
# working residuals and their deviance.
Reweighting: TypeAlias = Callable[[ModelMatrix, slice, Vector], tuple[Vector, Vector, float]]


@dataclass(frozen=True)
class Regression:
    """The weighted regression of the working residuals on the columns and any absorbed effects."""

    triangle: Triangle
    solution: Solution
    within: WithinRegression | None = None

    def effects_given(self, slopes: Vector) -> list[Vector]:
        """Return the move of each absorbed effect that goes with this move of the slopes."""
        return self.within.effects_given(slopes) if self.within else []

    @property
    def explained_by_effects(self) -> float:
        """Return the sum of squares of the working residuals that the absorbed effects explain."""
        if not self.within:
            return 0.0
        return max(self.within.total_squares - np.square(self.triangle.centred[:, -1]).sum(), 0.0)


class Passes:
    """The rows of a problem, ready to be read many times.

    Making one takes the first pass, which checks and tallies the responses. For a stream, that pass
    also keeps a random sample. If the sample is all the rows, the stream is not read again.
    """

    observations: Observations
    tally: ResponseTally
    shift: Vector  # near the means of the constant (0) and of the columns
    sample: Sequence[ModelMatrix] = ()  # all the rows or a random part, for a rough start

    def __init__(self, problem: Problem, family: ExponentialFamily) -> None:
        self.problem, self.design = problem, problem.design
        design, source, encode = problem.design, problem.source, problem.encoder
        self._held: list[ModelMatrix] | None = None
        noted = self._noting(family)
        if source.in_memory:
            matrices = list(source.map(encode, *self._reading))
            notes = in_threads(noted, matrices)
            self.observations, self.tally = functools.reduce(merge_each, notes)
            self.sample = self._held = [x.without_zero_weights() for x in matrices if x.size]
        else:
            capacity = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (design.width + 2))

            def first_look(chunk: Chunk) -> list[Any]:
                matrix = encode(chunk)
                return [*noted(matrix), Reservoir.of(matrix.without_zero_weights().chunk, capacity)]

            found = source.reduce(first_look, merge_each, *self._reading)
            self.observations, self.tally, reservoir = found
            self.sample = [encode(reservoir.rows)]
            self._held = list(self.sample) if reservoir.is_whole else None
        require_rows(problem, self.observations, self.tally.count)
        first = next(matrix for matrix in self.sample if matrix.size)
        self.shift = WrittenColumns(first, first.terms).shift[:-1]

    @property
    def is_held(self) -> bool:
        """Return whether the encoded rows are in memory, so that a pass is cheap."""
        return self._held is not None

    def reduce(self, task: Callable[[ModelMatrix], T], merge: Merge[T]) -> T:
        """Return the merged results of `task`, from one pass over the rows of positive weight."""
        if self._held is not None:
            return functools.reduce(merge, in_threads(task, self._held))
        encode = self.problem.encoder
        return self.problem.source.reduce(
            lambda chunk: task(encode(chunk).without_zero_weights()), merge, *self._reading
        )

    def regression(
        self, point: LinearPredictor, reweighting: Reweighting, slack: Vector | None
    ) -> tuple[float, Regression | None]:
        """Return the deviance at a point, and the regression of the working residuals there.

        The regression is None if the deviance is not finite. The first one has no `slack`, and
        examines the columns for aliasing within their stored precision. Later ones are given what
        it found, as an allowance for rounding in each column.
        """
        deviance, triangle = self.reduce(
            partial(working_triangle, point, reweighting),
            lambda a, b: (a[0] + b[0], a[1].merge(b[1])),
        )
        if not math.isfinite(deviance):
            return deviance, None
        triangle = replace(triangle, count=self.tally.count)  # with any rows that were set aside
        if slack is None:
            return deviance, Regression(*solved(self.problem, self.observations, triangle))
        return deviance, Regression(*self._solved_with(slack, triangle))

    def _solved_with(self, slack: Vector, triangle: Triangle) -> tuple[Triangle, Solution]:
        """Return the triangle with at least this allowance for rounding, and its solution."""
        triangle = replace(triangle, slack=np.maximum(triangle.slack, slack))
        return triangle, solve(triangle, self.design.formula.intercept)

    def without_settled_levels(self, is_open: Callable[[ModelMatrix], Mask]) -> None:
        """Drop the absorbed levels whose open rows all have one outcome. Here there are none."""

    def _noting(self, family: ExponentialFamily) -> Callable[[ModelMatrix], list[Any]]:
        """Return the task of the first pass. It holds no source, and so can be sent to a worker."""
        note, name = (
            observation_recorder(self.design, self.problem.source),
            str(self.design.formula.response),
        )
        return lambda matrix: [note(matrix), ResponseTally.of(family, name, matrix)]

    @property
    def _reading(self) -> tuple[list[str], int]:
        """Return the columns that a pass reads, and the most rows that a chunk may have."""
        return self.design.recipe.columns, chunk_rows(self.design, self.problem.source)


def working_matrix(
    point: LinearPredictor, reweighting: Reweighting, matrix: ModelMatrix
) -> tuple[float, ModelMatrix]:
    """Return the deviance of some rows, and their matrix with the working weights and residuals."""
    weights, residuals, deviance = reweighting(matrix, slice(None), point.of(matrix))
    if not math.isfinite(deviance):  # the step will be shortened, and these are not used
        weights, residuals = np.ones(matrix.size), np.zeros(matrix.size)
    return deviance, replace(matrix, response=residuals, offset=None, weights=weights)


@np.errstate(all="ignore")
def working_triangle(
    point: LinearPredictor, reweighting: Reweighting, matrix: ModelMatrix
) -> tuple[float, Triangle]:
    """Return the deviance of some rows, and the triangle of their columns and working residuals."""
    is_large = matrix.size * matrix.width**2 > SMALL_WORK
    if is_large and not any(term.is_grouped for term in matrix.terms):
        columns = _ReweightedColumns(matrix, point, reweighting)
        triangle = triangle_by_products(columns, matrix.size)
        deviance = math.fsum(columns.deviances.values())
        if triangle or not math.isfinite(deviance):
            return deviance, triangle or Triangle.empty(matrix.width)
    deviance, working = working_matrix(point, reweighting, matrix)
    return deviance, triangle_of(working)


class _ReweightedColumns(WrittenColumns):
    """The weighted columns and working residuals, made a block of rows at a time.

    Each block gets its η, its weights and its cross products while it is still in the processor's
    cache, so that the rows come from memory only once in a pass.
    """

    # A wide rough start leaves BLAS's threads spinning, and others would only compete with them.
    widest_shared = NARROW

    def __init__(
        self, matrix: ModelMatrix, point: LinearPredictor, reweighting: Reweighting
    ) -> None:
        self.matrix, self.terms, self.shift = matrix, matrix.terms, np.append(point.shift, 0)
        self._point, self._reweighting = point, reweighting
        self.deviances: dict[int, float] = {}  # of each block, by its first row

    def weighted(self, rows: slice, block: Matrix) -> Matrix:
        linear = self._point.values @ block[:-1]
        weights, block[-1], deviance = self._reweighting(self.matrix, rows, linear)
        self.deviances[rows.start] = deviance
        block *= np.sqrt(weights)
        return block
