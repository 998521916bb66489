"""This module finds the reading option to suggest when a row does not belong to the table.

A value for `fill` or `lines` is tried before it is suggested, and is never suggested if it would
leave out most of the data.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from leastwise.data.files.blocks import PASSAGE_SIZE, Text
from leastwise.data.files.delimited_rows import MisplacedRowError
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.sources.spelling import is_value
from leastwise.support.errors import LeastwiseError, scan_with

_NEARBY_LINES = 8  # the lines, from the misplaced row on, that are tried as another table's header
_LINE_WITH_DIGIT = re.compile(r"(?m)^[^\n\d]*\d")


def with_remedy(
    error: MisplacedRowError,
    text: Text,
    options: ReadOptions,
    rows_read: Callable[[ReadOptions], int],
) -> LeastwiseError:
    """Return an error with the same message, and a line that says how to mend the problem.

    `rows_read` returns how many rows of data some options give, or 0 if they fail.
    """
    first, line, last = options.first_line, error.line, options.last_line

    def rows_on(lines: tuple[int, int | None]) -> int:
        is_empty = lines[1] is not None and lines[1] <= lines[0]
        return 0 if is_empty else rows_read(replace(options, skip=None, lines=lines))

    if error.is_short and rows_read(replace(options, fill=True)):
        remedy = (
            f"if such rows only leave out empty cells at their end, give {scan_with(fill=True)}"
        )
        return LeastwiseError(f"{error}\nCorrect it or, {remedy}.")
    half = _lines_with_digits(text, first, last) / 2
    above = first, line - 1
    if below := next((x for x in _spans_from(text, line, last) if rows_on(x) > half), None):
        remedy = f"if the table starts at {text.unit} {below[0]}, give {scan_with(lines=below)}"
    elif rows_on(above) >= max(half - 1, 1):  # a title or the header may have a digit too
        remedy = f"if the table ends above it, give {scan_with(lines=above)}"
    elif line <= first + 1:
        remedy = f"if the separator is another, give it, as in {scan_with(separator=';')}"
    else:
        remedy = "if there are several tables, give the first and last of one's lines as lines"
    return LeastwiseError(f"{error}\nCorrect it or, {remedy}.")


def _lines_with_digits(text: Text, first: int, last: int | None) -> int:
    """Estimate the number of rows of data, by counting the lines that have a digit."""
    count = sum(len(_LINE_WITH_DIGIT.findall(x)) for x, _ in text.passages(first, PASSAGE_SIZE))
    return count if last is None else min(count, last - first + 1)


def _spans_from(text: Text, line: int, last: int | None) -> Iterator[tuple[int, int | None]]:
    """Yield a value for `lines` that starts at each nearby line of mostly words, like a header."""
    passage, _ = next(text.passages(line, 2**12), ("", 1))
    for number, content in enumerate(passage.split("\n")[:_NEARBY_LINES], line):
        cells = re.split(r"[\s,;|]+", content.strip())
        if 2 * sum(map(is_value, cells)) < len(cells) and content.strip():
            yield number, last
