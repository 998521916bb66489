"""Clustered errors: Liang and Zeger (1986). In several ways: Cameron, Gelbach and Miller (2011)."""

import itertools
import json
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Matrix
from leastwise.covariance.absorbed import marked_scores, nested_effects, with_absorbed
from leastwise.covariance.cluster_sums import summed_scores
from leastwise.covariance.confined import confined, is_sparse, marked_products, variances_along
from leastwise.covariance.sandwich import Sandwich, Unseen
from leastwise.covariance.ways import Ways
from leastwise.design.ids import Ids
from leastwise.fitting.fit import Fit
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.sources.source import add_each

FEW_CLUSTERS = 50
_ROUNDING = 1e-10
_REPAIRED = (
    "Clustering in several ways gave some combination of the coefficients a negative variance. "
    "So along each of its principal axes, the covariance is raised to the largest one-way variance."
)
_CR2_WITH_EFFECTS = (
    "With absorbed effects, CR2 takes no weights, and each effect after the | must be nested in "
    "the clusters. Write any other before it, as a factor."
)


@dataclass(frozen=True, kw_only=True)
class Clustered(Sandwich):
    by: tuple[str, ...]  # each way, or none if there was an array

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
        if self.df + 1 >= FEW_CLUSTERS:
            return []
        remedy = ", which takes one way of clustering" * (len(self.by) > 1)
        by = json.dumps(self.by[0], ensure_ascii=False) if len(self.by) == 1 else "..."
        caution = (
            f"With only {self.df + 1} clusters these errors tend to be too small. The one to "
            f'trust is CR2{remedy}: vcov=lw.Cluster({by}, kind="CR2").'
        )
        return [caution, _CR2_WITH_EFFECTS] if self.fit.absorption else [caution]


def cr1(fit: Fit, ways: Ways) -> Clustered:
    # Rows in memory can be read again at little cost, if that turns out to be needed.
    with_marks = not (ways.source.in_memory or fit.absorption)
    sums, marked, raw = ways.reduce(
        fit,
        lambda fitted, ids: (
            summed_scores(fitted, ids),
            marked_products(fitted, ids) if with_marks else [],
            marked_scores(fitted, ids) if fit.absorption else 0.0,
        ),
        lambda a, b: (a[0].merge(b[0]), add_each(a[1], b[1]), a[2] + b[2]),
        is_dense=bool(fit.absorption) or (with_marks and not is_sparse(fit)),
    )
    ids, scores = sums.total()
    scores = fit.rotated(scores)
    text, fewest = ways.described([way.count for way in ids]), min(way.count for way in ids)
    df = fit.df_residual
    if fit.absorption and (nested := nested_effects(fit, ways, [way.count for way in ids])):
        df += min(fit.absorption.rank_of(nested), fit.absorption.rank) - 1  # they are not counted
    correction = fewest / (fewest - 1) * (fit.nobs - 1) / max(df, 1)

    def meat_of(*crossed: Ids) -> Matrix:
        sums = scores if len(crossed) == len(ids) else Ids.crossed(crossed).sums(scores)
        return correction * (sums @ sums.T)

    one_way = [meat_of(way) for way in ids]
    meat = np.sum(one_way, axis=0)
    for size in range(2, len(ids) + 1):  # inclusion and exclusion
        for crossed in itertools.combinations(ids, size):
            meat -= (-1) ** size * meat_of(*crossed)
    unseen = confined(fit, ways, ids, one_way, marked)
    if fit.absorption:
        unseen = with_absorbed(unseen, fit, np.asarray(raw))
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
