"""What the regular rows of a table are like, and so which rows are not of it."""

import itertools
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from leastwise.files.options import MISSING_WORDS, ReadOptions
from leastwise.files.rows import Row
from leastwise.sources.spelling import is_mark, is_value, looks_like_bound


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
        """Such as years: they rise, and most are not written like the numbers below them."""
        names = {j: row[j] for j in self.numeric if re.fullmatch(r"\d+(\.\d+)?", row[j])}
        steps = [b - a for a, b in itertools.pairwise(map(Decimal, names.values()))]
        if len(below) < 2 or len(names) < self.values(row) or min(steps, default=1) <= 0:
            return False
        are_years = set(map(_look, names.values())) == {"year"}
        are_a_scale = len(steps) > len(set(steps)) == 1 or (steps and len(names) < row.filled)
        alike = sum(any(_look(x) == _look(other[j]) for other in below) for j, x in names.items())
        return bool(are_years or are_a_scale) and 4 * alike < len(names)

    def holds_units(self, row: Row) -> bool:
        """Or a survey's questions: words for all numbers, and no level, bound or error of data."""
        words, is_rule = self.words(row), all(set(x.strip()) <= set("-=") for x in row.cells)
        if self.width == 1 or self.values(row) or not (words or is_rule):
            return False
        text = [j for j in range(self.width) if j not in self.numeric and row[j]]
        has_level = any(row[j] == other[j] for j in text for other in self.sample if other != row)
        return not (has_level or any(looks_like_bound(x) or re.match("#[A-Z]", x) for x in words))

    def without_notes(self, rows: Sequence[Row]) -> list[Row]:
        """The last rows of a file, as far as they are of the table."""
        end = next((i + 1 for i in reversed(range(len(rows))) if self.is_regular(rows[i])), 0)
        for i, row in enumerate(rows[end:], end):
            has_gap = end > 0 and row.line > rows[end - 1].last_line + 1 + i - end
            end = end if self._is_note(row, has_gap) else i + 1
        return list(rows[:end])

    def _is_note(self, row: Row, has_gap: bool) -> bool:
        text = " ".join(row.cells).strip()
        words = len(re.findall(r"[^\W\d]{2,}", text))
        is_apart = has_gap or bool(words and re.match(r"[#*†©]|[^\d:]+:( |$)", text))
        if self.values(row) or not self.numeric:
            return row.is_comment or (is_apart and words > sum(map(is_value, row.cells)))
        is_alone = row.filled == 1 < self.width and (words > 2 or bool(self.words(row)))
        return is_apart or is_alone or (len(row.cells) != self.width and words > 1)


def _look(number: str) -> str:
    is_year = re.fullmatch(r"(18|19|20)\d\d", number)
    return "year" if is_year else re.sub(r"\d", "9", number.lstrip("-"))
