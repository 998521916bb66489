"""The loss functions of robust regression.

A loss ρ is a function of u, a residual divided by the scale. Its derivative is ψ, up to a constant
that makes ψ′(0) = 1. A row's robustness weight is ψ(u) / u.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Matrix


@dataclass(frozen=True)
class Huber:
    """The loss of Huber (1964), which is quadratic for |u| up to `k` and linear beyond."""

    k: float

    def weights(self, u: Matrix) -> Matrix:
        """Return ψ(u) / u, which is min(1, k / |u|)."""
        return self.k / np.maximum(np.abs(u), self.k)

    def curvature(self, u: Matrix) -> Matrix:
        """Return ψ′(u), which is 1 for |u| up to `k` and 0 beyond."""
        return (np.abs(u) <= self.k).astype(float)


@dataclass(frozen=True)
class Bisquare:
    """Tukey's bisquare loss, which is flat for |u| beyond `c`, so that such rows have no say.

    Its formulas are written in t = max(1 − (u/c)², 0).
    """

    c: float

    def weights(self, u: Matrix) -> Matrix:
        """Return ψ(u) / u, which is t²."""
        return np.square(self._t(u))

    def curvature(self, u: Matrix) -> Matrix:
        """Return ψ′(u), which is t (5t − 4)."""
        t = self._t(u)
        return t * (5 * t - 4)

    def rho(self, u: Matrix) -> Matrix:
        """Return the loss ρ(u) = 1 − t³, which is scaled to a maximum of 1."""
        t = self._t(u)
        return 1 - t * t * t

    def rho_growth(self, u: Matrix) -> Matrix:
        """Return u ρ′(u), the derivative of `rho` with respect to log |u|."""
        t = self._t(u)
        return 6 * t * t * (1 - t)

    def _t(self, u: Matrix) -> Matrix:
        return np.asarray(np.maximum(1 - np.square(u * (1 / self.c)), 0))


# These two constants make their estimates 95% as efficient as least squares for normal errors.
HUBER = Huber(1.345)
EFFICIENT = Bisquare(4.685061)  # the loss of the MM estimate's final step
# The loss of the S estimate. Its mean over standard normal errors is ½, which makes the scale
# consistent for σ at a breakdown point of 50%.
RESISTANT = Bisquare(1.54764)
NORMAL_MAD = 0.6745  # the median absolute value of a standard normal variable
