"""A model's predictions, and how well it predicts."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data, open_source
from leastwise.diagnostics.cross_validation import CrossValidation
from leastwise.effects import holdout
from leastwise.effects.forecast import Forecast
from leastwise.effects.prediction import Predictions
from leastwise.effects.terms import TermParts
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.folds import FoldPlan
from leastwise.selection.validation import cross_validate
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice

if TYPE_CHECKING:
    pass


from leastwise.api.model.base import ModelBase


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
            type: `"link"` gives the linear predictor in place of the mean response. `"terms"` gives
                a table of each term's part in that, measured from its mean in the fit.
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

    def cross_validate(
        self, folds: int | None = None, seed: int = 0, *, groups: PerRow = None, time: PerRow = None
    ) -> CrossValidation:
        """The error of predicting rows left out. A search for the terms is repeated in each fold.

        Args:
            folds: How many. By default each row or group is left out by itself, but more than 100
                groups make 10 folds, as do more than 100 rows of a model that was chosen by a
                search or is not fitted by least squares. In time order there are 5.
            seed: For dealing the rows or groups at random.
            groups: A column, an expression or an array. The rows of a group stay in one fold.
            time: The same, or `True` for the order of the rows. Each fold is then a period, and
                is predicted from the earlier ones alone.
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
    ) -> Forecast:
        require_choice("type", type, ["response", "link", "terms"])
        terms = TermParts(self._data) if type == "terms" else None
        vcov = self._vcov_for(interval, vcov)
        options = interval, level, se, simultaneous, terms, unseen, type == "link"
        predictions = Predictions(self._covariance(vcov), *options)
        source = None if new is None else open_source(new)
        return Forecast(predictions, self._data, source, weights, back_transform)
