"""This module decides what a column of a file holds: numbers, dates, truth values or text.

The first cells decide, and the decision holds for every block of every file. A later cell that
does not fit raises `StrayCellError`, which carries a better format with which to start again.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import polars as pl

from leastwise.data.files import dates, number_notation
from leastwise.data.files.delimited_rows import MisplacedRowError
from leastwise.data.files.read_options import MISSING_WORDS, ReadOptions
from leastwise.data.sources.source import StrayCellError
from leastwise.data.sources.spelling import MARK, is_mark, is_number, looks_numeric
from leastwise.support.errors import scan_with, warn

Contents: TypeAlias = Literal["numbers", "dates", "truth values", "text"]
Place: TypeAlias = Callable[[int], str]  # turns a row's offset into "line 12 of sales.csv"
Schema: TypeAlias = Mapping[str, "ColumnFormat"]

TRUTH = {x: x[0] in "Tt" for x in "TRUE True true T FALSE False false F".split()}
_DECIDING_CELLS = 300  # the number of non-missing cells from which the contents are decided
_WHOLE_NUMBER = re.compile(r"-?[1-9]\d{0,29}|0")
_TYPES = {"numbers": pl.Float64(), "truth values": pl.Boolean(), "text": pl.String()}


@dataclass(frozen=True)
class ColumnFormat:
    """A format says how to read one column. It starts undecided, and `after_cells` refines it."""

    name: str
    options: ReadOptions
    contents: Contents | None = None  # None until a cell that is not missing has been seen
    # A format is provisional if the cells so far are only marks such as *, or if it is a list of
    # categories to which later files may add.
    is_provisional: bool = False
    as_text: bool = False  # whether to read the column as text, whatever its contents
    as_codes: bool = False  # whether its numbers become levels, so that 1.1 and 1.10 must differ
    why_text: str | None = None  # the message about the cell that forced `as_text`
    declared: pl.DataType | None = None  # the type in a typed file, or Int128 for long integers
    unit: str = ""  # a currency sign, or %
    has_wholes: bool = False  # whether any of the first cells is a whole number
    # This is the meaning of the cell NA, which could be a code such as North America's. "quoted"
    # makes it a level if it is in quotes, and missing if not. "unclear" makes it an error.
    na_is: Literal["missing", "a level", "quoted", "unclear"] = "missing"
    date_formats: tuple[str, ...] = ()  # the strftime formats that fit the cells seen so far
    zone: str | None = None
    time_unit: Literal["us", "ns"] = "us"

    @property
    def is_settled(self) -> bool:
        """Return whether the format is decided, so that no more cells need to be examined."""
        return self.contents is not None and len(self.date_formats) < 2 and not self.is_provisional

    @property
    def dtype(self) -> pl.DataType:
        """Return the Polars type that the column has once it is read."""
        if self.date_formats and not self.as_text:
            kind = dates.parse_dates(pl.Series([], dtype=pl.String), self.date_formats[0]).dtype
            return pl.Datetime(self.time_unit, self.zone) if kind == pl.Datetime else kind
        if self.as_text:
            return pl.String()
        return self.declared or _TYPES[self.contents or "numbers"]

    def after_cells(self, cells: list[str], opening: str) -> "ColumnFormat":
        """Return the format as refined by some more cells of the column.

        `opening` is the raw text at the top of their file, which shows whether they are quoted.
        """
        missing = set(self.options.missing_words)
        present = [cell for cell in cells if cell not in missing]
        if self.is_settled or self.declared or not present:
            return self
        if self.date_formats:
            return replace(
                self, date_formats=dates.best_formats(pl.Series(present), self.date_formats)
            )
        if not (words := [x for x in present if not (is_mark(x) or x in MISSING_WORDS)]):
            return replace(self, contents="text", is_provisional=True)
        return replace(self, is_provisional=False)._decided(words, opening)

    def as_levels(self, known: Collection[str]) -> "ColumnFormat":
        """Return a format that reads new data as text. NA is a level only if it is in `known`."""
        if "NA" not in known:
            return replace(self, as_text=True, na_is="missing")
        return replace(self, as_text=True, na_is="quoted" if self.na_is == "quoted" else "a level")

    def cleaned(self, cells: pl.Series) -> pl.Series:
        """Return the cells without the spaces around them, and with null for the missing ones."""
        words = set(self.options.missing_words)
        raw = cells  # a quoted "NA" arrives with a space after it, which is about to be stripped
        cells = cells.str.strip_chars().str.replace_all("\u00a0", " ", literal=True)
        if self.contents in ("numbers", "dates", "truth values") and not self.is_provisional:
            absent = cells.is_in([*words, *MISSING_WORDS]) | cells.str.contains(f"^{MARK}$")
        else:
            cells = cells.str.normalize("NFC")  # é may be one character, or e and an accent
            absent = cells.is_in(list(words if self.na_is == "missing" else words - {"NA"}))
            absent |= (raw == "NA") & (self.na_is == "quoted")
        return cells.set(absent.fill_null(False), None) if absent.any() else cells

    def without_missing_codes(self, values: pl.Series) -> pl.Series:
        """Return the numbers with null for each missing code, so that -999 also matches -999.0."""
        words = (word.replace(",", ".") for word in self.options.missing_words)
        codes = [float(word) for word in words if is_number(word)]
        if not codes:
            return values
        return values.set(values.cast(pl.Float64).is_in(codes).fill_null(False), None)

    def stray(self, cells: pl.Series, is_stray: pl.Series, place: Place) -> StrayCellError:
        """Return the error for the first of the cells that `is_stray` marks.

        The error offers to read the column as text, which would suit `factor(x)`. It does not for
        dates, which would sort wrongly as text. A cell that repeats the column's name is taken for
        the header of a second table, and that error is raised at once.
        """
        row = is_stray.arg_true()[0]
        contents = str(self.contents)
        cell = cells[row][:60]
        remedy = (
            f"Correct the cell, or if it marks a missing value, give {scan_with(missing=cell)}."
        )
        if cell.casefold() == self.name.casefold():
            found = (
                f"Column '{self.name}' has its own name on {place(row)}, as a second table would."
            )
            raise MisplacedRowError(found, int(place(row).split()[1]))
        if self.date_formats:
            contents = f"dates like {dates.example(self.date_formats[0])}"
            remedy += " For another way of writing dates, give date_format."
        message = (
            f"Column '{self.name}' holds {contents}, but {place(row)} holds '{cell}'. {remedy}"
        )
        better = None if self.contents == "dates" else replace(self, as_text=True, why_text=message)
        return StrayCellError(message, self.name, better)

    def _decided(self, present: list[str], opening: str) -> "ColumnFormat":
        """Return the format that these cells suggest. None of them is missing.

        The column holds dates or numbers if most of the cells do, and truth values if all do.
        """
        cells = present[:_DECIDING_CELLS]
        if formats := dates.formats_of(cells, self.options.date_format):
            every = pl.Series(present)
            formats = dates.best_formats(every, formats)
            dated = replace(self, contents="dates", date_formats=formats, zone=dates.zone_of(every))
            has_nanoseconds = every.str.contains(r":\d\d\.\d{7}").any()
            return replace(dated, time_unit="ns") if has_nanoseconds else dated
        if 2 * sum(map(looks_numeric, cells)) > len(cells):
            if dates.look_like_serials(self.name, cells):
                warn(
                    f"Column '{self.name}' looks like a spreadsheet's day numbers, which count "
                    "from 1900, not from 1970 as dates do. They are used as they are."
                )
            wholes = any(x.lstrip("-").isdecimal() for x in cells)
            if all(map(_WHOLE_NUMBER.fullmatch, cells)) and max(map(len, cells)) > 15:
                # A float holds only 15 digits for certain, and longer integers are often ids.
                return replace(self, contents="numbers", declared=pl.Int128())
            return replace(
                self, contents="numbers", unit=number_notation.unit_of(cells), has_wholes=wholes
            )
        levels = set(cells)
        if levels <= TRUTH.keys() - {"T", "F"} or levels == {"T", "F"}:
            return replace(self, contents="truth values")
        is_na_settled = self.options.takes_all_as_data or "NA" in self.options.given_words
        # Among short codes in capitals, such as EU and APAC, NA could be one more code.
        if not is_na_settled and all(re.fullmatch("[A-Z]{2,5}", x) for x in levels):
            return replace(
                self, contents="text", na_is="quoted" if f'"{cells[0]}"' in opening else "unclear"
            )
        return replace(self, contents="text")
