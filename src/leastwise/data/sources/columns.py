"""A formula can use four kinds of column: numbers, `Logical`, `Times` and `Factor`.

Numbers need no class of their own. They are an array of floats, with NaN for a missing value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from leastwise.data.sources.long_numbers import LARGEST_EXACT_INTEGER, identities, whole_number
from leastwise.data.sources.times import Times
from leastwise.support.arrays import Indices, Mask, Selector, Vector
from leastwise.support.display.number_formats import format_number

SortKey: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Logical:
    """A logical column holds truth values as floats, so that NaN can mark a missing one."""

    values: Vector  # 1, 0 or NaN

    def __getitem__(self, rows: Selector) -> "Logical":
        return Logical(self.values[rows])


@dataclass(frozen=True, eq=False)
class Factor:
    """A factor is a column of categories, as one chunk sees them.

    A chunk knows only its own levels, so it cannot number them for the whole data. It gives each
    level a sort key instead, and sorting the keys of all chunks gives the final order.
    """

    codes: Indices  # positions in `levels`, or -1 if missing
    levels: Sequence[str]
    keys: Sequence[SortKey] | None = None  # one for each level; None means alphabetical order
    is_text: bool = False  # a column of text that nobody has declared a factor
    ordered: bool = False
    keeps_unused: bool = False  # declared levels hold their positions even with no rows

    @classmethod
    def declared(cls, codes: Indices, levels: Sequence[str]) -> "Factor":
        """Return a factor whose levels have the given order, and are kept even if unused."""
        return cls(codes, levels, [(place,) for place in range(len(levels))], keeps_unused=True)

    @classmethod
    def of_numbers(cls, values: Vector, label: Callable[[float], str] | None = None) -> "Factor":
        """Return a factor with a level for each distinct number, in increasing order.

        `label` turns a number into the name of its level, and defaults to `label_of`.
        """
        exact = identities(values)
        distinct = np.unique(exact[~np.isnan(values)])
        codes = np.where(np.isnan(values), -1, distinct.searchsorted(exact))
        numbers = distinct.tolist()
        if distinct.itemsize < 8:  # a float32 reads as it was typed: 0.2, not 0.200000002980232
            numbers = np.where(distinct % 1, distinct.astype(str).astype(float), numbers).tolist()
        # A number too long for a float is held as a complex pair: its float and what rounding lost.
        keys = [(x.real, x.imag) if isinstance(x, complex) else (x,) for x in numbers]
        return cls(codes, list(map(label or label_of, numbers)), keys)

    def __getitem__(self, rows: Selector) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def mapped(self, per_level: Sequence[float] | Vector) -> Vector:
        """Return for each row the number given for its level, or NaN if the row is missing."""
        return np.append(np.asarray(per_level, float), np.nan)[self.codes]

    def codes_among(self, levels: Sequence[str]) -> Indices:
        """Return the position of each row's level in `levels`, or -1 if it is not among them."""
        positions = {level: position for position, level in enumerate(levels)}
        return np.array([*(positions.get(level, -1) for level in self.levels), -1])[self.codes]


Column: TypeAlias = Vector | Logical | Times | Factor


# "float64" occurs only in models saved in format version 1, which widens all numbers to that type.
ColumnKind: TypeAlias = Literal[
    "numbers", "float64", "truth", "days", "seconds", "span", "text", "categories"
]


def kind_of(column: Column) -> ColumnKind:
    match column:
        case Factor():
            return "text" if column.is_text else "categories"
        case Times():
            return "span" if column.is_span else column.unit
    return "truth" if isinstance(column, Logical) else "numbers"


def empty_column(kind: ColumnKind, zone: str | None) -> Column:
    """Return a column of no rows, of the given kind. `zone` matters only for dates and instants."""
    nothing = np.empty(0)
    match kind:
        case "text" | "categories":
            return Factor(np.empty(0, np.intp), [], is_text=kind == "text")
        case "days" | "seconds":
            return Times(nothing, kind, zone)
        case "span":
            return Times(nothing, "seconds", is_span=True)
    return Logical(nothing) if kind == "truth" else nothing


def only_used_levels(column: Column) -> Column:
    """Return a factor without the levels that no row has, or any other column unchanged."""
    if not isinstance(column, Factor):
        return column
    used = np.unique(column.codes[column.codes >= 0])
    return replace(
        column,
        codes=np.where(column.codes < 0, -1, used.searchsorted(column.codes)),
        levels=[column.levels[code] for code in used],
        keys=column.keys and [column.keys[code] for code in used],
    )


def is_missing(column: Column) -> Mask:
    if isinstance(column, Factor):
        return column.codes < 0
    return np.isnan(numbers_in(column))


def numbers_in(column: Column) -> Vector:
    """Return the column's values as floats. A factor holds no numbers, and gives all NaN."""
    if isinstance(column, Factor):
        return np.full(len(column.codes), np.nan)
    return column.astype(float, copy=False) if isinstance(column, np.ndarray) else column.values


def label_of(value: object) -> str:
    """Return the text that names a value as the level of a factor, such as `TRUE` or `2.5`."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, Times):
        return value.label(float(value))
    if isinstance(value, complex):  # a long integer, held as its float and what rounding lost
        return str(whole_number(value))
    return number_label(value) if isinstance(value, float) else str(value)


def number_label(value: float) -> str:
    """Return a whole number with no decimal point, and any other to 15 digits, as R does."""
    if value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER:
        return str(int(value))
    return format_number(value, 15)
