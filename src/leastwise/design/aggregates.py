"""The formula functions that need a statistic of a whole column, which is then frozen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.data.sources.columns import Factor, Logical
from leastwise.data.sources.quantiles import ValuePass
from leastwise.design.factors import factor
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand, Value, is_true
from leastwise.design.statistics import LARGEST_SQUARES, Moments, Quantiles, Statistic, learned
from leastwise.formula.syntax import Expression
from leastwise.support import limits
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, require_choice

_SCORES: dict[str, Callable[[Vector], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "length": len,
}


def mean(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(Moments(x.expression), x)[1])


def least(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(Moments(x.expression), x)[-2])


def greatest(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(Moments(x.expression), x)[-1])


def extremes(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return tuple(learned(Moments(x.expression), x)[-2:])


def total(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(_Total(x.expression), x)[0])


def length(x: Operand) -> Value:
    """Missing values count, as in R."""
    count = len(x.constants()) if x.is_constant else learned(_Length(x.expression), x)[0]
    return np.array(float(count))


def var(x: Operand, *, na_rm: Operand | None = None) -> Vector:
    count, _, squares = _squares(x)
    return np.asarray(np.divide(squares, count - 1))


def sd(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.asarray(np.sqrt(var(x)))


def quantile(x: Operand, probs: Operand | None = None, na_rm: Operand | None = None) -> Value:
    shares = probs.constant_numbers() if probs else np.linspace(0, 1, 5)
    if probs and not (0 < len(shares) <= 1000 and ((shares >= 0) & (shares <= 1)).all()):
        raise probs.must_be("probabilities, at most 1,000")
    values = learned(Quantiles(x.expression, tuple(shares.tolist())), x)
    return np.array(values[0]) if len(values) == 1 else tuple(values)


def median(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(Quantiles(x.expression, (0.5,)), x)[0])


def scale(x: Operand, center: Operand | None = None, scale: Operand | None = None) -> Vector:
    """Each of `center` and `scale` is TRUE, FALSE or a number."""
    middle, spread = _fixed(center, x, if_false=0.0), _fixed(scale, x, if_false=1.0)
    if middle is None:
        middle = learned(Moments(x.expression), x)[1]
    if spread is None:
        count, centre, squares = _squares(x)
        spread = np.sqrt((squares + count * (centre - middle) ** 2) / max(count - 1, 1))
    return np.asarray((x.vector() - middle) / spread)


def rank(x: Operand, na_last: Operand | None = None, ties_method: Operand | None = None) -> Vector:
    """Among the fit's values. A new value lies halfway between its neighbours' ranks."""
    if na_last and na_last.labels() != ["keep"]:
        raise na_last.must_be('"keep": a missing value stays missing')
    ties = "".join(ties_method.labels()) if ties_method else "average"
    require_choice("ties.method", ties, ["average", "min", "max"])
    known, values = np.asarray(learned(_Sorted(x.expression), x)), x.vector()
    distinct, places = np.unique(values, return_inverse=True)  # a search in order is far quicker
    first, last = known.searchsorted(distinct) + 1.0, known.searchsorted(distinct, "right")
    middle = (first + last) / 2
    ranks = np.where(last < first, middle, {"min": first, "max": last}.get(ties, middle))
    return np.where(np.isnan(values), np.nan, ranks[places])


def reorder(
    x: Operand,
    by: Operand,
    fun: Operand | None = None,
    *,
    decreasing: Operand | None = None,
    na_rm: Operand | None = None,
) -> Factor:
    """The levels of `x` in order of a statistic of `by`."""
    score = "".join(fun.labels()) if fun else "mean"
    require_choice("FUN of reorder()", score, list(_SCORES))
    statistic = _LevelsByScore(x.expression, by.expression, score, is_true(decreasing))
    places = {level: place for place, level in enumerate(learned(statistic, x))}
    result = factor(x)
    return replace(result, keys=[(places.get(level, len(places)),) for level in result.levels])


def _squares(x: Operand) -> Sequence[float]:
    """The count, the mean, and a sum of squares about it that has not lost its digits."""
    *figures, low, high = learned(Moments(x.expression), x)
    if low < high and not 1 / LARGEST_SQUARES < figures[-1] < LARGEST_SQUARES:
        raise x.must_be("in other units: its values are too small or too large to square")
    return figures


def _fixed(option: Operand | None, x: Operand, if_false: float) -> float | None:
    if option is None or isinstance(option.value, Logical):
        return None if is_true(option, True) else if_false
    return option.number(x.value)


@dataclass(frozen=True)
class _Sum:
    value: float

    def merge(self, other: _Sum) -> _Sum:
        return _Sum(self.value + other.value)


class _Total(Statistic):
    @property
    def key(self) -> str:
        return f"sum({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Sum:
        return _Sum(float(self.sample(*operands).sum()))

    def finish(self, summary: _Sum, second_pass: ValuePass) -> list[float]:
        return [summary.value]


class _Length(_Total):
    @property
    def key(self) -> str:
        return f"length({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Sum:
        return _Sum(float(operands[0].chunk.size))


@dataclass(frozen=True)
class _Held:
    """Every value, by group, for a statistic that no summary gives."""

    statistic: Statistic
    in_memory: bool
    groups: dict[str, list[Vector]]
    count: int
    levels: LevelCounts | None = None

    def merge(self, other: _Held) -> _Held:
        count = self.count + other.count
        if count > limits.HELD_VALUES and not self.in_memory:
            raise LeastwiseError(
                f"{self.statistic.key} needs all its values at once, and a stream may give it at "
                f"most {limits.HELD_VALUES:,}. Compute it in the data, or load the data first."
            )
        both = self.groups | other.groups
        groups = {key: self.groups.get(key, []) + other.groups.get(key, []) for key in both}
        levels = self.levels and other.levels and self.levels.merge(other.levels)
        return replace(self, groups=groups, count=count, levels=levels)


class _Sorted(Statistic):
    @property
    def key(self) -> str:
        return f"rank({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Held:
        values = self.sample(*operands)
        return _Held(self, in_memory, {"": [values]}, len(values))

    def finish(self, summary: _Held, second_pass: ValuePass) -> Any:
        return np.sort(np.concatenate(summary.groups[""]))


@dataclass(frozen=True)
class _LevelsByScore(Statistic):
    by: Expression
    score: str
    is_decreasing: bool

    @property
    def key(self) -> str:
        return f"reorder({self.variable}, {self.by}, {self.score}{', TRUE' * self.is_decreasing})"

    @property
    def inputs(self) -> list[Expression]:
        return [self.variable, self.by]

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Held:
        x, by = operands
        values = np.ones(by.chunk.size) if self.score == "length" else by.vector()
        known = x.factor()[~np.isnan(values)]
        order = np.argsort(known.codes, kind="stable")
        starts = known.codes[order].searchsorted(np.arange(len(known.levels)))
        _, *runs = np.split(values[~np.isnan(values)][order], starts)
        groups = {level: [run] for level, run in zip(known.levels, runs, strict=True) if len(run)}
        return _Held(self, in_memory, groups, len(values), LevelCounts.of(self.variable, known))

    def finish(self, summary: _Held, second_pass: ValuePass) -> list[str]:
        assert summary.levels
        scores = {k: _SCORES[self.score](np.concatenate(v)) for k, v in summary.groups.items()}
        return sorted(summary.levels.in_order(), key=scores.__getitem__, reverse=self.is_decreasing)
