"""The covariance for errors that are correlated within groups: Liang and Zeger (1986)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Indices, Matrix, Selector, Vector
from leastwise.covariance.covariance import Covariance, CovarianceKind
from leastwise.covariance.sandwich import FULL_LEVERAGE, Sandwich, Unseen, sum_scores
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.operand import Operand
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.errors import LeastwiseError
from leastwise.fitting.arguments import PerRow, as_given, columns_used, per_row
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.formula.syntax import Chain, Expression, without_parentheses
from leastwise.sources.columns import Factor, are_too_long

_TERM_OPERATORS = frozenset("+ - * / ^ %in% | &".split())


@dataclass(frozen=True, eq=False)
class Cluster(CovarianceKind):
    """Standard errors that allow any correlation within groups of rows.

    They carry the HC1 correction, G/(G − 1) × (n − 1)/(n − p). Tests have G − 1 df.

    Attributes:
        by: A column, an expression such as `"interaction(firm, year)"`, or an array.
    """

    by: PerRow

    def covariance(self, data: FittedData[Fit]) -> Covariance:
        fit, given = data.fit, self.by.lstrip("~ ") if isinstance(self.by, str) else self.by
        by, source = per_row("cluster", given, data.problem.source, fit.design.recipe.variables)
        if by is None or _does_arithmetic(by):
            raise LeastwiseError(
                "Cluster takes one column, expression or array, and never adds or multiplies ids. "
                "For a cluster per pair, write interaction(a, b). There is no two-way clustering."
            )
        if by in data.remembered:  # a query could give other ids the next time
            return cast(Covariance, data.remembered[by])

        def by_cluster(fitted: FittedChunk) -> _ClusterSums:
            ids = evaluate_frozen(by, fitted.chunk, fitted.fit.design.recipe.learned)
            roots = fitted.matrix.weighted(np.ones(fitted.matrix.size))[fitted.counted]
            summed = [*fit.scores(fitted), *(fitted.q[:, fitted.counted] * roots), roots**2]
            return _ClusterSums.of(*_clusters(ids, fitted.counted), summed)

        columns = columns_used([by], source)
        found, unseen = despite_stray_cells(
            source.with_codes([name for name in columns if name not in fit.design.kinds]),
            lambda s: sum_scores(FittedData(fit, s), by_cluster, _ClusterSums.merge, columns),
        )
        (sums,) = found.pooled().sums
        sums, means = sums[: fit.rank], sums[fit.rank : -1] / np.sqrt(sums[-1])
        is_fitted = np.square(means).sum(axis=0) > FULL_LEVERAGE  # as by a dummy of its own
        example = "a single cluster, whose residuals sum to 0" * bool(is_fitted.any())
        unseen = Unseen(means[:, is_fitted], example).merge(unseen)
        count, name = sums.shape[1], as_given("cluster", by) or "the given groups"
        if count < 2:
            raise LeastwiseError(f"Clustered errors need at least two clusters, and {by} has one.")
        meat = count / (count - 1) * (fit.nobs - 1) / max(fit.df_residual, 1) * sums @ sums.T
        text = f"clustered by {name} ({count:,} clusters)"
        covariance = Sandwich(fit, count - 1, text, meat=meat, unseen=unseen)
        if source.is_query and isinstance(given, str):
            data.remembered[by] = covariance
        return covariance


def _does_arithmetic(by: Expression) -> bool:
    """In a formula these operators cross and nest, which is not what they would do here."""
    node = without_parentheses(by)
    is_joined = isinstance(node, Chain) and not _TERM_OPERATORS.isdisjoint(node.operators)
    return is_joined and len(node.names()) > 1


@dataclass(frozen=True)
class _ClusterSums:
    """Sums of scores by cluster. They are pooled only now and then, so that merging is linear."""

    ids: list[NDArray[Any]]
    sums: list[Matrix]

    @classmethod
    def of(cls, ids: NDArray[Any], clusters: Indices, scores: Sequence[Vector]) -> "_ClusterSums":
        sums = np.array([np.bincount(clusters, each, len(ids)) for each in scores], float)
        return cls([ids], [sums.reshape(len(scores), len(ids))])

    def merge(self, other: "_ClusterSums") -> "_ClusterSums":
        both = _ClusterSums(self.ids + other.ids, self.sums + other.sums)
        return both.pooled() if sum(map(len, both.ids[1:])) > len(both.ids[0]) else both

    def pooled(self) -> "_ClusterSums":
        parts = [ids for ids in self.ids if len(ids)] or self.ids
        if len({ids.dtype for ids in parts}) > 1:
            raise LeastwiseError("The clusters are numbers in some rows and text in others.")
        ids, clusters = np.unique(np.concatenate(parts), return_inverse=True)
        return _ClusterSums.of(ids, clusters, list(np.hstack(self.sums)))


def _clusters(x: Operand, rows: Selector) -> tuple[NDArray[Any], Indices]:
    """The distinct ids in these rows, and each row's place among them."""
    if x.is_constant:
        raise x.must_be("a column, to define clusters")
    if (absent := x.missing()).any():
        row = x.chunk.name_row(int(absent.argmax()))
        raise LeastwiseError(f"The cluster {x.expression} is missing in {row}.")
    if isinstance(x.value, Factor):
        codes, clusters = np.unique(x.value.codes[rows], return_inverse=True)
        return np.array(x.value.levels, object)[codes], clusters
    if are_too_long(x.vector()):
        raise x.must_be("text to define clusters: its numbers are too long to tell apart")
    return np.unique(x.vector()[rows], return_inverse=True)
