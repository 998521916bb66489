"""Which absorbed effects are nested in the clusters."""

from collections.abc import Sequence

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.design.ids import Ids
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, listing


def cluster_marks(
    fit: Fit, ways: ClusterVariables, pairs: Sequence[tuple[int, int]]
) -> list[Vector]:
    """For each pair of an effect and a way of clustering, the cluster that holds each level.

    A cluster goes by its mark. A level with rows in several clusters gets NaN.
    """
    sizes = [fit.effects.levels[k].count for k, _ in pairs]

    def extremes(fitted: FittedChunk, ids: list[Ids]) -> list[Matrix]:
        """For each level, the smallest mark among its rows, and the negative of the largest."""
        codes, found = fitted.fit.effects.codes(fitted.matrix), []
        for (k, way), size in zip(pairs, sizes, strict=True):
            found.append(np.full((2, size), np.inf))
            marks = ids[way].marks()[ids[way].codes]
            np.minimum.at(found[-1][0], codes[k], marks)
            np.minimum.at(found[-1][1], codes[k], -marks)
        return found

    if not pairs:
        return []
    ranges = ways.reduce(fit, extremes, lambda a, b: list(map(np.minimum, a, b)), False)
    return [np.where(least == -negated, least, np.nan) for least, negated in ranges]


def nested_shares(fit: Fit, ways: ClusterVariables, counts: Sequence[int]) -> Vector:
    """For each absorbed effect, the share of its levels that each lie within one cluster.

    With several ways it is the largest such share. An effect with fewer levels than a way's
    `counts` of clusters cannot be nested in it, and is not examined.
    """
    levels = fit.effects.levels
    shares = np.array([not ways.texts.keys().isdisjoint(x.effect.variables) for x in levels], float)
    doubtful = [
        (k, way)
        for k, x in enumerate(levels)
        for way, count in enumerate(counts)
        if not shares[k] and x.count >= count
    ]
    for (k, _), marks in zip(doubtful, cluster_marks(fit, ways, doubtful), strict=True):
        shares[k] = max(shares[k], np.mean(~np.isnan(marks)))
    return shares


def nested_effects(fit: Fit, ways: ClusterVariables, counts: Sequence[int]) -> list[int]:
    """The effects whose every level lies within one cluster."""
    return list(np.flatnonzero(nested_shares(fit, ways, counts) == 1).tolist())


def require_nested(fit: Fit, ways: ClusterVariables, count: int, what: str) -> None:
    """Then each cluster is demeaned on its own, and its rows can stand for it."""
    nested = nested_effects(fit, ways, [count])
    if others := [x.label for k, x in enumerate(fit.effects.levels) if k not in nested]:
        raise LeastwiseError(
            f"{what} needs each absorbed effect to be nested in the clusters. Move "
            f"{listing(others)} before the |, as a factor."
        )
