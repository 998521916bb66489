"""Orthogonal polynomials, learnt in one pass.

Polynomials up to degree d depend on the data only through its moments up to 2d. A Gauss
quadrature rule of d + 1 points has the same moments and, unlike raw moments, is stable (Golub and
Welsch, 1969). So each chunk is reduced to its rule, and rules merge as weighted data.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.quantiles import ValuePass
from leastwise.design.operand import Basis, Operand, is_true
from leastwise.design.statistics import Statistic, learned
from leastwise.linalg.basics import column_norms
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError

_LEAST_STEP = 0.05  # A b below this share of the first one would cost Stieltjes's procedure digits.
_MOST_LEAK = 1e-11  # The procedure's last polynomial may have this product with the constant one.


def poly(
    x: Operand, *more: Operand, degree: Operand | None = None, raw: Operand | None = None
) -> Basis:
    """R's `poly`: orthogonal polynomials of degree 1 to `degree`, or plain powers if `raw`.

    For several variables, the columns are all products whose degrees sum to at most `degree`.
    """
    if len(more) == 1 and more[0].is_constant and degree is None:  # as in poly(x, 2)
        degree = more[0]
        more = ()
    top = degree.whole_number("polynomial degree", 1, limits.DEGREE) if degree else 1
    tables = [_powers(each, top, is_true(raw)) for each in (x, *more)]
    if not more:
        return Basis.numbered(tables[0][1:])
    if (top + 1) ** len(tables) > limits.MODEL_COLUMNS:
        raise LeastwiseError(
            f"poly() of {len(tables)} variables and degree {top} is past the limit on columns."
        )
    columns, suffixes = [], []
    for combination in itertools.product(range(top + 1), repeat=len(tables)):
        degrees = combination[::-1]  # as in R, the degree of the first variable varies fastest
        if 0 < sum(degrees) <= top:
            factors = [table[k] for table, k in zip(tables, degrees, strict=True)]
            columns.append(np.prod(factors, axis=0))
            suffixes.append(".".join(map(str, degrees)))
    return Basis(np.array(columns), suffixes)


def lanczos(points: Vector, weights: Vector, degree: int) -> tuple[Vector, Vector, Matrix]:
    """Find the polynomials up to `degree` that are orthonormal over the weighted points.

    They obey `x p[k] = b[k-1] p[k-1] + a[k] p[k] + b[k] p[k+1]`. The results are a, b, and a matrix
    whose row k is p[k] at the points, times the square roots of the weights, which are scaled to
    sum to 1.
    """
    basis = np.empty((degree + 1, len(points)))
    a, b = np.zeros(degree + 1), np.zeros(degree)
    basis[0] = np.sqrt(weights / weights.sum())
    for k in range(degree + 1):
        following = points * basis[k]
        a[k] = following @ basis[k]
        if k < degree:
            for _ in range(2):  # twice is enough to restore orthogonality
                following -= (basis[: k + 1] @ following) @ basis[: k + 1]
            b[k] = column_norms(following[:, None])[0]
            basis[k + 1] = following / b[k]
    return a, b, basis


@dataclass(frozen=True)
class _QuadratureRule:
    """At most `degree` + 1 weighted points with the data's moments, up to twice `degree`."""

    degree: int
    origin: float
    points: Vector  # measured from the origin
    weights: Vector

    @classmethod
    def of(cls, degree: int, origin: float, points: Vector, weights: Vector) -> "_QuadratureRule":
        """Reduce weighted points to their Gauss rule, or to their distinct values if few."""
        # Lanczos breaks down on too few distinct points. A look at the first 1,000 usually shows
        # that there are enough, and saves sorting them all.
        if len(np.unique(points[:1000])) <= degree + 1:
            points, place = np.unique(points, return_inverse=True)
            weights = np.bincount(place, weights).astype(float)
        if len(points) > degree + 1:
            # The rule's points are the eigenvalues of the recurrence's tridiagonal (Jacobi) matrix.
            a, b, _ = lanczos(points, weights, degree)
            points, vectors = np.linalg.eigh(np.diag(a) + np.diag(b, -1))
            weights = weights.sum() * vectors[0] ** 2
        return cls(degree, origin, points, weights)

    def merge(self, other: "_QuadratureRule") -> "_QuadratureRule":
        origin = self.origin if len(self.points) else other.origin
        points = [rule.points + (rule.origin - origin) for rule in (self, other)]
        return _QuadratureRule.of(
            self.degree, origin, np.concatenate(points), np.append(self.weights, other.weights)
        )


@dataclass(frozen=True)
class Recurrence(Statistic):
    """The statistic behind `poly`: the count, an origin, and then a and b from `lanczos`."""

    degree: int

    @property
    def key(self) -> str:
        return f"recurrence({self.variable}, {self.degree})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _QuadratureRule:
        values = self.sample(*operands)
        # Only a far offset needs an origin, and subtracting it is then exact, so ties stay ties.
        is_far = len(values) and np.ptp(values) < abs(values[0]) / 4
        origin = float(values[0]) if is_far else 0.0
        return _QuadratureRule.of(self.degree, origin, values - origin, np.ones(len(values)))

    def finish(self, summary: _QuadratureRule, second_pass: ValuePass) -> list[float]:
        gaps = np.diff(np.sort(summary.points))
        # Points that are closer than 1e-13 of the range differ only by rounding.
        distinct = len(summary.points) - int((gaps <= 1e-13 * gaps.sum()).sum())
        if distinct <= self.degree:
            raise LeastwiseError(
                f"A polynomial of degree {self.degree} needs more than {self.degree} distinct "
                f"values, but {self.variable} has {distinct}."
            )
        a, b, _ = lanczos(summary.points, summary.weights, self.degree)
        return [float(round(summary.weights.sum())), summary.origin, *a[:-1].tolist(), *b.tolist()]

    @np.errstate(all="ignore")
    def by_group(self, values: Vector, groups: Indices, count: int) -> Matrix:
        """Return each group's recurrence, by Stieltjes's procedure.

        The procedure loses digits if a group's values are nearly too few for the degree, or if the
        degree is high and one value lies far out. Such a group gets a huge b. Its polynomial is
        then nearly 0, which leaves that group to be fitted by itself.
        """
        sizes = np.bincount(groups, minlength=count)
        origins = np.zeros(count)
        origins[groups] = values  # Any one of a group's values will do for its origin.
        points = values - origins[groups]
        a, b = np.zeros((2, self.degree, count))
        previous, current = np.zeros(len(points)), (1 / np.sqrt(sizes))[groups]
        for k in range(self.degree):
            following = points * current
            a[k] = np.bincount(groups, following * current, count)
            following -= a[k][groups] * current + b[k - 1][groups] * previous
            b[k] = np.sqrt(np.bincount(groups, following**2, count))
            previous, current = current, following / b[k][groups]
        leaks = np.abs(np.bincount(groups, current, count)) / np.sqrt(sizes)
        is_clear = (b > _LEAST_STEP * b[0]).all(axis=0) & (leaks < _MOST_LEAK)
        return np.vstack(
            [sizes.clip(1), origins, np.where(is_clear, a, 0), np.where(is_clear, b, 1e200)]
        )


def _powers(x: Operand, degree: int, raw: bool) -> Matrix:
    """Return the polynomials of degree 0 to `degree` at `x`, with a row for each degree.

    As in R, the row of degree 0 is all ones, and each orthogonal row has length 1 in the fit's
    data.
    """
    if raw:
        return x.vector() ** np.arange(degree + 1.0)[:, None]
    count, origin, *recurrence = learned(Recurrence(x.expression, degree), x)
    a, b = recurrence[:degree], recurrence[degree:]
    points = x.vector() - origin
    table = np.full((degree + 1, len(points)), 1 / np.sqrt(count))
    for k in range(degree):
        table[k + 1] = ((points - a[k]) * table[k] - (b[k - 1] * table[k - 1] if k else 0)) / b[k]
    table[0] = 1
    return table
