"""Ridge and the lasso: the functions that fit them, and the model that they return."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from leastwise.data.opening import Data, open_source
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.learn import learn_design
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.diagnostics.cross_validation import CrossValidation
from leastwise.effects import holdout
from leastwise.effects.forecast import Forecast
from leastwise.effects.prediction import Predictions
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.estimators.penalized.estimator import Penalized
from leastwise.estimators.penalized.penalty import RULES, Penalty
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.folds import USUAL_FOLDS, FoldPlan, Folds, fit_with_folds
from leastwise.formula.formula import Formula, parse_formula
from leastwise.inference.summary import call_text
from leastwise.inference.summary_notes import lookalike_levels
from leastwise.linalg.triangle import Triangle
from leastwise.selection.history import History
from leastwise.selection.validation import terms_used, validated
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.number_formats import format_number, format_numbers
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.display.table import Table
from leastwise.support.display.text_table import named_vector
from leastwise.support.errors import LeastwiseError, warn
from leastwise.support.writing import replacing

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
) -> PenalizedModel:
    """Minimise RSS/2n + λ‖β‖₁ on columns scaled to unit variance, which sets some slopes to 0.

    The coefficients are in the data's units, and the intercept is not penalized. `formula`, `data`,
    `weights`, `subset` and `contrasts` are as for `lm`. `seed`, `groups` and `time` make the folds,
    as for `LinearModel.cross_validate`.

    Args:
        penalty: λ, or how cross-validation chooses it: `"min"` (the default) for the least error,
            or `"1se"` for the largest λ whose error is within one standard error of that.
        folds: How many. By default 10, or 5 in time order, or none if the penalty is a number.
    """
    plan = FoldPlan(folds, seed, groups, time)
    return _fitted("lasso", formula, data, penalty, plan, weights, subset, contrasts)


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
) -> PenalizedModel:
    """Minimise RSS/2n + λ‖β‖²/2, which shrinks every slope. The rest is as for `lasso`."""
    plan = FoldPlan(folds, seed, groups, time)
    return _fitted("ridge", formula, data, penalty, plan, weights, subset, contrasts)


def _fitted(
    method: str,
    formula: str | Formula,
    data: Data,
    choice: float | str | None,
    plan: FoldPlan,
    weights: PerRow,
    subset: PerRow,
    contrasts: Contrasts,
) -> PenalizedModel:
    penalty = Penalty(method, "min" if choice is None else choice)
    source = open_source(data, keep=True)
    recipe, source = make_recipe(parse_formula(formula, source.names), source, weights, subset)
    if recipe.formula.absorbed:
        raise LeastwiseError(f"{method} absorbs no effects. Move them before the | as factors.")
    if not recipe.formula.terms:
        raise LeastwiseError(f"{method} needs a predictor to penalize.")
    is_tuned = penalty.rule or plan.folds or not plan.is_random

    def fit(source: Source) -> tuple[FittedData[LeastSquares], Folds | None, str]:
        design = learn_design(recipe, source, contrasts)
        if is_tuned and plan.is_random:
            fitted, folds = fit_with_folds(design, source, plan.folds or USUAL_FOLDS, plan.seed)
            if (plan.folds or 0) > (nobs := fitted.fit.nobs):
                raise LeastwiseError(f"With {nobs:,} rows, folds can be at most {nobs:,}.")
            return fitted, folds, f"{len(folds.parts)}-fold cross-validation"
        fitted = FittedData(LeastSquares.of(design, source), source)
        if not is_tuned:
            return fitted, None, ""
        deal = plan.deal(fitted, USUAL_FOLDS)
        return fitted, deal.folds(), deal.description

    fitted, folds, how = despite_stray_cells(source.with_codes(recipe.codes), fit)
    for note in lookalike_levels(fitted.fit.design):
        warn(note)
    if folds:
        penalty = penalty.tuned(fitted.fit.triangle, folds, recipe.formula.intercept, how)
    return PenalizedModel(fitted, penalty)


class PenalizedModel(Printable):
    """A fit by `lasso` or `ridge`. It is for prediction, and has no standard errors or p-values."""

    def __init__(self, unpenalized: FittedData[LeastSquares], penalty: Penalty) -> None:
        fit, self._unpenalized, self._penalty = unpenalized.fit, unpenalized, penalty
        self._fit = Penalized(fit, fit.triangle, penalty.method, penalty.value)
        self._data = FittedData(self._fit, unpenalized.source, dict(unpenalized.remembered))

    def __str__(self) -> str:
        shown = {name: value for name, value in self.coef.items() if value}
        cells = format_numbers(list(shown.values()), 4)
        body = named_vector(list(shown), cells, gap=2) if shown else "None"
        zeros, rule, curve = len(self.coef) - len(shown), self._penalty.rule, self._penalty.curve
        how = f", by {RULES[rule]} in {curve.description}" if rule and curve else ""
        return (
            f"\nCall:\n{call_text(self._fit.design.recipe, self._fit.call)}\n\n"
            f"{wrapped(f'Penalty: {format_number(self.penalty, 4)}{how}')}\n\n"
            f"Coefficients{f' (and {zeros:,} at 0)' * bool(zeros)}:\n{body}\n"
        )

    @property
    def coef(self) -> NamedValues:
        """The coefficients in the data's units, read by name."""
        return NamedValues(self._fit.design.names, self._fit.coefficients)

    @property
    def penalty(self) -> float:
        """λ, as given or as chosen."""
        return self._penalty.value

    @property
    def formula(self) -> Formula:
        """The formula, with any `.` written out."""
        return self._fit.design.formula

    @property
    def terms(self) -> list[str]:
        """The terms that have a coefficient other than 0."""
        return [term.label for term in terms_used(self._fit)]

    @property
    def nobs(self) -> int:
        """The number of rows used, less any of zero weight."""
        return self._fit.nobs

    @property
    def path(self) -> Table:
        """For 100 falling penalties: `penalty nonzero`, and if cross-validated `mse std_error`.

        The least `mse` is too hopeful, because it is the least. `cross_validate` allows for that.
        """
        (penalties, slopes), curve = self._path, self._penalty.curve
        columns = {"penalty": penalties, "nonzero": np.count_nonzero(slopes, axis=1)}
        errors = {"mse": curve.mse, "std_error": curve.std_error} if curve else {}
        return Table(np.arange(1, len(penalties) + 1), columns | errors)

    def at(self, penalty: float | str) -> PenalizedModel:
        """The model at another penalty, or at `"min"` or `"1se"`. It reads no rows."""
        return PenalizedModel(self._unpenalized, replace(self._penalty, choice=penalty))

    def predict(self, new: Data = None, interval: None = None, **options: Any) -> Any:
        """As `LinearModel.predict`, with `back_transform` and `unseen`. It has no intervals."""
        return self._forecast(new, interval=interval, **options).result()

    def write_predictions(self, new: Data, path: str | PathLike[str], **options: Any) -> None:
        """Stream `predict(new, **options)` to a `.csv` or `.parquet` file, with the row labels."""
        self._forecast(new, **options).write(path)

    def score(self, new: Data, *, weights: PerRow = None, unseen: str = "error") -> NamedValues:
        """As `LinearModel.score`: `rmse mae r_squared nobs`."""
        return holdout.score(self._data, open_source(new), weights, unseen)

    def augment(self, new: Data, *, unseen: str = "error") -> Any:
        """`new` with `fitted`, and with `residual` if it has the response."""
        return holdout.augmented(self._fit, open_source(new), unseen)

    def model_matrix(self, new: Data = None) -> Table:
        """As `LinearModel.model_matrix`. The columns are not scaled."""
        return holdout.model_matrix(self._data, None if new is None else open_source(new))

    def cross_validate(
        self, folds: int | None = None, seed: int = 0, *, groups: PerRow = None, time: PerRow = None
    ) -> CrossValidation:
        """As `LinearModel.cross_validate`, by default with 10 folds.

        A chosen penalty is chosen again without each fold, by cross-validation among the others.
        """
        penalty, like, rule = self._penalty, self._fit, self._penalty.rule

        def refit(training: Triangle, inner: Folds) -> Penalized:
            own = penalty.tuned(training, inner, self.formula.intercept) if rule else penalty
            return Penalized(like, training, own.method, own.value)

        plan = FoldPlan(folds, seed, groups, time)
        if plan.is_random and penalty.curve and not penalty.curve.has_random_folds:
            raise LeastwiseError(
                f"This fit used {penalty.curve.description}, and random folds would flatter it. "
                "Give groups= or time= again."
            )
        deal = plan.deal(self._unpenalized, USUAL_FOLDS, least=2 if rule else 1)
        repeated = rule and f"the choice of the penalty by {RULES[rule]}"
        return validated(deal, refit, repeated, self.formula.terms * (penalty.method == "lasso"))

    def plot_path(self, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """Each slope, for a standard deviation of its column, against the penalty."""
        from leastwise.plots.penalties import plot_path

        names, title = self._fit.design.column_names[1:], self._fit.call.capitalize()
        return plot_path(*self._path, names, self.penalty, title, ax, style)

    def plot_error(self, *, ax: AxesArgument = None, **style: Any) -> Figure:
        """The cross-validated error against the penalty, with both choices marked."""
        from leastwise.plots.penalties import plot_error

        return plot_error(self._penalty.required_curve(), ax, style)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its rows. `load` opens it."""
        text, source = self._as_json(), self._data.source
        with replacing(path, "model", source.stamps.paths if source else ()) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def summary(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, as are `tidy` and `confint`. Print the model, or see `coef` and `path`."""
        raise self._fit.refusal("A summary with tests or intervals")

    tidy = confint = summary

    def __getstate__(self) -> Any:
        from leastwise.saving.pickling import packed

        return packed(self._unpenalized, History(penalty=self._penalty))

    def __setstate__(self, state: Any) -> None:
        from leastwise.saving.pickling import unpacked

        data, history = unpacked(state)
        assert history.penalty
        PenalizedModel.__init__(self, cast(FittedData[LeastSquares], data), history.penalty)

    @cached_property
    def _path(self) -> tuple[Vector, Matrix]:
        shrinkage, curve = self._fit.shrinkage, self._penalty.curve
        penalties = curve.penalties if curve else shrinkage.penalties()
        return penalties, shrinkage.standardized(penalties)

    def _as_json(self) -> str:
        from leastwise.saving.facts import saved_facts
        from leastwise.saving.save import as_json, require_no_rows

        recipe = self._fit.design.recipe
        require_no_rows([*recipe.variables, recipe.subset], "a saved model holds no rows")
        noted = replace(self._fit.observations, extents=self._data.extents())
        return as_json(
            self._unpenalized.fit, History(penalty=self._penalty), noted, saved_facts(self._data)
        )

    def _forecast(
        self, new: Data, back_transform: str | None = None, unseen: str = "error", **others: Any
    ) -> Forecast:
        usual = ("None", "False", "none", "response")
        if asked := [name for name, value in others.items() if str(value) not in usual]:
            raise self._fit.refusal(asked[0])
        predictions = Predictions(Covariance.classical(self._fit), unseen=unseen)
        source = None if new is None else open_source(new)
        return Forecast(predictions, self._data, source, None, back_transform)
