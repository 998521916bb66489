"""The tables of all the models, one after another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.api.groups.fits import Fits, unused_name
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hc import Heteroscedastic
from leastwise.estimators.ols.batch import Batch
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.inference import coefficients
from leastwise.inference.summary import glance_columns, glance_table
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.distributions import f_p_value
from leastwise.support.errors import listing, plural, require_probability

_MOST_NOTES = 6


@dataclass(frozen=True)
class _Piece:
    """Some rows of a table, and the model that each is about."""

    numbers: Indices
    terms: Sequence[str]
    columns: Mapping[str, NDArray[Any]]
    notes: Sequence[str] = ()
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class _Labels(Sequence[str]):
    """As in `wt | cyl = 4`. They are written only if they are read."""

    terms: NDArray[Any]
    models: Sequence[str]
    numbers: Indices

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        term, model = self.terms[row], self.models[self.numbers[row]]
        return f"{term} | {model}" if term else model


def tidy(fits: Fits, kind: CovarianceKind | None, level: float) -> Table:
    require_probability("level", level)

    def of_batch(batch: Batch, numbers: Indices, meats: Matrix | None) -> _Piece:
        errors, df = batch.std_errors(numbers, meats), batch.df_residual[numbers, None]
        estimates = Estimates(batch.coefficients[numbers], errors, df, [])
        columns = {k: x.ravel() for k, x in (estimates.tests() | estimates.limits(level)).items()}
        return _Piece(
            numbers.repeat(batch.rank), batch.design.names * len(numbers), columns, _notes_of(kind)
        )

    return _stacked(
        fits, kind, of_batch, lambda each: coefficients.tidy(each, level), has_terms=True
    )


def of_each_model(fits: Fits, figures: Mapping[int, NamedValues], names: Sequence[str]) -> Table:
    """A row for each model, with NaN if `figures` has none for it."""
    values = [figures.get(number, [np.nan] * len(names)) for number in fits.numbers.tolist()]
    labels, keys = [fits.labels[i] for i in fits.numbers], _keys(fits, fits.numbers)
    return Table.of_matrix(labels, names, np.array(list(map(np.asarray, values))), keys=keys)


def glance(fits: Fits, kind: CovarianceKind | None) -> Table:
    def of_batch(batch: Batch, numbers: Indices, meats: Matrix | None) -> _Piece:
        df_residual, df = batch.df_residual[numbers], batch.qty.shape[1]
        f = batch.f_statistics(numbers, meats)
        test = {
            "statistic": f,
            "p_value": f_p_value(f, df, df_residual),
            "df": np.full(len(numbers), df),
        }
        columns = glance_columns(batch.figures(numbers), test, df_residual, batch.nobs[numbers])
        return _Piece(numbers, (), columns, _notes_of(kind))

    return _stacked(fits, kind, of_batch, glance_table, has_terms=False)


def coefficient_matrix(fits: Fits, numbers: Indices) -> Table:
    """A row for each of these models, with NaN for a coefficient that it does not have."""
    columns: dict[tuple[str, int], Matrix] = {}  # two coefficients can share a name

    def fill(rows: Indices | int, names: list[str], values: Matrix) -> None:
        for j, name in enumerate(names):
            if (key := (name, names[:j].count(name))) not in columns:
                columns[key] = np.full(len(numbers), np.nan)
            columns[key][rows] = values[..., j]

    is_safe = fits.batch.is_safe[numbers] if fits.batch else np.zeros(len(numbers), bool)
    if fits.batch and is_safe.any():
        fill(
            np.flatnonzero(is_safe),
            fits.batch.design.names,
            fits.batch.coefficients[numbers[is_safe]],
        )
    for row in np.flatnonzero(~is_safe).tolist():
        fit = fits.models[numbers[row]]._fit
        fill(row, fit.design.names, fit.coefficients)
    pairs = [(name, values) for (name, _), values in columns.items()]
    return Table(
        [fits.labels[i] for i in numbers], pairs, keys=_keys(fits, numbers), notes=fits.coding_notes
    )


def _stacked(
    fits: Fits,
    kind: CovarianceKind | None,
    of_batch: Callable[[Batch, Indices, Matrix | None], _Piece],
    of_one: Callable[[Covariance], Table],
    has_terms: bool,
) -> Table:
    fits.require_suitable(kind)
    together, alone, meats = fits.split(kind)
    pieces = [of_batch(fits.batch, together, meats)] if fits.batch and len(together) else []

    def add(number: int) -> None:
        table = of_one(fits.model(number)._covariance(kind or "classical"))
        rows, recoded = np.full(len(table), number), fits.recoded.get(number, {})
        marks = zip(table.rows, table._remarks, strict=False)
        remarks = [remark or recoded.get(name, "") for name, remark in marks]
        pieces.append(_Piece(rows, table.rows, dict(table.items()), table.notes, remarks))

    for number, cause in fits.attempt(add, alone).items():
        table = of_one(fits.model(number)._covariance("classical"))
        unknown = {"std_error", "statistic", "p_value", "conf_low", "conf_high"}
        columns = {name: x * np.nan if name in unknown else x for name, x in table.items()}
        pieces.append(_Piece(np.full(len(table), number), table.rows, columns, [cause]))

    numbers = np.concatenate([piece.numbers for piece in pieces])
    order = numbers.argsort(kind="stable")

    def joined(parts: list[Any], blank: object, dtype: Any = None) -> NDArray[Any]:
        filled = (
            x if len(x) else [blank] * len(p.numbers) for x, p in zip(parts, pieces, strict=True)
        )
        return np.concatenate([np.asarray(x, dtype) for x in filled])[order]

    names = dict.fromkeys(name for piece in pieces for name in piece.columns)
    columns = {k: joined([piece.columns.get(k, ()) for piece in pieces], np.nan) for k in names}
    numbers, keys = numbers[order], _keys(fits, numbers[order])
    terms = joined([piece.terms if has_terms else () for piece in pieces], "", object)
    if has_terms:
        keys[unused_name("term", keys)] = terms
    remarks = [piece.remarks for piece in pieces]
    remarks = joined(remarks, "", object).tolist() if any(map(any, remarks)) else []
    notes = [*_gathered_notes(fits, pieces), *fits.notes]
    labels = _Labels(terms, fits.labels, numbers)
    return coefficients.estimates_table(labels, columns, notes, keys=keys, remarks=remarks)


def _keys(fits: Fits, numbers: Indices) -> dict[str, NDArray[Any]]:
    return {
        name: np.array(values, object if isinstance(values[0], str) else None)[numbers]
        for name, values in fits.keys.items()
    }


def _notes_of(kind: CovarianceKind | None) -> list[str]:
    return [f"Standard errors: {kind.description}."] if isinstance(kind, Heteroscedastic) else []


def _gathered_notes(fits: Fits, pieces: Sequence[_Piece]) -> list[str]:
    """Each once, with the models that it is about unless that is all of them."""
    about: dict[str, list[int]] = {}
    for piece in pieces:
        for note in piece.notes:
            about.setdefault(note, []).extend(np.unique(piece.numbers).tolist())
    notes = [
        note
        if len(numbers) >= len(fits.numbers)
        else f"For {listing((fits.labels[i] for i in sorted(numbers)), most=3)}: {note}"
        for note, numbers in about.items()
    ]
    rest = f"The models' own tables have {plural(len(notes) - _MOST_NOTES, 'more note')}."
    return notes[:_MOST_NOTES] + [rest] * (len(notes) > _MOST_NOTES)
