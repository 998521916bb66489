"""This module keeps apart numbers that are too long for a float, such as 64-bit ids.

Arithmetic may round such numbers, or times to the nanosecond, but two that differ must never become
one level or one group. So their column carries the *remainder* that rounding took from each float.
The *identity* of a value is the pair (float, remainder). It is held as a complex number, because
NumPy sorts, searches and compares those as pairs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.data.sources.spelling import is_number
from leastwise.support.arrays import Labels, Vector

LARGEST_EXACT_INTEGER = 2.0**53


class WithRemainders(np.ndarray[Any, np.dtype[np.float64]]):
    """This array of floats keeps its remainders when indexed or pickled, but not in arithmetic."""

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
    """Return a view of the floats that carries the remainders, if there are any."""
    if remainders is None:
        return values
    carrier = values.view(WithRemainders)
    carrier.remainders = remainders
    return carrier


def from_integers(integers: Labels, floats: Vector) -> Vector:
    """Return `floats`, the rounded values of some 64-bit `integers`, with their remainders."""
    # Taking the halves apart keeps every step exact, even at the ends of the range.
    high, low = (integers >> 32).astype(float) * 2.0**32, (integers & 0xFFFFFFFF).astype(float)
    return with_remainders(floats, np.nan_to_num(high - floats + low))


def remainders_of(values: object) -> Labels | None:
    return getattr(values, "remainders", None)


def identities(values: Vector) -> Labels:
    """Return numbers, complex if need be, that are equal only where the exact values are."""
    remainders = remainders_of(values)
    return values if remainders is None else np.asarray(values) + 1j * remainders


def may_have_merged(values: Vector) -> bool:
    """Return whether two whole numbers, such as ids, could have been rounded to the same float."""
    if remainders_of(values) is not None:
        return False
    return bool(((np.abs(values) > LARGEST_EXACT_INTEGER) & np.isfinite(values)).any())


def whole_number(identity: complex) -> int:
    """Return the exact integer for which an identity stands."""
    return int(identity.real) + int(identity.imag)


def identity_of(text: str) -> complex:
    """Return the identity of a number that is written as text, or NaN if the text is no number."""
    if not is_number(text):
        return np.nan
    is_whole = text.strip().lstrip("+-").isdecimal() and len(text) < 40
    lost = int(text) - int(float(text)) if is_whole else 0
    return complex(float(text), lost) if lost else float(text)


def concatenated(parts: Sequence[Vector]) -> Vector:
    """Join arrays of floats, and keep their remainders if any part has them."""
    values = np.concatenate(list(map(np.asarray, parts)))
    remainders = list(map(remainders_of, parts))
    if all(each is None for each in remainders):
        return values
    filled = [np.zeros(len(x)) if r is None else r for x, r in zip(parts, remainders, strict=True)]
    return with_remainders(values, np.concatenate(filled))
