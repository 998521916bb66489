"""The weighted solve behind every estimator: reduce each chunk to a triangle, merge, solve once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import CHUNK_ROWS, Source, merge_each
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

# Squares must be float64s: those of any large values, and of a small response's residuals.
_LARGEST, _SMALLEST, _SMALLEST_RESPONSE = 1e150, 1e-290, 1e-130


def weighted_solve(problem: Problem) -> tuple[Observations, Triangle, Solution]:
    design, source, encode = problem.design, problem.source, problem.encoder
    note = noting(design, source)

    def reduced(chunk: Chunk) -> tuple[Observations, Triangle]:
        matrix, triangle = reduce_chunk(design, encode, chunk)
        return note(matrix), triangle

    most_rows = chunk_rows(design, source)
    observations, triangle = source.reduce(reduced, merge_each, design.recipe.columns, most_rows)
    return observations, *solved(problem, observations, triangle)


def chunk_rows(design: Design, source: Source) -> int:
    """Enough that factoring a triangle is a small part of the work. In memory they are free."""
    return max(CHUNK_ROWS * (4 if source.in_memory else 1), 16 * design.width**2)


def solved(
    problem: Problem, observations: Observations, triangle: Triangle
) -> tuple[Triangle, Solution]:
    design, source = problem.design, problem.source
    if not triangle.count:
        if observations.used:
            raise LeastwiseError("All the weights are zero.")
        raise no_rows_error(design.recipe, source)
    sizes = np.abs(triangle.r).max(axis=0) + np.abs(triangle.shift * triangle.r[0, 0])
    require_moderate(sizes, design)
    return with_stored_precision(problem, triangle, solve(triangle, design.formula.intercept))


def noting(design: Design, source: Source) -> Callable[[ModelMatrix], Observations]:
    """What the fitting pass notes of each chunk. It must not hold the source."""
    covariates, with_order = noted_covariates(design), not source.is_guarded
    in_memory = source.in_memory

    def note(matrix: ModelMatrix) -> Observations:
        noted = Observations.of(matrix, covariates, with_order)
        return noted if in_memory else replace(noted, extents=Extents.of(design, matrix))

    return note


def require_moderate(sizes: Vector, design: Design) -> None:
    """From about the length of the constant, each column and the response."""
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
