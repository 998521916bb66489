"""The pairs bootstrap, of rows or of whole clusters: Efron (1979), Freedman (1981).

A *unit* is what is resampled, either a row or a cluster. Least squares solves each draw from the
units' cross products, and any other estimator is fitted afresh to each draw.

A draw gives two vectors in the fit's coordinates. Its *move* is its estimate less the fit's own.
Its *blind* direction is 0 unless the draw leaves something undetermined, as when it misses a rare
level. It is then a random vector in the draw's null space, and the draw is *lost* for every
combination of the coefficients that is not orthogonal to that vector.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.covariance.cluster_variables import ClusteredKind, ClusterVariables, checked_ids
from leastwise.covariance.nested_effects import require_nested
from leastwise.covariance.refitted_draws import held_rows, refitted_draws, require_few_enough
from leastwise.covariance.resampling import Units, resample
from leastwise.covariance.sandwich import Sandwich, Unseen, cluster_cause
from leastwise.covariance.wild import require_least_squares, wild
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.source import Source
from leastwise.design.ids import Ids
from leastwise.fitting.abilities import Has
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.cluster_rows import ClusterRows, require_room
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.basics import unit_rows
from leastwise.support import limits
from leastwise.support.arrays import Mask, Matrix, Vector
from leastwise.support.errors import LeastwiseError, require_choice, require_count

# An estimate gets no standard error if more than this share of the draws are lost for it. One that
# rests on a single unit is lost in 25% to 37% of the draws, and the other draws do not show its
# error. One that either of two units can determine is lost in at most 14%.
_MOST_LOST = 0.2


@dataclass(frozen=True, eq=False)
class Bootstrap(ClusteredKind):
    """Tests and intervals from resampling the rows, or the signs of the clusters' residuals.

    Attributes:
        draws: How many resamples.
        seed: The same seed gives the same answer, however the rows are stored.
        cluster: A column, an expression or an array, to resample whole groups of rows.
        kind: `"pairs"` refits to each resample, for standard errors and percentile intervals. Its
            tests use t on the residual degrees of freedom, or on G − 1 with clusters. `"wild"` is
            for least squares with few clusters. It keeps the standard errors of CR1, and finds
            p-values and intervals by giving each cluster's residuals a random sign, with the null
            hypothesis imposed. If there are no more patterns of signs than `draws`, it takes all.
    """

    draws: int = 1000
    seed: int = 0
    cluster: PerRow = None
    kind: str = "pairs"

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 2)
        require_count("seed", self.seed)
        require_choice("kind", self.kind, ["pairs", "wild"])
        if self.kind == "wild" and self.cluster is None:
            raise LeastwiseError(
                'The wild bootstrap needs clusters, as in cluster="state". For independent rows of '
                'uneven spread, use vcov="HC3".'
            )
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
        if self.kind == "wild":
            require_least_squares(fit)
            estimate = partial(wild, draws=int(self.draws), seed=int(self.seed))
            return self._remembered(data, self.cluster, estimate)
        if not fit.has(Has.SUMS_OF_SQUARES):
            require_few_enough(fit, int(self.draws))
        if self.cluster is not None:
            return self._remembered(data, self.cluster, self._of_clusters)
        fit.require(Has.EVERY_COLUMN, "A bootstrap of single rows")
        data.problem.source.require_order("a bootstrap of rows", "")
        if fit.has(Has.SUMS_OF_SQUARES):
            units = Units(fit.nobs, lambda: data.map(_q_and_residuals), are_products=False)
            drawn = resample(units, fit.rank, int(self.draws), int(self.seed))
        else:
            rows = joined(list(data.map(held_rows, is_dense=False)))
            drawn = refitted_draws(fit, rows, np.arange(rows.size), int(self.draws), int(self.seed))
        return self._as_covariance(fit, drawn, fit.df_tests, "the rows", ())

    def _of_clusters(self, fit: Fit, ways: ClusterVariables) -> "Resampled":
        """Return the covariance from resampling whole clusters."""
        ways.require_one("The bootstrap")
        if fit.has(Has.SUMS_OF_SQUARES):
            return self._from_cross_products(fit, ways)
        parts = ways.reduce(
            fit, lambda fitted, ids: [(held_rows(fitted), ids[0])], list.__add__, is_dense=False
        )
        rows = joined([rows for rows, _ in parts])
        ids = Ids.joined([ids for _, ids in parts])
        text = ways.described([ids.count])
        drawn = refitted_draws(fit, rows, ids.codes, int(self.draws), int(self.seed))
        return self._as_covariance(fit, drawn, ids.count - 1, text, ways.as_text)

    def _from_cross_products(self, fit: Fit, ways: ClusterVariables) -> "Resampled":
        """Resample the clusters of a least-squares fit, which needs only their cross products."""
        rows = ways.reduce(
            fit,
            lambda fitted, ids: ClusterRows.of(ids[0], _q_and_residuals(fitted).T),
            ClusterRows.merge,
        ).pooled()
        text = ways.described([rows.count])
        i, j = np.tril_indices(fit.rank + 1)
        require_nested(fit, ways, rows.count, "The bootstrap")
        require_room(len(i) * rows.count)
        products = np.empty((rows.count, len(i)))
        for clusters, batch in rows.batches():
            products[clusters] = (batch.mT @ batch)[:, i, j]
        units = Units(rows.count, lambda: [products.T], are_products=True)
        drawn = resample(units, fit.rank, int(self.draws), int(self.seed))
        return self._as_covariance(fit, drawn, rows.count - 1, text, ways.as_text)

    def _as_covariance(
        self, fit: Fit, drawn: tuple[Matrix, Matrix], df: float, text: str, by: tuple[str, ...]
    ) -> "Resampled":
        """Wrap the moves and blind directions that were `drawn`. `text` names the units."""
        moves, blind = drawn
        text = f"bootstrap of {text}, {self.draws:,} draws, with percentile intervals"
        return Resampled.of(fit, df, text, moves, blind, by)


def _q_and_residuals(fitted: FittedChunk) -> Matrix:
    """Return [Q, e] transposed, where √W X = QR and e holds the weighted residuals."""
    return np.vstack([fitted.q, fitted.weighted_residuals])[:, fitted.counted]


@dataclass(frozen=True, kw_only=True)
class Resampled(Sandwich):
    """The covariance of a bootstrap's draws. Each estimate uses the draws that determine it."""

    moves: Matrix  # for each draw, a row with its estimate less the fit's own
    blind: Matrix  # for each draw, a row with a direction that it cannot determine, or zeros
    by: tuple[str, ...]  # the clusters, if they were given as text

    @classmethod
    def of(
        cls, fit: Fit, df: float, text: str, moves: Matrix, blind: Matrix, by: tuple[str, ...]
    ) -> "Resampled":
        """Make the covariance of some draws. `text` is the description that a summary prints."""
        # Absorbed effects are nested in the clusters here, so they hide the overall level's error.
        unseen = Unseen(np.eye(fit.rank, int(fit.effects.hold_intercept)), cluster_cause(fit))
        meat = _sample_covariance(moves)
        remarks: tuple[str, ...] = ()
        if deficient := int(blind.any(axis=1).sum()):
            remarks = (
                f"{deficient:,} of the draws cannot determine every coefficient, as when a rare "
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
        return self  # the draws are estimates themselves, so there is no bread to correct

    def resampled(self, coordinates: Matrix) -> Matrix:
        """Return how far each draw (a row) moves each combination, for percentile intervals.

        Lost draws are filled with evenly spaced quantiles of the others, which keeps their
        percentiles.
        """
        moves = self.moves @ coordinates.T
        lost = self._lost(coordinates)
        for column in np.flatnonzero(lost.any(axis=0) & ~_too_many(lost)):
            gaps = lost[:, column]
            shares = (np.arange(gaps.sum()) + 0.5) / gaps.sum()
            moves[gaps, column] = np.quantile(moves[~gaps, column], shares)
        return moves

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        reasons = super().why_no_error(coordinates)
        if _too_many(self._lost(coordinates)).any():
            too_many_lost = (
                f"An estimate has no test if more than {_MOST_LOST:.0%} of the draws cannot "
                "determine it, as when it rests on a single row or a single cluster."
            )
            return [too_many_lost, *reasons]
        return reasons

    def between(self, coordinates: Matrix) -> Matrix:
        """Return the covariance matrix, using for each pair the draws that determine both."""
        if not self.blind.any():
            return super().between(coordinates)
        kept = 1.0 - self._lost(coordinates)
        # Adding 0 times the standard errors makes NaN of each combination that has none.
        moves = self.moves @ coordinates.T * kept + 0 * self.std_errors(coordinates)
        counts = np.maximum(kept.T @ kept, 2)
        sums = moves.T @ kept
        return np.asarray((moves.T @ moves - sums * sums.T / counts) / (counts - 1))

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """Return Wald's F statistic, from the draws that determine every row of `basis`."""
        lost = np.asarray(self._lost(basis).any(axis=1))
        # G clusters show only G − 1 directions, and variance along any more is an artefact.
        has_too_few_clusters = self.df < len(basis) and self.df != self.fit.df_tests
        if _too_many(lost) or has_too_few_clusters:
            return np.nan
        kept = replace(self, meat=_sample_covariance(self.moves[~lost]))
        return Sandwich.wald_f(kept, basis, departures)

    def _variances(self, directions: Matrix) -> Vector:
        """Return each direction's variance without its lost draws, or NaN if too many are lost."""
        variances = super()._variances(directions)
        lost = self._lost(directions)
        variances[_too_many(lost)] = np.nan
        some = lost.any(axis=0) & ~_too_many(lost)
        variances[some] = (self.moves @ directions[some].T).var(0, ddof=1, where=~lost[:, some])
        return variances

    def _lost(self, coordinates: Matrix) -> Mask:
        """Return whether each draw (a row) fails to determine each combination (a column)."""
        lost = np.zeros((len(self.blind), len(coordinates)), bool)
        is_deficient = self.blind.any(axis=1)
        lost[is_deficient] = np.abs(self.blind[is_deficient] @ unit_rows(coordinates).T) > 1e-7
        return lost


def _too_many(lost: Mask) -> Mask:
    """Return whether each combination has lost too many draws to have a standard error."""
    return np.asarray(lost.mean(axis=0) > _MOST_LOST)


def _sample_covariance(moves: Matrix) -> Matrix:
    centred = moves - moves.mean(axis=0)
    return np.asarray(centred.T @ centred / (len(moves) - 1))
