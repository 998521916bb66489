"""Linear combinations of the coefficients, of which every estimate and every test is made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Matrix, Vector


@dataclass(frozen=True)
class Combinations:
    """Some linear combinations c β of the coefficients. One that is not estimable is NaN.

    With the bread (XᵀWX)⁻¹ = L Lᵀ, the *coordinates* of a combination are c L. Its classical
    standard error is σ times their length, and its robust variance is a quadratic form in them.
    """

    values: Vector
    coordinates: Matrix  # This has a row for each combination.

    @classmethod
    def joined(cls, parts: Sequence["Combinations"]) -> "Combinations":
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.vstack([part.coordinates for part in parts]))

    def plus(self, constants: Vector) -> "Combinations":
        """Return the combinations with a known constant added to each.

        A constant that is NaN makes both the value and the coordinates of its combination NaN.
        """
        return Combinations(self.values + constants, self.coordinates + 0 * constants[:, None])
