"""This module writes a worksheet as delimited text, so that the rules for text read it too."""

import csv
import datetime as dt
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from leastwise.data.files.column_format import Schema
from leastwise.data.files.number_notation import AMBIGUOUS, ambiguous_number
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.spreadsheets import UNCALCULATED, Book, Cells
from leastwise.data.files.text import TextTable
from leastwise.data.sources.spelling import looks_numeric
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, listing, scan_with, suggestion, warn


class Worksheet:
    """This presents a sheet's cells as tab-separated text, with one line for each row.

    `columns` has the sheet's numbers for the columns that are written. Empty ones are left out.
    """

    unit = "row"

    def __init__(self, cells: Cells, name: str, options: ReadOptions) -> None:
        self.name, self._decimal = name, options.decimal or "."
        last = max((row for row, _ in cells if row <= (options.last_line or row)), default=0)
        self.columns = sorted(
            {column for row, column in cells if options.first_line <= row <= last}
        )
        if last * len(self.columns) > limits.SHEET_CELLS:
            raise LeastwiseError(
                f"The cells of {name} span {last:,} rows by {len(self.columns):,} columns, and the "
                f"limit is {limits.SHEET_CELLS:,}. Stop higher: {scan_with(lines=(1, 1000))}."
            )
        # A column holds dates if all its times are midnight, since a sheet stores both alike.
        times = {key: x for key, x in cells.items() if isinstance(x, dt.datetime)}
        timed = {column for (_, column), x in times.items() if x.time() != dt.time()}
        texts = {key: self._as_text(x) for key, x in cells.items()}
        texts |= {key: str(x.date()) for key, x in times.items() if key[1] not in timed}
        filled = {row for row, _ in cells}
        self._rows = [
            [texts.get((row, j), "") for j in self.columns]
            if row in filled
            else [""] * len(self.columns)
            for row in range(1, last + 1)
        ]

    def passages(self, first_line: int, size: int) -> Iterator[tuple[str, float]]:
        """Yield all the rows from `first_line` as one passage, since they are already in memory."""
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
            self._rows[first_line - 1 :]
        )
        yield text.getvalue(), 1.0

    def _as_text(self, cell: object) -> str:
        """Return the text from which the cell's value will be read back without ambiguity."""
        match cell:
            case float() if not cell.is_integer():
                text = repr(cell).replace(".", self._decimal)
                # 1.037 could be taken for thousands, but 1.0370 cannot.
                return text + "0" if re.match(AMBIGUOUS, text) else text
            case float():
                return f"{cell:.0f}"
            case dt.time():  # as seconds, like a frame's times of day
                return self._as_text(dt.datetime.combine(dt.date.min, cell) - dt.datetime.min)
            case dt.timedelta():
                return self._as_text(cell.total_seconds())
        return re.sub(r"\s*[\r\n]\s*", " ", str(cell))  # so that each row is one line


class WorkbookTable(TextTable):
    """This reads the table on one sheet of a workbook."""

    def __init__(self, book: Book, name: str, options: ReadOptions) -> None:
        cells = _chosen_sheet(book, name, options.sheet)
        sheet = Worksheet(cells, name, options)
        super().__init__(sheet, replace(options, separator="\t"))
        rows = range(self.layout.start, (options.last_line or 2**62) + 1)
        uncalculated = [key for key, x in cells.items() if x is UNCALCULATED and key[0] in rows]
        # Two faults are noted by column, and are errors only if that column is used: the first
        # formula with no value, and the first ambiguous number that is stored as text.
        self._uncalculated = {sheet.columns.index(j): row for row, j in reversed(uncalculated)}
        texts = {key: x for key, x in cells.items() if isinstance(x, str) and key[0] in rows}
        unclear = {} if options.decimal else _unclear_points(texts)
        self._unclear = {sheet.columns.index(j): cell for j, cell in unclear.items()}

    def _positions(self, schema: Schema) -> dict[str, int]:
        """Return the positions of the schema's columns, and raise if one has a noted fault."""
        positions = super()._positions(schema)
        for name, position in positions.items():
            if position in self._uncalculated:
                place = self.blocks.place(self._uncalculated[position])
                raise LeastwiseError(
                    f"In column '{name}', the formula on {place} has never been calculated."
                    " Open the workbook in a spreadsheet and save it."
                )
            if position in self._unclear:
                row, cell = self._unclear[position]
                raise ambiguous_number(name, cell, self.blocks.place(row))
        return positions


def _unclear_points(texts: Mapping[tuple[int, int], str]) -> dict[int, tuple[int, str]]:
    """Find the columns in which every number stored as text with a mark is like `139.750`.

    Return the row and the text of the first such cell with a point, for each of those columns. The
    point may group thousands: were it the decimal mark, the spreadsheet would have stored a number.
    """
    marked = {key: x for key, x in texts.items() if re.search(r"\d[.,]\d", x)}
    is_unclear = {key: looks_numeric(x) and re.match(AMBIGUOUS, x) for key, x in marked.items()}
    settled = {column for (_, column), unclear in is_unclear.items() if not unclear}
    cells = sorted(marked.items(), reverse=True)
    return {column: (row, x) for (row, column), x in cells if column not in settled and "." in x}


def _chosen_sheet(book: Book, name: str, choice: str | int | None) -> Cells:
    """Return the cells of the sheet that `choice` gives, by its title or by its number from 1.

    With no choice, the sheet is the first visible one that holds a table.
    """
    if choice is not None:
        numbered = {str(number): title for number, title in enumerate(book.shown, 1)}
        title = str(choice) if choice in book.titles else numbered.get(str(choice))
        if title is None:
            raise LeastwiseError(
                f"{name} has no sheet {choice!r}; sheets count from 1. "
                f"{suggestion(str(choice), book.titles)}"
            )
        return book.cells(title)
    titles = book.shown or book.titles
    sheets = ((title, book.cells(title)) for title in titles)
    found = next((sheet for sheet in sheets if len(titles) == 1 or _holds_table(sheet[1])), None)
    title, cells = found or (titles[0], book.cells(titles[0]))
    if len(book.shown) > 1:
        another = titles[1] if titles[0] == title else titles[0]
        warn(
            f"{name} has the sheets {listing(map(repr, titles))}. Reading '{title}'; "
            f"{scan_with(sheet=another)} chooses another."
        )
    return cells


def _holds_table(cells: Cells) -> bool:
    """Return whether several rows have numbers, unlike an empty sheet or a cover of prose."""
    return len({row for (row, _), x in cells.items() if re.fullmatch(r"[-\d.,e]+", str(x))}) > 1
