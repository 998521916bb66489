"""Delimited text as numbered rows, whose cells Polars parses.

Polars pads a short row, lets a long one pass, and loses rows after a stray quotation mark. So the
rows and their widths are counted here first, with a few array operations.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.support.arrays import Indices, Mask
from leastwise.support.errors import LeastwiseError

_LINE_FEED, _QUOTE = b'\n"'


class UnclosedQuoteError(Exception):
    """Its argument is the line."""


class MisplacedRowError(LeastwiseError):
    """A row does not belong to the table. An option may mend that, and `remedies` looks for one."""

    def __init__(self, message: str, line: int = 0, is_short: bool = False) -> None:
        super().__init__(message)
        self.line, self.is_short = line, is_short


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def __getitem__(self, position: int) -> str:
        return self.cells[position].strip() if position < len(self.cells) else ""

    @property
    def last_line(self) -> int:
        return self.line + "".join(self.cells).count("\n")

    def padded(self, width: int) -> "Row":
        lacking = width - len(self.cells)
        return Row(self.line, self.cells + [""] * lacking) if lacking > 0 else self

    @cached_property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_comment(self) -> bool:
        return self.cells[0][:1] == "#" and re.match(r"#(\s+\D|#|\s*$)", self.cells[0]) is not None


@dataclass(frozen=True)
class Rows:
    data: bytes
    separator: str
    starts: Indices  # in the data, and one more for its end
    widths: Indices
    lines: Indices  # on which each begins

    def __getitem__(self, chosen: Mask) -> "Rows":
        if chosen.all():
            return self
        runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        data = b"".join(self.data[start:stop] for start, stop in self.starts[runs].tolist())
        starts = np.append(0, np.diff(self.starts)[chosen].cumsum())
        return Rows(data, self.separator, starts, self.widths[chosen], self.lines[chosen])

    def listed(self) -> list[Row]:
        frame = parse([self], dict.fromkeys(range(self.widths.max(initial=1)), pl.String()))
        rows = zip(self.lines.tolist(), self.widths.tolist(), frame.iter_rows(), strict=True)
        return [Row(line, [x or "" for x in cells[:width]]) for line, width, cells in rows]

    def are_empty(self) -> Mask:
        text, is_filler = np.frombuffer(self.data, np.uint8), np.zeros(256, bool)
        is_filler[list(b' \t"' + self.separator.encode())] = True
        at, blank = self.starts[:-1].copy(), np.flatnonzero(is_filler.take(self.initials))
        while len(blank):
            at[blank] += 1
            blank = blank[is_filler[text[at[blank]]]]
        return np.asarray(at + 1 == self.starts[1:])

    @cached_property
    def initials(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8).take(self.starts[:-1])


def parse(
    parts: Sequence[Rows], types: Mapping[int, pl.DataType], na: str | None = None
) -> pl.DataFrame:
    """The cells at these positions, in columns named by position."""
    width = max(max(types) + 1, *(rows.widths.max(initial=0) for rows in parts))
    schema, separator = (
        {str(j): types.get(j, pl.String()) for j in range(width)},
        parts[0].separator,
    )
    data = b"".join([separator.join(schema).encode() + b"\n", *(rows.data for rows in parts)])
    return pl.read_csv(
        data, separator=separator, schema=schema, columns=sorted(types), null_values=na
    )


def split_rows(passage: str, separator: str, line: int) -> tuple[Rows, str, int]:
    """The rows, the text of a last one whose quotation is still open, and the line after them."""
    if separator == " ":
        padding = r'((?<![^ \n])"[^"]*")|(?<![^ \n]) +| +(?=\n)'
        passage = re.sub(padding, r"\1", passage.replace("\t", " "))
    data = passage.encode()
    if b'"' in data and not _has_plain_quotes(data, separator):
        data = _requoted(passage, separator, line).encode()
    text = np.frombuffer(data, np.uint8)
    before = _RunningCount(text == ord(separator))
    starts = np.append(0, np.flatnonzero(text == _LINE_FEED) + 1)
    lines, separators = np.arange(line, line + len(starts)), before(starts)
    if b'"' in data:  # line feeds and separators between quotation marks do not count
        quotes = np.flatnonzero(text == _QUOTE)
        quotes_before = quotes.searchsorted(starts)
        quoted = np.append(0, np.cumsum(before(quotes[1::2]) - before(quotes[:-1:2])))
        separators -= quoted[quotes_before // 2]
        starts, lines, separators = (x[quotes_before % 2 == 0] for x in (starts, lines, separators))
        for row in np.flatnonzero(np.diff(lines) > 1):
            width = separators[row + 1] - separators[row] + 1
            if _swallows_rows(data[starts[row] : starts[row + 1] - 1].decode(), separator, width):
                raise UnclosedQuoteError(lines[row])
    rows = Rows(data[: starts[-1]], separator, starts, np.diff(separators) + 1, lines[:-1])
    return rows, data[starts[-1] :].decode(), int(lines[-1])


def _has_plain_quotes(data: bytes, separator: str) -> bool:
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    outside = np.append(text[quotes[::2] - 1], text[quotes[1::2] + 1])
    return bool(np.isin(outside, [ord(separator), _LINE_FEED, _QUOTE]).all())


def _requoted(passage: str, separator: str, line: int) -> str:
    """With inch marks, spaces around quoted cells and R's \\" written as strict CSV has them."""
    end = re.escape(separator) + r"\n"
    pad, escaped = ("", r'|\\"') if separator == " " else (" *+", "")
    quoted = rf'{pad}"(?P<inner>(?:[^"\\]++|""{escaped}|\\)*+)(?:"{pad}(?=[{end}])|(?P<open>\Z))'

    def strict(match: re.Match[str]) -> str:
        cell = match[0].lstrip(" ")
        if match["inner"] is not None:
            inner = match["inner"].replace('\\"', '""') if escaped else match["inner"]
            return f'"{inner}' + '"' * (match["open"] is None)
        if cell.startswith('"') and cell.count('"') % 2:
            raise UnclosedQuoteError(line + passage.count("\n", 0, match.start()))
        return '"' + cell.replace('"', '""') + '"'

    return re.sub(rf'(?<![^{end}])(?:{quoted}|[^{end}"]*+"[^{end}]*)', strict, passage)


def _swallows_rows(row: str, separator: str, width: int) -> bool:
    """Whether a row of several lines is rather several rows, between ditto marks or stray ones."""
    lines = [line.split(separator) for line in row.split("\n")]
    are_rows = all(len(cells) == width > 1 and re.search(r"\d", "".join(cells)) for cells in lines)
    return are_rows and (len(lines) > 2 or '"' in lines[0])


class _RunningCount:
    """How many marks lie before any position, from one count for each 64 of them."""

    def __init__(self, marks: Mask) -> None:
        packed = np.packbits(marks, bitorder="little")
        self.words = np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view("<u8")
        self.totals = np.bitwise_count(self.words).cumsum(dtype=np.intp)

    def __call__(self, positions: Indices) -> Indices:
        word, bit = positions >> 6, (positions & 63).astype(np.uint64)
        return np.asarray(self.totals[word] - np.bitwise_count(self.words[word] >> bit))
