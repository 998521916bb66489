"""Statistics that a formula learns once from whole columns, and then keeps for all later data.

A function asks for a statistic with `learned`, which raises `UnlearnedError` until it is known. The
caller then makes a pass: it calls `summarise` on each chunk, merges the summaries, and calls
`finish` on the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.quantiles import Sketch, ValuePass, quantiles
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand, too_many_levels
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError

LARGEST_SQUARES = 1e299  # a sum of squares is capped here, because infinity could not be saved


@dataclass(frozen=True)
class Statistic(ABC):
    """A statistic of a variable, which can be computed from the chunks one at a time."""

    variable: Expression

    @property
    @abstractmethod
    def key(self) -> str:
        """The name under which the statistic is frozen. Saved models use it too."""

    @property
    def inputs(self) -> list[Expression]:
        """The expressions whose values `summarise` needs."""
        return [self.variable]

    @abstractmethod
    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> Any:
        """Return a summary of one chunk's `inputs`, which has a `merge` method.

        `in_memory` says that the data is already loaded, so that a summary may keep every value.
        """

    @abstractmethod
    def finish(self, summary: Any, second_pass: ValuePass) -> Sequence[Any]:
        """Return the values to freeze, from the merged summary of all chunks.

        If the summary is not enough, `second_pass(task, merge)` runs a task on each chunk's
        `sample`, and merges the results.
        """

    def sample(self, x: Operand) -> Vector:
        """Return the values to learn from: all that are not missing. Infinity is refused."""
        values = x.vector()
        if np.isfinite(values.sum()):
            return values
        if (infinite := np.isinf(values)).any():
            raise LeastwiseError(
                f"{x.expression} is infinite in {x.chunk.name_row(int(infinite.argmax()))}."
            )
        return values[~np.isnan(values)]

    def require_values(self, count: int) -> None:
        if not count:
            raise LeastwiseError(f"{self.variable} has no values in the rows chosen.")


class UnlearnedError(Exception):
    """Evaluation cannot go on until a pass over the data has learned these `statistics`."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__()
        self.statistics = statistics


class ByGroup(list[Vector]):
    """The values of a statistic, each of them an array with an entry for every group."""

    def __init__(self, values: Matrix, groups_of: Callable[[Chunk], Indices]) -> None:
        super().__init__(values)
        self.groups_of = groups_of

    def of_group(self, group: int) -> list[float]:
        return [float(values[group]) for values in self]

    def of_rows(self, chunk: Chunk) -> list[Vector]:
        groups = self.groups_of(chunk)
        return [values[groups] for values in self]


def learned(statistic: Statistic, x: Operand) -> Sequence[Any]:
    """Return the frozen values of a statistic, or raise `UnlearnedError` to ask for them."""
    if statistic.key not in x.learned:
        raise UnlearnedError([statistic])
    values = x.learned[statistic.key]
    return values.of_rows(x.chunk) if isinstance(values, ByGroup) else values


@dataclass(frozen=True)
class RunningMoments:
    """The count, mean, sum of squares and extremes of some values, in a form that merges."""

    count: int = 0
    origin: float = 0.0  # one of the values, so that a large offset costs no digits
    mean: float = 0.0  # measured from the origin
    squares: float = 0.0  # the sum of squared deviations from the mean
    least: float = np.inf
    greatest: float = -np.inf

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, values: Vector) -> "RunningMoments":
        if not len(values):
            return cls()
        deviations = values - values[0]
        mean = deviations.mean()
        squares = np.square(deviations - mean).sum()
        return cls(len(values), values[0], mean, squares, values.min(), values.max())

    @np.errstate(over="ignore")
    def merge(self, other: "RunningMoments") -> "RunningMoments":
        """Combine two sets of values, by the pairwise update of Chan, Golub and LeVeque (1983)."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        gap = (other.origin - self.origin) + (other.mean - self.mean)
        return RunningMoments(
            count,
            self.origin,
            self.mean + gap * other.count / count,
            self.squares + other.squares + gap**2 * self.count * other.count / count,
            min(self.least, other.least),
            max(self.greatest, other.greatest),
        )


@dataclass(frozen=True)
class Moments(Statistic):
    """The count, mean, sum of squares about the mean, minimum and maximum."""

    @property
    def key(self) -> str:
        return f"moments({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> RunningMoments:
        return RunningMoments.of(self.sample(*operands))

    def finish(self, summary: RunningMoments, second_pass: ValuePass) -> list[float]:
        self.require_values(summary.count)
        mean = summary.origin + summary.mean
        squares = min(summary.squares, LARGEST_SQUARES)
        return list(map(float, [summary.count, mean, squares, summary.least, summary.greatest]))


@dataclass(frozen=True)
class Quantiles(Statistic):
    """R's default quantiles (type 7) of the values that lie in the closed interval `within`."""

    probabilities: tuple[float, ...]
    within: tuple[float, float] = (-np.inf, np.inf)

    @property
    def key(self) -> str:
        return f"quantiles({self.variable}, {self.probabilities}, {self.within})"

    def sample(self, x: Operand) -> Vector:
        values = super().sample(x)
        return values[(self.within[0] <= values) & (values <= self.within[1])]

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> Sketch:
        return Sketch.of(self.sample(*operands), in_memory)

    def finish(self, summary: Sketch, second_pass: ValuePass) -> list[float]:
        self.require_values(summary.count)
        return [float(x) for x in quantiles(summary, self.probabilities, second_pass)]


@dataclass(frozen=True)
class Levels(Statistic):
    """The levels of a variable in their order, including any that are declared but unused."""

    @property
    def key(self) -> str:
        return f"levels({self.variable})"

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> LevelCounts:
        values = operands[0].factor()
        return LevelCounts.of(self.variable, values, values.keeps_unused)

    def finish(self, summary: LevelCounts, second_pass: ValuePass) -> list[str]:
        if summary.overflowed:
            raise too_many_levels(self.variable, len(summary.counts))
        return summary.in_order()
