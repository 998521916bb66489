"""`explain`: choosing the form of the worked solution, and gathering its numbers."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.arrays import Matrix, Vector
from leastwise.covariance.covariance import Combinations
from leastwise.errors import LeastwiseError
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows
from leastwise.formula.formula import unknown_column
from leastwise.sources.frames import DictFrame
from leastwise.teaching.matrix_form import Explanation, Problem
from leastwise.teaching.simple_form import SimpleExplanation


def explain(
    rows: FittedRows, at: float | Mapping[str, Any] | None, level: float, matrix: bool
) -> Explanation:
    estimate = rows.estimate
    design, kept = estimate.design, estimate.solution.kept
    if estimate.nobs * estimate.rank > limits.EXPLAINED_CELLS:
        raise LeastwiseError(
            f"explain() writes out X, and is limited to {limits.EXPLAINED_CELLS:,} cells. "
            "Use a subset."
        )
    if not (estimate.rank and estimate.df_residual):
        raise LeastwiseError(
            "explain() needs at least one coefficient, and more rows than coefficients."
        )

    def numbers(chunk: FittedChunk) -> Matrix:
        weights = np.ones(chunk.rows.size) if chunk.rows.weights is None else chunk.rows.weights
        return np.vstack([chunk.rows.matrix()[kept], chunk.rows.target, weights])[:, chunk.counted]

    *columns, y, weights = rows.gather(numbers)
    x = np.column_stack(columns)
    is_simple = (
        kept.tolist() == [0, 1]
        and design.width == 1
        and not (matrix or estimate.is_weighted or design.formula.offsets)
    )
    point = _row_at(estimate, at) if at is not None else x.mean(axis=0) if is_simple else None
    problem = Problem(estimate, x, y, weights if estimate.is_weighted else None, point, level)
    with np.errstate(all="ignore"):  # the formulas are allowed to fail: showing that is the point
        return SimpleExplanation(problem) if is_simple else Explanation(problem)


def _row_at(estimate: Estimate, at: float | Mapping[str, Any]) -> Vector:
    design = estimate.design
    columns = design.recipe.columns_of(design.inputs)
    if isinstance(at, Real) and len(columns) == 1:
        at = {columns[0]: at}
    if not isinstance(at, Mapping) or (frame := DictFrame(at)).height != 1:
        raise LeastwiseError(
            'at must be one number or, with several predictors, one value for each: {"a": 1, "b": '
            "2}."
        )
    for name in columns:
        if name not in frame.names:
            raise unknown_column(name, frame.names, "at")
    point = design.new_frame(frame.chunk(columns, slice(0, 1)))
    row = design.rows_of(point).matrix().T
    if not len(row) or np.isnan(Combinations.of(estimate, row).values[0]):
        raise LeastwiseError(f"The model has no prediction at {dict(at)}.")
    return np.asarray(row[0, estimate.solution.kept])
