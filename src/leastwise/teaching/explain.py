"""`explain`: choosing the form of the worked solution, and gathering its numbers."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from leastwise.data.sources.frames import DictFrame
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.column_names import unknown_column
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, require_switch
from leastwise.teaching.matrix_form import Exercise, Explanation
from leastwise.teaching.one_way import OneWayExplanation
from leastwise.teaching.simple_form import SimpleExplanation


def explain(
    data: FittedData[LeastSquares], at: float | Mapping[str, Any] | None, level: float, matrix: bool
) -> Explanation:
    """Return a fit's worked solution, in the simplest form that suits the model.

    One factor is worked as a one-way analysis of variance, and one numeric predictor from its sums.
    Any other model, and any with weights or an offset, is worked in matrix form. The arguments are
    those of `LinearModel.explain`.
    """
    require_switch("matrix", matrix)
    fit = data.fit
    design, kept = fit.design, fit.kept
    if fit.nobs * fit.rank > limits.EXPLAINED_CELLS:
        raise LeastwiseError(
            f"explain() writes out X, and is limited to {limits.EXPLAINED_CELLS:,} cells. "
            "Use a subset."
        )
    if not (fit.rank and fit.df_residual):
        raise LeastwiseError(
            "explain() needs at least one coefficient, and more rows than coefficients."
        )

    def x_y_and_weights(fitted: FittedChunk) -> Matrix:
        matrix = fitted.matrix
        weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
        return np.vstack([matrix.dense()[kept], matrix.target, weights])[:, fitted.counted]

    *columns, y, weights = data.gather(x_y_and_weights, any_order=True)
    x = np.column_stack(columns)
    is_line = kept.tolist() == [0, 1] and design.width == 1  # an intercept and one slope
    needs_matrix_form = matrix or fit.is_weighted or design.formula.offsets
    is_simple = is_line and not needs_matrix_form
    point: Vector | None = None
    offset = 0.0
    if at is not None:
        point, offset = _row_at(fit, at)
    elif is_simple:
        point = x.mean(axis=0)
    exercise = Exercise(fit, x, y, weights if fit.is_weighted else None, point, level, offset)
    is_one_way = len(design.formula.predictors) == 1 and design.terms[0].factors
    fits_every_mean = design.formula.intercept and not len(fit.aliased)
    # The textbook formulas may overflow or cancel, and the worked solution should show that.
    with np.errstate(all="ignore"):
        if is_one_way and fits_every_mean and not needs_matrix_form and at is None:
            label = design.terms[0].parts[0].label
            groups = data.gather(lambda fitted: fitted.matrix.variables[label], any_order=True)
            return OneWayExplanation(exercise, groups.astype(np.intp))
        return SimpleExplanation(exercise) if is_simple else Explanation(exercise)


def _row_at(fit: LeastSquares, at: float | Mapping[str, Any]) -> tuple[Vector, float]:
    """Return the row of X, without aliased columns, and the offset at the predictor values `at`."""
    design = fit.design
    columns = design.recipe.columns_of(design.inputs)
    if isinstance(at, Real) and len(columns) == 1:
        at = {columns[0]: at}
    if not isinstance(at, Mapping) or (frame := DictFrame(at)).height != 1:
        raise LeastwiseError(
            'at must be one number or, with several predictors, one value for each: {"a": 1, "b": '
            "2}."
        )
    if absent := [name for name in columns if name not in [*frame.names, *frame.hidden]]:
        raise unknown_column(absent[0], frame.names, "at")
    point = frame.chunk(columns, slice(0, 1))
    design.require_same_kinds(point)
    matrix = design.matrix_of(design.new_frame(point))
    row = matrix.dense().T
    if not len(row) or np.isnan(fit.combine(row).values[0]):
        raise LeastwiseError(f"The model has no prediction at {dict(at)}.")
    return row[0, fit.kept], 0.0 if matrix.offset is None else float(matrix.offset[0])
