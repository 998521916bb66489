"""What a column of a source holds, and reading its cells as that.

The first cells decide, and the decision holds for every block of every file. A later cell that
does not fit raises `StrayCellError`, which carries a better format with which to start again.
"""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import polars as pl

from leastwise import limits
from leastwise.errors import warn
from leastwise.files import dates, numbers
from leastwise.files.options import ReadOptions
from leastwise.files.sheet import HEAD_ROWS
from leastwise.sources.columns import number_label
from leastwise.sources.convert import categories_of
from leastwise.sources.source import StrayCellError
from leastwise.sources.spelling import looks_like_date, looks_numeric
from leastwise.sources.times import NO_ONE_ZONE

Contents: TypeAlias = Literal["numbers", "dates", "truth values", "text"]
Place: TypeAlias = Callable[[int], str]
Schema: TypeAlias = Mapping[str, "ColumnFormat"]

_TRUTH = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_TRUTH_LETTERS = {"T": True, "F": False}
_TYPES = {"numbers": pl.Float64(), "truth values": pl.Boolean(), "text": pl.String()}
_HARD_SPACE = "\u00a0"


@dataclass(frozen=True)
class ColumnFormat:
    name: str
    options: ReadOptions
    contents: Contents | None = None  # until some cell is not empty
    as_text: bool = False  # whatever its contents
    why_text: str | None = None
    declared: pl.DataType | None = None
    currency: str = ""
    date_formats: tuple[str, ...] = ()  # those that fit the cells seen so far
    zone: str | None = None

    @property
    def is_settled(self) -> bool:
        return self.contents is not None and len(self.date_formats) < 2

    @property
    def dtype(self) -> pl.DataType:
        if self.date_formats and not self.as_text:
            return self._dates(pl.Series([], dtype=pl.String), str).dtype
        return pl.String() if self.as_text else self.declared or _TYPES[self.contents or "numbers"]

    def after_type(self, dtype: pl.DataType) -> "ColumnFormat":
        if self.contents or dtype == pl.Null:
            return self
        return replace(self, contents=_contents_of(dtype), declared=dtype)

    def after_cells(self, cells: pl.Series) -> "ColumnFormat":
        if self.is_settled or not len(present := self._cleaned(cells).drop_nulls()):
            return self
        known = self if self.contents else self._decided(present.head(HEAD_ROWS))
        if known.is_settled:
            return known
        return replace(known, date_formats=dates.best_formats(present.unique(), known.date_formats))

    def may_parse_as_floats(self, notation: numbers.Notation) -> bool:
        """Which is quicker than going through text."""
        has_numeric_gap = any(map(looks_numeric, self.options.missing_words))
        is_plain = notation.takes_points_at_face_value and not has_numeric_gap
        return self.contents == "numbers" and is_plain and not self.as_text

    def conform(self, column: pl.Series, place: Place) -> pl.Series:
        """A column that already has a type."""
        fits = self.contents in (None, _contents_of(column.dtype)) or not column.count()
        if self.as_text or (self.contents == "text" and not fits):
            return column.cast(pl.String)
        if not fits:
            raise self._stray(column.cast(pl.String), column.is_not_null(), place)
        return column

    def coded(self, cells: pl.Series, categories: pl.Categorical) -> pl.Series | None:
        """The quick way with text: only its levels need a look. None if any needs cleaning."""
        coded = cells.cast(categories)
        levels, missing = categories_of(coded), self.options.missing_words
        is_clean = (x not in missing and x == x.strip() and _is_plain(x) for x in levels)
        return coded if len(levels) <= limits.MODEL_COLUMNS and all(is_clean) else None

    def read(self, cells: pl.Series, notation: numbers.Notation, place: Place) -> pl.Series:
        if cells.dtype == pl.Float64:
            notation.see_floats(cells, self.name, place)
            return cells
        cells = self._cleaned(cells)
        if self.contents == "numbers":
            values = notation.parse(cells, self.currency, self.name, place)
            if self.as_text:
                return _spelled_plainly(cells, values)
        elif self.as_text or self.contents == "text":
            return cells
        elif self.contents == "dates":
            values = self._dates(cells, place)
        elif self.contents == "truth values":
            words = _TRUTH | _TRUTH_LETTERS
            values = cells.replace_strict(words, default=None, return_dtype=pl.Boolean)
        else:
            return cells.cast(pl.Float64)
        if values.null_count() > cells.null_count():
            raise self._stray(cells, values.is_null() & cells.is_not_null(), place)
        return values

    def _decided(self, present: pl.Series) -> "ColumnFormat":
        cells, given = present.to_list(), self.options.date_format
        examples = list(filter(looks_like_date, cells))
        formats = dates.formats_for(max(examples, key=len)) if examples else []
        for candidates in ([given] if given else [], formats):
            best = dates.best_formats(present, candidates)
            if best and 2 * dates.parse_dates(present, best[0]).count() > len(cells):
                return replace(
                    self, contents="dates", date_formats=best, zone=dates.zone_of(present)
                )
        if 2 * sum(map(looks_numeric, cells)) > len(cells):
            if dates.look_like_serials(self.name, cells):
                warn(
                    f"Column '{self.name}' looks like a spreadsheet's day numbers, which count "
                    "from 1900, not from 1970 as dates do. They are used as they are."
                )
            return replace(self, contents="numbers", currency=numbers.currency_of(cells))
        is_truth = set(cells) <= _TRUTH.keys() or set(cells) == _TRUTH_LETTERS.keys()
        return replace(self, contents="truth values" if is_truth else "text")

    def _cleaned(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars().str.replace_all(_HARD_SPACE, " ", literal=True)
        if self.contents != "numbers":
            cells = cells.str.normalize("NFC")  # é as one character, or as e and an accent
        absent = cells.is_in(self.options.missing_words).fill_null(False)
        return cells.set(absent, None) if absent.any() else cells

    def _dates(self, cells: pl.Series, place: Place) -> pl.Series:
        formats = self.date_formats or ["%Y-%m-%d"]
        values, *others = (dates.parse_dates(cells, form) for form in formats)
        for form, other in zip(formats[1:], others, strict=True):
            if (differ := values != other).any():
                row = differ.arg_true()[0]
                message = (
                    f"In column '{self.name}', the date '{cells[row]}' on {place(row)} is "
                    f'ambiguous. Give date_format="{formats[0]}" if the day comes first, '
                    f'or "{form}" if the month does.'
                )
                raise StrayCellError(message, self.name)
        if not (self.zone and isinstance(values.dtype, pl.Datetime)):
            return values
        if self.zone != NO_ONE_ZONE and dates.zone_of(cells) not in (None, self.zone):
            message = f"In column '{self.name}', the offset from UTC changes."
            raise StrayCellError(message, self.name, replace(self, zone=NO_ONE_ZONE))
        return values.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)

    def _stray(self, cells: pl.Series, is_stray: pl.Series, place: Place) -> StrayCellError:
        """Text would serve `factor(x)`, but dates would sort wrongly as text."""
        row, contents = is_stray.arg_true()[0], str(self.contents)
        remedy = "Correct the cell, or if it marks a missing value, empty it."
        if self.date_formats:
            contents = f"dates like {dates.example(self.date_formats[0])}"
            remedy = "Correct the cell, or give date_format."
        found = f"{place(row)} holds '{cells[row][:60]}'"
        message = f"Column '{self.name}' holds {contents}, but {found}. {remedy}"
        better = None if self.contents == "dates" else replace(self, as_text=True, why_text=message)
        return StrayCellError(message, self.name, better)


def _is_plain(text: str) -> bool:
    return text.isascii() or (_HARD_SPACE not in text and unicodedata.is_normalized("NFC", text))


def _contents_of(dtype: pl.DataType) -> Contents:
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "dates"
    if dtype.is_numeric() or dtype.is_temporal():
        return "numbers"
    return "truth values" if dtype == pl.Boolean else "text"


def _spelled_plainly(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The cells as they stand, but `2,5` as `2.5`, so that only the true strays are not numbers."""
    is_plain = cells.cast(pl.Float64, strict=False).eq_missing(values)
    odd = values.set(is_plain, None)
    distinct = odd.drop_nulls().unique()
    labels = pl.Series([number_label(value) for value in distinct], dtype=pl.String)
    respelled = odd.replace_strict(distinct, labels, default=None, return_dtype=pl.String)
    return respelled.fill_null(cells)
