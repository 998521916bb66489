"""The error and the warning that users see, and help with wording them."""

import difflib
import importlib
import inspect
import json
import os
import re
import reprlib
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_DIGITS = re.compile(r"\d+")
_MOST_CHOICES = 12

CHANGED_DATA = "The data has changed since the model was fitted. Fit it again."


class LeastwiseError(ValueError):
    """Something in the formula, the data or the arguments has to change."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(visible, message.split("\n"))))


class NoRowsError(LeastwiseError):
    """No row is left to fit."""


class LeastwiseWarning(UserWarning):
    """The result stands, but something about it deserves a look."""


def visible(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def encodable(texts: list[str]) -> list[str]:
    """Python's text may hold half of a surrogate pair, which no file can. It is spelled out."""
    if "".join(texts).isascii():
        return texts
    return [text.encode(errors="backslashreplace").decode() for text in texts]


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("leastwise."):
        frame, level = frame.f_back, level + 1
    warnings.warn(visible(message), LeastwiseWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """`a, b and c`, cut short after `most` items."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence offering the name that was meant, or else listing the nearest in order."""
    if meant := misspelt(name, known):
        return f"Did you mean '{meant}'?"
    shown = set(known)
    if len(shown) > _MOST_CHOICES:
        by_folded = {option.casefold(): option for option in known}
        nearest = difflib.get_close_matches(name.casefold()[:200], by_folded, _MOST_CHOICES, 0)
        shown = {by_folded[option] for option in nearest}
    choices = [*sorted(shown, key=_in_natural_order), *set(known).difference(shown)]
    return f"Choose from {listing(choices, len(shown), 'or')}." if known else "There are none."


def misspelt(name: str, known: Collection[str]) -> str | None:
    """The known name of which this looks like a slip. `x3` is another variable than `x1`."""
    digits = _DIGITS.findall(name)
    by_folded = {x.casefold(): x for x in known if _DIGITS.findall(x) == digits}
    nearest = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    if not nearest:
        return None
    # So is bill_width than bill_depth: a slip changes a letter or two, or adds or loses a part.
    blocks = difflib.SequenceMatcher(None, name.casefold()[:200], nearest[0]).get_matching_blocks()
    changed = min(len(name), len(nearest[0])) - sum(block.size for block in blocks)
    return by_folded[nearest[0]] if changed < 2 else None


def _in_natural_order(name: str) -> tuple[str, str]:
    return _DIGITS.sub(lambda number: number[0].zfill(20), name.casefold()), name


def scan_with(**option: object) -> str:
    """How a message spells a reading option. The command line respells it as a flag."""
    ((name, value),) = option.items()
    spelled = (
        repr(value) if isinstance(value, bool | tuple) else json.dumps(value, ensure_ascii=False)
    )
    return f"lw.scan(path, {name}={spelled})"


def optional_library(module: str, needed_for: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LeastwiseError(
            f"Reading {needed_for} needs {error.name}. Run: pip install 'leastwise[formats]'"
        ) from error


def require_choice(argument: str, value: object, options: Sequence[object]) -> None:
    if not isinstance(value, str | Integral | None) or value not in options:
        choices = listing(map(repr, options), most=len(options), last="or")
        raise LeastwiseError(f"{argument} must be {choices}, not {value!r}.")


def require_name(argument: str, value: object) -> None:
    if not isinstance(value, str):
        raise LeastwiseError(f"{argument} must be one name in quotes, not {reprlib.repr(value)}.")


def as_names(argument: str, value: Any) -> list[str]:
    """One name, or several."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    is_table = isinstance(value, Mapping) or hasattr(value, "columns")  # its values would be lost
    if is_table or not all(isinstance(name, str) for name in names):
        raise LeastwiseError(
            f"{argument} must be a name in quotes or a list of them, not {reprlib.repr(value)}."
        )
    return names


def require_switch(argument: str, value: object) -> None:
    if type(value).__name__ not in ("bool", "int"):  # NumPy's is a bool by name too
        raise LeastwiseError(f"{argument} must be True or False, not {reprlib.repr(value)}.")


def require_path(value: object) -> None:
    if not isinstance(value, str | os.PathLike):
        raise LeastwiseError(f"Give the name of one file, not {reprlib.repr(value)}.")


def require_probability(argument: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise LeastwiseError(f"{argument} must be a number between 0 and 1, not {value!r}.")


def require_count(argument: str, value: object, least: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise LeastwiseError(f"{argument} must be a whole number, {least} or more, not {value!r}.")
