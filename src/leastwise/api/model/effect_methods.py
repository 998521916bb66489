"""What a model says of the response: slopes, adjusted means and their differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from leastwise.api.results import Comparison
from leastwise.covariance.kinds import Vcov
from leastwise.effects.averaging import Averaging
from leastwise.effects.estimate import estimate_table
from leastwise.effects.means import means_table, pairwise_table
from leastwise.effects.slopes import slopes_table
from leastwise.estimators.ols.estimator import as_least_squares
from leastwise.inference.comparison import Style
from leastwise.inference.effect_sizes import effect_sizes_table
from leastwise.support.display.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument


from leastwise.api.model.base import ModelBase, Names


class EffectMethods(ModelBase):
    def estimate(
        self,
        *expressions: str | Sequence[str],
        alternative: str = "two-sided",
        level: float = 0.95,
        vcov: Vcov = None,
    ) -> Table:
        """Functions of the coefficients, with the columns of `tidy`.

        Args:
            *expressions: Over coefficient names, such as `"a + 2*b"`, `"a / b"` or `"exp(a) - 1"`.
            alternative: `"greater"` or `"less"` than 0, for a one-sided test and interval.
            level: The level of the intervals.
            vcov: The kind of standard error.
        """
        return estimate_table(self._tested("estimate()", vcov), expressions, alternative, level)

    def slopes(
        self,
        name: Names | None = None,
        by: Names | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        vcov: Vcov = None,
    ) -> Table:
        """The mean slope over the rows or, for a factor, the mean difference from its baseline.

        Args:
            name: One or several columns. By default, all. `"log(x)"` gives the slope on that scale.
            by: Columns or expressions, for a mean within each group of rows.
            at: Values to give some predictors in every row, such as `{"age": [30, 50]}`.
            level: The level of the intervals.
            vcov: The kind of standard error.
        """
        return slopes_table(self._data, self._covariance(vcov), name, by, at, level)

    def means(
        self,
        name: Names,
        by: Names | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        vcov: Vcov = None,
    ) -> Table:
        """The adjusted mean of each level of a factor, or of each combination of several.

        Args:
            name: Factors, columns of two values, or columns in `at`. The first varies fastest.
            by: Others, within whose levels the means are given.
            at: Values for numeric columns, in place of their means, or some levels of a factor.
            weights: `"equal"` or `"proportional"`, for averaging over the other factors' levels.
            level: The level of the intervals.
            vcov: The kind of standard error.
        """
        averaging = Averaging(self._data, name, by, at, weights)
        return means_table(self._tested("means()", vcov), averaging, level)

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
    ) -> Table:
        """The differences between those means, as one family within each level of `by`.

        `adjust` is `"tukey"`, `"bonferroni"`, `"holm"`, `"scheffe"` or `"none"`, or `"dunnett"`
        for each level less the first.
        """
        averaging = Averaging(self._data, name, by, at, weights)
        return pairwise_table(self._tested("pairwise()", vcov), averaging, adjust, level)

    def plot_coef(
        self,
        keep: Names | None = None,
        *,
        drop: Names | None = None,
        rename: Mapping[str, str] | None = None,
        baseline: Any = None,
        level: float = 0.95,
        vcov: Vcov = None,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """The coefficients with their intervals, chosen and named as in `compare`.

        If `keep` is one term with a factor of numbers or dates, they run along it, as an event
        study. Each is then measured from the first level, or from `baseline`.
        """
        chosen = Style(keep=keep, drop=drop, rename=rename, level=level)
        table = Comparison([self._tested("plot_coef()", vcov)], [""], chosen)
        return table.plot(baseline=baseline, ax=ax, **style)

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
        """`means` with their intervals: the first name across, and a line for each of the rest."""
        from leastwise.plots.estimates import plot_means

        averaging = Averaging(self._data, name, by, at, weights)
        return plot_means(self._tested("plot_means()", vcov), averaging, level, ax, style)

    def effect_sizes(self) -> Table:
        """For each term: `df partial_r_squared added_r_squared cohens_f_squared`."""
        return effect_sizes_table(as_least_squares(self._data, "effect_sizes()").fit)
