"""The functions that make models: by fitting them, or from a file."""

from functools import partial
from os import PathLike
from typing import cast, overload

from leastwise.api.groups.fits import Fits
from leastwise.api.lasso import PenalizedModel
from leastwise.api.linear_model import LinearModel, Names
from leastwise.api.many_models import Models
from leastwise.covariance.kinds import OwnCovariance, Vcov, kind_of
from leastwise.data.opening import Data, open_source
from leastwise.design.contrasts import Contrasts
from leastwise.design.grouping import columns_for_dot, ways_of
from leastwise.estimators.dispatch import least_squares
from leastwise.estimators.gls.estimator import autoregressive_fit
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.estimators.reestimated import reestimated
from leastwise.estimators.robust.estimator import METHODS, robust_fit
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.responses import has_several_responses, recipes_of
from leastwise.formula.formula import Formula, parse_formula
from leastwise.inference.summary_notes import lookalike_levels
from leastwise.selection.history import History
from leastwise.support.errors import LeastwiseError, require_choice, warn


@overload
def lm(
    formula: str | Formula,
    data: Data = None,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: None = None,
) -> LinearModel: ...  # or Models, for a cbind() that no type can show


@overload
def lm(
    formula: str | Formula,
    data: Data = None,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: Names,
) -> Models: ...


def lm(
    formula: str | Formula,
    data: Data = None,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: Names | None = None,
) -> LinearModel | Models:
    """Fit a linear model by least squares, as R's `lm` does.

    Args:
        formula: An R formula, such as `"log(price) ~ carat * cut"`. Effects after a bar are
            absorbed: `"y ~ x | firm + year"`.
        data: A pandas, Polars or Dask frame, an Arrow table or stream, a LazyFrame, a dict of
            columns, or a path, folder or glob. Rows with a missing value are dropped.
        weights: An expression such as `"1 / wt^2"`, or an array, in proportion to the inverse of
            each row's variance.
        subset: A condition such as `"cyl != 6"`, an array of truth values, row labels, or row
            numbers from 1 (negative to leave rows out). A row listed twice is used twice.
        contrasts: For any factor, `"treatment"`, `"sum"`, `"helmert"`, `"poly"`, or a matrix with
            a row for each level and one column fewer. A dict of columns names them.
        vcov: The standard errors that every method gives unless told otherwise: `"HC0"` to
            `"HC4"`, a `Cluster`, a `NeweyWest` or a `Bootstrap`.
        by: A column or an expression, or a list of them, to fit each group of rows by itself.

    Returns:
        The model or, with `by` or with `cbind(y1, y2)` as the response, the `Models`.
    """
    kind = kind_of(vcov)
    source = open_source(data, keep=True)
    ways = ways_of(by, source)
    source = source.chosen_by([name for way in ways for name in way.names()]) if ways else source
    parsed = parse_formula(formula, columns_for_dot(formula, ways, source))
    if ways or has_several_responses(parsed):
        recipes, source = recipes_of(parsed, source, weights, subset)
        return Models(Fits(parsed, recipes, source, ways, contrasts, kind))
    fitted = least_squares(*make_recipe(parsed, source, weights, subset), contrasts)
    for note in lookalike_levels(fitted.fit.design):
        warn(note)
    return LinearModel(fitted, History(vcov=OwnCovariance.of(fitted, kind)))


def rlm(
    formula: str | Formula,
    data: Data = None,
    *,
    method: str = "mm",
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
) -> LinearModel:
    """Fit a linear model that a few wild rows cannot sway. The arguments are those of `lm`.

    `method="mm"`, as in R's `lmrob`, withstands a group of bad rows even far out in the
    predictors. `"huber"`, as in `MASS::rlm`, is quicker, and withstands only wild responses.
    """
    require_choice("method", method := str(method).lower(), METHODS)
    start = _start(formula, data, weights, subset, contrasts)
    return LinearModel(reestimated(start, partial(robust_fit, method=method)))


def gls(
    formula: str | Formula,
    data: Data = None,
    *,
    correlation: str = "ar1",
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
) -> LinearModel:
    """Fit a linear model whose errors follow an AR(1) process over the rows used, in their order.

    It uses REML, as nlme's `gls` does with `corAR1()`. The other arguments are those of `lm`.
    """
    require_choice("correlation", str(correlation).lower(), ["ar1"])
    start = _start(formula, data, weights, subset, contrasts)
    return LinearModel(reestimated(start, autoregressive_fit))


def _start(
    formula: str | Formula, data: Data, weights: PerRow, subset: PerRow, contrasts: Contrasts
) -> FittedData[LeastSquares]:
    model = lm(formula, data, weights=weights, subset=subset, contrasts=contrasts)
    if isinstance(model, Models):
        raise LeastwiseError("Only lm takes several responses. Fit one at a time.")
    return model._least_squares("")


def load(path: str | PathLike[str]) -> LinearModel | PenalizedModel:
    """Open a model written by `save`. Nothing in the file is ever executed."""
    from leastwise.saving.load import load

    return _restored(*load(path))


def without_rows(model: LinearModel | PenalizedModel) -> LinearModel | PenalizedModel:
    """As if it had been saved and loaded."""
    from leastwise.saving.load import from_json

    return _restored(*from_json(model._as_json()))


def _restored(data: FittedData[Fit], history: History) -> LinearModel | PenalizedModel:
    if history.penalty:
        return PenalizedModel(cast(FittedData[LeastSquares], data), history.penalty)
    return LinearModel(data, history)
