"""What a model says of the response: slopes, adjusted means and their differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from leastwise.api.model.base import ModelBase, Names
from leastwise.api.results import Comparison
from leastwise.covariance.kinds import Vcov
from leastwise.effects.averaging import Averaging
from leastwise.effects.estimate import estimate_table
from leastwise.effects.event_study import EventTable, att_table, errors_for_pre_test, event_table
from leastwise.effects.letters import lettered_means
from leastwise.effects.mean_contrasts import contrasts_table
from leastwise.effects.means import link_for, means_table, pairwise_table
from leastwise.effects.slopes import slopes_table
from leastwise.estimators.ols.estimator import as_least_squares
from leastwise.fitting.arguments import PerRow
from leastwise.inference.comparison_style import ComparisonOptions
from leastwise.inference.effect_sizes import effect_sizes_table
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_switch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument


class EffectMethods(ModelBase):
    def estimate(
        self,
        *expressions: str | Sequence[str] | Mapping[str, str],
        alternative: str = "two-sided",
        level: float = 0.95,
        vcov: Vcov = None,
    ) -> Table:
        """Estimate functions of the coefficients, and return a table with the columns of `tidy`.

        A function that is not linear gets its standard error by the delta method.

        Args:
            *expressions: The functions, written in the names of coefficients, such as `"a + 2*b"`,
                `"a / b"` or `"exp(a) - 1"`. A dict names their rows, as in `{"ratio": "a / b"}`.
            alternative: `"two-sided"`, or `"greater"` or `"less"` than 0 for a one-sided test and
                interval.
            level: The confidence level of the intervals.
            vcov: The kind of standard error.
        """
        return estimate_table(
            self._covariance_for_tests("estimate()", vcov), expressions, alternative, level
        )

    def slopes(
        self,
        name: Names | None = None,
        by: Names | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: PerRow = None,
        level: float = 0.95,
        vcov: Vcov = None,
    ) -> Table:
        """Return the average marginal effect of each predictor, with the columns of `tidy`.

        For a numeric predictor, that is the slope of the prediction, averaged over the rows used.
        For a factor, it is each level's mean difference from the baseline.

        Args:
            name: One or several predictors, by default all of them. An expression such as
                `"log(x)"` gives the slope on that scale.
            by: Columns or expressions that define groups of rows, for an average within each group.
            at: Values to give some predictors in every row, such as `{"age": [30, 50]}`.
            weights: A column, an expression or an array that says how much each row counts in the
                average. A survey's sampling weights make it the population's average.
            level: The confidence level of the intervals.
            vcov: The kind of standard error.
        """
        table = slopes_table(self._data, self._covariance(vcov), name, by, at, level, weights)
        response = str(self._fit.design.formula.response)
        table._facts = {"response": response, "nobs": self._fit.nobs, "level": level}
        return table

    def means(
        self,
        name: Names,
        by: Names | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        vcov: Vcov = None,
        type: str = "link",
        contrast: str | Mapping[str, Sequence[float] | Mapping[Any, float]] | None = None,
        letters: bool = False,
        adjust: str | None = None,
    ) -> Table:
        """Return the adjusted mean of each level of a factor, or of each combination of several.

        An adjusted mean, or estimated marginal mean, is the prediction for that level, averaged
        over the levels of the other factors, with numeric columns held at their means.

        Args:
            name: One or several factors, columns of two values, or columns named in `at`. In the
                table, the first varies fastest.
            by: Further factors, within each of whose levels the means are given.
            at: Values at which to hold numeric columns, or the levels of a factor to keep.
            weights: How to average over the other factors' levels: `"equal"`, or `"proportional"`
                to their counts.
            level: The confidence level of the intervals.
            vcov: The kind of standard error.
            type: `"response"` undoes a link, or a log of the response, so that the means are in
                the units of the data.
            contrast: Gives weighted sums of the means, with tests, in place of the means. `"poly"`
                gives the trends along equally spaced levels. A dict gives each contrast a name and
                its weights, in the order of the means or by level: `{"b less a": [-1, 1, 0]}` or
                `{"b less a": {"a": -1, "b": 1}}`.
            letters: Adds a column `letters`. Two means with no letter in common differ, by the
                test of `pairwise` at 1 − `level`.
            adjust: The correction for multiple tests, as for `pairwise`. By default it is
                `"tukey"` for letters, and `"none"` for contrasts.
        """
        require_switch("letters", letters)
        averaging = Averaging(self._data, name, by, at, weights)
        covariance = self._covariance_for_tests("means()", vcov)
        link = link_for(self._fit, type)
        if letters and contrast is not None:
            raise LeastwiseError("Give only one of contrast= and letters=True.")
        if letters:
            return lettered_means(covariance, averaging, adjust or "tukey", level, link)
        if contrast is not None:
            return contrasts_table(covariance, averaging, contrast, adjust or "none", level, link)
        if adjust is not None:
            raise LeastwiseError(
                "adjust corrects tests. Give it with contrast= or letters=True, or use pairwise()."
            )
        return means_table(covariance, averaging, level, link)

    def pairwise(
        self,
        name: Names,
        by: Names | None = None,
        *,
        adjust: str = "tukey",
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        vcov: Vcov = None,
        type: str = "link",
    ) -> Table:
        """Return the differences between adjusted means, corrected for multiple comparisons.

        The comparisons within each level of `by` form one family. `adjust` is `"tukey"`,
        `"bonferroni"`, `"holm"`, `"scheffe"`, `"fdr"` (the false discovery rate) or `"none"`, or
        else `"dunnett"`, which compares each level only with the first. With `type="response"`, a
        log gives ratios and a logit gives odds ratios. The other arguments are as for `means`.
        """
        averaging = Averaging(self._data, name, by, at, weights)
        covariance = self._covariance_for_tests("pairwise()", vcov)
        return pairwise_table(covariance, averaging, adjust, level, link_for(self._fit, type))

    def event_study(
        self, term: str | None = None, *, level: float = 0.95, vcov: Vcov = None
    ) -> EventTable:
        """Return the effect of a treatment in each period, with the columns of `tidy`.

        The model needs a term `i(period, treated, ref = )` or `sunab(cohort, period)`. For the
        second, each row averages the cohorts at one time since treatment, by their shares of the
        rows. The table's `pre_test` is the joint test that the effects before treatment are 0.

        Args:
            term: The term, if the model has several such.
            level: The confidence level of the intervals.
            vcov: The kind of standard error.
        """
        covariance = self._covariance_for_tests("event_study()", vcov)
        for_test = errors_for_pre_test(self._data, covariance, self._covariance_kind(vcov))
        return event_table(covariance, for_test, term, level)

    def att(self, term: str | None = None, *, level: float = 0.95, vcov: Vcov = None) -> Table:
        """Return the average effect of the treatment on the treated rows, from a `sunab` term.

        The table has one row, with the columns of `tidy`. The arguments are as for `event_study`.
        """
        return att_table(self._covariance_for_tests("att()", vcov), term, level)

    def plot_coef(
        self,
        keep: Names | None = None,
        *,
        drop: Names | None = None,
        rename: Mapping[str, str] | None = None,
        baseline: Any = None,
        exponentiate: bool = False,
        standardized: bool = False,
        level: float = 0.95,
        vcov: Vcov = None,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """Plot the coefficients with their confidence intervals.

        `keep`, `drop` and `rename` choose and label the coefficients, as in `compare`. If `keep` is
        one term with a factor whose levels are numbers or dates, the coefficients are plotted along
        those levels, as in an event study. Each is then measured from the first level, or from the
        level `baseline`. With `exponentiate`, those of a logit or a log are ratios on a log axis.
        With `standardized`, they are in standard deviations as in `tidy`, so that columns in
        different units can be compared.
        """
        chosen = ComparisonOptions(keep=keep, drop=drop, rename=rename, level=level)
        table = Comparison([self._covariance_for_tests("plot_coef()", vcov)], [""], chosen)
        return table.plot(
            baseline=baseline, exponentiate=exponentiate, standardized=standardized, ax=ax, **style
        )

    def plot_means(
        self,
        name: Names,
        by: Names | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        vcov: Vcov = None,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """Plot the adjusted means with their intervals. The arguments are as for `means`.

        The first factor runs across the plot, and each combination of the others gets a line.
        """
        from leastwise.plots.estimates import plot_means

        averaging = Averaging(self._data, name, by, at, weights)
        return plot_means(
            self._covariance_for_tests("plot_means()", vcov), averaging, level, ax, style
        )

    def plot_pairwise(
        self,
        name: Names,
        by: Names | None = None,
        *,
        adjust: str = "tukey",
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        vcov: Vcov = None,
        type: str = "link",
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """Plot the differences and intervals that `pairwise` gives for the same arguments."""
        from leastwise.plots.coefficient_scale import CoefficientScale
        from leastwise.plots.estimates import plot_differences

        table = self.pairwise(
            name, by, adjust=adjust, at=at, weights=weights, level=level, vcov=vcov, type=type
        )
        scale = CoefficientScale.of_differences(self._fit, link_for(self._fit, type))
        return plot_differences(table, scale, ax, style)

    def effect_sizes(self) -> Table:
        """Return a table of each term's effect size, from its type 2 sum of squares, SS.

        Its columns are `df`, `partial_r_squared` = SS / (SS + RSS), `added_r_squared` = SS / TSS,
        and `cohens_f_squared` = SS / RSS.
        """
        return effect_sizes_table(as_least_squares(self._data, "effect_sizes()").fit)
