"""How a variable lies along an axis: as numbers, logarithms, dates or levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import matplotlib.dates
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from leastwise.data.sources.times import DAYS, EPOCH, NO_ONE_ZONE, Times
from leastwise.effects.predictors import Predictor
from leastwise.plots.looks import short
from leastwise.plots.style_options import Feature
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError

Side = Literal["x", "y"]
_MOST_LEVEL_TICKS = 15
dates: Any = matplotlib.dates  # it has no type annotations


@dataclass(frozen=True)
class Ruler:
    side: Side
    levels: Sequence[str] = ()
    clock: Times | None = None
    is_log: bool = False

    @classmethod
    def of(cls, side: Side, variable: Predictor, scale: str | None) -> "Ruler":
        """Without a `scale`, it is logarithmic if the model uses only the variable's logarithm."""
        if variable.levels or variable.clock:
            return cls(side, variable.level_names, variable.clock)
        is_positive = not (variable.values <= 0).any()
        if scale == "log" and not is_positive:
            least = f"the least of {variable.name} is {in_prose(float(np.nanmin(variable.values)))}"
            raise LeastwiseError(f"{side}scale='log' needs positive values, but {least}.")
        return cls(side, is_log=scale == "log" if scale else variable.is_logged and is_positive)

    def places(self, values: Vector) -> Vector:
        """Times become Matplotlib's dates, as the local clock reads. Other values stay."""
        if not self.clock:
            return values
        zone = None if self.clock.zone == NO_ONE_ZONE else self.clock.zone
        days = replace(self.clock, values=values, zone=zone).on_clock_of(DAYS).values
        return np.asarray(days + dates.date2num(EPOCH))

    def lay(self, ax: Axes, ticks: int = 5) -> None:
        """This comes before the drawing, because densities and smooths follow the scale."""
        axis = ax.xaxis if self.side == "x" else ax.yaxis
        if self.levels:
            self._name_levels(ax, axis, room=7 * ticks + 1)
        elif self.clock:
            axis.axis_date("UTC")
            locator = _DateTicks(ticks, whole_days=self.clock.unit == "days")
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
        elif self.is_log:
            ax.set(**{f"{self.side}scale": "log"})
            axis.set_major_locator(_LogTicks(ticks))
            axis.set_major_formatter(lambda value, _: _plain(value))
            axis.set_minor_locator(ticker.NullLocator())

    def _name_levels(self, ax: Axes, axis: Axis, room: int) -> None:
        count, step = len(self.levels), math.ceil(len(self.levels) / _MOST_LEVEL_TICKS)
        is_crowded = self.side == "x" and count * (1 + max(map(len, self.levels))) > room
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        texts = [short(level, 16) for level in self.levels[::step]]
        axis.set_ticks(range(0, count, step), texts, **slant if is_crowded else {})
        ax.set(**{f"{self.side}lim": (-0.6, count - 0.4)})


def scale_features(variables: Sequence[Predictor]) -> list[Feature]:
    """A choice of scale needs numbers on some x axis."""
    return ["xscale"] if any(not (x.levels or x.clock) for x in variables) else []


def refuse_idle_scale(scale: str | None, rulers: Sequence[Ruler]) -> None:
    if scale == "log" and not any(ruler.is_log for ruler in rulers):
        raise LeastwiseError(f"{rulers[0].side}scale='log' needs numbers, not levels or dates.")


def shows_dates(axis: Axis) -> bool:
    return isinstance(axis.get_major_locator(), _DateTicks | dates.DateLocator)


def straightened(axis: Axis, values: Vector) -> Vector:
    """In the units along which the axis is even."""
    return np.log10(values) if axis.get_scale() == "log" else values


def unstraightened(axis: Axis, values: Vector) -> Vector:
    return 10**values if axis.get_scale() == "log" else values


def _plain(value: float) -> str:
    return f"{value:,.12f}".rstrip("0").rstrip(".") if 1e-7 < value < 1e12 else f"{value:g}"


class _LogTicks(ticker.Locator):
    """Round numbers, as many as fit, whether the axis spans many powers of ten or part of one."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted

    def __call__(self) -> Any:
        assert self.axis
        low, high = sorted(self.axis.get_view_interval())
        if low <= 0 or high < 6 * low:
            even = np.array(ticker.MaxNLocator(self.wanted).tick_values(low, high))
            return even[even > 0]
        powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for multiples in ([1, 2, 5], [1, 3], [1]):
            ticks = np.outer(powers, multiples).ravel()
            if len(ticks := ticks[(low <= ticks) & (ticks <= high)]) <= self.wanted + 2:
                break
        return ticks[:: math.ceil(len(ticks) / (self.wanted + 2))]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        locator = ticker.LogLocator()
        locator.set_axis(self.axis)
        return locator.nonsingular(v0, v1)


class _DateTicks(ticker.Locator):
    """Matplotlib's choice, thinned to fit, and with no hours between dates that have none."""

    def __init__(self, wanted: int, whole_days: bool) -> None:
        self.wanted, self.whole_days = wanted, whole_days

    def __call__(self) -> Any:
        locator = dates.AutoDateLocator("UTC", minticks=2, maxticks=7)
        locator.set_axis(self.axis)
        ticks = np.array(locator())
        ticks = ticks[ticks % 1 == 0] if self.whole_days else ticks
        return ticks[:: max(1, math.ceil(len(ticks) / (self.wanted + 2)))]
