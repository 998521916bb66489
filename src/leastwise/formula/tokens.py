"""Cutting a formula into tokens, and pointing at a place in it."""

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
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_HINTS = {
    "[": "Name the column alone, choose rows with subset=, or put the whole name in backticks.",
    "%": "The operators with % are %in%, %% and %/%.",
    "−": "Use the keyboard's minus sign, -.",
    **dict.fromkeys("∼˜～", "Use the keyboard's tilde, ~."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
    **dict.fromkeys("\"'`", "It opens a quotation that is empty or never closed."),
}
_EXCERPT_REACH = 38


class Token(NamedTuple):
    kind: str
    text: str
    position: int


def tokenize(source: str) -> list[Token]:
    if len(source) > limits.FORMULA_CHARACTERS:
        raise LeastwiseError(
            f"A formula can have at most {limits.FORMULA_CHARACTERS:,} characters."
        )
    tokens = []
    for match in _TOKEN.finditer(source):
        kind, text = str(match.lastgroup), match.group()
        if kind == "unknown":
            hint = _HINTS.get(text, "If it is part of a column's name, put the name in backticks.")
            raise syntax_error(source, match.start(), f"Unexpected {text} in the formula. {hint}")
        if kind != "space":
            tokens.append(Token(kind, _SYNONYMS.get(text, text), match.start()))
    return [*tokens, Token("end", "", len(source))]


def unquoted(text: str) -> str:
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"(?s)\\(.)", lambda match: escapes.get(match[1], match[1]), text[1:-1])


def syntax_error(source: str, position: int, message: str) -> LeastwiseError:
    """The message, above the formula with a caret under the place."""
    start, stop = max(0, position - 2 * _EXCERPT_REACH), position + _EXCERPT_REACH
    line = re.sub(r"\s", " ", source)
    before = ("..." if start else "") + visible(line[start:position])
    after = line[position:stop] + ("..." if stop < len(source) else "")
    return LeastwiseError(f"{message}\n  {before}{after}\n  {' ' * len(before)}^")
