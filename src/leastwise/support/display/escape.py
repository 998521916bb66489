"""Escaping users' text, so that HTML, LaTeX, Markdown and Matplotlib show it literally."""

import html
import re

from leastwise.support.errors import visible

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", "²": r"\textsuperscript{2}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}"}
    | {"×": r"\texttimes{}"}
)
_MARKDOWN = re.compile(r"[\\`*_\[\]|$~^]")


def as_html(text: str) -> str:
    # Notebooks typeset whatever lies between dollar signs, unless a tag separates the signs.
    return html.escape(visible(text)).replace("$", "<span>$</span>")


def as_latex(text: str) -> str:
    return visible(text).translate(_LATEX)


def as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(visible(text), quote=False))


def as_plot_text(text: str) -> str:
    """Escape dollar signs, between which Matplotlib would typeset mathematics."""
    return visible(text).replace("$", r"\$")
