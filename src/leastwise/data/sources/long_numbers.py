"""Numbers with more digits than a float holds: 64-bit ids, and times to the nanosecond.

Arithmetic may round them, but two that differ must never become one level or one group. So such a
column carries the remainder that each float lacks. The *identity* of a value is then the pair of
both, held as a complex number because NumPy sorts, searches and compares those as pairs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.data.sources.spelling import is_number
from leastwise.support.arrays import Labels, Vector

LARGEST_EXACT_INTEGER = 2.0**53


class WithRemainders(np.ndarray[Any, np.dtype[np.float64]]):
    """Floats that keep their remainders when rows are chosen, and lose them in any arithmetic."""

    remainders: Any = None

    def __getitem__(self, rows: Any) -> Any:
        chosen = np.asarray(self)[rows]
        if self.remainders is None or np.ndim(chosen) != 1:
            return chosen
        return with_remainders(chosen, self.remainders[rows])

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_remainders, (np.asarray(self), self.remainders)


def with_remainders(values: Vector, remainders: Labels | None) -> Vector:
    if remainders is None:
        return values
    carrier = values.view(WithRemainders)
    carrier.remainders = remainders
    return carrier


def from_integers(integers: Labels, floats: Vector) -> Vector:
    """The `floats` to which some 64-bit integers were rounded, with their remainders."""
    # Taking the halves apart keeps every step exact, even at the ends of the range.
    high, low = (integers >> 32).astype(float) * 2.0**32, (integers & 0xFFFFFFFF).astype(float)
    return with_remainders(floats, np.nan_to_num(high - floats + low))


def remainders_of(values: object) -> Labels | None:
    return getattr(values, "remainders", None)


def identities(values: Vector) -> Labels:
    """Numbers that are equal only where the values are."""
    remainders = remainders_of(values)
    return values if remainders is None else np.asarray(values) + 1j * remainders


def may_have_merged(values: Vector) -> bool:
    """Whether two whole numbers, such as IDs, could have been rounded into one."""
    if remainders_of(values) is not None:
        return False
    return bool(((np.abs(values) > LARGEST_EXACT_INTEGER) & np.isfinite(values)).any())


def whole_number(identity: complex) -> int:
    return int(identity.real) + int(identity.imag)


def identity_of(text: str) -> complex:
    """The identity of a number that is written as text, or NaN if the text is no number."""
    if not is_number(text):
        return np.nan
    is_whole = text.strip().lstrip("+-").isdecimal() and len(text) < 40
    lost = int(text) - int(float(text)) if is_whole else 0
    return complex(float(text), lost) if lost else float(text)


def concatenated(parts: Sequence[Vector]) -> Vector:
    values, remainders = (
        np.concatenate(list(map(np.asarray, parts))),
        list(map(remainders_of, parts)),
    )
    if all(each is None for each in remainders):
        return values
    filled = [np.zeros(len(x)) if r is None else r for x, r in zip(parts, remainders, strict=True)]
    return with_remainders(values, np.concatenate(filled))
