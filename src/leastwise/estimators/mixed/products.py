"""The sums of the pass, turned into the standard form in which the likelihood is searched.

[1, X, y] becomes the orthonormal A = [Q, e] of the least-squares fit. The columns of each random
term become orthogonal, with a mean square of 1. So the search is the same in any units.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from leastwise.design.effect_levels import EffectLevels
from leastwise.estimators.mixed.elimination import transformed
from leastwise.estimators.mixed.factors import RandomFactor
from leastwise.estimators.mixed.identification import require_independent_columns
from leastwise.estimators.mixed.reading import GroupProducts
from leastwise.fitting.linearization import Linearization
from leastwise.support.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class LevelProducts:
    """The cross products of one factor's standardized columns Z, for each of its levels."""

    factor: RandomFactor
    levels: EffectLevels
    # The standardized columns are `standardizer` times the constant and the slopes less `shift`.
    standardizer: Matrix
    shift: Vector
    to_own_units: Matrix  # This turns standardized effects into those of the user's columns.
    own: Matrix  # This is ZᵀZ.
    with_model: Matrix  # This is ZᵀA.

    @property
    def width(self) -> int:
        """Return q, the number of effects for each level."""
        return len(self.own)

    @property
    def count(self) -> int:
        return self.levels.count


@dataclass(frozen=True)
class PairProducts:
    """The cross products of two factors' columns, for each pair of levels that share rows."""

    first: Indices
    second: Indices
    table: Matrix


def standardized(
    start: Linearization,
    factors: Sequence[RandomFactor],
    own: Sequence[GroupProducts],
    pairs: Mapping[tuple[int, int], GroupProducts],
) -> tuple[list[LevelProducts], dict[tuple[int, int], PairProducts]]:
    """Return the products of each factor, with most levels first, and of each pair of them."""
    products = [_of_factor(start, *each) for each in zip(factors, own, strict=True)]
    order = sorted(range(len(products)), key=lambda k: -products[k].count)
    between = {}
    for j, k in combinations(range(len(order)), 2):
        earlier, later = sorted([order[j], order[k]])
        found = _of_pair(products[earlier], products[later], pairs[earlier, later])
        if earlier != order[j]:
            found = PairProducts(found.second, found.first, found.table.swapaxes(0, 1))
        between[j, k] = found
    return [products[k] for k in order], between


def _of_factor(start: Linearization, factor: RandomFactor, sums: GroupProducts) -> LevelProducts:
    solution, shift = start.solution, sums.left_shift
    width = len(solution.shift)
    keys, table = sums.shifted_by(shift, np.append(solution.shift, shift[1:])).total()
    own = table[:, [0, *range(width, table.shape[1])]]

    # Each row gives one of the user's columns in terms of the constant and the shifted slopes.
    columns = factor.from_slopes.copy()
    columns[:, 0] += columns @ shift
    mean_squares = own.sum(axis=2) / solution.count
    root = require_independent_columns(factor, mean_squares, columns)
    to_own_units = np.zeros((len(columns), len(columns)))
    for block in factor.blocks:
        to_own_units[block, block] = np.linalg.inv(np.linalg.qr(root[:, block], mode="r"))
    standardizer = to_own_units.T @ columns

    to_coordinates = np.zeros((width, len(solution.kept) + 1))
    to_coordinates[solution.kept, :-1] = solution.inverse
    to_coordinates[solution.kept, -1] = -solution.shifted_coefficients
    to_coordinates[-1, -1] = 1
    to_coordinates[:, -1] /= solution.rss**0.5
    return LevelProducts(
        factor,
        EffectLevels(factor.group, keys),
        standardizer,
        shift,
        to_own_units,
        transformed(standardizer, own, standardizer),
        transformed(standardizer, table[:, :width], to_coordinates.T),
    )


def _of_pair(first: LevelProducts, second: LevelProducts, sums: GroupProducts) -> PairProducts:
    keys, table = sums.shifted_by(first.shift, second.shift).total()
    own_keys = len(first.factor.group)
    return PairProducts(
        first.levels.codes(keys[:own_keys]),
        second.levels.codes(keys[own_keys:]),
        transformed(first.standardizer, table, second.standardizer),
    )
