"""Splitting a formula into tokens, and showing where in it a syntax error lies."""

import math
import re
from typing import NamedTuple

from leastwise.formula.syntax import NAME_PATTERN
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, visible

CONSTANTS = {
    "TRUE": True,
    "FALSE": False,
    "NULL": None,
    "NA": math.nan,
    "NaN": math.nan,
    "Inf": math.inf,
}

_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
      | (?P<name>{NAME_PATTERN}(?:::{NAME_PATTERN})?)
      | (?P<backticks>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<operator>\*\*|%%|%/%|%in%|[<>=!]=|&&|\|\||[-+*/^:~()<>=!&|,$])
      | (?P<unknown>.)""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {"**": "^", "&&": "&"}
# The advice to give for a character that no token can start with.
_HINTS = {
    "[": "Name the column alone, choose rows with subset=, or put the whole name in backticks.",
    "%": "The operators with % are %in%, %% and %/%.",
    "−": "Use the keyboard's minus sign, -.",
    **dict.fromkeys("∼˜～", "Use the keyboard's tilde, ~."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
    **dict.fromkeys("\"'`", "It opens a quotation that is empty or never closed."),
}
# An error quotes this many characters from its position on, and twice as many before it.
_EXCERPT_REACH = 38


class Token(NamedTuple):
    kind: str  # the name of a group in `_TOKEN`, or "end"
    text: str
    position: int


def tokenize(source: str) -> list[Token]:
    """Return the tokens of a formula, without spaces or comments, and then an "end" token."""
    if len(source) > limits.FORMULA_CHARACTERS:
        raise LeastwiseError(
            f"A formula can have at most {limits.FORMULA_CHARACTERS:,} characters."
        )
    tokens: list[Token] = []
    for match in _TOKEN.finditer(source):
        kind, text = str(match.lastgroup), match.group()
        if kind == "unknown":
            hint = _HINTS.get(text, "If it is part of a column's name, put the name in backticks.")
            if text == "[" and tokens and tokens[-1].text in ("in", "%in%"):
                hint = "Write a list with c(), as in g %in% c(4, 6)."
            raise syntax_error(source, match.start(), f"Unexpected {text} in the formula. {hint}")
        if kind != "space":
            tokens.append(Token(kind, _SYNONYMS.get(text, text), match.start()))
    return [*tokens, Token("end", "", len(source))]


def unquoted(text: str) -> str:
    """Return a quoted string or name without its quotes, and with its escapes resolved."""
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"(?s)\\(.)", lambda match: escapes.get(match[1], match[1]), text[1:-1])


def syntax_error(source: str, position: int, message: str) -> LeastwiseError:
    """Return an error that shows the message, then the formula with a caret at `position`."""
    start = max(0, position - 2 * _EXCERPT_REACH)
    stop = position + _EXCERPT_REACH
    line = re.sub(r"\s", " ", source)
    before = ("..." if start else "") + visible(line[start:position])
    after = line[position:stop] + ("..." if stop < len(source) else "")
    return LeastwiseError(f"{message}\n  {before}{after}\n  {' ' * len(before)}^")
