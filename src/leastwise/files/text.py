"""Delimited text. Polars parses the blocks that are provably regular, and `csv` the rest."""

import csv
import io
import itertools
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.files.decoding import TextFile
from leastwise.files.options import ReadOptions
from leastwise.files.regularity import regular_lines
from leastwise.files.separator import sniffed_separator
from leastwise.files.sheet import HEAD_ROWS, LAST_ROWS, Cells, Request, Row, Sheet
from leastwise.sources.threads import in_threads

BLOCK_BYTES = 2**23

_HEAD_BYTES = 2**20
_END = "\0end"


class TextSheet(Sheet):
    def __init__(self, path: Path, name: str, options: ReadOptions, is_gzipped: bool) -> None:
        super().__init__(path, name)
        self.options, self._text = options, TextFile(path, name, options.encoding, is_gzipped)
        self.separator: str = options.separator or sniffed_separator(self._opening)

    def head(self) -> list[Row]:
        rows, open_from = self._rows(self._opening, (self.options.skip or 0) + 1, HEAD_ROWS)
        if open_from and not rows:
            raise self._unclosed(open_from)
        return rows

    def cells(self, request: Request) -> Iterator[Cells]:
        line, unfinished = request.header_line + 1, b""  # a quoted cell can straddle two blocks
        blocks = self._text.blocks(request.header_line, BLOCK_BYTES)
        parsed = in_threads(lambda each: (*each, self._parse_if_regular(each[0], request)), blocks)
        for block, done, frame in parsed:
            if frame is None or unfinished:
                block = unfinished + block
                rows, open_from = self._rows(block, line)
                finished = open_from - line if open_from else block.count(b"\n")
                unfinished = block.split(b"\n", finished)[-1] if open_from else b""
                yield self.gathered(rows, request, min(done, 0.99) if unfinished else done)
                line += finished
            else:
                lines = line + np.arange(frame.height)
                line += frame.height
                yield Cells(frame, lines, self._last_rows(block, line), done)
        if unfinished:
            raise self._unclosed(line)

    def quotes_first_cell(self, line: int) -> bool:
        index = line - (self.options.skip or 0) - 1
        return self._opening.split(b"\n", index + 1)[index].startswith(b'"')

    @cached_property
    def _opening(self) -> bytes:
        """Enough of the top of the file to find the header and see what each column holds."""
        opening = b""
        for block, _ in self._text.blocks(self.options.skip or 0, _HEAD_BYTES):
            opening += block
            if opening.count(b"\n") > HEAD_ROWS:
                break
        if b"\0" in opening:
            raise LeastwiseError(
                f"{self.name} is not text, xlsx or Parquet. If it is text, give its encoding, "
                "such as utf-16-le."
            )
        return opening

    def _rows(
        self, block: bytes, first_line: int, most: int | None = None
    ) -> tuple[list[Row], int | None]:
        """The rows that are not empty, and the line of a last one whose quotation is still open."""
        lines: Iterator[str] = io.StringIO(block.decode(), newline="\n")
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        # A last line of our own is swallowed by any quotation that is left open.
        reader = csv.reader(
            itertools.chain(lines, [_END]),
            delimiter=self.separator,
            skipinitialspace=True,
            escapechar="\\" if self.separator == " " and b'\\"' in block else None,  # write.table
        )
        rows, begins = list[Row](), first_line
        try:
            for cells in reader:
                if len(rows) == most or cells == [_END]:
                    break
                if cells and cells[-1].endswith(_END):
                    return rows, begins
                ends = first_line + reader.line_num - 1
                if ends > begins and self._swallows_rows(cells):
                    raise self._unclosed(begins)
                if any(map(str.strip, cells)):
                    rows.append(Row(ends, cells))
                begins = ends + 1
        except csv.Error:  # a cell of more than 128 KB
            raise LeastwiseError(
                f"A cell on {self.place(begins)} is too long. Is a quotation mark not closed?"
            ) from None
        return rows, None

    def _last_rows(self, block: bytes, next_line: int) -> list[Row]:
        """Of a block in which every line is a row."""
        start, count = len(block), 0
        while start and count < LAST_ROWS:
            start, count = block.rfind(b"\n", 0, start - 1) + 1, count + 1
        return self._rows(block[start:], next_line - count)[0]

    def _unclosed(self, line: int) -> LeastwiseError:
        return LeastwiseError(f"A quotation mark on {self.place(line)} is not closed.")

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines looks like rows between two stray quotation marks."""
        separators, borders = len(cells) - 1, (self.separator, "\n")
        inner = [line for cell in cells for line in cell.split("\n")[1:-1]]
        full = [line for line in inner if line.count(self.separator) == separators > 0]
        has_ditto_marks = any(
            cell.startswith(borders) and cell.endswith(borders) and "\n" in cell
            for cell in cells
            if cell.count(self.separator) == separators > 0
        )
        holds_rows = 2 * len(full) > len(inner) and any(map(str.isdigit, "".join(full)))
        return has_ditto_marks or holds_rows

    def _parse_if_regular(self, block: bytes, request: Request) -> pl.DataFrame | None:
        """None unless every line is one row of the right width, which Polars does not check."""
        is_delimited = self.separator != " "
        height = regular_lines(block, self.separator, request.width) if is_delimited else 0
        if not height:
            return None
        has_na = "NA" in self.options.missing_words and b"N" in block
        for numeric in (set(request.numeric), set()):
            types = [pl.Float64 if j in numeric else pl.String for j in range(request.width)]
            try:
                frame = pl.read_csv(
                    block,
                    has_header=False,
                    separator=self.separator,
                    schema={str(j): kind for j, kind in enumerate(types)},
                    columns=list(request.columns),
                    null_values=["NA"] if has_na else None,
                )
            except pl.exceptions.PolarsError:
                continue
            return frame if frame.height == height else None
        return None
