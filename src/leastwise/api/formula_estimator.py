"""What `Regressor` and `Classifier` share. Only these three files import scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.loading import as_if_saved
from leastwise.data.opening import Data, open_source
from leastwise.data.sources.columns import Column, Factor, Logical, numbers_in
from leastwise.data.sources.convert import library_of
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.fitting.arguments import per_row
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Formula, parse_formula
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError


class FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of both classes. It turns X and y into a formula's data, and keeps the model."""

    formula: str
    contrasts: Contrasts
    unseen: str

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

    def _formula_for(self, features: Source, y: Any, y_name: object) -> tuple[Formula, str]:
        """Return the parsed formula with a response, and the column that the response is made from.

        `y` is an array or None, and `y_name` is the name that it had as a series.
        """
        # If the response was left among the columns of X, a `.` must not make it a predictor.
        left_in = y_name if _column_equals(features, y_name, y) else None
        formula = parse_formula(self.formula, [x for x in features.names if x != left_in])
        response = formula.response or Name(features.unused(["y"])[0])
        names = list(response.names())
        if len(names) != 1:
            raise LeastwiseError(
                f"The response must be made from one column, and {response} is not."
            )
        if y is None and not features.has(names[0]):
            raise LeastwiseError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Or name a column of X before the ~."
            )
        if y is not None and names[0] in features.names:
            _require_same_column(features, names[0], y)
        return replace(formula, response=response, typed=None), names[0]

    def _fitted(
        self, estimator: Estimator, formula: Formula, source: Source, sample_weight: Any
    ) -> LinearModel:
        """Return the model of the formula, which still has its rows."""
        weights = None if sample_weight is None else np.asarray(sample_weight)
        model: LinearModel = fit_formula(
            estimator, formula, source, weights=weights, contrasts=self.contrasts
        )
        return model

    def _keep(self, model: LinearModel, features: Source) -> None:
        """Keep the model without its rows, and its coefficients as scikit-learn expects them."""
        self.model_ = as_if_saved(model)
        self._intercept = model.coef[0] if "(Intercept)" in model.coef else 0.0
        self._by_feature = _coefficients_by_feature(model._fit, features.names)

    def _coefficients(self) -> Vector:
        """Return a coefficient for each column of X, or raise `AttributeError` for want of one."""
        check_is_fitted(self)
        if self._by_feature is None:
            raise AttributeError(
                "The model has no one coefficient for each column of X. Read model_.coef."
            )
        return self._by_feature

    def _predicted(self, table: Data, **options: Any) -> Any:
        """Return what the model's `predict` gives for `X`, with these options."""
        check_is_fitted(self)
        source = self._source(table, is_fitting=False)
        return self.model_.predict(source, unseen=self.unseen, **options)


def with_column(source: Source, name: str, y: Vector) -> Source:
    """Return the data with `y` as the column `name`, in place of any column of that name."""
    _, source = per_row("y", y, source, ())
    return source.replaced(attached={name: source.attached["(y)"]})


def values_in(source: Source, name: str) -> NDArray[Any]:
    """Return a whole column as numbers, truth values or text. A missing value is NaN."""
    return np.concatenate(list(source.map(lambda chunk: _values(chunk.columns[name]), [name])))


def _values(column: Column) -> NDArray[Any]:
    if isinstance(column, Factor):
        return np.array([*column.levels, np.nan], object)[column.codes]
    if isinstance(column, Logical):
        return np.array([False, True, np.nan], object)[
            np.nan_to_num(column.values, nan=2).astype(np.intp)
        ]
    return numbers_in(column)


def _column_equals(source: Source, name: object, y: Any) -> bool:
    """Return whether the source has a column `name` that holds exactly the values `y`."""
    if y is None or not (isinstance(name, str) and name in source.names):
        return False
    values = values_in(source, name)
    # The levels of a factor are text, even if they were made from numbers.
    return np.array_equal(values, y) or np.array_equal(values, y.astype(str))


def _require_same_column(source: Source, name: str, y: Any) -> None:
    if not _column_equals(source, name, y):
        raise LeastwiseError(
            f"The formula calls the response {name}, but X has another column of that name. "
            "Rename it, or leave the response out of the formula."
        )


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
    values = np.array([found.get(name, 0.0) for name in features])
    return np.where(np.isnan(values), 0.0, values)
