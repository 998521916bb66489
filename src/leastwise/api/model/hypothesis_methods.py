"""The tests of a model's terms and of other hypotheses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from leastwise.covariance.kinds import Vcov
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.abilities import Has
from leastwise.inference.anova import anova_table
from leastwise.inference.hypothesis import Hypothesis
from leastwise.inference.lack_of_fit import LackOfFit
from leastwise.inference.robust_anova import robust_anova_table
from leastwise.selection.single_terms import drop1_table
from leastwise.support.display.table import Table

if TYPE_CHECKING:
    pass


from leastwise.api.model.base import ModelBase


class HypothesisMethods(ModelBase):
    def anova(self, type: int | str | None = None, vcov: Vcov = None) -> Table:
        """Test each term: in order (1), after those not containing it (2), or after all (3).

        The default type is 1, or 2 for a model whose terms have no order, such as a robust fit.
        """
        covariance, fit = self._tested("anova()", vcov), self._fit
        if type is None:
            type = 1 if fit.has(Has.TERM_ORDER) else 2
        if covariance.is_classical and fit.has(Has.SUMS_OF_SQUARES):
            return anova_table(LeastSquares(fit.linearization), type)
        return robust_anova_table(LeastSquares(fit.linearization), covariance, type)

    def hypothesis(self, *equations: str | Sequence[str], vcov: Vcov = None) -> Hypothesis:
        """The joint F test of terms, or of equations over coefficient names: `"TV = 2 Radio"`."""
        return Hypothesis(self._tested("hypothesis()", vcov), equations)

    def lack_of_fit(self) -> LackOfFit:
        """Test the formula's shape against the scatter among rows with the same predictors."""
        return LackOfFit(
            self._ordinary("lack_of_fit()"), is_robust=bool(self._covariance(None).description)
        )

    def drop1(self, vcov: Vcov = None) -> Table:
        """The test and the AIC for dropping each term that no other contains."""
        return drop1_table(self._tested("drop1()", vcov))
