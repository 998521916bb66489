"""Delimited text. Polars parses the blocks that are provably regular, and `csv` the rest."""

import codecs
import csv
import gzip
import io
import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from leastwise.data.files.options import ReadOptions
from leastwise.data.files.regularity import regular_lines
from leastwise.data.files.sheet import HEAD_ROWS, Cells, Request, Row, Sheet
from leastwise.errors import LeastwiseError

BLOCK_BYTES = 2**23
T = TypeVar("T")
U = TypeVar("U")

_BLOCKS_AHEAD = 2
_HEAD_BYTES = 2**20
_SEPARATORS = [",", ";", "\t", " "]
_LONGEST_CELL_LINES = 1_000


class TextSheet(Sheet):
    def __init__(self, path: Path, name: str, options: ReadOptions, is_gzipped: bool) -> None:
        super().__init__(path, name)
        self.options, self.is_gzipped = options, is_gzipped
        self.separator: str = options.separator or self._sniffed_separator()

    def head(self) -> list[Row]:
        rows = self._rows(self._opening, (self.options.skip or 0) + 1)
        return list(itertools.islice((row for row in rows if row.filled), HEAD_ROWS))

    def cells(self, request: Request) -> Iterator[Cells]:
        line = request.header_line + 1
        blocks = self._blocks(request.header_line, BLOCK_BYTES)
        for (block, done), frame in _ahead(
            blocks, lambda each: self._parse_if_regular(each[0], request)
        ):
            if frame is None:
                yield self.gathered(self._rows(block, line), request, done)
                line += block.count(b"\n")
            else:
                (last,) = self._rows(block[block.rfind(b"\n", 0, -1) + 1 :], line)
                yield Cells(frame, line + np.arange(frame.height), last.cells, done)
                line += frame.height

    def quotes_first_cell(self, line: int) -> bool:
        index = line - (self.options.skip or 0) - 1
        return self._opening.split(b"\n", index + 1)[index].startswith(b'"')

    @cached_property
    def _opening(self) -> bytes:
        """Enough of the top of the file to find the header and see what each column holds."""
        opening = b""
        for block, _ in self._blocks(self.options.skip or 0, _HEAD_BYTES):
            opening += block
            if opening.count(b"\n") > HEAD_ROWS:
                break
        if b"\0" in opening:
            raise LeastwiseError(
                f"{self.name} is not text, xlsx or Parquet. If it is text, give its encoding, such as utf-16-le."
            )
        return opening

    def _sniffed_separator(self) -> str:
        lines = [line for line in self._opening.split(b"\n", 60)[:60] if line.strip()]
        sample = [line for line in lines[-20:] if not line.count(b'"') % 2]  # below any title
        while len(sample) > 3 and sum(map(len, sample)) > 20_000:
            sample.pop(0)
        texts = [" ".join(filter(None, line.decode().split(" "))) for line in sample]
        candidates = [
            mark for mark in _SEPARATORS if 2 * sum(mark in text for text in texts) > len(texts)
        ]
        if len(candidates) > 1:  # with one there is no choice, and the import is slow
            from clevercsv import Detector

            dialect = Detector().detect("\n".join(texts), delimiters=candidates)
            if dialect and dialect.delimiter:
                return str(dialect.delimiter)
        return candidates[0] if candidates else ","

    def _rows(self, block: bytes, first_line: int) -> Iterator[Row]:
        lines: Iterator[str] = io.StringIO(block.decode(), newline="\n")
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        # A last line of our own shows whether a quotation was left open.
        reader = csv.reader(
            itertools.chain(lines, ["\0"]), delimiter=self.separator, skipinitialspace=True
        )
        begins = first_line
        try:
            for cells in reader:
                if cells and cells[-1].endswith("\0"):
                    if cells != ["\0"]:
                        raise csv.Error
                    return
                if reader.line_num + first_line - begins > 1 and self._swallows_rows(cells):
                    raise csv.Error
                yield Row(first_line + reader.line_num - 1, cells)
                begins = first_line + reader.line_num
        except csv.Error:
            raise LeastwiseError(
                f"A quotation mark on {self.place(begins)} is not closed."
            ) from None

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines looks like rows caught between two stray quotation marks."""
        inner = [line for cell in cells for line in cell.split("\n")[1:-1]]
        full = [line for line in inner if line.count(self.separator) == len(cells) - 1 > 0]
        return 2 * len(full) > len(inner) and any(map(str.isdigit, "".join(full)))

    def _parse_if_regular(self, block: bytes, request: Request) -> pl.DataFrame | None:
        """None unless every line is one row of the right width, which Polars does not check."""
        if self.separator == " " or not (
            height := regular_lines(block, self.separator, request.width)
        ):
            return None
        for numeric in (set(request.numeric), set()):
            kinds = {
                str(j): pl.Float64 if j in numeric else pl.String for j in range(request.width)
            }
            try:
                frame = pl.read_csv(
                    block,
                    has_header=False,
                    separator=self.separator,
                    schema=kinds,
                    columns=list(request.columns),
                    null_values=["NA"]
                    if "NA" in self.options.missing_words and b"N" in block
                    else None,
                )
            except pl.exceptions.PolarsError:
                continue
            return frame if frame.height == height else None
        return None

    def _blocks(self, skipped_lines: int, size: int) -> Iterator[tuple[bytes, float]]:
        """UTF-8 in whole records that end in a line feed, and the share of the file read."""
        pending = b""
        for data, done in self._decoded(size):
            pending += data
            whole = len(pending) - pending.endswith(b"\r")  # its \n may be in the next block
            if b"\r" in pending:
                pending = (
                    pending[:whole].replace(b"\r\n", b"\n").replace(b"\r", b"\n") + pending[whole:]
                )
            if skipped_lines:
                *skipped, pending = pending.split(b"\n", min(skipped_lines, len(pending)))
                skipped_lines -= len(skipped)
            if not skipped_lines and (end := _end_of_records(pending)):
                block, pending = pending[:end], pending[end:]
                yield block, done
        if pending.strip() and not skipped_lines:
            yield pending.rstrip(b"\r\n") + b"\n", 1.0

    def _decoded(self, size: int) -> Iterator[tuple[bytes, float]]:
        encoding, total = self.options.encoding, self.path.stat().st_size
        decoder = None
        with self.path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if self.is_gzipped else file
            try:
                while data := stream.read(size):
                    data += stream.readline(size)
                    data += (
                        stream.read(1) if stream.peek(1)[:1] == b"\0" else b""
                    )  # UTF-16's line feed
                    if (
                        encoding or not data.isascii()
                    ):  # until then, the encoding makes no difference
                        encoding = encoding or _encoding_of(data)
                        is_first = decoder is None
                        decoder = decoder or codecs.getincrementaldecoder(encoding)()
                        data = decoder.decode(data).removeprefix("\ufeff" * is_first).encode()
                    yield data, file.tell() / max(total, 1)
            except UnicodeError as error:
                raise LeastwiseError(
                    f"{self.name} is not all in {encoding} ({error}). Give its encoding."
                ) from None
            except zlib.error as error:
                raise LeastwiseError(f"Cannot read {self.name}: {error}") from None


def _ahead(items: Iterator[T], work: Callable[[T], U]) -> Iterator[tuple[T, U]]:
    """Each item with its result. Threads work on the next items while the caller uses this one."""
    with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
        started = ((item, pool.submit(work, item)) for item in items)
        waiting = deque(itertools.islice(started, _BLOCKS_AHEAD))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            item, future = waiting.popleft()
            yield item, future.result()


def _encoding_of(data: bytes) -> str:
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).original_encoding)


def _end_of_records(data: bytes) -> int:
    """Just past the last line feed that is outside quotation marks."""
    end = last = data.rfind(b"\n") + 1
    is_quoted = b'"' in data and data.count(b'"', 0, end) % 2 == 1
    for _ in range(_LONGEST_CELL_LINES):
        if not is_quoted:
            return end
        start = data.rfind(b"\n", 0, max(end - 1, 0)) + 1
        is_quoted ^= data.count(b'"', start, end) % 2 == 1
        end = start
    return last  # a lone mark, as in 5", that opens nothing
