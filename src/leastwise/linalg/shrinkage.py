"""Ridge and lasso coefficients from a triangle, for many penalties at once."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from leastwise.linalg.basics import column_norms
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError

_PENALTIES = 100
_ROUNDING = 1e-13  # of the response's length, or of the largest singular value
_TIE = 1e-10


class Shrinkage(ABC):
    """RSS/2n is ‖y − Z b‖²/2, where b holds the slopes of columns scaled to unit variance.

    Z is the triangle's few rows in place of the data's. A constant column gets a slope of 0.
    """

    selects = False  # whether it sets some slopes to exactly 0

    def __init__(self, triangle: Triangle, intercept: bool) -> None:
        spreads, noise = column_norms(triangle.centred), triangle.noise()[1:]
        lengths = np.where(spreads > noise, spreads, np.inf)[:-1]
        rows = triangle.centred if intercept else triangle.shifted_by(0.0)[:, 1:]
        rows, root = rows[rows.any(axis=1)], abs(triangle.r[0, 0])
        self.z, self.y = rows[:, :-1] / lengths, rows[:, -1] / root
        if intercept and spreads[-1] <= noise[-1]:
            self.y[:] = 0
        self.scales, self.is_wide = lengths / root, triangle.count <= len(lengths)
        self.shift = np.append(0, triangle.means[1:] * intercept)

    @abstractmethod
    def penalties(self) -> Vector:
        """A falling sequence, from nearly no model to nearly least squares."""

    @abstractmethod
    def standardized(self, penalties: Vector) -> Matrix:
        """b, with a row for each of some falling penalties."""

    def degrees_of_freedom(self, penalty: float, slopes: Vector) -> float:
        """How many the slopes use up. For the lasso, it is the number that are not 0."""
        return int(np.count_nonzero(slopes))

    def slopes(self, penalties: Vector) -> Matrix:
        return np.asarray(self.standardized(penalties) / self.scales)

    def squared_errors(self, slopes: Matrix, rows: Triangle) -> Vector:
        """Their sum over any rows, for each row of slopes."""
        r = rows.shifted_by(self.shift)[rows.r.any(axis=1)]
        return np.asarray(np.square(slopes @ r[:, 1:-1].T - r[:, -1]).sum(axis=1))


class Ridge(Shrinkage):
    """The penalty is λ‖b‖²/2, which shrinks each principal component by d²/(d² + λ)."""

    def penalties(self) -> Vector:
        variances = self._components[1] ** 2
        return np.geomspace(
            100 * variances.max(initial=1), variances.min(initial=1) / 1e3, _PENALTIES
        )

    def standardized(self, penalties: Vector) -> Matrix:
        effects, d, axes = self._components
        return np.asarray(effects * d / (d**2 + penalties[:, None]) @ axes)

    def degrees_of_freedom(self, penalty: float, slopes: Vector) -> float:
        """The trace of the hat matrix."""
        variances = self._components[1] ** 2
        return float((variances / (variances + penalty)).sum())

    @cached_property
    def _components(self) -> tuple[Vector, Vector, Matrix]:
        u, d, axes = np.linalg.svd(self.z, full_matrices=False)
        real = d > _ROUNDING * d.max(initial=0)
        return (self.y @ u)[real], d[real], axes[real]


class Lasso(Shrinkage):
    """The penalty is λ‖b‖₁. The path is exact: b is linear in λ until a column enters or leaves.

    This is the homotopy of Osborne, Presnell and Turlach (2000).
    """

    selects = True

    def penalties(self) -> Vector:
        largest = np.abs(self.y @ self.z).max() or 1.0  # at which the first column enters
        return np.asarray(largest * np.geomspace(1, 1e-2 if self.is_wide else 1e-4, _PENALTIES))

    @np.errstate(divide="ignore", invalid="ignore")
    def standardized(self, penalties: Vector) -> Matrix:
        z, y, active = self.z, self.y, _ActiveColumns(self.z)
        path, signs = np.zeros((len(penalties), z.shape[1])), np.zeros(z.shape[1])
        done, penalty, rounding = 0, np.inf, _ROUNDING * math.hypot(*y)
        for _ in range(100 * (z.shape[1] + 1)):
            # Here b = u − λ v, and the columns' products with the residuals are c + λ d.
            q, t = active.axes
            effects, pull = q @ y, t @ signs
            u, v, c, d = effects @ t, pull @ t, (y - effects @ q) @ z, pull @ q @ z
            # A slope that would have changed sign by λ = 0 leaves. A product that meets ±λ enters.
            events = np.where(signs, u / v, c / (np.sign(c) - d))
            events[np.where(signs, u * signs >= 0, np.abs(c) <= rounding)] = 0
            # Ties go to the first column, which is Murty's rule against cycling.
            events[~((events >= 0) & (events < penalty * (1 - _TIE)))] = penalty
            j = int(events.argmax())
            penalty = events[j]
            reached = int(np.count_nonzero(penalties >= penalty * (1 - _TIE)))
            if reached > done:
                b = u - penalties[done:reached, None] * v
                path[done:reached], done = np.where(b * signs > 0, b, 0), reached
                if done == len(penalties):
                    return path
            (active.drop if signs[j] else active.add)(j)
            signs[j] = 0 if signs[j] else np.sign(c[j])
        raise LeastwiseError("The lasso's path does not settle. Remove nearly collinear columns.")


class _ActiveColumns:
    """Orthonormal axes for some columns of Z, each beside its recipe in those columns."""

    def __init__(self, z: Matrix) -> None:
        self.z, self.height, self.rank = z, len(z), 0
        self.rows = np.zeros((min(z.shape) + 1, sum(z.shape)))

    @property
    def axes(self) -> tuple[Matrix, Matrix]:
        """Q and T, where Q = T Zᵀ."""
        return self.rows[: self.rank, : self.height], self.rows[: self.rank, self.height :]

    def add(self, j: int) -> None:
        height, old, new = self.height, self.rows[: self.rank], self.rows[self.rank]
        new[:height], new[height:], new[height + j] = self.z[:, j], 0, 1
        for _ in range(2):  # Gram–Schmidt is accurate if it is done twice
            new -= (old[:, :height] @ new[:height]) @ old
        new /= math.sqrt(new[:height] @ new[:height])
        self.rank += 1

    def drop(self, j: int) -> None:
        """A reflection leaves the column in the last axis alone."""
        rows = self.rows[: self.rank]
        normal = rows[:, self.height + j].copy()
        normal[-1] += math.copysign(math.hypot(*normal), normal[-1])
        rows -= np.outer(2 * normal / (normal @ normal), normal @ rows)
        rows[:, self.height + j] = 0
        self.rank -= 1
