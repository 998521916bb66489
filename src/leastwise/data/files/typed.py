"""This module is the base of formats that record their columns' types, such as Parquet or Stata."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import polars as pl

from leastwise.data.files.column_format import ColumnFormat, Contents, Place, Schema
from leastwise.data.files.labelled import LabelledColumn
from leastwise.data.files.table_file import ReadPlan, TableFile
from leastwise.data.sources.arrow import merged_levels
from leastwise.data.sources.columns import label_of
from leastwise.data.sources.source import LABEL_COLUMN, require_distinct
from leastwise.data.sources.stream import Batch, reading


class TypedFile(TableFile):
    """A subclass gives each column's type and the rows. This class fits them to the schema."""

    start = 0  # if this is one part of a split file, the number of rows before it

    @abstractmethod
    def _type(self, name: str) -> pl.DataType:
        """Return the Polars type of a column."""

    @abstractmethod
    def _frames(self, names: Sequence[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        """Yield frames of these columns, after any row labels, with the share read so far."""

    def coding(self, names: Sequence[str]) -> "TypedFile":
        """Return a reader that may give these columns of text as categories, if that is quicker."""
        return self

    def settled(self, schema: Schema) -> Schema:
        with reading(self.name):
            return {
                x: _after_type(form, self._type(self.own_name(x) or x))
                for x, form in schema.items()
            }

    def batches(self, plan: ReadPlan) -> Iterator[Batch]:
        own = {name: self.own_name(name) or name for name in plan.schema}
        first = self.start + 1
        plain = [own[x] for x, form in plan.schema.items() if _is_plain_text(form)]
        with reading(self.name):
            for frame, done in self.coding(plain)._frames(list(dict.fromkeys(own.values()))):
                place = partial(self._place, first)
                labels = {x: frame.get_column(x) for x in frame.columns[:1] if x == LABEL_COLUMN}
                columns = {
                    x: _conformed(frame.get_column(own[x]), plan.schema[x], place) for x in own
                }
                first += frame.height
                yield Batch(pl.DataFrame(labels | columns), place, done)

    def _place(self, first: int, row: int) -> str:
        return f"row {first + row} of {self.name}"


class LoadedFile(TypedFile):
    """This is a file that a library loads whole. A column is converted only if it is used.

    `column` converts the column of a given name, and `labels` are the labels of the rows.
    """

    def __init__(
        self,
        name: str,
        names: list[str],
        column: Callable[[str], LabelledColumn],
        labels: pl.Series | None = None,
        hidden: Sequence[str] = (),
    ) -> None:
        self.name, self.names, self.hidden = name, names, hidden
        self._column = cache(column)
        self._labels = {} if labels is None else {LABEL_COLUMN: labels}

    def _type(self, name: str) -> pl.DataType:
        require_distinct(self.names, [name], self.name)
        return self._column(name).values.dtype

    def value_labels(self, name: str) -> Mapping[Any, str]:
        return self._column(self.own_name(name) or name).labels

    def _frames(self, names: Sequence[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        yield pl.DataFrame(self._labels | {name: self._column(name).values for name in names}), 1.0


def _after_type(form: ColumnFormat, dtype: pl.DataType) -> ColumnFormat:
    """Return a column's format, as refined by the type that it has in one more file.

    Categories stay provisional, so that they gather the levels of all the files. They become plain
    text if the files disagree about their order, or if some file has no categories there.
    """
    if form.is_settled or dtype == pl.Null:
        return form
    if isinstance(form.declared, pl.Enum):
        lists = [x.categories.to_list() for x in (form.declared, dtype) if isinstance(x, pl.Enum)]
        levels = merged_levels(lists) if len(lists) == 2 else None
        dtype = pl.String() if levels is None else pl.Enum(levels)
    return replace(
        form, contents=_contents_of(dtype), declared=dtype, is_provisional=dtype == pl.Enum
    )


def _is_plain_text(form: ColumnFormat) -> bool:
    """Return whether a column is text in the files, and needs no change."""
    return form.declared == pl.String and form.options.missing is None and not form.as_text


def _conformed(column: pl.Series, form: ColumnFormat, place: Place) -> pl.Series:
    """Return the column with the user's missing values as null, and as text if the format says so.

    Raise `StrayCellError` if it holds another kind of value than it does in the earlier files.
    """
    if _is_plain_text(form) and isinstance(column.dtype, pl.Categorical):
        return column
    contents = _contents_of(column.dtype)
    if form.options.missing is not None and column.dtype.is_numeric():
        column = form.without_missing_codes(column)
    elif form.options.missing is not None and contents == "text":
        # The default words, such as NA, do not apply, since a typed file has true nulls.
        words = ["", *form.options.given_words]
        column = column.set(column.cast(pl.String).is_in(words).fill_null(False), None)
    if form.as_text or form.contents == "text":
        is_ready = column.dtype == form.dtype and not form.as_text
        return column if is_ready else as_labels(column).cast(form.dtype)
    if form.contents not in (None, contents) and column.count():
        raise form.stray(column.cast(pl.String), column.is_not_null(), place)
    return column


def as_labels(column: pl.Series) -> pl.Series:
    """Return a column as text, spelled as levels are: 4 and TRUE, where Polars has 4.0 and true."""
    if not (column.dtype.is_float() or column.dtype == pl.Boolean):
        return column.cast(pl.String)
    distinct = column.unique().drop_nulls().drop_nans()
    labels = pl.Series(list(map(label_of, distinct)), dtype=pl.String)
    return column.replace_strict(distinct, labels, default=None, return_dtype=pl.String)


def _contents_of(dtype: pl.DataType) -> Contents:
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "dates"
    if dtype.is_numeric() or dtype.is_temporal():
        return "numbers"
    return "truth values" if dtype == pl.Boolean else "text"
