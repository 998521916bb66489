"""The errors of a mixed model's predictions (Henderson, 1975).

A prediction for a known level errs by the uncertainty of β and of that level's effects, which
partly cancel. One for a new level is the population's mean, and a new response then also varies by
the whole variance of the random effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.estimators.mixed.effects import FactorEffects
from leastwise.estimators.mixed.elimination import Solved
from leastwise.estimators.reml.degrees import EstimatedVariances
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Estimates
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class RowPredictions(Combinations):
    """Predictions for some rows. For each factor, `codes` has their levels, or −1 for a new one."""

    chunk: Chunk
    codes: Sequence[Indices]


@dataclass(frozen=True, kw_only=True)
class MixedCovariance(EstimatedVariances):
    """The covariance of the fixed effects. The last `changes` are those of each factor's σ² G."""

    factors: Sequence[FactorEffects]
    solved: Solved | None  # A saved model lacks this, since it would show each level's predictors.

    def estimates(self, combinations: Combinations) -> Estimates:
        if not isinstance(combinations, RowPredictions):
            return super().estimates(combinations)
        return self._with_variances(combinations.values, *self._of_means(combinations))

    def new_responses(self, found: Combinations, weights: Vector | None) -> Estimates:
        if not isinstance(found, RowPredictions):
            raise LeastwiseError(
                "A mixed model's prediction interval depends on the group of each row. Use "
                'interval="confidence" here, or predict(new, interval="prediction").'
            )
        variances, changes = self._of_means(found)
        shares = ratio(np.ones(len(variances)), 1 if weights is None else weights)
        variances += shares * self.fit.scale**2
        changes += shares * self.changes[:, :1]
        start = 1 + self.meat.size
        for each, codes in zip(self.factors, found.codes, strict=True):
            z = np.where(codes < 0, each.standardized_columns(found.chunk), 0)
            moves = self.changes[:, start : start + each.root.size].reshape(-1, *each.root.shape)
            variances += np.square(each.root.T @ z).sum(axis=0)
            changes += ((moves @ z) * z).sum(axis=1)
            start += each.root.size
        return self._with_variances(found.values, variances, changes)

    def _of_means(self, found: RowPredictions) -> tuple[Vector, Matrix]:
        """Return the variance of each predicted mean's error, and its change along each axis."""
        if all(codes.max(initial=-1) < 0 for codes in found.codes):
            return self.variances_of(found.coordinates)
        if self.solved is None:
            raise LeastwiseError(
                "An interval for a known level needs the rows of the data, and a saved model has "
                "none. Give random=False, or fit it again with update(data=...)."
            )
        pairs = zip(self.factors, found.codes, strict=True)
        columns = [np.where(x < 0, 0, each.standardized_columns(found.chunk)) for each, x in pairs]
        shares = 2 * self.solved.covariance_between(found.codes, columns)
        coordinates = found.coordinates.copy()
        for each, codes, z in zip(self.solved.factors, found.codes, columns, strict=True):
            shares += np.einsum("in,ijn,jn->n", z, each.covariances[..., codes], z)
            coordinates -= np.einsum("in,ijn->nj", z, each.effects[:, :-1, codes])
        variances, changes = self.variances_of(coordinates)
        # For the degrees of freedom alone, the effects' part is taken as in proportion to σ².
        return variances + shares * self.fit.scale**2, changes + shares * self.changes[:, :1]

    def _with_variances(self, values: Vector, variances: Vector, changes: Matrix) -> Estimates:
        return Estimates(values, np.sqrt(variances), self.degrees(variances, changes), [])
