"""The tests of a model's terms and of other hypotheses."""

from __future__ import annotations

from collections.abc import Sequence

from leastwise.api.model.base import ModelBase, Names
from leastwise.covariance.kinds import Vcov
from leastwise.diagnostics.named_tests import NamedTest, named_test
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.abilities import Has
from leastwise.inference.anova import anova_table
from leastwise.inference.deviance_tables import deviance_table
from leastwise.inference.hypothesis import Hypothesis
from leastwise.inference.lack_of_fit import LackOfFit
from leastwise.inference.robust_anova import robust_anova_table
from leastwise.selection.single_terms import drop1_table
from leastwise.support.display.table import Table
from leastwise.support.errors import require_name


class HypothesisMethods(ModelBase):
    def anova(self, type: int | str | None = None, vcov: Vcov = None) -> Table:
        """Return the analysis of variance, or of deviance, with a test of each term.

        Args:
            type: 1 tests each term after the terms before it, 2 after all the terms that do not
                contain it, and 3 after all the others. The default is 1, but 3 for a mixed model,
                and 2 for a model that has no sequential tests, such as a robust fit.
            vcov: The kind of standard error. With robust errors the tests are Wald tests.
        """
        fit = self._fit
        covariance = self._covariance_for_tests("anova()", vcov)
        if type is None:
            type = fit.usual_anova_type if fit.has(Has.TERM_ORDER) else 2
        if covariance.is_classical and fit.has(Has.SUMS_OF_SQUARES):
            return anova_table(LeastSquares(fit.linearization), type)
        if covariance.is_classical and fit.has(Has.DEVIANCE):
            return deviance_table(self._data, type)
        return robust_anova_table(LeastSquares(fit.linearization), covariance, type)

    def hypothesis(self, *equations: str | Sequence[str], vcov: Vcov = None) -> Hypothesis:
        """Return the joint F test of linear hypotheses about the coefficients.

        Args:
            *equations: Equations in the names of coefficients, such as `"TV = 2 Radio"`. The name
                of a term stands for the hypothesis that all its coefficients are 0.
            vcov: The kind of standard error.
        """
        return Hypothesis(self._covariance_for_tests("hypothesis()", vcov), equations)

    def test(
        self,
        name: str,
        *,
        order: int | None = None,
        by: Names | None = None,
        of: str | None = None,
    ) -> NamedTest:
        """Return one classical test, which has a `statistic` and a `p_value`.

        Args:
            name: `"breusch_godfrey"` tests for errors that are correlated over time. `"white"`,
                `"breusch_pagan"` and `"levene"` test for uneven spread. `"weak_instruments"`,
                `"wu_hausman"` and `"sargan"` test instruments. Any row of `check().tests` may be
                named too.
            order: For `"breusch_godfrey"`, the number of lags, by default 1.
            by: For `"levene"`, the columns that make the groups. By default, the model's factors.
            of: For `"weak_instruments"`, the endogenous coefficient. By default, the weakest.
        """
        from leastwise.advice.check import classical_tests

        self._fit.require(Has.TESTS, "test()")
        require_name("The test", name)
        kind, options = self._covariance_kind(), {"order": order, "by": by, "of": of}
        return named_test(
            self._data, kind, name, options, lambda: classical_tests(self._data, kind)
        )

    def lack_of_fit(self) -> LackOfFit:
        """Return the lack-of-fit F test, which asks whether the formula has the right shape.

        It splits the residual sum of squares into lack of fit and pure error, which is the scatter
        among rows that have the same predictors. The data must have some such rows.
        """
        return LackOfFit(
            self._least_squares_data("lack_of_fit()"),
            is_robust=bool(self._covariance(None).description),
        )

    def drop1(self, vcov: Vcov = None) -> Table:
        """Return a table of the test and the AIC for dropping each term by itself.

        As in R, a term that is part of an interaction in the model is not dropped.
        """
        return drop1_table(self._data, self._covariance_for_tests("drop1()", vcov))
