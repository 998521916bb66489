"""This module cuts delimited text into numbered rows, whose cells Polars then parses.

Polars pads a short row, lets a long one pass, and loses rows after a stray quotation mark. So the
rows and their widths are counted here first, with a few array operations.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.support.arrays import Indices, Mask
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

_LINE_FEED, _QUOTE = b'\n"'


class UnclosedQuoteError(Exception):
    """A quotation mark is not closed. The exception's one argument is the number of its line."""


class MisplacedRowError(LeastwiseError):
    """A row does not belong to the table. `with_remedy` looks for an option that would mend that.

    `is_short` says that the row looks like data, but has too few cells.
    """

    def __init__(self, message: str, line: int = 0, is_short: bool = False) -> None:
        super().__init__(message)
        self.line, self.is_short = line, is_short


@dataclass(frozen=True)
class Row:
    """A row holds its cells as text, and the number of the line on which it begins, from 1."""

    line: int
    cells: list[str]

    def __getitem__(self, position: int) -> str:
        """Return a cell without the spaces around it, or "" past the end of the row."""
        return self.cells[position].strip() if position < len(self.cells) else ""

    @property
    def last_line(self) -> int:
        """Return the line on which the row ends. A quoted cell may span several lines."""
        return self.line + "".join(self.cells).count("\n")

    def padded(self, width: int) -> "Row":
        """Return the row with empty cells added, if it has fewer than `width`."""
        lacking = width - len(self.cells)
        return Row(self.line, self.cells + [""] * lacking) if lacking > 0 else self

    @cached_property
    def filled(self) -> int:
        """Return the number of cells that are not blank."""
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_comment(self) -> bool:
        """Return whether the row starts like `# words`, `##` or `#` alone, and not like `#5`."""
        return self.cells[0][:1] == "#" and re.match(r"#(\s+\D|#|\s*$)", self.cells[0]) is not None


@dataclass(frozen=True)
class Rows:
    """This holds many rows as unparsed UTF-8. Indexing it with a mask selects rows."""

    data: bytes
    separator: str
    starts: Indices  # the offset of each row in `data`, and then the length of `data`
    widths: Indices  # the number of cells in each row
    lines: Indices  # the line on which each row begins

    def __getitem__(self, chosen: Mask) -> "Rows":
        if chosen.all():
            return self
        runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        data = b"".join(self.data[start:stop] for start, stop in self.starts[runs].tolist())
        starts = np.append(0, np.diff(self.starts)[chosen].cumsum())
        return Rows(data, self.separator, starts, self.widths[chosen], self.lines[chosen])

    def listed(self) -> list[Row]:
        """Parse every cell as text, and return a `Row` for each row. This is slow for many."""
        frame = parse([self], dict.fromkeys(range(self.widths.max(initial=1)), pl.String()))
        rows = zip(self.lines.tolist(), self.widths.tolist(), frame.iter_rows(), strict=True)
        return [Row(line, [x or "" for x in cells[:width]]) for line, width, cells in rows]

    def are_empty(self) -> Mask:
        """Return a mask of the rows that hold only spaces, tabs, quotes and separators."""
        text = np.frombuffer(self.data, np.uint8)
        is_filler = np.zeros(256, bool)
        is_filler[list(b' \t"' + self.separator.encode())] = True
        # Each row has a cursor that moves past filler. In an empty row it reaches the line feed.
        cursors = self.starts[:-1].copy()
        moving = np.flatnonzero(is_filler.take(self.initials))
        while len(moving):
            cursors[moving] += 1
            moving = moving[is_filler[text[cursors[moving]]]]
        return np.asarray(cursors + 1 == self.starts[1:])

    @cached_property
    def initials(self) -> NDArray[np.uint8]:
        """Return the first byte of each row."""
        return np.frombuffer(self.data, np.uint8).take(self.starts[:-1])


def parse(
    parts: Sequence[Rows], types: Mapping[int, pl.DataType], na: str | None = None
) -> pl.DataFrame:
    """Parse the cells at the positions in `types`, into columns that are named by position.

    A cell that equals `na` becomes null, as does an empty one.
    """
    width = max(max(types) + 1, *(rows.widths.max(initial=0) for rows in parts))
    schema = {str(j): types.get(j, pl.String()) for j in range(width)}
    separator = parts[0].separator
    data = b"".join([separator.join(schema).encode() + b"\n", *(rows.data for rows in parts)])
    return pl.read_csv(
        data, separator=separator, schema=schema, columns=sorted(types), null_values=na
    )


def split_rows(passage: str, separator: str, line: int) -> tuple[Rows, str, int]:
    """Cut a passage that begins on line `line` into rows.

    Return the complete rows, the text of a last row whose quotation is still open, and the number
    of the line that follows the complete rows.
    """
    if separator == " ":
        # Outside quoted cells, runs of spaces shrink to one, and vanish at the ends of a line.
        padding = r'((?<![^ \n])"[^"]*")|(?<![^ \n]) +| +(?=\n)'
        passage = re.sub(padding, r"\1", passage.replace("\t", " "))
    data = passage.encode()
    if b'"' in data and not _has_plain_quotes(data, separator):
        data = _requoted(passage, separator, line).encode()
    text = np.frombuffer(data, np.uint8)
    count_before = _RunningCount(text == ord(separator))
    starts = np.append(0, np.flatnonzero(text == _LINE_FEED) + 1)
    lines = np.arange(line, line + len(starts))
    separators = count_before(starts)
    if b'"' in data:  # line feeds and separators between quotation marks do not count
        quotes = np.flatnonzero(text == _QUOTE)
        quotes_before = quotes.searchsorted(starts)
        within_pairs = count_before(quotes[1::2]) - count_before(quotes[:-1:2])
        quoted = np.append(0, np.cumsum(within_pairs))
        separators -= quoted[quotes_before // 2]
        starts, lines, separators = (x[quotes_before % 2 == 0] for x in (starts, lines, separators))
        for row in np.flatnonzero(np.diff(lines) > 1):
            width = separators[row + 1] - separators[row] + 1
            if _swallows_rows(data[starts[row] : starts[row + 1] - 1].decode(), separator, width):
                raise UnclosedQuoteError(lines[row])
    rows = Rows(data[: starts[-1]], separator, starts, np.diff(separators) + 1, lines[:-1])
    return rows, data[starts[-1] :].decode(), int(lines[-1])


def _has_plain_quotes(data: bytes, separator: str) -> bool:
    """Return whether all quotation marks are as in strict CSV: around whole cells, or doubled."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    outside = np.append(text[quotes[::2] - 1], text[quotes[1::2] + 1])
    return bool(np.isin(outside, [ord(separator), _LINE_FEED, _QUOTE]).all())


def _requoted(passage: str, separator: str, line: int) -> str:
    """Rewrite a passage as strict CSV, so that every quotation mark has its usual meaning.

    A cell with an inch mark, such as `5" nail`, is quoted. Spaces around a quoted cell are dropped.
    Where spaces are the separator, R's backslash before a quotation mark becomes a doubled mark.
    """
    end = re.escape(separator) + r"\n"
    pad, escaped = ("", r'|\\"') if separator == " " else (" *+", "")
    quoted = rf'{pad}"(?P<inner>(?:[^"\\]++|""{escaped}|\\)*+)(?:"{pad}(?=[{end}])|(?P<open>\Z))'

    def strict(match: re.Match[str]) -> str:
        cell = match[0].lstrip(" ")
        if match["inner"] is not None:
            inner = match["inner"].replace('\\"', '""') if escaped else match["inner"]
            is_closed = match["open"] is None  # if not, the cell goes on in the next passage
            return f'"{inner}"' if is_closed else f'"{inner}'
        if cell.startswith('"') and cell.count('"') % 2:
            raise UnclosedQuoteError(line + passage.count("\n", 0, match.start()))
        return '"' + cell.replace('"', '""') + '"'

    return re.sub(rf'(?<![^{end}])(?:{quoted}|[^{end}"]*+"[^{end}]*)', strict, passage)


def _swallows_rows(row: str, separator: str, width: int) -> bool:
    """Return whether a row that spans several lines is really several rows.

    That happens when two ditto marks, or stray quotation marks, enclose the lines between them. The
    sign is that each line alone has a digit and the row's full `width`.
    """
    lines = [line.split(separator) for line in row.split("\n")]
    are_rows = all(len(cells) == width > 1 and re.search(r"\d", "".join(cells)) for cells in lines)
    return are_rows and (len(lines) > 2 or '"' in lines[0])


class _RunningCount:
    """This counts the true values of a mask before any position.

    The mask is packed into 64-bit words, with one running total for each word. That is much smaller
    than a cumulative sum with an entry for every byte of text.
    """

    def __init__(self, marks: Mask) -> None:
        packed = np.packbits(marks, bitorder="little")
        self.words = np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view("<u8")
        self.totals = np.bitwise_count(self.words).cumsum(dtype=np.intp)

    def __call__(self, positions: Indices) -> Indices:
        word, bit = positions >> 6, (positions & 63).astype(np.uint64)
        return np.asarray(self.totals[word] - np.bitwise_count(self.words[word] >> bit))
