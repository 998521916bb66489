"""This module loads the cells of xlsx, xls, xlsb and ods workbooks."""

import datetime as dt
import io
import re
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from leastwise.support.errors import LeastwiseError, optional_library

# The cells of a sheet that are not empty are keyed by (row, column), both counted from 1.
Cells: TypeAlias = dict[tuple[int, int], object]

UNCALCULATED = "#FORMULA"  # this stands in for a formula that has no saved value
_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/spreadsheetml"
_ENCRYPTED_PART = "EncryptedPackage".encode("utf-16-le")


@dataclass(frozen=True)
class Book:
    """A book lists the sheets of a workbook, and loads their cells on request."""

    titles: list[str]
    shown: list[str]  # the titles of the sheets that are not hidden
    cells: Callable[[str], Cells]  # loads the sheet of a given title


def xlsx_book(path: Path) -> Book:
    """Open an xlsx workbook.

    It is read by openpyxl, which alone tells errors and uncalculated formulas from empty cells.
    """
    import openpyxl

    file = io.BytesIO(path.read_bytes())
    with zipfile.ZipFile(file) as archive:
        parts = [archive.read(x) for x in archive.namelist() if x.endswith("workbook.xml")]
    if any(_STRICT_NAMESPACE in part for part in parts):
        raise LeastwiseError(
            f"{path.name} is a Strict Open XML workbook, which cannot be read. Save it as an "
            "ordinary Excel Workbook (.xlsx)."
        )
    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', b"".join(parts)) is not None
    shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return Book(book.sheetnames, shown, lambda title: _xlsx_cells(book[title], is_stale))


def other_book(path: Path) -> Book:
    """Open an xls, xlsb or ods workbook, with calamine."""
    content = path.read_bytes()
    if _ENCRYPTED_PART in content:
        raise LeastwiseError(f"{path.name} is protected by a password. Save a copy without one.")
    calamine = optional_library("python_calamine", path.name)
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))

    def cells(title: str) -> Cells:
        shows_merges = path.suffix.lower() != ".ods"
        sheet = book.get_sheet_by_name(title, load_merged_cells=shows_merges)
        top, left = sheet.start or (0, 0)
        rows = enumerate(sheet.to_python(), top + 1)
        found = {(i, j): x for i, row in rows for j, x in enumerate(row, left + 1) if x != ""}
        merged = sheet.merged_cell_ranges if shows_merges else []
        return _filled_down(found, ((i + 1, j + 1, last + 1) for (i, j), (last, _) in merged))

    visible = calamine.SheetVisibleEnum.Visible
    return Book(
        book.sheet_names, [x.name for x in book.sheets_metadata if x.visible == visible], cells
    )


def _xlsx_cells(sheet: Any, is_stale: bool) -> Cells:
    """Return the cells of a sheet, with `UNCALCULATED` for each formula that has no true value.

    `is_stale` says that the workbook asks to be recalculated when it is opened.
    """
    # openpyxl's private parser is used, because its public readers pad every row, and show a
    # formula or its value but never both.
    from openpyxl.utils.escape import unescape
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    cells: Cells = {}
    formulas = []

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> None:
            cell = super().parse_cell(element)
            key, value = (cell["row"], cell["column"]), cell["value"]
            is_empty_text = value is None and element.get("t") == "str"  # a formula's true result
            if element.find(FORMULA_TAG) is not None and not is_empty_text:
                formulas.append(key)
            if value not in (None, ""):
                cells[key] = unescape(value) if isinstance(value, str) else value

        def parse_extensions(self, element: Any) -> None:
            """Skip extensions without openpyxl's warning, since they hold no cells."""

    book = sheet.parent
    styles = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
    with sheet._get_source() as source:
        parser = Parser(source, sheet._shared_strings, data_only=True, epoch=book.epoch, **styles)
        for _ in parser.parse():
            pass
    # A program that cannot calculate writes 0 for each formula, and asks the spreadsheet to do it.
    are_placeholders = is_stale and all(cells.get(key) in (None, 0, dt.time()) for key in formulas)
    cells |= {key: UNCALCULATED for key in formulas if are_placeholders or key not in cells}
    merged = parser.merged_cells.mergeCell if parser.merged_cells else []
    return _filled_down(cells, ((x.min_row, x.min_col, x.max_row) for x in merged))


def _filled_down(cells: Cells, merged: Iterable[tuple[int, int, int]]) -> Cells:
    """Copy the value of each merged cell into each of its rows that has other cells.

    `merged` has the top row, the left column and the bottom row of each merged range.
    """
    rows = {row for row, _ in cells}
    for top, column, bottom in merged:
        if (top, column) in cells:
            below = rows.intersection(range(top, bottom + 1))
            cells |= {(row, column): cells[top, column] for row in below}
    return cells
