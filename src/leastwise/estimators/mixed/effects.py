"""The estimated random effects, and their part in fitted values and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.effect_levels import EffectLevels, ids_of
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.mixed.factors import RandomFactor
from leastwise.fitting.group_effects import EffectsOfNewRows, GroupEffects, RandomLevels
from leastwise.support.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class FactorEffects:
    """One factor's variances, and the effects that are predicted for its levels."""

    factor: RandomFactor
    levels: EffectLevels
    to_own_units: Matrix  # This turns standardized effects into those of the user's columns.
    root: Matrix  # This is σ Λ, a root of the covariance of the standardized effects.
    values: Matrix  # These are the effects in the user's units, with a column for each level.
    std_errors: Matrix  # These are their standard deviations, given the data and β.

    @property
    def covariance(self) -> Matrix:
        """Return the covariance of a level's effects, in the user's units."""
        root = self.to_own_units @ self.root
        return root @ root.T

    def codes(self, chunk: Chunk) -> Indices:
        """Return the level of each row, or −1 for a level that the fit did not have."""
        learned = self.factor.design.recipe.learned
        return self.levels.codes(ids_of(self.levels.effect, chunk, learned))

    def standardized_columns(self, chunk: Chunk) -> Matrix:
        return self.to_own_units.T @ self.factor.columns(chunk)

    def of_rows(self, chunk: Chunk) -> Vector:
        """Return Zb for some rows. A new level has the population's effects, which are 0."""
        codes = self.codes(chunk)
        found = np.einsum("in,in->n", self.factor.columns(chunk), self.values.take(codes, axis=1))
        return np.where(codes < 0, 0, found)


@dataclass(frozen=True)
class RandomEffects(GroupEffects):
    """The random effects of each factor, the one with most levels first."""

    factors: Sequence[FactorEffects]

    @property
    def random_levels(self) -> Sequence[RandomLevels]:
        return [
            RandomLevels(
                x.levels,
                x.factor.names,
                x.values,
                x.std_errors,
                x.covariance,
                x.codes,
                x.factor.columns,
            )
            for x in self.factors
        ]

    def of_rows(self, matrix: ModelMatrix) -> Vector:
        return np.asarray(sum(each.of_rows(matrix.chunk) for each in self.factors))

    def of_new_rows(self, matrix: ModelMatrix) -> EffectsOfNewRows:
        return EffectsOfNewRows(self.of_rows(matrix))
