"""A text as blocks of rows, and of these the ones that belong to its table."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from leastwise.support.errors import LeastwiseError, plural, warn

PASSAGE_SIZE = 2**19  # which the processor's cache holds
BLOCK_PASSAGES = 32  # each call of the parser has a cost
_HEAD_SIZE = 2**15
_MOST_NOTES = 300


class Text(Protocol):
    name: str
    unit: str  # what its lines are called

    def passages(self, first_line: int, size: int) -> Iterator[tuple[str, float]]: ...


@dataclass(frozen=True)
class Block:
    parts: Sequence[Rows]
    done: float  # the share of the text read
    ending: list[Row] | None = None  # the table's last rows, if it ends here

    @cached_property
    def lines(self) -> Indices:
        return np.concatenate([rows.lines for rows in self.parts])


@dataclass(frozen=True)
class Blocks:
    text: Text
    separator: str
    options: ReadOptions

    def head(self) -> list[Row]:
        """The first rows that are not empty: enough to pass any titles and comments."""
        head: list[Row] = []
        for rows, _ in self._from(self.options.first_line, _HEAD_SIZE):
            is_filled = ~rows.are_empty()
            is_filled &= (is_filled & (rows.initials != ord("#"))).cumsum() <= _MOST_NOTES
            head += rows[is_filled].listed()
            if sum(not row.is_comment for row in head) > 60 or len(head) > 10_000:
                break
        if not head:
            where = " from that line on" * (self.options.first_line > 1)
            raise LeastwiseError(f"{self.text.name} is empty{where}.")
        width = max((len(row.cells) for row in head if not row.is_comment), default=0)
        return [row.padded(width) for row in head] if self.options.fill else head

    def of_table(self, layout: Layout, keeps_empty_rows: bool = False) -> Iterator[Block]:
        parts, ending = [], None
        for rows, done in self._from(layout.start, PASSAGE_SIZE):
            is_empty = rows.are_empty()
            is_kept = ~is_empty | (keeps_empty_rows & (rows.widths >= layout.width))
            if done == 1:
                count = min(20 + 20_000 // layout.width, _MOST_NOTES)
                last = rows[~is_empty & ((~is_empty)[::-1].cumsum()[::-1] <= count)].listed()
                last = [row.padded(layout.width * self.options.fill) for row in last]
                ending = layout.shape.without_notes(last)
                is_blank_cell = is_empty & (rows.initials == ord('"')) & (layout.width == 1)
                is_kept &= (rows.lines <= (ending[-1].line if ending else 0)) | is_blank_cell
            is_ragged = (
                rows.widths > layout.width if self.options.fill else rows.widths != layout.width
            )
            is_odd = is_kept & ~is_empty & (is_ragged | (rows.initials == ord("#")))
            if is_odd.any():
                is_kept[is_odd] = [self._is_data(row, layout) for row in rows[is_odd].listed()]
            parts.append(rows[is_kept])
            if done == 1 or len(parts) == BLOCK_PASSAGES:
                yield Block(parts, done, ending)
                parts = []

    def place(self, line: int) -> str:
        return f"{self.text.unit} {line} of {self.text.name}"

    def _from(self, line: int, size: int) -> Iterator[tuple[Rows, float]]:
        """At least one. The last is long enough to hold any notes."""
        passages, rest, last = self.text.passages(line, size), "", self.options.last_line
        ahead = list(itertools.islice(passages, 2)) or [("", 1.0)]
        try:
            while ahead:
                (passage, done), *ahead = *ahead, *itertools.islice(passages, 1)
                passage = rest + passage + (ahead.pop()[0] if len(ahead) == 1 else "")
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
        row = row.padded(layout.width * self.options.fill)
        count, beyond = len(row.cells), row.cells[layout.columns[-1][1] + 1 :]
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
