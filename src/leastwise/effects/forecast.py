"""Predictions as the user asked for them: for which rows, in which units, and in what form."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.inverse import Inverse, inverse_of, log_base
from leastwise.effects.new_rows import read_as_fitted, weights_in
from leastwise.effects.prediction import Predicted, Predictions, require_classical
from leastwise.fitting.abilities import Has
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.padding import padded_if
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.number_formats import format_number
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice, require_switch, warn
from leastwise.support.writing import write_predictions

if TYPE_CHECKING:
    import polars as pl


SMEARING = "the smearing factor"  # the key under which `FittedData` remembers it


@dataclass(frozen=True)
class PredictionRequest:
    """One call of `predict`, whose result can be returned whole or written a chunk at a time."""

    predictions: Predictions
    data: FittedData[Fit]
    new: Source | None  # None for the fitted rows
    weights: PerRow = None  # the new rows' weights, for prediction intervals
    back_transform: str | None = None  # "median" or "mean", to undo a transformed response

    def __post_init__(self) -> None:
        require_choice("back_transform", self.back_transform, [None, "median", "mean"])
        asked = self.predictions
        if asked.terms and (self.back_transform or asked.has_interval or asked.with_se):
            raise LeastwiseError('type="terms" takes no interval, se or back_transform.')
        if asked.with_se and self.back_transform:
            raise LeastwiseError(
                "se is on the model's scale. With back_transform, use an interval."
            )
        if asked.has_interval or asked.with_se:
            self.data.fit.require(Has.TESTS, "The error of a prediction")
            if self.data.fit.effects.hold_intercept:
                _require_errors_of_effects(self.data, asked.covariance)
        if self.back_transform:
            self.data.fit.require(Has.ADDITIVE_ERRORS, "back_transform")
        if asked.interval == "prediction":
            require_classical(asked.covariance)

    def result(self, pad: bool = False) -> Vector | Table:
        """A plain array of predictions, or a table if there are several columns or any notes.

        `pad` adds NaN for the rows that the fit left out. New rows all have a place already.
        """
        require_switch("pad", pad)
        pad = pad and self.new is None
        if len(self.predictions.columns) > 1 or self.back_transform or self.predictions.terms:
            return padded_if(pad, self.table(), self.data.source)
        if pad:
            return np.asarray(padded_if(pad, self.table(), self.data.source)["fit"])
        return np.concatenate([part.values[0] for part in self._parts()])

    def table(self) -> Table:
        parts = list(self._parts())
        names = RowNames.joined([part.names for part in parts])
        values = np.hstack([part.values for part in parts])
        columns = self.predictions.columns
        return Table.of_matrix(names, columns, values.T, notes=self.notes, inputs=self._inputs)

    def write(self, path: str | os.PathLike[str]) -> None:
        write_predictions(map(self._frame, self._parts()), path, self._inputs)

    @property
    def _inputs(self) -> list[Path]:
        """The files that the fit or the new rows come from, which no result may overwrite."""
        sources = filter(None, [self.data.source, self.new])
        return [file for source in sources for file in source.stamps.paths]

    @property
    def notes(self) -> list[str]:
        if terms := self.predictions.terms:
            formula = self.data.fit.design.formula
            rest = ""
            if formula.offsets:
                rest += " and the offset"
            if formula.bars:
                rest += " and the random effects"
            if formula.absorbed:
                rest += " and the absorbed effects about their mean"
            return [
                f"A prediction is the sum of these{rest}, plus {format_number(terms.constant)}."
            ]
        notes = self.predictions.covariance.notes if len(self.predictions.columns) > 1 else []
        if self.predictions.is_simultaneous:
            notes.append("The band holds at all values of the predictors at once.")
        if inverse := self.back_transform and inverse_of(self.data.fit.design.recipe):
            what = "median" if self.back_transform == "median" else "smeared mean (Duan, 1983)"
            notes.append(f"fit is the {what} of {inverse.column}, in its own units.")
        return notes

    def _frame(self, part: Predicted) -> "pl.DataFrame":
        import polars as pl

        labels = part.names.labels
        rows = pl.Series(labels.tolist(), dtype=pl.String) if labels.dtype == object else labels
        columns = dict(zip(self.predictions.columns, part.values, strict=True))
        return pl.DataFrame({"row": rows} | columns).fill_nan(None)

    def _parts(self) -> Iterator[Predicted]:
        """The predictions of each chunk of rows in turn, in the units that were asked for."""
        convert = self._converter()
        predictions = self.predictions
        if self.new is None:
            if self.weights is not None:
                raise LeastwiseError(
                    "weights are for new rows. Without new data, the fit's own are used."
                )
            parts = self.data.map(predictions.of_fitted, is_dense=not predictions.large_factor)
        else:
            source = read_as_fitted(self.data.fit.design, self.new)
            weights, source = per_row("weights", self.weights, source, ())
            if predictions.interval == "prediction" and self.data.fit.is_weighted:
                weights = weights or weights_in(source, self.data.fit.design.recipe)
                if not weights:
                    warn(
                        "The fit is weighted, and these intervals assume that new rows have a "
                        "weight of 1. Give weights= for others."
                    )
            parts = predictions.over(source, self.data.extents(), weights)
        return (replace(part, values=convert(part.values)) for part in parts)

    def _converter(self) -> Callable[[Matrix], Matrix]:
        """The function that takes a chunk's predictions to the units that `back_transform` names.

        Undoing the transformation gives the median. For the mean of a logged response, the
        logarithm of the smearing factor is added first.
        """
        if self.back_transform is None:
            return lambda values: values
        fit = self.data.fit
        response = fit.design.formula.response
        inverse = inverse_of(fit.design.recipe)
        if inverse is None or isinstance(response, Name):
            raise LeastwiseError(
                "back_transform needs a transformed response that can be undone, such as log(y), "
                f"not {response}."
            )
        require_invertible_response(self.data, inverse)
        lift = np.zeros((len(self.predictions.columns), 1))
        if self.back_transform == "mean":
            if (smearing := log_smearing(self.data)) is None:
                raise LeastwiseError(
                    "The smeared mean is for an unweighted fit to a logged response, and not for "
                    'rlm or lmer. Use back_transform="median".'
                )
            if self.predictions.interval == "prediction":
                lift[0] = smearing  # the interval is for one response, not a mean, so its ends stay
            else:
                lift[:] = smearing

        def convert(values: Matrix) -> Matrix:
            original = inverse(values + lift)
            original[1:].sort(axis=0)  # a decreasing inverse, such as 1/y, swaps the limits
            return original

        return convert


def _require_errors_of_effects(data: FittedData[Fit], covariance: Covariance) -> None:
    """Refuse the error of a prediction unless that of its absorbed effects can be found."""
    if not covariance.is_classical:
        raise LeastwiseError(
            "The error of a prediction includes that of its absorbed effects, which robust "
            'standard errors do not cover. Give vcov="classical" or, if the effects have few '
            "levels, move them before the | as factors."
        )
    data.require_exact_leverage("The error of a prediction")


def log_smearing(data: FittedData[Fit]) -> float | None:
    """The logarithm of Duan's (1983) smearing factor, in the base of the response's logarithm.

    The factor is the mean of the exponentiated residuals. The result is None unless the response is
    logged and the fit is an unweighted fit of the mean.
    """
    fit = data.fit
    base = log_base(fit.design.formula.response)
    if base is None or fit.is_weighted or not fit.has(Has.MEAN_ERROR_OF_ZERO):
        return None

    def log_total(fitted: FittedChunk) -> float:
        return float(np.logaddexp.reduce(fitted.residuals * np.log(base)))

    def from_rows() -> float:
        total = data.reduce(log_total, np.logaddexp, is_dense=False, any_order=True)
        return float((total - np.log(fit.nobs)) / np.log(base))

    return data.fact(SMEARING, from_rows)


def require_invertible_response(data: FittedData[Fit], inverse: Inverse) -> None:
    """Raise unless `inverse` turns the fitted responses back into the data's own values.

    It fails to where the transformation lost a sign, as y² does. The check costs one pass, and is
    remembered. A saved model has no rows, and is taken on trust.
    """
    design = data.fit.design

    def check(fitted: FittedChunk) -> None:
        assert fitted.matrix.response is not None
        own = evaluate_frozen(Name(inverse.column), fitted.chunk, design.recipe.learned).vector()
        rounding = 1e-6 * np.abs(own).max(initial=0)
        if (is_lost := np.abs(inverse(fitted.matrix.response) - own) > rounding).any():
            row = fitted.chunk.name_row(int(is_lost.argmax()))
            raise LeastwiseError(
                f"{design.formula.response} cannot be undone, because it takes a power or the "
                f"reciprocal of a negative number in {row}."
            )

    if inverse.may_lose_sign and data.source and Inverse not in data.remembered:
        data.remembered[Inverse] = data.reduce(
            check, lambda *_: None, is_dense=False, any_order=True
        )
