"""Finding which absorbed effects are nested in the clusters.

An effect is nested if each of its levels lies within one cluster, as firms do within states.
Effects are numbered by their places in `fit.effects.levels`. A *way* is one of the variables that
define clusters.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.design.ids import Ids
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, listing


def cluster_marks(
    fit: Fit, ways: ClusterVariables, pairs: Sequence[tuple[int, int]]
) -> list[Vector]:
    """Return the cluster that holds each level, for each of some `pairs` of an effect and a way.

    A cluster is named by its mark, a hash of its id that is the same in every chunk. A level lies
    in one cluster if the smallest and largest marks of its rows are equal. Any other gets NaN.
    """
    if not pairs:
        return []
    sizes = [fit.effects.levels[effect].count for effect, _ in pairs]

    def extremes(fitted: FittedChunk, ids: list[Ids]) -> list[Matrix]:
        """Return each level's smallest mark and its largest negated, so both merge by minimum."""
        codes = fitted.fit.effects.codes(fitted.matrix)
        by_pair = []
        for (effect, way), size in zip(pairs, sizes, strict=True):
            marks = ids[way].marks()[ids[way].codes]
            bounds = np.full((2, size), np.inf)
            np.minimum.at(bounds[0], codes[effect], marks)
            np.minimum.at(bounds[1], codes[effect], -marks)
            by_pair.append(bounds)
        return by_pair

    ranges = ways.reduce(fit, extremes, lambda a, b: list(map(np.minimum, a, b)), is_dense=False)
    return [np.where(least == -negated, least, np.nan) for least, negated in ranges]


def nested_shares(fit: Fit, ways: ClusterVariables, counts: Sequence[int]) -> Vector:
    """Return, for each absorbed effect, the share of its levels that each lie within one cluster.

    With several ways it is the largest such share. `counts` has the number of clusters in each way.
    An effect with fewer levels than that cannot be nested in the way, and is not examined.
    """
    effects = fit.effects.levels
    shares = np.zeros(len(effects))
    doubtful = []
    for k, levels in enumerate(effects):
        if any(variable in ways.texts for variable in levels.effect.variables):
            shares[k] = 1  # as for firm:year clustered by firm, which needs no look at the rows
        else:
            doubtful += [(k, way) for way, count in enumerate(counts) if levels.count >= count]
    for (k, _), marks in zip(doubtful, cluster_marks(fit, ways, doubtful), strict=True):
        shares[k] = max(shares[k], np.mean(~np.isnan(marks)))
    return shares


def nested_effects(fit: Fit, ways: ClusterVariables, counts: Sequence[int]) -> list[int]:
    """Return the positions of the effects whose every level lies within one cluster.

    `counts` has the number of clusters in each way, or 0 where that is not known.
    """
    return list(np.flatnonzero(nested_shares(fit, ways, counts) == 1).tolist())


def require_nested(fit: Fit, ways: ClusterVariables, count: int, what: str) -> None:
    """Refuse `what` unless every absorbed effect is nested in the one way's `count` clusters.

    With nested effects, each cluster is demeaned on its own. Its demeaned rows then stay the same
    whichever other clusters are drawn with it.
    """
    nested = nested_effects(fit, ways, [count])
    if others := [x.label for k, x in enumerate(fit.effects.levels) if k not in nested]:
        raise LeastwiseError(
            f"{what} needs each absorbed effect to be nested in the clusters. Move "
            f"{listing(others)} before the |, as a factor."
        )
