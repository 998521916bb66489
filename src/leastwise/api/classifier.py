"""Logistic regression on a formula, as a scikit-learn classifier."""

import contextlib
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from leastwise.api.formula_estimator import FormulaEstimator, values_in, with_column
from leastwise.api.linear_model import LinearModel
from leastwise.data.opening import Data
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.glm.estimator import GeneralizedLinear
from leastwise.estimators.glm.separation import CompleteSeparationError
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, LeastwiseWarning, listing, plural, warn


class Classifier(ClassifierMixin, FormulaEstimator):  # type: ignore[misc]
    """Logistic regression on a formula, as a scikit-learn classifier of two classes.

    It is `glm` with `family="binomial"`, and so has no ridge penalty, which scikit-learn's
    `LogisticRegression` has by default. It needs the extra `sklearn`.

    Args:
        formula: A formula in the columns of a frame, or in `x0`, `x1`, ... for an array. It needs
            no response. If it has one, that is the name of the column of classes.
        link: A link of the binomial family, as for `glm`.
        firth: Whether to use Firth's penalty. Separated classes have no finite estimates without
            it, so `"auto"` uses it if they are separated, and warns. It needs the logit link and no
            absorbed effects. Otherwise, and with `False`, separation is treated as by `glm`.
        contrasts: The coding of factors, as for `lm`.
        unseen: What a level that the fit did not see gives in `predict_proba` and
            `decision_function`: `"error"` or `"nan"`.

    Attributes:
        classes_: The two classes, sorted. The model is of the chance of the second.
        firth_: Whether Firth's penalty was used.
        model_: The fitted model. Like a saved model, it has no rows of data.
        coef_: The coefficients as `Regressor` has them, in an array of one row.
        intercept_: The model's intercept, or 0 if it has none, in an array of one value.
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        link: str = "logit",
        firth: bool | str = "auto",
        contrasts: Contrasts = None,
        unseen: str = "error",
    ) -> None:
        self.formula = formula
        self.link = link
        self.firth = firth
        self.contrasts = contrasts
        self.unseen = unseen

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:  # noqa: N803
        """Fit the model and return `self`. Without `y`, the classes must be a column of `X`."""
        if self.firth not in (True, False, "auto"):
            raise LeastwiseError(f'firth must be True, False or "auto", and not {self.firth!r}.')
        features, y_name = self._source(X, is_fitting=True), getattr(y, "name", None)
        if y is not None:
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        formula, column = self._formula_for(features, y, y_name)
        if not isinstance(formula.response, Name):
            raise LeastwiseError(
                f"The response of a classifier must be a column, and {formula.response} is not. "
                "Compute it first, and give it as y."
            )
        classes, events = _classes_and_events(values_in(features, column) if y is None else y)
        _require_both_classes(classes, events, sample_weight)
        model = self._binomial(formula, with_column(features, column, events), sample_weight)
        self._keep(model, features)
        self.classes_ = classes
        self.firth_ = model._fit.estimator == GeneralizedLinear("binomial", "logit", firth=True)
        self.intercept_ = np.array([self._intercept])
        return self

    @property
    def coef_(self) -> Matrix:
        return self._coefficients()[None]

    def decision_function(self, X: Data) -> Vector:  # noqa: N803
        """Return the log odds of the second class, which are positive where it is predicted.

        With the logit link, they are the linear predictor.
        """
        linear = np.asarray(self._predicted(X, type="link"))
        if self.model_._fit.link.name == "logit":
            return linear
        chances = self._chances(linear)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(chances) - np.log1p(-chances))

    def predict_proba(self, X: Data) -> Matrix:  # noqa: N803
        """Return the chance of each class in each row, with NaN where a predictor is missing."""
        chances = self._chances(np.asarray(self._predicted(X, type="link")))
        return np.column_stack([1 - chances, chances])

    def predict(self, X: Data) -> NDArray[Any]:  # noqa: N803
        """Return the more likely class of each row.

        A class cannot be NaN. So a row for which `predict_proba` gives NaN gets the class that was
        more common in the fit, with a warning.
        """
        log_odds = self.decision_function(X)
        if (is_unknown := np.isnan(log_odds)).any():
            _, share, _ = self.model_._fit.response_moments
            log_odds = np.where(is_unknown, share - 0.5, log_odds)
            warn(
                f"The model cannot predict {plural(int(is_unknown.sum()), 'row')}, as when a "
                "predictor is missing. They get the more common class, and NaN from predict_proba."
            )
        return np.asarray(self.classes_[(log_odds > 0).astype(np.intp)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _chances(self, linear: Vector) -> Vector:
        """Return the means, which the log and identity links may put outside [0, 1] in new rows."""
        return np.clip(self.model_._fit.link.mean(linear), 0, 1)

    def _binomial(self, formula: Formula, source: Source, sample_weight: Any) -> LinearModel:
        """Return the model by maximum likelihood or by Firth's method, as `firth` decides."""

        def fitted(firth: bool) -> LinearModel:
            estimator = GeneralizedLinear("binomial", self.link, firth)
            return self._fitted(estimator, formula, source, sample_weight)

        if self.firth != "auto":
            return fitted(bool(self.firth))
        if self.link != "logit" or formula.absorbed:
            return fitted(False)
        with warnings.catch_warnings(), contextlib.suppress(CompleteSeparationError):
            warnings.filterwarnings("ignore", "There is separation", LeastwiseWarning)
            model = fitted(False)
            if not model._fit.infinite_columns:
                return model
        warn(
            "The classes are separated: some rows can be predicted without fail, so maximum "
            "likelihood has no finite estimates. Firth's penalized fit is used instead. Give "
            "firth=True to use it always, or firth=False to learn which predictors separate them."
        )
        return fitted(True)


def _classes_and_events(labels: NDArray[Any]) -> tuple[NDArray[Any], Vector]:
    """Return the two classes, and for each row 1 for the second, 0 for the first, or else NaN."""
    is_known = labels == labels  # Only NaN differs from itself, and `isnan` takes no text.
    known = labels[is_known]
    if known.dtype == object and all(isinstance(label, bool) for label in known):
        known = known.astype(bool)
    check_classification_targets(known)
    classes, codes = np.unique(known, return_inverse=True)
    if len(classes) > 2:
        names = listing(map(repr, classes.tolist()), most=4)
        raise LeastwiseError(
            f"Only binary classification is supported. y has {len(classes):,} classes, {names}. "
            "For more than two, wrap it in scikit-learn's OneVsRestClassifier."
        )
    events = np.full(len(labels), np.nan)
    events[is_known] = codes
    return classes, events


def _require_both_classes(classes: NDArray[Any], events: Vector, sample_weight: Any) -> None:
    if len(classes) < 2:
        raise LeastwiseError("A classifier needs two classes, and y has only one class.")
    if (weights := np.asarray(sample_weight)).shape != events.shape:
        return  # There are no weights, or the fit will refuse them.
    for event, label in enumerate(classes.tolist()):
        if not weights[events == event].any():
            raise LeastwiseError(f"Every row of the class {label!r} has a weight of zero.")
