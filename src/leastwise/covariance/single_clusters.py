"""Finding the estimates that rest on a single cluster, in a model with absorbed effects.

The coefficient of a treatment that one cluster alone had is such an estimate, and no residual shows
its error. Demeaning by year spreads that column over all the clusters, so it is no longer confined
to one. But it can still be told by its definition: without that cluster, it cannot be estimated. A
refit decides that, and two cheap screens leave very few clusters to be tried.

Here Q comes from the QR of the weighted, demeaned columns, and Q_g is its rows in cluster g. A
cluster's *mark* is a hash of its id between 1 and 2, which is the same in every chunk.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.sandwich import Unseen, cluster_cause
from leastwise.design.ids import Ids
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.linalg.basics import column_norms, unit_rows
from leastwise.support.arrays import Matrix, Vector

# Demeaning leaves most of such a column's sum of squares within its cluster. The thresholds of both
# screens are well below that share.
_SUSPECT_AXIS = 0.3  # the first keeps the axes of `signed_products` with a larger |eigenvalue|
_SUSPECT_CLUSTER = 0.25  # the second keeps the clusters with more leverage along those axes
# The first screen relies on random signs that cancel, so with fewer clusters it keeps every axis.
_ENOUGH_TO_AVERAGE = 30
_ROUNDING = 1e-7  # if the effects leave less than this share of a combination, they explain it


def signed_products(fitted: FittedChunk, ways: list[Ids]) -> list[Matrix]:
    """Return one chunk's part of Σ ±Q_gᵀQ_g for each way, with a random sign for each cluster.

    Along an axis that lies mostly within one cluster, this sum is far from 0. Along an axis that is
    spread over many clusters, the signs cancel.
    """
    q = fitted.q[:, fitted.counted]
    return [(q * np.sign(way.marks() - 1.5)[way.codes]) @ q.T for way in ways]


def resting_on_one_cluster(
    fit: Fit, ways: ClusterVariables, way: int, count: int, signed: Matrix
) -> Matrix:
    """Return the directions that rest on a single cluster, as columns in the fit's coordinates.

    `way` numbers one of the `ways` of clustering. It has `count` clusters, and `signed` is its
    total of `signed_products`.
    """
    values, axes = np.linalg.eigh(signed)
    suspects = axes[:, (np.abs(values) > _SUSPECT_AXIS) | (count < _ENOUGH_TO_AVERAGE)]
    if not suspects.size:
        return suspects
    survey = ways.reduce(fit, partial(_Survey.of, way, suspects), _Survey.merge)
    (ids,), (leverage,) = survey.leverage.total()
    # A column that is 0 outside one cluster rests on that cluster, and needs no refit to show it.
    is_in_one_cluster = survey.least_mark == survey.greatest_mark
    known = survey.directions(np.eye(len(is_in_one_cluster))[:, is_in_one_cluster])

    def lost_without(clusters: Vector) -> list[Matrix]:
        """Return the directions beyond `known` that are lost without any one of these clusters.

        The search bisects: if nothing is lost without all of them, then nothing rests on any one.
        """
        if len(clusters) < count:
            lost = survey.directions(ways.null_vectors_without(fit, way, clusters))
            if orthonormal_basis(np.hstack([known, lost])).shape == known.shape:
                return []
            if len(clusters) == 1:
                return [lost]
        first_half, second_half = np.array_split(clusters, 2)
        return lost_without(first_half) + lost_without(second_half)

    candidates = ids.marks()[ids.codes[leverage > _SUSPECT_CLUSTER]]
    by_refitting = lost_without(candidates) if len(candidates) else []
    return np.hstack([known, *by_refitting])


def unseen_with_effects(fit: Fit, directions: Matrix, hides_level: bool) -> Unseen:
    """Return the unseen errors of a fit with absorbed effects.

    `directions` has a column for each direction that rests on a single cluster, of which only the
    slopes' part is kept. `hides_level` says that effects nested in the clusters hide the error of
    the overall level, which is the first coordinate.
    """
    slopes = orthonormal_basis(directions * (np.arange(fit.rank) > 0)[:, None])
    return Unseen(np.hstack([np.eye(fit.rank, int(hides_level)), slopes]), cluster_cause(fit))


def orthonormal_basis(directions: Matrix) -> Matrix:
    """Return an orthonormal basis for columns of about unit length. Far shorter ones count as 0."""
    axes, lengths, _ = np.linalg.svd(directions, full_matrices=False)
    return np.asarray(axes[:, lengths > 1e-3])


@dataclass(frozen=True)
class _Survey:
    """What one more pass shows of the clusters, and of the columns before they are demeaned."""

    leverage: GroupSums  # each cluster's leverage along the suspect axes
    least_mark: Vector  # for each column, the least mark of a cluster in which it is not all 0
    greatest_mark: Vector  # this equals the least if the column is 0 outside one cluster
    coordinates: Matrix  # Qᵀ times each weighted column
    squares: Vector  # each column's sum of squares about its shift, as a scale for rounding

    @classmethod
    def of(cls, way: int, axes: Matrix, fitted: FittedChunk, ways: list[Ids]) -> "_Survey":
        """Survey one chunk, for the way numbered `way` and the suspect `axes`."""
        ids, q = ways[way], fitted.q
        columns = fitted.matrix.dense()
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
        """Return an orthonormal basis for what the effects leave of some combinations of columns.

        Each combination is a column of multipliers. The basis is in the fit's coordinates, with no
        part along the hidden intercept.
        """
        demeaned = self.coordinates[:, 1:] @ combinations[1:]
        demeaned[0] = 0
        scales = np.sqrt(self.squares[1:]) @ np.abs(combinations[1:])
        remains = column_norms(demeaned) > _ROUNDING * scales
        return orthonormal_basis(unit_rows(demeaned[:, remains].T).T)
