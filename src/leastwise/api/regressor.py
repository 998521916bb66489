"""A formula as a scikit-learn estimator. Nothing else imports scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np

from leastwise.api.fitting_call import fit_formula
from leastwise.api.loading import as_if_saved
from leastwise.data.opening import Data, open_source
from leastwise.data.sources.columns import numbers_in
from leastwise.data.sources.convert import library_of
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.inverse import inverse_of
from leastwise.effects.forecast import require_invertible_response
from leastwise.estimators.registry import estimator_named
from leastwise.fitting.arguments import per_row
from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Formula, parse_formula
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise LeastwiseError(
        "lw.Regressor needs scikit-learn. Run: pip install 'leastwise[sklearn]'"
    ) from error


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A formula as a scikit-learn estimator, for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    It needs the extra `sklearn`.

    Args:
        formula: A formula in the columns of a frame, or in `x0`, `x1`, ... for an array. It needs
            no response. If it has one, `y` is that column before any transformation, so
            `"log(price) ~ ."` takes prices and predicts prices.
        method: `"lm"`, `"lasso"`, `"ridge"`, or for a robust fit `"mm"` or `"huber"`.
        penalty: The penalty of the lasso or ridge, as for `lasso`.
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
        method: str = "lm",
        penalty: float | str | None = None,
        contrasts: Contrasts = None,
        unseen: str = "error",
    ) -> None:
        self.formula = formula
        self.method = method
        self.penalty = penalty
        self.contrasts = contrasts
        self.unseen = unseen

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:  # noqa: N803
        """Fit the model and return `self`. Without `y`, the response must be a column of `X`."""
        estimator = estimator_named("method", self.method, penalty=self.penalty)
        features = self._source(X, is_fitting=True)
        formula, source = _with_response(self.formula, features, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        model = fit_formula(estimator, formula, source, weights=weights, contrasts=self.contrasts)
        if not (inverse := inverse_of(model._fit.design.recipe)):
            raise LeastwiseError(
                f"Predictions must be in the units of y, and {formula.response} cannot be undone. "
                "Compute it first, and give it as y."
            )
        require_invertible_response(model._data, inverse)
        self.model_ = as_if_saved(model)
        self.intercept_ = model.coef[0] if "(Intercept)" in model.coef else 0.0
        self._by_feature = _coefficients_by_feature(model._fit, features.names)
        return self

    @property
    def coef_(self) -> Vector:
        if self._by_feature is None:
            raise AttributeError(
                "The model has no one coefficient for each column of X. Read model_.coef."
            )
        return self._by_feature

    def predict(self, X: Data) -> Vector:  # noqa: N803
        """Predict each row of `X` in the units of `y`, with NaN where a predictor is missing.

        If the formula transforms the response, the prediction is transformed back, and so estimates
        the median of `y`.
        """
        check_is_fitted(self)
        source = self._source(X, is_fitting=False)
        model = self.model_
        if isinstance(model.formula.response, Name):
            return np.asarray(model.predict(source, unseen=self.unseen))
        return np.asarray(model.predict(source, back_transform="median", unseen=self.unseen)["fit"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _source(self, table: Data, is_fitting: bool) -> Source:
        """Open `X` as data, and record its columns if `is_fitting`.

        Columns are matched by name if both `X` and the fit have names, and otherwise by position.
        """
        if _has_names(table) and (is_fitting or hasattr(self, "feature_names_in_")):
            source = open_source(table)
            if is_fitting:
                self.feature_names_in_ = np.array(source.names, object)
                self.n_features_in_ = len(source.names)
            return source
        checks = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
        array = validate_data(self, table, reset=is_fitting, **checks)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(array.shape[1])])
        return open_source(dict(zip(names, array.T, strict=True)))


def _has_names(table: Data) -> bool:
    """Return whether `table` has named columns, and so need not be read as a bare array."""
    if library_of(table) == "pandas":
        return all(isinstance(name, str) for name in getattr(table, "columns", [0]))
    # One kind of sparse matrix is a dict. It must go with the others, for scikit-learn to refuse.
    if hasattr(table, "toarray"):
        return False
    is_frame = library_of(table) in ("polars", "pyarrow", "dask")
    return is_frame or isinstance(table, Mapping | str | PathLike)


def _coefficients_by_feature(fit: Fit, features: Sequence[str]) -> Vector | None:
    """Return a coefficient for each feature, or None if features and coefficients do not pair up.

    scikit-learn's selectors read `coef_` by the position of each column in X, so a feature that is
    unused or aliased gets 0.
    """
    design = fit.design
    found: dict[str, float] = {}
    for term in design.terms:
        name, *others = design.recipe.columns_of(term.term.variables)
        if others or term.width > 1 or name in found:
            return None
        found[name] = fit.coefficients[term.start - design.in_model.start]
    return np.nan_to_num([found.get(name, 0.0) for name in features])


def _column_equals(source: Source, name: object, values: Any) -> bool:
    """Return whether the source has a column `name` that holds exactly these values."""
    if not (isinstance(name, str) and name in source.names):
        return False
    parts = source.map(lambda chunk: numbers_in(chunk.columns[name]), [name])
    return np.array_equal(np.concatenate(list(parts)), np.ravel(values), equal_nan=True)


def _with_response(text: str, source: Source, y: Any) -> tuple[Formula, Source]:
    """Return the parsed formula with a response, and the data with `y` as that column."""
    values = None
    if y is not None:
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    # If the response was left among the columns of X, a `.` must not make it a predictor.
    y_name = getattr(y, "name", None)
    left_in = y_name if _column_equals(source, y_name, values) else None
    formula = parse_formula(text, [name for name in source.names if name != left_in])
    response = formula.response or Name(source.unused(["y"])[0])
    names = list(response.names())
    if len(names) != 1:
        raise LeastwiseError(f"The response must be made from one column, and {response} is not.")
    if y is not None:
        if names[0] in source.names and not _column_equals(source, names[0], values):
            raise LeastwiseError(
                f"The formula calls the response {names[0]}, but X has another column of that "
                "name. Rename it, or leave the response out of the formula."
            )
        _, source = per_row("y", column_or_1d(values, warn=True), source, ())
        source = source.replaced(attached={names[0]: source.attached["(y)"]})
    elif not source.has(names[0]):
        raise LeastwiseError(
            "Regressor requires y to be passed, but the target y is None. "
            "Or name a column of X before the ~."
        )
    return replace(formula, response=response, typed=None), source
