"""The least-squares solution of a triangle."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.linalg import exact_products
from leastwise.linalg.basics import column_norms, invert_upper, solve_upper
from leastwise.linalg.rank import echelon
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import EPSILON, Indices, Mask, Matrix, Vector

_REFINEMENT_STEPS = 3
_ESTIMABILITY_MARGIN = 100


@dataclass(frozen=True)
class Solution:
    """Columns are numbered as in the triangle, with the constant at 0.

    With an intercept everything is held for the shifted columns, where nothing cancels.
    """

    kept: Indices
    aliased: Indices
    shift: Vector  # of the constant, the features and the response; zeros without an intercept
    r: Matrix  # of the kept columns
    inverse: Matrix  # R⁻¹, which turns the shifted kept columns into orthonormal ones
    qty: Vector  # Qᵀy: the square of each is what its column takes from the residual
    dependencies: Matrix  # each aliased column, as a combination of the kept ones
    noise: Vector
    coefficients: Vector  # of the kept columns as they are
    shifted_coefficients: Vector  # the same, but for the intercept
    rss: float
    count: int  # rows of positive weight

    @cached_property
    def root(self) -> Matrix:
        """L with (XᵀWX)⁻¹ = L Lᵀ, for the kept columns as they are."""
        root = self.inverse.copy()
        root[:1] -= self.shift[self.kept] @ self.inverse
        return root

    @property
    def rounding(self) -> float:
        """How long the residual vector could be from rounding alone."""
        return float(self.noise[-1] + np.abs(self.shifted_coefficients) @ self.noise[self.kept])

    @property
    def rss_tolerance(self) -> float:
        """How far the length of the residuals may be from `sqrt(rss)`, if found row by row."""
        length: float = self.rss**0.5
        # Cross products err in proportion to the squares of the parts that cancel in a residual.
        parts = float(np.abs(self.shifted_coefficients) @ column_norms(self.r))
        share = min(1e-10 + 1e-13 * min(parts / (length or 1), 1e9) ** 2, 1e-6)
        return float(share * length + 10 * self.rounding)

    def involved_in_dependencies(self) -> Mask:
        """For each kept column (row), whether each aliased one (column) depends on it."""
        # They are of the shifted columns, and undoing the shift changes the constant's part.
        slopes = self.dependencies.copy()
        slopes[:1] += self.shift[self.aliased] - self.shift[self.kept] @ slopes
        floors = 1e3 * (self.noise[:-1] @ np.abs(self.null_vectors))
        return np.asarray(np.abs(slopes) * column_norms(self.r)[:, None] > floors)

    def padded(self, values: Matrix) -> Matrix:
        """Values for the kept columns, with zeros for the constant and features that are not."""
        full = np.zeros((len(self.shift) - 1, *values.shape[1:]))
        full[self.kept] = values
        return full

    @cached_property
    def null_vectors(self) -> Matrix:
        """A column for each combination of the shifted columns that is zero in every row."""
        vectors = -self.padded(self.dependencies)
        vectors[self.aliased, np.arange(len(self.aliased))] = 1
        return vectors

    def keeps_dependencies(self, violations: Matrix, coordinates: Matrix) -> Mask:
        """Whether shifted rows c are estimable, from `c @ null_vectors` and `c[kept] @ inverse`.

        A row of the data itself may break a dependency by its noise times the row's length in
        orthonormal coordinates, so that is the scale on which a violation is judged.
        """
        noise = self.noise[:-1] @ np.abs(self.null_vectors)
        allowed = _ESTIMABILITY_MARGIN * np.outer(column_norms(coordinates.T), noise)
        return np.asarray((np.abs(violations) <= allowed).all(axis=1))


def solve(triangle: Triangle, intercept: bool) -> Solution:
    shift = triangle.shift if intercept else np.zeros_like(triangle.shift)
    first = 0 if intercept else 1
    noise = triangle.noise()
    columns = triangle.shifted_by(shift)[:, first:]
    form = echelon(columns, noise[first:], columns.shape[1] - 1, triangle.count)
    rank = len(form.kept)
    r, qty, left_over = form.r[:rank, form.kept], form.r[:rank, -1], form.r[rank:, -1]
    kept, aliased = form.kept + first, form.aliased + first
    solved = solve_upper(r, form.r[:rank, [*form.aliased, -1]])
    shifted = solved[:, -1]
    coefficients = shifted.copy()
    if intercept:
        coefficients[0] += shift[-1] - shift[kept] @ shifted
    rss = float(left_over @ left_over)
    inverse, dependencies = invert_upper(r), solved[:, :-1]
    factors = r, inverse, qty, dependencies, noise
    solution = Solution(kept, aliased, shift, *factors, coefficients, shifted, rss, triangle.count)
    if triangle.exact and rank:
        solution = _refined(solution, triangle.exact.select(np.array([*kept, -1])))
    # Residuals no longer than rounding are no residuals. The cap keeps nearly aliased columns,
    # whose huge coefficients multiply the noise, from passing a poor fit off as a perfect one.
    rounding = min(solution.rounding, 100 * noise[-1])
    is_exact = rss**0.5 <= rounding or rank == triangle.count
    return replace(solution, rss=0.0) if is_exact else solution


def _refined(solution: Solution, products: exact_products.ExactProducts) -> Solution:
    """Iterative refinement of the semi-normal equations (Björck, 1987), with exact residuals."""
    r, root = solution.r, solution.root
    lengths = np.sqrt(products.high.diagonal())
    raw_condition = np.abs(lengths[:-1] @ np.abs(root)).max()
    shifted_condition = (column_norms(r) @ np.abs(solution.inverse)).max()
    if exact_products.PRECISION * raw_condition**2 > EPSILON * shifted_condition:
        return solution  # shifting has already done better than refinement could
    b = np.append(solution.coefficients, -1)
    for _ in range(_REFINEMENT_STEPS):
        gradient = products.times(b)
        rotated = gradient[:-1] @ root
        rss = float(b @ gradient - rotated @ rotated)
        step = root @ rotated
        b[:-1] -= step
        if raw_condition < 1e3:  # one step was enough
            break
    if exact_products.PRECISION * (lengths @ np.abs(b)) ** 2 > 1e-14 * rss:
        rss = solution.rss
    shifted = b[:-1].copy()
    if solution.kept[0] == 0:
        shifted[0] = (solution.qty[0] - r[0, 1:] @ shifted[1:]) / r[0, 0]
    return replace(solution, coefficients=b[:-1], shifted_coefficients=shifted, rss=rss)
