"""With absorbed effects, the coefficients that rest on a single cluster.

A treatment that one cluster alone had is such a coefficient, and no residual shows its error.
Demeaning by year spreads that column over all the clusters, so it is no longer confined to one. But
it can still be told by its definition: without that cluster, it cannot be estimated. A refit
decides that, and two cheap screens leave very few clusters to be tried.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.sandwich import Unseen, cluster_cause
from leastwise.design.ids import Ids
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.linalg.basics import column_norms, unit_rows
from leastwise.support.arrays import Matrix, Vector

# Demeaning leaves most of such a column within its cluster. These shares are well below that.
_SUSPECT_AXIS, _SUSPECT_CLUSTER = 0.3, 0.25
_ENOUGH_TO_AVERAGE = 30  # clusters, whose random signs then cancel along any other axis
_ROUNDING = 1e-7


def signed_products(fitted: FittedChunk, ways: list[Ids]) -> list[Matrix]:
    """Σ ±Q_gᵀQ_g for each way, with a random sign for each cluster.

    Along an axis that lies mostly within one cluster, this is far from 0.
    """
    q = fitted.q[:, fitted.counted]
    return [(q * np.sign(way.marks() - 1.5)[way.codes]) @ q.T for way in ways]


def resting_on_one_cluster(
    fit: Fit, ways: ClusterVariables, way: int, count: int, signed: Matrix
) -> Matrix:
    """Their directions in the fit's coordinates, as columns, for one way of `count` clusters."""
    values, axes = np.linalg.eigh(signed)
    suspects = axes[:, (np.abs(values) > _SUSPECT_AXIS) | (count < _ENOUGH_TO_AVERAGE)]
    if not suspects.size:
        return suspects
    survey = ways.reduce(fit, partial(_Survey.of, way, suspects), _Survey.merge)
    (ids,), (leverage,) = survey.leverage.total()
    is_in_one_cluster = survey.least_mark == survey.greatest_mark
    known = survey.directions(np.eye(len(is_in_one_cluster))[:, is_in_one_cluster])

    def needing(clusters: Vector) -> list[Matrix]:
        """By bisection: if all can be estimated without these clusters, none of them is needed."""
        if len(clusters) < count:
            lost = survey.directions(ways.null_vectors_without(fit, way, clusters))
            if span_of(np.hstack([known, lost])).shape == known.shape:
                return []
            if len(clusters) == 1:
                return [lost]
        return [found for half in np.array_split(clusters, 2) for found in needing(half)]

    candidates = ids.marks()[ids.codes[leverage > _SUSPECT_CLUSTER]]
    return np.hstack([known, *(needing(candidates) if len(candidates) else [])])


def unseen_with_effects(fit: Fit, directions: Matrix, hides_level: bool) -> Unseen:
    """From those directions, and whether effects nested in the clusters hide the overall level."""
    slopes = span_of(directions * (np.arange(fit.rank) > 0)[:, None])
    return Unseen(np.hstack([np.eye(fit.rank, int(hides_level)), slopes]), cluster_cause(fit))


def span_of(directions: Matrix) -> Matrix:
    """An orthonormal basis for columns of about unit length. Far shorter ones count as 0."""
    axes, lengths, _ = np.linalg.svd(directions, full_matrices=False)
    return np.asarray(axes[:, lengths > 1e-3])


@dataclass(frozen=True)
class _Survey:
    """What one more pass shows of the clusters, and of the columns before they are demeaned."""

    leverage: GroupSums  # of each cluster, along the suspect axes
    least_mark: Vector  # for each column, among the clusters in which it is not all 0
    greatest_mark: Vector
    coordinates: Matrix  # of each column
    squares: Vector  # of each column about its shift, which sets the scale of rounding

    @classmethod
    def of(cls, way: int, axes: Matrix, fitted: FittedChunk, ways: list[Ids]) -> "_Survey":
        ids, q, columns = ways[way], fitted.q, fitted.matrix.dense()
        leverage = ids.sums([np.square(axes.T @ q).sum(axis=0)])
        marks = np.broadcast_to(ids.marks()[ids.codes], columns.shape)
        shifted = fitted.regressors.weighted(columns - fitted.fit.shift[:, None])
        return cls(
            GroupSums.of([ids], ids, leverage),
            marks.min(axis=1, where=columns != 0, initial=np.inf),
            marks.max(axis=1, where=columns != 0, initial=-np.inf),
            q @ shifted.T,
            np.square(shifted).sum(axis=1),
        )

    def merge(self, other: "_Survey") -> "_Survey":
        return _Survey(
            self.leverage.merge(other.leverage),
            np.minimum(self.least_mark, other.least_mark),
            np.maximum(self.greatest_mark, other.greatest_mark),
            self.coordinates + other.coordinates,
            self.squares + other.squares,
        )

    def directions(self, combinations: Matrix) -> Matrix:
        """An orthonormal basis for what the effects leave of these combinations of the columns."""
        moved = self.coordinates[:, 1:] @ combinations[1:]
        moved[0] = 0
        scales = np.sqrt(self.squares[1:]) @ np.abs(combinations[1:])
        return span_of(unit_rows(moved[:, column_norms(moved) > _ROUNDING * scales].T).T)
