"""What a model estimated, and the tables of its coefficients."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from leastwise.api.model.base import ModelBase
from leastwise.covariance.kinds import Vcov
from leastwise.design.contrasts import contrast_table
from leastwise.fitting.fitted_chunk import RESIDUAL_KINDS
from leastwise.fitting.padding import for_each_row
from leastwise.formula.formula import Formula
from leastwise.inference import coefficients
from leastwise.inference.summary import Summary, glance_table
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice, require_switch, warn

if TYPE_CHECKING:
    from leastwise.teaching.matrix_form import Explanation


class CoefficientMethods(ModelBase):
    @property
    def coef(self) -> NamedValues:
        """The coefficients, by name. One that is aliased with earlier columns is NaN."""
        return NamedValues(self._fit.design.names, self._fit.coefficients)

    @property
    def formula(self) -> Formula:
        """The formula, with any `.` written out. Its `str` can be fitted again."""
        return self._fit.design.formula

    @property
    def terms(self) -> list[str]:
        """The labels of the formula's terms, as R writes them."""
        return [term.label for term in self.formula.terms]

    @property
    def nobs(self) -> int:
        """The number of rows used, not counting any of zero weight."""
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
        """The within R²: the share that the terms explain of what the absorbed effects leave."""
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
        """Akaike's information criterion. As in R, the error variance counts as a parameter."""
        return self._figure("aic")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, as R's `BIC` gives it."""
        return self._figure("bic")

    @property
    def steps(self) -> Table | None:
        """The table of steps by which `step` chose this model, or None if it did not."""
        return self._history.steps

    def summary(self, vcov: Vcov = None) -> Summary:
        """Return the summary that R prints: residuals, coefficients with their tests, and the fit.

        The data is read again, to find the quartiles of the residuals.
        """
        return self._summary(self._covariance(vcov), self._covariance_kind(vcov))

    def tidy(
        self,
        level: float = 0.95,
        vcov: Vcov = None,
        *,
        standardized: bool = False,
        exponentiate: bool = False,
    ) -> Table:
        """Return a table with a row for each coefficient.

        Its columns are `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high`.
        With `standardized=True`, each coefficient is the change in the response, in standard
        deviations, for a change of one standard deviation in its own column. With
        `exponentiate=True`, the estimates and limits of a logit or a log are odds ratios or ratios.
        """
        require_switch("standardized", standardized)
        require_switch("exponentiate", exponentiate)
        if standardized and exponentiate:
            raise LeastwiseError("Give only one of standardized=True and exponentiate=True.")
        return coefficients.tidy(self._covariance(vcov), level, standardized, exponentiate)

    def glance(self, vcov: Vcov = None) -> Table:
        """Return a table of one row about the whole fit, with `r_squared`, the F test and more."""
        return glance_table(self._covariance(vcov))

    def confint(
        self, level: float = 0.95, vcov: Vcov = None, *, method: str | None = None
    ) -> Table:
        """Return the confidence limits of each coefficient, as `conf_low` and `conf_high`.

        As in R, those of a generalized linear model come from the profile likelihood. With
        `method="wald"` or with robust errors, they are the symmetric limits that `tidy` gives.
        """
        covariance = self._covariance_for_tests("confint()", vcov)
        return coefficients.confint(self._data, covariance, level, method)

    def vcov(self, kind: Vcov = None) -> Table:
        """Return the covariance matrix of the coefficients. `kind` is as `vcov` is elsewhere."""
        return coefficients.covariance_matrix(self._covariance_for_tests("vcov()", kind))

    def contrasts(self, name: str) -> Table:
        """Return the matrix by which the factor `name` is coded, with a row for each level."""
        factor = self._fit.design.factor(name)
        return contrast_table(factor.contrast, factor.levels)

    def fixed_effects(self) -> dict[str, Table]:
        """Return a dict with a table for each absorbed effect, of the `estimate` of every level.

        The first effect includes the intercept. In each other effect, the first level is 0.
        """
        return self._fit.effects.fixed_tables(self._fit)

    def fitted(self, *, pad: bool = False) -> Vector:
        """Return the fitted value of each row used. To line up with the data, give `pad=True`.

        A row that the fit left out, for a missing value or by `subset` or `by`, then gets NaN.
        """
        return for_each_row(self._data, lambda fitted: fitted.values, pad)

    def residuals(self, kind: str | None = None, *, pad: bool = False) -> Vector:
        """Return the residual of each row used. To line up with the data, give `pad=True`.

        Args:
            kind: `"response"` is the response minus the fitted value. `"pearson"` divides that by
                its relative standard deviation. `"deviance"`, `"working"` and `"quantile"` are for
                a generalized linear model. As in R, the default is `"deviance"` for such a model,
                and `"response"` for any other.
            pad: Gives NaN for each row that the fit left out, for a missing value or by `subset`
                or `by`. Then `plt.scatter(data["x"], fit.residuals(pad=True))` works.
        """
        if kind is None:
            kind = "deviance" if self._fit.family else "response"
        require_choice("kind", kind, RESIDUAL_KINDS)
        return for_each_row(self._data, lambda fitted: fitted.residuals_of(kind), pad)

    def explain(
        self,
        at: float | Mapping[str, Any] | None = None,
        level: float = 0.95,
        *,
        matrix: bool = False,
    ) -> Explanation:
        """Return the fit worked step by step by the textbook formulas, with this model's numbers.

        Args:
            at: The point at which to work the confidence and prediction intervals. Give a value of
                the only predictor (by default its mean), or a dict with a value for each predictor.
            level: The confidence level of those intervals.
            matrix: Whether to use the matrix form even for one predictor or one factor.
        """
        from leastwise.teaching.explain import explain

        if self._history.vcov:
            warn("The textbook's formulas give the classical standard errors, not this model's.")
        return explain(self._least_squares_data("explain()"), at, level, matrix)

    def _figure(self, name: str) -> float:
        return self._fit.figures.get(name, math.nan)
