"""R's operators as they act inside a call such as `I()`, where they compute values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.sources.columns import Factor, Logical, label_of
from leastwise.data.sources.long_numbers import (
    identities,
    identity_of,
    may_have_merged,
    remainders_of,
)
from leastwise.data.sources.spelling import is_number
from leastwise.data.sources.times import Times
from leastwise.design.collation import collation_key
from leastwise.design.factors import crossed, level_order
from leastwise.design.operand import FORMAT_1, Operand, Value, as_stored, elementwise, on_one_clock
from leastwise.design.value_labels import labels_by_code, numeric_codes
from leastwise.design.vectors import sequence
from leastwise.support.arrays import Labels, Vector
from leastwise.support.errors import LeastwiseError, suggestion

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": lambda a, b: a == b,
    "!=": lambda a, b: a != b,
    "<": lambda a, b: a < b,
    ">": lambda a, b: a > b,
    "<=": lambda a, b: a <= b,
    ">=": lambda a, b: a >= b,
}


def unary(symbol: str, x: Operand) -> Value:
    """Return the value of `!x`, `-x` or `+x`."""
    if symbol == "!":
        return _logical(lambda a: 1 - _truth(a), x)
    return as_stored(elementwise(np.negative if symbol == "-" else np.positive, x), x)


def binary(symbol: str, left: Operand, right: Operand) -> Value:
    """Return the value of `left symbol right`."""
    if symbol == "%in%" or symbol in _COMPARISONS:
        left, right = _as_codes_beside(left, right), _as_codes_beside(right, left)
    if symbol == "%in%":
        return _is_among(left, right)
    if symbol in _ARITHMETIC or symbol in _COMPARISONS:
        _, (left, right) = on_one_clock([left, right])
    if symbol in _ARITHMETIC:
        result = elementwise(_ARITHMETIC[symbol], left, right)
        if FORMAT_1 in left.learned:  # in the first saved format, such a result is never a time
            return result
        return _as_time(symbol, left.value, right.value, result)
    if symbol in _COMPARISONS:
        return _compare(symbol, left, right)
    if symbol == ":" and left.is_constant:
        return sequence(left.number(), right.number())
    if symbol == ":":
        return crossed([left, right], ":", first_slowest=True)
    # The operator is & or |. As in R, one side can settle the answer although the other is missing.
    settled = 0.0 if symbol == "&" else 1.0

    def connect(a: Vector, b: Vector) -> Vector:
        a, b = _truth(a), _truth(b)
        return np.where((a == settled) | (b == settled), settled, np.minimum(a, b))

    return _logical(connect, left, right)


def _as_codes_beside(x: Operand, other: Operand) -> Operand:
    """Return a labelled column as its codes, if `other` holds numbers or text that is no label.

    Anything else is returned unchanged. So `school == 12` and `school == "High school"` both work.
    """
    if not (labels := labels_by_code(x)) or isinstance(other.value, Factor):
        return x
    constants = other.constants() if other.is_constant else ()
    texts = [item for item in constants if isinstance(item, str)]
    if not texts and (numbers := numeric_codes(x)) is not None:
        return replace(x, value=numbers)
    if set(texts).isdisjoint(labels.values()):
        codes = {label: label_of(code) for code, label in labels.items()}
        given = x.factor()
        levels = [codes.get(level, level) for level in given.levels]
        return replace(x, value=Factor(given.codes, levels, is_text=True))
    return x


def _as_time(symbol: str, left: Value, right: Value, result: Value) -> Value:
    """Return the `result` of arithmetic as a date or a length of time, if it is one.

    A date plus or minus an amount is a date. The difference of two dates is a length of time, and
    so is a length that is added to, subtracted from or scaled. Anything else is a plain number.
    """
    times = [x for x in (left, right) if isinstance(x, Times)]
    dates = [x for x in times if not x.is_span]
    if not (times and isinstance(result, np.ndarray)):
        return result
    if len(dates) == 1 and (symbol == "+" or (symbol == "-" and left is dates[0])):
        return replace(dates[0], values=result)
    is_gap = (symbol, len(dates)) in {("-", 2), ("-", 0), ("+", 0)}
    is_scaled = not dates and (symbol, len(times)) in {("*", 1), ("/", 1)}
    return Times(result, times[0].unit, is_span=True) if is_gap or is_scaled else result


def _truth(values: Vector) -> Vector:
    """Return 1 for a number that is not zero, 0 for zero, and NaN for NaN."""
    return np.asarray(np.abs(np.sign(values)))


def _logical(function: Callable[..., Any], *operands: Operand) -> Logical:
    """Apply a function that gives 1, 0 or NaN row by row, and return the result as truth values."""
    result = elementwise(function, *operands)
    if isinstance(result, np.ndarray):
        return Logical(result)
    return Logical(Operand(operands[0].expression, result, operands[0].chunk, {}).vector())


def _compare(symbol: str, left: Operand, right: Operand) -> Logical:
    """Compare two operands as numbers or as text. The result is missing where either side is.

    Text is ordered alphabetically, unless one side is a factor, whose levels then give the order.
    """

    def compare(a: Vector, b: Vector) -> Vector:
        return np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[symbol](a, b))

    both = left, right
    if any(remainders_of(x.value) is not None for x in both):
        return _compare_exactly(symbol, left, right)
    has_text = any(isinstance(x.value, Factor | str) for x in both)
    is_order = symbol not in ("==", "!=")
    has_numbers = any(not isinstance(x.value, Factor | str) and not x.missing().all() for x in both)
    has_ranks = any(isinstance(x.value, Factor) and x.value.ordered for x in both)
    if not has_text or (is_order and has_numbers and not has_ranks):
        left, right = _rounded_like(left, right), _rounded_like(right, left)
        return _logical(compare, left, right)
    sides = [_as_text_beside(left, right), _as_text_beside(right, left)]
    order = sorted({label for side in sides for label in side.levels}, key=collation_key)
    if is_order:
        order = _declared_order(left, right) or _declared_order(right, left) or order
    ranks = (np.where(side.codes < 0, np.nan, side.codes_among(order)) for side in sides)
    return Logical(compare(*ranks))


def _compare_exactly(symbol: str, left: Operand, right: Operand) -> Logical:
    """Compare numbers that have more digits than a float holds, such as 64-bit ids."""
    a, b = _identities(left), _identities(right)
    known = ~(np.isnan(a) | np.isnan(b))
    return Logical(np.where(known, _COMPARISONS[symbol](a, b), np.nan))


def _identities(x: Operand) -> Labels:
    """Return exact values: floats, or complex numbers that add the remainder that a float lacks."""
    if isinstance(x.value, Factor):
        return np.array([*map(identity_of, x.value.levels), np.nan])[x.value.codes]
    if not x.is_constant:
        return identities(x.vector())
    if any(not isinstance(item, str) and may_have_merged(np.array(item)) for item in x.constants()):
        raise LeastwiseError("A number with more than 15 digits, such as an id, must be in quotes.")
    return np.array(list(map(identity_of, x.labels())))


def _rounded_like(x: Operand, other: Operand) -> Operand:
    """Return a constant number rounded to the precision of `other`, and anything else as it is."""
    is_plain = isinstance(x.value, np.ndarray) and x.is_constant
    return replace(x, value=other.comparable(x)) if is_plain else x


def _as_text_beside(x: Operand, other: Operand) -> Factor:
    """Return `x` as a factor, in the spelling that `other` would have for the same value.

    A file's `01` and `F` are read as 1 and FALSE, so the strings "01" and "F" must match those too.
    """
    if isinstance(x.value, str) and isinstance(other.value, np.ndarray) and is_number(x.value):
        return replace(x, value=np.array(float(x.value))).text()
    if isinstance(x.value, str) and isinstance(other.value, Logical):
        return replace(x, value=_spelled_as_truth(x.value)).text()
    return x.text()


def _spelled_as_truth(text: str) -> str:
    return {"T": "TRUE", "F": "FALSE"}.get(text, text.upper())


def _declared_order(x: Operand, other: Operand) -> list[str] | None:
    """Return the levels of `x` in order, or None if it is not a factor.

    A value on either side that is not among those levels has no rank, and is refused.
    """
    if (order := level_order(x)) is not None:
        for side in (x, other):
            if unknown := set(side.text().levels).difference(order):
                raise LeastwiseError(
                    f"{x.expression} has no level '{min(unknown)}'. "
                    f"{suggestion(min(unknown), order)}"
                )
    return order


def _is_among(x: Operand, options: Operand) -> Logical:
    """Return `x %in% options`. As in R, a missing value is among the options only if NA is."""
    if remainders_of(x.value) is not None:
        found = np.isin(_identities(x), _identities(options))
        return Logical((found | (x.missing() & ("NA" in options.labels()))).astype(float))
    # In the first saved format, a time is matched by its label, and only to the items of a c().
    is_format_1_time = isinstance(x.value, Times) and FORMAT_1 in x.learned
    wanted = [] if is_format_1_time and isinstance(options.value, str) else options.labels()
    if isinstance(x.value, Logical):
        wanted = [_spelled_as_truth({"1": "T", "0": "F"}.get(label, label)) for label in wanted]
    if is_format_1_time or isinstance(x.value, Factor | Logical):
        values = x.factor()
        by_code = np.append(np.isin(np.array(values.levels, object), wanted), "NA" in wanted)
        found = by_code[values.codes]
    else:
        items = [item for item in options.constants() if item == item]  # all but NA
        if not isinstance(x.value, Times):
            items = [float(item) for item in items if not isinstance(item, str) or is_number(item)]
        numbers = x.comparable(replace(options, value=tuple(items)))
        found = np.isin(x.vector(), numbers) | (x.missing() & ("NA" in wanted))
    return Logical(found.astype(float))
