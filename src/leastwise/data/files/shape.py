"""What the regular rows of a table are like, and so which rows are not of it."""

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

_FIELD_WIDTH = re.compile(r"\d*[sdn]")  # of text, a date or a number, in the RDB format
_SCALE = re.compile(r"(1?[ ,.']?000)+(s\b|'s| ?[^\W\d])|1/")  # a unit such as 1000 t or 1/s


@dataclass(frozen=True)
class Shape:
    sample: list[Row]
    width: int
    numeric: list[int]  # the positions of numbers and dates
    missing: frozenset[str]

    @classmethod
    def of(cls, head: Sequence[Row], options: ReadOptions) -> "Shape":
        plain = [row for row in head if not row.is_comment] or head
        valued = [row for row in plain if any(map(is_value, row.cells))]
        sample = (valued if 4 * len(valued) >= len(plain) else plain)[-20:]
        width = statistics.mode(len(row.cells) for row in reversed(sample))
        sample = [row for row in sample if len(row.cells) == width]
        missing = frozenset([*MISSING_WORDS, *options.missing_words])

        def is_numeric(j: int) -> bool:
            cells = [x for row in sample if (x := row[j]) not in missing and not is_mark(x)]
            return 2 * sum(map(is_value, cells)) > len(cells)

        return cls(sample, width, list(filter(is_numeric, range(width))), missing)

    def values(self, row: Row) -> int:
        return sum(is_value(row[j]) for j in self.numeric)

    def words(self, row: Row) -> list[str]:
        """Those that stand where numbers belong."""
        cells = (row[j] for j in self.numeric)
        return [x for x in cells if not (x in self.missing or is_value(x) or is_mark(x))]

    def spans(self, row: Row) -> bool:
        lacks_label = not row[0] or len(row.cells) == self.width - 1  # as a header may
        return 2 * (row.filled + lacks_label) > statistics.median(x.filled for x in self.sample)

    def is_regular(self, row: Row) -> bool:
        fits = len(row.cells) == self.width and not row.is_comment
        return fits and not self.words(row) and bool(self.values(row) or not self.numeric)

    def has_numbers_for_names(self, row: Row, below: Sequence[Row]) -> bool:
        """Years or dates above other numbers, or a scale of whole numbers above fractions."""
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
        """Or a survey's questions: words for all numbers, and no level, bound or error of data."""
        words, is_rule = self.words(row), all(set(x.strip()) <= set("-=") for x in row.cells)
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
        """The last rows of a file, as far as they are of the table."""
        regular = (i for i in reversed(range(len(rows))) if self.is_regular(rows[i]))
        end = next((i + 1 for i in regular if not self._is_dateline(rows[i])), 0)
        for i, row in enumerate(rows[end:], end):
            has_gap = end > 0 and row.line > rows[end - 1].last_line + 1 + i - end
            end = end if self._is_note(row, has_gap) else i + 1
        return list(rows[:end])

    def _recurs(self, row: Row, j: int) -> bool:
        """Whether other rows have this text, or the like of it with other digits."""
        outlines = {re.sub(r"\d+", "0", other[j]) for other in self.sample if other != row}
        return re.sub(r"\d+", "0", row[j]) in outlines

    def _is_dateline(self, row: Row) -> bool:
        """Such as `Last updated,2024`, below a column that holds no other year."""
        kinds = {_kind(other[-1]) for other in self.sample if other != row}
        return self.width == 2 and _kind(row[-1]) in {"year", "date"} - kinds

    def _is_note(self, row: Row, has_gap: bool) -> bool:
        text = " ".join(row.cells).strip()
        words = len(re.findall(r"[^\W\d]{2,}", text))
        is_apart = has_gap or bool(words and re.match(r"[#*†©]|[^\d:]+:( |$)", text))
        is_ragged = len(row.cells) != self.width
        if not (has_gap or is_ragged or row.is_comment or 0 in self.numeric):
            has_numbers = self.values(row) > 1 and not any(x[:1] == " " for x in row.cells)
            if has_numbers or (self.numeric and row[0] and self._recurs(row, 0)):
                return False
        if self.values(row) or not self.numeric:
            is_prose = words > sum(map(is_value, row.cells)) and (is_ragged or not is_value(row[0]))
            return row.is_comment or (is_apart and is_prose)
        is_sentence = (words > 2 and not text.istitle()) or bool(self.words(row))
        return (
            is_apart or (row.filled == 1 < self.width and is_sentence) or (is_ragged and words > 1)
        )


def _kind(value: str) -> str:
    if re.fullmatch(r"(18|19|20)\d\d", value):
        return "year"
    return "date" if looks_like_date(value) else "whole" if value.isdecimal() else "fraction"
