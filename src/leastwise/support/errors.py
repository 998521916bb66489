"""The errors and warnings that users see, helpers that word them, and checks of arguments.

Each `require_` function raises a `LeastwiseError` unless `value` is acceptable. Its `argument` is
the name by which the message calls the value.
"""

import difflib
import importlib
import inspect
import json
import linecache
import os
import re
import reprlib
import traceback
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

# The characters that must not reach a terminal as they are: control codes, line and paragraph
# separators, the marks that change the direction of text, and halves of surrogate pairs.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_DIGITS = re.compile(r"\d+")
_MOST_CHOICES = 12  # how many names a suggestion may list
_COMPARED_CHARACTERS = 200  # a longer name is cut before matching, whose time can be quadratic

CHANGED_DATA = "The data has changed since the model was fitted. Fit it again."


class LeastwiseError(ValueError):
    """The error raised when something in the formula, the data or the arguments has to change."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(visible, message.split("\n"))))

    def _render_traceback_(self) -> list[str]:
        """Return what IPython shows: the lines of the user's own cells, and then the message.

        The mistake is not in this package, so its frames would only bury the advice.
        """
        lines = []
        for frame, number in traceback.walk_tb(self.__traceback__):
            if frame.f_globals.get("__name__") == "__main__":
                code = linecache.getline(frame.f_code.co_filename, number).strip()
                lines.append(f"Line {number}: {visible(code)}")
        return [*lines, f"LeastwiseError: {self}"]


class NoRowsError(LeastwiseError):
    """The error raised when no row is left to fit or to score."""


class LeastwiseWarning(UserWarning):
    """The warning given when a result stands, but something about it deserves a look."""


def visible(text: str) -> str:
    """Replace control characters by their escapes, so that users' text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def encodable(texts: list[str]) -> list[str]:
    """Return the texts in a form that can be encoded as UTF-8.

    A Python string may hold half of a surrogate pair, which no UTF-8 file can. Any such character
    is replaced by its backslash escape.
    """
    if "".join(texts).isascii():
        return texts
    return [text.encode(errors="backslashreplace").decode() for text in texts]


def warn(message: str) -> None:
    """Give a `LeastwiseWarning` that points at the first caller outside this package."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("leastwise."):
        frame = frame.f_back
        level += 1
    warnings.warn(visible(message), LeastwiseWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Join items into a phrase such as `a, b and c`.

    Items after the first `most` are only counted, as in `a, b and 5 more`. `last` is the word that
    comes before the final item.
    """
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Collection[str]) -> str:
    """Return a sentence that helps a user who gave a `name` that is not among the `known` ones.

    If the name looks like a typing error, the sentence asks "Did you mean ...?". Otherwise it lists
    the known names, or the most similar of them if there are many.
    """
    if meant := misspelt(name, known):
        return f"Did you mean '{meant}'?"
    shown = set(known)
    if len(shown) > _MOST_CHOICES:
        by_folded = {option.casefold(): option for option in known}
        folded = name.casefold()[:_COMPARED_CHARACTERS]
        nearest = difflib.get_close_matches(folded, by_folded, _MOST_CHOICES, cutoff=0)
        shown = {by_folded[option] for option in nearest}
    # The names that are not shown go last, where `listing` only counts them.
    choices = [*sorted(shown, key=_in_natural_order), *set(known).difference(shown)]
    return f"Choose from {listing(choices, len(shown), 'or')}." if known else "There are none."


def misspelt(name: str, known: Collection[str]) -> str | None:
    """Return the known name of which `name` looks like a misspelling, or None if there is none.

    Case is ignored. Names with different digits never match, because `x3` is another variable than
    `x1` and not a slip for it.
    """
    digits = _DIGITS.findall(name)
    by_folded = {x.casefold(): x for x in known if _DIGITS.findall(x) == digits}
    folded = name.casefold()[:_COMPARED_CHARACTERS]
    nearest = difflib.get_close_matches(folded, by_folded, n=1)
    if not nearest:
        return None
    # Similar names such as bill_width and bill_depth are different variables too. A slip may add or
    # lose a part, but it leaves at most one letter of the shorter name unmatched.
    blocks = difflib.SequenceMatcher(None, folded, nearest[0]).get_matching_blocks()
    unmatched = min(len(name), len(nearest[0])) - sum(block.size for block in blocks)
    return by_folded[nearest[0]] if unmatched < 2 else None


def _in_natural_order(name: str) -> tuple[str, str]:
    """Return a sort key that ignores case and puts `x2` before `x10`."""
    return _DIGITS.sub(lambda number: number[0].zfill(20), name.casefold()), name


def scan_with(**option: object) -> str:
    """Return the call that sets one reading option, such as `lw.scan(path, skip=2)`.

    Messages must suggest an option in this form, because the command line recognises it and
    rewrites it as a flag.
    """
    ((name, value),) = option.items()
    if isinstance(value, bool | tuple):
        spelled = repr(value)
    else:
        spelled = json.dumps(value, ensure_ascii=False)
    return f"lw.scan(path, {name}={spelled})"


def optional_library(module: str, needed_for: str, action: str = "Reading") -> Any:
    """Import a module of the extra `formats`, or raise an error that says how to install it.

    `needed_for` names the file that cannot be read, or written, without the module.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LeastwiseError(
            f"{action} {needed_for} needs {error.name}. Run: pip install 'leastwise[formats]'"
        ) from error


def require_choice(argument: str, value: object, options: Sequence[object]) -> None:
    if not isinstance(value, str | Integral | None) or value not in options:
        choices = listing(map(repr, options), most=len(options), last="or")
        raise LeastwiseError(f"{argument} must be {choices}, not {value!r}.")


def require_name(argument: str, value: object) -> None:
    if not isinstance(value, str):
        raise LeastwiseError(f"{argument} must be one name in quotes, not {reprlib.repr(value)}.")


def as_names(argument: str, value: Any) -> list[str]:
    """Return an argument that is one name or several as a list of names, or else raise an error."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    # Iterating over a dict or a frame gives names too, but would silently ignore its values.
    is_table = isinstance(value, Mapping) or hasattr(value, "columns")
    if is_table or not all(isinstance(name, str) for name in names):
        raise LeastwiseError(
            f"{argument} must be a name in quotes or a list of them, not {reprlib.repr(value)}."
        )
    return names


def require_switch(argument: str, value: object) -> None:
    """Require True or False. The integers 0 and 1 are accepted too."""
    # NumPy's boolean is also named "bool".
    if type(value).__name__ not in ("bool", "int") or value not in (0, 1):
        raise LeastwiseError(f"{argument} must be True or False, not {reprlib.repr(value)}.")


def require_path(value: object) -> None:
    if not isinstance(value, str | os.PathLike):
        raise LeastwiseError(f"Give the name of one file, not {reprlib.repr(value)}.")


def require_probability(argument: str, value: object) -> None:
    """Require a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise LeastwiseError(f"{argument} must be a number between 0 and 1, not {value!r}.")


def require_count(argument: str, value: object, least: int = 0) -> None:
    """Require a whole number that is `least` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise LeastwiseError(f"{argument} must be a whole number, {least} or more, not {value!r}.")
