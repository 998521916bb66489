"""A table whose cells are already text, written out as plain text, HTML, Markdown or LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from leastwise.support.display.escape import as_html, as_latex, as_markdown
from leastwise.support.errors import visible

LINE_WIDTH = 80  # R's default width of the console


@dataclass(frozen=True)
class TextColumn:
    """A column's heading and formatted cells, which are aligned right unless `flush_left`."""

    heading: str
    cells: Sequence[str]
    flush_left: bool = False


@dataclass(frozen=True)
class TextTable:
    """Row labels and formatted columns, with any `legend` that explains significance stars."""

    row_labels: Sequence[str]
    columns: Sequence[TextColumn]
    legend: Sequence[str] = ()
    rules: Sequence[int] = ()  # rows with a line above them, in formats that draw lines
    # In LaTeX and HTML, a table for a paper has centred columns, since stars would otherwise push
    # each estimate out of line with its standard error.
    is_for_paper: bool = False

    def plain(self) -> str:
        """Write the table as R prints a matrix: columns that do not fit continue underneath."""
        labels = _aligned(TextColumn("", self.row_labels, flush_left=True))
        panels: list[list[list[str]]] = [[labels]]
        used = width_of(labels[0])
        for cells in map(_aligned, self.columns):
            used += 1 + width_of(cells[0])
            if used >= LINE_WIDTH and len(panels[-1]) > 1:
                panels.append([labels])
                used = width_of(labels[0]) + 1 + width_of(cells[0])
            panels[-1].append(cells)
        lines = [" ".join(row) for panel in panels for row in zip(*panel, strict=True)]
        if self.legend:
            lines += ["---", *self.legend]
        return "\n".join(lines)

    def html(self) -> str:
        sides = self._sides()
        lines = []
        for number, row in enumerate(self.rows(as_html)):
            cell_tag = "th" if number == 0 else "td"
            tags = ["th"] + [cell_tag] * len(self.columns)
            rule = ";border-top:1px solid" if number - 1 in self.rules else ""
            cells = (
                f'<{tag} style="text-align:{side}{rule}">{cell}</{tag}>'
                for tag, side, cell in zip(tags, sides, row, strict=True)
            )
            lines.append(f"<tr>{''.join(cells)}</tr>")
        head = lines[0]
        body = "\n".join(lines[1:])
        return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"

    def markdown(self) -> str:
        head, *body = self.rows(as_markdown)
        rule = [":--" if left else "--:" for left in self._flush_left()]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))

    def latex(self, booktabs: bool = False) -> str:
        if booktabs:
            top, middle, bottom = r"\toprule", r"\midrule", r"\bottomrule"
        else:
            top = middle = bottom = r"\hline"
        escape = _typeset if booktabs or self.is_for_paper else as_latex
        head, *body = (" & ".join(row) + r" \\" for row in self.rows(escape))
        for row in self.rules:
            body[row] = f"{middle}\n{body[row]}"
        sides = "".join(side[0] for side in self._sides())
        opening = [rf"\begin{{tabular}}{{{sides}}}", top, head, middle]
        return "\n".join([*opening, *body, bottom, r"\end{tabular}"])

    def _sides(self) -> list[str]:
        """Return "left", "right" or "center" for each column, starting with the row labels."""
        if self.is_for_paper:
            return ["left", *["center"] * len(self.columns)]
        return ["left" if left else "right" for left in self._flush_left()]

    def _flush_left(self) -> list[bool]:
        """Return whether each column is aligned left, starting with that of the row labels."""
        return [True, *(column.flush_left for column in self.columns)]

    def rows(self, escape: Callable[[str], str]) -> Iterator[list[str]]:
        """Yield the escaped cells of the headings and then of each row, with the label first."""
        columns = [["", *self.row_labels], *([c.heading, *c.cells] for c in self.columns)]
        for row in zip(*columns, strict=True):
            yield [escape(cell.strip()) for cell in row]


def with_true_minus(cell: str) -> str:
    """Return a cell with a minus in place of a hyphen as the sign of each negative number."""
    is_numeric = re.fullmatch(r"[-\d.,e+ ()\[\]*†]+", cell)
    return re.sub(r"(?<![\de])-(?=\d)", "−", cell) if is_numeric else cell


def without_stars(cell: str) -> tuple[str, str]:
    """Return a cell without any stars or dagger that follow its number, and then those marks."""
    number = re.sub(r"(?<=\d)[*†]+$", "", cell)
    return number, cell.removeprefix(number)


def _typeset(cell: str) -> str:
    """Escape a cell for LaTeX, with a true minus for a negative number and any stars raised."""
    number, marks = without_stars(with_true_minus(cell))
    raised = marks.replace("†", r"\dagger")
    return f"{as_latex(number)}$^{{{raised}}}$" if marks else as_latex(number)


def named_vector(names: Sequence[str], cells: Sequence[str], gap: int = 1) -> str:
    """Write values under their names, all equally wide, as R prints a named vector.

    `gap` is the number of spaces after each column.
    """
    names = [visible(name) for name in names]
    width = max(map(width_of, [*names, *cells]))
    per_line = max(1, LINE_WIDTH // (width + gap))
    lines = []
    for start in range(0, len(names), per_line):
        for texts in (names, cells):
            on_line = texts[start : start + per_line]
            lines.append("".join(padded(text, width) + " " * gap for text in on_line))
    return "\n".join(lines)


def width_of(text: str) -> int:
    """Return how many columns of a terminal the text takes.

    A combining accent takes none, and a wide East Asian character takes two.
    """
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def padded(text: str, width: int, flush_left: bool = False) -> str:
    padding = " " * (width - width_of(text))
    return text + padding if flush_left else padding + text


def _aligned(column: TextColumn) -> list[str]:
    """Return a column's heading and cells, all padded to one width."""
    texts = [
        text if text.isprintable() else visible(text) for text in (column.heading, *column.cells)
    ]
    width = max(map(width_of, texts))
    return [padded(text, width, column.flush_left) for text in texts]
