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
_MOST_LEVEL_TICKS = 15  # of more levels than this, only some are named, at even steps
dates: Any = matplotlib.dates  # it has no type annotations


@dataclass(frozen=True)
class Ruler:
    """The scale and the ticks of the x or the y axis, for one variable."""

    side: Side
    levels: Sequence[str] = ()  # the names of the levels, if the variable is a factor
    clock: Times | None = None  # the column, with its unit and zone, if it holds dates or instants
    is_log: bool = False

    @classmethod
    def of(cls, side: Side, variable: Predictor, scale: str | None) -> "Ruler":
        """The ruler for a variable, on the `scale` that the user asked for.

        By default the axis is logarithmic if the model uses only the variable's logarithm.
        """
        if variable.levels or variable.clock:
            return cls(side, variable.level_names, variable.clock)
        is_positive = not (variable.values <= 0).any()
        if scale == "log" and not is_positive:
            least = f"the least of {variable.name} is {in_prose(float(np.nanmin(variable.values)))}"
            raise LeastwiseError(f"{side}scale='log' needs positive values, but {least}.")
        if scale:
            return cls(side, is_log=scale == "log")
        return cls(side, is_log=variable.is_logged and is_positive)

    def places(self, values: Vector) -> Vector:
        """The coordinates at which to draw some values.

        Times become Matplotlib's date numbers, as the local clock reads. Other values are
        unchanged.
        """
        if not self.clock:
            return values
        zone = None if self.clock.zone == NO_ONE_ZONE else self.clock.zone
        days = replace(self.clock, values=values, zone=zone).on_clock_of(DAYS).values
        return np.asarray(days + dates.date2num(EPOCH))

    def lay(self, ax: Axes, ticks: int = 5) -> None:
        """Set the scale of the axis, and give it about `ticks` ticks if it shows dates or logs.

        This must come before the drawing, because densities and smooths follow the scale.
        """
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
            axis.set_major_locator(LogTicks(ticks))
            axis.set_major_formatter(lambda value, _: _plain(value))
            axis.set_minor_locator(ticker.NullLocator())

    def _name_levels(self, ax: Axes, axis: Axis, room: int) -> None:
        """Put the levels' names at the ticks, slanted if they need more than `room` characters."""
        count = len(self.levels)
        step = math.ceil(count / _MOST_LEVEL_TICKS)
        is_crowded = self.side == "x" and count * (1 + max(map(len, self.levels))) > room
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        texts = [short(level, 16) for level in self.levels[::step]]
        axis.set_ticks(range(0, count, step), texts, **slant if is_crowded else {})
        ax.set(**{f"{self.side}lim": (-0.6, count - 0.4)})


def scale_features(variables: Sequence[Predictor]) -> list[Feature]:
    """The feature "xscale" if any of these variables is a plain number, and else no feature."""
    return ["xscale"] if any(not (x.levels or x.clock) for x in variables) else []


def refuse_unused_log_scale(scale: str | None, rulers: Sequence[Ruler]) -> None:
    """Refuse a log scale that none of the rulers could apply, rather than ignore the option."""
    if scale == "log" and not any(ruler.is_log for ruler in rulers):
        raise LeastwiseError(f"{rulers[0].side}scale='log' needs numbers, not levels or dates.")


def shows_dates(axis: Axis) -> bool:
    return isinstance(axis.get_major_locator(), _DateTicks | dates.DateLocator)


def to_axis_scale(axis: Axis, values: Vector) -> Vector:
    """The values in units that are evenly spaced on the axis: their log₁₀ on a log axis."""
    return np.log10(values) if axis.get_scale() == "log" else values


def from_axis_scale(axis: Axis, values: Vector) -> Vector:
    """The inverse of `to_axis_scale`."""
    return 10**values if axis.get_scale() == "log" else values


def _plain(value: float) -> str:
    """A positive tick's label, with no exponent unless the value is extreme."""
    return f"{value:,.12f}".rstrip("0").rstrip(".") if 1e-7 < value < 1e12 else f"{value:g}"


class LogTicks(ticker.Locator):
    """Ticks at round numbers on a log axis, whether it spans many powers of ten or part of one."""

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
    """Matplotlib's ticks for dates, thinned to fit. With `whole_days`, all fall at midnight."""

    def __init__(self, wanted: int, whole_days: bool) -> None:
        self.wanted, self.whole_days = wanted, whole_days

    def __call__(self) -> Any:
        locator = dates.AutoDateLocator("UTC", minticks=2, maxticks=7)
        locator.set_axis(self.axis)
        ticks = np.array(locator())
        ticks = ticks[ticks % 1 == 0] if self.whole_days else ticks
        return ticks[:: max(1, math.ceil(len(ticks) / (self.wanted + 2)))]
