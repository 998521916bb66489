"""This module describes the regular rows of a table, and so tells them from headers and notes.

Here a *value* is a number or a date, and a *numeric* column is one that mostly holds values.
"""

import itertools
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.data.files.delimited_rows import Row
from leastwise.data.files.read_options import MISSING_WORDS, ReadOptions
from leastwise.data.sources.spelling import (
    is_mark,
    is_value,
    looks_like_bound,
    looks_like_date,
    looks_like_measurement,
)

_SAMPLE_ROWS = 20
# Under its header, the RDB format gives each column's width and type, as in 5s, 10d or 14n.
_FIELD_WIDTH = re.compile(r"\d*[sdn]")
_SCALE = re.compile(r"(1?[ ,.']?000)+(s\b|'s| ?[^\W\d])|1/")  # a unit such as 1000 t or 1/s


@dataclass(frozen=True)
class Shape:
    """A shape says how many cells a typical row of data has, and which of them hold values."""

    sample: list[Row]  # some typical rows, all of this width
    width: int
    numeric: list[int]  # the positions of the columns of numbers and dates
    missing: frozenset[str]  # the words that mean a missing value

    @classmethod
    def of(cls, head: Sequence[Row], options: ReadOptions) -> "Shape":
        """Learn the shape from `head`, the first rows of a file.

        The last of those rows are used, since they are the least likely to be titles. Rows with a
        value are preferred, if at least a quarter of the rows have one.
        """
        plain = [row for row in head if not row.is_comment] or head
        valued = [row for row in plain if any(map(is_value, row.cells))]
        sample = (valued if 4 * len(valued) >= len(plain) else plain)[-_SAMPLE_ROWS:]
        width = statistics.mode(len(row.cells) for row in reversed(sample))
        sample = [row for row in sample if len(row.cells) == width]
        missing = frozenset([*MISSING_WORDS, *options.missing_words])

        def is_numeric(j: int) -> bool:
            cells = [x for row in sample if (x := row[j]) not in missing and not is_mark(x)]
            return 2 * sum(map(is_value, cells)) > len(cells)

        return cls(sample, width, list(filter(is_numeric, range(width))), missing)

    def values(self, row: Row) -> int:
        """Return the number of numeric columns in which the row has a value."""
        return sum(is_value(row[j]) for j in self.numeric)

    def words(self, row: Row) -> list[str]:
        """Return the row's words in numeric columns, apart from signs of a missing value."""
        cells = (row[j] for j in self.numeric)
        return [x for x in cells if not (x in self.missing or is_value(x) or is_mark(x))]

    def spans(self, row: Row) -> bool:
        """Return whether the row fills over half as many cells as a typical row, unlike a title."""
        # A header may give no name to a column of row labels, and is not penalised for that.
        lacks_label = not row[0] or len(row.cells) == self.width - 1
        return 2 * (row.filled + lacks_label) > statistics.median(x.filled for x in self.sample)

    def is_regular(self, row: Row) -> bool:
        """Return whether the row has the table's width, and values but no words where expected."""
        fits = len(row.cells) == self.width and not row.is_comment
        return fits and not self.words(row) and bool(self.values(row) or not self.numeric)

    def has_numbers_for_names(self, row: Row, below: Sequence[Row]) -> bool:
        """Return whether the row's values look like column names, given the rows `below` it.

        They must be distinct and of one kind. Years or dates are names if under half of the cells
        below are of that kind. Whole numbers are names only if they rise like a scale, as
        wavelengths do, and under a fifth of the cells below are whole.
        """
        names = {j: row[j] for j in self.numeric if is_value(row[j])}
        kinds = set(map(_kind, names.values()))
        if len(below) < 2 or len(kinds) != 1 or len(set(names.values())) < len(names):
            return False
        alike = statistics.mean(_kind(other[j]) in kinds for other in below for j in names)
        if kinds != {"whole"}:
            return kinds != {"fraction"} and alike < 0.5
        steps = [b - a for a, b in itertools.pairwise(map(int, names.values()))]
        is_scale = len(steps) > len(set(steps)) or len(names) < row.filled
        return is_scale and min(steps, default=0) > 0 and alike < 0.2

    def holds_units(self, row: Row) -> bool:
        """Return whether a row under the header describes the columns, and is not data.

        It may hold units, a survey's questions, or a rule of dashes. It must have no value in any
        numeric column, and no sign of being data: a level that other rows have, a lone stray word,
        amounts such as `5 kg`, a bound such as `<5`, or an error such as `#DIV/0!`.
        """
        words = self.words(row)
        is_rule = all(set(x.strip()) <= set("-=") for x in row.cells)
        if self.width == 1 or self.values(row) or not (words or is_rule):
            return False
        text = [j for j in range(self.width) if j not in self.numeric and row[j]]
        has_level = any(self._recurs(row, j) for j in text)
        if all(_FIELD_WIDTH.fullmatch(x.strip()) for x in row.cells):
            return True
        amounts = [x for x in words if looks_like_measurement(x) and not _SCALE.match(x)]
        is_stray = (text and len(words) == 1) or len(amounts) == len(words)
        is_fault = any(looks_like_bound(x) or re.match("#[A-Z]", x) for x in words)
        return is_rule or not (has_level or is_stray or is_fault)

    def without_notes(self, rows: Sequence[Row]) -> list[Row]:
        """Return these last rows of a file, without any notes that follow the table."""
        regular = (i for i in reversed(range(len(rows))) if self.is_regular(rows[i]))
        end = next((i + 1 for i in regular if not self._is_dateline(rows[i])), 0)
        # An irregular row past the last regular one stays in the table, unless it reads as a note.
        for i, row in enumerate(rows[end:], end):
            has_gap = end > 0 and row.line > rows[end - 1].last_line + 1 + i - end
            if not self._is_note(row, has_gap):
                end = i + 1
        return list(rows[:end])

    def _recurs(self, row: Row, j: int) -> bool:
        """Return whether another sampled row has this row's text in column `j`, digits aside."""
        outlines = {re.sub(r"\d+", "0", other[j]) for other in self.sample if other != row}
        return re.sub(r"\d+", "0", row[j]) in outlines

    def _is_dateline(self, row: Row) -> bool:
        """Return whether a row is like `Last updated,2024`, under a column with no other year."""
        kinds = {_kind(other[-1]) for other in self.sample if other != row}
        return self.width == 2 and _kind(row[-1]) in {"year", "date"} - kinds

    def _is_note(self, row: Row, has_gap: bool) -> bool:
        """Return whether a row at the end of a file is a note, such as a source or a footnote.

        `has_gap` says that an empty line lies between the table and this row.
        """
        text = " ".join(row.cells).strip()
        words = len(re.findall(r"[^\W\d]{2,}", text))
        # A note is set apart by a gap, by a footnote's symbol, or by a start such as "Source: ".
        is_apart = has_gap or bool(words and re.match(r"[#*†©]|[^\d:]+:( |$)", text))
        is_ragged = len(row.cells) != self.width
        if not (has_gap or is_ragged or row.is_comment or 0 in self.numeric):
            # A row that fits the table is data, whatever its label, if it has several values or a
            # familiar label. A space after a separator suggests a sentence with commas.
            has_numbers = self.values(row) > 1 and not any(x[:1] == " " for x in row.cells)
            if has_numbers or (self.numeric and row[0] and self._recurs(row, 0)):
                return False
        if self.values(row) or not self.numeric:
            is_prose = words > sum(map(is_value, row.cells)) and (is_ragged or not is_value(row[0]))
            return row.is_comment or (is_apart and is_prose)
        is_sentence = (words > 2 and not text.istitle()) or bool(self.words(row))
        is_lone_cell = row.filled == 1 and self.width > 1
        return is_apart or (is_lone_cell and is_sentence) or (is_ragged and words > 1)


def _kind(value: str) -> str:
    """Return "year", "date" or "whole" for such a value, and "fraction" for any other text."""
    if re.fullmatch(r"(18|19|20)\d\d", value):
        return "year"
    if looks_like_date(value):
        return "date"
    return "whole" if value.isdecimal() else "fraction"
