"""Ridge and the lasso: the functions that fit them, and the model that they return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.api.slips import require_formula_first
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
from leastwise.formula.lags import lags_in
from leastwise.formula.parser import parse_sides
from leastwise.inference.summary import call_text
from leastwise.selection.validation import fits_without_each_fold, score_folds, terms_used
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
    alpha: float = 1.0,
    seed: int = 0,
    groups: PerRow = None,
    unit: PerRow = None,
    time: PerRow = None,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: None = None,
    by: Names | None = None,
) -> PenalizedModel | Any:
    """Fit the lasso, a penalized regression that sets some slopes to exactly 0.

    It minimises RSS/(2n) + λ‖β‖₁, with the columns scaled to unit variance. The coefficients are
    reported in the data's units, and the intercept is not penalized. `formula`, `data`, `weights`,
    `subset`, `contrasts` and `by` are as for `lm`. `seed`, `groups` and `time` assign the rows to
    folds, as for `LinearModel.cross_validate`. `unit` and `time` also serve any lags, as for `lm`.

    Args:
        penalty: λ, or how cross-validation chooses it: `"min"` (the default) for the least error,
            or `"1se"` for the largest λ whose error is within one standard error of the least.
        folds: The number of folds. By default there are 10, or 5 with `time`. If the penalty is a
            number, there is by default no cross-validation.
        alpha: Below 1, it gives the elastic net, as in glmnet. The penalty is then
            λ[α‖β‖₁ + (1 − α)‖β‖²/(2s)], where s is the standard deviation of the response.

    Returns:
        A `PenalizedModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts, "vcov": vcov, "by": by}
    estimator = LassoRegression(penalty, folds, seed, alpha=alpha)
    return _fit_penalized(estimator, formula, data, groups, time, options | {"unit": unit})


def ridge(
    formula: str | Formula,
    data: Data = None,
    penalty: float | str | None = None,
    folds: int | None = None,
    *,
    seed: int = 0,
    groups: PerRow = None,
    unit: PerRow = None,
    time: PerRow = None,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: None = None,
    by: Names | None = None,
) -> PenalizedModel | Any:
    """Fit a ridge regression, which shrinks every slope towards 0 but removes none.

    It minimises RSS/(2n) + λ‖β‖²/2, with the columns scaled to unit variance. The arguments and the
    result are as for `lasso`, except that there is no `alpha`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts, "vcov": vcov, "by": by}
    estimator = RidgeRegression(penalty, folds, seed)
    return _fit_penalized(estimator, formula, data, groups, time, options | {"unit": unit})


def _fit_penalized(
    estimator: PenalizedRegression,
    formula: str | Formula,
    data: Data,
    groups: PerRow,
    time: PerRow,
    arguments: Mapping[str, Any],
) -> Any:
    """Fit a penalized estimator whose folds follow any `groups` or `time`.

    An estimator's options must be values that JSON can hold. An array of groups or times therefore
    becomes a column of the data, and the estimator holds only that column's name.
    """
    require_formula_first(formula, data)
    source = open_source(data, keep=True)
    fold_options = {}
    for role, given in (("groups", groups), ("time", time)):
        if given is not None and not isinstance(given, bool):
            key, source = per_row(role, given, source, ())
            given = str(key)
        fold_options[role] = given
    sides = [] if isinstance(formula, Formula) else parse_sides(formula)
    if not isinstance(time, bool) and (not sides or lags_in(sides)):
        arguments = {**arguments, "time": fold_options["time"]}
    return fit_formula(estimator.with_options(fold_options), formula, source, **arguments)


class PenalizedModel(LinearModel, estimator=PenalizedRegression):
    """The `LinearModel` that `lasso` or `ridge` returns. It has no standard errors or p-values."""

    def __str__(self) -> str:
        shown = {name: value for name, value in self.coef.items() if value}
        cells = format_numbers(list(shown.values()), 4)
        body = named_vector(list(shown), cells, gap=2) if shown else "None"
        fit = self._fit
        zeros = len(self.coef) - len(shown)
        heading = f"Coefficients (and {zeros:,} at 0):" if zeros else "Coefficients:"
        call = call_text(fit.design.recipe, fit.estimator)
        return f"\nCall:\n{call}\n\n{fit.penalty_line}\n\n{heading}\n{body}\n"

    @property
    def penalty(self) -> float:
        """The penalty λ, as it was given or as cross-validation chose it."""
        return self._fit.penalty

    @property
    def terms(self) -> list[str]:
        """The terms that have a coefficient other than 0."""
        return [term.label for term in terms_used(self._fit)]

    @property
    def path(self) -> Table:
        """A table of the fit at 100 penalties, from the largest to the smallest.

        Its columns are `penalty` and `nonzero`, the number of slopes that are not 0. A
        cross-validated fit also has `mse`, the mean squared error, and its `std_error`.

        The smallest `mse` understates the error on new data, because it was picked for being the
        smallest. `cross_validate` allows for that.
        """
        penalties, slopes = self._fit.path
        curve = self._fit.curve
        columns = {"penalty": penalties, "nonzero": np.count_nonzero(slopes, axis=1)}
        errors = {"mse": curve.mse, "std_error": curve.std_error} if curve else {}
        return Table(np.arange(1, len(penalties) + 1), columns | errors)

    def at(self, penalty: float | str) -> PenalizedModel:
        """Return the model at another penalty: a number, `"min"` or `"1se"`. No data is read."""
        data = self._data
        # A loaded model has no rows to read again, so it must keep what was saved about them.
        remembered = {} if data.source else data.remembered
        return PenalizedModel(FittedData(self._fit.at(penalty), data.source, remembered))

    def cross_validate(
        self, folds: int | None = None, seed: int = 0, *, groups: PerRow = None, time: PerRow = None
    ) -> CrossValidation:
        """Estimate the error of predicting new rows, by default from 10 folds.

        The arguments are as for `LinearModel.cross_validate`. If cross-validation chose the
        penalty, it is chosen again for each fold left out, by cross-validation among the others.
        """
        curve = self._fit.curve
        rule = self._fit.estimator.rule
        plan = FoldPlan(folds, seed, groups, time)
        if plan.is_random and curve and not curve.has_random_folds:
            raise LeastwiseError(
                f"This fit used {curve.description}, and random folds would flatter it. "
                "Give groups= or time= again."
            )
        assignment = plan.deal(self._data, USUAL_FOLDS, least=2 if rule else 1)
        repeated = f"the choice of the penalty by {RULES[rule]}" if rule else None
        candidates = self.formula.terms if self._fit.shrinkage.selects else ()
        return score_folds(assignment, fits_without_each_fold(assignment), repeated, candidates)

    def plot_path(self, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Plot each slope, per standard deviation of its column, against the penalty."""
        from leastwise.plots.penalties import plot_path

        names = self._fit.design.column_names[1:]
        title = self._fit.estimator.label
        return plot_path(*self._fit.path, names, self.penalty, title, ax, style)

    def plot_error(self, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Plot the cross-validated error against the penalty, with `"min"` and `"1se"` marked."""
        from leastwise.plots.penalties import plot_error

        return plot_error(self._fit.required_curve(), ax, style)

    @property
    def _fit(self) -> PenalizedFit:
        return cast(PenalizedFit, self._data.fit)
