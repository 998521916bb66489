"""From a column's cells to numbers, dates, truth values or text.

The top of the file decides what a column is, so that every block of it reads alike. A column of
numbers with a stray cell comes out as text, and the model that uses it names the cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from leastwise import limits
from leastwise.data.columns import number_label
from leastwise.data.convert import categories_of, private_categories
from leastwise.data.files import dates, numbers
from leastwise.data.files.options import ReadOptions
from leastwise.errors import LeastwiseError, warn

_TRUTH = {
    word: value
    for value in (True, False)
    for word in (str(value), str(value).upper(), str(value).lower())
}
_TRUTH_LETTERS = {"T": True, "F": False}
_HARD_SPACE = "\u00a0"


class UnclearColumnError(LeastwiseError):
    """`read` leaves such a column as text, since no model may ever use it."""

    column: str


@dataclass
class Dialect:
    """What holds for a whole file."""

    options: ReadOptions
    separator: str | None
    mark: str | None  # the decimal mark, once some cell has proved it

    @property
    def reads_plain_numbers(self) -> bool:
        """Whether `1.037` can be taken at face value, and no missing-value word is a number."""
        has_point = self.mark == "." or (self.mark is None and self.separator != ";")
        return has_point and not any(map(numbers.looks_numeric, self.options.missing_words))


class ColumnReader:
    def __init__(self, name: str, head: Sequence[str], dialect: Dialect) -> None:
        self.name, self.dialect = name, dialect
        self._date_format: str | None = None
        self._categories: pl.Categorical | None = private_categories()
        self._decide(
            [cell for cell in map(str.strip, head) if cell not in dialect.options.missing_words]
        )

    def _decide(self, cells: Sequence[str]) -> None:
        def most(test: Callable[[str], bool]) -> bool:
            return 2 * sum(map(test, cells)) > len(cells)

        self._currency = numbers.currency_of(cells)
        given = self.dialect.options.date_format
        self.kind: str | None
        if not cells:
            self.kind = None
        elif given and 2 * dates.parse_dates(pl.Series(cells), given).count() > len(cells):
            self.kind, self._date_format = "dates", given
        elif most(dates.looks_like_date):
            self.kind = "dates"
        elif most(numbers.looks_numeric):
            self.kind = "numbers"
            if dates.look_like_serials(self.name, cells):
                warn(
                    f"Column '{self.name}' looks like a spreadsheet's day numbers, "
                    "which count from 1900, not from 1970 as dates do. They are used as they are."
                )
        elif set(cells) <= _TRUTH.keys() or set(cells) == _TRUTH_LETTERS.keys():
            self.kind = "truth"
        else:
            self.kind = "text"

    @property
    def dtype(self) -> pl.DataType | None:
        """None while the cells seen so far do not settle it."""
        if self.kind == "dates":
            return (
                dates.parse_dates(pl.Series([], dtype=pl.String), self._date_format).dtype
                if self._date_format
                else None
            )
        return {"numbers": pl.Float64(), "truth": pl.Boolean(), "text": pl.String()}.get(
            self.kind or ""
        )

    @property
    def is_plain_numbers(self) -> bool:
        """Whether a parser may try the cells as floats, which is quicker than text."""
        return self.kind == "numbers" and self.dialect.reads_plain_numbers

    def read(self, cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
        if cells.dtype == pl.Float64:
            return cells
        if self.kind == "text" and self._categories:  # then only the levels need a look
            coded = cells.cast(self._categories)
            levels, missing = categories_of(coded), self.dialect.options.missing_words
            if len(levels) <= limits.MODEL_COLUMNS and all(
                x == x.strip().replace(_HARD_SPACE, " ") and x not in missing for x in levels
            ):
                return coded
            self._categories = None
        cells = cells.str.strip_chars().str.replace_all(_HARD_SPACE, " ", literal=True)
        absent = cells.is_in(self.dialect.options.missing_words).fill_null(False)
        if absent.any():
            cells = cells.set(absent, None)
        if self.kind is None:
            self._decide(cells.drop_nulls().head(300).to_list())
        match self.kind:
            case None:
                return cells.cast(pl.Float64)
            case "numbers":
                return self._numbers(cells, place)
            case "dates":
                return self._dates(cells, place)
            case "truth":
                truth = cells.replace_strict(
                    _TRUTH | _TRUTH_LETTERS, default=None, return_dtype=pl.Boolean
                )
                return truth if truth.null_count() == cells.null_count() else cells
        return cells

    def _numbers(self, cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
        dialect = self.dialect
        if dialect.mark is None:
            marked = cells.filter(cells.str.contains("[.,]"))
            unclear = marked.str.contains(numbers.AMBIGUOUS)
            dialect.mark = numbers.decimal_mark(marked.filter(~unclear).head(300))
            if dialect.mark is None:
                self._refuse_ambiguous(cells, place)
        values = numbers.Spelling(dialect.mark or ".", self._currency).parse(cells)
        if values.null_count() == cells.null_count():
            return values
        if (clashes := values.is_null() & cells.cast(pl.Float64, strict=False).is_not_null()).any():
            row = clashes.arg_true()[0]
            raise self._unclear(
                f"In column '{self.name}', {place(row)} holds '{cells[row]}', "
                "but the file's decimal mark is a comma."
            )
        # Spell the numbers as they would be spelled as levels, had there been no stray cell.
        distinct = values.drop_nulls().unique()
        labels = pl.Series([number_label(value) for value in distinct], dtype=pl.String)
        return values.replace_strict(
            distinct, labels, default=None, return_dtype=pl.String
        ).fill_null(cells)

    def _refuse_ambiguous(self, cells: pl.Series, place: Callable[[int], str]) -> None:
        doubtful = cells.str.contains(numbers.AMBIGUOUS)
        if self.dialect.separator != ";":
            doubtful &= cells.str.contains(",", literal=True)
        if doubtful.any():
            row = doubtful.arg_true()[0]
            cell = cells[row]
            raise LeastwiseError(
                f"In column '{self.name}', '{cell}' on {place(row)} is ambiguous: it could mean "
                f"{cell.replace(',', '').replace('.', '')} or {cell.replace(',', '.')}. "
                'Give the decimal mark, as in leastwise.read(path, decimal=",") or --decimal.'
            )

    def _dates(self, cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
        if self._date_format is None:
            present = cells.drop_nulls().unique(maintain_order=True)
            examples = [cell for cell in present.head(300) if dates.looks_like_date(cell)]
            if not examples:
                return cells.cast(pl.Date, strict=False) if present.is_empty() else cells
            forms = dates.best_formats(present, dates.formats_for(max(examples, key=len)))
            if 2 * dates.parse_dates(present, forms[0]).count() <= len(present):
                self.kind = "text"  # codes that only resemble dates
                return cells
            if len(forms) > 1:
                row = (
                    dates.parse_dates(cells, forms[0]) != dates.parse_dates(cells, forms[1])
                ).arg_max() or 0
                raise self._unclear(
                    f"In column '{self.name}', the date '{cells[row]}' on {place(row)} is "
                    "ambiguous. "
                    f'Give date_format="{forms[0]}" if the day comes first, '
                    f'or "{forms[1]}" if the month does.'
                )
            self._date_format = forms[0]
        values = dates.parse_dates(cells, self._date_format)
        if (strays := values.is_null() & cells.is_not_null()).any():
            row = strays.arg_true()[0]
            raise self._unclear(
                f"Column '{self.name}' holds dates like {dates.example(self._date_format)}, but "
                f"{place(row)} holds '{cells[row][:60]}'. Correct the cell, or give date_format."
            )
        return values

    def _unclear(self, message: str) -> UnclearColumnError:
        error = UnclearColumnError(message)
        error.column = self.name
        return error
