"""The clustered covariance CR1 of Liang and Zeger (1986).

The meat is Σ s sᵀ over the G clusters, where s is the sum of a cluster's scores, multiplied by G/(G
− 1) × (n − 1)/(n − p). Each variable that defines clusters is a *way*. Several ways are combined by
inclusion and exclusion, as in Cameron, Gelbach and Miller (2011).
"""

import itertools
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.confined import confined, is_sparse, marked_products, variances_along
from leastwise.covariance.nested_effects import nested_shares
from leastwise.covariance.sandwich import MOST_UNSEEN, Sandwich, Unseen
from leastwise.covariance.single_clusters import (
    resting_on_one_cluster,
    signed_products,
    unseen_with_effects,
)
from leastwise.data.sources.source import add_each
from leastwise.design.ids import Ids
from leastwise.fitting.column_sums import sums_by_group
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Matrix, Vector

_ROUNDING = 1e-10  # a negative eigenvalue within this share of the largest one is only rounding
_REPAIRED = (
    "Clustering in several ways gave some combination of the coefficients a negative variance. "
    "So along each of its principal axes, the covariance is raised to the largest one-way variance."
)


@dataclass(frozen=True, kw_only=True)
class Clustered(Sandwich):
    """A clustered covariance, with the cautions that a summary prints about it."""

    by: tuple[str, ...]  # the text of each way, or nothing if any was given as an array
    advises_cr2: bool = False  # whether the clusters are few, and CR2 is defined

    @property
    def cautions(self) -> list[str]:
        return self._few_clusters_caution() + self._cluster_dummies_cautions()

    @property
    def overstates_joint_tests(self) -> bool:
        return True

    def _few_clusters_caution(self) -> list[str]:
        if not self.advises_cr2:
            return []
        by = json.dumps(self.by[0], ensure_ascii=False) if self.by else "..."
        return [
            f"With only {self.df + 1} clusters these errors tend to be too small. The one to "
            f'trust is CR2: vcov=lw.Cluster({by}, kind="CR2").'
        ]

    def _cluster_dummies_cautions(self) -> list[str]:
        """Return a caution for each way that is also a factor among the model's terms."""
        cautions = []
        for coded in self.fit.design.terms:
            if len(coded.term) != 1 or not coded.factors:
                continue
            for by in self.by:
                if coded.term.label in (by, f"factor({by})", f"as.factor({by})"):
                    cautions.append(
                        "The correction counts the dummy of each cluster, which makes these errors "
                        "larger than is usual for panels. To absorb them, end the formula with "
                        f"| {by}."
                    )
        return cautions


@dataclass(frozen=True)
class ClusterScores:
    """The scores summed by cell, with what else the first pass over the rows finds.

    A cell is a combination of one cluster from each way. With one way, the cells are the clusters.
    """

    ids: list[Ids]  # for each way, the cluster of every cell
    scores: Matrix  # a column for each cell, in the fit's coordinates
    # For each way, the matrix that reveals which estimates rest on a single cluster: from
    # `signed_products` with absorbed effects, and else from `marked_products`. It may be left out.
    products: list[Matrix]
    nested_shares: Vector  # for each absorbed effect, the share of its levels within one cluster

    @classmethod
    def of(cls, fit: Fit, ways: ClusterVariables) -> "ClusterScores":
        is_demeaned = fit.effects.hold_intercept
        # Marked products are seldom needed, and so can wait, unless a query might give other ids
        # the next time that it runs.
        needs_products = is_demeaned or ways.source.is_query
        products_of = signed_products if is_demeaned else marked_products

        def of_chunk(fitted: FittedChunk, ids: list[Ids]) -> tuple[GroupSums, list[Matrix]]:
            return summed_scores(fitted, ids), products_of(fitted, ids) if needs_products else []

        sums, products = ways.reduce(
            fit,
            of_chunk,
            lambda a, b: (a[0].merge(b[0]), add_each(a[1], b[1])),
            is_dense=needs_products and not is_sparse(fit),
        )
        ids, scores = sums.total()
        shares = nested_shares(fit, ways, [way.count for way in ids])
        return cls(ids, fit.coordinates_of_sums(scores), products, shares)

    @property
    def nested(self) -> list[int]:
        """The positions of the absorbed effects whose every level lies within one cluster."""
        return list(np.flatnonzero(self.nested_shares == 1).tolist())


def summed_scores(fitted: FittedChunk, ways: list[Ids]) -> GroupSums:
    """Return one chunk's sums of weight × residual × shifted column, for each cell of clusters.

    The sums are not yet in the fit's coordinates, because it is cheaper to transform the totals
    than every row.
    """
    matrix, shift = fitted.regressors, fitted.fit.shift
    cells = Ids.crossed(ways)
    if not cells.count:
        return GroupSums.of(ways, cells, np.zeros((len(shift), 0)))
    residuals = matrix.weighted(fitted.score_factors)
    codes = cells.codes
    if len(codes) < matrix.size:
        # Rows of zero weight have no cell. They add nothing, so they can all go to the first.
        codes = np.zeros(matrix.size, np.intp)
        codes[fitted.counted] = cells.codes
    return GroupSums.of(ways, cells, sums_by_group(matrix, shift, codes, cells.count, residuals))


def cr1(fit: Fit, ways: ClusterVariables, sums: ClusterScores, advises_cr2: bool) -> Clustered:
    """Return CR1 from the summed scores. G is the number of clusters in the way that has fewest."""
    ids, scores = sums.ids, sums.scores
    counts = [way.count for way in ids]
    text = ways.described(counts)
    fewest = min(counts)
    # As in fixest, absorbed effects that are nested in the clusters do not count towards p.
    df = fit.df_residual + fit.effects.parameters_of(sums.nested)
    correction: float = cr1_correction(fewest, fit.nobs, max(df, 1))

    def meat_of(*crossed: Ids) -> Matrix:
        """Return the meat for the clusters that are the intersections of some ways."""
        by_cluster = scores if len(crossed) == len(ids) else Ids.crossed(crossed).sums(scores)
        return correction * (by_cluster @ by_cluster.T)

    one_way = [meat_of(way) for way in ids]
    meat = np.sum(one_way, axis=0)
    for size in range(2, len(ids) + 1):  # inclusion and exclusion
        for crossed in itertools.combinations(ids, size):
            meat -= (-1) ** size * meat_of(*crossed)

    if fit.effects.hold_intercept:
        directions = [
            resting_on_one_cluster(fit, ways, way, counts[way], signed)
            for way, signed in enumerate(sums.products)
        ]
        hides_level = sums.nested_shares.max() > MOST_UNSEEN
        unseen = unseen_with_effects(fit, np.hstack(directions), hides_level)
    else:
        unseen = confined(fit, ways, ids, one_way, sums.products)

    remarks: tuple[str, ...] = ()
    if len(ids) > 1 and (repair := _repair(meat, one_way, unseen)) is not None:
        meat = meat + repair
        remarks = (_REPAIRED,)
    return Clustered(
        fit,
        fewest - 1,
        f"clustered by {text}",
        meat=meat,
        unseen=unseen,
        remarks=remarks,
        by=ways.as_text,
        advises_cr2=advises_cr2,
    )


def cr1_correction(clusters: int, nobs: Any, df: Any) -> Any:
    """Return G/(G − 1) × (n − 1)/(n − p), for one model or for an array of them."""
    return clusters / (clusters - 1) * (nobs - 1) / df


def unseen_in_clusters(fit: Fit, ways: ClusterVariables) -> Unseen:
    """Return the errors that no sum of scores by cluster can show. They are those of CR1."""
    return cr1(fit, ways, ClusterScores.of(fit, ways), advises_cr2=False).unseen


def _repair(meat: Matrix, one_way: list[Matrix], unseen: Unseen) -> Matrix | None:
    """Return what to add to a multi-way meat with a negative eigenvalue, or None if it has none.

    Setting negative eigenvalues to 0 would claim that those combinations are known exactly. So
    every eigenvalue is raised to at least the largest of the `one_way` variances along its axis,
    which is the floor of MacKinnon, Nielsen and Webb (2024). Directions of `unseen` errors are left
    out, since they get no standard error anyway.
    """
    unseen_shares, axes = np.linalg.eigh(unseen.q @ unseen.q.T)
    seen = axes[:, unseen_shares < 1 - FULL_LEVERAGE]
    variances, axes = np.linalg.eigh(seen.T @ meat @ seen)
    if variances.min(initial=0) >= -_ROUNDING * np.abs(variances).max(initial=0):
        return None
    axes = seen @ axes
    floors = np.max([variances_along(axes, each) for each in one_way], axis=0)
    return np.asarray(axes * np.maximum(floors - variances, 0) @ axes.T)
