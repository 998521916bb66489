"""A model on rows with known responses: its errors, its columns, and its fit beside them."""

from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.design import Design, checked_weights
from leastwise.design.matrix import dense_rows
from leastwise.design.recipe import columns_used, complete_rows
from leastwise.design.stray_cells import despite_stray_cells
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


def score(data: FittedData[Fit], new: Source, weights: PerRow, unseen: str) -> NamedValues:
    design, extents = data.fit.design, data.extents()
    predictions = Predictions(data.fit.default_covariance(), unseen=unseen)
    weights, source = per_row("weights", weights, read_as_fitted(design, new), ())
    columns = columns_needed(design, source, [*predictions.absorbed, _response(design)])
    columns = list(dict.fromkeys(columns + columns_used([weights] if weights else [], source)))

    def sums(chunk: Chunk) -> tuple[list[list[float]], Cautions]:
        predicted = predictions.of_new(chunk, extents)
        y, w, fault = _observed(design, chunk, weights)
        if fault:
            raise LeastwiseError(f"{fault}, so it cannot be scored. Leave such rows out.")
        errors = y - predicted.values[0]
        y, w, errors = (x[~np.isnan(errors) & (w > 0)] for x in (y, w, errors))
        if not len(y):
            return [], predicted.cautions
        mean = y[0] + np.average(y - y[0], weights=w)
        squares = [w @ errors**2, w @ np.abs(errors), w @ (y - mean) ** 2]
        return [[len(y), w.sum(), mean, *squares]], predicted.cautions

    parts, cautions = despite_stray_cells(
        source,
        lambda s: s.reduce(
            sums, lambda a, b: (a[0] + b[0], a[1].merge(b[1])), columns, dense_rows(design.width)
        ),
    )
    cautions.warn(data.fit)
    if not parts:
        raise NoRowsError("No row of the new data has both a response and a prediction.")
    counts, w, means, squares, sizes, within = np.transpose(parts)
    means -= means[0]
    total = within.sum() + w @ (means - np.average(means, weights=w)) ** 2
    r_squared = 1 - squares.sum() / total if total else np.nan
    figures = [np.sqrt(squares.sum() / w.sum()), sizes.sum() / w.sum(), r_squared, counts.sum()]
    return NamedValues(["rmse", "mae", "r_squared", "nobs"], np.array(figures))


def augmented(fit: Fit, new: Source, unseen: str) -> Any:
    design, source = fit.design, read_as_fitted(fit.design, new)
    predictions = Predictions(fit.default_covariance(), unseen=unseen)
    response = [_response(design)]
    response *= all(map(source.answers_to, design.recipe.columns_of(response)))
    columns = columns_needed(design, source, [*predictions.absorbed, *response])

    def added(chunk: Chunk) -> Matrix:
        (fitted,) = predictions.of_new(chunk, Extents()).values
        return np.array([fitted, *(_observed(design, chunk)[0] - fitted for _ in response)])

    names = source.unused(["fitted", *["residual"] * len(response)])
    return source.extended(names, added, columns, dense_rows(design.width))


def model_matrix(data: FittedData[Fit], new: Source | None) -> Table:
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
        labels, parts = zip(*source.map(encode, columns, dense_rows(design.width)), strict=True)
        names, values = RowNames.joined(labels), np.hstack(parts)
    inputs = [file for each in filter(None, [data.source, new]) for file in each.stamps.paths]
    return Table.of_matrix(names, design.names, values[design.in_model].T, inputs=inputs)


def _response(design: Design) -> Expression:
    assert design.formula.response is not None
    return design.formula.response


def _observed(
    design: Design, chunk: Chunk, weights: Expression | None = None
) -> tuple[Vector, Vector, str | None]:
    """Each row's response and weight, NaN if either is missing, and any that is undefined."""
    wanted = list(filter(None, [_response(design), weights]))
    frame = complete_rows(wanted, design.in_fitted_units(chunk), design.recipe.learned)
    y, w = np.full((2, chunk.size), np.nan)
    y[frame.chunk.offsets()] = frame.variables[wanted[0]].vector()
    w[frame.chunk.offsets()] = checked_weights(frame.variables[weights]) if weights else 1
    return y, w, frame.fault
