"""One file, as named and typed columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from leastwise.data.files import numbers
from leastwise.data.files.header import find_header
from leastwise.data.files.kinds import ColumnReader, Dialect
from leastwise.data.files.options import ReadOptions
from leastwise.data.files.sheet import Cells, Request, Sheet
from leastwise.data.files.text import TextSheet
from leastwise.data.files.totals import TotalsWatch
from leastwise.data.files.workbook import WorkbookSheet
from leastwise.data.source import LABEL_COLUMN, require_distinct
from leastwise.data.stream import Batch, LazySource, reading
from leastwise.errors import LeastwiseError


class TableFile(ABC):
    name: str
    names: list[str]

    @abstractmethod
    def empty(self, columns: Sequence[str]) -> pl.DataFrame:
        """No rows, but the right types."""

    @abstractmethod
    def batches(self, columns: Sequence[str], like: "TableFile") -> Iterator[Batch]:
        """`like` is the first of several files, whose text columns are text in all."""

    def split(self, most_rows: int) -> list["TableFile"]:
        return [self]


def open_table(path: Path, name: str, options: ReadOptions) -> TableFile:
    with reading(name):
        with path.open("rb") as file:
            signature = file.read(4)
        if signature == b"PAR1" or path.suffix.lower() == ".parquet":
            return ParquetFile(pl.scan_parquet(path, glob=False, hive_partitioning=True), name)
        if signature == b"\xd0\xcf\x11\xe0":
            raise LeastwiseError(
                f"{name} is an old or password-protected Excel file. Save it as xlsx or CSV."
            )
        if signature == b"PK\x03\x04":
            return SheetFile(WorkbookSheet(path, name, options), options)
        return SheetFile(
            TextSheet(path, name, options, is_gzipped=signature[:2] == b"\x1f\x8b"), options
        )


class ParquetFile(TableFile):
    def __init__(self, query: pl.LazyFrame, name: str, start: int = 0) -> None:
        self._source, self._start = LazySource(query, name), start
        self.name, self.names = name, self._source.names

    def empty(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._source.empty.frame

    def batches(self, columns: Sequence[str], like: TableFile) -> Iterator[Batch]:
        total, read = self._source.count(), 0
        for batch in self._source.batches(columns):
            place = None if like.name == self.name else partial(self._place, self._start + read + 1)
            read += batch.frame.height
            yield replace(batch, place=place, done=read / max(total, 1))

    def split(self, most_rows: int) -> list[TableFile]:
        starts = range(0, self._source.count() or 1, most_rows)
        return [
            ParquetFile(self._source.query.slice(start, most_rows), self.name, start)
            for start in starts
        ]

    def _place(self, first: int, row: int) -> str:
        return f"row {first + row} of {self.name}"


class SheetFile(TableFile):
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.name = sheet.name
        self.sheet, self.header = sheet, find_header(sheet, options)
        self._positions = dict(self.header.columns)
        self.names = [name for name, _ in self.header.columns if name != LABEL_COLUMN]
        mark = options.decimal or numbers.decimal_mark(self._marked_cells())
        self._dialect = Dialect(options, sheet.separator, mark)
        self._readers: dict[str, ColumnReader] = {}

    def reader(self, name: str) -> ColumnReader:
        if name not in self._readers:
            self._readers[name] = ColumnReader(name, self._head_of(name), self._dialect)
        return self._readers[name]

    def empty(self, columns: Sequence[str]) -> pl.DataFrame:
        require_distinct(self.names, columns, self.name)
        unsettled = [name for name in columns if not self.reader(name).dtype]
        for _ in self.batches(unsettled, self) if unsettled else ():  # the head cannot tell
            if all(self.reader(name).dtype for name in unsettled):
                break
        return pl.DataFrame(
            schema={name: self.reader(name).dtype or pl.Float64 for name in columns}
        )

    def batches(self, columns: Sequence[str], like: TableFile) -> Iterator[Batch]:
        require_distinct(self.names, columns, self.name)
        readers = [self.reader(name) for name in columns]
        for reader in readers:
            if isinstance(like, SheetFile) and like.reader(reader.name).kind == "text":
                reader.kind = "text"
        wanted = [LABEL_COLUMN] * (LABEL_COLUMN in self._positions) + list(columns)
        numeric = [self._positions[reader.name] for reader in readers if reader.is_plain_numbers]
        request = Request(
            self.header.line, self.header.width, [self._positions[name] for name in wanted], numeric
        )
        watch, last_line = TotalsWatch(), 0
        with reading(self.name):
            for cells in self.sheet.cells(request):
                batch = self._typed(cells, wanted)
                watch.see(batch.frame, cells.last_row)
                last_line = cells.lines[-1] if len(cells.lines) else last_line
                if cells.done == 1:  # before the model meets the word Total in a column of numbers
                    self._refuse_totals(watch, last_line)
                yield batch
        self._refuse_totals(watch, last_line)
        if not last_line:
            yield self._typed(self.sheet.gathered([], request, 1.0), wanted)

    def _typed(self, cells: Cells, wanted: Sequence[str]) -> Batch:
        lines, sheet = cells.lines, self.sheet

        def place(row: int) -> str:
            return sheet.place(lines[row])

        texts = {name: cells.frame[str(self._positions[name])] for name in wanted}
        typed = {
            name: text.str.strip_chars()
            if name == LABEL_COLUMN
            else self.reader(name).read(text, place)
            for name, text in texts.items()
        }
        return Batch(pl.DataFrame(typed), place, cells.done)

    def _refuse_totals(self, watch: TotalsWatch, line: int) -> None:
        if watch.found(
            {cell.strip() for row in self.header.body if row.line != line for cell in row.cells}
        ):
            raise LeastwiseError(
                f"The last row, on {self.sheet.place(line)}, "
                "looks like totals or averages of the rows above. Delete it."
            )

    def _head_of(self, name: str) -> list[str]:
        position = self._positions[name]
        return [row.cells[position] for row in self.header.body if position < len(row.cells)]

    def _marked_cells(self) -> Iterator[str]:
        """Cells that might show the decimal mark, from the columns that are mostly numbers."""
        for name in self.names[:200]:
            cells = [cell for cell in map(str.strip, self._head_of(name)) if cell]
            marked = [cell for cell in cells if "." in cell or "," in cell][:20]
            if marked and 2 * sum(map(numbers.looks_numeric, cells[:20])) > len(cells[:20]):
                yield from marked
