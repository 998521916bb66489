"""Matplotlib's choices of ticks, thinned until their labels fit along the axis."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis, XAxis

from leastwise.support.arrays import Vector

dates: Any = matplotlib.dates  # it has no type annotations
CHARACTER_WIDTH = 0.64  # the width of a digit or a wide letter, as a share of the font's size
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class FittingTicks(ticker.Locator):
    """The first of some `choices` of ticks whose labels keep apart, at the axis's present size.

    With `stays_inside`, a tick is dropped if its label would reach past an end of the axis, where
    the labels of the next panel begin.
    """

    stays_inside = False

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted

    def choices(self, low: float, high: float) -> Iterator[Vector]:
        """Sets of ticks for an axis from `low` to `high`, from the most to the fewest."""
        raise NotImplementedError

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        slack = 1e-10 * (high - low)
        fewest = np.empty(0)
        for choice in self.choices(low, high):
            ticks = choice[(low - slack <= choice) & (choice <= high + slack)]
            if not len(ticks):
                continue
            starts, ends = _label_ends(axis, ticks)
            if self.stays_inside:
                is_inside = (starts > -0.04) & (ends < 1.04)
                ticks, starts, ends = ticks[is_inside], starts[is_inside], ends[is_inside]
            if len(ticks) > 1 and _are_apart(starts, ends):
                return ticks
            fewest = ticks if len(ticks) else fewest
        return fewest[:: max(len(fewest) - 1, 1)] if len(fewest) > 2 else fewest[:1]


class RoundTicks(FittingTicks):
    """Ticks at round numbers, and with `is_whole` at whole numbers only."""

    def __init__(self, wanted: int, is_whole: bool = False) -> None:
        super().__init__(wanted)
        self.is_whole = is_whole

    def choices(self, low: float, high: float) -> Iterator[Vector]:
        steps = [1, 2, 5, 10] if self.is_whole else [1, 2, 2.5, 5, 10]
        # If even two steps leave too few ticks, a finer step may have some that fit.
        for bins in [*range(self.wanted, 1, -1), self.wanted + 2]:
            locator = ticker.MaxNLocator(bins, steps=steps, integer=self.is_whole)
            ticks = np.asarray(locator.tick_values(low, high))
            yield ticks[ticks % 1 == 0] if self.is_whole and high - low >= 1 else ticks


class ChosenTicks(RoundTicks):
    """Ticks at the given `places` if their labels fit, and otherwise at round numbers."""

    def __init__(self, places: Sequence[float]) -> None:
        super().__init__(5)
        self.places = np.sort(places)

    def choices(self, low: float, high: float) -> Iterator[Vector]:
        yield self.places
        yield from super().choices(low, high)


class LogTicks(FittingTicks):
    """Ticks at round numbers on a log axis, whether it spans many powers of ten or part of one."""

    def choices(self, low: float, high: float) -> Iterator[Vector]:
        if low <= 0 or high < 6 * low:
            yield from (even[even > 0] for even in RoundTicks(self.wanted).choices(low, high))
            return
        exponents = np.arange(math.ceil(math.log10(low)) - 1, math.floor(math.log10(high)) + 1)
        powers = 10.0**exponents
        every = [np.outer(powers, multiples).ravel() for multiples in ([1, 2, 5], [1, 3])]
        every += [powers[exponents % step == 0] for step in range(1, len(powers) + 1)]
        for ticks in every:
            if np.count_nonzero((low <= ticks) & (ticks <= high)) <= self.wanted + 2:
                yield ticks

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        locator = ticker.LogLocator()
        locator.set_axis(self.axis)
        return locator.nonsingular(v0, v1)


class DateTicks(FittingTicks):
    """Matplotlib's ticks for dates. With `whole_days`, all fall at midnight."""

    def __init__(self, wanted: int, whole_days: bool) -> None:
        super().__init__(wanted)
        self.whole_days = whole_days

    def choices(self, low: float, high: float) -> Iterator[Vector]:
        locator = dates.AutoDateLocator("UTC", minticks=2, maxticks=7)
        locator.set_axis(self.axis)
        ticks = np.array(locator())
        ticks = ticks[ticks % 1 == 0] if self.whole_days else ticks
        for step in range(max(1, math.ceil(len(ticks) / (self.wanted + 2))), len(ticks) + 1):
            yield ticks[::step]


class WholeLabels(ticker.ScalarFormatter):
    """Matplotlib's labels, unless it would write a common factor or offset at the axis's end.

    That is easily missed, and runs into a title or the next panel. Each label then stands alone.
    """

    def format_ticks(self, values: list[float]) -> list[str]:
        labels = super().format_ticks(values)
        return list(map(plain_number, values)) if super().get_offset() else labels

    def get_offset(self) -> str:
        return ""


def plain_number(value: float, _: object = None) -> str:
    """A tick's label, with a power of ten only if the value is very large or very small."""
    if value == 0 or 1e-4 <= abs(value) < 1e7:
        return f"{value:z,.12g}".replace("-", "−")
    digits, exponent = f"{value:.11e}".split("e")
    factor = digits.rstrip("0").rstrip(".").replace("-", "−")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if factor == "1" else f"{factor}×{power}"


def length_in_ems(axis: Axis) -> float:
    """The length of an axis, in multiples of the size of the font at its ticks."""
    box = axis.axes.bbox
    pixels = box.width if isinstance(axis, XAxis) else box.height
    return float(pixels * 72 / axis.figure.dpi / float(axis.majorTicks[0].label1.get_fontsize()))


def _label_ends(axis: Axis, ticks: Vector) -> tuple[Vector, Vector]:
    """Where each tick's label would start and end, with a little space, as shares of the axis."""
    scaled = axis.get_transform().transform
    first, last = sorted(scaled(np.asarray(axis.get_view_interval())))
    places = (scaled(ticks) - first) / (last - first)
    sizes = np.full(len(ticks), 1.3)
    if isinstance(axis, XAxis) and not axis.majorTicks[0].label1.get_rotation():
        labels = axis.get_major_formatter().format_ticks(ticks.tolist())
        sizes = 0.6 + CHARACTER_WIDTH * np.array([len(label) for label in labels])
    reach = sizes / 2 / length_in_ems(axis)
    return places - reach, places + reach


def _are_apart(starts: Vector, ends: Vector) -> bool:
    return bool((ends[:-1] <= starts[1:]).all())
