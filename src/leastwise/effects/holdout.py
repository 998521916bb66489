"""A model applied to new rows: its errors of prediction, its model matrix, and `augment`."""

from collections.abc import Iterator
from dataclasses import dataclass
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
from leastwise.effects.ranking import Ranking
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.extents import Extents
from leastwise.fitting.family import Family
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, NoRowsError


@dataclass(frozen=True)
class _Errors:
    """Weighted sums over some rows that were predicted. Those of chunks merge."""

    count: int
    weight: float
    mean: float  # of the response
    total_squares: float  # of the response about that mean
    sums: Vector  # of the losses that `_losses` gives
    ranking: Ranking | None

    @classmethod
    def of(cls, family: Family | None, y: Vector, means: Vector, w: Vector) -> "_Errors":
        mean = y[0] + np.average(y - y[0], weights=w)  # this is exact if y is constant
        sums = np.array([w @ each for each in _losses(family, y, means)])
        ranking = None
        if family and family.is_of_proportions:
            ranking = Ranking.of(y, family.inside(means), w)
        return cls(len(y), w.sum(), mean, w @ (y - mean) ** 2, sums, ranking)

    def merge(self, other: "_Errors") -> "_Errors":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = gap**2 * self.weight * other.weight / weight
        return _Errors(
            self.count + other.count,
            weight,
            self.mean + gap * other.weight / weight,
            self.total_squares + other.total_squares + between,
            self.sums + other.sums,
            self.ranking and other.ranking and self.ranking.merge(other.ranking),
        )

    def figures(self) -> NamedValues:
        squared, absolute, *of_family = self.sums / self.weight
        figures = dict(zip(("deviance", "log_loss", "brier"), of_family, strict=False))
        if self.ranking:
            figures["auc"] = self.ranking.area
        r_squared = 1 - self.sums[0] / self.total_squares if self.total_squares else np.nan
        figures |= {
            "rmse": squared**0.5,
            "mae": absolute,
            "r_squared": r_squared,
            "nobs": self.count,
        }
        return NamedValues(list(figures), np.array(list(figures.values())))


def _losses(family: Family | None, y: Vector, means: Vector) -> Iterator[Vector]:
    """Yield the squared and absolute errors, any deviances, and any log loss and Brier score.

    The last two are means over the trials of which `y` is a share.
    """
    yield np.square(y - means)
    yield np.abs(y - means)
    if family:
        means = family.inside(means)
        yield family.deviances(y, means)
    if family and family.is_of_proportions:
        yield -(y * np.log(means) + (1 - y) * np.log1p(-means))
        yield np.square(y - means) + y * (1 - y)


_Scored: TypeAlias = tuple[_Errors | None, Cautions]


def score(data: FittedData[Fit], new: Source, weights: PerRow, unseen: str) -> NamedValues:
    """The RMSE, the mean absolute error and R² of the predictions for the rows of `new`.

    A fit with a family also gets the mean deviance, and a binomial one the log loss, the Brier
    score and the area under the ROC curve. R² is measured against the mean of the new responses.
    `unseen` says whether a level that the fit never saw is an `"error"`, or gives `"nan"` and so
    leaves its row out.
    """
    design, extents = data.fit.design, data.extents()
    predictions = Predictions(data.fit.default_covariance(), unseen=unseen)
    weights, source = per_row("weights", weights, read_as_fitted(design, new), ())
    columns = columns_needed(design, source, [*predictions.effect_variables, _response(design)])
    columns = list(dict.fromkeys(columns + columns_used([weights] if weights else [], source)))

    family = data.fit.family

    def scored(chunk: Chunk) -> _Scored:
        predicted = predictions.of_new(chunk, extents)
        y, w, fault = _observed(design, chunk, weights)
        if family and not fault and (is_outside := family.is_outside(y) & ~np.isnan(y)).any():
            row = int(is_outside.argmax())
            fault = f"{_response(design)} is {y[row]:g} in {chunk.name_row(row)}"
            fault += f", which no {family.name} response can be"
        if fault:
            raise LeastwiseError(f"{fault}, so it cannot be scored. Leave such rows out.")
        means = predicted.values[0]
        rows = ~np.isnan(y - means) & (w > 0)
        errors = _Errors.of(family, y[rows], means[rows], w[rows]) if rows.any() else None
        return errors, predicted.cautions

    def merge(first: _Scored, second: _Scored) -> _Scored:
        (ours, cautions), (theirs, more) = first, second
        return ours.merge(theirs) if ours and theirs else ours or theirs, cautions.merge(more)

    errors, cautions = retry_on_stray_cells(
        source, lambda rows: rows.reduce(scored, merge, columns, predictions.chunk_rows)
    )
    cautions.warn(data.fit)
    if errors is None:
        raise NoRowsError("No row of the new data has both a response and a prediction.")
    return errors.figures()


def augmented(fit: Fit, new: Source, unseen: str) -> Any:
    """The new data with a column `fitted`, and a column `residual` if it holds the response."""
    design = fit.design
    source = read_as_fitted(design, new)
    predictions = Predictions(fit.default_covariance(), unseen=unseen)
    response = _response(design)
    has_response = all(map(source.answers_to, design.recipe.columns_of([response])))
    also = (
        [*predictions.effect_variables, response] if has_response else predictions.effect_variables
    )
    columns = columns_needed(design, source, also)

    def added(chunk: Chunk) -> Matrix:
        (fitted,) = predictions.of_new(chunk, Extents()).values
        if not has_response:
            return np.array([fitted])
        observed, _, _ = _observed(design, chunk)
        return np.array([fitted, observed - fitted])

    names = source.unused(["fitted", "residual"] if has_response else ["fitted"])
    return source.extended(names, added, columns, predictions.chunk_rows)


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
    rows = frame.chunk.offsets()
    y[rows], trials = design.observed(frame.variables[wanted[0]])
    w[rows] = checked_weights(frame.variables[weights]) if weights else 1
    if trials is not None:
        w[rows] *= trials
    return y, w, frame.fault
