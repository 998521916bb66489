"""Clustered errors: Liang and Zeger (1986). In several ways: Cameron, Gelbach and Miller (2011)."""

import itertools
import json
from dataclasses import dataclass

import numpy as np

from leastwise.covariance.cluster_sums import summed_scores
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
from leastwise.fitting.fit import Fit
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Matrix, Vector

_ROUNDING = 1e-10
_REPAIRED = (
    "Clustering in several ways gave some combination of the coefficients a negative variance. "
    "So along each of its principal axes, the covariance is raised to the largest one-way variance."
)


@dataclass(frozen=True, kw_only=True)
class Clustered(Sandwich):
    by: tuple[str, ...]  # each way, or none if there was an array
    advises_cr2: bool = False  # whether the clusters are few, and CR2 is defined

    @property
    def cautions(self) -> list[str]:
        return self._few_clusters() + self._own_dummies()

    def _own_dummies(self) -> list[str]:
        factors = (x for x in self.fit.design.terms if len(x.term) == 1 and x.factors)
        return [
            f"The correction counts the dummy of each cluster, which makes these errors larger "
            f"than is usual for panels. To absorb them, end the formula with | {by}."
            for term in factors
            for by in self.by
            if term.term.label in (by, f"factor({by})", f"as.factor({by})")
        ]

    def _few_clusters(self) -> list[str]:
        by = json.dumps(self.by[0], ensure_ascii=False) if self.by else "..."
        caution = (
            f"With only {self.df + 1} clusters these errors tend to be too small. The one to "
            f'trust is CR2: vcov=lw.Cluster({by}, kind="CR2").'
        )
        return [caution] if self.advises_cr2 else []


@dataclass(frozen=True)
class ClusterScores:
    """What the first pass over the rows finds."""

    ids: list[Ids]  # for each way, with a row for each combination of clusters
    scores: Matrix  # a column for each of those
    products: list[Matrix]  # for each way, those that reveal what rests on a single cluster
    nested_shares: Vector  # of each absorbed effect's levels

    @classmethod
    def of(cls, fit: Fit, ways: ClusterVariables) -> "ClusterScores":
        # Rows in memory can be read again at little cost, if that turns out to be needed.
        is_demeaned = fit.effects.hold_intercept
        needs_products = is_demeaned or not ways.source.in_memory
        products_of = signed_products if is_demeaned else marked_products
        sums, products = ways.reduce(
            fit,
            lambda fitted, ids: (
                summed_scores(fitted, ids),
                products_of(fitted, ids) if needs_products else [],
            ),
            lambda a, b: (a[0].merge(b[0]), add_each(a[1], b[1])),
            is_dense=needs_products and not is_sparse(fit),
        )
        ids, scores = sums.total()
        shares = nested_shares(fit, ways, [way.count for way in ids])
        return cls(ids, fit.rotated(scores), products, shares)

    @property
    def nested(self) -> list[int]:
        return list(np.flatnonzero(self.nested_shares == 1).tolist())


def cr1(fit: Fit, ways: ClusterVariables, sums: ClusterScores, advises_cr2: bool) -> Clustered:
    ids, scores = sums.ids, sums.scores
    text, fewest = ways.described([way.count for way in ids]), min(way.count for way in ids)
    df = fit.df_residual + fit.effects.parameters_of(sums.nested)  # nested ones are not counted
    correction = fewest / (fewest - 1) * (fit.nobs - 1) / max(df, 1)

    def meat_of(*crossed: Ids) -> Matrix:
        sums = scores if len(crossed) == len(ids) else Ids.crossed(crossed).sums(scores)
        return correction * (sums @ sums.T)

    one_way = [meat_of(way) for way in ids]
    meat = np.sum(one_way, axis=0)
    for size in range(2, len(ids) + 1):  # inclusion and exclusion
        for crossed in itertools.combinations(ids, size):
            meat -= (-1) ** size * meat_of(*crossed)
    if fit.effects.hold_intercept:
        found = [
            resting_on_one_cluster(fit, ways, way, ids[way].count, signed)
            for way, signed in enumerate(sums.products)
        ]
        unseen = unseen_with_effects(fit, np.hstack(found), sums.nested_shares.max() > MOST_UNSEEN)
    else:
        unseen = confined(fit, ways, ids, one_way, sums.products)
    lift = _lift(meat, one_way, unseen) if len(ids) > 1 else None
    return Clustered(
        fit,
        fewest - 1,
        f"clustered by {text}",
        meat=meat if lift is None else meat + lift,
        unseen=unseen,
        remarks=() if lift is None else (_REPAIRED,),
        by=ways.as_text,
        advises_cr2=advises_cr2,
    )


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
    floors = np.max([variances_along(axes, each) for each in one_way], axis=0)
    return np.asarray(axes * np.maximum(floors - variances, 0) @ axes.T)
