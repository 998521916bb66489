"""A text file or a worksheet, as named and typed columns."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.files import numbers
from leastwise.files.column_format import Place, Schema
from leastwise.files.header import find_header
from leastwise.files.options import ReadOptions
from leastwise.files.sheet import Cells, Request, Sheet
from leastwise.files.tables import TableFile
from leastwise.files.totals import TotalsWatch
from leastwise.sources.convert import private_categories
from leastwise.sources.source import LABEL_COLUMN, require_distinct
from leastwise.sources.spelling import looks_numeric
from leastwise.sources.stream import Batch, reading


class SheetFile(TableFile):
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.name = sheet.name
        self.sheet, self.header = sheet, find_header(sheet, options)
        self._positions = dict(self.header.columns)
        self.names = [name for name, _ in self.header.columns if name != LABEL_COLUMN]
        self._mark = options.decimal or numbers.decimal_mark(list(self._marked_cells()))

    def settled(self, schema: Schema) -> Schema:
        require_distinct(self.names, list(schema), self.name)
        heads = {name: pl.Series(self._head_of(name), dtype=pl.String) for name in schema}
        found = {name: schema[name].after_cells(head) for name, head in heads.items()}
        if unsettled := [name for name in found if not found[name].is_settled]:
            with reading(self.name):
                for cells in self.sheet.cells(self._request(unsettled)):
                    found |= {x: found[x].after_cells(self._column(cells, x)) for x in unsettled}
                    if all(found[name].is_settled for name in unsettled):
                        break
        return found

    def batches(self, schema: Schema, keep_totals: bool) -> Iterator[Batch]:
        require_distinct(self.names, list(schema), self.name)
        wanted = [LABEL_COLUMN] * (LABEL_COLUMN in self._positions) + list(schema)
        notation = numbers.Notation(self.sheet.separator, self._mark)
        numeric = [name for name in schema if schema[name].may_parse_as_floats(notation)]
        categories = {x: private_categories() for x in schema if schema[x].contents == "text"}

        def typed(name: str, cells: pl.Series, place: Place) -> pl.Series:
            if name == LABEL_COLUMN:
                return cells.str.strip_chars()
            if name in categories:
                if (coded := schema[name].coded(cells, categories[name])) is not None:
                    return coded
                del categories[name]
            return schema[name].read(cells, notation, place)

        def batch_of(cells: Cells) -> Batch:
            place = _locator(self.sheet, cells)
            columns = {name: typed(name, self._column(cells, name), place) for name in wanted}
            return Batch(pl.DataFrame(columns), place, cells.done)

        request, watch, cells = self._request(wanted, numeric), TotalsWatch(self.header), None
        with reading(self.name):
            for cells in self.sheet.cells(request):
                batch = batch_of(cells)
                watch.see(batch.frame, cells)
                if cells.done == 1 and not keep_totals:  # before the model meets the word Total
                    self._refuse_totals(watch)
                yield batch
        if cells is None:
            yield batch_of(self.sheet.gathered([], request, 1.0))
        elif cells.done < 1 and not keep_totals:
            self._refuse_totals(watch)

    def _request(self, names: Sequence[str], numeric: Sequence[str] = ()) -> Request:
        columns, floats = ([self._positions[name] for name in each] for each in (names, numeric))
        return Request(self.header.line, self.header.width, columns, floats)

    def _column(self, cells: Cells, name: str) -> pl.Series:
        return cells.frame[str(self._positions[name])]

    def _refuse_totals(self, watch: TotalsWatch) -> None:
        if line := watch.found():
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
            if marked and 2 * sum(map(looks_numeric, cells[:20])) > len(cells[:20]):
                yield from marked


def _locator(sheet: Sheet, cells: Cells) -> Callable[[int], str]:
    lines = cells.lines  # and not the cells, whose memory can then be freed
    return lambda row: sheet.place(lines[row])
