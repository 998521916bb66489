"""R's operators, as they act inside a call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.arrays import Vector
from leastwise.data.columns import Factor, Logical, Times
from leastwise.design.collation import collation_key
from leastwise.design.factors import crossed
from leastwise.design.operand import Operand, Value, elementwise
from leastwise.design.stray_cells import is_number
from leastwise.errors import LeastwiseError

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
    if symbol == "!":
        return _logical(lambda a: 1 - _truth(a), x)
    return elementwise(np.negative if symbol == "-" else np.positive, x)


def binary(symbol: str, left: Operand, right: Operand) -> Value:
    if isinstance(left.value, Times) and isinstance(right.value, Times | str):
        right.value = right.times(left.value.unit)
    elif isinstance(right.value, Times) and isinstance(left.value, str):
        left.value = left.times(right.value.unit)
    if symbol in _ARITHMETIC:
        return elementwise(_ARITHMETIC[symbol], left, right)
    if symbol in _COMPARISONS:
        return _compare(symbol, left, right)
    if symbol == "%in%":
        return _is_among(left, right)
    if symbol == ":":
        return (
            _sequence(left, right)
            if left.is_constant
            else crossed([left, right], ":", first_slowest=True)
        )
    # As in R, one side can settle the answer although the other is missing.
    settled = 0.0 if symbol == "&" else 1.0

    def connect(a: Vector, b: Vector) -> Vector:
        a, b = _truth(a), _truth(b)
        return np.where((a == settled) | (b == settled), settled, np.minimum(a, b))

    return _logical(connect, left, right)


def _truth(values: Vector) -> Vector:
    return np.asarray(np.abs(np.sign(values)))


def _logical(function: Callable[..., Any], *operands: Operand) -> Logical:
    result = elementwise(function, *operands)
    if isinstance(result, np.ndarray):
        return Logical(result)
    return Logical(Operand(operands[0].expression, result, operands[0].chunk, {}).vector())


def _compare(symbol: str, left: Operand, right: Operand) -> Logical:
    compare = _COMPARISONS[symbol]
    is_text = [isinstance(side.value, Factor | str) for side in (left, right)]
    if not (all(is_text) or (any(is_text) and symbol in ("==", "!="))):
        return _logical(
            lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)), left, right
        )
    sides = [left.text(), right.text()]
    ranks = {label: rank for rank, label in enumerate(_common_order(symbol, left, right, sides))}
    a, b = (side.mapped([ranks[label] for label in side.levels]) for side in sides)
    return Logical(np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)))


def _common_order(symbol: str, left: Operand, right: Operand, sides: list[Factor]) -> list[str]:
    labels = list(dict.fromkeys(label for side in sides for label in side.levels))
    if symbol in ("==", "!="):
        return labels
    keys = {
        x: key for side in sides if side.keys for x, key in zip(side.levels, side.keys, strict=True)
    }
    if not keys:
        return sorted(labels, key=collation_key)
    if len(keys) < len(labels) or all(side.keys for side in sides):
        raise LeastwiseError(
            f"{left.expression} {symbol} {right.expression} needs a factor and one of its declared levels."
        )
    return sorted(labels, key=keys.__getitem__)


def _is_among(x: Operand, options: Operand) -> Logical:
    """As in R, a missing value is among the options only if NA is."""
    wanted = options.labels()
    if isinstance(x.value, Factor | Times | Logical):
        values = x.factor()
        found = np.append(np.isin(np.array(values.levels, object), wanted), "NA" in wanted)[
            values.codes
        ]
    else:
        numbers = [
            float(item)
            for item in options.constants()
            if not isinstance(item, str) or is_number(item)
        ]
        found = np.isin(x.vector(), numbers) | (x.missing() & ("NA" in wanted))
    return Logical(found.astype(float))


def _sequence(first: Operand, last: Operand) -> Value:
    start, span = first.number(), last.number() - first.number()
    if abs(span) >= limits.SEQUENCE_LENGTH:
        raise LeastwiseError(f"A sequence is limited to {limits.SEQUENCE_LENGTH:,} numbers.")
    return tuple((start + np.sign(span) * np.arange(int(abs(span)) + 1)).tolist())
