"""Tables about all the models, made by stacking the rows that each model contributes.

The models that were solved together, in a `Batch`, give their rows in one vectorised step. Each
other model gives its own table.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from leastwise.api.groups.fits import Fits
from leastwise.api.groups.naming import unused_name
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import Vcov
from leastwise.estimators.ols.batch import Batch, BatchErrors
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference import coefficients
from leastwise.inference.summary import glance_columns, glance_table
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.distributions import f_p_value
from leastwise.support.errors import listing, plural, require_probability

_MOST_NOTES = 6  # any further notes are only counted


@dataclass(frozen=True)
class _Piece:
    """Some rows of a stacked table."""

    numbers: Indices  # for each row, the number of the model that it is about
    terms: Sequence[str]  # for each row, the name of its coefficient, if the table has those
    columns: Mapping[str, NDArray[Any]]
    notes: Sequence[str] = ()
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class _Labels(Sequence[str]):
    """Row labels such as `wt | cyl = 4`. There may be very many, so each is built when read."""

    terms: NDArray[Any]
    models: Sequence[str]
    numbers: Indices

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        term, model = self.terms[row], self.models[self.numbers[row]]
        return f"{term} | {model}" if term else model


def tidy(
    fits: Fits, kind: CovarianceKind | None, level: float, exponentiate: bool = False
) -> Table:
    """Return a table with a row for each coefficient of each model."""
    require_probability("level", level)

    def of_one(data: FittedData[Fit], covariance: Covariance) -> Table:
        return coefficients.tidy(covariance, level, exponentiate=exponentiate)

    def of_batch(batch: Batch, errors: BatchErrors) -> _Piece:
        numbers = errors.numbers
        estimates = Estimates(batch.coefficients[numbers], batch.std_errors(errors), errors.df, [])
        columns = estimates.tests() | estimates.limits(level)
        if errors.has_own_df:
            columns["df"] = errors.df
        columns = {name: values.ravel() for name, values in columns.items()}
        terms = batch.design.names * len(numbers)
        return _Piece(numbers.repeat(batch.rank), terms, columns, errors.notes)

    return _stacked(fits, kind, None if exponentiate else of_batch, of_one, has_terms=True)


def confint(fits: Fits, kind: CovarianceKind | None, level: float, method: str | None) -> Table:
    """Return a table of the confidence limits of each coefficient of each model."""
    first = fits.model(int(fits.numbers[0]))._fit
    if coefficients.profiles(first, kind is None, method):
        of_one = partial(coefficients.confint, level=level, method=method)
        return _stacked(fits, kind, None, of_one, has_terms=True)
    return cast(Table, tidy(fits, kind, level)[["conf_low", "conf_high"]])


def of_each_model(fits: Fits, figures: Mapping[int, NamedValues], names: Sequence[str]) -> Table:
    """Return a table with the columns `names` and a row for each model.

    `figures` gives the values by model number. A model that is not in it gets NaN.
    """
    values = [figures.get(number, [np.nan] * len(names)) for number in fits.numbers.tolist()]
    labels = [fits.labels[i] for i in fits.numbers]
    keys = _keys(fits, fits.numbers)
    return Table.of_matrix(labels, names, np.array(list(map(np.asarray, values))), keys=keys)


def glance(fits: Fits, kind: CovarianceKind | None) -> Table:
    """Return a table with a row of summary figures for each model."""

    def of_batch(batch: Batch, errors: BatchErrors) -> _Piece:
        numbers = errors.numbers
        df_residual = batch.df_residual[numbers]
        df = batch.qty.shape[1]  # the number of slopes
        f = batch.f_statistics(errors)
        test = {
            "statistic": f,
            "p_value": f_p_value(f, df, errors.df[:, 0]),
            "df": np.full(len(numbers), df),
        }
        columns = glance_columns(batch.figures(numbers), test, df_residual, batch.nobs[numbers])
        return _Piece(numbers, (), columns, errors.notes)

    return _stacked(fits, kind, of_batch, lambda _, each: glance_table(each), has_terms=False)


def coefficient_matrix(fits: Fits, numbers: Indices) -> Table:
    """Return the coefficients of these models, a row for each, with NaN for any that one lacks."""
    # Two coefficients can share a name, so a column's key also counts its earlier namesakes.
    columns: dict[tuple[str, int], Matrix] = {}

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
    of_batch: Callable[[Batch, BatchErrors], _Piece] | None,
    of_one: Callable[[FittedData[Fit], Covariance], Table],
    has_terms: bool,
) -> Table:
    """Return the rows of all the models as one table, in the order of the models.

    Args:
        fits: The models.
        kind: The kind of covariance, or None for the classical one.
        of_batch: Makes the rows of some models of the batch, from their covariances. Without it,
            every model is taken by itself.
        of_one: Makes the table of one model from its fit and its covariance.
        has_terms: Whether each row is about a coefficient, and not about a whole model.
    """
    fits.require_suitable(kind)
    alone, pieces = fits.numbers, list[_Piece]()
    if fits.batch and of_batch:
        # The batch has no joint test for estimates that have their own degrees of freedom.
        errors = [x for x in fits.batch_errors(kind) if has_terms or not x.has_own_df]
        pieces = [of_batch(fits.batch, each) for each in errors if len(each.numbers)]
        alone = fits.outside(errors)

    def table_of(number: int, vcov: Vcov) -> Table:
        model = fits.model(number)
        return of_one(model._data, model._covariance(vcov))

    def add(number: int) -> None:
        table = table_of(number, kind or "classical")
        rows = np.full(len(table), number)
        recoded = fits.recoded.get(number, {})
        marks = zip(table.rows, table._remarks, strict=False)
        remarks = [remark or recoded.get(name, "") for name, remark in marks]
        pieces.append(_Piece(rows, table.rows, dict(table.items()), table.notes, remarks))

    # A model that cannot have this kind of covariance keeps its estimates, but gets no tests.
    for number, cause in fits.try_each(add, alone).items():
        table = table_of(number, "classical")
        unknown = {"std_error", "statistic", "p_value", "conf_low", "conf_high"}
        columns = {name: x * np.nan if name in unknown else x for name, x in table.items()}
        pieces.append(_Piece(np.full(len(table), number), table.rows, columns, [cause]))

    numbers = np.concatenate([piece.numbers for piece in pieces])
    order = numbers.argsort(kind="stable")

    def joined(parts: list[Any], blank: object, dtype: Any = None) -> NDArray[Any]:
        """Join one part from each piece into a column, filling any empty part with `blank`."""
        arrays = []
        for part, piece in zip(parts, pieces, strict=True):
            filled = part if len(part) else [blank] * len(piece.numbers)
            arrays.append(np.asarray(filled, dtype))
        return np.concatenate(arrays)[order]

    names = dict.fromkeys(name for piece in pieces for name in piece.columns)
    columns = {k: joined([piece.columns.get(k, ()) for piece in pieces], np.nan) for k in names}
    numbers = numbers[order]
    keys = _keys(fits, numbers)
    terms = joined([piece.terms if has_terms else () for piece in pieces], "", object)
    if has_terms:
        keys[unused_name("term", keys)] = terms
    remarks = [piece.remarks for piece in pieces]
    remarks = joined(remarks, "", object).tolist() if any(map(any, remarks)) else []
    notes = [*_gathered_notes(fits, pieces), *fits.notes]
    labels = _Labels(terms, fits.labels, numbers)
    return coefficients.estimates_table(labels, columns, notes, keys=keys, remarks=remarks)


def _keys(fits: Fits, numbers: Indices) -> dict[str, NDArray[Any]]:
    """Return the key columns, of groups and responses, for rows that are about these models."""
    return {
        name: np.array(values, object if isinstance(values[0], str) else None)[numbers]
        for name, values in fits.keys.items()
    }


def _gathered_notes(fits: Fits, pieces: Sequence[_Piece]) -> list[str]:
    """Return each distinct note once, naming the models that it is about unless that is all."""
    about: dict[str, list[int]] = {}
    for piece in pieces:
        for note in piece.notes:
            about.setdefault(note, []).extend(np.unique(piece.numbers).tolist())
    notes = []
    for note, numbers in about.items():
        if len(numbers) >= len(fits.numbers):
            notes.append(note)
        else:
            models = listing((fits.labels[i] for i in sorted(numbers)), most=3)
            notes.append(f"For {models}: {note}")
    if len(notes) <= _MOST_NOTES:
        return notes
    rest = f"The models' own tables have {plural(len(notes) - _MOST_NOTES, 'more note')}."
    return [*notes[:_MOST_NOTES], rest]
