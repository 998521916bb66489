"""The wild cluster bootstrap-t: Cameron, Gelbach and Miller (2008).

The standard errors are CR1's. Only the p-values and the intervals come from the draws, which
`wild_draws.py` makes. An interval holds the values that the test does not reject.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.cr1 import Clustered, ClusterScores, cr1
from leastwise.covariance.cr2 import HatColumns
from leastwise.covariance.wild_draws import ClusterSums, KeptDraws, SignedT
from leastwise.design.ids import Ids
from leastwise.fitting.abilities import Has
from leastwise.fitting.cluster_rows import ClusterRows, require_room
from leastwise.fitting.covariance import FTest, OwnTests, ResampledFTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.basics import unit_rows
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, listing

_FEWEST_FOR_5_PERCENT = 6  # G clusters give no p-value below 2 / 2^G.


@dataclass(frozen=True, kw_only=True)
class WildClustered(Clustered):
    """The CR1 covariance, with tests and intervals from the wild bootstrap."""

    sums: ClusterSums | KeptDraws

    @property
    def overstates_joint_tests(self) -> bool:
        return False  # The draws give the statistic its distribution.

    @property
    def cautions(self) -> list[str]:
        clusters = int(self.df) + 1
        if clusters >= _FEWEST_FOR_5_PERCENT:
            return []
        return [
            f"With only {clusters} clusters, no p-value can be below {2 / 2**clusters:g}, and a "
            '95% interval has no ends. Use lw.Cluster with kind="CR2".'
        ]

    def own_tests(self, coordinates: Matrix) -> OwnTests:
        return _WildTests(self, coordinates)

    def joint_test(self, basis: Matrix, departures: Vector) -> FTest:
        statistic = self.wald_f(basis, departures)
        if np.isnan(statistic):
            p_value = np.nan
        elif len(basis) == 1:
            std_error = self.std_errors(basis)[0]
            p_value = self.sums.of_direction(basis[0], std_error).p_value(departures[0] / std_error)
        else:
            p_value = self.sums.joint_p_value(basis, departures)
        return ResampledFTest(statistic, len(departures), self.df, p_value)

    def draws_of(self, coordinates: Matrix) -> Iterator[tuple[int, SignedT]]:
        """Yield the number and the draws of each combination that has a standard error."""
        if len(coordinates) * self.sums.draws > limits.BOOTSTRAP_CELLS:
            raise LeastwiseError(
                "The wild bootstrap tests each estimate by itself, and takes at most "
                f"{limits.BOOTSTRAP_CELLS:,} draws × estimates. Ask for fewer, or use lw.Cluster."
            )
        directions = unit_rows(coordinates)
        std_errors = self.std_errors(directions)
        for number in np.flatnonzero(std_errors > 0).tolist():
            yield number, self.sums.of_direction(directions[number], std_errors[number])


@dataclass(frozen=True)
class _WildTests:
    """The tests of the combinations that have these coordinates."""

    covariance: WildClustered
    coordinates: Matrix

    def p_values(self, t: Vector) -> Vector:
        p_values = np.full(len(t), np.nan)
        for number, draws in self.covariance.draws_of(self.coordinates):
            p_values[number] = np.nan if np.isnan(t[number]) else draws.p_value(t[number])
        return p_values

    def multipliers(self, t: Vector, level: float) -> tuple[Vector, Vector]:
        below, above = np.zeros((2, len(t)))
        for number, draws in self.covariance.draws_of(self.coordinates):
            # A null value below the estimate gives a positive t.
            below[number] = draws.reach(1, t[number], level)
            above[number] = draws.reach(-1, t[number], level)
        return below, above


def require_least_squares(fit: Fit) -> None:
    if not fit.has(Has.SUMS_OF_SQUARES):
        raise LeastwiseError(
            f"The wild bootstrap is not available for {fit.kind}. It adds residuals of either sign "
            "to a least-squares fit under the null hypothesis. Use lw.Cluster, or resample whole "
            'clusters with kind="pairs".'
        )


def wild(fit: Fit, ways: ClusterVariables, draws: int, seed: int) -> WildClustered:
    """Return CR1 for one way of clustering, with the sums from which the draws follow."""
    ways.require_one("The wild bootstrap")
    scores = ClusterScores.of(fit, ways)
    plain = cr1(fit, ways, scores, advises_cr2=False)
    count = scores.ids[0].count
    sums = _cluster_sums(HatColumns.without_places(fit, scores.nested), ways, count, draws, seed)
    signs = f"all {2**count:,} patterns of signs" if sums.uses_every_pattern else f"{draws:,} draws"
    return WildClustered(
        fit,
        plain.df,
        f"{plain.description}, with p-values and intervals from the wild bootstrap, {signs}",
        meat=plain.meat,
        unseen=plain.unseen,
        by=plain.by,
        sums=sums,
    )


def _cluster_sums(
    hat: HatColumns, ways: ClusterVariables, count: int, draws: int, seed: int
) -> ClusterSums:
    """Sum the products of each of `count` clusters.

    A change of sign keeps the residuals orthogonal to any effect that is nested in the clusters.
    Effects that cross the clusters would be fitted again in each draw, and so are columns of U.
    """
    fit, width = hat.fit, hat.width
    if hat.is_crossed and (width > limits.BOOTSTRAP_COLUMNS or not fit.effects.has_exact_leverage):
        effects = listing(x.label for k, x in enumerate(fit.effects.levels) if k not in hat.nested)
        raise LeastwiseError(
            f"The wild bootstrap needs a column for each level of {effects}, because absorbed "
            "effects cross the clusters, and these are too many. Use lw.Cluster."
        )
    require_room(count * width * (fit.rank + 1))

    def rows_of(fitted: FittedChunk, ids: list[Ids]) -> ClusterRows:
        residuals = fitted.score_factors[fitted.counted]
        return ClusterRows.of(ids[0], np.vstack([hat.columns(fitted), residuals]).T)

    scores, products = np.empty((count, width)), np.empty((count, width, fit.rank))
    for clusters, batch in ways.reduce(fit, rows_of, ClusterRows.merge).pooled().batches():
        u = batch[..., :-1]
        scores[clusters] = (u.mT @ batch[..., -1:])[..., 0]
        products[clusters] = u.mT @ u[..., : fit.rank]
    return ClusterSums(scores, products, hat.in_hat, draws, seed)
