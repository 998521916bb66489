"""A table for a paper, which has a caption and is saved as LaTeX, HTML, Markdown or Word."""

import os
import re
from html import escape
from pathlib import Path
from typing import Any, NoReturn

from leastwise.support.display.escape import as_latex, as_markdown
from leastwise.support.display.table import Table
from leastwise.support.display.word import write_word
from leastwise.support.errors import LeastwiseError, require_path, require_switch, visible
from leastwise.support.writing import TABLE_MARK, replacing

_LABEL = r"[A-Za-z0-9:._-]+"
_PAGE = """<!doctype html>
<!-- {mark} -->
<html>
<head>
<meta charset="utf-8">
<title>{title}</title>
<style>
body > div {{ width: fit-content; min-width: 24em; margin: 2em auto; font-family: serif; }}
p {{ width: 0; min-width: 100%; }}
table {{ width: 100%; border-collapse: collapse; border-top: 2px solid; border-bottom: 2px solid; }}
thead {{ border-bottom: 1px solid; }}
th, td {{ padding: 0.1em 0.8em; font-weight: normal; }}
</style>
</head>
<body>
{table}
</body>
</html>
"""


class PaperTable(Table):
    """A table of formatted estimates, with any caption and any label by which to refer to it."""

    def __init__(
        self, *arguments: Any, caption: str | None = None, label: str | None = None, **options: Any
    ) -> None:
        if not isinstance(caption, str | None):
            raise LeastwiseError(f"caption must be text in quotes, not {caption!r:.60}.")
        # A label cannot be escaped, since LaTeX's references must find it as it was written.
        if label is not None and not (isinstance(label, str) and re.fullmatch(_LABEL, label)):
            raise LeastwiseError(
                f'label must be letters, digits and any of : . _ -, as in "tab:wages", not '
                f"{label!r:.60}."
            )
        if label and not caption:
            raise LeastwiseError("A label refers to the number in a caption. Give caption= too.")
        super().__init__(*arguments, title=[caption] if caption else [], **options)
        self._label = label

    def save(self, path: str | os.PathLike[str], *, booktabs: bool = False) -> None:
        """Write the table to a `.tex`, `.html`, `.md` or `.docx` file, as the name's ending says.

        A `.tex` file holds `to_latex(booktabs)`, for `\\input`. Word needs the extra `formats`.
        An existing file is replaced only if it is an earlier table from this method.
        """
        require_path(path)
        require_switch("booktabs", booktabs)
        suffix = Path(path).suffix.lower()
        if suffix not in (".tex", ".html", ".md", ".docx"):
            raise LeastwiseError(
                f"The name of the file must end in .tex, .html, .md or .docx, and {path} does "
                "not. For a spreadsheet, use to_csv()."
            )
        if booktabs and suffix != ".tex":
            raise LeastwiseError("booktabs is a LaTeX package. Leave it out, or save as .tex.")
        with replacing(path, "saved table", self._inputs) as scratch:
            if suffix == ".docx":
                write_word(scratch, self._laid_out(), self._caption, self.notes)
            elif suffix == ".tex":
                scratch.write_text(f"% {TABLE_MARK}\n{self.to_latex(booktabs)}\n", "utf-8")
            elif suffix == ".md":
                scratch.write_text(f"<!-- {TABLE_MARK} -->\n\n{self.to_markdown()}\n", "utf-8")
            else:
                title = escape(visible(self._caption or "Table"))
                page = _PAGE.format(mark=TABLE_MARK, title=title, table=self.to_html())
                scratch.write_text(page, "utf-8")

    def to_markdown(self) -> str:
        """Return the table as a Markdown pipe table, between any caption and the notes."""
        if not self._caption:
            return super().to_markdown()
        return f"Table: {as_markdown(self._caption)}\n\n{super().to_markdown()}"

    def to_latex(self, booktabs: bool = False) -> str:
        """Return the table as a LaTeX `tabular` and its notes, in a `table` if it has a caption.

        The result needs no LaTeX package, unless `booktabs` asks for that package's rules.
        """
        if not self._caption:
            return super().to_latex(booktabs)
        lines = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{as_latex(self._caption)}}}"]
        if self._label:
            lines.append(rf"\label{{{self._label}}}")
        tabular, *notes = super().to_latex(booktabs).split("\n\n")
        below = "\n\n".join(notes)
        return "\n".join([*lines, r"\smallskip", tabular, "", r"\smallskip", below, r"\end{table}"])

    def to_html(self) -> str:
        """Return the table as HTML, with its caption and notes. Any label is the element's id."""
        html = super().to_html()
        return html.replace("<div>", f'<div id="{self._label}">', 1) if self._label else html

    def sort(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuse, because sorting would part each estimate from its standard error."""
        raise LeastwiseError("This table's rows come in pairs. Order them with compare(keep=...).")

    def round(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuse, because the cells are already text."""
        raise LeastwiseError("This table's cells are already text. Give compare(digits=...).")

    @property
    def _caption(self) -> str:
        return " ".join(self.title)
