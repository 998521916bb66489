"""A text file or a worksheet, as named and typed columns."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.files import numbers
from leastwise.files.header import find_header
from leastwise.files.kinds import Readers
from leastwise.files.options import ReadOptions
from leastwise.files.sheet import Cells, Request, Sheet
from leastwise.files.tables import TableFile
from leastwise.files.totals import TotalsWatch
from leastwise.sources.source import LABEL_COLUMN, require_distinct
from leastwise.sources.stream import Batch, reading


class SheetFile(TableFile):
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.name = sheet.name
        self.sheet, self.header = sheet, find_header(sheet, options)
        self._positions = dict(self.header.columns)
        self.names = [name for name, _ in self.header.columns if name != LABEL_COLUMN]
        mark = options.decimal or numbers.decimal_mark(list(self._marked_cells()))
        self._notation = numbers.Notation(sheet.separator, mark)

    def settle(self, columns: Sequence[str], readers: Readers) -> None:
        require_distinct(self.names, columns, self.name)
        for name in columns:
            readers[name].see_cells(pl.Series(self._head_of(name), dtype=pl.String))
        if unsettled := readers.unsettled(columns):
            with reading(self.name):
                for cells in self.sheet.cells(self._request(unsettled)):
                    for name in readers.unsettled(unsettled):
                        readers[name].see_cells(self._column(cells, name))
                    if not readers.unsettled(unsettled):
                        break

    def batches(self, columns: Sequence[str], readers: Readers) -> Iterator[Batch]:
        require_distinct(self.names, columns, self.name)
        wanted = [LABEL_COLUMN, *columns] if LABEL_COLUMN in self._positions else columns
        numeric = [name for name in columns if readers[name].may_parse_as_floats(self._notation)]
        request, watch, is_empty = self._request(wanted, numeric), TotalsWatch(self.header), True
        with reading(self.name):
            for cells in self.sheet.cells(request):
                batch, is_empty = self._typed(cells, wanted, readers), False
                watch.see(batch.frame, cells)
                if cells.done == 1:  # before the model meets the word Total among numbers
                    self._refuse_totals(watch, readers.options)
                yield batch
        if not is_empty and cells.done < 1:
            self._refuse_totals(watch, readers.options)
        if is_empty:
            yield self._typed(self.sheet.gathered([], request, 1.0), wanted, readers)

    def _request(self, names: Sequence[str], numeric: Sequence[str] = ()) -> Request:
        columns, floats = ([self._positions[name] for name in each] for each in (names, numeric))
        return Request(self.header.line, self.header.width, columns, floats)

    def _typed(self, cells: Cells, wanted: Sequence[str], readers: Readers) -> Batch:
        place = _locator(self.sheet, cells)
        typed = {}
        for name in wanted:
            column = self._column(cells, name)
            if name == LABEL_COLUMN:
                typed[name] = column.str.strip_chars()
            else:
                typed[name] = readers[name].read(column, self._notation, place)
        return Batch(pl.DataFrame(typed), place, cells.done)

    def _column(self, cells: Cells, name: str) -> pl.Series:
        return cells.frame[str(self._positions[name])]

    def _refuse_totals(self, watch: TotalsWatch, options: ReadOptions) -> None:
        if not options.keep_totals and (line := watch.found()):
            raise LeastwiseError(
                f"The values on {self.sheet.place(line)} look like totals or averages of others. "
                "Delete them or, if they are data, give the reading option keep_totals."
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


def _locator(sheet: Sheet, cells: Cells) -> Callable[[int], str]:
    lines = cells.lines  # and not the cells, whose memory can then be freed
    return lambda row: sheet.place(lines[row])
