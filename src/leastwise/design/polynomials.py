"""Orthogonal polynomials, learnt in one pass.

Polynomials up to degree d depend on the data only through its moments up to 2d. A Gauss
quadrature rule of d + 1 points has the same moments and, unlike raw moments, is stable (Golub and
Welsch, 1969). So each chunk is reduced to its rule, and rules merge as weighted data.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.quantiles import ValuePass
from leastwise.design.operand import Basis, Operand, is_true
from leastwise.design.statistics import Statistic, learned
from leastwise.linalg.basics import column_norms
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError


def poly(
    x: Operand, *more: Operand, degree: Operand | None = None, raw: Operand | None = None
) -> Basis:
    if len(more) == 1 and more[0].is_constant and degree is None:
        degree, more = more[0], ()
    top = degree.whole_number("polynomial degree", 1, limits.DEGREE) if degree else 1
    tables = [_powers(each, top, is_true(raw)) for each in (x, *more)]
    if not more:
        return Basis.numbered(tables[0][1:])
    if (top + 1) ** len(tables) > limits.MODEL_COLUMNS:
        raise LeastwiseError(
            f"poly() of {len(tables)} variables and degree {top} is past the limit on columns."
        )
    degrees = [
        d[::-1] for d in itertools.product(range(top + 1), repeat=len(tables)) if 0 < sum(d) <= top
    ]
    columns = [
        np.prod([table[k] for table, k in zip(tables, d, strict=True)], axis=0) for d in degrees
    ]
    return Basis(np.array(columns), [".".join(map(str, d)) for d in degrees])


def lanczos(points: Vector, weights: Vector, degree: int) -> tuple[Vector, Vector, Matrix]:
    """The recurrence `x p[k] = b[k-1] p[k-1] + a[k] p[k] + b[k] p[k+1]` of orthonormal polynomials.

    Returns a, b, and the polynomials at the points, times the roots of the weights.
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
class _Rule:
    degree: int
    origin: float
    points: Vector  # from the origin
    weights: Vector

    @classmethod
    def of(cls, degree: int, origin: float, points: Vector, weights: Vector) -> "_Rule":
        if len(np.unique(points[:1000])) <= degree + 1:
            points, place = np.unique(points, return_inverse=True)
            weights = np.bincount(place, weights).astype(float)
        if len(points) > degree + 1:
            a, b, _ = lanczos(points, weights, degree)
            points, vectors = np.linalg.eigh(np.diag(a) + np.diag(b, -1))
            weights = weights.sum() * vectors[0] ** 2
        return cls(degree, origin, points, weights)

    def merge(self, other: "_Rule") -> "_Rule":
        origin = self.origin if len(self.points) else other.origin
        points = [rule.points + (rule.origin - origin) for rule in (self, other)]
        return _Rule.of(
            self.degree, origin, np.concatenate(points), np.append(self.weights, other.weights)
        )


@dataclass(frozen=True)
class _Recurrence(Statistic):
    """The count, an origin, then a and b of `lanczos`."""

    degree: int

    @property
    def key(self) -> str:
        return f"recurrence({self.variable}, {self.degree})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Rule:
        values = self.sample(*operands)
        # Only a far offset needs an origin, and subtracting it is then exact, so ties stay ties.
        is_far = len(values) and np.ptp(values) < abs(values[0]) / 4
        origin = float(values[0]) if is_far else 0.0
        return _Rule.of(self.degree, origin, values - origin, np.ones(len(values)))

    def finish(self, summary: _Rule, second_pass: ValuePass) -> list[float]:
        gaps = np.diff(np.sort(summary.points))
        distinct = len(summary.points) - int((gaps <= 1e-13 * gaps.sum()).sum())
        if distinct <= self.degree:
            raise LeastwiseError(
                f"A polynomial of degree {self.degree} needs more than {self.degree} distinct "
                f"values, but {self.variable} has {distinct}."
            )
        a, b, _ = lanczos(summary.points, summary.weights, self.degree)
        return [float(round(summary.weights.sum())), summary.origin, *a[:-1].tolist(), *b.tolist()]


def _powers(x: Operand, degree: int, raw: bool) -> Matrix:
    """Rows of degree 0 to `degree`. As in R the first is 1, and orthogonal ones have length 1."""
    if raw:
        return x.vector() ** np.arange(degree + 1.0)[:, None]
    count, origin, *recurrence = learned(_Recurrence(x.expression, degree), x)
    a, b = recurrence[:degree], recurrence[degree:]
    points = x.vector() - origin
    table = np.full((degree + 1, len(points)), 1 / math.sqrt(count))
    for k in range(degree):
        table[k + 1] = ((points - a[k]) * table[k] - (b[k - 1] * table[k - 1] if k else 0)) / b[k]
    table[0] = 1
    return table
