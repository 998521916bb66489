"""The one type of every tabular result."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastwise.support.arrays import Indices, Labels, Matrix
from leastwise.support.caching import cached_property
from leastwise.support.display.escape import as_latex, as_markdown
from leastwise.support.display.number_formats import format_numbers
from leastwise.support.display.prose import NotAMethod, Printable, html_lines, wrapped
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.sorting import rounded_layout, sorted_order
from leastwise.support.display.text_table import TextColumn, TextTable
from leastwise.support.errors import (
    LeastwiseError,
    as_names,
    require_count,
    require_switch,
    suggestion,
    visible,
)
from leastwise.support.writing import as_csv

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Rows: TypeAlias = Sequence[str] | Labels | RowNames
Layout: TypeAlias = Callable[["Table"], TextTable]

# A table with more rows than PRINTED_IN_FULL prints only its first and last few.
PRINTED_IN_FULL = 1_000
PRINTED_AT_EACH_END = 10


class UnknownNameError(LeastwiseError, KeyError):
    """The error for a name that a result does not have. Like a dict's error, it is a `KeyError`."""

    __str__ = ValueError.__str__  # KeyError would put the message in quotes


def plain_layout(table: "Table", digits: int = 7) -> TextTable:
    """Lay out a table as R prints a data frame, with a number format for each column."""
    columns = []
    for name, values in table.items():
        heading = table.heading(name)
        if values.dtype.kind == "f":
            columns.append(TextColumn(heading, format_numbers(values.tolist(), digits)))
        else:
            is_text = values.dtype.kind == "O"
            columns.append(TextColumn(heading, [str(x) for x in values], flush_left=is_text))
    return TextTable(table.rows, columns)


class Table(Printable, NotAMethod):
    """A table of results, with named rows and columns.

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
        """Make a table from its row labels and its columns.

        Args:
            rows: The label of each row.
            columns: The values of each column, by name. Given as pairs, names may repeat.
            headings: What to print above a column, where that is not its name.
            layout: The function that turns the values into text.
            title: Lines to print above the table.
            notes: Paragraphs to print below the table.
            remarks: A caveat for each row, or "". A row that has one prints with a dagger.
            keys: The values from which the row labels are made, such as each row's group. They do
                not print, but become columns of an exported frame.
            inputs: The files that the table was made from, which `to_csv` must not replace.
        """
        pairs = columns.items() if isinstance(columns, Mapping) else columns
        self._rows = rows
        self._remarks = remarks
        self._columns = [(name, _as_array(values)) for name, values in pairs]
        self._keys = {name: _as_array(values) for name, values in (keys or {}).items()}
        self._inputs = inputs
        self._headings = headings or {}
        self._layout = layout
        self._facts: Mapping[str, Any] = {}  # what `compare` shows of the model behind the table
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
        """Return the heading printed above a column, such as `Std. Error` for `std_error`."""
        return self._headings.get(column, column)

    def items(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Iterate over the columns, as pairs of a name and an array."""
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
        """Return the first `n` rows or, if `n` is negative, all but the last −`n`."""
        return self._with_rows(self._places(slice(n)))

    def tail(self, n: int = 6) -> "Table":
        """Return the last `n` rows or, if `n` is negative, all but the first −`n`."""
        return self._with_rows(self._places(slice(n), from_end=True))

    def sort(self, column: str | Sequence[str], descending: bool = False) -> "Table":
        """Return the table with its rows in the order of one or several columns, and NaN last."""
        require_switch("descending", descending)
        columns = list(map(self._column, as_names("column", column)))
        if not columns:
            raise LeastwiseError("Name one or more columns to sort by.")
        return self._with_rows(sorted_order(columns, descending))

    def round(self, digits: int = 0) -> "Table":
        """Return the table with its numbers rounded to `digits` decimals, and printing so."""
        require_count("digits", digits)
        columns = [(k, x.round(digits) if x.dtype.kind == "f" else x) for k, x in self._columns]
        layout = partial(rounded_layout, digits=digits)
        return self._part(self._rows, columns, layout, self._remarks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not self._columns:
            return np.empty(self.shape, dtype)
        return np.asarray(np.column_stack([values for _, values in self._columns]), dtype)

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table as a pandas frame, indexed by the row labels.

        If the table's rows are rows of the data, the frame has the data's own index.
        """
        import pandas as pd

        exported = self._exported_columns()
        index = self._rows.for_pandas() if isinstance(self._rows, RowNames) else self.rows
        # The columns are numbered first and named afterwards, because names may repeat.
        frame = pd.DataFrame({j: values for j, (_, values) in enumerate(exported)}, index)
        return frame.set_axis([name for name, _ in exported], axis="columns")

    def to_polars(self) -> "pl.DataFrame":
        """Return the table as a Polars frame, with the row labels in a first column named `row`."""
        import polars as pl

        series = {"row": pl.Series(self.rows, dtype=pl.String)}
        for name, values in self._exported_columns():
            while name in series:
                name += "_"
            series[name] = pl.Series(values.tolist() if values.dtype.kind == "O" else values.copy())
        return pl.DataFrame(series)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the table to `path` as CSV or, without a path, return the CSV text.

        Numbers keep every digit, and the row labels are in the first column.
        """
        text = as_csv(self.to_polars(), path, self._inputs)
        return text if path is None else None

    def to_markdown(self) -> str:
        """Return the table as a Markdown pipe table, followed by any notes."""
        text = self._laid_out()
        return "\n\n".join([text.markdown(), *map(as_markdown, [*text.legend, *self.notes])])

    def to_latex(self, booktabs: bool = False) -> str:
        """Return the table as a LaTeX `tabular`, followed by any notes.

        The result needs no LaTeX package, unless `booktabs` asks for that package's rules.
        """
        text = self._laid_out()
        notes = (rf"{{\footnotesize {as_latex(note)}}}" for note in [*text.legend, *self.notes])
        return "\n\n".join([text.latex(booktabs), *notes])

    def to_html(self) -> str:
        """Return the table as HTML, with its title and notes."""
        return self._html(self._laid_out())

    def to_text(self) -> str:
        """Return the table as it prints, but with every row, however many there are."""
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
        """Return the text to print, and a note of any rows omitted from a long table."""
        if len(self) <= PRINTED_IN_FULL:
            return self._laid_out(), []
        ends = np.r_[:PRINTED_AT_EACH_END, len(self) - PRINTED_AT_EACH_END : len(self)]
        omission = f"(the first and last {PRINTED_AT_EACH_END} of {len(self):,} rows)"
        return self._with_rows(ends)._laid_out(), [omission]

    def _places(self, rows: Any, from_end: bool = False) -> Indices:
        """Return the positions of the rows chosen by a slice, a mask or a list of labels.

        With `from_end`, a slice counts backwards from the last row.
        """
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
        """Return a table of the rows at these positions."""
        rows: Rows
        if isinstance(self._rows, RowNames):
            rows = self._rows[places]
        else:
            rows = [self.rows[i] for i in places]
        columns = [(name, values[places]) for name, values in self._columns]
        remarks = [self._remarks[i] for i in places] if self._remarks else []
        part = self._part(rows, columns, self._layout, remarks)
        part._keys = {name: values[places] for name, values in self._keys.items()}
        return part

    def _part(self, rows: Rows, columns: Any, layout: Layout, remarks: Sequence[str]) -> "Table":
        """Return a table of these rows and columns, with this one's title, notes and keys."""
        part = Table(rows, columns, headings=self._headings, layout=layout, remarks=remarks)
        part.title = list(self.title)
        part.notes = list(self.notes)
        part._keys = self._keys
        part._inputs = self._inputs
        part._facts = self._facts
        return part

    def _laid_out(self) -> TextTable:
        """Return the table's cells as text, with a dagger on each row that has a remark."""
        text = self._layout(self)
        if not any(self._remarks):
            return text
        labels = [
            f"{label} †" if remark else label
            for label, remark in zip(self.rows, self._remarks, strict=False)
        ]
        return replace(text, row_labels=labels)

    def _exported_columns(self) -> list[tuple[str, NDArray[Any]]]:
        """Return the columns of an exported frame: the keys, the table's own, and any remarks.

        A frame cannot show daggers or notes, so the remarks go in a last column named `note`.
        """
        exported = [
            (f"{name}_" if name in self.columns else name, values)
            for name, values in self._keys.items()
        ]
        exported += self._columns
        if any(self._remarks):
            exported.append(("note", np.array(self._remarks, object)))
        return exported

    def _column(self, key: object) -> NDArray[Any]:
        """Return a column or a key column, found by its name or by its printed heading."""
        for name, values in [*self._columns, *self._keys.items()]:
            if isinstance(key, str) and key in (name, self.heading(name)):
                return values
        raise UnknownNameError(
            f"The table has no column {key!r}. {suggestion(str(key), self.columns)}"
        )

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The position of each row label. A label that is repeated finds its first row."""
        return {label: position for position, label in reversed(list(enumerate(self.rows)))}

    def _position(self, row: str) -> int:
        if row not in self._positions:
            raise UnknownNameError(
                f"The table has no row '{row}'. {suggestion(row, self.rows[:2000])}"
            )
        return self._positions[row]


def _as_array(values: ArrayLike) -> NDArray[Any]:
    """Return the values as an array, with any text held as Python strings."""
    array = np.asarray(values)
    return array.astype(object) if array.dtype.kind == "U" else array
