"""The weighted solve behind every estimator: reduce each chunk to a triangle, merge, solve once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import CHUNK_ROWS, Source, merge_each
from leastwise.data.sources.spaced_rows import SpacedRows
from leastwise.design.design import Design
from leastwise.design.level_pass import no_rows_error
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.extents import Extents
from leastwise.fitting.observations import Observations, noted_covariates
from leastwise.fitting.precision import with_stored_precision
from leastwise.fitting.problem import Problem
from leastwise.fitting.reduce import reduce_chunk
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError

# These bounds on the length of a column keep the arithmetic within the range of float64. Any length
# must be small enough to square. The response has a higher floor than a predictor, because its
# residuals are smaller still and are squared too.
_LARGEST = 1e150
_SMALLEST = 1e-290
_SMALLEST_RESPONSE = 1e-130


def weighted_solve(problem: Problem) -> tuple[Observations, Triangle, Solution]:
    """Return the record of a problem's rows, their triangle, and its least-squares solution."""
    if problem.reduced and not problem.transform:
        return problem.reduced[0], *solved(problem, *problem.reduced)
    design = problem.design
    source = problem.source
    encode = problem.encoder
    note = observation_recorder(design, source, problem.keeps_sample)

    def reduced(chunk: Chunk) -> tuple[Observations, Triangle]:
        matrix, triangle = reduce_chunk(design, encode, chunk)
        return note(matrix), triangle

    most_rows = chunk_rows(design, source)
    observations, triangle = source.reduce(reduced, merge_each, design.recipe.columns, most_rows)
    return observations, *solved(problem, observations, triangle)


def chunk_rows(design: Design, source: Source) -> int:
    """Return the most rows to read in one chunk of the fitting pass.

    There are enough to make factoring a triangle a small part of the work. Rows that are already in
    memory cost nothing to hold, and so come in larger chunks.
    """
    return max(CHUNK_ROWS * (4 if source.in_memory else 1), 16 * design.width**2)


def solved(
    problem: Problem, observations: Observations, triangle: Triangle
) -> tuple[Triangle, Solution]:
    """Return the triangle and its solution, refusing data that has no rows or is out of range.

    The triangle's slack is raised for any column that is collinear up to its stored precision.
    """
    design = problem.design
    require_rows(problem, observations, triangle.count)
    sizes = np.abs(triangle.r).max(axis=0) + np.abs(triangle.shift * triangle.r[0, 0])
    require_moderate(sizes, design)
    return with_stored_precision(problem, triangle, solve(triangle, design.formula.intercept))


def require_rows(problem: Problem, observations: Observations, count: int) -> None:
    """Refuse a problem with no rows to fit. `count` is the number of rows of positive weight."""
    if count:
        return
    if observations.used:
        raise LeastwiseError("All the weights are zero.")
    raise no_rows_error(problem.design.recipe, problem.source)


def observation_recorder(
    design: Design, source: Source, keeps_sample: bool = False
) -> Callable[[ModelMatrix], Observations]:
    """Return the function that records the `Observations` of each chunk in the fitting pass.

    The function may be sent to a cluster, and so must not hold the source.
    """
    covariates = noted_covariates(design)
    with_order = not source.is_guarded
    in_memory = source.in_memory

    def note(matrix: ModelMatrix) -> Observations:
        noted = Observations.of(matrix, covariates, with_order)
        if in_memory:
            return noted
        sample = [SpacedRows.of(matrix.chunk)] if keeps_sample else []
        return replace(noted, extents=Extents.of(design, matrix), sample=sample)

    return note


def require_moderate(sizes: Vector, design: Design) -> None:
    """Refuse, by name, a column whose values would overflow or underflow.

    `sizes` has the approximate length of each weighted column of [1, X, y].
    """
    if sizes.min() > _SMALLEST_RESPONSE and sizes.max() < _LARGEST:
        return
    names = ["the weights", *design.column_names[1:], design.formula.response]
    floors = [_SMALLEST_RESPONSE, *[_SMALLEST] * design.width, _SMALLEST_RESPONSE]
    for name, size, floor in zip(names, sizes, floors, strict=True):
        if not size < _LARGEST:
            raise LeastwiseError(f"The values of {name} are too large to square. Use larger units.")
        if 0 < size < floor:
            raise LeastwiseError(
                f"The values of {name} are too small to square. Use smaller units."
            )
