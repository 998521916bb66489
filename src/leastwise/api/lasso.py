"""Ridge and the lasso: the functions that fit them, and the model that they return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.data.opening import Data, open_source
from leastwise.design.contrasts import Contrasts
from leastwise.diagnostics.cross_validation import CrossValidation
from leastwise.estimators.penalized.estimator import (
    LassoRegression,
    PenalizedFit,
    PenalizedRegression,
    RidgeRegression,
)
from leastwise.estimators.penalized.penalty import RULES
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.folds import USUAL_FOLDS, FoldPlan
from leastwise.formula.formula import Formula
from leastwise.inference.summary import call_text
from leastwise.selection.validation import fits_without_each_fold, terms_used, validated
from leastwise.support.display.number_formats import format_numbers
from leastwise.support.display.table import Table
from leastwise.support.display.text_table import named_vector
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument


def lasso(
    formula: str | Formula,
    data: Data = None,
    penalty: float | str | None = None,
    folds: int | None = None,
    *,
    seed: int = 0,
    groups: PerRow = None,
    time: PerRow = None,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: None = None,
    by: Names | None = None,
) -> PenalizedModel | Any:
    """Minimise RSS/2n + λ‖β‖₁ on columns scaled to unit variance, which sets some slopes to 0.

    The coefficients are in the data's units, and the intercept is not penalized. `formula`, `data`,
    `weights`, `subset`, `contrasts` and `by` are as for `lm`. `seed`, `groups` and `time` make the
    folds, as for `LinearModel.cross_validate`.

    Args:
        penalty: λ, or how cross-validation chooses it: `"min"` (the default) for the least error,
            or `"1se"` for the largest λ whose error is within one standard error of that.
        folds: How many. By default 10, or 5 in time order, or none if the penalty is a number.
    """
    rows = {"weights": weights, "subset": subset, "contrasts": contrasts, "vcov": vcov, "by": by}
    return _fitted(LassoRegression(penalty, folds, seed), formula, data, groups, time, rows)


def ridge(
    formula: str | Formula,
    data: Data = None,
    penalty: float | str | None = None,
    folds: int | None = None,
    *,
    seed: int = 0,
    groups: PerRow = None,
    time: PerRow = None,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: None = None,
    by: Names | None = None,
) -> PenalizedModel | Any:
    """Minimise RSS/2n + λ‖β‖²/2, which shrinks every slope. The rest is as for `lasso`."""
    rows = {"weights": weights, "subset": subset, "contrasts": contrasts, "vcov": vcov, "by": by}
    return _fitted(RidgeRegression(penalty, folds, seed), formula, data, groups, time, rows)


def _fitted(
    estimator: PenalizedRegression,
    formula: str | Formula,
    data: Data,
    groups: PerRow,
    time: PerRow,
    arguments: Mapping[str, Any],
) -> Any:
    """An array of groups or times becomes a column, so that the estimator holds only its name."""
    source, keys = open_source(data, keep=True), {}
    for role, given in (("groups", groups), ("time", time)):
        if given is not None and not isinstance(given, bool):
            key, source = per_row(role, given, source, ())
            given = str(key)
        keys[role] = given
    return fit_formula(estimator.with_options(keys), formula, source, **arguments)


class PenalizedModel(LinearModel, estimator=PenalizedRegression):
    """The `LinearModel` that `lasso` or `ridge` returns. It has no standard errors or p-values."""

    def __str__(self) -> str:
        shown = {name: value for name, value in self.coef.items() if value}
        cells = format_numbers(list(shown.values()), 4)
        body = named_vector(list(shown), cells, gap=2) if shown else "None"
        zeros, fit = len(self.coef) - len(shown), self._fit
        heading = f"Coefficients (and {zeros:,} at 0):" if zeros else "Coefficients:"
        call = call_text(fit.design.recipe, fit.estimator)
        return f"\nCall:\n{call}\n\n{fit.penalty_line}\n\n{heading}\n{body}\n"

    @property
    def penalty(self) -> float:
        """λ, as given or as chosen."""
        return self._fit.penalty

    @property
    def terms(self) -> list[str]:
        """The terms that have a coefficient other than 0."""
        return [term.label for term in terms_used(self._fit)]

    @property
    def path(self) -> Table:
        """For 100 falling penalties: `penalty nonzero`, and if cross-validated `mse std_error`.

        The least `mse` is too hopeful, because it is the least. `cross_validate` allows for that.
        """
        (penalties, slopes), curve = self._fit.path, self._fit.curve
        columns = {"penalty": penalties, "nonzero": np.count_nonzero(slopes, axis=1)}
        errors = {"mse": curve.mse, "std_error": curve.std_error} if curve else {}
        return Table(np.arange(1, len(penalties) + 1), columns | errors)

    def at(self, penalty: float | str) -> PenalizedModel:
        """The model at another penalty, or at `"min"` or `"1se"`. It reads no rows."""
        data = self._data
        # Without the rows, what was remembered of them is all that there is.
        remembered = {} if data.source else data.remembered
        return PenalizedModel(FittedData(self._fit.at(penalty), data.source, remembered))

    def cross_validate(
        self, folds: int | None = None, seed: int = 0, *, groups: PerRow = None, time: PerRow = None
    ) -> CrossValidation:
        """As `LinearModel.cross_validate`, by default with 10 folds.

        A chosen penalty is chosen again without each fold, by cross-validation among the others.
        """
        curve, rule = self._fit.curve, self._fit.estimator.rule
        plan = FoldPlan(folds, seed, groups, time)
        if plan.is_random and curve and not curve.has_random_folds:
            raise LeastwiseError(
                f"This fit used {curve.description}, and random folds would flatter it. "
                "Give groups= or time= again."
            )
        assignment = plan.deal(self._data, USUAL_FOLDS, least=2 if rule else 1)
        repeated = rule and f"the choice of the penalty by {RULES[rule]}"
        candidates = self.formula.terms if self._fit.shrinkage.selects else ()
        return validated(assignment, fits_without_each_fold(assignment), repeated, candidates)

    def plot_path(self, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Each slope, for a standard deviation of its column, against the penalty."""
        from leastwise.plots.penalties import plot_path

        names, title = self._fit.design.column_names[1:], self._fit.estimator.label
        return plot_path(*self._fit.path, names, self.penalty, title, ax, style)

    def plot_error(self, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """The cross-validated error against the penalty, with both choices marked."""
        from leastwise.plots.penalties import plot_error

        return plot_error(self._fit.required_curve(), ax, style)

    @property
    def _fit(self) -> PenalizedFit:
        return cast(PenalizedFit, self._data.fit)
