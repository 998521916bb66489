"""Bias-reduced clustered errors: Bell and McCaffrey (2002), Pustejovsky and Tipton (2018).

Each cluster's residuals are multiplied by the inverse root of their covariance under independent
errors of equal variance. That is the cluster's block of (I − H)(I − H)ᵀ = I + Z K Zᵀ. Without
weights, Z = Q and K = −I. With them, Z = [U, WU] for the rows' coordinates U, and
K = [[UᵀW²U, −I], [−I, 0]]. Only ZᵀZ and Zᵀe matter, so a few rows stand for each cluster.

Absorbed effects that cross the clusters are further columns of U. Those nested in the clusters
leave a residual maker R of their own in each, so that the block is R Rᵀ + Z K Zᵀ with Z = [U, RWU].
Without weights, R changes nothing that the slopes depend on, and is left out.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.cr1 import Clustered
from leastwise.covariance.nested_effects import cluster_marks
from leastwise.covariance.sandwich import MOST_UNSEEN, Unseen, cluster_cause
from leastwise.covariance.satterthwaite import KnownDegrees, Satterthwaite, Stack
from leastwise.covariance.single_clusters import unseen_with_effects
from leastwise.design.ids import Ids
from leastwise.fitting.abilities import Has
from leastwise.fitting.cluster_rows import ClusterRows
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError

_SINGULAR = 1e-10  # as where a cluster has its own dummy


@dataclass(frozen=True, kw_only=True)
class BiasReduced(Clustered):
    satterthwaite: Satterthwaite | KnownDegrees

    @property
    def cautions(self) -> list[str]:
        return []

    def df_of(self, coordinates: Matrix) -> Vector:
        """G − 1 for a row of zeros or NaN, and for one whose error the residuals do not show."""
        directions, df = unit_rows(coordinates), np.full(len(coordinates), float(self.df))
        rows = (np.abs(directions).sum(axis=1) > 0) & ~self.unseen.carry(directions)
        found = self.satterthwaite.df(directions[rows])
        df[rows] = np.where(np.isfinite(found), found.clip(1, self.df + 1), self.df)
        return df

    def joint_test(self, basis: Matrix, departures: Vector) -> FTest:
        """The approximate Hotelling test, HTZ, of Tipton and Pustejovsky (2015)."""
        statistic, count = self.wald_f(basis, departures), len(departures)
        df = np.nan if np.isnan(statistic) else self.satterthwaite.wishart_df(basis)
        if not df > count - 1:
            return FTest(np.nan, count, self.df)
        return FTest(statistic * (df - count + 1) / df, count, df - count + 1)


@dataclass(frozen=True)
class HatColumns:
    """The columns that make up the hat matrix H, in the form that CR2 needs."""

    fit: Fit
    nested: list[int]  # the absorbed effects that R stands for
    places: list[Indices]  # with weights, the place of each such level among its cluster's

    @classmethod
    def of(cls, fit: Fit, ways: ClusterVariables, nested: list[int]) -> "HatColumns":
        if len(nested) < len(fit.effects.levels):
            nested = [0] if 0 in nested else []  # the axes of the others are known only together
        pairs = [(k, 0) for k in nested if fit.observations.has_uneven_weights]
        return cls(fit, nested, list(map(_places_within, cluster_marks(fit, ways, pairs))))

    @property
    def _is_crossed(self) -> bool:
        """Whether some absorbed effect has levels that lie in several clusters."""
        return len(self.nested) < len(self.fit.effects.levels)

    @property
    def width(self) -> int:
        """The number of columns in U."""
        if not self._is_crossed:
            return self.fit.rank
        effects = self.fit.effects
        left_out = effects.levels[0].count if self.nested else 0
        return self.fit.rank + 1 + effects.parameters - left_out

    def obstacle(self, clusters: int) -> str | None:
        """Why CR2 cannot be computed for so many clusters, if it cannot."""
        if not self.fit.has(Has.LEVERAGE):
            return (
                f'CR2 is not defined for {self.fit.kind}, which has no hat matrix. Use kind="CR1".'
            )
        effects, width = self.fit.effects, self.width + sum(x.max() + 1 for x in self.places)
        width *= 2 if self.fit.observations.has_uneven_weights else 1
        if self._is_crossed and not effects.has_exact_leverage:
            return (
                "CR2 needs the leverage of each row, which cannot be computed exactly when "
                'several absorbed effects have so many levels. Use kind="CR1".'
            )
        if width <= limits.CR2_COLUMNS and clusters * int(width) ** 3 <= limits.CR2_WORK:
            return None
        return (
            f"CR2 takes at most {limits.CR2_COLUMNS:,} columns, and clusters × columns³ up to "
            f"{limits.CR2_WORK:.0e}. An absorbed level that crosses the clusters is a column, and "
            f'with weights each column counts twice. This model counts {width:,}. Use kind="CR1".'
        )

    def rows(self, fitted: FittedChunk, ids: list[Ids]) -> ClusterRows:
        """[U, e] or, with weights, [U, WU, D, WD, e], where D has the nested levels' dummies.

        The weights are scaled to a geometric mean of 1, so that U and WU are alike in size.
        """
        fit, matrix, q = fitted.fit, fitted.matrix, [fitted.q]
        if self._is_crossed:
            largest = np.arange(0 if self.nested else fit.effects.levels[0].count)
            q.append(fit.effects.columns_of_q(fitted.regressors, largest))
        u, e = np.vstack(q)[:, fitted.counted], fitted.score_factors[fitted.counted]
        if matrix.weights is None or not fit.observations.has_uneven_weights:
            return ClusterRows.of(ids[0], np.vstack([u, e]).T)
        weights = matrix.weights[fitted.counted] / np.exp(fit.observations.log_weights / fit.nobs)
        dummies = [
            np.arange(places.max() + 1)[:, None] == places[fit.effects.codes(matrix)[k]]
            for k, places in zip(self.nested, self.places, strict=True)
        ]
        roots = np.sqrt(weights)
        columns = [u / roots, u * roots, *dummies, *(x * weights for x in dummies), e / roots]
        return ClusterRows.of(ids[0], np.vstack(columns).T)


def cr2(fit: Fit, ways: ClusterVariables, hat: HatColumns) -> BiasReduced:
    _require_feasible(hat, 2)
    rows = ways.reduce(fit, hat.rows, ClusterRows.merge).pooled()
    text = ways.described([rows.count])
    _require_feasible(hat, rows.count)
    p, m = fit.rank, hat.width
    width = 2 * m if fit.observations.has_uneven_weights else m
    in_hat = np.diag(np.arange(m) >= fit.effects.hold_intercept) * 1.0
    kernel = -in_hat
    if width > m:
        weighted = rows.parts[0][:, m:width] @ in_hat
        kernel = np.block([[weighted.T @ weighted, kernel], [kernel, 0 * kernel]])
    meat, confined, own, shared, overlap = np.zeros((p, p)), [], [], [], []
    for _, batch in rows.batches():
        z, block = batch[..., :width].copy(), np.eye(batch.shape[1])
        if hat.places:
            dummies, weighted = np.split(batch[..., width:-1], 2, axis=-1)
            inverse = np.linalg.pinv(dummies.mT @ weighted, 1e-12, hermitian=True)
            within = block - dummies @ inverse @ weighted.mT
            z[..., m:], block = within @ z[..., m:], within @ within.mT
        values, axes = np.linalg.eigh(block + z @ kernel @ z.mT)
        batch, z, visible = axes.mT @ batch, axes.mT @ z, values[..., None]  # now it is diagonal
        weighted = batch[..., width - m : width - m + p] * (visible > _SINGULAR)
        adjusted = weighted / np.sqrt(np.maximum(visible, _SINGULAR))
        scores = np.einsum("grp,gr->gp", adjusted, batch[..., -1])
        meat += scores.T @ scores
        confined.append(z[visible[..., 0] < 1 - FULL_LEVERAGE, :p])
        own.append((weighted, weighted))
        shared.append((z, adjusted))
        overlap.append((z @ kernel @ z.mT @ adjusted, adjusted))
    mean = np.sum([np.tensordot(x, x, ((0, 1), (0, 1))) for x, _ in own], axis=0)
    hidden = np.vstack(confined).T
    if fit.effects.hold_intercept:
        hides_level = bool(hat.nested) or np.square(hidden[0]).sum() > MOST_UNSEEN
        unseen = unseen_with_effects(fit, hidden, hides_level)
    else:
        unseen = Unseen(np.linalg.qr(hidden).Q, cluster_cause(fit))
    return BiasReduced(
        fit,
        rows.count - 1,
        f"CR2, clustered by {text}, with Satterthwaite's degrees of freedom",
        meat=meat,
        unseen=unseen,
        by=ways.as_text,
        satterthwaite=Satterthwaite(kernel, Stack(own), Stack(shared), Stack(overlap), mean),
    )


def _require_feasible(hat: HatColumns, clusters: int) -> None:
    if obstacle := hat.obstacle(clusters):
        raise LeastwiseError(obstacle)


def _places_within(clusters: Vector) -> Indices:
    """Each level's number among the levels of its own cluster, from 0."""
    order = clusters.argsort(kind="stable")
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order)) - clusters[order].searchsorted(clusters[order])
    return places
