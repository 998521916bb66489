"""What the robust kinds share: a pass over the scores, and knowing where they show nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.source import T
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.linalg.basics import column_norms, unit_rows
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Mask, Matrix, Vector

_NOISE = 1e-12  # a variance below this share of the usual ones is rounding
MOST_UNSEEN = 0.01  # of an estimate's variance, which understates its error by half a per cent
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
    return HIDDEN_LEVEL if fit.effects.hold_intercept else LONE_CLUSTER


@dataclass(frozen=True)
class Unseen:
    """Errors that the fit absorbs whole, so that no score shows them."""

    q: Matrix  # the coordinates of each, as a column
    cause: str = LONE_ROW
    example: str = ""  # the name of a row

    @classmethod
    def of(cls, fitted: FittedChunk) -> "Unseen":
        rows = np.flatnonzero(fitted.influence.leverage > FULL_LEVERAGE)
        if not len(rows):
            return cls(np.empty((fitted.fit.rank, 0)))
        q = FittedChunk(fitted.fit, fitted.matrix[rows]).q
        return cls(q, LONE_ROW, fitted.chunk.name_row(rows[0]))

    def merge(self, other: "Unseen") -> "Unseen":
        return Unseen(np.hstack([self.q, other.q]), self.cause, self.example or other.example)

    def __str__(self) -> str:
        return f"{self.cause}, as in {self.example}" if self.example else self.cause

    def carry(self, directions: Matrix) -> Mask:
        """Whether the estimate along each unit direction rests on these errors."""
        return np.asarray(np.square(directions @ self.q).sum(axis=1) > MOST_UNSEEN)


def sum_scores(
    data: FittedData[Fit],
    summed: Callable[[FittedChunk], T],
    merge: Callable[[T, T], T],
    any_order: bool = True,
    is_dense: bool = True,
) -> tuple[T, Unseen]:
    """One pass, in which `summed` sums up the scores of each chunk."""
    return data.reduce(
        lambda fitted: (summed(fitted), Unseen.of(fitted)),
        lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1])),
        any_order=any_order,
        is_dense=is_dense,
    )


@dataclass(frozen=True, kw_only=True)
class Sandwich(Covariance):
    """An error that the scores cannot show is NaN, and never a tiny number."""

    meat: Matrix
    unseen: Unseen
    remarks: tuple[str, ...] = ()  # for wherever these errors are shown

    is_classical = False

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *self.remarks]

    def corrected_for_curvature(self) -> Covariance:
        if (correction := self.fit.curvature_correction) is None:
            return self
        unseen = replace(self.unseen, q=unit_rows((correction @ self.unseen.q).T).T)
        return replace(self, meat=correction @ self.meat @ correction, unseen=unseen)

    def std_errors(self, coordinates: Matrix) -> Vector:
        directions = unit_rows(coordinates)
        variances = self._variances(directions)
        is_unknown = self.unseen.carry(directions) | ~(variances > self._noise)
        lengths = column_norms(coordinates.T)
        return lengths * np.sqrt(np.where(is_unknown & (lengths != 0), np.nan, variances))

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        directions = unit_rows(coordinates[column_norms(coordinates.T) > 0])
        is_unseen = self.unseen.carry(directions)
        is_noise = ~is_unseen & (self._variances(directions) <= self._noise)
        reasons = {
            f"it rests on {self.unseen}": is_unseen,
            "its robust variance is 0 but for rounding, as when its rows fit exactly": is_noise,
        }
        return [f"An estimate has no test if {why}." for why, rows in reasons.items() if rows.any()]

    def between(self, coordinates: Matrix) -> Matrix:
        known = np.where(np.isnan(self.std_errors(coordinates))[:, None], np.nan, coordinates)
        return np.asarray(known @ self.meat @ known.T)

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """NaN if the scores show nothing of some direction among the rows."""
        variances, axes = np.linalg.eigh(basis @ self.meat @ basis.T)
        unseen = np.linalg.svd(basis @ self.unseen.q, compute_uv=False).max(initial=0) ** 2
        if unseen > MOST_UNSEEN or not variances[0] > self._noise:
            return np.nan
        return float(np.mean((departures @ axes) ** 2 / variances))

    def _variances(self, directions: Matrix) -> Vector:
        return np.asarray(np.einsum("ij,ij->i", directions @ self.meat, directions))

    @property
    def _noise(self) -> float:
        return _NOISE * float(self.meat.diagonal().max(initial=self.fit.scale**2))
