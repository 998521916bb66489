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
    contrasts,
    conversions,
    factors,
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
    """How to evaluate a function, and what the rest of the package may need to know of it."""

    apply: Callable[..., Value]
    inverse: Callable[[Any], Any] | None = None
    log_base: float | None = None  # by default, if it is a logarithm
    is_basis: bool = False  # it learns from its first argument, and is missing just where that is
    is_curve: bool = False  # no one of its columns has a reading
    makes_levels: bool = False  # it takes its arguments for categories
    keeps_name: bool = False  # a sentence can call it by its first argument
    keeps_time: bool = False  # dates go in on one clock, and come out on it
    counts_days: bool = False
    reads_calendar: bool = False  # it gives no time, and its text is never a misread number
    is_step: bool = False  # it is flat between its jumps
    only_learns: bool = False  # from all but its first argument, which later rows then do not need
    holds_values: bool = False  # what it freezes is the data itself, which no file may keep
    # Where its NaN is a fault and not a missing value, if that is not wherever it made one.
    undefined: Callable[[Mapping[str, Operand]], Mask | None] | None = None


def log(x: Operand, base: Operand | None = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    exact = {2.0: np.log2, 10.0: np.log10}.get(base.number())
    return elementwise(exact or (lambda values: np.log(values) / np.log(base.number())), x)


def rounded(x: Operand, digits: Operand | None = None) -> Value:
    """The nearer of the two candidates as float64 holds them; on a tie, the even one."""
    scale = 10.0 ** digits.whole_number("number of digits", -300, 300) if digits else 1.0

    def nearer(values: Vector) -> Vector:
        below = np.floor(values * scale)
        down, up = below / scale, np.ceil(values * scale) / scale
        lean = (up - values) - (values - down)
        choice = np.where((lean > 0) | ((lean == 0) & (below % 2 == 0)), down, up)
        return np.where(np.abs(below) < 1e15, choice, values)

    return elementwise(nearer, x)


def ifelse(test: Operand, yes: Operand, no: Operand) -> Value:
    if not any(isinstance(branch.value, Factor | str) for branch in (yes, no)):
        chosen = as_stored(elementwise(_choose, test, yes, no), yes, no)
        branches = (x for x in (yes, no) if not (x.is_constant and x.missing()))
        is_logical = all(isinstance(x.value, Logical) for x in branches)
        return Logical(chosen) if is_logical and isinstance(chosen, np.ndarray) else chosen
    a, b = yes.text(), no.text()
    levels = list(dict.fromkeys([*a.levels, *b.levels]))
    codes = np.where(test.vector(), a.codes_among(levels), b.codes_among(levels))
    return Factor(np.where(test.missing(), -1, codes), levels, is_text=True)


def _choose(test: Vector, yes: Any, no: Any) -> Vector:
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _in_the_branch_taken(arguments: Mapping[str, Operand]) -> Mask | None:
    masks = (arguments[name].undefined for name in ("test", "yes", "no"))
    test, yes, no = (np.array(False) if mask is None else mask for mask in masks)
    undefined = test | (_choose(arguments["test"].numbers(), yes, no) == 1)
    return undefined if undefined.any() and undefined.ndim < 2 else None


def _as_in_x(arguments: Mapping[str, Operand]) -> Mask | None:
    """As in R, text that is no number is missing, and so is a value outside the breaks."""
    return arguments["x"].undefined


def _parallel(with_missing: Callable[..., Any], without: Callable[..., Any]) -> Function:
    def extreme(x: Operand, *others: Operand, na_rm: Operand | None = None) -> Value:
        pick = without if is_true(na_rm) else with_missing
        picked = elementwise(lambda *arrays: functools.reduce(pick, arrays), x, *others)
        return as_stored(picked, x, *others)

    return Function(extreme, keeps_time=True)


def _of_numbers(function: Callable[..., Any], **traits: Any) -> Function:
    return Function(lambda x: elementwise(function, x), **traits)


def pnorm(q: Operand, mean: Operand | None = None, sd: Operand | None = None) -> Value:
    centre, spread = mean.number() if mean else 0, sd.number() if sd else 1
    return elementwise(lambda values: special().ndtr((values - centre) / spread), q)


def _special(name: str) -> Callable[[Any], Any]:
    return lambda values: getattr(special(), name)(values)


def _bounded(function: Callable[[Any], Any], low: float, high: float) -> Callable[[Any], Any]:
    """An inverse that would turn back beyond these values."""
    return lambda values: function(np.clip(values, low, high))


_LOG = Function(log, inverse=np.exp, log_base=np.e)
_LOGIT = _of_numbers(_special("logit"), inverse=_special("expit"))
_POLY = Function(polynomials.poly, is_basis=True, is_curve=True)
_AS_NUMERIC = Function(conversions.as_numeric, undefined=_as_in_x)
_NAMES_LEVELS = functools.partial(Function, makes_levels=True, keeps_name=True, is_step=True)
_CALENDAR = functools.partial(Function, reads_calendar=True, is_step=True)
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
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "offset": Function(lambda x: x.vector()),
    # Conditions
    "ifelse": Function(ifelse, keeps_time=True, undefined=_in_the_branch_taken),
    "is.na": Function(lambda x: Logical(x.missing().astype(float)), is_step=True),
    # Vectors and matrices
    "c": Function(vectors.c),
    "seq": Function(vectors.seq),
    "rep": Function(vectors.rep),
    "diff": Function(vectors.diff),
    "cbind": Function(vectors.cbind),
    # Factors
    "factor": _NAMES_LEVELS(factors.factor),
    "ordered": _NAMES_LEVELS(factors.ordered),
    "relevel": _NAMES_LEVELS(factors.relevel),
    "reorder": _NAMES_LEVELS(aggregates.reorder, only_learns=True),
    "droplevels": _NAMES_LEVELS(factors.droplevels),
    "C": _NAMES_LEVELS(contrasts.with_contrast),
    "Treatment": Function(contrasts.treatment),
    "interaction": Function(factors.interaction, makes_levels=True),
    "cut": Function(factors.cut, undefined=_as_in_x, is_step=True),
    # Conversions
    "as.factor": _NAMES_LEVELS(conversions.as_factor),
    "as.ordered": _NAMES_LEVELS(conversions.as_ordered),
    "as.character": Function(conversions.as_character, makes_levels=True),
    "as.numeric": _AS_NUMERIC,
    "as.double": _AS_NUMERIC,
    "as.integer": Function(conversions.as_integer, undefined=_as_in_x, is_step=True),
    "as.logical": Function(conversions.as_logical, is_step=True),
    "as.vector": Function(conversions.as_vector),
    # Dates
    "as.Date": Function(calendar.as_date, counts_days=True, is_step=True),
    **{name: _CALENDAR(calendar.part(name)) for name in "year quarter day hour".split()},
    "month": _CALENDAR(calendar.month),
    "months": _CALENDAR(calendar.months),
    "weekdays": _CALENDAR(calendar.weekdays),
    "quarters": _CALENDAR(calendar.quarters),
    "format": _CALENDAR(calendar.formatted),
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
    """Of the outermost function. Anything else has none."""
    return FUNCTIONS[expression.function] if isinstance(expression, Call) else _NO_TRAITS


def subject_of(expression: Expression) -> Expression:
    """What a sentence calls it: `cyl` for `relevel(factor(cyl), "6")`."""
    while traits(expression).keeps_name:
        expression = expression.children[0]
    return expression


def names_read(expression: Expression) -> list[str]:
    """The names that each row needs, once all statistics are frozen."""
    if isinstance(expression, Name):
        return [expression.name]
    children = expression.children[: 1 if traits(expression).only_learns else None]
    return list(dict.fromkeys(name for child in children for name in names_read(child)))


def taken_for_levels(expressions: Iterable[Expression]) -> list[Name]:
    """The names of which a function such as `factor` makes levels."""
    calls = (node for x in expressions for node in x.walk() if traits(node).makes_levels)
    # Only `interaction`, which keeps no one name, takes several.
    arguments = (x.children[: 1 if traits(x).keeps_name else None] for x in calls)
    return [x for each in arguments for x in each if isinstance(x, Name)]
