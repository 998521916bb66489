"""Every function that a formula can call, under its R name and with R's argument names."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise.arrays import Vector
from leastwise.design import factors, polynomials, splines
from leastwise.design.operand import Operand, Value, elementwise, is_true
from leastwise.design.statistics import Moments, Quantiles, learned
from leastwise.errors import LeastwiseError
from leastwise.sources.columns import Factor, Logical, Times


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
        chosen = elementwise(
            lambda t, a, b: np.where(np.isnan(t), np.nan, np.where(t, a, b)), test, yes, no
        )
        is_logical = all(
            isinstance(b.value, Logical) or (b.is_constant and b.missing()) for b in (yes, no)
        )
        return Logical(chosen) if is_logical and isinstance(chosen, np.ndarray) else chosen
    a, b = yes.text(), no.text()
    levels = list(dict.fromkeys([*a.levels, *b.levels]))
    codes = np.where(test.vector(), a.codes_among(levels), b.codes_among(levels))
    return Factor(np.where(test.missing(), -1, codes), levels)


def scale(x: Operand, center: Operand | None = None, scale: Operand | None = None) -> Vector:
    """Each of `center` and `scale` is TRUE, FALSE or a number."""
    middle, spread = _fixed(center, if_false=0.0), _fixed(scale, if_false=1.0)
    if middle is None or spread is None:
        count, mean, squares, *_ = learned(Moments(x.expression), x)
        middle = mean if middle is None else middle
        if spread is None:
            spread = np.sqrt((squares + count * (mean - middle) ** 2) / max(count - 1, 1))
    return np.asarray((x.vector() - middle) / spread)


def _fixed(option: Operand | None, if_false: float) -> float | None:
    if option is None or isinstance(option.value, Logical):
        return None if is_true(option, True) else if_false
    return option.number()


def quantile(x: Operand, probs: Operand | None = None, na_rm: Operand | None = None) -> Value:
    shares = probs.constant_numbers() if probs else np.linspace(0, 1, 5)
    if probs and not (0 < len(shares) <= 1000 and ((shares >= 0) & (shares <= 1)).all()):
        raise probs.must_be("probabilities, at most 1,000")
    values = learned(Quantiles(x.expression, tuple(shares.tolist())), x)
    return np.array(values[0]) if len(values) == 1 else tuple(values)


def median(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return _in_units_of(x, learned(Quantiles(x.expression, (0.5,)), x)[0])


def sd(x: Operand, *, na_rm: Operand | None = None) -> Value:
    count, _, squares, *_ = learned(Moments(x.expression), x)
    return np.asarray(np.sqrt(np.divide(squares, count - 1)))


def _moment(position: int) -> Callable[..., Value]:
    def moment(x: Operand, *, na_rm: Operand | None = None) -> Value:
        return _in_units_of(x, learned(Moments(x.expression), x)[position])

    return moment


def _in_units_of(x: Operand, value: float) -> Value:
    return Times(np.array(value), x.value.unit) if isinstance(x.value, Times) else np.array(value)


def _parallel(
    with_missing: Callable[..., Any], without: Callable[..., Any]
) -> Callable[..., Value]:
    def extreme(x: Operand, *others: Operand, na_rm: Operand | None = None) -> Value:
        pick = without if is_true(na_rm) else with_missing
        return elementwise(lambda *arrays: functools.reduce(pick, arrays), x, *others)

    return extreme


def _of_numbers(function: Callable[..., Any]) -> Callable[[Operand], Value]:
    return lambda x: elementwise(function, x)


def _as_date(x: Operand) -> Value:
    return Times(np.floor(x.times("days").values), "days")


def _lag(x: Operand, *rest: Operand, k: Operand | None = None) -> Value:
    raise LeastwiseError(
        f"lag() cannot shift rows inside a formula (in R it silently does nothing). Add the lagged "
        f"{x.expression} to the data as a column, for example with the frame's shift(1)."
    )


_UFUNCS = "log2 log10 log1p exp expm1 sqrt abs sign sin cos tan tanh floor trunc".split()

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _of_numbers(getattr(np, name)) for name in _UFUNCS},
    "ceiling": _of_numbers(np.ceil),
    "log": log,
    "round": rounded,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "I": lambda x: x.value,
    "offset": lambda x: x.vector(),
    "c": lambda *items: tuple(value for item in items for value in item.constants()),
    "ifelse": ifelse,
    "is.na": lambda x: Logical(x.missing().astype(float)),
    "factor": factors.factor,
    "as.factor": lambda x: (
        x.value if isinstance(x.value, Factor) and not x.value.is_text else factors.factor(x)
    ),
    "as.numeric": factors.as_numeric,
    "as.character": factors.as_character,
    "as.Date": _as_date,
    "ordered": factors.ordered,
    "relevel": factors.relevel,
    "cut": factors.cut,
    "interaction": factors.interaction,
    "scale": scale,
    "poly": polynomials.poly,
    "ns": splines.ns,
    "bs": splines.bs,
    "mean": _moment(1),
    "min": _moment(3),
    "max": _moment(4),
    "sd": sd,
    "median": median,
    "quantile": quantile,
    "lag": _lag,
}
