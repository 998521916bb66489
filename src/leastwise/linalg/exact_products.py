"""Cross products to about twice the precision of float64, from float64 operations alone.

Each column is cut into slices so short that BLAS multiplies them without rounding (Ozaki, Ogita,
Oishi and Rump, 2012). Sums and products then use the error-free forms of Knuth and Dekker.
"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Indices, Matrix, Vector

PRECISION = 1e-27


@dataclass(frozen=True)
class ExactProducts:
    """AᵀA as the unevaluated sum `high + low`."""

    high: Matrix
    low: Matrix

    @classmethod
    def of(cls, columns: Matrix) -> "ExactProducts | None":
        """From Aᵀ. None if the magnitudes are too extreme to slice."""
        width, count = columns.shape
        exponents = np.frexp(np.abs(columns).max(axis=1, keepdims=True))[1]
        if np.abs(exponents).max() > 300:
            return None
        bits = (52 - count.bit_length()) // 2
        # Adding and then subtracting a large constant rounds to a multiple of its last bit.
        rounder = np.ldexp(1.5, exponents + (52 - bits))
        first = (columns + rounder) - rounder
        rest = columns - first
        rounder *= 2.0**-bits
        second = (rest + rounder) - rounder
        slices = np.concatenate([first, second, rest - second])
        p = (slices @ slices.T).reshape(3, width, 3, width).swapaxes(1, 2)
        high, low = _two_sum(p[0, 0], p[0, 1] + p[1, 0])
        small = (p[2, 2] + (p[1, 2] + p[2, 1])) + (p[1, 1] + (p[0, 2] + p[2, 0]))
        return cls(*_two_sum(high, low + small))

    def __add__(self, other: "ExactProducts") -> "ExactProducts":
        high, low = _two_sum(self.high, other.high)
        return ExactProducts(*_two_sum(high, low + self.low + other.low))

    def select(self, columns: Indices) -> "ExactProducts":
        high, low = (part.take(columns, 0).take(columns, 1) for part in (self.high, self.low))
        return ExactProducts(high, low)

    def times(self, vector: Vector) -> Vector:
        """AᵀA v, rounded once."""
        product = self.high * vector
        (a, b), (c, d) = _halves(self.high), _halves(vector)
        error = ((a * c - product) + a * d + b * c) + b * d + self.low * vector
        return np.array([math.fsum(row) for row in np.concatenate([product, error], 1).tolist()])


def _two_sum(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(values: Matrix) -> tuple[Matrix, Matrix]:
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
