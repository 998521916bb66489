"""Linear combinations of the coefficients, which is what every estimate and test is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Matrix, Vector


@dataclass(frozen=True)
class Combinations:
    """Those that the data cannot determine are NaN."""

    values: Vector
    coordinates: Matrix  # a row for each combination, on axes in which the bread is the identity

    @classmethod
    def joined(cls, parts: Sequence["Combinations"]) -> "Combinations":
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.vstack([part.coordinates for part in parts]))

    def plus(self, constants: Vector) -> "Combinations":
        """Add a known number to each. One that is NaN makes its combination unknown."""
        return Combinations(self.values + constants, self.coordinates + 0 * constants[:, None])
