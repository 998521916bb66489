"""Ridge and lasso coefficients from a triangle, for many penalties at once."""

import math
from abc import ABC, abstractmethod

import numpy as np

from leastwise.linalg.basics import column_norms
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

_PENALTIES = 100  # The default sequence of penalties has this many values.
# A number counts as 0 below this share of the response's length (for the lasso), or of the largest
# singular value (for ridge).
_ROUNDING = 1e-13
_TIE = 1e-10  # Two penalties on the lasso's path are equal if they differ by less than this share.


class Shrinkage(ABC):
    """A penalized regression, which minimizes RSS/2n plus a penalty on the standardized slopes b.

    The standardized slopes are those of the columns scaled to unit variance, and n is the total
    weight. The few rows of the triangle stand in for the data: they are scaled into a matrix Z and
    a vector y for which RSS/2n = ‖y − Z b‖²/2. A constant column gets a slope of 0.
    """

    selects = False  # This says whether the penalty sets some slopes to exactly 0.

    def __init__(self, triangle: Triangle, intercept: bool) -> None:
        spreads = column_norms(triangle.centred)
        noise = triangle.noise()[1:]
        # An infinite length turns a constant column into zeros.
        lengths = np.where(spreads > noise, spreads, np.inf)[:-1]
        rows = triangle.centred if intercept else triangle.shifted_by(0.0)[:, 1:]
        rows = rows[rows.any(axis=1)]
        root_weight = abs(triangle.r[0, 0])
        self.z = rows[:, :-1] / lengths
        self.y = rows[:, -1] / root_weight
        if intercept and spreads[-1] <= noise[-1]:  # The response is constant but for rounding.
            self.y[:] = 0
        self.scales = lengths / root_weight  # These are the columns' standard deviations.
        self.is_wide = triangle.count <= len(lengths)
        # The columns and the response are centred only if there is an intercept.
        self.shift = np.append(0, triangle.means[1:] * intercept)

    @abstractmethod
    def penalties(self) -> Vector:
        """Return decreasing penalties, from nearly no model to nearly least squares."""

    @abstractmethod
    def standardized(self, penalties: Vector) -> Matrix:
        """Return the standardized slopes b, with a row for each of the decreasing `penalties`."""

    def degrees_of_freedom(self, penalty: float, slopes: Vector) -> float:
        """Return the degrees of freedom that the slopes use. For the lasso, count those not 0."""
        return int(np.count_nonzero(slopes))

    def slopes(self, penalties: Vector) -> Matrix:
        """Return the slopes in the columns' own units, with a row for each penalty."""
        return np.asarray(self.standardized(penalties) / self.scales)

    def squared_errors(self, slopes: Matrix, rows: Triangle) -> Vector:
        """Return the weighted sum of squared prediction errors for each row of `slopes`.

        `rows` is the triangle of the rows to predict, which need not be those that were fitted.
        """
        r = rows.shifted_by(self.shift)[rows.r.any(axis=1)]
        return np.asarray(np.square(slopes @ r[:, 1:-1].T - r[:, -1]).sum(axis=1))


class Ridge(Shrinkage):
    """Ridge regression, whose penalty is λ‖b‖²/2.

    It shrinks the fit along each principal component of Z by d²/(d² + λ), where d is the
    component's singular value.
    """

    def penalties(self) -> Vector:
        variances = self._components[1] ** 2
        return np.geomspace(
            100 * variances.max(initial=1), variances.min(initial=1) / 1e3, _PENALTIES
        )

    def standardized(self, penalties: Vector) -> Matrix:
        effects, d, axes = self._components
        return np.asarray(effects * d / (d**2 + penalties[:, None]) @ axes)

    def degrees_of_freedom(self, penalty: float, slopes: Vector) -> float:
        """Return the trace of the hat matrix, Σ d²/(d² + λ)."""
        variances = self._components[1] ** 2
        return float((variances / (variances + penalty)).sum())

    @cached_property
    def _components(self) -> tuple[Vector, Vector, Matrix]:
        """Return Uᵀy, d and Vᵀ from the SVD Z = U diag(d) Vᵀ, leaving out any d that is 0."""
        u, d, axes = np.linalg.svd(self.z, full_matrices=False)
        is_nonzero = d > _ROUNDING * d.max(initial=0)
        return (self.y @ u)[is_nonzero], d[is_nonzero], axes[is_nonzero]


class Lasso(Shrinkage):
    """The lasso, whose penalty is λ‖b‖₁.

    Its path is followed exactly, by the homotopy method of Osborne, Presnell and Turlach (2000).
    The active columns are those whose slopes are not 0, and b is linear in λ until a column enters
    or leaves that set.
    """

    selects = True

    def penalties(self) -> Vector:
        largest = np.abs(self.y @ self.z).max() or 1.0  # The first column enters at this penalty.
        return np.asarray(largest * np.geomspace(1, 1e-2 if self.is_wide else 1e-4, _PENALTIES))

    @np.errstate(divide="ignore", invalid="ignore")
    def standardized(self, penalties: Vector) -> Matrix:
        z, y = self.z, self.y
        active = _ActiveColumns(z)
        signs = np.zeros(z.shape[1])  # An active column has its slope's sign, and any other has 0.
        path = np.zeros((len(penalties), z.shape[1]))
        done = 0  # This counts the rows of the path that have been filled in.
        penalty = np.inf
        rounding = _ROUNDING * math.hypot(*y)
        # On each segment of the path, the slopes are b = u − λ v, and the products of the columns
        # with the residuals, Zᵀ(y − Z b), are c + λ d.
        u, v, c, d = active.segment(y, signs)
        for _ in range(100 * (z.shape[1] + 1)):
            # A column's event is the penalty at which it leaves, because its slope reaches 0, or
            # enters, because its product reaches ±λ. It is 0 if that never happens.
            events = np.where(signs, u / v, c / (np.sign(c) - d))
            events[np.where(signs, u * signs >= 0, np.abs(c) <= rounding)] = 0
            # Ties go to the first column, which is Murty's rule against cycling.
            events[~((events >= 0) & (events < penalty * (1 - _TIE)))] = penalty
            j = int(events.argmax())
            penalty = events[j]
            reached = int(np.count_nonzero(penalties >= penalty * (1 - _TIE)))
            if reached > done:
                b = u - penalties[done:reached, None] * v
                path[done:reached] = np.where(b * signs > 0, b, 0)
                done = reached
                if done == len(penalties):
                    return path
            if signs[j]:
                active.drop(j)
                signs[j] = 0
                u, v, c, d = active.segment(y, signs)
                continue
            signs[j] = np.sign(c[j])
            if not active.add(j):
                u, v, c, d = active.segment(y, signs)
                continue
            # The earlier basis vectors are unchanged, so the new one only adds its own part.
            q, t, products = (each[-1] for each in active.axes)
            effect, pull = q @ y, t @ signs
            u, v, c, d = u + effect * t, v + pull * t, c - effect * products, d + pull * products
        raise LeastwiseError("The lasso's path does not settle. Remove nearly collinear columns.")


class _ActiveColumns:
    """An orthonormal basis for the active columns of Z, updated as columns enter and leave.

    Each row of `rows` holds a basis vector, the coefficients that make that vector from the columns
    of Z, and its products with those columns. One row operation then updates all three.
    """

    def __init__(self, z: Matrix) -> None:
        self.z = z
        self.height = len(z)
        self.rank = 0
        self.rows = np.zeros((min(z.shape) + 1, self.height + 2 * z.shape[1]))

    @property
    def axes(self) -> tuple[Matrix, Matrix, Matrix]:
        """Return Q, whose rows are the basis vectors, the coefficients T with Q = T Zᵀ, and Q Z."""
        rows, end = self.rows[: self.rank], sum(self.z.shape)
        return rows[:, : self.height], rows[:, self.height : end], rows[:, end:]

    def segment(self, y: Vector, signs: Vector) -> tuple[Vector, Vector, Vector, Vector]:
        """Return u, v, c and d for the segment of the path on which the slopes have these signs."""
        q, t, products = self.axes
        effects, pull = q @ y, t @ signs
        return effects @ t, pull @ t, (y - effects @ q) @ self.z, pull @ products

    def add(self, j: int) -> bool:
        """Extend the basis with column j of Z, and return whether it was far from the others."""
        height, end = self.height, sum(self.z.shape)
        old = self.rows[: self.rank, :end]
        new = self.rows[self.rank, :end]
        new[:height] = self.z[:, j]
        new[height:] = 0
        new[height + j] = 1
        before = new[:height] @ new[:height]
        new -= self.rows[: self.rank, end + j] @ old
        # Gram–Schmidt is accurate if it is repeated whenever it removes most of the vector.
        is_far = bool(new[:height] @ new[:height] > before / 2)
        if not is_far:
            new -= (old[:, :height] @ new[:height]) @ old
        new /= math.sqrt(new[:height] @ new[:height])
        self.rows[self.rank, end:] = new[:height] @ self.z
        self.rank += 1
        return is_far

    def drop(self, j: int) -> None:
        """Remove column j of Z from the basis.

        After a Householder reflection, only the last basis vector involves that column, and so the
        last vector is dropped.
        """
        rows = self.rows[: self.rank]
        normal = rows[:, self.height + j].copy()
        normal[-1] += math.copysign(math.hypot(*normal), normal[-1])
        rows -= np.outer(2 * normal / (normal @ normal), normal @ rows)
        rows[:, self.height + j] = 0
        self.rank -= 1
