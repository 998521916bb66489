"""A model's predictions, and how well it predicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from leastwise.api.model.base import ModelBase
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.diagnostics.cross_validation import CrossValidation
from leastwise.effects import holdout
from leastwise.effects.calibration import calibration_table
from leastwise.effects.calibration_curve import CalibrationCurve, require_band
from leastwise.effects.forecast import PredictionRequest
from leastwise.effects.new_rows import open_new
from leastwise.effects.prediction import Predictions, require_classical
from leastwise.effects.single_row import PlainEquation
from leastwise.effects.terms import TermParts
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.folds import FoldPlan
from leastwise.fitting.padding import padded_if
from leastwise.selection.validation import cross_validate
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice


class PredictionMethods(ModelBase):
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
        random: bool = True,
        pad: bool = False,
    ) -> Any:
        """Predict every row of `new`, with NaN where a predictor is missing.

        It warns once if rows lie outside the data by more than half a predictor's range.

        Args:
            new: Any kind of data that `lm` takes. By default, the rows that were fitted.
            interval: `"confidence"` for the mean response, or `"prediction"` for one new response.
            level: The confidence level of the interval.
            vcov: The kind of standard error behind a confidence interval.
            weights: The new rows' weights, for a prediction interval from a weighted fit. By
                default they come from the fit's own expression, if `new` has its columns.
            back_transform: For a response such as `log(y)`, predict `y` itself: its `"median"`, or
                its `"mean"` by Duan's smearing estimate.
            se: Add `se_fit`, the standard error of each fitted mean.
            simultaneous: Widen the confidence band to hold everywhere at once (Working–Hotelling).
            type: `"link"` gives the linear predictor in place of the mean response. `"terms"` gives
                a table of each term's contribution, measured from its mean in the fit.
            unseen: `"nan"` predicts NaN for a level that the fit did not see, in place of an error.
            random: For a mixed model, `False` predicts for the population, without any level's own
                effects. A level that the fit did not see always gets that prediction.
            pad: Without `new`, gives NaN for each row that the fit left out, so that the result
                lines up with the data.

        Returns:
            An array or, if more is asked for, a `Table` of `fit` with any `lwr`, `upr`, `se_fit`.
        """
        options = interval, level, vcov, weights, back_transform, se, simultaneous, type, unseen
        if isinstance(new, dict) and _asks_only_for_the_mean(*options) and random is True:
            equation = self._data.fact(PlainEquation, lambda: PlainEquation.of(self._data))
            if equation and (value := equation.at(new)) is not None:
                return value
        return self._forecast(new, *options, random).result(pad)

    def calibrate(
        self,
        y: float | Iterable[float],
        interval: str = "prediction",
        level: float = 0.95,
        *,
        at: Mapping[str, Any] | None = None,
        weights: float | None = None,
        vcov: Vcov = None,
    ) -> Table:
        """Read an unknown off the fitted curve: return the x at which the fit is `y`.

        The table has a row for each `y`, with `estimate`, its `std_error` by the delta method, and
        `conf_low` and `conf_high`, between which the band holds `y`.

        Args:
            y: One or several readings, on the scale of the formula's response.
            interval: `"prediction"` if `y` is one new reading with an error of its own, or
                `"confidence"` if it is a mean, such as the chance 0.5 that defines an ED50.
            level: The confidence level of the interval.
            at: A value for each predictor but the one to solve for.
            weights: The weight of the reading, such as 3 for the mean of three. By default it is
                1 or, for a weighted fit, comes from the fit's own expression.
            vcov: The kind of standard error behind a confidence band.
        """
        require_band(self._fit, interval)
        covariance = self._covariance(self._vcov_for_interval(interval, vcov))
        if interval == "prediction":
            require_classical(covariance)
        curve = CalibrationCurve(self._data, covariance, at, interval, weights)
        return calibration_table(curve, y, level)

    def write_predictions(self, new: Data, path: str | PathLike[str], **options: Any) -> None:
        """Write `predict(new, **options)` to a `.csv` or `.parquet` file, with the row labels.

        The rows are streamed, so they need not fit in memory.
        """
        self._forecast(new, **options).write(path)

    def score(self, new: Data, *, weights: PerRow = None, unseen: str = "error") -> NamedValues:
        """Return how well the model predicts `new`, as `rmse`, `mae`, `r_squared` and `nobs`.

        A generalized linear model also gets the mean `deviance`, and a binomial one `log_loss`,
        `brier` and `auc`.

        The errors are on the scale of the formula's response, and R² is measured about the mean
        response of `new`. Rows without a response or a prediction are left out. `weights` are those
        of the new rows, and `unseen` is as for `predict`.
        """
        return holdout.score(self._data, open_new(new, self._fit.design.formula), weights, unseen)

    def model_matrix(self, new: Data = None, *, pad: bool = False) -> Table:
        """Return the model matrix X for the complete rows of `new`, or else for the rows fitted.

        New rows are coded with the factor levels and spline knots of the fit. To line up with the
        data, give `pad=True`. A row that was left out then gets NaN.
        """
        source = None if new is None else open_new(new, self._fit.design.formula)
        table = holdout.model_matrix(self._data, source)
        return padded_if(pad, table, self._data.source if source is None else source)

    def cross_validate(
        self, folds: int | None = None, seed: int = 0, *, groups: PerRow = None, time: PerRow = None
    ) -> CrossValidation:
        """Estimate the error of predicting new rows, by leaving out each fold of rows in turn.

        If a search chose the model's terms, the search is repeated without each fold.

        Args:
            folds: The number of folds. By default each row or group is left out by itself. But more
                than 100 groups make 10 folds, as do more than 100 rows of a model that was chosen
                by a search or is not fitted by least squares. With `time`, the default is 5.
            seed: The seed for assigning rows or groups to folds at random.
            groups: A column, an expression or an array. The rows of a group stay in one fold.
            time: A column, an expression or an array, or `True` for the order of the rows. Each
                fold is then a period, and is predicted from the earlier ones alone.
        """
        plan = FoldPlan(folds, seed, groups, time)
        return cross_validate(self._data, self._history, plan)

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
        random: bool = True,
    ) -> PredictionRequest:
        """Check the options of `predict`, and return a forecast to compute or to write out."""
        require_choice("type", type, ["response", "link", "terms"])
        terms = TermParts(self._data) if type == "terms" else None
        vcov = self._vcov_for_interval(interval, vcov)
        on_link_scale = type == "link"
        predictions = Predictions(
            self._covariance(vcov),
            interval,
            level,
            se,
            simultaneous,
            terms,
            unseen,
            on_link_scale,
            random,
        )
        source = None if new is None else open_new(new, self._fit.design.formula)
        return PredictionRequest(predictions, self._data, source, weights, back_transform)


def _asks_only_for_the_mean(*options: object) -> bool:
    """Return whether the options of `predict`, from `interval` to `unseen`, are the defaults."""
    defaults = None, 0.95, None, None, None, False, False, "response", "error"
    return all(type(x) is type(y) and x == y for x, y in zip(options, defaults, strict=True))
