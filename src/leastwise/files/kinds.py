"""What each column of a source holds, and reading its cells as that.

The first cells decide, and the decision holds for every block of every file. A later cell that
does not fit raises `StrayCellError`. The caller can then start again, with the column as text.
"""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import polars as pl

from leastwise import limits
from leastwise.errors import LeastwiseError, warn
from leastwise.files import dates, numbers
from leastwise.files.options import ReadOptions
from leastwise.files.sheet import HEAD_ROWS
from leastwise.sources.columns import number_label
from leastwise.sources.convert import categories_of, private_categories
from leastwise.sources.source import StrayCellError

Kind: TypeAlias = Literal["numbers", "dates", "truth values", "text"]
Place: TypeAlias = Callable[[int], str]

_TRUTH = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_TRUTH_LETTERS = {"T": True, "F": False}
_TYPES = {"numbers": pl.Float64(), "truth values": pl.Boolean(), "text": pl.String()}
_HARD_SPACE = "\u00a0"


class ColumnReader:
    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.kind: Kind | None = None  # until some cell is not empty
        self.as_text = False  # whatever its kind
        self._declared: pl.DataType | None = None
        self._currency = ""
        self._date_formats: list[str] = []  # those that fit the cells seen so far
        self._categories: pl.Categorical | None = private_categories()

    @property
    def is_settled(self) -> bool:
        return self.kind is not None and len(self._date_formats) < 2

    @property
    def dtype(self) -> pl.DataType:
        if self.as_text:
            return pl.String()
        if self._date_formats:
            return dates.parse_dates(pl.Series([], dtype=pl.String), self._date_formats[0]).dtype
        return self._declared or _TYPES[self.kind or "numbers"]

    def see_type(self, dtype: pl.DataType) -> None:
        if self.kind is None and dtype != pl.Null:
            self.kind, self._declared = _kind_of(dtype), dtype

    def see_cells(self, cells: pl.Series) -> None:
        if self.is_settled:
            return
        present = self._cleaned(cells).drop_nulls()
        if self.kind is None and len(present):
            self._decide(present.head(HEAD_ROWS))
        if len(self._date_formats) > 1:
            self._date_formats = dates.best_formats(present.unique(), self._date_formats)

    def may_parse_as_floats(self, notation: numbers.Notation) -> bool:
        """Which is quicker than going through text."""
        has_numeric_gap = any(map(numbers.looks_numeric, self.options.missing_words))
        is_plain = notation.takes_points_at_face_value and not has_numeric_gap
        return self.kind == "numbers" and is_plain and not self.as_text

    def conform(self, column: pl.Series, place: Place) -> pl.Series:
        """A column that already has a type."""
        if self.as_text:
            return column.cast(pl.String)
        if self.kind in (None, _kind_of(column.dtype)) or not column.count():
            return column
        if self.kind == "text":
            return column.cast(pl.String)
        raise self._stray(column.cast(pl.String), column.is_not_null(), place)

    def read(self, cells: pl.Series, notation: numbers.Notation, place: Place) -> pl.Series:
        if cells.dtype == pl.Float64:
            notation.see_floats(cells, self.name, place)
            return cells
        if self.kind == "text" and (coded := self._coded(cells)) is not None:
            return coded
        cells = self._cleaned(cells)
        if self.kind == "numbers":
            values = notation.parse(cells, self._currency, self.name, place)
            if self.as_text:
                return _spelled_plainly(cells, values)
        elif self.as_text or self.kind == "text":
            return cells
        elif self.kind == "dates":
            values = self._dates(cells, place)
        elif self.kind == "truth values":
            values = cells.replace_strict(
                _TRUTH | _TRUTH_LETTERS, default=None, return_dtype=pl.Boolean
            )
        else:
            return cells.cast(pl.Float64)
        if values.null_count() > cells.null_count():
            raise self._stray(cells, values.is_null() & cells.is_not_null(), place)
        return values

    def _decide(self, present: pl.Series) -> None:
        cells, given = present.to_list(), self.options.date_format
        examples = [cell for cell in cells if dates.looks_like_date(cell)]
        formats = dates.formats_for(max(examples, key=len)) if examples else []
        for candidates in ([given] if given else [], formats):
            best = dates.best_formats(present, candidates)
            if best and 2 * dates.parse_dates(present, best[0]).count() > len(cells):
                self.kind, self._date_formats = "dates", best
                return
        if 2 * (sum(map(numbers.looks_numeric, cells)) - len(examples)) > len(cells):
            self.kind, self._currency = "numbers", numbers.currency_of(cells)
            if dates.look_like_serials(self.name, cells):
                warn(
                    f"Column '{self.name}' looks like a spreadsheet's day numbers, which count "
                    "from 1900, not from 1970 as dates do. They are used as they are."
                )
        elif set(cells) <= _TRUTH.keys() or set(cells) == _TRUTH_LETTERS.keys():
            self.kind = "truth values"
        else:
            self.kind = "text"

    def _coded(self, cells: pl.Series) -> pl.Series | None:
        """The quick way with text: only its levels need a look. None if any needs cleaning."""
        if self._categories is None:
            return None
        coded = cells.cast(self._categories)
        levels, missing = categories_of(coded), self.options.missing_words
        if len(levels) > limits.MODEL_COLUMNS or any(
            level in missing or level != level.strip() or not _is_plain(level) for level in levels
        ):
            self._categories = None
            return None
        return coded

    def _cleaned(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars().str.replace_all(_HARD_SPACE, " ", literal=True)
        if self.kind != "numbers":
            cells = cells.str.normalize("NFC")  # é as one character, or as e and an accent
        absent = cells.is_in(self.options.missing_words).fill_null(False)
        return cells.set(absent, None) if absent.any() else cells

    def _dates(self, cells: pl.Series, place: Place) -> pl.Series:
        formats = self._date_formats or ["%Y-%m-%d"]
        values, *others = (dates.parse_dates(cells, form) for form in formats)
        for form, other in zip(formats[1:], others, strict=True):
            if (differ := values != other).any():
                row = differ.arg_true()[0]
                message = (
                    f"In column '{self.name}', the date '{cells[row]}' on {place(row)} is "
                    f'ambiguous. Give date_format="{formats[0]}" if the day comes first, '
                    f'or "{form}" if the month does.'
                )
                raise StrayCellError(message, self.name, is_unclear=True)
        return values

    def _stray(self, cells: pl.Series, is_stray: pl.Series, place: Place) -> LeastwiseError:
        row, kind = is_stray.arg_true()[0], str(self.kind)
        remedy = "Correct the cell, or if it marks a missing value, empty it."
        if self._date_formats:
            kind = f"dates like {dates.example(self._date_formats[0])}"
            remedy = "Correct the cell, or give date_format."
        message = f"Column '{self.name}' holds {kind}, but {place(row)} holds '{cells[row][:60]}'."
        return StrayCellError(f"{message} {remedy}", self.name, is_unclear=self.kind == "dates")


class Readers(dict[str, ColumnReader]):
    def __init__(self, options: ReadOptions) -> None:
        self.options = options

    def __missing__(self, name: str) -> ColumnReader:
        return self.setdefault(name, ColumnReader(name, self.options))

    def unsettled(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if not self[name].is_settled]


def _is_plain(text: str) -> bool:
    return text.isascii() or (_HARD_SPACE not in text and unicodedata.is_normalized("NFC", text))


def _kind_of(dtype: pl.DataType) -> Kind:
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
