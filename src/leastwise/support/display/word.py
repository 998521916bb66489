"""Writing a table as a Word document, in the style of a journal: three rules and no grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leastwise.support.display.text_table import TextTable, width_of, with_true_minus, without_stars
from leastwise.support.errors import optional_library, visible
from leastwise.support.writing import TABLE_MARK

_TEXT_POINTS = 10
_NOTE_POINTS = 8
_CELL_MARGINS = 14  # in points, on both sides together
_CHARACTER_WIDTH = 5.5  # in points, a little more than that of a digit
_PAGE_MARGIN = 72  # in points


def write_word(path: Path, text: TextTable, caption: str, notes: Sequence[str]) -> None:
    """Write a document that holds the caption, the table and its notes."""
    docx = optional_library("docx", path.name, action="Writing")
    points = docx.shared.Pt
    document = docx.Document()
    properties = document.core_properties
    properties.author = properties.comments = ""
    # Word replaces this mark when it saves the file, so a document that was edited is left alone.
    properties.last_modified_by = TABLE_MARK
    usual = document.styles["Normal"]
    usual.font.name, usual.font.size = "Times New Roman", points(_TEXT_POINTS)
    usual.paragraph_format.space_after = points(0)
    if caption:
        style = document.styles["Caption"]
        style.font.size, style.font.color.rgb = usual.font.size, docx.shared.RGBColor(0, 0, 0)
        style.paragraph_format.keep_with_next = True
        style.paragraph_format.space_after = points(6)
        document.add_paragraph(visible(caption), style)

    rows = list(text.rows(lambda cell: with_true_minus(visible(cell))))
    widths = [
        points(_CELL_MARGINS + _CHARACTER_WIDTH * max(map(width_of, column)))
        for column in zip(*rows, strict=True)
    ]
    widths = _fitted_to_page(docx, document.sections[0], widths)
    table = document.add_table(len(rows), len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    ruled_above = {0, 1, *(row + 1 for row in text.rules)}
    for number, (row, contents) in enumerate(zip(table.rows, rows, strict=True)):
        sides = ["top"] if number in ruled_above else []
        if number == len(rows) - 1:
            sides.append("bottom")
        for place, (cell, content) in enumerate(zip(row.cells, contents, strict=True)):
            cell.width = widths[place]
            _draw_rules(docx, cell, sides)
            _fill(docx, cell.paragraphs[0], content, is_label=place == 0)
    # The headings are repeated on each page of a long table.
    table.rows[0]._tr.get_or_add_trPr().append(docx.oxml.OxmlElement("w:tblHeader"))

    for note in [*text.legend, *notes]:
        paragraph = document.add_paragraph()
        paragraph.paragraph_format.space_before = points(3)
        paragraph.add_run(visible(note)).font.size = points(_NOTE_POINTS)
    document.save(str(path))


def _fitted_to_page(docx: Any, page: Any, widths: list[int]) -> list[int]:
    """Turn the page on its side if the table needs that, and return widths that fit on it."""
    margin = page.left_margin = page.right_margin = docx.shared.Pt(_PAGE_MARGIN)
    if sum(widths) > page.page_width - 2 * margin:
        page.orientation = docx.enum.section.WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    share = min(1, (page.page_width - 2 * margin) / sum(widths))
    return [docx.shared.Emu(int(share * width)) for width in widths]


def _fill(docx: Any, paragraph: Any, content: str, is_label: bool) -> None:
    """Write a row's label on the left, or else centre the cell and raise any stars."""
    if is_label:
        paragraph.add_run(content)
        return
    paragraph.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH.CENTER
    number, marks = without_stars(content)
    paragraph.add_run(number)
    if marks:
        paragraph.add_run(marks).font.superscript = True


def _draw_rules(docx: Any, cell: Any, sides: Sequence[str]) -> None:
    """Draw a line along these sides of a cell, for which python-docx has no method."""
    if not sides:
        return
    lines = "".join(f'<w:{side} w:val="single" w:sz="6" w:color="auto"/>' for side in sides)
    borders = f"<w:tcBorders {docx.oxml.ns.nsdecls('w')}>{lines}</w:tcBorders>"
    cell._tc.get_or_add_tcPr().append(docx.oxml.parse_xml(borders))
