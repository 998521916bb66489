"""The model that `lm` returns. Each method delegates; the heavy parts load on first use."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from leastwise.api.results import BoxCox, Comparison, Subsets
from leastwise.covariance.kinds import OwnCovariance, Vcov, covariance_of, kind_of
from leastwise.data.opening import Data, open_source
from leastwise.design.contrasts import contrast_table
from leastwise.diagnostics import boxcox, influence
from leastwise.diagnostics.cross_validation import CrossValidation
from leastwise.diagnostics.vif import vif_table
from leastwise.effects import holdout
from leastwise.effects.averaging import Averaging
from leastwise.effects.estimate import estimate_table
from leastwise.effects.fixed import fixed_effects
from leastwise.effects.forecast import Forecast
from leastwise.effects.means import means_table, pairwise_table
from leastwise.effects.prediction import CLASSICAL_INSTEAD, Predictions
from leastwise.effects.slopes import slopes_table
from leastwise.effects.terms import TermParts
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.estimators.reestimated import Reestimated, reestimated, start_of
from leastwise.estimators.refitting import updated, without_rows
from leastwise.estimators.robust.estimator import Robust
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.covariance import Covariance, CovarianceKind
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.folds import FoldPlan
from leastwise.fitting.listed_rows import rows_as_shown
from leastwise.fitting.sample import Sample
from leastwise.formula.formula import Formula
from leastwise.inference import coefficients
from leastwise.inference.anova import anova_table
from leastwise.inference.comparison import Style
from leastwise.inference.effect_sizes import effect_sizes_table
from leastwise.inference.hypothesis import Hypothesis
from leastwise.inference.lack_of_fit import LackOfFit
from leastwise.inference.residual_quartiles import ResidualSummary, summarise_residuals
from leastwise.inference.robust_anova import robust_anova_table
from leastwise.inference.summary import Summary, brief_text, glance_table
from leastwise.selection.history import History
from leastwise.selection.scope import Scope, scope_terms
from leastwise.selection.single_terms import add1_table, drop1_table
from leastwise.selection.stepwise import Rules, Search
from leastwise.selection.subsets import best_of_each_size, require_searchable
from leastwise.selection.validation import cross_validate
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.prose import Printable
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice, require_switch, warn
from leastwise.support.writing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.advice.findings import Check
    from leastwise.plots.canvas import AxesArgument
    from leastwise.plots.residual_panels import Which
    from leastwise.teaching.matrix_form import Explanation

Names: TypeAlias = str | Sequence[str]


class LinearModel(Printable):
    """A fitted model. `lm` and `load` make one, and nothing changes it afterwards.

    Wherever a method takes `vcov`, it is as for `lm`, or `"classical"`. By default it is the fit's.
    """

    def __init__(self, data: FittedData[Fit], history: History | None = None) -> None:
        self._data, self._history = data, history or History()

    def __str__(self) -> str:
        return brief_text(self._fit)

    # What the fit found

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
        return self._fit.rank - bool(self._fit.absorption)

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._fit.df_residual

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self._fit.sigma

    @property
    def rss(self) -> float:
        """The (weighted) residual sum of squares."""
        return self._fit.rss

    @property
    def r_squared(self) -> float:
        """R², which as in R is measured about zero if there is no intercept."""
        return self._fit.r_squared

    @property
    def adj_r_squared(self) -> float:
        """Adjusted R²."""
        return self._fit.adj_r_squared

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what the absorbed effects leave."""
        if not self._fit.absorption:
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
        """The normal log likelihood."""
        return self._fit.log_likelihood

    @property
    def aic(self) -> float:
        """As R's `AIC`, which counts the error variance as a parameter."""
        return self._fit.information_criterion(2)

    @property
    def bic(self) -> float:
        """As R's `BIC`."""
        return self._fit.information_criterion(math.log(self.nobs))

    @property
    def steps(self) -> Table | None:
        """The path by which `step` chose this model, if it did."""
        return self._history.steps

    def summary(self, vcov: Vcov = None) -> Summary:
        """R's summary. The residual quartiles need a pass over the rows."""
        return Summary(self._covariance(vcov), self._residual_summary(), self._history.notes)

    def tidy(self, level: float = 0.95, vcov: Vcov = None, *, standardized: bool = False) -> Table:
        """A row for each coefficient: `estimate std_error statistic p_value conf_low conf_high`.

        If `standardized`, each is in standard deviations of the response for one of its column.
        """
        require_switch("standardized", standardized)
        spreads = start_of(self._fit).spreads if standardized else None
        return coefficients.tidy(self._covariance(vcov), level, spreads)

    def glance(self, vcov: Vcov = None) -> Table:
        """The whole fit in one row, from `r_squared` and the F test to `aic` and `nobs`."""
        return glance_table(self._covariance(vcov))

    def confint(self, level: float = 0.95, vcov: Vcov = None) -> Table:
        """Confidence intervals for the coefficients: `conf_low conf_high`."""
        return coefficients.confint(self._covariance(vcov), level)

    def vcov(self, kind: Vcov = None) -> Table:
        """The covariance matrix of the coefficients."""
        return coefficients.covariance_matrix(self._covariance(kind))

    def contrasts(self, name: str) -> Table:
        """How a factor is coded: a row for each level."""
        factor = self._fit.design.factor(name)
        return contrast_table(factor.contrast, factor.levels)

    def fixed_effects(self) -> dict[str, Table]:
        """For each absorbed effect, the `estimate` of every level.

        The first effect holds the intercept, and the first level of each other is 0.
        """
        return fixed_effects(self._fit)

    def fitted(self) -> Vector:
        """The fitted values of the rows used."""
        return self._data.gather(lambda fitted: fitted.values, is_dense=False)

    def residuals(self) -> Vector:
        """The response less the fitted values, for the rows used."""
        return self._data.gather(lambda fitted: fitted.residuals, is_dense=False)

    def robustness_weights(self) -> Vector:
        """For each row used, the weight from 0 to 1 that `rlm` gave it."""
        if not isinstance(self._fit, Robust):
            raise LeastwiseError("Only a model from rlm weighs its rows by their residuals.")
        return self._data.gather(self._fit.weights, is_dense=False)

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

    # Prediction

    def predict(
        self,
        new: Data = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        vcov: Vcov = None,
        weights: PerRow = None,
        back_transform: str | None = None,
        se: bool = False,
        simultaneous: bool = False,
        type: str = "response",
        unseen: str = "error",
    ) -> Any:
        """A prediction for every row of `new`, NaN where a predictor is missing.

        It warns once if rows lie outside the data by more than half a predictor's range.

        Args:
            new: Any kind of data that `lm` takes. By default, the rows that were fitted.
            interval: `"confidence"` for the mean response, or `"prediction"` for one new response.
            level: The level of the interval.
            vcov: Robust standard errors, for a confidence interval.
            weights: The new rows' weights, for a prediction interval from a weighted fit. By
                default they come from the fit's own expression, if `new` has its columns.
            back_transform: For a response such as `log(y)`, answer in the units of `y`, with its
                `"median"` or its smeared `"mean"`.
            se: Add `se_fit`, the standard error of each fitted mean.
            simultaneous: Widen the confidence band to hold everywhere at once (Working–Hotelling).
            type: `"terms"` gives a table of each term's part, measured from its mean in the fit.
            unseen: `"nan"` predicts NaN for a level that the fit did not see, in place of an error.

        Returns:
            An array, or if there is more to say, a `Table` of `fit` and any `lwr upr se_fit`.
        """
        options = interval, level, vcov, weights, back_transform, se, simultaneous, type, unseen
        return self._forecast(new, *options).result()

    def write_predictions(self, new: Data, path: str | PathLike[str], **options: Any) -> None:
        """Stream `predict(new, **options)` to a `.csv` or `.parquet` file, with the row labels."""
        self._forecast(new, **options).write(path)

    def score(self, new: Data, *, weights: PerRow = None, unseen: str = "error") -> NamedValues:
        """How well the rows of `new` are predicted: `rmse mae r_squared nobs`.

        Errors are on the scale of the formula's response, and R² is about the mean of `new`. Rows
        without a response or a prediction are left out. `weights` are those of the new rows.
        """
        return holdout.score(self._data, open_source(new), weights, unseen)

    def model_matrix(self, new: Data = None) -> Table:
        """X for the complete rows of `new`, or those fitted, with the fit's levels and knots."""
        return holdout.model_matrix(self._data, None if new is None else open_source(new))

    # Diagnostics

    def check(self) -> Check:
        """What is wrong with this model, what that does to its conclusions, and what to try."""
        from leastwise.advice.check import check

        return check(self._least_squares("check()"), Sample(self._data), self._kind())

    def influence(self) -> Table:
        """For each row: `hat rstandard rstudent cooks_distance dffits covratio`."""
        return influence.influence_table(self._data)

    def dfbetas(self) -> Table:
        """How far each row moves each coefficient, in standard errors."""
        return influence.dfbetas_table(self._data)

    def augment(self, new: Data = None, *, unseen: str = "error") -> Any:
        """The data with all its rows, plus `fitted`, `residual` and the columns of `influence`.

        It is the kind of frame that was fitted, or a Polars frame for a path. If the data already
        has one of these names, the new columns all start with a dot.

        Rows that are `new` get `fitted`, and `residual` if they have the response.
        """
        if new is not None:
            return holdout.augmented(self._fit, open_source(new), unseen)
        return influence.augmented(self._data)

    def vif(self) -> Table:
        """Variance inflation for each term: `gvif df gvif_adjusted`."""
        return vif_table(start_of(self._fit))

    def boxcox(self, level: float = 0.95) -> BoxCox:
        """The power of the response that suits the model best, with its interval."""
        return BoxCox(boxcox.profile(self._ordinary("boxcox()"), level), self.formula)

    def plot(self, which: Which = (1, 2, 3, 5), *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Diagnostic plots.

        Args:
            which: One or several of R's panels 1 to 6, `"studentized"`, `"leverage"`,
                `"histogram"`, `"predictors"`, `"order"` and `"acf"`.
            ax: Matplotlib axes to draw in, one for each panel.
            **style: `title`, `xlabel`, `ylabel`, `xlim`, `ylim`, `xscale`, `bins`, and options for
                the points such as `marker`, `color` or `s`. One that no panel can use is an error.
        """
        from leastwise.plots.residual_panels import plot_residuals

        return plot_residuals(Sample(self._data), which, ax, style)

    def plot_fit(
        self,
        x: str | None = None,
        by: str | None = None,
        interval: str | None = "auto",
        *,
        at: Sequence[Any] | None = None,
        without: Any = None,
        level: float = 0.95,
        vcov: Vcov = None,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """The fit with other predictors at typical values, and the points adjusted to match.

        Both are in the data's units. A logged variable gets a log axis.

        Args:
            x: The predictor across the plot. By default, the first numeric one.
            by: A second predictor, with a line for each of its levels or values.
            interval: `"confidence"`, `"prediction"`, `"both"` or None. By default both for a single
                unweighted line, and else confidence bands.
            at: The values of `by`. For a number, by default its 10th, 50th and 90th percentiles.
            without: Rows, named as plots name them, for a dashed line that is fitted without them.
            level: The level of the bands.
            vcov: The kind of standard error behind the confidence bands.
            ax: Matplotlib axes to draw in.
            **style: As for `plot`, and `yscale`, and with `by`, `color={level: colour}`.
        """
        from leastwise.plots.fitted_line import Omission, plot_fit

        vcov = self._vcov_for(interval, vcov)
        omission = None
        if without is not None:
            rows = rows_as_shown("without", without, self._data.problem.source)
            omission = (
                Omission(rows, without_rows(self._ordinary("without="), rows))
                if len(rows)
                else None
            )
        return plot_fit(
            Sample(self._data),
            self._covariance(vcov),
            x,
            by,
            at,
            interval,
            level,
            ax,
            style,
            omission,
        )

    def plot_partial(
        self,
        terms: str | Sequence[str] | None = None,
        kind: str = "added_variable",
        *,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """An `"added_variable"` or a `"partial_residual"` plot for each of `terms`, or for all."""
        from leastwise.plots.partial import plot_partial

        return plot_partial(Sample(self._data), terms, kind, ax, style)

    def report(self, path: str | PathLike[str], vcov: Vcov = None) -> None:
        """Write one self-contained HTML page: equation, findings, coefficients and plots."""
        from leastwise.report.page import render_report

        with replacing(path, "report", self._inputs()) as scratch:
            page = render_report(
                self._least_squares("report()"),
                self._covariance(vcov),
                self._kind(vcov),
                self._history.notes,
            )
            scratch.write_text(page, encoding="utf-8")

    # Tests

    def anova(self, type: int | str = 1, vcov: Vcov = None) -> Table:
        """Test each term: in order (1), after those not containing it (2), or after all (3)."""
        covariance = self._covariance(vcov)
        if covariance.is_classical:
            return anova_table(start_of(self._fit), type)
        return robust_anova_table(start_of(self._fit), covariance, type)

    def hypothesis(self, *equations: str | Sequence[str], vcov: Vcov = None) -> Hypothesis:
        """The joint F test of terms, or of equations over coefficient names: `"TV = 2 Radio"`."""
        return Hypothesis(self._covariance(vcov), equations)

    def lack_of_fit(self) -> LackOfFit:
        """Test the formula's shape against the scatter among rows with the same predictors."""
        return LackOfFit(
            self._ordinary("lack_of_fit()"), is_robust=bool(self._covariance(None).description)
        )

    # Effects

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
        return estimate_table(self._covariance(vcov), expressions, alternative, level)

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
        return means_table(self._covariance(vcov), averaging, level)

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
        return pairwise_table(self._covariance(vcov), averaging, adjust, level)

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
        table = Comparison([self._covariance(vcov)], [""], chosen)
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
        return plot_means(self._covariance(vcov), averaging, level, ax, style)

    def effect_sizes(self) -> Table:
        """For each term: `df partial_r_squared added_r_squared cohens_f_squared`."""
        return effect_sizes_table(self._least_squares("effect_sizes()").fit)

    # Other models

    def update(self, change: str = "~ .", data: Data = None, **arguments: Any) -> LinearModel:
        """Fit a changed formula, where `.` stands for what was there: `"log(.) ~ . - age"`.

        `data`, `weights`, `subset`, `contrasts` and `vcov` stay as they were unless they are given.
        """
        is_same = isinstance(change, str) and change == "~ ."
        has_vcov = "vcov" in arguments
        kind = kind_of(arguments.pop("vcov")) if has_vcov else self._kind()
        if is_same and has_vcov and data is None and not arguments:
            return LinearModel(
                self._data, replace(self._history, vcov=OwnCovariance.of(self._data, kind))
            )
        if data is not None and not has_vcov and kind and kind.goes_by_position:
            raise LeastwiseError(
                "The fit's clusters went by the positions of its own rows. Give vcov= again."
            )
        formula = self.formula if is_same else self.formula.updated(change)
        source = None if data is None else open_source(data, keep=True)
        start = updated(
            FittedData(start_of(self._fit), self._data.source), formula, source, arguments
        )
        refitted: FittedData[Fit] = start
        if isinstance(self._fit, Reestimated):
            refitted = reestimated(start, self._fit.again)
        # The search still stands behind terms that it chose, unless the rows are new.
        keeps_terms = not set(formula.terms).isdisjoint(self.formula.terms)
        was_searched = keeps_terms and (data is None or refitted.fit.shares_rows(self._fit))
        chosen_by = self._history.chosen_by if was_searched else None
        return LinearModel(refitted, History(chosen_by, vcov=OwnCovariance.of(refitted, kind)))

    def drop1(self, vcov: Vcov = None) -> Table:
        """The test and the AIC for dropping each term that no other contains."""
        return drop1_table(self._least_squares("drop1()").fit, self._covariance(vcov))

    def add1(self, scope: str | Sequence[str], vcov: Vcov = None) -> Table:
        """The same for adding each term of `scope`, such as `"~ . + age"` or `"~ .^2"`."""
        return add1_table(start_of(self._fit), self._scope(scope), self._kind(vcov))

    def step(
        self,
        direction: str = "both",
        criterion: str = "aic",
        scope: str | Sequence[str] | None = None,
        enter: float = 0.05,
        leave: float = 0.1,
        keep: str | Sequence[str] = (),
    ) -> LinearModel:
        """Choose terms one at a time, on fixed rows. The path is in the result's `steps`.

        Args:
            direction: `"both"`, `"forward"` or `"backward"`.
            criterion: `"aic"`, `"bic"`, `"adj_r_squared"` or `"p"`.
            scope: Terms that may be added to this model, such as `"~ .^2"`. Without it the search
                is among the model's own terms, and `"forward"` starts from the intercept.
            enter: With `"p"`, a term is added while its p-value is below this.
            leave: With `"p"`, a term is dropped while its p-value is above this.
            keep: Terms that stay in every model.
        """
        rules = Rules(direction, criterion, enter, leave)
        if criterion == "p" and self._kind():
            raise LeastwiseError(
                "A search on p-values uses classical tests, and this model has robust errors. "
                'Choose another criterion, or first call update(vcov="classical").'
            )
        searched = self._scope(scope)
        start = () if direction == "forward" and scope is None else self.formula.terms
        search = Search(searched, start, searched.named(keep), rules)
        history = History(str(rules), search.path(), search=search.repeatable())
        return _chosen(self._kind(), searched.fit_of(search.terms), history)

    def best_subsets(self, max_size: int | None = None) -> Subsets[LinearModel]:
        """The best model for each number of terms. Factors stay whole, and margins stay in."""
        require_searchable(self.formula.terms)
        scope = self._scope(None)
        return Subsets(scope, best_of_each_size(scope, max_size), partial(_chosen, self._kind()))

    def cross_validate(
        self, folds: int | None = None, seed: int = 0, *, groups: PerRow = None, time: PerRow = None
    ) -> CrossValidation:
        """The error of predicting rows left out. A search for the terms is repeated in each fold.

        Args:
            folds: How many. By default each row or group is left out by itself, but more than 100
                groups, or rows of a chosen model, make 10 folds. In time order there are 5.
            seed: For dealing the rows or groups at random.
            groups: A column, an expression or an array. The rows of a group stay in one fold.
            time: The same, or `True` for the order of the rows. Each fold is then a period, and
                is predicted from the earlier ones alone.
        """
        plan = FoldPlan(folds, seed, groups, time)
        return cross_validate(self._ordinary("cross_validate()"), self._history, plan)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its rows."""
        text = self._as_json()
        with replacing(path, "model", self._inputs()) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def _as_json(self) -> str:
        from leastwise.saving.save import without_rows_as_json

        return without_rows_as_json(self._data, self._history)

    def __getstate__(self) -> Any:
        from leastwise.saving.pickling import packed

        return packed(self._data, self._history)

    def __setstate__(self, state: Any) -> None:
        from leastwise.saving.pickling import unpacked

        self._data, self._history = unpacked(state)

    def __copy__(self, *memo: object) -> LinearModel:
        return self  # nothing changes a model, and a copy must keep all the columns

    __deepcopy__ = __copy__

    @property
    def _fit(self) -> Fit:
        return self._data.fit

    def _ordinary(self, what: str) -> FittedData[LeastSquares]:
        """For work that needs every column of a least-squares fit."""
        if self._fit.absorption:
            raise self._fit.refusal(what)
        return self._least_squares(what)

    def _least_squares(self, what: str) -> FittedData[LeastSquares]:
        if not isinstance(self._fit, LeastSquares):
            raise self._fit.refusal(what)
        return cast(FittedData[LeastSquares], self._data)

    def _kind(self, vcov: Vcov = None) -> CovarianceKind | None:
        own = self._history.vcov
        return own.kind if own and vcov is None else kind_of(vcov)

    def _covariance(self, vcov: Vcov) -> Covariance:
        return covariance_of(self._data, vcov, self._history.vcov)

    def _vcov_for(self, interval: object, vcov: Vcov) -> Vcov:
        if vcov is None and self._kind() and str(interval) in ("prediction", "both"):
            warn(CLASSICAL_INSTEAD)
            return "classical"
        return vcov

    def _residual_summary(self) -> ResidualSummary:
        return self._history.residuals or summarise_residuals(self._data)

    def _forecast(
        self,
        new: Data,
        interval: str | None = None,
        level: float = 0.95,
        vcov: Vcov = None,
        weights: PerRow = None,
        back_transform: str | None = None,
        se: bool = False,
        simultaneous: bool = False,
        type: str = "response",
        unseen: str = "error",
    ) -> Forecast:
        require_choice("type", type, ["response", "terms"])
        terms = TermParts(self._data) if type == "terms" else None
        vcov = self._vcov_for(interval, vcov)
        options = interval, level, se, simultaneous, terms, unseen
        predictions = Predictions(self._covariance(vcov), *options)
        source = None if new is None else open_source(new)
        return Forecast(predictions, self._data, source, weights, back_transform)

    def _scope(self, scope: str | Sequence[str] | None) -> Scope:
        data = self._ordinary("A search for terms")
        terms = () if scope is None else scope_terms(self.formula, scope)
        return Scope(data, terms, was_chosen=bool(self._history.chosen_by))

    def _inputs(self) -> Sequence[Path]:
        return self._data.source.stamps.paths if self._data.source else ()


def _chosen(vcov: Vcov, data: FittedData[LeastSquares], history: History) -> LinearModel:
    return LinearModel(data, replace(history, vcov=OwnCovariance.of(data, vcov)))
