"""Escaping users' text, so that HTML, LaTeX, Markdown and Matplotlib show it literally."""

import html
import re

from leastwise.support.errors import visible

# pdfLaTeX stops at these characters, which are common in labels, unless they are in mathematics.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATHEMATICS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True))
_MATHEMATICS |= {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty"}

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", "²": r"\textsuperscript{2}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}"}
    | {"×": r"\texttimes{}", "−": "$-$", '"': r'\texttt{"}'}
    | {character: f"$\\{name}$" for character, name in _MATHEMATICS.items()}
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
