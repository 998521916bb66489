"""The diagnostics of a model, its plots, and its report."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from leastwise.api.model.base import ModelBase
from leastwise.api.results import BoxCox
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.diagnostics import boxcox, influence
from leastwise.diagnostics.vif import vif_table
from leastwise.effects import holdout
from leastwise.effects.new_rows import open_new
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import without_rows
from leastwise.fitting.abilities import Has
from leastwise.fitting.listed_rows import rows_as_shown
from leastwise.fitting.padding import padded_if
from leastwise.fitting.sample import Sample
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice
from leastwise.support.writing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.advice.findings import Check
    from leastwise.plots.canvas import AxesArgument
    from leastwise.plots.residual_panels import Which


class DiagnosticMethods(ModelBase):
    def check(self) -> Check:
        """Check the model's assumptions.

        The result says what is wrong, what that does to the conclusions, and what to try.
        """
        from leastwise.advice.check import check, sample_to_check

        self._fit.require(Has.TESTS, "check()")
        return check(sample_to_check(self._data), self._covariance_kind())

    def influence(self, *, pad: bool = False) -> Table:
        """Return a table of each row's leverage and influence, under R's names.

        Its columns are `hat` (the leverage), `rstandard` and `rstudent` (the standardized and
        studentized residuals), `cooks_distance`, `dffits` and `covratio`. To line up with the data,
        give `pad=True`. A row that the fit left out then gets NaN.
        """
        return padded_if(pad, influence.influence_table(self._data), self._data.source)

    def dfbetas(self, *, pad: bool = False) -> Table:
        """Return a table of how far each row moves each coefficient, in standard errors.

        To line up with the data, give `pad=True`. A row that the fit left out then gets NaN.
        """
        return padded_if(pad, influence.dfbetas_table(self._data), self._data.source)

    def augment(self, new: Data = None, *, unseen: str = "error") -> Any:
        """Return the data with all its rows, plus `fitted`, `residual` and the influence measures.

        The result is the kind of frame that was fitted, or a Polars frame for a path. If the data
        already has a column of one of those names, the added columns all start with a dot.

        Args:
            new: Other data to use. It gets only `fitted`, and `residual` if it has the response.
            unseen: What a level of `new` that the fit did not see gives: `"error"` or `"nan"`.
        """
        require_choice("unseen", unseen, ["error", "nan"])
        if new is not None:
            return holdout.augmented(self._fit, open_new(new, self._fit.design.formula), unseen)
        return influence.augmented(self._data)

    def vif(self) -> Table:
        """Return a table of the generalized variance inflation factor of each term.

        Its columns are `gvif`, `df` and `gvif_adjusted`, which is GVIF^(1/(2 df)). For a term of
        one column, `gvif` is the ordinary VIF.
        """
        return vif_table(LeastSquares(self._fit.linearization))

    def boxcox(self, level: float = 0.95) -> BoxCox:
        """Return the Box–Cox power of the response that suits the model best, with its interval."""
        return BoxCox(
            boxcox.profile(self._least_squares_data("boxcox()"), level), self._fit.design.formula
        )

    def plot(self, which: Which | None = None, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Draw diagnostic plots of the residuals.

        Args:
            which: One or several of R's panels 1 to 6, `"studentized"`, `"leverage"`,
                `"influence"`, `"histogram"`, `"predictors"`, `"order"` and `"acf"`. By default 1,
                2, 3 and 5.
                A model from `glm` shows quantile residuals, and also has `"binned"`. A binomial one
                has `"calibration"` and `"roc"` too. For a 0/1 response, the default is those three
                with 1, 2 and 5. A mixed model has `"random"` in place of 5, which is a normal Q-Q
                plot of each random effect.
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
        smooth: bool | float = False,
        line_color: Any = None,
        level: float = 0.95,
        vcov: Vcov = None,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """Plot the data and the fitted line against one predictor.

        Any other predictors are held at typical values, and the points are adjusted to match. The
        plot is in the data's units, and a logged variable gets a log axis. For a 0/1 response, the
        points are the observed rates in bins of `x`, and `bins=` limits their number. A mixed
        model gets the population's line, and a thin line for each group.

        Args:
            x: The predictor across the plot. By default, the first numeric one.
            by: A second predictor, with a line for each of its levels or values.
            interval: The bands to draw: `"confidence"`, `"prediction"`, `"both"` or None. By
                default a single unweighted line gets both, and other lines get confidence bands.
            at: The values of `by` that get a line. For a numeric `by`, the default is its 10th,
                50th and 90th percentiles.
            without: Rows to leave out of a second, dashed line. Name them by label, or else by
                number from 1.
            smooth: Adds a loess curve through the points, with its confidence band. A number is
                its span, the share of the points in each local fit, which for True is 0.75.
            line_color: The colour of the fitted line and its bands. `color` is that of the points.
            level: The confidence level of the bands.
            vcov: The kind of standard error behind the confidence bands.
            ax: Matplotlib axes to draw in.
            **style: The options of `plot`, and also `yscale` and, with `by`,
                `color={level: colour}`.
        """
        from leastwise.plots.fitted_line import FitWithoutRows, plot_fit

        vcov = self._vcov_for_interval(interval, vcov)
        omission = None
        if without is not None:
            self._fit.require(Has.INDEPENDENT_ROWS | Has.EVERY_COLUMN, "without=")
            rows = rows_as_shown("without", without, self._data.problem.source)
            omission = FitWithoutRows(rows, without_rows(self._data, rows)) if len(rows) else None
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
            smooth,
            line_color,
        )

    def plot_partial(
        self,
        terms: str | Sequence[str] | None = None,
        kind: str = "added_variable",
        *,
        ax: AxesArgument = None,
        **style: Any,
    ) -> Figure:
        """Plot the part that each term plays, after allowing for the others.

        A model from `glm` shows its working residuals, on the scale of its link.

        Args:
            terms: The term or terms to plot. By default, all of them.
            kind: `"added_variable"`, or `"partial_residual"` for component-plus-residual plots.
            ax: Matplotlib axes to draw in, one for each panel.
            **style: Options such as `title`, `marker` or `color`.
        """
        from leastwise.plots.partial import plot_partial

        return plot_partial(Sample(self._data), terms, kind, ax, style)

    def report(self, path: str | PathLike[str], vcov: Vcov = None) -> None:
        """Write one self-contained HTML page: equation, findings, coefficients and plots."""
        from leastwise.advice.check import sample_to_check
        from leastwise.report.page import render_report

        with replacing(path, "report", self._inputs()) as scratch:
            covariance = self._covariance(vcov)
            kind = self._covariance_kind(vcov)
            sample = sample_to_check(self._data)  # Its pass also finds the summary's quartiles.
            summary = self._summary(covariance, kind)
            page = render_report(sample, covariance, kind, summary, self._history.notes)
            scratch.write_text(page, encoding="utf-8")
