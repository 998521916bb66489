"""How a variable lies along an axis: as numbers, logarithms, dates or levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from leastwise.data.sources.times import DAYS, EPOCH, NO_ONE_ZONE, Times
from leastwise.effects.predictors import Predictor
from leastwise.plots.looks import short_and_distinct
from leastwise.plots.style_options import Feature
from leastwise.plots.ticks import (
    CHARACTER_WIDTH,
    DateTicks,
    LogTicks,
    RoundTicks,
    dates,
    length_in_ems,
    plain_number,
)
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError

Side = Literal["x", "y"]
# The room along the axis that a level's name needs, in multiples of the font's size.
_ROOM_IF_SLANTED = 1.9
_ROOM_IF_UPRIGHT = 1.15


@dataclass(frozen=True)
class Ruler:
    """The scale and the ticks of the x or the y axis, for one variable."""

    side: Side
    levels: Sequence[str] = ()  # the names of the levels, if the variable is a factor
    clock: Times | None = None  # the column, with its unit and zone, if it holds dates or instants
    is_log: bool = False
    is_whole: bool = False  # whether the values are whole numbers, such as years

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
        is_log = scale == "log" if scale else variable.is_logged and is_positive
        known = variable.values[np.isfinite(variable.values)]
        return cls(side, is_log=is_log, is_whole=len(known) > 0 and not (known % 1).any())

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
        """Set the scale of the axis, and give it about `ticks` ticks unless it shows levels.

        This must come before the drawing, because densities and smooths follow the scale.
        """
        axis = ax.xaxis if self.side == "x" else ax.yaxis
        if self.levels:
            self._name_levels(ax, axis)
        elif self.clock:
            axis.axis_date("UTC")
            locator = DateTicks(ticks, whole_days=self.clock.unit == "days")
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
        elif self.is_log:
            ax.set(**{f"{self.side}scale": "log"})
            axis.set_major_locator(LogTicks(ticks))
            axis.set_major_formatter(plain_number)
            axis.set_minor_locator(ticker.NullLocator())
        else:
            axis.set_major_locator(RoundTicks(ticks, self.is_whole))

    def _name_levels(self, ax: Axes, axis: Axis) -> None:
        """Put the levels' names at the ticks, turned if they would not fit side by side.

        If they would not fit even then, only some are named, at even steps.
        """
        count = len(self.levels)
        texts = short_and_distinct(self.levels, 16)
        room = length_in_ems(axis) / (count + 0.2)
        step = math.ceil(_ROOM_IF_UPRIGHT / room)
        turn: dict[str, Any] = {"rotation": 0}
        if self.side == "x" and CHARACTER_WIDTH * max(map(len, texts)) + 0.3 > room * step:
            turn = {"rotation": 90}
            if room >= _ROOM_IF_SLANTED and not axis.majorTicks[0].label1.get_rotation():
                turn = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(range(0, count, step), texts[::step], **turn)
        ax.set(**{f"{self.side}lim": (-0.6, count - 0.4)})


def scale_features(variables: Sequence[Predictor]) -> list[Feature]:
    """The feature "xscale" if any of these variables is a plain number, and else no feature."""
    return ["xscale"] if any(not (x.levels or x.clock) for x in variables) else []


def refuse_unused_log_scale(scale: str | None, rulers: Sequence[Ruler]) -> None:
    """Refuse a log scale that none of the rulers could apply, rather than ignore the option."""
    if scale == "log" and not any(ruler.is_log for ruler in rulers):
        raise LeastwiseError(f"{rulers[0].side}scale='log' needs numbers, not levels or dates.")


def shows_dates(axis: Axis) -> bool:
    return isinstance(axis.get_major_locator(), DateTicks | dates.DateLocator)


def to_axis_scale(axis: Axis, values: Vector) -> Vector:
    """The values in units that are evenly spaced on the axis: their log₁₀ on a log axis."""
    return np.log10(values) if axis.get_scale() == "log" else values


def from_axis_scale(axis: Axis, values: Vector) -> Vector:
    """The inverse of `to_axis_scale`."""
    return 10**values if axis.get_scale() == "log" else values
