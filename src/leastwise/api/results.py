"""Results that can do more than print: they plot themselves, or give back a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.diagnostics.boxcox import WIDEST, Profile, powered
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fitted import FittedData
from leastwise.formula.formula import Formula, Term
from leastwise.inference.comparison import Style, comparison_parts, shown_labels
from leastwise.selection.history import History
from leastwise.selection.scope import Repeatable, Scope
from leastwise.selection.subsets import best_subset, criteria, pick
from leastwise.support.display.number_formats import percent
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice, visible

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument

Model = TypeVar("Model")


class Subsets(Table, Generic[Model]):
    """The best model of each size: `terms`, `rss`, `r_squared`, `adj_r_squared`, `cp` and `bic`."""

    def __init__(
        self,
        scope: Scope,
        models: Sequence[Sequence[Term]],
        as_model: Callable[[FittedData[LeastSquares], History], Model],
    ) -> None:
        self._scope, self._models, self._as_model = scope, models, as_model
        labels = np.array([" + ".join(term.label for term in terms) for terms in models], object)
        super().__init__(np.arange(1, len(models) + 1), {"terms": labels} | criteria(scope, models))

    def model(self, size: int | str) -> Model:
        """The model with this many terms, or the best by `"cp"`, `"bic"` or `"adj_r_squared"`."""
        require_choice("size", size, [*range(1, len(self) + 1), "cp", "bic", "adj_r_squared"])
        chosen = self._scope.fit_of(pick(size, self._scope, self._models))
        search = Repeatable.of(self._scope, partial(best_subset, size, len(self)))
        return self._as_model(chosen, History("a search of all subsets", search=search))

    def plot(self, *, ax: "AxesArgument" = None, **style: Any) -> "Figure":
        """Cp, BIC and adjusted R² by size. `style` takes `title`, `ylim`, `color` and the like."""
        from leastwise.plots.profiles import plot_subsets

        return plot_subsets(self, ax, style)


class Comparison(Table):
    """Models side by side, as `compare` gives them."""

    def __init__(
        self, covariances: Sequence[Covariance], headings: Sequence[str], style: Style
    ) -> None:
        self._models, self._style = list(zip(headings, covariances, strict=True)), style
        super().__init__(**comparison_parts(covariances, headings, style))

    def plot(self, *, baseline: Any = None, ax: "AxesArgument" = None, **style: Any) -> "Figure":
        """The table's coefficients with their intervals, as `plot_coef` draws one model's."""
        from leastwise.plots.estimates import plot_coefficients

        labels = shown_labels([covariance.fit for _, covariance in self._models], self._style)
        if self._style.keep is None:
            labels.pop(INTERCEPT, None)
        return plot_coefficients(self._models, labels, baseline, self._style.level, ax, style)


class BoxCox(Printable):
    """The power of the response under which the model fits best.

    Attributes:
        power: The estimate, between −3 and 3. A power of 0 means the logarithm.
        interval: Its likelihood-ratio interval.
        rounded: A familiar power near the estimate.
        formula: The model's formula with the response raised to that power.
    """

    def __init__(self, profile: Profile, formula: Formula) -> None:
        assert formula.response is not None
        self._profile = profile
        self.power, self.interval, self.rounded = profile.power, profile.interval, profile.rounded
        self.formula = str(replace(formula, response=powered(formula.response, self.rounded)))

    def plot(self, *, ax: "AxesArgument" = None, **style: Any) -> "Figure":
        """The profile log likelihood. `style` takes `title`, `xlim`, `color` and the like."""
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
