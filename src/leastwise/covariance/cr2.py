"""The bias-reduced clustered covariance CR2.

The method is that of Bell and McCaffrey (2002), as extended by Pustejovsky and Tipton (2018). Each
cluster's residuals e are multiplied by the inverse square root of the covariance that they would
have under independent errors of equal variance. With the hat matrix H, that covariance is the
cluster's block of (I − H)(I − H)ᵀ, which can be written as I + Z K Zᵀ.

Let U hold the rows of X in the fit's coordinates, so that UᵀWU = I and H = U UᵀW.

    Without weights:  Z = U        and  K = −I
    With weights:     Z = [U, WU]  and  K = [[UᵀW²U, −I], [−I, 0]]

K is called the kernel. Only a cluster's ZᵀZ and Zᵀe matter, so the triangular factor from a QR of
its rows can stand for a large cluster.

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
from leastwise.covariance.satterthwaite import ClusterMatrices, KnownDegrees, Satterthwaite
from leastwise.covariance.single_clusters import unseen_with_effects
from leastwise.design.ids import Ids, places_within
from leastwise.fitting.abilities import Has
from leastwise.fitting.cluster_rows import ClusterRows
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError

# An eigenvalue of a cluster's block below this is 0, as where the cluster has its own dummy. The
# inverse square root leaves such an axis out.
_SINGULAR = 1e-10


@dataclass(frozen=True, kw_only=True)
class BiasReduced(Clustered):
    """The CR2 covariance, under which each estimate has its own degrees of freedom."""

    satterthwaite: Satterthwaite | KnownDegrees

    @property
    def overstates_joint_tests(self) -> bool:
        return False  # The degrees of freedom count only the clusters that matter.

    @property
    def cautions(self) -> list[str]:
        return []

    def df_of(self, coordinates: Matrix) -> Vector:
        """Return Satterthwaite's degrees of freedom for each combination, between 1 and G.

        A combination gets G − 1 if its coordinates are 0 or NaN, or if its error is unseen.
        """
        directions = unit_rows(coordinates)
        df = np.full(len(coordinates), float(self.df))
        has_own_df = (np.abs(directions).sum(axis=1) > 0) & ~self.unseen.affects(directions)
        own_df = self.satterthwaite.df(directions[has_own_df])
        df[has_own_df] = np.where(np.isfinite(own_df), own_df.clip(1, self.df + 1), self.df)
        return df

    def joint_test(self, basis: Matrix, departures: Vector) -> FTest:
        """Return the approximate Hotelling test, HTZ, of Tipton and Pustejovsky (2015).

        For q equations whose covariance has the Wishart degrees of freedom η, Wald's F is
        multiplied by (η − q + 1) / η and referred to F(q, η − q + 1).
        """
        statistic = self.wald_f(basis, departures)
        count = len(departures)
        df = np.nan if np.isnan(statistic) else self.satterthwaite.wishart_df(basis)
        if not df > count - 1:
            return FTest(np.nan, count, self.df)
        return FTest(statistic * (df - count + 1) / df, count, df - count + 1)


@dataclass(frozen=True)
class HatColumns:
    """The columns that make up the hat matrix H, as CR2 and the wild bootstrap need them."""

    fit: Fit
    nested: list[int]  # the positions of the absorbed effects that R removes within each cluster
    # For each of those effects, every level's number among the levels of its own cluster. The list
    # is empty unless the weights are uneven, because only then is R needed.
    places: list[Indices]

    @classmethod
    def of(cls, fit: Fit, ways: ClusterVariables, nested: list[int]) -> "HatColumns":
        """`nested` has the positions of the absorbed effects that are nested in the clusters."""
        hat = cls.without_places(fit, nested)
        if not _has_sampling_weights(fit):
            return hat
        marks = cluster_marks(fit, ways, [(effect, 0) for effect in hat.nested])
        return cls(fit, hat.nested, list(map(places_within, marks)))

    @classmethod
    def without_places(cls, fit: Fit, nested: list[int]) -> "HatColumns":
        """Return what `of` does, for a caller that needs only U, and so is spared a pass."""
        if len(nested) < len(fit.effects.levels):
            # The orthonormal columns of all effects but the largest are known only together. So if
            # any effect crosses the clusters, only the largest can be left out of U.
            nested = [0] if 0 in nested else []
        return cls(fit, nested, [])

    @property
    def is_crossed(self) -> bool:
        """Whether some absorbed effect has levels that lie in several clusters."""
        return len(self.nested) < len(self.fit.effects.levels)

    @property
    def width(self) -> int:
        """The number of columns in U."""
        if not self.is_crossed:
            return self.fit.rank
        effects = self.fit.effects
        left_out = effects.levels[0].count if self.nested else 0
        return self.fit.rank + 1 + effects.parameters - left_out

    @property
    def in_hat(self) -> Vector:
        """For each column of U, 1 if it counts in H. Absorbed effects span the hidden intercept."""
        return (np.arange(self.width) >= self.fit.effects.hold_intercept).astype(float)

    def columns(self, fitted: FittedChunk) -> Matrix:
        """Return √W U for one chunk's rows of positive weight, transposed."""
        q, effects = [fitted.q], self.fit.effects
        if self.is_crossed:
            largest = np.arange(0 if self.nested else effects.levels[0].count)
            q.append(effects.columns_of_q(fitted.regressors, largest))
        return np.vstack(q)[:, fitted.counted]

    def obstacle(self, clusters: int) -> str | None:
        """Return why CR2 cannot be computed for this number of clusters, or None if it can."""
        if not self.fit.has(Has.PROJECTION):
            return (
                f'CR2 is not defined for {self.fit.kind}, which has no hat matrix. Use kind="CR1".'
            )
        width = self.width + sum(places.max() + 1 for places in self.places)
        if _has_sampling_weights(self.fit):
            width *= 2
        if self.is_crossed and not self.fit.effects.has_exact_leverage:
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
        """Return one chunk's rows by cluster: [U, e] or, with weights, [U, WU, D, WD, e].

        D has the dummies of the nested levels, numbered within each cluster so that all clusters
        share the same few columns. The weights are scaled to a geometric mean of 1, so that U and
        WU are alike in size.
        """
        fit, matrix = fitted.fit, fitted.matrix
        u = self.columns(fitted)
        e = fitted.score_factors[fitted.counted]
        if matrix.weights is None or not _has_sampling_weights(fit):
            return ClusterRows.of(ids[0], np.vstack([u, e]).T)
        weights = matrix.weights[fitted.counted] / np.exp(fit.observations.log_weights / fit.nobs)
        dummies = [
            np.arange(places.max() + 1)[:, None] == places[fit.effects.codes(matrix)[k]]
            for k, places in zip(self.nested, self.places, strict=True)
        ]
        roots = np.sqrt(weights)  # `u` and `e` already carry one such factor
        columns = [u / roots, u * roots, *dummies, *(x * weights for x in dummies), e / roots]
        return ClusterRows.of(ids[0], np.vstack(columns).T)


def cr2(fit: Fit, ways: ClusterVariables, hat: HatColumns) -> BiasReduced:
    """Return CR2 for one way of clustering, with the sums that its degrees of freedom need."""
    _require_feasible(hat, 2)  # what even two clusters rule out is refused before the pass
    rows = ways.reduce(fit, hat.rows, ClusterRows.merge).pooled()
    text = ways.described([rows.count])
    _require_feasible(hat, rows.count)

    rank, u_width = fit.rank, hat.width
    kernel = _kernel(hat, rows)
    z_width = len(kernel)
    # The coefficients' columns of WU. Without weights, WU is U.
    wu_columns = slice(z_width - u_width, z_width - u_width + rank)

    meat = np.zeros((rank, rank))
    confined, own, shared, overlap = [], [], [], []
    for _, batch in rows.batches():  # clusters of one size, indexed by cluster, row and column
        z = batch[..., :z_width].copy()
        block = np.eye(batch.shape[1])
        if hat.places:
            residual_maker = _residual_maker(batch[..., z_width:-1])
            z[..., u_width:] = residual_maker @ z[..., u_width:]
            block = residual_maker @ residual_maker.mT
        eigenvalues, axes = np.linalg.eigh(block + z @ kernel @ z.mT)
        # On these axes the residuals' covariance is diagonal, so its inverse root is a division.
        batch = axes.mT @ batch
        z = axes.mT @ z
        variances = eigenvalues[..., None]
        wu = batch[..., wu_columns] * (variances > _SINGULAR)
        adjusted = wu / np.sqrt(np.maximum(variances, _SINGULAR))
        scores = np.einsum("grp,gr->gp", adjusted, batch[..., -1])
        meat += scores.T @ scores
        # Where the residuals have no variance, the fit absorbs the cluster's error whole.
        confined.append(z[eigenvalues < 1 - FULL_LEVERAGE, :rank])
        # Each pair (left, right) stands for leftᵀ right: the matrices N, Y and Yᵀ K Y of each
        # cluster, from which `Satterthwaite` finds the degrees of freedom.
        own.append((wu, wu))
        shared.append((z, adjusted))
        overlap.append((z @ kernel @ z.mT @ adjusted, adjusted))
    mean = np.sum([np.tensordot(wu, wu, ((0, 1), (0, 1))) for wu, _ in own], axis=0)
    satterthwaite = Satterthwaite(
        kernel, ClusterMatrices(own), ClusterMatrices(shared), ClusterMatrices(overlap), mean
    )

    hidden = np.vstack(confined).T
    if fit.effects.hold_intercept:
        hides_level = bool(hat.nested) or np.square(hidden[0]).sum() > MOST_UNSEEN
        unseen = unseen_with_effects(fit, hidden, hides_level)
    else:
        unseen = Unseen(np.linalg.qr(hidden).Q, cluster_cause(fit))
    return BiasReduced(
        fit,
        rows.count - 1,
        cr2_description(text),
        meat=meat,
        unseen=unseen,
        by=ways.as_text,
        satterthwaite=satterthwaite,
    )


def cr2_description(clusters: str) -> str:
    return f"CR2, clustered by {clusters}, with Satterthwaite's degrees of freedom"


def _has_sampling_weights(fit: Fit) -> bool:
    """Return whether the rows have uneven weights, although their errors are of one spread.

    Under a family the working weights are the inverse variances, so the weighted rows are already
    of equal variance, and are treated as rows without weights.
    """
    return fit.observations.has_uneven_weights and fit.has(Has.ADDITIVE_ERRORS)


def _kernel(hat: HatColumns, rows: ClusterRows) -> Matrix:
    """Return K, which is −I without weights and [[UᵀW²U, −I], [−I, 0]] with them."""
    fit, u_width = hat.fit, hat.width
    in_hat = np.diag(hat.in_hat)
    kernel = -in_hat
    if _has_sampling_weights(fit) and u_width:
        wu = rows.parts[0][:, u_width : 2 * u_width] @ in_hat
        kernel = np.block([[wu.T @ wu, kernel], [kernel, 0 * kernel]])
    return kernel


def _residual_maker(dummy_columns: Matrix) -> Matrix:
    """Return R = I − D (DᵀWD)⁻ DᵀW for each cluster of a batch, from its columns [D, WD]."""
    dummies, weighted = np.split(dummy_columns, 2, axis=-1)
    inverse = np.linalg.pinv(dummies.mT @ weighted, 1e-12, hermitian=True)
    return np.asarray(np.eye(dummy_columns.shape[1]) - dummies @ inverse @ weighted.mT)


def _require_feasible(hat: HatColumns, clusters: int) -> None:
    if obstacle := hat.obstacle(clusters):
        raise LeastwiseError(obstacle)
