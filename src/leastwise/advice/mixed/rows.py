"""The rows of a mixed model as the checks read them, and trial fits to those rows.

With the variances held at their estimates, a mixed model is a least-squares fit. Let A be the
weighted Z times a root of the effects' covariance over σ², so that the rows have the covariance
σ² V, where V = I + A Aᵀ. The ridge regression of a column x on A has the coefficients
b = (I + AᵀA)⁻¹ Aᵀx. Its residuals x − A b = V⁻¹x, followed by −b, make a longer column, and the
product of two such columns is xᵀV⁻¹y. So the tests of least squares for an added column serve here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.advice.curvature import Curve, straightened
from leastwise.advice.examination import attempted, fitted_to, refitted
from leastwise.data.sources.chunk import Chunk
from leastwise.design.effect_levels import ids_of
from leastwise.design.ids import Ids
from leastwise.estimators.mixed.factors import random_factors
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_effects import RandomLevels
from leastwise.formula.formula import Formula
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.caching import cached_property


def level_codes(effects: RandomLevels, fit: Fit, chunk: Chunk) -> Indices:
    """Return each row's level in one grouping of the fit."""
    levels = effects.levels
    return levels.codes(ids_of(levels.effect, chunk, fit.design.recipe.learned))


@dataclass(frozen=True)
class Grouping:
    """One grouping of some rows, with its part of A as a row of `loadings` for each effect."""

    effects: RandomLevels
    ids: Ids
    loadings: Matrix

    @property
    def label(self) -> str:
        return self.effects.levels.effect.label

    def means(self, columns: Matrix, weights: Vector) -> Matrix:
        """Return, for each row, the weighted mean of the columns in its level."""
        means = self.ids.sums(columns * weights) / self.ids.sums([weights])
        return np.asarray(means[:, self.ids.codes])

    def spread_out(self, columns: Matrix) -> Any:
        """Return a sparse matrix, not transposed, that has a copy of the columns for each level."""
        from scipy.sparse import csr_array

        width, size = columns.shape
        places = self.ids.codes[:, None] * width + np.arange(width)
        entries = columns.T.ravel(), places.ravel(), width * np.arange(size + 1)
        return csr_array(entries, shape=(size, width * self.ids.count))

    @cached_property
    def shrunk(self) -> Matrix:
        """Return the loadings S for which V⁻¹ would be I − S Sᵀ if this were the only grouping."""
        products = np.array([self.ids.sums(self.loadings * each) for each in self.loadings])
        roots = np.linalg.cholesky(products.T + np.eye(len(products)))
        inverses = np.linalg.inv(roots)[self.ids.codes]
        return np.asarray(np.einsum("nij,jn->in", inverses, self.loadings))


class Rows(FittedChunk):
    """All the rows of a mixed fit, whose `projection` has the longer columns described above."""

    def __init__(self, fitted: FittedChunk) -> None:
        super().__init__(fitted.fit, fitted.matrix)
        # Powers of fitted values that held the effects would hold the rows' own errors too.
        self.linear, self._marginal_residuals = self.fit.without_effects(self.matrix)
        self.size = self.matrix.size
        self.weights = np.ones(self.size) if self.matrix.weights is None else self.matrix.weights

    @property
    def formula(self) -> Formula:
        return self.fit.design.formula

    @property
    def log_likelihood(self) -> float:
        return self.fit.figures["log_likelihood"]

    @cached_property
    def groupings(self) -> list[Grouping]:
        """Return the groupings, the one with most levels first."""
        factors = {factor.group: factor for factor in random_factors(self.fit.design)}
        found = []
        for effects in self.fit.effects.random_levels:
            # On orthonormal columns, the root does not depend on the units of a predictor.
            z = self.matrix.weighted(factors[effects.levels.effect].columns(self.chunk))
            q, r = np.linalg.qr(z.T)
            variances, axes = np.linalg.eigh(r @ effects.covariance @ r.T)
            root = axes * np.sqrt(np.maximum(variances, 0)) / self.fit.scale
            codes = level_codes(effects, self.fit, self.chunk)
            ids = Ids(np.arange(effects.levels.count), codes)
            found.append(Grouping(effects, ids, (q @ root).T))
        return found

    @cached_property
    def _ridge(self) -> tuple[Any, Any]:
        """Return A, and the factors of I + AᵀA."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        a = sparse.hstack([x.spread_out(x.loadings) for x in self.groupings], format="csr")
        products = sparse.csc_array(a.T @ a + sparse.identity(a.shape[1]))
        # With the largest grouping first, only the block of the smaller ones can fill in.
        return a, splu(products, permc_spec="NATURAL", diag_pivot_thresh=0)

    def lengthened(self, weighted: Matrix) -> Matrix:
        """Return V⁻¹x followed by −b, for each of some weighted columns."""
        a, factors = self._ridge
        coefficients = factors.solve(a.T @ weighted.T)
        return np.hstack([weighted - (a @ coefficients).T, -coefficients.T])

    def as_regressors(self, columns: Matrix) -> Matrix:
        return self.lengthened(self.matrix.weighted(columns))

    @cached_property
    def long_q(self) -> Matrix:
        """Return the model's columns, on the axes of the fit's coordinates, made longer."""
        return self.lengthened(self.q)

    @cached_property
    def projection(self) -> Projection:
        """The leverage is exact for one grouping, and treats several as if each were alone."""
        q = np.linalg.qr(self.long_q.T).Q.T
        residuals = self.as_regressors(self._marginal_residuals[None])[0]
        residuals -= (q @ residuals) @ q
        leverage = np.einsum("ij,ij->j", q, q)
        visible = np.prod([1 - np.square(x.shrunk).sum(axis=0) for x in self.groupings], axis=0)
        leverage[: self.size] += 1 - visible
        squares = float(residuals @ residuals)
        return Projection(residuals, leverage, squares, len(q), self.size - len(q), q)

    def of_rows(self, projection: Projection) -> Projection:
        """Return the part of a projection that belongs to the rows: the conditional residuals."""
        residuals, leverage = projection.residuals[: self.size], projection.leverage[: self.size]
        df = max(round(float(self.size - leverage.sum())), 0)
        squares = projection.variance * df
        q = projection.q[:, : self.size]
        return Projection(residuals, leverage, squares, self.size - df, df, q)

    @cached_property
    def conditional(self) -> Projection:
        return self.of_rows(self.projection)

    def relevance(self, directions: Matrix) -> float:
        """Return the share of the residual variation against which some new columns are measured.

        A column that varies only between groups can explain no more than the groups' effects, which
        are a small part of the residuals if groups are large. Such a column lies mostly in the −b
        part of its longer column, and is measured against the levels rather than against the rows.
        """
        masses = np.square(directions).mean(axis=0)
        per_observation, start = masses[: self.size].sum() / self.size, self.size
        for grouping in self.groupings:
            stop = start + grouping.ids.count * len(grouping.loadings)
            per_observation += masses[start:stop].sum() / grouping.ids.count
            start = stop
        return float(1 / (per_observation * self.size))

    @cached_property
    def curves(self) -> list[Curve]:
        """Return the missing powers and interactions, the clearest first."""
        return straightened(self, self.relevance)[0]

    # Trial fits, each of which is None if it cannot be made

    def with_formula(self, formula: Formula, estimator: Estimator | None = None) -> "Rows | None":
        after = _trial(lambda: refitted(self, formula, estimator))
        return after if after and after.size == self.size else None

    def on(self, chunk: Chunk) -> "Rows | None":
        """The same model fitted to other rows."""
        return _trial(lambda: fitted_to(self.fit.design, chunk, self.fit.estimator))


def _trial(make_fit: Callable[[], FittedChunk]) -> Rows | None:
    fitted = attempted(make_fit)
    return Rows(fitted) if fitted else None
