"""The deviance of a mixed model as a function of its variances, and the search for its minimum.

The parameters are the entries of each factor's Λ on and below the diagonal, within each random
term. With the scores U = ZᵀV⁻¹A of each level, and the derivative D of the deviance with respect to
AᵀV⁻¹A, the gradient with respect to Λ is 2 Σ (ZᵀV⁻¹Z − U D Uᵀ) Λ.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from leastwise.estimators.mixed.elimination import Solved, summed_outer
from leastwise.estimators.mixed.nested import NestedFactors
from leastwise.estimators.mixed.products import LevelProducts, PairProducts
from leastwise.estimators.reml.criterion import Criterion
from leastwise.estimators.reml.search import Deviance, Minimum, Point, lowest_minimum
from leastwise.support.arrays import Matrix, Vector

if TYPE_CHECKING:
    from leastwise.estimators.mixed.crossed import CrossedFactors

# A standard deviation is 0 if it is less than this share of the noise in a level's own estimate.
_NEGLIGIBLE = 1e-3
# If a grouping has at most this many levels, about 1 likelihood in 50 has several peaks.
_FEW_LEVELS = 15


class MixedDeviance(Deviance):
    """The deviance of the model with these factors, which have most levels first."""

    def __init__(
        self,
        factors: Sequence[LevelProducts],
        pairs: Mapping[tuple[int, int], PairProducts],
        nobs: int,
        is_restricted: bool,
    ) -> None:
        self.factors, self.nobs, self.is_restricted = factors, nobs, is_restricted
        self.problem: NestedFactors | CrossedFactors
        # The factors are nested if each level meets just one level of every factor with fewer.
        if all(len(pair.first) == factors[k].count for (k, _), pair in pairs.items()):
            self.problem = NestedFactors(factors, pairs)
        else:
            from leastwise.estimators.mixed import crossed

            self.problem = crossed.CrossedFactors(factors, pairs)

        # The parameters are placed in one matrix, which has each factor's Λ along its diagonal.
        widths = [factor.width for factor in factors]
        ends = np.cumsum(widths)
        self._spans = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        self._is_free = np.zeros((ends[-1], ends[-1]), bool)
        for span, each in zip(self._spans, factors, strict=True):
            for block in each.factor.blocks:
                self._is_free[span, span][block, block] = True
        self._is_free = np.tril(self._is_free)
        self._rows, self._columns = np.nonzero(self._is_free)
        levels = np.repeat([factor.count for factor in factors], widths)
        self.counts = levels[self._rows].astype(float)
        # This is the standard error, over σ, of an effect estimated from one typical level's rows.
        self._noise = np.sqrt(levels / nobs)

    def roots(self, parameters: Vector) -> list[Matrix]:
        """Return each factor's Λ."""
        whole = np.zeros(self._is_free.shape)
        whole[self._is_free] = parameters
        return [whole[span, span] for span in self._spans]

    def solved(self, roots: Sequence[Matrix]) -> tuple[Solved, Criterion]:
        solved = self.problem.solved(roots)
        return solved, Criterion.of(solved.products, solved.log_det, self.nobs, self.is_restricted)

    def at(self, parameters: Vector) -> Point:
        roots = self.roots(parameters)
        criterion, costs, gains = self._gradient_parts(roots)
        variances = np.concatenate([(root @ root.T).ravel() for root in roots])
        return Point(criterion, 2 * (costs - gains)[self._is_free], variances)

    def _gradient_parts(self, roots: Sequence[Matrix]) -> tuple[Criterion, Matrix, Matrix]:
        """Return the criterion, and the two terms whose difference is half its gradient.

        The costs Σ ZᵀV⁻¹Z Λ are what larger variances add to log |V|. The gains Σ U D Uᵀ Λ are what
        they take off the rest of the deviance, by explaining more of the response.
        """
        solved, criterion = self.solved(roots)
        slope = criterion.slope
        costs, gains = np.zeros((2, *self._is_free.shape))
        for span, root, each in zip(self._spans, roots, solved.factors, strict=True):
            costs[span, span] = each.traces
            gains[span, span] = summed_outer(slope @ each.scores, each.scores) @ root
        return criterion, costs, gains

    def sizes(self, parameters: Vector) -> Vector:
        """Return half the standard error of an effect from one level, given the earlier effects."""
        spreads = np.hypot(parameters[self._rows == self._columns], self._noise)
        return np.asarray(spreads[self._rows] / 2)

    def minimum(self) -> Minimum:
        spreads = self._rough_spreads()
        starts = [self._uncorrelated(spreads)]
        if self._deserves_more_starts:
            starts += self._distant_starts(np.maximum(spreads, self._noise))
        return lowest_minimum(
            self,
            starts,
            "The random effects may leave next to no residual variation. Is the response constant "
            "within the groups?",
        )

    @property
    def _deserves_more_starts(self) -> bool:
        """Say whether the likelihood may well have several peaks, and is quick to search."""
        effects = sum(each.width * each.count for each in self.factors)
        columns = self.factors[0].with_model.shape[1]
        is_quick = effects <= 300 and columns <= 50 and len(self._noise) <= 8
        return is_quick and self.factors[-1].count <= _FEW_LEVELS

    def _distant_starts(self, spreads: Vector) -> list[Vector]:
        """Return starts that each explain the differences between the levels in another way.

        Every effect is large; or one is large and the rest are small; or the effects of each term
        have a correlation near 1, or near −1.
        """
        large, small = 3 * spreads, self._noise / 4
        starts = [self._uncorrelated(10 * spreads)]
        for is_chosen in np.eye(len(spreads), dtype=bool):
            starts.append(self._uncorrelated(np.where(is_chosen, large, small)))
        starts.append(self._uncorrelated(small))
        on_diagonal = self._rows == self._columns
        if not on_diagonal.all():
            in_first_column = self._columns == self._is_free.argmax(axis=1)[self._rows]
            for sign in (1, -1):
                column = np.where(on_diagonal, 1, sign) * large[self._rows]
                starts.append(np.where(in_first_column, column, self._uncorrelated(small)))
        return starts

    def _uncorrelated(self, spreads: Vector) -> Vector:
        return np.diag(spreads)[self._is_free]

    def _rough_spreads(self) -> Vector:
        """Return standard deviations of the right order, whatever the size of the effects.

        Each is multiplied by the root of the ratio of its gradient's two terms, which is 1 at the
        minimum. That is the update of Fellner (1986) and Schall (1991).
        """
        spreads = np.ones(len(self._noise))
        for _ in range(12):
            try:
                _, costs, gains = self._gradient_parts(self.roots(self._uncorrelated(spreads)))
            except np.linalg.LinAlgError:
                break
            ratios = np.sqrt(np.abs(gains.diagonal() / costs.diagonal()))
            before, spreads = spreads, np.maximum(spreads * ratios, self._noise / 2)
            if np.abs(np.log(spreads / before)).max() < 0.2:
                break
        return spreads

    def without_negligible(self, parameters: Vector) -> list[Matrix]:
        """Return each Λ on its principal axes, with a column of zeros for any negligible one."""
        roots = self.roots(parameters)
        for root, span, each in zip(roots, self._spans, self.factors, strict=True):
            for block in each.factor.blocks:
                axes, spreads, _ = np.linalg.svd(root[block, block])
                spreads[spreads < _NEGLIGIBLE * self._noise[span.start]] = 0
                root[block, block] = axes * spreads
        return roots
