"""The cells of a workbook that are not empty, by row and column from 1."""

import datetime as dt
import io
import re
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from leastwise.support.errors import LeastwiseError, optional_library

GroupSums: TypeAlias = dict[tuple[int, int], object]

UNCALCULATED = "#FORMULA"
_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/spreadsheetml"
_ENCRYPTED_PART = "EncryptedPackage".encode("utf-16-le")


@dataclass(frozen=True)
class Book:
    titles: list[str]
    shown: list[str]
    cells: Callable[[str], GroupSums]


def xlsx_book(path: Path) -> Book:
    """By openpyxl, which alone keeps errors and formulas with no value apart from empty cells."""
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
    """xls, xlsb or ods."""
    content = path.read_bytes()
    if _ENCRYPTED_PART in content:
        raise LeastwiseError(f"{path.name} is protected by a password. Save a copy without one.")
    calamine = optional_library("python_calamine", path.name)
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))

    def cells(title: str) -> GroupSums:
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


def _xlsx_cells(sheet: Any, is_stale: bool) -> GroupSums:
    # The public readers pad every row, and show a formula or its value but never both.
    from openpyxl.utils.escape import unescape
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    cells: GroupSums = {}
    formulas = []

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> None:
            cell = super().parse_cell(element)
            key, value = (cell["row"], cell["column"]), cell["value"]
            if element.find(FORMULA_TAG) is not None and (
                value is not None or element.get("t") != "str"
            ):
                formulas.append(key)
            if value not in (None, ""):
                cells[key] = unescape(value) if isinstance(value, str) else value

        def parse_extensions(self, element: Any) -> None:
            """They hold no cells, and so need no warning."""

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


def _filled_down(cells: GroupSums, merged: Iterable[tuple[int, int, int]]) -> GroupSums:
    """A merged cell's value holds for each of its rows that has other cells."""
    rows = {row for row, _ in cells}
    for top, column, bottom in merged:
        if (top, column) in cells:
            below = rows.intersection(range(top, bottom + 1))
            cells |= {(row, column): cells[top, column] for row in below}
    return cells
