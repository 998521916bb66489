"""The formula functions that need a statistic of a whole column, such as `mean` and `scale`.

Each statistic is learned once in the fit and then frozen, so that new data uses the same value.
Missing values are left out of it whatever R's `na.rm` says, so that argument is accepted and
ignored. `Moments` gives five numbers: the count, mean, sum of squares, minimum and maximum.
"""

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

# The functions by which reorder() can sort levels.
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
    """R's `length`, which counts missing values too."""
    count = len(x.constants()) if x.is_constant else learned(_Length(x.expression), x)[0]
    return np.array(float(count))


def var(x: Operand, *, na_rm: Operand | None = None) -> Vector:
    count, _, squares = _count_mean_squares(x)
    return np.asarray(np.divide(squares, count - 1))


def sd(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.asarray(np.sqrt(var(x)))


def quantile(x: Operand, probs: Operand | None = None, na_rm: Operand | None = None) -> Value:
    """R's `quantile` of type 7. By default it gives the extremes and the quartiles."""
    shares = probs.constant_numbers() if probs else np.linspace(0, 1, 5)
    if probs and not (0 < len(shares) <= 1000 and ((shares >= 0) & (shares <= 1)).all()):
        raise probs.must_be("probabilities, at most 1,000")
    values = learned(Quantiles(x.expression, tuple(shares.tolist())), x)
    return np.array(values[0]) if len(values) == 1 else tuple(values)


def median(x: Operand, *, na_rm: Operand | None = None) -> Value:
    return np.array(learned(Quantiles(x.expression, (0.5,)), x)[0])


def scale(x: Operand, center: Operand | None = None, scale: Operand | None = None) -> Vector:
    """R's `scale`: (x − center) / scale, where each option is TRUE, FALSE or a number.

    TRUE, the default, centres on the mean and divides by √(Σ(x − center)² / (n − 1)). That divisor
    is the standard deviation only if the centre is the mean.
    """
    middle = _given_number(center, x, if_false=0.0)
    spread = _given_number(scale, x, if_false=1.0)
    if middle is None:
        middle = learned(Moments(x.expression), x)[1]
    if spread is None:
        count, average, squares = _count_mean_squares(x)
        spread = np.sqrt((squares + count * (average - middle) ** 2) / max(count - 1, 1))
    return np.asarray((x.vector() - middle) / spread)


def rank(x: Operand, na_last: Operand | None = None, ties_method: Operand | None = None) -> Vector:
    """R's `rank`, among the values that `x` had in the fit.

    A new value that the fit did not see gets the rank halfway between those of its neighbours.
    """
    if na_last and na_last.labels() != ["keep"]:
        raise na_last.must_be('"keep": a missing value stays missing')
    ties = "".join(ties_method.labels()) if ties_method else "average"
    require_choice("ties.method", ties, ["average", "min", "max"])
    known = np.asarray(learned(_SortedValues(x.expression), x))
    values = x.vector()
    distinct, places = np.unique(values, return_inverse=True)  # sorted values are found far faster
    # These are the lowest and highest ranks of each tie. For an unseen value, last is first − 1.
    first = known.searchsorted(distinct) + 1.0
    last = known.searchsorted(distinct, "right")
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
    """R's `reorder`: sort the levels of `x` by the statistic `fun` of `by` within each level."""
    score = "".join(fun.labels()) if fun else "mean"
    require_choice("FUN of reorder()", score, list(_SCORES))
    statistic = _LevelsByScore(x.expression, by.expression, score, is_true(decreasing))
    places = {level: place for place, level in enumerate(learned(statistic, x))}
    result = factor(x)
    return replace(result, keys=[(places.get(level, len(places)),) for level in result.levels])


def _count_mean_squares(x: Operand) -> Sequence[float]:
    """Return the count, the mean, and the sum of squares about the mean.

    A sum that has overflowed or underflowed is refused, because it has lost its digits.
    """
    *figures, low, high = learned(Moments(x.expression), x)
    if low < high and not 1 / LARGEST_SQUARES < figures[-1] < LARGEST_SQUARES:
        raise x.must_be("in other units: its values are too small or too large to square")
    return figures


def _given_number(option: Operand | None, x: Operand, if_false: float) -> float | None:
    """Return the number that an option of `scale` gives, or None if it must be learned."""
    if option is None or isinstance(option.value, Logical):
        return None if is_true(option, True) else if_false
    return option.number(x.value)


@dataclass(frozen=True)
class _Sum:
    value: float

    def merge(self, other: _Sum) -> _Sum:
        return _Sum(self.value + other.value)


class _Total(Statistic):
    """The sum of a variable's values."""

    @property
    def key(self) -> str:
        return f"sum({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Sum:
        return _Sum(float(self.sample(*operands).sum()))

    def finish(self, summary: _Sum, second_pass: ValuePass) -> list[float]:
        return [summary.value]


class _Length(_Total):
    """The number of rows, including those where the variable is missing."""

    @property
    def key(self) -> str:
        return f"length({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Sum:
        return _Sum(float(operands[0].chunk.size))


@dataclass(frozen=True)
class _HeldValues:
    """All the values of a variable, for a statistic that no smaller summary determines.

    `groups` maps each level to its values, with an array for each chunk. Values that are not
    grouped go under the empty string. `count` is checked against the limit on what a stream may
    hold.
    """

    statistic: Statistic
    in_memory: bool
    groups: dict[str, list[Vector]]
    count: int
    levels: LevelCounts | None = None

    def merge(self, other: _HeldValues) -> _HeldValues:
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


class _SortedValues(Statistic):
    """All the values of a variable in ascending order, from which `rank` reads its ranks."""

    @property
    def key(self) -> str:
        return f"rank({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _HeldValues:
        values = self.sample(*operands)
        return _HeldValues(self, in_memory, {"": [values]}, len(values))

    def finish(self, summary: _HeldValues, second_pass: ValuePass) -> Any:
        return np.sort(np.concatenate(summary.groups[""]))


@dataclass(frozen=True)
class _LevelsByScore(Statistic):
    """The levels of a factor, sorted by the `score`, such as the mean, of `by` in each level."""

    by: Expression
    score: str
    is_decreasing: bool

    @property
    def key(self) -> str:
        decreasing = ", TRUE" if self.is_decreasing else ""
        return f"reorder({self.variable}, {self.by}, {self.score}{decreasing})"

    @property
    def inputs(self) -> list[Expression]:
        return [self.variable, self.by]

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _HeldValues:
        x, by = operands
        values = np.ones(by.chunk.size) if self.score == "length" else by.vector()
        known = x.factor()[~np.isnan(values)]
        order = np.argsort(known.codes, kind="stable")
        starts = known.codes[order].searchsorted(np.arange(len(known.levels)))
        # The first piece holds the rows whose level is missing, since their code is −1.
        _, *runs = np.split(values[~np.isnan(values)][order], starts)
        groups = {level: [run] for level, run in zip(known.levels, runs, strict=True) if len(run)}
        return _HeldValues(
            self, in_memory, groups, len(values), LevelCounts.of(self.variable, known)
        )

    def finish(self, summary: _HeldValues, second_pass: ValuePass) -> list[str]:
        assert summary.levels
        score_of = _SCORES[self.score]
        scores = {level: score_of(np.concatenate(runs)) for level, runs in summary.groups.items()}
        return sorted(summary.levels.in_order(), key=scores.__getitem__, reverse=self.is_decreasing)
