"""A sentence of the report that gives one figure, with an interval in the same units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from leastwise.support.display.number_formats import in_prose
from leastwise.support.display.table import Table


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% limits, which are NaN if it has no standard error."""

    value: float
    low: float = math.nan
    high: float = math.nan
    df: float = math.nan

    def times(self, size: float) -> "Estimate":
        """The estimate for a step of this `size`, which must be positive."""
        return replace(self, value=size * self.value, low=size * self.low, high=size * self.high)

    @property
    def has_interval(self) -> bool:
        return not (math.isnan(self.low) or math.isnan(self.high))

    @property
    def clarity(self) -> float:
        """The distance from 0 in widths of the interval, or 0 if there is no interval."""
        return abs(self.value) / (self.high - self.low) if self.high > self.low else 0.0


def estimates_in(table: Table) -> Iterator[Estimate]:
    """Yield each row of a table that has the columns of `tidy`."""
    columns = dict(table.items())
    names = [x for x in ("estimate", "conf_low", "conf_high", "df") if x in columns]
    for row in range(len(table.rows)):
        yield Estimate(*(float(columns[name][row]) for name in names))


@dataclass(frozen=True)
class Amount:
    """An estimate in words, such as "5.3 lower", and its interval, such as "4.2 to 6.5 lower".

    `is_change` says that the estimate is a difference, so that it matters which side of 0 it is on.
    """

    estimate: Estimate
    text: str
    limits: str
    is_change: bool = True

    @classmethod
    def of_difference(
        cls, estimate: Estimate, unit: str = "", shown: Callable[[float], float] = float
    ) -> "Amount":
        """So much higher or lower. `shown` must be increasing, and must leave 0 as it is."""
        value, low, high = map(shown, (estimate.value, estimate.low, estimate.high))
        sign = unit if unit == "%" else ""  # a longer unit is not repeated in the interval
        below, above = (f"{in_prose(abs(x))}{sign}" for x in (low, high))
        if low >= 0:
            limits = f"{below} to {above} higher"
        elif high <= 0:
            limits = f"{above} to {below} lower"
        else:
            limits = f"{below} lower to {above} higher"
        direction = "lower" if value < 0 else "higher"
        return cls(estimate, f"{in_prose(abs(value))}{unit} {direction}", limits)

    @classmethod
    def of_ratio(cls, exponent: Estimate) -> "Amount":
        """So many times as large, with enough digits to show how far the ratio is from 1."""
        ends = [exponent.value, exponent.low, exponent.high]
        size = max(abs(x) for x in ends if not math.isnan(x))
        zeros = -math.floor(math.log10(size)) if 0 < size < 1 else 0
        value, low, high = (in_prose(exp(x), min(max(zeros + 2, 3), 12)) for x in ends)
        return cls(exponent, f"{value} times as large", f"{low} to {high}")

    @classmethod
    def of_value(
        cls,
        estimate: Estimate,
        unit: str = "",
        shown: Callable[[float], float] = float,
        is_change: bool = False,
    ) -> "Amount":
        """A plain number. `shown` must be monotonic within the interval."""
        ends = sorted(map(shown, (estimate.low, estimate.high)))
        limits = " to ".join(f"{in_prose(x)}{unit}" for x in ends)
        return cls(estimate, f"{in_prose(shown(estimate.value))}{unit}", limits, is_change)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the data leaves it open that there is no such change at all."""
        estimate = self.estimate
        return not estimate.has_interval or (self.is_change and estimate.low <= 0 <= estimate.high)


@dataclass(frozen=True)
class Statement:
    """A sentence in three parts. The page writes a `lead` once for all the sentences that share it.

    A statement with no amount is a remark, and its `lead` is the whole of it.
    """

    lead: str
    amount: Amount | None = None
    tail: str = ""
    caveat: str = ""  # a further sentence, on why the figure deserves less trust

    def __str__(self) -> str:
        if self.amount is None:
            return self.lead
        return " ".join(filter(None, [self.lead, self.amount.text, self.tail])) + "."

    def without_interval(self) -> "Statement":
        if self.amount is None:
            return self
        return replace(
            self, amount=replace(self.amount, estimate=Estimate(self.amount.estimate.value))
        )


def exp(value: float) -> float:
    """The exponential, which is infinite where `math.exp` would be near to overflowing."""
    return math.inf if value >= 700 else math.exp(value)
