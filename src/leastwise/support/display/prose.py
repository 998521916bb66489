"""Paragraphs for terminals and notebooks, and the base of every printable result."""

import textwrap
from collections.abc import Iterable
from typing import Self

from leastwise.support.display.escape import as_html
from leastwise.support.display.text_table import LINE_WIDTH
from leastwise.support.errors import LeastwiseError, visible


class Printable:
    """A result that shows at the prompt as it prints, as results do in R."""

    def __repr__(self) -> str:
        return str(self)


class NotAMethod:
    """A value that users may take for a method, as in `fit.coef()`."""

    def __call__(self, *frame: object) -> Self:
        # pandas calls whatever can be called with its frame, as in `data.assign(b=fit.coef)`.
        if frame and type(frame[0]).__module__.startswith("pandas"):
            return self
        raise LeastwiseError(
            "This is a value and not a method, so leave out the parentheses: "
            'write fit.coef, or fit.coef["x"] for one part of it.'
        )


def capitalized(phrase: object) -> str:
    """Capitalize the first letter. Unlike `str.capitalize`, this keeps the case of the rest."""
    text = str(phrase)
    return text[:1].upper() + text[1:]


def wrapped(paragraph: str, first: str = "", later: str = "") -> str:
    """Wrap a paragraph to the line width. `first` starts its first line, and `later` the others."""
    return textwrap.fill(
        visible(paragraph),
        LINE_WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def html_lines(lines: Iterable[str], small: bool = False) -> str:
    """Return the non-empty lines, escaped, as one HTML paragraph, or "" if there are none."""
    body = "<br>\n".join(as_html(line) for line in lines if line)
    style = ' style="font-size:90%"' if small else ""
    return f"<p{style}>{body}</p>\n" if body else ""
