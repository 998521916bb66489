"""Every function that a formula can call, under its R name and with R's argument names."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.columns import Factor, Logical
from leastwise.design import (
    aggregates,
    calendar,
    cohorts,
    contrasts,
    conversions,
    factors,
    indicators,
    polynomials,
    splines,
    vectors,
)
from leastwise.design.operand import Operand, Value, as_stored, elementwise, is_true
from leastwise.formula.syntax import Call, Expression, Name
from leastwise.support.arrays import Mask, Vector
from leastwise.support.distributions import special


@dataclass(frozen=True)
class Function:
    """A formula function: how to evaluate it, and the traits that other code may ask about."""

    # It takes `Operand`s, under R's argument names with underscores for dots.
    apply: Callable[..., Value]
    # The inverse takes predictions of a transformed response back to the data's units.
    inverse: Callable[[Any], Any] | None = None
    # This is the default base of a logarithm, and None for any other function.
    log_base: float | None = None
    # The function learns from its first argument, and is missing exactly where that argument is.
    is_basis: bool = False
    # Its columns describe one curve together, so that no single coefficient can be interpreted.
    is_curve: bool = False
    # It treats its arguments as categories.
    makes_levels: bool = False
    # Prose may call the result by the name of the first argument: `cyl` for `factor(cyl)`.
    keeps_name: bool = False
    # Times among its arguments are put in one unit and zone, and the result is such a time too.
    keeps_time: bool = False
    # The result is a date, counted in days.
    counts_days: bool = False
    # The result is a part of a date. It is not a time, and its text is never a misread number.
    reads_calendar: bool = False
    # The function is constant between its jumps.
    is_step: bool = False
    # Arguments after the first serve only to learn a statistic, so new data need not have them.
    only_learns: bool = False
    # The statistic that it freezes is the data itself, which must not be saved to a file.
    holds_values: bool = False
    # From the arguments by name, this finds the rows where a NaN is an error and not a missing
    # value. Without it, every NaN that the function itself produces is an error.
    undefined: Callable[[Mapping[str, Operand]], Mask | None] | None = None


def log(x: Operand, base: Operand | None = None) -> Value:
    """R's `log`. Bases 2 and 10 use their own functions, which are exact at powers of the base."""
    if base is None:
        return elementwise(np.log, x)
    exact = {2.0: np.log2, 10.0: np.log10}.get(base.number())
    return elementwise(exact or (lambda values: np.log(values) / np.log(base.number())), x)


def rounded(x: Operand, digits: Operand | None = None) -> Value:
    """R's `round`, which takes the nearer of the candidates below and above.

    The distances are measured to the candidates as float64 holds them. A tie goes to the even one.
    """
    scale = 10.0 ** digits.whole_number("number of digits", -300, 300) if digits else 1.0

    def nearer(values: Vector) -> Vector:
        below = np.floor(values * scale)
        down = below / scale
        up = np.ceil(values * scale) / scale
        lean = (up - values) - (values - down)  # positive if the lower candidate is nearer
        choice = np.where((lean > 0) | ((lean == 0) & (below % 2 == 0)), down, up)
        return np.where(np.abs(below) < 1e15, choice, values)  # a float has only 15 sure digits

    return elementwise(nearer, x)


def ifelse(test: Operand, yes: Operand, no: Operand) -> Value:
    """R's `ifelse`. The result is text if either branch is text or a factor."""
    if not any(isinstance(branch.value, Factor | str) for branch in (yes, no)):
        chosen = as_stored(elementwise(_choose, test, yes, no), yes, no)
        branches = (x for x in (yes, no) if not (x.is_constant and x.missing()))
        is_logical = all(isinstance(x.value, Logical) for x in branches)
        return Logical(chosen) if is_logical and isinstance(chosen, np.ndarray) else chosen
    if_yes, if_no = yes.text(), no.text()
    levels = list(dict.fromkeys([*if_yes.levels, *if_no.levels]))
    codes = np.where(test.vector(), if_yes.codes_among(levels), if_no.codes_among(levels))
    return Factor(np.where(test.missing(), -1, codes), levels, is_text=True)


def _choose(test: Vector, yes: Any, no: Any) -> Vector:
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _undefined_in_branch_taken(arguments: Mapping[str, Operand]) -> Mask | None:
    """Return the rows where `ifelse` is undefined in its test or in the branch that it takes.

    So `ifelse(x > 0, log(x), 0)` is not an error where x is negative.
    """
    masks = (arguments[name].undefined for name in ("test", "yes", "no"))
    test, yes, no = (np.array(False) if mask is None else mask for mask in masks)
    undefined = test | (_choose(arguments["test"].numbers(), yes, no) == 1)
    return undefined if undefined.any() and undefined.ndim < 2 else None


def _undefined_as_in_x(arguments: Mapping[str, Operand]) -> Mask | None:
    """Return the rows where the argument `x` was already undefined.

    Any other NaN is a missing value, as in R: text that is not a number, or a value outside the
    breaks of `cut`.
    """
    return arguments["x"].undefined


def _rowwise_extreme(with_missing: Callable[..., Any], without: Callable[..., Any]) -> Function:
    """Return `pmin` or `pmax`, made from two NumPy functions of a pair of arrays.

    `with_missing` passes a NaN on. `without` skips it, and is used under `na.rm = TRUE`.
    """

    def extreme(x: Operand, *others: Operand, na_rm: Operand | None = None) -> Value:
        pick = without if is_true(na_rm) else with_missing
        picked = elementwise(lambda *arrays: functools.reduce(pick, arrays), x, *others)
        return as_stored(picked, x, *others)

    return Function(extreme, keeps_time=True)


def _of_numbers(function: Callable[..., Any], **traits: Any) -> Function:
    """Return the formula function that applies a NumPy function to its one argument."""
    return Function(lambda x: elementwise(function, x), **traits)


def pnorm(q: Operand, mean: Operand | None = None, sd: Operand | None = None) -> Value:
    centre, spread = mean.number() if mean else 0, sd.number() if sd else 1
    return elementwise(lambda values: special().ndtr((values - centre) / spread), q)


def _special(name: str) -> Callable[[Any], Any]:
    """Return a function of `scipy.special`, without importing SciPy until it is called."""
    return lambda values: getattr(special(), name)(values)


def _bounded(function: Callable[[Any], Any], low: float, high: float) -> Callable[[Any], Any]:
    """Return `function` with its argument clipped to the range on which it is monotone."""
    return lambda values: function(np.clip(values, low, high))


_LOG = Function(log, inverse=np.exp, log_base=np.e)
_LOGIT = _of_numbers(_special("logit"), inverse=_special("expit"))
_POLY = Function(polynomials.poly, is_basis=True, is_curve=True)
_AS_NUMERIC = Function(conversions.as_numeric, undefined=_undefined_as_in_x)
_factor_function = functools.partial(Function, makes_levels=True, keeps_name=True, is_step=True)
_calendar_function = functools.partial(Function, reads_calendar=True, is_step=True)
_RIGHT_ANGLE = np.pi / 2

FUNCTIONS: dict[str, Function] = {
    # Arithmetic
    **{name: _of_numbers(getattr(np, name)) for name in "sin cos tan sinh cosh tanh expm1".split()},
    "sign": _of_numbers(np.sign, is_step=True),
    "abs": Function(lambda x: as_stored(elementwise(np.abs, x), x)),
    "I": Function(lambda x: x.value, inverse=np.positive, keeps_name=True),
    "log": _LOG,
    "logb": _LOG,
    "log2": _of_numbers(np.log2, inverse=np.exp2, log_base=2.0),
    "log10": _of_numbers(np.log10, inverse=lambda z: 10**z, log_base=10.0),
    "log1p": _of_numbers(np.log1p, inverse=np.expm1, log_base=np.e),
    "exp": _of_numbers(np.exp, inverse=np.log),
    "sqrt": _of_numbers(np.sqrt, inverse=lambda z: np.maximum(z, 0) ** 2),
    "asin": _of_numbers(np.arcsin, inverse=_bounded(np.sin, -_RIGHT_ANGLE, _RIGHT_ANGLE)),
    "acos": _of_numbers(np.arccos, inverse=_bounded(np.cos, 0, np.pi)),
    "atan": _of_numbers(np.arctan, inverse=_bounded(np.tan, -_RIGHT_ANGLE, _RIGHT_ANGLE)),
    "asinh": _of_numbers(np.arcsinh, inverse=np.sinh),
    "atanh": _of_numbers(np.arctanh, inverse=np.tanh),
    "logit": _LOGIT,
    "qlogis": _LOGIT,
    "plogis": _of_numbers(_special("expit")),
    "qnorm": _of_numbers(_special("ndtri"), inverse=_special("ndtr")),
    "pnorm": Function(pnorm),
    "floor": _of_numbers(np.floor, keeps_time=True, is_step=True),
    "ceiling": _of_numbers(np.ceil, keeps_time=True, is_step=True),
    "trunc": _of_numbers(np.trunc, keeps_time=True, is_step=True),
    "round": Function(rounded, keeps_time=True, is_step=True),
    "pmin": _rowwise_extreme(np.minimum, np.fmin),
    "pmax": _rowwise_extreme(np.maximum, np.fmax),
    "offset": Function(lambda x: x.vector()),
    # Conditions
    "ifelse": Function(ifelse, keeps_time=True, undefined=_undefined_in_branch_taken),
    "is.na": Function(lambda x: Logical(x.missing().astype(float)), is_step=True),
    # Vectors and matrices
    "c": Function(vectors.c),
    "seq": Function(vectors.seq),
    "rep": Function(vectors.rep),
    "diff": Function(vectors.diff),
    "cbind": Function(vectors.cbind),
    # Factors
    "factor": _factor_function(factors.factor),
    "ordered": _factor_function(factors.ordered),
    "relevel": _factor_function(factors.relevel),
    "reorder": _factor_function(aggregates.reorder, only_learns=True),
    "droplevels": _factor_function(factors.droplevels),
    "C": _factor_function(contrasts.with_contrast),
    "Treatment": Function(contrasts.treatment),
    "interaction": Function(factors.interaction, makes_levels=True),
    "cut": Function(factors.cut, undefined=_undefined_as_in_x, is_step=True),
    "i": _factor_function(indicators.indicators),
    "sunab": Function(cohorts.sunab, is_step=True),
    # Conversions
    "as.factor": _factor_function(conversions.as_factor),
    "as.ordered": _factor_function(conversions.as_ordered),
    "as.character": Function(conversions.as_character, makes_levels=True),
    "as.numeric": _AS_NUMERIC,
    "as.double": _AS_NUMERIC,
    "as.integer": Function(conversions.as_integer, undefined=_undefined_as_in_x, is_step=True),
    "as.logical": Function(conversions.as_logical, is_step=True),
    "as.vector": Function(conversions.as_vector),
    # Dates
    "as.Date": Function(calendar.as_date, counts_days=True, is_step=True),
    **{name: _calendar_function(calendar.part(name)) for name in "year quarter day hour".split()},
    "month": _calendar_function(calendar.month),
    "months": _calendar_function(calendar.months),
    "weekdays": _calendar_function(calendar.weekdays),
    "quarters": _calendar_function(calendar.quarters),
    "format": _calendar_function(calendar.formatted),
    # Bases
    "scale": Function(aggregates.scale, is_basis=True),
    "poly": _POLY,
    "polym": _POLY,
    "ns": Function(splines.ns, is_basis=True, is_curve=True),
    "bs": Function(splines.bs, is_basis=True, is_curve=True),
    # Statistics
    "mean": Function(aggregates.mean, keeps_time=True),
    "min": Function(aggregates.least, keeps_time=True),
    "max": Function(aggregates.greatest, keeps_time=True),
    "range": Function(aggregates.extremes),
    "median": Function(aggregates.median, keeps_time=True),
    "quantile": Function(aggregates.quantile, keeps_time=True),
    "sd": Function(aggregates.sd),
    "var": Function(aggregates.var),
    "sum": Function(aggregates.total),
    "length": Function(aggregates.length),
    "rank": Function(aggregates.rank, holds_values=True, is_step=True),
}

_NO_TRAITS = Function(lambda x: x.value)


def traits(expression: Expression | None) -> Function:
    """Return the traits of an expression's outermost function. All are off if it is not a call."""
    return FUNCTIONS[expression.function] if isinstance(expression, Call) else _NO_TRAITS


def subject_of(expression: Expression) -> Expression:
    """Return what prose calls an expression, such as `cyl` for `relevel(factor(cyl), "6")`."""
    while traits(expression).keeps_name:
        expression = expression.children[0]
    return expression


def names_read(expression: Expression) -> list[str]:
    """Return the names that the expression reads in each row, once its statistics are frozen."""
    if isinstance(expression, Name):
        return [expression.name]
    children = expression.children[:1] if traits(expression).only_learns else expression.children
    return list(dict.fromkeys(name for child in children for name in names_read(child)))


def taken_for_levels(expressions: Iterable[Expression]) -> list[Name]:
    """Return the names that a function such as `factor` treats as categories."""
    names: list[Name] = []
    for expression in expressions:
        for node in expression.walk():
            if traits(node).makes_levels:
                # In a function that keeps its first argument's name, the others are options.
                arguments = node.children[:1] if traits(node).keeps_name else node.children
                names += [argument for argument in arguments if isinstance(argument, Name)]
    return names
