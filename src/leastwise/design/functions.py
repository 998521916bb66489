"""Every function that a formula can call, under its R name and with R's argument names."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.arrays import Mask, Vector
from leastwise.design import factors, polynomials, splines
from leastwise.design.operand import Operand, Value, as_stored, elementwise, is_true
from leastwise.design.statistics import LARGEST_SQUARES, Moments, Quantiles, learned
from leastwise.formula.syntax import Call, Expression
from leastwise.sources.columns import Factor, Logical
from leastwise.sources.times import DAYS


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
    return Factor(np.where(test.missing(), -1, codes), levels)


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


def scale(x: Operand, center: Operand | None = None, scale: Operand | None = None) -> Vector:
    """Each of `center` and `scale` is TRUE, FALSE or a number."""
    middle, spread = _fixed(center, x, if_false=0.0), _fixed(scale, x, if_false=1.0)
    if middle is None:
        middle = learned(Moments(x.expression), x)[1]
    if spread is None:
        count, mean, squares = _squares(x)
        spread = np.sqrt((squares + count * (mean - middle) ** 2) / max(count - 1, 1))
    return np.asarray((x.vector() - middle) / spread)


def _squares(x: Operand) -> Sequence[float]:
    """The count, the mean, and a sum of squares about it that has not lost its digits."""
    *figures, least, greatest = learned(Moments(x.expression), x)
    if least < greatest and not 1 / LARGEST_SQUARES < figures[-1] < LARGEST_SQUARES:
        raise x.must_be("in other units: its values are too small or too large to square")
    return figures


def _fixed(option: Operand | None, x: Operand, if_false: float) -> float | None:
    if option is None or isinstance(option.value, Logical):
        return None if is_true(option, True) else if_false
    return option.number(x.value)


def quantile(x: Operand, probs: Operand | None = None, na_rm: Operand | None = None) -> Value:
    shares = probs.constant_numbers() if probs else np.linspace(0, 1, 5)
    if probs and not (0 < len(shares) <= 1000 and ((shares >= 0) & (shares <= 1)).all()):
        raise probs.must_be("probabilities, at most 1,000")
    values = learned(Quantiles(x.expression, tuple(shares.tolist())), x)
    return np.array(values[0]) if len(values) == 1 else tuple(values)


def median(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(Quantiles(x.expression, (0.5,)), x)[0])


def sd(x: Operand, *, na_rm: Operand | None = None) -> Value:
    count, _, squares = _squares(x)
    return np.asarray(np.sqrt(np.divide(squares, count - 1)))


def _moment(position: int) -> Function:
    def moment(x: Operand, *, na_rm: Operand | None = None) -> Value:
        return np.array(learned(Moments(x.expression), x)[position])

    return Function(moment, keeps_time=True)


def _parallel(with_missing: Callable[..., Any], without: Callable[..., Any]) -> Function:
    def extreme(x: Operand, *others: Operand, na_rm: Operand | None = None) -> Value:
        pick = without if is_true(na_rm) else with_missing
        picked = elementwise(lambda *arrays: functools.reduce(pick, arrays), x, *others)
        return as_stored(picked, x, *others)

    return Function(extreme, keeps_time=True)


def _of_numbers(function: Callable[..., Any], **traits: Any) -> Function:
    return Function(lambda x: elementwise(function, x), **traits)


def _as_date(x: Operand) -> Value:
    days = replace(DAYS, values=np.floor(x.times(DAYS).values))
    if isinstance(x.value, tuple):
        return tuple(replace(days, values=day) for day in days.values)
    return days


FUNCTIONS: dict[str, Function] = {
    **{name: _of_numbers(getattr(np, name)) for name in "sign sin cos tan tanh expm1".split()},
    "abs": Function(lambda x: as_stored(elementwise(np.abs, x), x)),
    "I": Function(lambda x: x.value, inverse=np.positive, keeps_name=True),
    "log": Function(log, inverse=np.exp, log_base=np.e),
    "log2": _of_numbers(np.log2, inverse=np.exp2, log_base=2.0),
    "log10": _of_numbers(np.log10, inverse=lambda z: 10**z, log_base=10.0),
    "log1p": _of_numbers(np.log1p, inverse=np.expm1, log_base=np.e),
    "exp": _of_numbers(np.exp, inverse=np.log),
    "sqrt": _of_numbers(np.sqrt, inverse=lambda z: np.maximum(z, 0) ** 2),
    "floor": _of_numbers(np.floor, keeps_time=True),
    "ceiling": _of_numbers(np.ceil, keeps_time=True),
    "trunc": _of_numbers(np.trunc, keeps_time=True),
    "round": Function(rounded, keeps_time=True),
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "offset": Function(lambda x: x.vector()),
    "c": Function(lambda *items: tuple(value for item in items for value in item.constants())),
    "ifelse": Function(ifelse, keeps_time=True, undefined=_in_the_branch_taken),
    "is.na": Function(lambda x: Logical(x.missing().astype(float))),
    "factor": Function(factors.factor, makes_levels=True, keeps_name=True),
    "as.factor": Function(factors.as_factor, makes_levels=True, keeps_name=True),
    "ordered": Function(factors.ordered, makes_levels=True, keeps_name=True),
    "relevel": Function(factors.relevel, makes_levels=True, keeps_name=True),
    "interaction": Function(factors.interaction, makes_levels=True),
    "cut": Function(factors.cut, undefined=_as_in_x),
    "as.character": Function(factors.as_character, makes_levels=True),
    "as.numeric": Function(factors.as_numeric, undefined=_as_in_x),
    "as.Date": Function(_as_date, counts_days=True),
    "scale": Function(scale, is_basis=True),
    "poly": Function(polynomials.poly, is_basis=True, is_curve=True),
    "ns": Function(splines.ns, is_basis=True, is_curve=True),
    "bs": Function(splines.bs, is_basis=True, is_curve=True),
    "mean": _moment(1),
    "min": _moment(3),
    "max": _moment(4),
    "sd": Function(sd),
    "median": Function(median, keeps_time=True),
    "quantile": Function(quantile, keeps_time=True),
}

# What to write in place of functions that formulas do not have.
INSTEAD = {
    "ln": "Use log().",
    "center": "Use scale(x, scale = FALSE).",
    "standardize": "Use scale().",
    "Q": "Put the name in backticks.",
    "cr": "Use ns().",
    "s": "For a smooth curve, use ns(x, df = 4).",
    "cbind": "Fit one response at a time.",
    "Error": "There are no error strata. Add the blocks as a factor.",
    "lag": "In R it silently does nothing. Add a lagged column, as with the frame's shift(1).",
}
_NO_TRAITS = Function(lambda x: x.value)


def traits(expression: Expression | None) -> Function:
    """Of the outermost function. Anything else has none."""
    return FUNCTIONS[expression.function] if isinstance(expression, Call) else _NO_TRAITS
