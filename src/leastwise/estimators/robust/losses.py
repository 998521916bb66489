"""Losses ρ of a residual u in units of the scale. ψ is ρ′, and a row's weight is ψ(u) / u."""

from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Matrix


@dataclass(frozen=True)
class Huber:
    """Squares near 0, and absolute values beyond `k`: Huber (1964)."""

    k: float

    def weights(self, u: Matrix) -> Matrix:
        return self.k / np.maximum(np.abs(u), self.k)

    def curvature(self, u: Matrix) -> Matrix:
        """ψ′."""
        return (np.abs(u) <= self.k).astype(float)


@dataclass(frozen=True)
class Bisquare:
    """Tukey's, which is flat beyond `c`, so that rows out there have no say."""

    c: float

    def weights(self, u: Matrix) -> Matrix:
        return np.square(self._room(u))

    def curvature(self, u: Matrix) -> Matrix:
        room = self._room(u)
        return room * (5 * room - 4)

    def share(self, u: Matrix) -> Matrix:
        """ρ, as a share of its greatest value."""
        room = self._room(u)
        return 1 - room * room * room

    def share_growth(self, u: Matrix) -> Matrix:
        """The derivative of `share` with respect to log |u|."""
        room = self._room(u)
        return 6 * room * room * (1 - room)

    def _room(self, u: Matrix) -> Matrix:
        return np.asarray(np.maximum(1 - np.square(u * (1 / self.c)), 0))


HUBER, EFFICIENT = Huber(1.345), Bisquare(4.685061)  # each 95% efficient if the errors are normal
RESISTANT = Bisquare(1.54764)  # at the right scale, the mean share of normal errors is a half
NORMAL_MAD = 0.6745
