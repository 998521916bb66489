"""What clustering must know of absorbed effects: which are nested, and what that hides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Matrix
from leastwise.covariance.sandwich import Unseen
from leastwise.covariance.ways import Ways
from leastwise.design.ids import Ids
from leastwise.errors import LeastwiseError, listing
from leastwise.fitting.absorption import codes_in
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk

_ROUNDING = 1e-7


def nested_effects(fit: Fit, ways: Ways, counts: Sequence[int]) -> list[int]:
    """Those whose every level lies within one cluster, in some way of so many clusters."""
    levels = fit.absorption.levels if fit.absorption else []
    nested = {
        k for k, x in enumerate(levels) if not ways.texts.keys().isdisjoint(x.effect.variables)
    }
    doubtful = [
        (k, way)
        for k, x in enumerate(levels)
        for way, count in enumerate(counts)
        if k not in nested and x.count >= count
    ]

    def mark_ranges(fitted: FittedChunk, ids: list[Ids]) -> list[Matrix]:
        """The least and, negated, the greatest mark of a cluster in each level."""
        codes, ranges = codes_in(fitted.matrix), []
        for k, way in doubtful:
            ranges.append(np.full((2, levels[k].count), np.inf))
            marks = ids[way].marks()[ids[way].codes]
            np.minimum.at(ranges[-1][0], codes[k], marks)
            np.minimum.at(ranges[-1][1], codes[k], -marks)
        return ranges

    if doubtful:
        ranges = ways.reduce(fit, mark_ranges, lambda a, b: list(map(np.minimum, a, b)), False)
        nested |= {k for (k, _), x in zip(doubtful, ranges, strict=True) if not x.sum(axis=0).any()}
    return sorted(nested)


def require_nested(fit: Fit, ways: Ways, count: int, what: str) -> None:
    """Then each cluster is demeaned on its own, and its rows can stand for it."""
    if fit.absorption:
        nested = nested_effects(fit, ways, [count])
        if others := [x.label for k, x in enumerate(fit.absorption.levels) if k not in nested]:
            raise LeastwiseError(
                f"{what} needs each absorbed effect to be nested in the clusters. Move "
                f"{listing(others)} before the |, as a factor."
            )


def marked_scores(fitted: FittedChunk, ways: list[Ids]) -> Matrix:
    """Σ mark(g) × the score of cluster g, for each way and each column as it was before absorbing.

    It is 0 if every cluster's score is, as for a treatment that only one of them had. The last
    row has the squares of the rows' scores, for a scale.
    """
    matrix, sums = fitted.matrix, np.zeros((len(ways) + 1, len(fitted.fit.shift)))
    residuals = matrix.weighted(fitted.weighted_residuals)
    marks = np.array([way.marks()[way.codes] for way in ways])
    for rows, block in matrix.blocks(matrix.terms, fitted.fit.shift):
        block *= residuals[rows]
        sums += np.vstack([marks[:, rows] @ block.T, np.einsum("ij,ij->i", block, block)])
    return sums


def with_absorbed(unseen: Unseen, fit: Fit, marked: Matrix) -> Unseen:
    """No residual shows the error of a column whose scores are all 0, as the constant's are if
    an effect is nested."""
    shifted, sizes = marked[:-1], np.sqrt(marked[-1])
    scores = np.vstack([shifted, shifted + np.outer(shifted[:, 0], fit.shift)])
    is_lone = np.abs(scores[:, fit.kept]).min(axis=0) <= _ROUNDING * sizes[fit.kept]
    # A column's own direction is at right angles to the coordinates of every other coefficient.
    directions = np.linalg.inv(fit.estimated.coordinates)[:, is_lone]
    directions[0] = is_lone.nonzero()[0] == 0
    directions /= np.linalg.norm(directions, axis=0)
    return replace(unseen, q=np.hstack([unseen.q, directions]))
