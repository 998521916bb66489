"""A model applied to new rows: its errors of prediction, its model matrix, and `augment`."""

from typing import Any, TypeAlias

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.design import Design, checked_weights
from leastwise.design.matrix import dense_chunk_rows
from leastwise.design.recipe import columns_used, complete_rows
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.effects.new_rows import columns_needed, read_as_fitted
from leastwise.effects.prediction import Cautions, Predictions
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, NoRowsError

# For each chunk, a row that holds its count, total weight and mean response, and its weighted sums
# of squared errors, absolute errors and squared deviations from that mean. Then any warnings.
_Sums: TypeAlias = tuple[list[list[float]], Cautions]


def score(data: FittedData[Fit], new: Source, weights: PerRow, unseen: str) -> NamedValues:
    """The RMSE, the mean absolute error and R² of the predictions for the rows of `new`.

    R² is measured against the mean of the new responses. `unseen` says whether a level that the fit
    never saw is an `"error"`, or gives `"nan"` and so leaves its row out.
    """
    design, extents = data.fit.design, data.extents()
    predictions = Predictions(data.fit.default_covariance(), unseen=unseen)
    weights, source = per_row("weights", weights, read_as_fitted(design, new), ())
    columns = columns_needed(design, source, [*predictions.absorbed, _response(design)])
    columns = list(dict.fromkeys(columns + columns_used([weights] if weights else [], source)))

    def sums(chunk: Chunk) -> _Sums:
        """A list with one row of sums for the chunk, or with none if no row can be scored."""
        predicted = predictions.of_new(chunk, extents)
        y, w, fault = _observed(design, chunk, weights)
        if fault:
            raise LeastwiseError(f"{fault}, so it cannot be scored. Leave such rows out.")
        errors = y - predicted.values[0]
        y, w, errors = (x[~np.isnan(errors) & (w > 0)] for x in (y, w, errors))
        if not len(y):
            return [], predicted.cautions
        mean = y[0] + np.average(y - y[0], weights=w)  # this is exact if y is constant
        squares = [w @ errors**2, w @ np.abs(errors), w @ (y - mean) ** 2]
        return [[len(y), w.sum(), mean, *squares]], predicted.cautions

    def merge(first: _Sums, second: _Sums) -> _Sums:
        return first[0] + second[0], first[1].merge(second[1])

    parts, cautions = retry_on_stray_cells(
        source, lambda rows: rows.reduce(sums, merge, columns, dense_chunk_rows(design.width))
    )
    cautions.warn(data.fit)
    if not parts:
        raise NoRowsError("No row of the new data has both a response and a prediction.")
    counts, w, means, squares, absolute, within = np.transpose(parts)
    # The total sum of squares is the sum within the chunks plus the sum between their means.
    means -= means[0]
    total = within.sum() + w @ (means - np.average(means, weights=w)) ** 2
    r_squared = 1 - squares.sum() / total if total else np.nan
    rmse = np.sqrt(squares.sum() / w.sum())
    mae = absolute.sum() / w.sum()
    figures = [rmse, mae, r_squared, counts.sum()]
    return NamedValues(["rmse", "mae", "r_squared", "nobs"], np.array(figures))


def augmented(fit: Fit, new: Source, unseen: str) -> Any:
    """The new data with a column `fitted`, and a column `residual` if it holds the response."""
    design = fit.design
    source = read_as_fitted(design, new)
    predictions = Predictions(fit.default_covariance(), unseen=unseen)
    response = _response(design)
    has_response = all(map(source.answers_to, design.recipe.columns_of([response])))
    also = [*predictions.absorbed, response] if has_response else predictions.absorbed
    columns = columns_needed(design, source, also)

    def added(chunk: Chunk) -> Matrix:
        (fitted,) = predictions.of_new(chunk, Extents()).values
        if not has_response:
            return np.array([fitted])
        observed, _, _ = _observed(design, chunk)
        return np.array([fitted, observed - fitted])

    names = source.unused(["fitted", "residual"] if has_response else ["fitted"])
    return source.extended(names, added, columns, dense_chunk_rows(design.width))


def model_matrix(data: FittedData[Fit], new: Source | None) -> Table:
    """R's `model.matrix` for the complete rows of `new`, or for the fitted rows if that is None."""
    design = data.fit.design

    def encode(chunk: Chunk) -> tuple[RowNames, Matrix]:
        design.require_same_kinds(chunk)
        frame = design.new_frame(chunk)
        if frame.fault:
            raise LeastwiseError(f"{frame.fault}. Leave such rows out.")
        return frame.chunk.names(), design.matrix_of(frame).dense()

    if new is None:
        names, values = data.named(lambda fitted: fitted.matrix.dense(), counted_only=False)
    else:
        source = read_as_fitted(design, new)
        columns = columns_needed(design, source)
        source.require_order("a result for each row", "", columns)
        labels, parts = zip(
            *source.map(encode, columns, dense_chunk_rows(design.width)), strict=True
        )
        names, values = RowNames.joined(labels), np.hstack(parts)
    inputs = [file for each in filter(None, [data.source, new]) for file in each.stamps.paths]
    return Table.of_matrix(names, design.names, values[design.in_model].T, inputs=inputs)


def _response(design: Design) -> Expression:
    assert design.formula.response is not None
    return design.formula.response


def _observed(
    design: Design, chunk: Chunk, weights: Expression | None = None
) -> tuple[Vector, Vector, str | None]:
    """Each row's response and weight, and a message if either is undefined in some row.

    Both are NaN in a row where either is missing. Without `weights`, each weight is 1.
    """
    wanted = list(filter(None, [_response(design), weights]))
    frame = complete_rows(wanted, design.in_fitted_units(chunk), design.recipe.learned)
    y, w = np.full((2, chunk.size), np.nan)
    y[frame.chunk.offsets()] = frame.variables[wanted[0]].vector()
    w[frame.chunk.offsets()] = checked_weights(frame.variables[weights]) if weights else 1
    return y, w, frame.fault
