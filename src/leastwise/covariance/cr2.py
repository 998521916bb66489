"""Bias-reduced clustered errors: Bell and McCaffrey (2002), Pustejovsky and Tipton (2018).

Each cluster's residuals are multiplied by the inverse root of their covariance under independent
errors of equal variance. That is the cluster's block of (I − H)(I − H)ᵀ = I + Z K Zᵀ. Without
weights, Z = Q and K = −I. With them, Z = [U, WU] for the rows' coordinates U, and
K = [[UᵀW²U, −I], [−I, 0]]. Only ZᵀZ and Zᵀe matter, so a few rows stand for each cluster.
"""

from dataclasses import dataclass

import numpy as np

from leastwise import limits
from leastwise.arrays import Matrix, Vector
from leastwise.covariance.absorbed import require_nested
from leastwise.covariance.covariance import FTest
from leastwise.covariance.cr1 import Clustered
from leastwise.covariance.sandwich import Unseen, cluster_cause
from leastwise.covariance.satterthwaite import Satterthwaite, Stack
from leastwise.covariance.ways import Ways
from leastwise.design.ids import Ids
from leastwise.errors import LeastwiseError
from leastwise.fitting.cluster_rows import ClusterRows
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.projection import FULL_LEVERAGE

_SINGULAR = 1e-10  # as where a cluster has its own dummy


@dataclass(frozen=True, kw_only=True)
class BiasReduced(Clustered):
    satterthwaite: Satterthwaite

    @property
    def cautions(self) -> list[str]:
        return []

    def df_of(self, coordinates: Matrix) -> Vector:
        """G − 1 for a row of zeros or NaN."""
        directions, df = unit_rows(coordinates), np.full(len(coordinates), float(self.df))
        rows = np.abs(directions).sum(axis=1) > 0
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


def cr2(fit: Fit, ways: Ways) -> BiasReduced:
    ways.require_one("CR2")
    p, width = fit.rank, fit.rank * (2 if fit.observations.has_uneven_weights else 1)
    _require_feasible(2, width)
    rows = ways.reduce(fit, _rows, ClusterRows.merge).pooled()
    text = ways.described([rows.count])
    _require_feasible(rows.count, width)
    require_nested(fit, ways, rows.count, "CR2")
    if fit.absorption and fit.observations.has_uneven_weights:
        raise fit.refusal("CR2 with weights")
    kernel = -np.eye(p)
    if width > p:
        weighted = rows.parts[0][:, p:width]
        kernel = np.block([[weighted.T @ weighted, kernel], [kernel, 0 * kernel]])
    confined = [np.eye(int(bool(fit.absorption)), p)]  # nested effects hide the intercept's error
    meat, own, shared, overlap = np.zeros((p, p)), [], [], []
    for _, batch in rows.batches():
        z = batch[..., :width]
        values, axes = np.linalg.eigh(z @ kernel @ z.mT)
        batch, visible = axes.mT @ batch, 1 + values[..., None]  # now the block is diagonal
        z, weighted = batch[..., :width], batch[..., width - p : width]
        weighted = weighted * (visible > _SINGULAR)
        adjusted = weighted / np.sqrt(np.maximum(visible, _SINGULAR))
        scores = np.einsum("grp,gr->gp", adjusted, batch[..., -1])
        meat += scores.T @ scores
        confined.append(z[visible[..., 0] < 1 - FULL_LEVERAGE, :p])
        own.append((weighted, weighted))
        shared.append((z, adjusted))
        overlap.append((adjusted * values[..., None], adjusted))
    mean = np.sum([np.tensordot(x, x, ((0, 1), (0, 1))) for x, _ in own], axis=0)
    return BiasReduced(
        fit,
        rows.count - 1,
        f"CR2, clustered by {text}, with Satterthwaite's degrees of freedom",
        meat=meat,
        unseen=Unseen(np.linalg.qr(np.vstack(confined).T).Q, cluster_cause(fit)),
        by=ways.as_text,
        satterthwaite=Satterthwaite(kernel, Stack(own), Stack(shared), Stack(overlap), mean),
    )


def _rows(fitted: FittedChunk, ids: list[Ids]) -> ClusterRows:
    """[Z, e], with the weights scaled to a geometric mean of 1, so that U and WU are alike."""
    fit, rows, weights = fitted.fit, fitted.counted, fitted.matrix.weights
    columns = np.vstack([fitted.q, fitted.weighted_residuals])[:, rows]
    if weights is not None and fit.observations.has_uneven_weights:
        roots = np.sqrt(weights[rows] / np.exp(fit.observations.log_weights / fit.nobs))
        columns = np.vstack([columns[:-1] / roots, columns[:-1] * roots, columns[-1] / roots])
    return ClusterRows.of(ids[0], columns.T)


def _require_feasible(clusters: int, width: int) -> None:
    if width > limits.CR2_COLUMNS or clusters * width**3 > limits.CR2_WORK:
        raise LeastwiseError(
            f"CR2 takes at most {limits.CR2_COLUMNS:,} columns, and clusters × columns³ up to "
            f"{limits.CR2_WORK:.0e}. With weights each column counts twice, and this model counts "
            f"{width:,}. Use lw.Cluster without kind."
        )
