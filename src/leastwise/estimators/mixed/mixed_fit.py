"""The fit of a linear mixed model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.covariance.sandwich import Unseen
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.mixed import wording
from leastwise.estimators.mixed.effects import FactorEffects, RandomEffects
from leastwise.estimators.mixed.elimination import Solved
from leastwise.estimators.mixed.uncertainty import MixedCovariance, RowPredictions
from leastwise.estimators.reestimated import CoefficientShift, Reestimated
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.group_effects import EffectsOfNewRows
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.summary_text import SummaryText, likelihood_figures
from leastwise.support.arrays import Matrix
from leastwise.support.caching import cached_property

if TYPE_CHECKING:
    from leastwise.estimators.mixed.estimator import LinearMixed


@dataclass(frozen=True)
class Variances:
    """What the search found besides the fixed effects."""

    factors: Sequence[FactorEffects]
    changes: Matrix  # See `EstimatedVariances`.
    log_likelihood: float
    residual_squares: float  # These are of the residuals that the random effects leave.
    is_flat: bool  # This says whether some combination of the variances is not determined.


class MixedFit(Reestimated):
    """A fit whose fitted values include the predicted random effects of each row's levels."""

    estimator: "LinearMixed"
    abilities = (
        Has.TESTS | Has.TERM_ORDER | Has.ADDITIVE_ERRORS | Has.INDEPENDENT_ROWS | Has.EVERY_COLUMN
    )
    kind = "a mixed model"
    instead = "Use anova() to test its terms, check() to examine it, and lw.anova to compare two."
    shows_f_test = False
    usual_anova_type = 3

    def __init__(
        self,
        estimator: "LinearMixed",
        start: Linearization,
        shift: CoefficientShift,
        found: Variances,
        solved: Solved | None = None,
    ) -> None:
        super().__init__(estimator, start, shift)
        self.found, self._solved = found, solved
        self.effects = RandomEffects(found.factors)
        self.is_reml = estimator.reml
        # The residuals are what is left of a far larger sum of squares, and share its rounding.
        self.convergence_slack = 1e-7 + 1e-12 * start.solution.rss / found.residual_squares

    @property
    def residual_squares(self) -> float:
        return self.found.residual_squares

    def default_covariance(self) -> Covariance:
        shift = self.coefficient_shift
        return MixedCovariance(
            self,
            self.df_tests,
            meat=shift.meat,
            unseen=Unseen(shift.lone_rows),
            changes=self.found.changes,
            factors=self.found.factors,
            solved=self._solved,
        )

    def predict(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        found = super().predict(matrix, with_coordinates)
        if not with_coordinates:
            return found
        codes = [each.codes(matrix.chunk) for each in self.found.factors]
        return RowPredictions(found.values, found.coordinates, matrix.chunk, codes)

    def predict_for_population(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        found = self.predict_with(EffectsOfNewRows(), matrix, with_coordinates)
        codes = [np.full(matrix.size, -1)] * len(self.found.factors)
        return RowPredictions(found.values, found.coordinates, matrix.chunk, codes)

    @cached_property
    def figures(self) -> dict[str, float]:
        """The shares of variance are Nakagawa and Schielzeth's (2013), as in Johnson (2014).

        With random slopes, the variance of the random effects is its mean over the rows.
        """
        centred = self.linearization.triangle.centred[:, :-1]
        slopes = self._solution.padded(self._solution.coefficients)[1:]
        fixed = float(np.square(centred @ slopes).sum()) / (self.nobs - 1)
        random = sum(float(np.square(each.root).sum()) for each in self.found.factors)
        total = fixed + random + self.scale**2
        return {
            "sigma": self.scale,
            "icc": random / (random + self.scale**2),
            "marginal_r_squared": fixed / total,
            "conditional_r_squared": (fixed + random) / total,
            **likelihood_figures(self.found.log_likelihood, self.likelihood_parameters, self.nobs),
        }

    @property
    def likelihood_parameters(self) -> int:
        widths = (len(x) for each in self.found.factors for x in each.factor.names_by_term)
        return self.rank + sum(width * (width + 1) // 2 for width in widths) + 1

    @property
    def summary_text(self) -> SummaryText:
        return wording.summary_text(self)

    @property
    def brief_lines(self) -> list[str]:
        return wording.brief_lines(self)

    @property
    def notes(self) -> list[str]:
        return wording.notes(self)

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.mixed.record import saved_state

        return saved_state(self.coefficient_shift, self.found)
