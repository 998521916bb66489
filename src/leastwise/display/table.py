"""The one type of every tabular result."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastwise.arrays import Labels, Matrix
from leastwise.display.escape import as_latex, as_markdown
from leastwise.display.numbers import format_numbers
from leastwise.display.prose import Printable, html_lines, wrapped
from leastwise.display.text_table import TextColumn, TextTable
from leastwise.errors import LeastwiseError, suggestion, visible

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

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
    whole matrix. A table prints as R prints that result, and shows as HTML in a notebook.
    """

    def __init__(
        self,
        rows: Sequence[str] | Labels,
        columns: Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]],
        *,
        headings: Mapping[str, str] | None = None,
        layout: Layout = plain_layout,
        title: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        pairs = columns.items() if isinstance(columns, Mapping) else columns
        self._labels = rows
        self._columns = [(name, _as_array(values)) for name, values in pairs]
        self._headings = headings or {}
        self._layout = layout
        self.title = list(title)
        self.notes = list(notes)

    @classmethod
    def of_matrix(
        cls, rows: Sequence[str] | Labels, names: Sequence[str], matrix: Matrix, **options: Any
    ) -> Self:
        return cls(rows, zip(names, matrix.T, strict=True), **options)

    @cached_property
    def rows(self) -> list[str]:
        """The row labels."""
        return [str(label) for label in self._labels]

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
        return len(self._labels)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __getitem__(self, key: str | tuple[str | int, str]) -> Any:
        if isinstance(key, tuple) and len(key) == 2:
            row, column = key
            return self._column(column).item(self._position(str(row)))
        return self._column(key).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not self._columns:
            return np.empty(self.shape, dtype)
        return np.asarray(np.column_stack([values for _, values in self._columns]), dtype)

    def to_pandas(self) -> "pd.DataFrame":
        """A pandas frame, with the row labels as its index."""
        import pandas as pd

        frame = pd.DataFrame(
            dict(enumerate(values for _, values in self._columns)), index=self.rows
        )
        return frame.set_axis(self.columns, axis="columns")

    def to_polars(self) -> "pl.DataFrame":
        """A Polars frame, with the row labels in a first column, `row`."""
        import polars as pl

        series = {"row": pl.Series(self.rows, dtype=pl.String)}
        for name, values in self._columns:
            while name in series:
                name += "_"
            series[name] = pl.Series(values.tolist() if values.dtype.kind == "O" else values.copy())
        return pl.DataFrame(series)

    def to_markdown(self) -> str:
        """A Markdown pipe table, followed by any notes."""
        text = self._layout(self)
        return "\n\n".join([text.markdown(), *map(as_markdown, [*text.legend, *self.notes])])

    def to_latex(self) -> str:
        """A LaTeX `tabular` that needs no package, followed by any notes."""
        text = self._layout(self)
        notes = (rf"{{\footnotesize {as_latex(note)}}}" for note in [*text.legend, *self.notes])
        return "\n\n".join([text.latex(), *notes])

    def to_html(self) -> str:
        """An HTML table, with its title and notes."""
        return self._html(self._layout(self))

    def to_text(self) -> str:
        """The printed table with every row, however many there are."""
        return self._text(self._layout(self))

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
            return self._layout(self), []
        ends = [*range(PRINTED_AT_EACH_END), *range(len(self) - PRINTED_AT_EACH_END, len(self))]
        short = copy(self)
        short._labels = short.rows = [str(self._labels[row]) for row in ends]
        short._columns = [(name, values[ends]) for name, values in self._columns]
        return self._layout(short), [
            f"(the first and last {PRINTED_AT_EACH_END} of {len(self):,} rows)"
        ]

    def _column(self, key: object) -> NDArray[Any]:
        for name, values in self._columns:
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
