"""The pairs bootstrap, of rows or of whole clusters: Efron (1979), Freedman (1981)."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.covariance.cluster_variables import ClusteredKind, ClusterVariables, checked_ids
from leastwise.covariance.nested_effects import require_nested
from leastwise.covariance.refitted_draws import held_rows, refitted_draws, require_few_enough
from leastwise.covariance.resampling import Units, resample
from leastwise.covariance.sandwich import Sandwich, Unseen, cluster_cause
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.source import Source
from leastwise.design.ids import Ids
from leastwise.fitting.abilities import Has
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.cluster_rows import ClusterRows, require_room
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.linalg.basics import unit_rows
from leastwise.support import limits
from leastwise.support.arrays import Mask, Matrix, Vector
from leastwise.support.errors import LeastwiseError, require_count

# What rests on one unit is lost in 25% to 37% of the draws, and the rest do not show its error.
# What rests on either of two is lost in at most 14%.
_MOST_LOST = 0.2


@dataclass(frozen=True, eq=False)
class Bootstrap(ClusteredKind):
    """Standard errors and percentile intervals from refitting to resampled rows.

    Tests use t on the residual degrees of freedom, or on G − 1 with clusters.

    Attributes:
        draws: How many resamples.
        seed: The same seed gives the same answer, however the rows are stored.
        cluster: A column, an expression or an array, to resample whole groups of rows.
    """

    draws: int = 1000
    seed: int = 0
    cluster: PerRow = None

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 2)
        require_count("seed", self.seed)
        if self.cluster is not None:
            object.__setattr__(self, "cluster", checked_ids("cluster", self.cluster))

    @property
    def allows_correlation(self) -> bool:
        return self.cluster is not None

    def columns(self, source: Source) -> list[str]:
        return [] if self.cluster is None else ClusterVariables.of(self.cluster, source).own_columns

    def covariance(self, data: FittedData[Fit]) -> Covariance:
        fit = data.fit
        cells = int(self.draws) * max(fit.rank, 1)
        if fit.rank > limits.BOOTSTRAP_COLUMNS or cells > limits.BOOTSTRAP_CELLS:
            raise LeastwiseError(
                f"The bootstrap takes at most {limits.BOOTSTRAP_COLUMNS} columns, and "
                f"{limits.BOOTSTRAP_CELLS:,} draws × columns, not {self.draws:,} × {fit.rank:,}."
            )
        if not fit.has(Has.SUMS_OF_SQUARES):
            require_few_enough(fit, int(self.draws))
        if self.cluster is not None:
            return self._remembered(data, self.cluster, self._of_clusters)
        fit.require(Has.EVERY_COLUMN, "A bootstrap of single rows")
        data.problem.source.require_order("a bootstrap of rows", "")
        if fit.has(Has.SUMS_OF_SQUARES):
            units = Units(fit.nobs, lambda: data.map(_rows), are_products=False)
            found = resample(units, fit.rank, int(self.draws), int(self.seed))
        else:
            rows = joined(list(data.map(held_rows, is_dense=False)))
            found = refitted_draws(fit, rows, np.arange(rows.size), int(self.draws), int(self.seed))
        return self._of(fit, found, fit.df_tests, "the rows", ())

    def _of_clusters(self, fit: Fit, ways: ClusterVariables) -> "Resampled":
        ways.require_one("The bootstrap")
        if fit.has(Has.SUMS_OF_SQUARES):
            return self._from_cross_products(fit, ways)
        parts = ways.reduce(
            fit, lambda fitted, ids: [(held_rows(fitted), ids[0])], list.__add__, is_dense=False
        )
        rows, ids = joined([rows for rows, _ in parts]), Ids.joined([ids for _, ids in parts])
        text = ways.described([ids.count])
        found = refitted_draws(fit, rows, ids.codes, int(self.draws), int(self.seed))
        return self._of(fit, found, ids.count - 1, text, ways.as_text)

    def _from_cross_products(self, fit: Fit, ways: ClusterVariables) -> "Resampled":
        """Least squares needs only each cluster's cross products, and no refitting."""
        rows = ways.reduce(
            fit, lambda fitted, ids: ClusterRows.of(ids[0], _rows(fitted).T), ClusterRows.merge
        ).pooled()
        text, (i, j) = ways.described([rows.count]), np.tril_indices(fit.rank + 1)
        require_nested(fit, ways, rows.count, "The bootstrap")
        require_room(len(i) * rows.count)
        products = np.empty((rows.count, len(i)))
        for clusters, batch in rows.batches():
            products[clusters] = (batch.mT @ batch)[:, i, j]
        units = Units(rows.count, lambda: [products.T], are_products=True)
        found = resample(units, fit.rank, int(self.draws), int(self.seed))
        return self._of(fit, found, rows.count - 1, text, ways.as_text)

    def _of(
        self, fit: Fit, found: tuple[Matrix, Matrix], df: float, text: str, by: tuple[str, ...]
    ) -> "Resampled":
        moves, blind = found
        text = f"bootstrap of {text}, {self.draws:,} draws, with percentile intervals"
        return Resampled.of(fit, df, text, moves, blind, by)


def _rows(fitted: FittedChunk) -> Matrix:
    return np.vstack([fitted.q, fitted.weighted_residuals])[:, fitted.counted]


@dataclass(frozen=True, kw_only=True)
class Resampled(Sandwich):
    """Each estimate uses the draws that determine it."""

    moves: Matrix  # a row for each draw
    blind: Matrix  # for each, a direction of which it can say nothing, or zeros
    by: tuple[str, ...]  # the clusters, if they were given as text

    @classmethod
    def of(
        cls, fit: Fit, df: float, text: str, moves: Matrix, blind: Matrix, by: tuple[str, ...]
    ) -> "Resampled":
        unseen = Unseen(np.eye(fit.rank, int(fit.effects.hold_intercept)), cluster_cause(fit))
        meat = _covariance(moves)
        remarks: tuple[str, ...] = ()
        if partial := int(blind.any(axis=1).sum()):
            remarks = (
                f"{partial:,} of the draws cannot determine every coefficient, as when a rare "
                "level is not drawn. Each estimate uses the draws that determine it.",
            )
        return cls(
            fit,
            df,
            text,
            meat=meat,
            unseen=unseen,
            remarks=remarks,
            moves=moves,
            blind=blind,
            by=by,
        )

    def corrected_for_curvature(self) -> Covariance:
        return self  # refitting needs no bread

    def resampled(self, coordinates: Matrix) -> Matrix:
        """A lost draw is filled with a quantile of the others, which keeps their percentiles."""
        moves, lost = self.moves @ coordinates.T, self._lost(coordinates)
        for column in np.flatnonzero(lost.any(axis=0) & ~_too_many(lost)):
            gaps = lost[:, column]
            shares = (np.arange(gaps.sum()) + 0.5) / gaps.sum()
            moves[gaps, column] = np.quantile(moves[~gaps, column], shares)
        return moves

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        lost = (
            f"An estimate has no test if more than {_MOST_LOST:.0%} of the draws cannot determine "
            "it, as when it rests on a single row or a single cluster."
        )
        reasons = super().why_no_error(coordinates)
        return [lost, *reasons] if _too_many(self._lost(coordinates)).any() else reasons

    def between(self, coordinates: Matrix) -> Matrix:
        """Each pair uses the draws that determine both."""
        if not self.blind.any():
            return super().between(coordinates)
        kept = 1.0 - self._lost(coordinates)
        moves = self.moves @ coordinates.T * kept + 0 * self.std_errors(coordinates)
        counts, sums = np.maximum(kept.T @ kept, 2), moves.T @ kept
        return np.asarray((moves.T @ moves - sums * sums.T / counts) / (counts - 1))

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        lost = np.asarray(self._lost(basis).any(axis=1))
        if _too_many(lost) or (self.df < len(basis) and self.df != self.fit.df_tests):
            return np.nan  # G clusters show G − 1 directions, and any more are an artefact
        kept = replace(self, meat=_covariance(self.moves[~lost]))
        return Sandwich.wald_f(kept, basis, departures)

    def _variances(self, directions: Matrix) -> Vector:
        variances, lost = super()._variances(directions), self._lost(directions)
        variances[_too_many(lost)] = np.nan
        some = lost.any(axis=0) & ~_too_many(lost)
        variances[some] = (self.moves @ directions[some].T).var(0, ddof=1, where=~lost[:, some])
        return variances

    def _lost(self, coordinates: Matrix) -> Mask:
        """Whether each draw (a row) fails to determine each combination."""
        lost, partial = np.zeros((len(self.blind), len(coordinates)), bool), self.blind.any(axis=1)
        lost[partial] = np.abs(self.blind[partial] @ unit_rows(coordinates).T) > 1e-7
        return lost


def _too_many(lost: Mask) -> Mask:
    return np.asarray(lost.mean(axis=0) > _MOST_LOST)


def _covariance(moves: Matrix) -> Matrix:
    centred = moves - moves.mean(axis=0)
    return np.asarray(centred.T @ centred / (len(moves) - 1))
