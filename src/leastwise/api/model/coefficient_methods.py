"""What a model estimated, and the tables of its coefficients."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from leastwise.covariance.kinds import Vcov
from leastwise.design.contrasts import contrast_table
from leastwise.formula.formula import Formula
from leastwise.inference import coefficients
from leastwise.inference.summary import Summary, glance_table
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.errors import require_switch, warn

if TYPE_CHECKING:
    from leastwise.teaching.matrix_form import Explanation


from leastwise.api.model.base import ModelBase


class CoefficientMethods(ModelBase):
    @property
    def coef(self) -> NamedValues:
        """The coefficients, read by name. Aliased ones are NaN."""
        return NamedValues(self._fit.design.names, self._fit.coefficients)

    @property
    def formula(self) -> Formula:
        """The formula, with any `.` written out. `str` of it parses back."""
        return self._fit.design.formula

    @property
    def terms(self) -> list[str]:
        """R's term labels."""
        return [term.label for term in self.formula.terms]

    @property
    def nobs(self) -> int:
        """The number of rows used, less any of zero weight."""
        return self._fit.nobs

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self._fit.rank - self._fit.effects.hold_intercept

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._fit.df_residual

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self._figure("sigma")

    @property
    def rss(self) -> float:
        """The (weighted) residual sum of squares."""
        return self._figure("rss")

    @property
    def r_squared(self) -> float:
        """R², which as in R is measured about zero if there is no intercept."""
        return self._figure("r_squared")

    @property
    def adj_r_squared(self) -> float:
        """Adjusted R²."""
        return self._figure("adj_r_squared")

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what the absorbed effects leave."""
        if "within_r_squared" not in self._fit.figures:
            raise AttributeError("Only a model with absorbed effects has a within R².")
        return self._fit.figures["within_r_squared"]

    @property
    def rho(self) -> float:
        """The correlation between neighbouring errors that `gls` estimated."""
        if "rho" not in self._fit.figures:
            raise AttributeError("Only a model from gls has a rho.")
        return self._fit.figures["rho"]

    @property
    def log_likelihood(self) -> float:
        """The log likelihood. Like the other figures, it is NaN for a model that has none."""
        return self._figure("log_likelihood")

    @property
    def aic(self) -> float:
        """As R's `AIC`, which counts the error variance as a parameter."""
        return self._figure("aic")

    @property
    def bic(self) -> float:
        """As R's `BIC`."""
        return self._figure("bic")

    @property
    def steps(self) -> Table | None:
        """The path by which `step` chose this model, if it did."""
        return self._history.steps

    def summary(self, vcov: Vcov = None) -> Summary:
        """R's summary. The residual quartiles need a pass over the rows."""
        return self._summary(self._covariance(vcov))

    def tidy(self, level: float = 0.95, vcov: Vcov = None, *, standardized: bool = False) -> Table:
        """A row for each coefficient: `estimate std_error statistic p_value conf_low conf_high`.

        If `standardized`, each is in standard deviations of the response for one of its column.
        """
        require_switch("standardized", standardized)
        return coefficients.tidy(self._covariance(vcov), level, standardized)

    def glance(self, vcov: Vcov = None) -> Table:
        """The whole fit in one row, from `r_squared` and the F test to `aic` and `nobs`."""
        return glance_table(self._covariance(vcov))

    def confint(self, level: float = 0.95, vcov: Vcov = None) -> Table:
        """Confidence intervals for the coefficients: `conf_low conf_high`."""
        return coefficients.confint(self._tested("confint()", vcov), level)

    def vcov(self, kind: Vcov = None) -> Table:
        """The covariance matrix of the coefficients."""
        return coefficients.covariance_matrix(self._tested("vcov()", kind))

    def contrasts(self, name: str) -> Table:
        """How a factor is coded: a row for each level."""
        factor = self._fit.design.factor(name)
        return contrast_table(factor.contrast, factor.levels)

    def fixed_effects(self) -> dict[str, Table]:
        """For each absorbed effect, the `estimate` of every level.

        The first effect holds the intercept, and the first level of each other is 0.
        """
        return self._fit.effects.fixed_tables(self._fit)

    def fitted(self) -> Vector:
        """The fitted values of the rows used."""
        return self._data.gather(lambda fitted: fitted.values, is_dense=False)

    def residuals(self) -> Vector:
        """The response less the fitted values, for the rows used."""
        return self._data.gather(lambda fitted: fitted.residuals, is_dense=False)

    def explain(
        self,
        at: float | Mapping[str, Any] | None = None,
        level: float = 0.95,
        *,
        matrix: bool = False,
    ) -> Explanation:
        """The fit worked by the textbook formulas, with this model's numbers.

        Args:
            at: Where to work the intervals: a value of the one predictor (by default its mean), or
                a dict with a value for each.
            level: The level of those intervals.
            matrix: Use the matrix form even for one predictor or one factor.
        """
        from leastwise.teaching.explain import explain

        if self._history.vcov:
            warn("The textbook's formulas give the classical standard errors, not this model's.")
        return explain(self._ordinary("explain()"), at, level, matrix)

    def _figure(self, name: str) -> float:
        return self._fit.figures.get(name, math.nan)
