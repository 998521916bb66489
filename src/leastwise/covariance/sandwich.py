"""What the robust covariances share: a pass over the scores, and knowing what those cannot show.

With the bread (XᵀWX)⁻¹ = L Lᵀ, a sandwich is L M Lᵀ, and its meat M is estimated from the scores. A
combination c of the coefficients has the coordinates c L, and its direction is those coordinates
scaled to length 1.

A score is a row's regressors times its residual. If the fit absorbs an error whole, as in a row of
leverage 1, the residual is 0 and the meat misses that error. An estimate that rests on such an
error gets a standard error of NaN, rather than one that is far too small.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.source import T
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.basics import column_norms, unit_rows
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Mask, Matrix, Vector

_NOISE = 1e-12  # a variance below this share of the usual ones is rounding
# An estimate keeps its standard error if unseen errors make up at most this share of its classical
# variance. Missing that much understates the standard error by half a per cent.
MOST_UNSEEN = 0.01
# Each of these causes completes the sentence "An estimate has no test if it rests on ...".
LONE_ROW = "a row of leverage 1, whose residual is 0 whatever its error"
LONE_CLUSTER = (
    "what is fitted within a single cluster, such as its own dummy or a treatment that it alone "
    "had, since no residual shows that error"
)
HIDDEN_LEVEL = (
    "the overall level, whose error is hidden by effects nested in the clusters, or on a "
    "treatment that one cluster alone had. Slopes and pairwise differences keep their errors"
)


def cluster_cause(fit: Fit) -> str:
    """Return the words for what a clustered covariance of this fit cannot show."""
    return HIDDEN_LEVEL if fit.effects.hold_intercept else LONE_CLUSTER


@dataclass(frozen=True)
class Unseen:
    """Errors that the fit absorbs whole, so that no score shows them."""

    q: Matrix  # a column for each such error, with the direction in which it moves the estimates
    cause: str = LONE_ROW
    example: str = ""  # the name of one such row, for the message

    @classmethod
    def of(cls, fitted: FittedChunk) -> "Unseen":
        """Find the rows of leverage 1 in a chunk."""
        rows = np.flatnonzero(fitted.influence.leverage > FULL_LEVERAGE)
        if not len(rows):
            return cls(np.empty((fitted.fit.rank, 0)))
        q = FittedChunk(fitted.fit, fitted.matrix[rows]).q
        return cls(q, LONE_ROW, fitted.chunk.name_row(rows[0]))

    def merge(self, other: "Unseen") -> "Unseen":
        return Unseen(np.hstack([self.q, other.q]), self.cause, self.example or other.example)

    def __str__(self) -> str:
        return f"{self.cause}, as in {self.example}" if self.example else self.cause

    def affects(self, directions: Matrix) -> Mask:
        """Return whether the estimate along each direction (a row) rests on these errors."""
        return np.asarray(np.square(directions @ self.q).sum(axis=1) > MOST_UNSEEN)


def sum_scores(
    data: FittedData[Fit],
    summed: Callable[[FittedChunk], T],
    merge: Callable[[T, T], T],
    any_order: bool = True,
    is_dense: bool = True,
) -> tuple[T, Unseen]:
    """Sum the scores in one pass, and return the total with the rows of leverage 1.

    `summed` gives one chunk's part, and `merge` joins two parts. `any_order` says that the order of
    the rows does not matter, and `is_dense` that `summed` holds a number for each row and column.
    """
    return data.reduce(
        lambda fitted: (summed(fitted), Unseen.of(fitted)),
        lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1])),
        any_order=any_order,
        is_dense=is_dense,
    )


@dataclass(frozen=True, kw_only=True)
class Sandwich(Covariance):
    """A covariance L M Lᵀ whose meat M was estimated from the rows.

    A standard error that the scores cannot show is NaN, and never a tiny number.
    """

    meat: Matrix
    unseen: Unseen
    remarks: tuple[str, ...] = ()  # notes to print wherever these standard errors are shown

    is_classical = False

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *self.remarks]

    def corrected_for_curvature(self) -> Covariance:
        """Return the sandwich with the fit's own bread, if that differs from least squares'.

        The meat becomes C M C, where C is the inverse derivative of the estimating equations.
        """
        if (correction := self.fit.curvature_correction) is None:
            return self
        unseen = replace(self.unseen, q=unit_rows((correction @ self.unseen.q).T).T)
        return replace(self, meat=correction @ self.meat @ correction, unseen=unseen)

    def std_errors(self, coordinates: Matrix) -> Vector:
        """Return the standard error of each combination, given its coordinates as a row."""
        directions = unit_rows(coordinates)
        variances = self._variances(directions)
        is_unknown = self.unseen.affects(directions) | ~(variances > self._noise)
        lengths = column_norms(coordinates.T)
        return lengths * np.sqrt(np.where(is_unknown & (lengths != 0), np.nan, variances))

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        """Return a sentence for each reason why any of these estimates has no standard error."""
        directions = unit_rows(coordinates[column_norms(coordinates.T) > 0])
        is_unseen = self.unseen.affects(directions)
        is_noise = ~is_unseen & (self._variances(directions) <= self._noise)
        reasons = []
        if is_unseen.any():
            reasons.append(f"An estimate has no test if it rests on {self.unseen}.")
        if is_noise.any():
            reasons.append(
                "An estimate has no test if its robust variance is 0 but for rounding, as when its "
                "rows fit exactly."
            )
        return reasons

    def between(self, coordinates: Matrix) -> Matrix:
        """Return the combinations' covariance matrix, with NaN for any of unknown variance."""
        known = np.where(np.isnan(self.std_errors(coordinates))[:, None], np.nan, coordinates)
        return np.asarray(known @ self.meat @ known.T)

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """Return Wald's F statistic, or NaN if the scores show nothing of some tested direction.

        The orthonormal rows of `basis` span the hypothesis, and `departures` says how far the
        estimates are from it along each of them.
        """
        variances, axes = np.linalg.eigh(basis @ self.meat @ basis.T)
        unseen_share = np.linalg.svd(basis @ self.unseen.q, compute_uv=False).max(initial=0) ** 2
        if unseen_share > MOST_UNSEEN or not variances[0] > self._noise:
            return np.nan
        return float(np.mean((departures @ axes) ** 2 / variances))

    def _variances(self, directions: Matrix) -> Vector:
        return np.asarray(np.einsum("ij,ij->i", directions @ self.meat, directions))

    @property
    def _noise(self) -> float:
        """The size below which a variance along a direction is only rounding."""
        return _NOISE * float(self.meat.diagonal().max(initial=self.fit.scale**2))
