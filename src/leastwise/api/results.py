"""Results that can do more than print: they plot themselves, or give back a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.diagnostics.boxcox import WIDEST, Profile, powered
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.formula.formula import Formula, Term
from leastwise.inference.comparison import comparison_parts, shown_labels
from leastwise.inference.comparison_style import ComparisonOptions
from leastwise.inference.summary_notes import cohort_notes
from leastwise.selection.history import History
from leastwise.selection.scope import RepeatableSearch, Scope
from leastwise.selection.subsets import best_subset, criteria, pick
from leastwise.support.display.number_formats import percent
from leastwise.support.display.paper_table import PaperTable
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice, visible

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument

Model = TypeVar("Model")


class Subsets(Table, Generic[Model]):
    """A table of the best model of each size, as `best_subsets` returns it.

    Its columns are `terms`, `rss`, `r_squared`, `adj_r_squared`, `cp` (Mallows's Cp) and `bic`.
    """

    def __init__(
        self,
        scope: Scope,
        models: Sequence[Sequence[Term]],
        as_model: Callable[[FittedData[Fit], History], Model],
    ) -> None:
        self._scope, self._models, self._as_model = scope, models, as_model
        labels = np.array([" + ".join(term.label for term in terms) for terms in models], object)
        super().__init__(np.arange(1, len(models) + 1), {"terms": labels} | criteria(scope, models))

    def model(self, size: int | str) -> Model:
        """Return the best model with `size` terms.

        `size` may instead be `"cp"`, `"bic"` or `"adj_r_squared"`, for the best by that criterion.
        """
        require_choice("size", size, [*range(1, len(self) + 1), "cp", "bic", "adj_r_squared"])
        chosen = self._scope.fit_of(pick(size, self._scope, self._models))
        search = RepeatableSearch.of(self._scope, partial(best_subset, size, len(self)))
        return self._as_model(chosen, History("a search of all subsets", search=search))

    def plot_map(
        self, criterion: str = "bic", *, ax: "AxesArgument" = None, **style: Any
    ) -> "Figure":
        """Show which terms each model has, as R's `plot(regsubsets(...))` does.

        The models are sorted by `"bic"`, `"cp"` or `"adj_r_squared"`, with the best at the top.
        """
        from leastwise.plots.profiles import plot_subset_map

        return plot_subset_map(self, self._scope.terms, self._models, criterion, ax, style)

    def plot(self, *, ax: "AxesArgument" = None, **style: Any) -> "Figure":
        """Plot Cp, BIC and adjusted R² by size. `style` takes `title`, `color` and the like."""
        from leastwise.plots.profiles import plot_subsets

        return plot_subsets(self, ax, style)


class Comparison(PaperTable):
    """A table of models side by side, as `compare` returns it."""

    def __init__(
        self,
        covariances: Sequence[Covariance],
        headings: Sequence[str],
        style: ComparisonOptions,
        response_means: Sequence[float] = (),
    ) -> None:
        self._models = list(zip(headings, covariances, strict=True))
        self._style = style
        super().__init__(**comparison_parts(covariances, headings, style, response_means))
        self.notes += dict.fromkeys(y for x in covariances for y in cohort_notes(x.fit.design))

    def plot(
        self,
        *,
        baseline: Any = None,
        exponentiate: bool = False,
        standardized: bool = False,
        ax: "AxesArgument" = None,
        **style: Any,
    ) -> "Figure":
        """Plot the table's coefficients with their intervals, as `plot_coef` does for one model.

        The intercept is left out unless the table was made with `keep`.
        """
        from leastwise.plots.estimates import plot_coefficients

        labels = shown_labels([covariance.fit for _, covariance in self._models], self._style)
        if self._style.keep is None:
            labels.pop(INTERCEPT, None)
        return plot_coefficients(
            self._models, labels, baseline, exponentiate, standardized, self._style.level, ax, style
        )


class BoxCox(Printable):
    """The Box–Cox estimate of the power of the response under which the model fits best.

    Attributes:
        power: The estimate, between −3 and 3. A power of 0 means the logarithm.
        interval: The likelihood-ratio confidence interval for the power.
        rounded: A familiar power near the estimate.
        formula: The model's formula with the response raised to the `rounded` power.
    """

    def __init__(self, profile: Profile, formula: Formula) -> None:
        assert formula.response is not None
        self._profile = profile
        self.power, self.interval, self.rounded = profile.power, profile.interval, profile.rounded
        self.formula = str(replace(formula, response=powered(formula.response, self.rounded)))

    def plot(self, *, ax: "AxesArgument" = None, **style: Any) -> "Figure":
        """Plot the profile log likelihood. `style` takes `title`, `xlim`, `color` and the like."""
        from leastwise.plots.profiles import plot_boxcox

        return plot_boxcox(self._profile, ax, style)

    def __str__(self) -> str:
        low, high = self.interval
        interval = f"{percent(self._profile.level)} interval {low:.3f} to {high:.3f}"
        if max(-low, high) >= WIDEST:
            reason = f"The search ends at ±{WIDEST:g}, and the interval reaches that end."
            advice = wrapped(f"{reason} A power is unlikely to help.")
        elif self.rounded == 1:
            advice = "No transformation is needed."
        else:
            advice = f"Try:  {visible(self.formula)}"
        return f"Box-Cox power: {self.power:.4f}, {interval}\n{advice}"
