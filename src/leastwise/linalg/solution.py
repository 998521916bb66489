"""The least-squares coefficients, residual sum of squares and aliased columns of a triangle."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.linalg import exact_products
from leastwise.linalg.basics import column_norms, invert_upper, solve_upper
from leastwise.linalg.rank import echelon
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import EPSILON, Indices, Mask, Matrix, Vector
from leastwise.support.caching import cached_property

_REFINEMENT_STEPS = 3  # An ill-conditioned fit gets this many steps of iterative refinement.
# A combination is still estimable if it breaks a dependency by up to this many times the noise.
_ESTIMABILITY_MARGIN = 100


@dataclass(frozen=True)
class Solution:
    """A weighted least-squares solution, with what is needed to judge estimability and rounding.

    Columns are numbered as in the triangle: the constant is 0, and the response is last. `kept`
    lists the columns that have a coefficient, and `aliased` those that earlier columns determine.

    If the model has an intercept, the work is done on *shifted* columns, from which a value near
    the mean has been subtracted, so that large means cost no digits. The *raw* columns are
    unshifted.
    """

    kept: Indices
    aliased: Indices
    shift: Vector  # It covers the constant, X and the response, and is 0 without an intercept.
    r: Matrix  # This is the triangular factor of the shifted kept columns.
    inverse: Matrix  # R⁻¹ turns the shifted kept columns into orthonormal ones.
    qty: Vector  # The square of each entry of Qᵀy is its column's sequential sum of squares.
    dependencies: Matrix  # Each column gives an aliased column as a combination of the kept ones.
    noise: Vector  # Rounding could change each column of the triangle by this length.
    coefficients: Vector  # These apply to the raw kept columns.
    shifted_coefficients: Vector  # These apply to the shifted ones. Only the intercept differs.
    rss: float
    count: int  # This counts the rows of positive weight.

    @cached_property
    def root(self) -> Matrix:
        """Return L with (XᵀWX)⁻¹ = L Lᵀ, where X holds the raw kept columns."""
        root = self.inverse.copy()
        root[:1] -= self.shift[self.kept] @ self.inverse
        return root

    @property
    def rounding(self) -> float:
        """Return the greatest length that rounding alone could give the vector of residuals."""
        return float(self.noise[-1] + np.abs(self.shifted_coefficients) @ self.noise[self.kept])

    @property
    def rss_tolerance(self) -> float:
        """Return how far √RSS may differ from this one's if it is recomputed from the rows."""
        length: float = self.rss**0.5
        # An RSS from cross products has an error in proportion to the squared size of the terms
        # bⱼxⱼ, which cancel against the response in a residual.
        term_sizes = float(np.abs(self.shifted_coefficients) @ column_norms(self.r))
        share = min(1e-10 + 1e-13 * min(term_sizes / (length or 1), 1e9) ** 2, 1e-6)
        return float(share * length + 10 * self.rounding)

    def involved_in_dependencies(self) -> Mask:
        """Return a mask whose entry (i, j) says whether aliased column j involves kept column i.

        A kept column counts only if its part in the combination is well above the rounding noise.
        """
        # The dependencies hold among the shifted columns. For the raw columns, the constant's
        # coefficient is different.
        slopes = self.dependencies.copy()
        slopes[:1] += self.shift[self.aliased] - self.shift[self.kept] @ slopes
        floors = 1e3 * (self.noise[:-1] @ np.abs(self.null_vectors))
        return np.asarray(np.abs(slopes) * column_norms(self.r)[:, None] > floors)

    def padded(self, values: Matrix) -> Matrix:
        """Return `values` spread out to a row for each column of [1, X].

        `values` has a row for each kept column. The other columns get rows of zeros.
        """
        full = np.zeros((len(self.shift) - 1, *values.shape[1:]))
        full[self.kept] = values
        return full

    @cached_property
    def null_vectors(self) -> Matrix:
        """Return a basis of the null space of the shifted [1, X], a column for each aliased one."""
        vectors = -self.padded(self.dependencies)
        vectors[self.aliased, np.arange(len(self.aliased))] = 1
        return vectors

    def is_estimable(self, violations: Matrix, coordinates: Matrix) -> Mask:
        """Return whether each combination c of the coefficients is estimable.

        An estimable c, written for the shifted columns, is orthogonal to the null vectors. Each row
        of `violations` is `c @ null_vectors`, and each row of `coordinates` is `c[kept] @ inverse`.

        A row of the data itself may break a dependency by that dependency's noise times the length
        of the row's coordinates, so that is the scale on which a violation is judged.
        """
        noise = self.noise[:-1] @ np.abs(self.null_vectors)
        allowed = _ESTIMABILITY_MARGIN * np.outer(column_norms(coordinates.T), noise)
        return np.asarray((np.abs(violations) <= allowed).all(axis=1))


def solve(triangle: Triangle, intercept: bool) -> Solution:
    """Return the regression of the triangle's last column on its other columns.

    Without an `intercept`, the constant in column 0 is left out.
    """
    shift = triangle.shift if intercept else np.zeros_like(triangle.shift)
    first = 0 if intercept else 1
    noise = triangle.noise()
    columns = triangle.shifted_by(shift)[:, first:]
    form = echelon(columns, noise[first:], columns.shape[1] - 1, triangle.count)
    rank = len(form.kept)
    kept = form.kept + first
    r = form.r[:rank, form.kept]
    # One back substitution regresses both the aliased columns and the response on the kept ones.
    solved = solve_upper(r, form.r[:rank, [*form.aliased, -1]])
    shifted_coefficients = solved[:, -1]
    coefficients = shifted_coefficients.copy()
    if intercept:
        coefficients[0] += shift[-1] - shift[kept] @ shifted_coefficients
    left_over = form.r[rank:, -1]
    rss = float(left_over @ left_over)
    solution = Solution(
        kept=kept,
        aliased=form.aliased + first,
        shift=shift,
        r=r,
        inverse=invert_upper(r),
        qty=form.r[:rank, -1],
        dependencies=solved[:, :-1],
        noise=noise,
        coefficients=coefficients,
        shifted_coefficients=shifted_coefficients,
        rss=rss,
        count=triangle.count,
    )
    if triangle.exact and rank:
        solution = _refined(solution, triangle.exact.select(np.array([*kept, -1])))
    # The fit is exact if rounding could explain its residuals. The cap keeps nearly aliased
    # columns, whose huge coefficients multiply the noise, from making a poor fit look exact.
    rounding = min(solution.rounding, 100 * noise[-1])
    is_exact = rss**0.5 <= rounding or rank == triangle.count
    return replace(solution, rss=0.0) if is_exact else solution


def _refined(solution: Solution, products: exact_products.ExactProducts) -> Solution:
    """Return the solution after iterative refinement of the semi-normal equations (Björck, 1987).

    `products` are the exact cross products of the raw kept columns and the response. With b = (β,
    −1), they give the gradient XᵀXβ − Xᵀy and the RSS without cancellation.
    """
    r = solution.r
    root = solution.root
    lengths = np.sqrt(products.high.diagonal())
    raw_condition = np.abs(lengths[:-1] @ np.abs(root)).max()
    shifted_condition = (column_norms(r) @ np.abs(solution.inverse)).max()
    if exact_products.PRECISION * raw_condition**2 > EPSILON * shifted_condition:
        return solution  # Shifting has already done better than refinement could.
    b = np.append(solution.coefficients, -1)
    for _ in range(_REFINEMENT_STEPS):
        gradient = products.times(b)
        rotated = gradient[:-1] @ root
        rss = float(b @ gradient - rotated @ rotated)
        step = root @ rotated
        b[:-1] -= step
        if raw_condition < 1e3:  # One step is enough for a well-conditioned fit.
            break
    if exact_products.PRECISION * (lengths @ np.abs(b)) ** 2 > 1e-14 * rss:
        rss = solution.rss  # The RSS is too small for even the exact products to give 14 digits.
    shifted = b[:-1].copy()
    if solution.kept[0] == 0:  # The intercept of the shifted columns follows from the new slopes.
        shifted[0] = (solution.qty[0] - r[0, 1:] @ shifted[1:]) / r[0, 0]
    return replace(solution, coefficients=b[:-1], shifted_coefficients=shifted, rss=rss)
