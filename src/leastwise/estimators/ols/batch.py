"""Solving all the groups at once, and knowing for which of them that is safe.

A model is safe if a single fit would have nothing to decide: it has every level, no column is near
to being aliased, and the fit is far from exact. Every other is fitted by itself.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.grouping import GroupKey
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.ols.figures import least_squares_figures
from leastwise.fitting.extents import Extents
from leastwise.fitting.group_summaries import WEIGHTS, GroupSummaries
from leastwise.fitting.group_triangles import Triangles, inverses, r_factors
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.observations import Observations
from leastwise.fitting.precision import CANCELLATION, NEARLY_CONSTANT
from leastwise.fitting.responses import columns_of_response
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Mask, Matrix, Vector

# The sum of the variance inflation factors of [1, X, y] bounds the squared condition number. A QR
# then keeps about 12 digits.
MOST_INFLATION = 1e7
_MOST_SIZE = 1e100  # of a column, and of its reciprocal, so that no square overflows
_LEAST_RESIDUAL = 1e-10  # as a share of the response, well clear of its rounding


class Batch:
    """Every array has a row for each model: the responses of one group, then those of the next."""

    @np.errstate(all="ignore")
    def __init__(self, designs: Sequence[Design], summaries: GroupSummaries) -> None:
        assert summaries.triangles
        self.designs, self.design, self.summaries = list(designs), designs[0], summaries
        intercept, width = self.design.formula.intercept, self.design.width
        parts = [
            summaries.triangles.select(columns_of_response(width, j)) for j in range(len(designs))
        ]
        self.triangles = Triangles(
            np.stack([part.r for part in parts], axis=1).reshape(-1, width + 2, width + 2),
            np.stack([part.shift for part in parts], axis=1).reshape(-1, width + 2),
        )
        unshifted = self.triangles.shifted_by(0.0)[:, :, 1 - intercept :]
        r = self.triangles.r if intercept else r_factors(unshifted)
        self.shift = self.triangles.shift * intercept
        inverse = inverses(r)

        # The names are those of a `Solution` and a `Fit`.
        self.rank = r.shape[1] - 1
        self.nobs = self.of_models(summaries.sums["nobs"]).astype(int)
        self.df_residual, self.rss = self.nobs - self.rank, r[:, -1, -1] ** 2
        self.sigma = np.sqrt(self.rss / self.df_residual)
        self.inverse, self.qty = inverse[:, :-1, :-1], r[:, int(intercept) : -1, -1]
        self.shifted_coefficients = -inverse[:, :-1, -1] * r[:, -1, -1:]
        self.coefficients, self.root = self.shifted_coefficients.copy(), self.inverse.copy()
        if intercept:
            means = self.shift[:, :-1]
            self.coefficients[:, 0] += self.shift[:, -1] - np.vecdot(means, self.coefficients)
            self.root[:, 0] -= (means[:, None] @ self.inverse)[:, 0]

        sizes = np.sqrt(_squares(unshifted))
        self.is_safe: Mask = (
            self.of_models(_is_ordinary(summaries))
            & (self.df_residual > 0)
            & (np.vecdot(_squares(r), _squares(inverse.mT)) <= MOST_INFLATION)
            & ((sizes > 1 / _MOST_SIZE) & (sizes < _MOST_SIZE)).all(axis=1)
            & (np.sqrt(self.rss) > _LEAST_RESIDUAL * sizes[:, -1])
            & ~_may_be_rounding(np.abs(self.root) * sizes[:, :-1, None], intercept)
        )

    def of_models(self, of_groups: Matrix | Mask) -> Matrix:
        return np.repeat(of_groups, len(self.designs), axis=0)

    def fit(self, number: int, key: GroupKey) -> LeastSquares:
        """One of the safe ones, as any other fit. This reads no rows."""
        group, response = divmod(number, len(self.designs))
        sums, least, greatest = self.summaries.sums, self.summaries.least, self.summaries.greatest
        ranges = {name: (float(least[name][group]), float(greatest[name][group])) for name in least}
        observations = Observations(
            int(sums["used"][group]),
            int(sums["incomplete"][group]),
            float(sums["log_weights"][group]),
            *ranges.pop(WEIGHTS, (1.0, 1.0)),
            extents=Extents({k: ends for k, ends in ranges.items() if np.isfinite(ends).all()}),
        )
        r, shift = self.triangles.r[number].copy(), self.triangles.shift[number].copy()
        triangle = Triangle(r, shift, int(self.nobs[number]), np.zeros(len(r)))
        solution = solve(triangle, self.design.formula.intercept)
        design = self.designs[response]
        design = replace(design, recipe=replace(design.recipe, group=key))
        return LeastSquares(Linearization(design, observations, triangle, solution))

    def figures(self, numbers: Indices) -> dict[str, Vector]:
        """What `LeastSquares.figures` gives, with a value for each of these models."""
        return least_squares_figures(
            np.square(self.qty[numbers]).sum(axis=1),
            self.rss[numbers],
            self.nobs[numbers],
            self.df_residual[numbers],
            self.design.formula.intercept,
            self.of_models(self.summaries.sums["log_weights"])[numbers],
        )

    def std_errors(self, numbers: Indices, meats: Matrix | None) -> Matrix:
        root = self.root[numbers]
        if meats is None:
            return np.asarray(self.sigma[numbers, None] * np.sqrt(_squares(root.mT)))
        return np.asarray(np.sqrt(np.vecdot(root @ meats[numbers], root)))

    def f_statistics(self, numbers: Indices, meats: Matrix | None) -> Vector:
        """For the test that all slopes are zero."""
        qty = self.qty[numbers]
        if not (df := qty.shape[1]):
            return np.full(len(numbers), np.nan)
        if meats is None:
            scaled = qty / self.sigma[numbers, None] ** 2
        else:
            scaled = np.linalg.solve(meats[numbers, -df:, -df:], qty[..., None])[..., 0]
        return np.asarray(np.vecdot(qty, scaled) / df)


def _squares(matrices: Matrix) -> Matrix:
    """The squared length of each column."""
    return np.asarray(np.einsum("gij,gij->gj", matrices, matrices))


def _is_ordinary(summaries: GroupSummaries) -> Mask:
    """Whether each group has every level, and no value or weight that is an error."""
    sums = summaries.sums
    levels = [x.all(axis=1) for name, x in sums.items() if name.startswith("levels of ")]
    weights = [summaries.least[WEIGHTS] >= 0] if WEIGHTS in summaries.least else []
    return np.asarray(np.all([sums["faults"] == 0, *levels, *weights], axis=0))


def _may_be_rounding(parts: Matrix, intercept: bool) -> Mask:
    """Whether `fitting/precision.py` could find columns collinear to their stored precision."""
    cancels = parts.max(axis=1) >= CANCELLATION
    involved = (parts[:, int(intercept) :] > CANCELLATION / 100).sum(axis=1)
    is_nearly_constant = parts.diagonal(axis1=1, axis2=2) > NEARLY_CONSTANT
    return np.asarray((cancels & ((involved > 1) | is_nearly_constant)).any(axis=1))
