"""A formula as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from leastwise.api.formula_estimator import FormulaEstimator, with_column
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.design.inverse import inverse_of
from leastwise.effects.forecast import require_invertible_response
from leastwise.estimators.glm.families import FAMILIES
from leastwise.estimators.registry import estimator_named
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError


class Regressor(RegressorMixin, FormulaEstimator):  # type: ignore[misc]
    """A formula as a scikit-learn estimator, for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    It needs the extra `sklearn`.

    Args:
        formula: A formula in the columns of a frame, or in `x0`, `x1`, ... for an array. It needs
            no response. If it has one, `y` is that column before any transformation, so
            `"log(price) ~ ."` takes prices and predicts prices.
        method: `"lm"`, `"lasso"`, `"ridge"`, or for a robust fit `"mm"` or `"huber"`. The
            default is `"lm"`, or `"glm"` if there is a `family`.
        penalty: The penalty of the lasso or ridge, as for `lasso`.
        family: The family of a generalized linear model, as for `glm`. Predictions are then means.
        link: The link of that model, as for `glm`.
        contrasts: The coding of factors, as for `lm`.
        unseen: What a level that the fit did not see gives in `predict`: `"error"` or `"nan"`.

    Attributes:
        model_: The fitted model. Like a saved model, it has no rows of data.
        coef_: A coefficient for each column of X, in order, and 0 for a column that has none. If a
            column has several coefficients, as a factor may, or shares one with another column,
            there is no `coef_`. Read `model_.coef` instead.
        intercept_: The model's intercept, or 0 if it has none.
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        method: str | None = None,
        penalty: float | str | None = None,
        family: str | None = None,
        link: str | None = None,
        contrasts: Contrasts = None,
        unseen: str = "error",
    ) -> None:
        self.formula = formula
        self.method = method
        self.penalty = penalty
        self.family = family
        self.link = link
        self.contrasts = contrasts
        self.unseen = unseen

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:  # noqa: N803
        """Fit the model and return `self`. Without `y`, the response must be a column of `X`."""
        options = {"penalty": self.penalty, "family": self.family, "link": self.link}
        estimator = estimator_named("method", self.method, **options)
        features, y_name = self._source(X, is_fitting=True), getattr(y, "name", None)
        if y is not None:
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            y = column_or_1d(y, warn=True)
        formula, column = self._formula_for(features, y, y_name)
        if self.family and not isinstance(formula.response, Name):
            raise LeastwiseError(
                f"With a family, the response must be a column, and {formula.response} is not. "
                "Use link= to transform its mean."
            )
        source = features if y is None else with_column(features, column, y)
        model = self._fitted(estimator, formula, source, sample_weight)
        if not isinstance(formula.response, Name):
            if not (inverse := inverse_of(model._fit.design.recipe)):
                raise LeastwiseError(
                    f"Predictions must be in the units of y, and {formula.response} cannot be "
                    "undone. Compute it first, and give it as y."
                )
            require_invertible_response(model._data, inverse)
        self._keep(model, features)
        self.intercept_ = self._intercept
        return self

    @property
    def coef_(self) -> Vector:
        return self._coefficients()

    def predict(self, X: Data) -> Vector:  # noqa: N803
        """Predict each row of `X` in the units of `y`, with NaN where a predictor is missing.

        If the formula transforms the response, the prediction is transformed back, and so estimates
        the median of `y`.
        """
        check_is_fitted(self)
        if isinstance(self.model_.formula.response, Name):
            return np.asarray(self._predicted(X))
        return np.asarray(self._predicted(X, back_transform="median")["fit"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        family = FAMILIES.get(str(self.family).lower())
        tags.target_tags.positive_only = family is not None and family.lowest == 0
        return tags
