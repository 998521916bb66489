"""`lm`, which fits a formula by least squares."""

from typing import cast, overload

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.many_models import Models
from leastwise.api.model.base import Names
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.ols.estimator import OLS
from leastwise.fitting.arguments import PerRow
from leastwise.formula.formula import Formula


@overload
def lm(
    formula: str | Formula,
    data: Data = None,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    unit: PerRow = None,
    time: PerRow = None,
    by: None = None,
) -> LinearModel: ...  # a formula with cbind() gives Models, which no annotation can show


@overload
def lm(
    formula: str | Formula,
    data: Data = None,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    unit: PerRow = None,
    time: PerRow = None,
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
    unit: PerRow = None,
    time: PerRow = None,
    by: Names | None = None,
) -> LinearModel | Models:
    """Fit a linear model by least squares, as R's `lm` does.

    Args:
        formula: An R formula, such as `"log(price) ~ carat * cut"`. Effects after a bar are
            absorbed: `"y ~ x | firm + year"`. A last part such as `| x ~ z` makes z an instrument
            for x, as `ivreg` explains.
        data: A pandas, Polars or Dask frame, an Arrow table or stream, a LazyFrame, a dict of
            columns, or a path, folder or glob. Rows with a missing value are dropped.
        weights: An expression such as `"1 / wt^2"`, or an array, in proportion to the inverse of
            each row's variance.
        subset: A condition such as `"cyl != 6"`, an array of truth values, row labels, or row
            numbers from 1 (negative to leave rows out). A row listed twice is used twice.
        contrasts: A dict that gives, for any factor, its coding: `"treatment"`, `"sum"`,
            `"helmert"`, `"poly"`, or a matrix with a row for each level and one column fewer. To
            name the matrix's columns, give it as a dict of columns.
        vcov: The standard errors that every method gives unless told otherwise: `"HC0"` to
            `"HC4"`, a `Cluster`, `NeweyWest`, `DriscollKraay`, `Survey` or `Bootstrap`.
        unit: In a panel, the column that says whose measurement a row is, such as the firm.
        time: The column, expression or array that says when a row was measured. With `unit`, it
            gives `lag`, `lead` and `diff` their meaning, and orders the rows for `NeweyWest`.
        by: A column or an expression, or a list of them, to fit each group of rows by itself.

    Returns:
        A `LinearModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    options |= {"unit": unit, "time": time}
    return cast(LinearModel | Models, fit_formula(OLS, formula, data, **options, vcov=vcov, by=by))
