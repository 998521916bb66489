"""Counting times in the step that they all share, such as a year, a month or five minutes."""

from dataclasses import dataclass
from fractions import Fraction
from math import lcm

import numpy as np

from leastwise.data.sources.times import DAYS, Times
from leastwise.support.arrays import Indices, Vector
from leastwise.support.display.number_formats import format_number
from leastwise.support.errors import LeastwiseError, plural

# A step may be as small as the least gap between two times, divided by this.
_MOST_PARTS = 1_000
_ROUNDING = 1e-6  # A time may miss a whole step by this share of the least gap.


@dataclass(frozen=True)
class TimeSteps:
    """The number of steps from the first time to each, and the step in words."""

    counts: Indices
    step: str


def time_steps(times: Vector, clock: Times | None, name: object) -> TimeSteps:
    """Return the steps of some distinct, ascending times, which have the unit of any `clock`.

    Dates on the same day of their months, or all on the last, are counted in months. The error for
    times that share no step calls them `name`.
    """
    unit = clock.unit.removesuffix("s") if clock else None
    if clock and not clock.is_span:
        days = Times(times, clock.unit, clock.zone).on_clock_of(DAYS).values
        # The same hour of each day counts in whole days, even if the clocks change.
        if np.ptp(days % 1) < 1e-9:
            times, unit = np.floor(days), "day"
            dates = times.astype("datetime64[D]")
            months = dates.astype("datetime64[M]")
            if np.ptp(dates - months) == 0 or ((dates + 1).astype("datetime64[M]") > months).all():
                times, unit = months.astype(float), "month"
    if len(times) < 2:
        return TimeSteps(np.zeros(len(times), np.intp), "1")
    gaps = np.diff(times)
    if clock and not clock.is_span:
        # The seconds since 1970 are too many for a float to hold more than their microseconds.
        gaps = gaps.round(6)
    step = _shared_step(gaps, name)
    counts = np.append(0, np.rint(gaps / step).astype(np.intp).cumsum())
    if unit is None:
        return TimeSteps(counts, format_number(step, 6))
    if step.is_integer():
        return TimeSteps(counts, plural(int(step), unit))
    return TimeSteps(counts, f"{format_number(step, 6)} {unit}s")


def _shared_step(gaps: Vector, name: object) -> float:
    """Return the largest step of which every gap is a multiple."""
    if not gaps.all():
        raise LeastwiseError(
            f"Some values of {name} are too close, for their size, to measure the gap between "
            "them. Give the time since the first, or the number of each period."
        )
    if not (gaps % 1).any() and gaps.max() < 2**53:
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    # The least gap is cut into ever more parts, until the gap that fits worst is whole parts too.
    multiples, parts = gaps / gaps.min(), 1
    while parts <= _MOST_PARTS:
        misses = np.abs(multiples - np.rint(multiples * parts) / parts)
        if misses.max() < _ROUNDING:
            return float(gaps.sum() / np.rint(multiples * parts).sum())
        nearest = Fraction(multiples[misses.argmax()]).limit_denominator(_MOST_PARTS)
        parts = max(lcm(parts, nearest.denominator), parts + 1)
    raise LeastwiseError(
        f"The values of {name} are not whole numbers of any one step. Round them to the step that "
        f'you mean, as in time="round({name})", or give the number of each period.'
    )
