"""Cross products to about twice the precision of float64, from float64 operations alone.

Each column is split into three slices that add up to it. The first two have so few significant bits
that BLAS multiplies and sums them without rounding (Ozaki, Ogita, Oishi and Rump, 2012). Later sums
and products use the error-free transformations of Knuth and Dekker.
"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Indices, Matrix, Vector

PRECISION = 1e-27  # This is the error in a cross product, relative to its two columns' lengths.


@dataclass(frozen=True)
class ExactProducts:
    """The cross products AᵀA, held as the unevaluated sum `high + low` (double-double)."""

    high: Matrix
    low: Matrix

    @classmethod
    def of(cls, columns: Matrix) -> "ExactProducts | None":
        """Return the products of A, given `columns` = Aᵀ, or None if its magnitudes are extreme."""
        width, count = columns.shape
        exponents = np.frexp(np.abs(columns).max(axis=1, keepdims=True))[1]
        if np.abs(exponents).max() > 300:  # Products of the slices could overflow or underflow.
            return None
        # A sum of `count` products of two numbers with this many bits fits in a float64 exactly.
        bits = (52 - count.bit_length()) // 2
        # Adding and then subtracting a large constant rounds to a multiple of its last bit.
        rounder = np.ldexp(1.5, exponents + (52 - bits))
        first = (columns + rounder) - rounder
        rest = columns - first
        rounder *= 2.0**-bits
        second = (rest + rounder) - rounder
        slices = np.concatenate([first, second, rest - second])
        # p[i, j] holds the cross products of slice i with slice j.
        p = (slices @ slices.T).reshape(3, width, 3, width).swapaxes(1, 2)
        high, low = _two_sum(p[0, 0], p[0, 1] + p[1, 0])
        small = (p[2, 2] + (p[1, 2] + p[2, 1])) + (p[1, 1] + (p[0, 2] + p[2, 0]))
        return cls(*_two_sum(high, low + small))

    def __add__(self, other: "ExactProducts") -> "ExactProducts":
        high, low = _two_sum(self.high, other.high)
        return ExactProducts(*_two_sum(high, low + self.low + other.low))

    def select(self, columns: Indices) -> "ExactProducts":
        """Return the cross products of the given columns only."""
        high, low = (part.take(columns, 0).take(columns, 1) for part in (self.high, self.low))
        return ExactProducts(high, low)

    def times(self, vector: Vector) -> Vector:
        """Return AᵀA v, rounded to float64 only once, at the end."""
        product = self.high * vector
        # The halves multiply exactly, and so recover what rounding took from `product` (Dekker).
        a, b = _halves(self.high)
        c, d = _halves(vector)
        error = ((a * c - product) + a * d + b * c) + b * d + self.low * vector
        return np.array([math.fsum(row) for row in np.concatenate([product, error], 1).tolist()])


def _two_sum(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """Return the rounded sum a + b and its exact rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(values: Matrix) -> tuple[Matrix, Matrix]:
    """Return two parts of at most 26 significant bits each, which add up to `values` exactly."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
