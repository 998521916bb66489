"""The diagnostics of a model, its plots, and its report."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from leastwise.api.results import BoxCox
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data, open_source
from leastwise.diagnostics import boxcox, influence
from leastwise.diagnostics.vif import vif_table
from leastwise.effects import holdout
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import without_rows
from leastwise.fitting.abilities import Has
from leastwise.fitting.listed_rows import rows_as_shown
from leastwise.fitting.sample import Sample
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice
from leastwise.support.writing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.advice.findings import Check
    from leastwise.plots.canvas import AxesArgument
    from leastwise.plots.residual_panels import Which


from leastwise.api.model.base import ModelBase


class DiagnosticMethods(ModelBase):
    def check(self) -> Check:
        """What is wrong with this model, what that does to its conclusions, and what to try."""
        from leastwise.advice.check import check

        self._fit.require(Has.TESTS, "check()")
        return check(Sample(self._data), self._kind())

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
        require_choice("unseen", unseen, ["error", "nan"])
        if new is not None:
            return holdout.augmented(self._fit, open_source(new), unseen)
        return influence.augmented(self._data)

    def vif(self) -> Table:
        """Variance inflation for each term: `gvif df gvif_adjusted`."""
        return vif_table(LeastSquares(self._fit.linearization))

    def boxcox(self, level: float = 0.95) -> BoxCox:
        """The power of the response that suits the model best, with its interval."""
        return BoxCox(boxcox.profile(self._ordinary("boxcox()"), level), self._fit.design.formula)

    def plot(self, which: Which | None = None, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Diagnostic plots.

        Args:
            which: One or several of R's panels 1 to 6, `"studentized"`, `"leverage"`,
                `"histogram"`, `"predictors"`, `"order"` and `"acf"`. By default 1, 2, 3 and 5.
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
            self._fit.require(Has.INDEPENDENT_ROWS | Has.EVERY_COLUMN, "without=")
            rows = rows_as_shown("without", without, self._data.problem.source)
            omission = Omission(rows, without_rows(self._data, rows)) if len(rows) else None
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
            covariance = self._covariance(vcov)
            summary, notes = self._summary(covariance), self._history.notes
            page = render_report(self._data, covariance, self._kind(vcov), summary, notes)
            scratch.write_text(page, encoding="utf-8")
