"""Solving the least-squares models of all groups at once, and knowing for which that is safe.

A model is safe if a single fit would have nothing to decide: its group has every level, no column
is near to being aliased, and the fit is far from exact. The caller fits every other model by
itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.grouping import GroupKey
from leastwise.design.statistics import ByGroup
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.ols.figures import least_squares_figures
from leastwise.fitting.cluster_rows import alike_in_size
from leastwise.fitting.extents import Extents
from leastwise.fitting.group_summaries import WEIGHTS, GroupSummaries
from leastwise.fitting.group_triangles import BLOCK_CELLS, Triangles, inverses, r_factors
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
# The length of a column and its reciprocal must both be below this, so that no square overflows.
_MOST_SIZE = 1e100
# The residuals must be longer than this share of the response, to be well clear of its rounding.
_LEAST_RESIDUAL = 1e-10


@dataclass(frozen=True)
class BatchErrors:
    """The covariances of some models of a batch, which all have one description."""

    numbers: Indices
    df: Matrix  # This has a row for each model, with one value or one for each coefficient.
    meats: Matrix | None = None  # With the meat M, the covariance is L M Lᵀ. None means classical.
    description: str = ""
    has_own_df: bool = False  # whether each estimate has its own degrees of freedom

    @property
    def notes(self) -> list[str]:
        return [f"Standard errors: {self.description}."] if self.description else []


class Batch:
    """The least-squares solutions of many models that have the same columns.

    Every array has a row for each model: the responses of one group, then those of the next. So a
    model's number is group × responses + response. The values of a model mean nothing unless it
    `is_safe`.
    """

    @np.errstate(all="ignore")
    def __init__(self, designs: Sequence[Design], summaries: GroupSummaries) -> None:
        """`designs` has a design for each response, and `summaries` a triangle for each group."""
        assert summaries.triangles
        self.designs = list(designs)
        self.design = designs[0]
        self.summaries = summaries
        intercept, width = self.design.formula.intercept, self.design.width
        by_response = [
            summaries.triangles.select(columns_of_response(width, j)) for j in range(len(designs))
        ]
        self.triangles = Triangles(
            np.stack([part.r for part in by_response], axis=1).reshape(-1, width + 2, width + 2),
            np.stack([part.shift for part in by_response], axis=1).reshape(-1, width + 2),
        )
        unshifted = self.triangles.shifted_by(0.0)[:, :, 1 - intercept :]
        # Only an intercept can take up a shift, so a model without one uses the unshifted columns.
        r = self.triangles.r if intercept else r_factors(unshifted)
        self.shift = self.triangles.shift * intercept
        inverse = inverses(r)

        # These attributes mean what those of the same names in `Solution` and `Fit` do.
        self.rank = r.shape[1] - 1
        self.nobs = self.of_models(summaries.sums["nobs"]).astype(int)
        self.df_residual = self.nobs - self.rank
        self.rss = r[:, -1, -1] ** 2
        self.sigma = np.sqrt(self.rss / self.df_residual)
        self.inverse = inverse[:, :-1, :-1]  # R⁻¹ for the shifted columns of X
        self.qty = r[:, int(intercept) : -1, -1]  # Qᵀy for the slopes
        # The last column of the whole inverse is (−b, 1) over the last diagonal entry of R.
        self.shifted_coefficients = -inverse[:, :-1, -1] * r[:, -1, -1:]
        self.coefficients = self.shifted_coefficients.copy()
        self.root = self.inverse.copy()  # L, where (XᵀWX)⁻¹ = L Lᵀ
        if intercept:  # undoing the shift changes the intercept alone
            means = self.shift[:, :-1]
            self.coefficients[:, 0] += self.shift[:, -1] - np.vecdot(means, self.coefficients)
            self.root[:, 0] -= (means[:, None] @ self.inverse)[:, 0]

        lengths = np.sqrt(_column_squares(unshifted))
        inflation = np.vecdot(_column_squares(r), _column_squares(inverse.mT))
        self.is_safe: Mask = (
            self.of_models(_has_regular_rows(summaries))
            & (self.df_residual > 0)
            & (inflation <= MOST_INFLATION)
            & ((lengths > 1 / _MOST_SIZE) & (lengths < _MOST_SIZE)).all(axis=1)
            & (np.sqrt(self.rss) > _LEAST_RESIDUAL * lengths[:, -1])
            & ~_may_be_rounding(np.abs(self.root) * lengths[:, :-1, None], intercept)
        )

    def of_models(self, of_groups: Matrix | Mask) -> Matrix:
        """Repeat each group's row for every response, which gives a row for each model."""
        return np.repeat(of_groups, len(self.designs), axis=0)

    @np.errstate(all="ignore")
    def has_rss(self, rss: Vector) -> Mask:
        """Return whether a later pass found each model's own RSS, and so read the same rows."""
        return np.asarray(np.abs(rss / self.rss - 1) < 1e-9)

    def fit(self, number: int, key: GroupKey) -> LeastSquares:
        """Return a safe model as a fit like any other, without reading rows. `key` is its group."""
        group, response = divmod(number, len(self.designs))
        sums, least, greatest = self.summaries.sums, self.summaries.least, self.summaries.greatest
        ranges = {name: (float(least[name][group]), float(greatest[name][group])) for name in least}
        weight_range = ranges.pop(WEIGHTS, (1.0, 1.0))
        observations = Observations(
            int(sums["used"][group]),
            int(sums["incomplete"][group]),
            float(sums["log_weights"][group]),
            *weight_range,
            extents=Extents({k: ends for k, ends in ranges.items() if np.isfinite(ends).all()}),
        )
        r = self.triangles.r[number].copy()
        shift = self.triangles.shift[number].copy()
        triangle = Triangle(r, shift, int(self.nobs[number]), np.zeros(len(r)))
        solution = solve(triangle, self.design.formula.intercept)
        design = self.designs[response]
        learned = {
            name: values.of_group(group) if isinstance(values, ByGroup) else values
            for name, values in design.recipe.learned.items()
        }
        design = replace(design, recipe=replace(design.recipe, group=key, learned=learned))
        return LeastSquares(Linearization(design, observations, triangle, solution))

    def figures(self, numbers: Indices) -> dict[str, Vector]:
        """Return what `LeastSquares.figures` does, with a value for each of the numbered models."""
        return least_squares_figures(
            np.square(self.qty[numbers]).sum(axis=1),
            self.rss[numbers],
            self.nobs[numbers],
            self.df_residual[numbers],
            self.design.formula.intercept,
            self.of_models(self.summaries.sums["log_weights"])[numbers],
        )

    def classical_errors(self) -> BatchErrors:
        numbers = np.flatnonzero(self.is_safe)
        return BatchErrors(numbers, self.df_residual[numbers, None])

    def std_errors(self, errors: BatchErrors) -> Matrix:
        """Return the standard errors of the coefficients, with a row for each of the models."""
        root = self.root[errors.numbers]
        if errors.meats is None:
            return np.asarray(self.sigma[errors.numbers, None] * np.sqrt(_column_squares(root.mT)))
        return np.asarray(np.sqrt(np.vecdot(root @ errors.meats, root)))

    def f_statistics(self, errors: BatchErrors) -> Vector:
        """Return each model's Wald F statistic for the test that all its slopes are zero."""
        qty = self.qty[errors.numbers]
        if not (df := qty.shape[1]):
            return np.full(len(qty), np.nan)
        if errors.meats is None:
            scaled = qty / self.sigma[errors.numbers, None] ** 2
        else:
            scaled = np.linalg.solve(errors.meats[:, -df:, -df:], qty[..., None])[..., 0]
        return np.asarray(np.vecdot(qty, scaled) / df)

    def mean_std_errors(self, models: Indices, shifted: Matrix) -> Vector:
        """Return the classical standard error of the fitted mean at each row of `shifted`.

        `models` gives each row's model, by whose shift the row has been moved.
        """
        squares = np.empty(len(models))
        for numbers, rows in alike_in_size(models, self.rank, BLOCK_CELLS):
            coordinates = shifted[rows] @ self.inverse[numbers]
            squares[rows] = np.einsum("grj,grj->gr", coordinates, coordinates)
        return np.asarray(self.sigma[models] * np.sqrt(squares))


def _column_squares(matrices: Matrix) -> Matrix:
    """Return the squared length of each column of each matrix."""
    return np.asarray(np.einsum("gij,gij->gj", matrices, matrices))


def _has_regular_rows(summaries: GroupSummaries) -> Mask:
    """Return whether each group has every level, no infinite value and no negative weight."""
    conditions = [summaries.sums["faults"] == 0]
    for name, counts in summaries.sums.items():
        if name.startswith("levels of "):
            conditions.append(counts.all(axis=1))
    if WEIGHTS in summaries.least:
        conditions.append(summaries.least[WEIGHTS] >= 0)
    return np.asarray(np.all(conditions, axis=0))


def _may_be_rounding(parts: Matrix, intercept: bool) -> Mask:
    """Return whether each model may have columns that are collinear to their stored precision.

    A single fit settles that with another pass, in `fitting/precision.py`. `parts[m, i, j]` is the
    length of column i's contribution to orthonormal column j in model m. Since the contributions
    sum to a vector of length 1, long ones must nearly cancel.
    """
    cancels = parts.max(axis=1) >= CANCELLATION
    involved = (parts[:, int(intercept) :] > CANCELLATION / 100).sum(axis=1)
    is_nearly_constant = parts.diagonal(axis1=1, axis2=2) > NEARLY_CONSTANT
    return np.asarray((cancels & ((involved > 1) | is_nearly_constant)).any(axis=1))
