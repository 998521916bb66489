"""Finding the header among the first rows, below any title."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from leastwise.errors import LeastwiseError
from leastwise.files.options import ReadOptions
from leastwise.files.sheet import Row, Sheet
from leastwise.sources.source import LABEL_COLUMN
from leastwise.sources.spelling import looks_numeric

_MOST_TITLE_ROWS = 50


@dataclass(frozen=True)
class Header:
    line: int
    width: int
    columns: list[tuple[str, int]]  # names and positions, without columns that are wholly empty
    body: list[Row]  # the first rows below it


def find_header(sheet: Sheet, options: ReadOptions) -> Header:
    rows = sheet.head()
    if not rows:
        raise LeastwiseError(
            f"{sheet.name} is empty" + (" below the skipped lines." if options.skip else ".")
        )
    at = 0 if options.skip is not None else _header_position(rows, sheet, options.missing_words)
    header, body = rows[at], rows[at + 1 :]
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in header.cells]
    if options.skip is None and all(looks_numeric(name) for name in names if name):
        raise LeastwiseError(
            f"{sheet.name} needs a header of column names, "
            f"but {sheet.place(header.line)} holds only "
            f"numbers. If those are the names, give skip={header.line - 1}."
        )
    if body and _lacks_label_heading(names, body, sheet):
        names.insert(0, LABEL_COLUMN)
    while len(names) > 1 and not names[-1] and not any(_cell(row, len(names) - 1) for row in body):
        if body and min(len(row.cells) for row in body) >= len(names):
            break
        names.pop()
    present = [j for j, name in enumerate(names) if name or any(_cell(row, j) for row in body)]
    columns = [(names[j] or (LABEL_COLUMN if j == present[0] else f"X{j + 1}"), j) for j in present]
    return Header(header.line, len(names), columns, body)


def _header_position(rows: Sequence[Row], sheet: Sheet, missing: Sequence[str]) -> int:
    """The first row that spans the table, unless it reads as a title and a row of words follows."""
    lower = rows[len(rows) // 2 :][-30:]
    width = Counter(len(row.cells) for row in reversed(lower)).most_common(1)[0][0]
    used = [j for j in range(width) if any(_cell(row, j) for row in lower)]

    def numbers_less_words(cells: Iterable[str]) -> int:
        return sum(
            1 if looks_numeric(cell) else -1 for cell in cells if cell and cell not in missing
        )

    numeric = [j for j in used if numbers_less_words(_cell(row, j) for row in lower) > 0]

    def is_wordy(row: Row) -> bool:
        cells = [_cell(row, j) for j in numeric]
        has_letters = any(map(str.isalpha, "".join(cells)))
        return (
            has_letters
            and numbers_less_words(cells) < 0
            and not any(cell in missing for cell in cells if cell)
        )

    def spans(row: Row) -> bool:  # the column of row labels may have no heading
        heads_labels = not _cell(row, used[0]) or sheet.quotes_first_cell(row.line)
        return row.filled + heads_labels > len(used) / 2

    top = rows[:_MOST_TITLE_ROWS]
    best = next((i for i, row in enumerate(top) if spans(row)), 0)
    for i, row in enumerate(top[best + 1 :], best + 1):
        if spans(row) and not is_wordy(row):
            break
        if spans(row) and _reads_as_title(top[best], row, sheet):
            best = i
    return best


def _reads_as_title(row: Row, following: Row, sheet: Sheet) -> bool:
    """As opposed to a header with a row of units under it."""
    if row.cells[0].startswith("#") or sheet.separator == " ":
        return True
    if row.filled < following.filled or len(row.cells) != len(following.cells):
        return True
    # It has the table's very shape, so it must read as prose, and what follows as names.
    first, *rest = (cell.strip() for cell in row.cells)
    has_more = first.count(" ") > 1 or any(" " in cell or looks_numeric(cell) for cell in rest)
    is_prose = " " in first and has_more
    if following.line > row.line + 1:
        return is_prose or any(map(looks_numeric, rest))
    are_names = not any(" " in cell.strip() or "(" in cell for cell in following.cells)
    return is_prose and are_names and sheet.separator == ","


def _lacks_label_heading(names: Sequence[str], body: Sequence[Row], sheet: Sheet) -> bool:
    """R's `write.table` gives the column of row names no heading at all."""
    labels = [row.cells[0] for row in body]
    are_numbered = len(labels) > 3 and labels == [str(i + 1) for i in range(len(labels))]
    return (
        all(len(row.cells) == len(names) + 1 for row in body[:5])
        and any(row.cells[-1].strip() for row in body)
        and len(set(labels)) == len(labels)
        and (
            are_numbered or sheet.separator in (" ", "\t") or sheet.quotes_first_cell(body[0].line)
        )
    )


def _cell(row: Row, position: int) -> str:
    return row.cells[position].strip() if position < len(row.cells) else ""
