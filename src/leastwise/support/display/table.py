"""The one type of every tabular result."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastwise.support.arrays import Indices, Labels, Matrix
from leastwise.support.display.escape import as_latex, as_markdown
from leastwise.support.display.number_formats import format_numbers
from leastwise.support.display.prose import Printable, html_lines, wrapped
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.text_table import TextColumn, TextTable
from leastwise.support.errors import LeastwiseError, suggestion, visible
from leastwise.support.writing import as_csv

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Rows: TypeAlias = Sequence[str] | Labels | RowNames
Layout: TypeAlias = Callable[["Table"], TextTable]

PRINTED_IN_FULL = 1_000
PRINTED_AT_EACH_END = 10


class UnknownNameError(LeastwiseError, KeyError):
    """Also a `KeyError`, as callers of anything read by name expect."""

    __str__ = ValueError.__str__


def plain_layout(table: "Table", digits: int = 7) -> TextTable:
    """As R prints a data frame or a matrix: each column has its own number format."""
    columns = [
        TextColumn(table.heading(name), format_numbers(values.tolist(), digits))
        if values.dtype.kind == "f"
        else TextColumn(table.heading(name), [str(x) for x in values], values.dtype.kind == "O")
        for name, values in table.items()
    ]
    return TextTable(table.rows, columns)


class Table(Printable):
    """Named rows and columns.

    `table["col"]` is an array, `table["row", "col"]` one value, and `numpy.asarray(table)` the
    whole matrix. A slice or a mask of rows, or a list of columns, gives a smaller table.
    A table prints as R prints that result, and shows as HTML in a notebook.
    """

    def __init__(
        self,
        rows: Rows,
        columns: Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]],
        *,
        headings: Mapping[str, str] | None = None,
        layout: Layout = plain_layout,
        title: Sequence[str] = (),
        notes: Sequence[str] = (),
        remarks: Sequence[str] = (),
        keys: Mapping[str, ArrayLike] | None = None,
        inputs: Sequence[Path] = (),
    ) -> None:
        pairs = columns.items() if isinstance(columns, Mapping) else columns
        self._rows, self._remarks = rows, remarks  # a row with a remark prints with a dagger
        self._columns = [(name, _as_array(values)) for name, values in pairs]
        # What the row labels are made of. They do not print, but are columns of a frame.
        self._keys = {name: _as_array(values) for name, values in (keys or {}).items()}
        self._inputs = inputs  # the files that it was made from, which it must not replace
        self._headings = headings or {}
        self._layout = layout
        self.title = list(title)
        self.notes = list(notes)
        if isinstance(rows, RowNames) and rows.caution:
            self.notes.append(rows.caution)

    @classmethod
    def of_matrix(cls, rows: Rows, names: Sequence[str], matrix: Matrix, **options: Any) -> Self:
        return cls(rows, zip(names, matrix.T, strict=True), **options)

    @cached_property
    def rows(self) -> list[str]:
        """The row labels."""
        return list(map(str, self._rows.labels if isinstance(self._rows, RowNames) else self._rows))

    @property
    def columns(self) -> list[str]:
        """The column names."""
        return [name for name, _ in self._columns]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self._columns)

    def heading(self, column: str) -> str:
        """What R prints above a column."""
        return self._headings.get(column, column)

    def items(self) -> Iterator[tuple[str, NDArray[Any]]]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2:
            rows, columns = key
            if not isinstance(rows, slice | list | np.ndarray):
                return self._column(columns).item(self._position(str(rows)))
            part = self._with_rows(self._places(rows))
            return part[part.columns[columns] if isinstance(columns, slice) else columns]
        if isinstance(key, slice) or np.asarray(key).dtype == bool:
            return self._with_rows(self._places(key))
        if isinstance(key, list):
            chosen = [(name, self._column(name)) for name in key]
            return self._part(self._rows, chosen, plain_layout, self._remarks)
        return self._column(key).copy()

    def head(self, n: int = 6) -> "Table":
        """The first `n` rows or, if `n` is negative, all but the last ones."""
        return self._with_rows(self._places(slice(n)))

    def tail(self, n: int = 6) -> "Table":
        """The last `n` rows or, if `n` is negative, all but the first ones."""
        return self._with_rows(self._places(slice(n), from_end=True))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not self._columns:
            return np.empty(self.shape, dtype)
        return np.asarray(np.column_stack([values for _, values in self._columns]), dtype)

    def to_pandas(self) -> "pd.DataFrame":
        """A pandas frame indexed by the row labels or, for rows of the data, as the data is."""
        import pandas as pd

        names, columns = zip(*self._exported(), strict=True) if self._columns else ((), ())
        index = self._rows.for_pandas() if isinstance(self._rows, RowNames) else self.rows
        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(list(names), axis="columns")

    def to_polars(self) -> "pl.DataFrame":
        """A Polars frame, with the row labels in a first column, `row`."""
        import polars as pl

        series = {"row": pl.Series(self.rows, dtype=pl.String)}
        for name, values in self._exported():
            while name in series:
                name += "_"
            series[name] = pl.Series(values.tolist() if values.dtype.kind == "O" else values.copy())
        return pl.DataFrame(series)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write every digit, with the row labels in a first column. Or return the text."""
        text = as_csv(self.to_polars(), path, self._inputs)
        return text if path is None else None

    def to_markdown(self) -> str:
        """A Markdown pipe table, followed by any notes."""
        text = self._laid_out()
        return "\n\n".join([text.markdown(), *map(as_markdown, [*text.legend, *self.notes])])

    def to_latex(self, booktabs: bool = False) -> str:
        """A LaTeX `tabular`, and any notes. It needs no package, unless you ask for `booktabs`."""
        text = self._laid_out()
        notes = (rf"{{\footnotesize {as_latex(note)}}}" for note in [*text.legend, *self.notes])
        return "\n\n".join([text.latex(booktabs), *notes])

    def to_html(self) -> str:
        """An HTML table, with its title and notes."""
        return self._html(self._laid_out())

    def to_text(self) -> str:
        """The printed table with every row, however many there are."""
        return self._text(self._laid_out())

    def __str__(self) -> str:
        return self._text(*self._shown())

    def _text(self, text: TextTable, omission: Sequence[str] = ()) -> str:
        notes = map(wrapped, [*omission, *self.notes])
        return "\n".join([*map(visible, self.title), text.plain(), *notes])

    def _repr_html_(self) -> str:
        return self._html(*self._shown())

    def _html(self, text: TextTable, omission: Sequence[str] = ()) -> str:
        footer = html_lines([*text.legend, *omission, *self.notes], small=True)
        return f"<div>\n{html_lines(self.title)}{text.html()}\n{footer}</div>"

    def _shown(self) -> tuple[TextTable, list[str]]:
        if len(self) <= PRINTED_IN_FULL:
            return self._laid_out(), []
        ends = np.r_[:PRINTED_AT_EACH_END, len(self) - PRINTED_AT_EACH_END : len(self)]
        omission = f"(the first and last {PRINTED_AT_EACH_END} of {len(self):,} rows)"
        return self._with_rows(ends)._laid_out(), [omission]

    def _places(self, rows: Any, from_end: bool = False) -> Indices:
        """For a slice, a mask, or a list of labels."""
        if not isinstance(rows, slice) and np.asarray(rows).dtype != bool:
            return np.array([self._position(str(row)) for row in rows], np.intp)
        order = slice(None, None, -1 if from_end else 1)
        try:
            return np.asarray(np.arange(len(self))[order][rows][order])
        except (TypeError, IndexError, ValueError):
            raise LeastwiseError(
                f"Choose rows by whole numbers, or by true or false for all {len(self):,}."
            ) from None

    def _with_rows(self, places: Indices) -> "Table":
        rows = (
            self._rows[places]
            if isinstance(self._rows, RowNames)
            else [self.rows[i] for i in places]
        )
        columns = [(name, values[places]) for name, values in self._columns]
        remarks = [self._remarks[i] for i in places if self._remarks]
        part = self._part(rows, columns, self._layout, remarks)
        part._keys = {name: values[places] for name, values in self._keys.items()}
        return part

    def _part(self, rows: Rows, columns: Any, layout: Layout, remarks: Sequence[str]) -> "Table":
        part = Table(rows, columns, headings=self._headings, layout=layout, remarks=remarks)
        part.title, part.notes, part._keys = list(self.title), list(self.notes), self._keys
        part._inputs = self._inputs
        return part

    def _laid_out(self) -> TextTable:
        text = self._layout(self)
        marked = [
            x + " †" * bool(remark) for x, remark in zip(self.rows, self._remarks, strict=False)
        ]
        return replace(text, row_labels=marked) if any(self._remarks) else text

    def _exported(self) -> list[tuple[str, NDArray[Any]]]:
        """A frame has no notes, so any remarks go in a last column."""
        keys = [(name + "_" * (name in self.columns), x) for name, x in self._keys.items()]
        return (
            keys + self._columns + [("note", np.array(self._remarks, object))] * any(self._remarks)
        )

    def _column(self, key: object) -> NDArray[Any]:
        for name, values in [*self._columns, *self._keys.items()]:
            if isinstance(key, str) and key in (name, self.heading(name)):
                return values
        raise UnknownNameError(
            f"The table has no column {key!r}. {suggestion(str(key), self.columns)}"
        )

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label: position for position, label in reversed(list(enumerate(self.rows)))}

    def _position(self, row: str) -> int:
        if row not in self._positions:
            raise UnknownNameError(
                f"The table has no row '{row}'. {suggestion(row, self.rows[:2000])}"
            )
        return self._positions[row]


def _as_array(values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    return array.astype(object) if array.dtype.kind == "U" else array
