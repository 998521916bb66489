"""A sheet of an Excel workbook."""

import datetime as dt
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from leastwise.errors import LeastwiseError, listing, suggestion, warn
from leastwise.files.numbers import AMBIGUOUS
from leastwise.files.options import ReadOptions
from leastwise.files.sheet import HEAD_ROWS, Cells, Request, Row, Sheet
from leastwise.sources.spelling import looks_numeric


class WorkbookSheet(Sheet):
    line_word = "row"

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(path, name)
        self.options = options
        self._rows = self._read()

    def head(self) -> list[Row]:
        rows = (row for row in self._rows if row.line > (self.options.skip or 0) and row.filled)
        return list(itertools.islice(rows, HEAD_ROWS))

    def cells(self, request: Request) -> Iterator[Cells]:
        yield self.gathered(self._rows, request, 1.0)

    def _read(self) -> list[Row]:
        # openpyxl, because it alone keeps an error cell such as #DIV/0! apart from an empty one.
        import openpyxl

        with self.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                titles = [each.title for each in book.worksheets if each.sheet_state == "visible"]
                sheets = (
                    (title, self._texts(book[title]))
                    for title in self._candidates(titles, book.sheetnames)
                )
                first = next(sheets)
                title, values = next(
                    (each for each in itertools.chain([first], sheets) if _holds_table(each[1])),
                    first,
                )
            except LeastwiseError:
                raise
            except Exception as error:  # a damaged workbook can fail in any of a dozen ways
                raise LeastwiseError(
                    f"Cannot read {self.name} as an xlsx workbook: {error}"
                ) from error
        if self.options.sheet is None and len(titles) > 1:
            warn(
                f"{self.name} has the sheets {listing(map(repr, titles))}. Reading '{title}'; "
                "sheet= chooses another."
            )
        width = max(map(len, values), default=0)
        return [
            Row(line, cells + [""] * (width - len(cells))) for line, cells in enumerate(values, 1)
        ]

    def _candidates(self, shown: list[str], every: list[str]) -> list[str]:
        choice = self.options.sheet
        if choice is None:
            return shown or every
        numbered = {str(number): title for number, title in enumerate(shown, 1)}
        title = str(choice) if choice in every else numbered.get(str(choice))
        if title is None:
            raise LeastwiseError(
                f"{self.name} has no sheet {choice!r}; sheets count from 1. "
                f"{suggestion(str(choice), every)}"
            )
        return [title]

    def _texts(self, sheet: Any) -> list[list[str]]:
        sheet.reset_dimensions()  # some programs record them wrongly
        return [[self._as_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True)]

    def _as_text(self, cell: object) -> str:
        match cell:
            case None:
                return ""
            case float():
                text = repr(cell).replace(".", self.options.decimal or ".")
                # 1.037 could be taken for thousands, but 1.0370 cannot.
                return text + "0" if re.match(AMBIGUOUS, text) else text
            case dt.datetime() if cell.time() == dt.time():
                return str(cell.date())
            case dt.timedelta():
                return self._as_text(cell.total_seconds())
        return str(cell)


def _holds_table(rows: list[list[str]]) -> bool:
    """As opposed to an empty sheet, or a cover with a few lines of prose."""
    return sum(any(map(looks_numeric, cells)) for cells in rows[:HEAD_ROWS]) > 1
