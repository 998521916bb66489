"""Solving for factors that are nested, such as pupils in classes in schools, or for just one.

Each level lies in one level of the next factor, its parent. Eliminating the pupils therefore leaves
different classes unconnected, and so on upwards. The work is in proportion to the number of levels.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.estimators.mixed.elimination import Elimination, Solved, summed_inner, times
from leastwise.estimators.mixed.products import LevelProducts, PairProducts
from leastwise.support.arrays import Indices, Matrix, Vector


class NestedFactors:
    """The cross products of nested factors, the innermost first.

    For each factor, `tables` has the products of its columns with its own, with those of each
    ancestor in turn, and with A. `parents` has the parent of each level.
    """

    def __init__(
        self, factors: Sequence[LevelProducts], pairs: Mapping[tuple[int, int], PairProducts]
    ) -> None:
        self.counts = [factor.count for factor in factors]
        self.tables: list[Matrix] = []
        self.parents: list[Indices] = []
        for k, factor in enumerate(factors):
            ancestors = [pairs[k, later] for later in range(k + 1, len(factors))]
            in_order = [pair.table[..., pair.first.argsort()] for pair in ancestors]
            self.tables.append(np.hstack([factor.own, *in_order, factor.with_model]))
            self.parents += [pair.second[pair.first.argsort()] for pair in ancestors[:1]]

    def solved(self, roots: Sequence[Matrix]) -> "NestedSolved":
        return NestedSolved(self, roots)


class NestedSolved(Solved):
    """The solution for nested factors, whose matrices Λ are the `roots`."""

    def __init__(self, problem: NestedFactors, roots: Sequence[Matrix]) -> None:
        self._parents = problem.parents
        self._substitute(self._eliminate(problem, roots))

    def _eliminate(
        self, problem: NestedFactors, roots: Sequence[Matrix]
    ) -> list[tuple[Elimination, Matrix]]:
        """Eliminate the factors from the inside out, and return each with its B."""
        self.products = np.eye(problem.tables[-1].shape[1] - len(roots[-1]))
        self.log_det = 0.0
        size, stages = len(self.products), []
        # This is what the inner factors took from the products of a level and of its ancestors.
        taken = None
        for k, (table, root) in enumerate(zip(problem.tables, roots, strict=True)):
            width = len(root)
            if taken is not None:
                table = table - taken[:width]
            elimination, others = Elimination(table[:, :width], root), table[:, width:]
            reduced = times(elimination.inner, others)
            self.log_det += elimination.log_det
            self.products -= summed_inner(others[:, -size:], reduced[:, -size:])
            stages.append((elimination, others))
            if k < len(self._parents):
                lost = times(others[:, :-size].swapaxes(0, 1), reduced)
                if taken is not None:
                    lost += taken[width:, width:]
                taken = _by_parent(lost, self._parents[k], problem.counts[k + 1])
        return stages

    def _substitute(self, stages: Sequence[tuple[Elimination, Matrix]]) -> None:
        """Find each factor's effects from the outside in."""
        size = len(self.products)
        top, with_model = stages[-1]
        self.factors = [top.solution(with_model)]
        # For each level, these hold the effects of it and its ancestors, and their covariance.
        effects, joint = self.factors[0].effects, self.factors[0].covariances
        self._with_ancestors: list[Matrix] = []
        for (elimination, others), parents in zip(stages[-2::-1], self._parents[::-1], strict=True):
            effects, joint = effects.take(parents, axis=2), joint.take(parents, axis=2)
            with_ancestors, with_model = others[:, :-size], others[:, -size:]
            spread = times(with_ancestors, joint)
            own = elimination.solution(
                with_model - times(with_ancestors, effects),
                times(spread, with_ancestors.swapaxes(0, 1)),
            )
            between = -times(elimination.inner, spread)
            self.factors.insert(0, own)
            self._with_ancestors.insert(0, between)
            if len(self.factors) < len(stages):
                effects = np.vstack([own.effects, effects])
                upper, lower = [own.covariances, between], [between.swapaxes(0, 1), joint]
                joint = np.vstack([np.hstack(upper), np.hstack(lower)])

    def covariance_between(self, codes: Sequence[Indices], columns: Sequence[Matrix]) -> Vector:
        """A row that puts a level under another parent than its own takes the two as unrelated."""
        total = np.zeros(len(codes[0]))
        for k, between in enumerate(self._with_ancestors):
            ancestors, related = codes[k], []
            for later in range(k + 1, len(codes)):
                ancestors = self._parents[later - 1][ancestors]
                related.append(np.where(ancestors == codes[later], columns[later], 0))
            total += np.einsum(
                "in,ijn,jn->n", columns[k], between[..., codes[k]], np.vstack(related)
            )
        return total


def _by_parent(tables: Matrix, parents: Indices, count: int) -> Matrix:
    """Return the sum of the levels' tables within each of `count` parents."""
    sums = [np.bincount(parents, entry, count) for entry in tables.reshape(-1, len(parents))]
    return np.reshape(sums, (*tables.shape[:2], count))
