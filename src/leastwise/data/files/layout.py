"""This module finds where a table begins, below any titles, and what its columns are called."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.data.files.delimited_rows import MisplacedRowError, Row
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.shape import Shape
from leastwise.data.sources.source import LABEL_COLUMN
from leastwise.data.sources.spelling import is_value, looks_like_measurement
from leastwise.support.errors import LeastwiseError, listing, scan_with

# This many regular rows in succession show that the data has begun. Fewer do, if the file ends.
_RUN_ROWS = 3
_HAS_WORD_AND_NO_DIGIT = re.compile(r"\D*[^\W\d]{3}\D*")  # a word is three letters or more


@dataclass(frozen=True)
class Layout:
    """A layout is what the top of a file shows about its table."""

    shape: Shape
    header: Row | None
    start: int  # the first line that may hold data
    columns: list[tuple[str, int]]  # names and positions, without columns that are wholly empty
    width: int  # the number of cells that each row must have
    body: list[Row]  # the first rows of data
    units: list[Row]  # the rows of units or metadata under the header, which are skipped


def find_layout(head: Sequence[Row], options: ReadOptions, name: str, has_labels: bool) -> Layout:
    """Return the layout of the table in a file whose first non-empty rows are `head`.

    `name` is what messages call the file. `has_labels` says that the file looks like the output of
    R's write.table, so that a header with one name too few leaves out the column of row labels.
    """
    shape = Shape.of(head, options)
    first = next((row for row in head if _may_begin_table(row, shape)), head[0])
    header = _header(head, first, shape, options, has_labels)
    body_at = head.index(header) + 1 if header else head.index(first)
    # The last row is never taken for units, so that some data is left.
    units = _described_below(head[body_at:-1], shape) if header else []
    body_at += len(units)
    body = [row for row in shape.without_notes(head[body_at:]) if not row.is_comment]

    # If several of the supposed titles are rows of numbers, they are an earlier table.
    titles = head[: head.index(header or first)]
    figures = [x for x in titles if not x.is_comment and _is_mostly_values(x) and x.filled > 1]
    second = (header or first) if len(figures) > 1 else _second_header(body, shape)
    if second:
        raise MisplacedRowError(
            f"{name} holds more than one table. Another starts at line {second.line}.", second.line
        )
    if header and body:
        _require_no_doubtful_units(body[0], shape, name)

    names = _names(header, shape, has_labels) if header else [""] * shape.width
    used = [j for j, x in enumerate(names) if x or any(row[j] for row in body)] or [0]
    if header:
        # An unnamed column holds row labels if it comes first, and is otherwise named by position.
        columns = [(names[j] or (f"X{j + 1}" if j > used[0] else LABEL_COLUMN), j) for j in used]
    else:
        columns = [(f"V{j + 1}", j) for j in range(used[-1] + 1)]
    if (given := options.names) is not None:
        # The user's names may leave out the column of row labels.
        skipped = int(columns[0][0] == LABEL_COLUMN and len(given) < len(columns))
        if len(given) != (count := len(columns) - skipped):
            raise LeastwiseError(f"{name} has {count} columns, but names has {len(given)}.")
        columns[skipped:] = [(x, j) for x, (_, j) in zip(given, columns[skipped:], strict=True)]
    start = head[body_at - 1].last_line + 1 if header else first.line
    return Layout(shape, header, start, columns, len(names), body, units)


def _described_below(rows: Sequence[Row], shape: Shape) -> list[Row]:
    """Return the first of these rows under the header that hold units, questions or metadata.

    One or two such rows are units. More are a block of metadata, as statistical offices write, and
    the block may go on with rows that would otherwise pass for data.
    """
    units = list(itertools.takewhile(shape.holds_units, rows))
    if len(units) < _RUN_ROWS:
        return units

    def is_described(row: Row) -> bool:
        """Also accept a row such as `Observations, 120`, with a label where a value belongs."""
        has_label = 0 in shape.numeric and _HAS_WORD_AND_NO_DIGIT.fullmatch(row[0]) is not None
        return shape.holds_units(row) or (has_label and row[0] not in shape.missing)

    return list(itertools.takewhile(is_described, rows))


def _second_header(body: Sequence[Row], shape: Shape) -> Row | None:
    """Return the header of a second table among the rows of data, if there is one.

    Such a row has a different word in each numeric column, and a regular row below it. The first
    row is passed over, because no table ends before it.
    """
    if len(shape.numeric) < 2:
        return None
    for row, below in itertools.pairwise(body[1:]):
        words = shape.words(row) if row[shape.numeric[0]][:1].isalpha() else []
        are_names = len(set(words)) == len(shape.numeric) and shape.holds_units(row)
        if are_names and shape.is_regular(below):
            return row
    return None


def _require_no_doubtful_units(row: Row, shape: Shape, name: str) -> None:
    """Raise if the first row is like `5 kg, 3 m`, which could be either units or data."""
    words = shape.words(row)
    if len(words) == len(shape.numeric) > 1 and all(map(looks_like_measurement, words)):
        raise LeastwiseError(
            f"In {name}, the row under the header holds {listing(words, most=3)}. If those are "
            f"units, give {scan_with(missing=list(dict.fromkeys(words)))}. If they are data, "
            "leave only the numbers."
        )


def _is_mostly_values(row: Row) -> bool:
    return 2 * sum(map(is_value, row.cells)) > row.filled


def _may_begin_table(row: Row, shape: Shape) -> bool:
    is_full = len(row.cells) >= shape.width and shape.spans(row)
    return (_is_mostly_values(row) or is_full or shape.is_regular(row)) and not row.is_comment


def _header(
    head: Sequence[Row], first: Row, shape: Shape, options: ReadOptions, has_labels: bool
) -> Row | None:
    """Return the row that names the columns, or None if the table has no header.

    Unless the options decide, it is the most likely row above the first run of regular rows.
    `first` is the first row that could belong to the table.
    """
    if options.header is False:
        return None
    if options.skip is not None and not options.names:
        return head[0]
    if not shape.numeric:
        # In a table of text alone, the first row is data if each of its cells recurs below it.
        recur = all(sum(row[j] == first[j] for row in head) > 1 for j in range(shape.width))
        return None if recur and not options.header else first

    def has_numbers_for_names(row: Row) -> bool:
        return shape.has_numbers_for_names(row, head[head.index(row) + 1 :][:20])

    def is_data(row: Row) -> bool:
        return shape.is_regular(row) and shape.spans(row) and not has_numbers_for_names(row)

    def fits(row: Row) -> bool:
        """Return whether the row has a cell for each column, or one fewer, apart from a `#`."""
        return shape.width - 1 <= len(row.cells) - (row[0] == "#") <= shape.width

    def may_name(row: Row, following: Row) -> bool:
        """Return whether the row could be the header, given the next non-empty row."""
        is_directly_above = following.line == row.line + 1
        is_near = fits(row) or is_directly_above
        is_remark = row.is_comment and (following.is_comment or not fits(row))
        # R writes a table of one column as `"x"`, above rows such as `"1" 5.2`.
        lacks_label = len(row.cells) == 1 and shape.width == 2 and is_directly_above
        has_names = shape.words(row) or has_numbers_for_names(row) or (lacks_label and has_labels)
        return bool(has_names) and shape.spans(row) and is_near and not is_remark

    def likeness(row: Row) -> tuple[int, ...]:
        """Return a key that is greatest for the most likely header. Earlier items count most."""
        is_wordy = not shape.values(row)
        if not is_wordy and has_numbers_for_names(row):
            is_wordy = any(x.line == row.line + 1 for x in head)  # no empty line may follow it
        # A title such as `Sales by region, all years` splits into cells at its commas. It shows
        # itself by a space after the last comma, and by having more words than cells.
        is_prose = row.cells[-1][:1] == " " and len(" ".join(row.cells).split()) > row.filled
        # Distinct names are counted, since a row that groups the columns repeats its labels. The
        # first cell is skipped because it may be blank, above row labels. A row that leaves that
        # cell out altogether has had a real name skipped, and gets it back.
        named = len({"", *row.cells[1:]}) + (len(row.cells) < shape.width)
        return not row.is_comment, is_wordy, fits(row), named, not is_prose, len(row.cells)

    run_starts = (i for i in range(len(head)) if all(map(is_data, head[i : i + _RUN_ROWS])))
    top = head[: next(run_starts, len(head)) + 1]
    candidates = [row for row, below in itertools.pairwise(top) if may_name(row, below)]
    return max(candidates, key=likeness, default=first if options.header else None)


def _names(header: Row, shape: Shape, has_labels: bool) -> list[str]:
    """Return the name that the header gives to each position, which is "" where it gives none."""
    names = [unicodedata.normalize("NFC", x.strip()) for x in header.cells]
    # A header may be written as a comment, whose `#` is no part of any name.
    if names[0] == "#" and len(names) > shape.width:
        names = names[1:]
    names[0] = re.sub(r"^# +(?=\S+$)", "", names[0])
    # The first column holds row labels if R wrote the file, or if it counts the rows or is text.
    labels = [row[0] for row in shape.sample]
    numbers = [int(x) for x in labels if x.isdecimal()]
    are_counted = len(numbers) > 3 and numbers[-1] - numbers[0] == len(labels) - 1
    are_labels = has_labels or are_counted or 0 not in shape.numeric
    # Some row has a value beyond the last name. A `Row` gives "" for a place past its own end.
    has_more = any(row[len(names)] for row in shape.sample)
    is_one_short = has_more and len(names) == shape.width - 1
    if is_one_short and are_labels and len(set(labels)) == len(labels):
        names = [LABEL_COLUMN, *names]  # R's write.table gives the row labels no name
    while len(names) > shape.width and not names[-1]:
        names.pop()
    if (
        has_more
    ):  # the names stay too few, so that the reader reports the first row that is too long
        return names
    return names + [""] * (shape.width - len(names))  # the rows only end in empty cells
