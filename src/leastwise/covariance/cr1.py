"""Clustered errors: Liang and Zeger (1986). In several ways: Cameron, Gelbach and Miller (2011)."""

import itertools
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Mask, Matrix, Vector
from leastwise.covariance.cluster_sums import CellSums, ClusterSums, is_sparse
from leastwise.covariance.ids import Ids
from leastwise.covariance.sandwich import FULL_LEVERAGE, LONE_CLUSTER, Sandwich, Unseen
from leastwise.covariance.ways import Ways
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk

FEW_CLUSTERS = 50
_ROUNDING = 1e-10
_FAINT = 0.05  # of σ². Scores that vary more than this along an axis do show its errors.
_REPAIRED = (
    "Clustering in several ways gave some combination of the coefficients a negative variance. "
    "So along each of its principal axes, the covariance is raised to the largest one-way variance."
)


@dataclass(frozen=True, kw_only=True)
class Clustered(Sandwich):
    by: tuple[str, ...]  # each way, or none if there was an array

    @property
    def cautions(self) -> list[str]:
        if self.df + 1 >= FEW_CLUSTERS:
            return []
        remedy = ", which takes one way of clustering" * (len(self.by) > 1)
        by = repr(self.by[0]) if len(self.by) == 1 else "..."
        return [
            f"With only {self.df + 1} clusters these errors tend to be too small. The one to "
            f"trust is CR2{remedy}: vcov=lw.Cluster({by}, kind='CR2')."
        ]


def cr1(fit: Fit, ways: Ways) -> Clustered:
    is_dense = fit.rank > 16 and not is_sparse(fit)
    ids, scores, marked = ways.reduce(fit, ClusterSums.of, ClusterSums.merge, is_dense).total(fit)
    text, fewest = ways.described([way.count for way in ids]), min(way.count for way in ids)
    correction = fewest / (fewest - 1) * (fit.nobs - 1) / max(fit.df_residual, 1)

    def meat_of(*crossed: Ids) -> Matrix:
        sums = scores if len(crossed) == len(ids) else Ids.crossed(crossed).sums(scores)
        return correction * (sums @ sums.T)

    one_way = [meat_of(way) for way in ids]
    meat = np.sum(one_way, axis=0)
    for size in range(2, len(ids) + 1):  # inclusion and exclusion
        for crossed in itertools.combinations(ids, size):
            meat -= (-1) ** size * meat_of(*crossed)
    found = enumerate(zip(ids, marked, one_way, strict=True))
    unseen = Unseen(np.hstack([_confined(fit, ways, way, *x) for way, x in found]), LONE_CLUSTER)
    lift = _lift(meat, one_way, unseen) if len(ids) > 1 else None
    return Clustered(
        fit,
        fewest - 1,
        f"clustered by {text}",
        meat=meat if lift is None else meat + lift,
        unseen=unseen,
        remarks=() if lift is None else (_REPAIRED,),
        by=ways.as_text,
    )


def _confined(fit: Fit, ways: Ways, way: int, ids: Ids, marked: Matrix, meat: Matrix) -> Matrix:
    """The directions v for which Qv lies within a single cluster, so that Q_gᵀQ_g v = v.

    Each is an eigenvector of Σ mark(g) Q_gᵀQ_g, with its cluster's mark as the eigenvalue, and
    every cluster's score along it is 0. So one matrix finds them all, however many the clusters.
    """
    values, axes = np.linalg.eigh(marked)
    marks = np.sort(ids.marks())
    gaps = np.abs(values - marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, values)])
    is_near = gaps < 1 - FULL_LEVERAGE
    axes, gaps = axes[:, is_near], gaps[is_near]
    variances, usual = _along(axes, meat), fit.sigma**2
    is_confined = (gaps < _ROUNDING) & ~(variances > _ROUNDING * usual)
    if (is_doubtful := ~is_confined & (variances < _FAINT * usual)).any():
        is_confined[is_doubtful] = _are_confined(fit, ways, way, axes[:, is_doubtful])
    return axes[:, is_confined]


def _are_confined(fit: Fit, ways: Ways, way: int, axes: Matrix) -> Mask:
    """A second pass settles the rare directions that lie almost within one cluster."""

    def leverages(fitted: FittedChunk, ids: list[Ids]) -> CellSums:
        along = fitted.matrix.weighted(fitted.fit.coordinates(fitted.matrix, axes))
        return CellSums.of([ids[way]], ids[way], ids[way].sums(along[:, fitted.counted] ** 2))

    _, shares = ways.reduce(fit, leverages, CellSums.merge).total()
    return np.asarray(shares.max(axis=1) > FULL_LEVERAGE)


def _lift(meat: Matrix, one_way: list[Matrix], unseen: Unseen) -> Matrix | None:
    """What to add to a meat that is not positive semi-definite, where its errors are shown at all.

    Setting negative eigenvalues to 0 would claim that those combinations are known exactly. The
    largest one-way variance is the floor of MacKinnon, Nielsen and Webb (2024).
    """
    shares, axes = np.linalg.eigh(unseen.q @ unseen.q.T)
    seen = axes[:, shares < 1 - FULL_LEVERAGE]
    variances, axes = np.linalg.eigh(seen.T @ meat @ seen)
    if variances.min(initial=0) >= -_ROUNDING * np.abs(variances).max(initial=0):
        return None
    axes = seen @ axes
    floors = np.max([_along(axes, each) for each in one_way], axis=0)
    return np.asarray(axes * np.maximum(floors - variances, 0) @ axes.T)


def _along(axes: Matrix, meat: Matrix) -> Vector:
    return np.asarray(np.einsum("ij,ij->j", axes, meat @ axes))
