"""This module reads a text in blocks of rows, and keeps only the rows that belong to its table."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leastwise.data.files.delimited_rows import (
    MisplacedRowError,
    Row,
    Rows,
    UnclosedQuoteError,
    split_rows,
)
from leastwise.data.files.layout import Layout
from leastwise.data.files.read_options import ReadOptions
from leastwise.support import limits
from leastwise.support.arrays import Indices
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, plural, warn

PASSAGE_SIZE = 2**20  # the characters split at once, few enough to stay in the processor's cache
BLOCK_PASSAGES = 16  # the passages parsed together, since each call of the parser has a fixed cost
_HEAD_SIZE = 2**15  # the size of a passage while looking for the top of the table
_MOST_NOTES = 300  # the most rows examined for titles in one passage, or for notes at the end
# The search for the top of the table stops after this many rows, without and with comments.
_HEAD_ROWS = 60
_HEAD_ROWS_WITH_COMMENTS = 10_000


class Text(Protocol):
    """A text is anything that yields whole lines: a `TextFile` or a `Worksheet`."""

    name: str
    unit: str  # what messages call one of its lines: "line" or "row"

    def passages(self, first_line: int, size: int) -> Iterator[tuple[str, float]]:
        """Yield about `size` characters at a time, in whole lines, with the share read so far."""


@dataclass(frozen=True)
class Block:
    """A block holds the rows of several passages, to be parsed in one call."""

    parts: Sequence[Rows]
    done: float  # the share of the text read
    ending: list[Row] | None = None  # the table's last rows, if it ends here

    @cached_property
    def lines(self) -> Indices:
        return np.concatenate([rows.lines for rows in self.parts])


@dataclass(frozen=True)
class Blocks:
    """This cuts a text into rows at a given separator."""

    text: Text
    separator: str
    options: ReadOptions

    def head(self) -> list[Row]:
        """Return the first rows that are not empty: enough to get past any titles and comments."""
        head: list[Row] = []
        for rows, _ in self._rows_from(self.options.first_line, _HEAD_SIZE):
            is_filled = ~rows.are_empty()
            is_filled &= (is_filled & (rows.initials != ord("#"))).cumsum() <= _MOST_NOTES
            head += rows[is_filled].listed()
            uncommented = sum(not row.is_comment for row in head)
            if uncommented > _HEAD_ROWS or len(head) > _HEAD_ROWS_WITH_COMMENTS:
                break
        if not head:
            where = " from that line on" if self.options.first_line > 1 else ""
            raise LeastwiseError(f"{self.text.name} is empty{where}.")
        width = max((len(row.cells) for row in head if not row.is_comment), default=0)
        return [row.padded(width) for row in head] if self.options.fill else head

    def of_table(self, layout: Layout, keeps_empty_rows: bool = False) -> Iterator[Block]:
        """Yield the table's rows of data, without comments, final notes or empty rows.

        A row with the wrong number of cells is an error. With `keeps_empty_rows`, an empty row
        inside the table stays if it has all its cells.
        """
        parts, ending = [], None
        for rows, done in self._rows_from(layout.start, PASSAGE_SIZE):
            is_empty = rows.are_empty()
            is_kept = ~is_empty | (keeps_empty_rows & (rows.widths >= layout.width))
            if done == 1:
                # The last rows are searched for notes cell by cell, so a wide table has fewer.
                count = min(20 + 20_000 // layout.width, _MOST_NOTES)
                last = rows[~is_empty & ((~is_empty)[::-1].cumsum()[::-1] <= count)].listed()
                if self.options.fill:
                    last = [row.padded(layout.width) for row in last]
                ending = layout.shape.without_notes(last)
                # In a table of one column, a line of `""` is a missing value, even at the end.
                is_blank_cell = is_empty & (rows.initials == ord('"')) & (layout.width == 1)
                is_kept &= (rows.lines <= (ending[-1].line if ending else 0)) | is_blank_cell
            is_ragged = rows.widths != layout.width
            if self.options.fill:
                is_ragged = rows.widths > layout.width
            is_odd = is_kept & ~is_empty & (is_ragged | (rows.initials == ord("#")))
            if is_odd.any():
                is_kept[is_odd] = [self._is_data(row, layout) for row in rows[is_odd].listed()]
            parts.append(rows[is_kept])
            if done == 1 or len(parts) == BLOCK_PASSAGES:
                yield Block(parts, done, ending)
                parts = []

    def place(self, line: int) -> str:
        return f"{self.text.unit} {line} of {self.text.name}"

    def _rows_from(self, line: int, size: int) -> Iterator[tuple[Rows, float]]:
        """Yield the rows of each passage from `line` on, with the share of the text read so far.

        There is at least one passage, and only the last has a share of 1. The text's last two
        passages are joined, so that any notes at the end arrive together.
        """
        passages = self.text.passages(line, size)
        last = self.options.last_line
        rest = ""  # the start of a row whose quoted cell runs on into the next passage
        ahead = list(itertools.islice(passages, 2)) or [("", 1.0)]
        try:
            while ahead:
                ahead.extend(itertools.islice(passages, 1))
                passage, done = ahead.pop(0)
                passage = rest + passage
                if len(ahead) == 1:
                    passage += ahead.pop()[0]
                if last and line + passage.count("\n") > last:
                    wanted = passage.split("\n")[: max(last - line + 1, 0)]
                    passage, ahead = "".join(x + "\n" for x in wanted), []
                rows, rest, following = split_rows(passage, self.separator, line)
                if rest and (len(rest) > limits.ROW_CHARACTERS or not ahead):
                    raise UnclosedQuoteError(following)
                if rows.widths.max(initial=0) > limits.FILE_COLUMNS:
                    most = plural(limits.FILE_COLUMNS, "column")
                    raise LeastwiseError(f"{self.text.name} is past the limit of {most}.")
                line = following
                yield rows, min(done, 0.99) if ahead else 1
        except UnclosedQuoteError as error:
            (line,) = error.args
            message = f"A quotation mark on {self.place(line)} is not closed."
            raise MisplacedRowError(message, int(line)) from None

    def _is_data(self, row: Row, layout: Layout) -> bool:
        """Return whether a row that is ragged or starts with `#` is data, and not a comment.

        Raise if it is neither. Extra cells at the end of a row are allowed if they are empty.
        """
        if self.options.fill:
            row = row.padded(layout.width)
        count = len(row.cells)
        beyond = row.cells[layout.columns[-1][1] + 1 :]
        is_ragged = count < layout.width or (count > layout.width and any(map(str.strip, beyond)))
        if row.is_comment and not is_ragged and layout.shape.values(row) > 1:
            warn(f"The row at {self.place(row.line)} starts with #, and is left out as a comment.")
        if row.is_comment or (
            is_ragged and row.cells[0][:1] == "#" and not layout.shape.values(row)
        ):
            return False
        if is_ragged:
            found = f"The row at {self.place(row.line)} has {plural(count, 'cell')}"
            text = self.separator.join(row.cells)[:80]
            is_short = count < layout.width and not layout.shape.words(row)
            message = f"{found}, but the table has {layout.width}: {text}".strip()
            raise MisplacedRowError(message, row.line, is_short)
        return True
