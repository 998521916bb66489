"""This module holds dates, instants and durations, and converts them between units and zones."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leastwise.data.sources.long_numbers import remainders_of, with_remainders
from leastwise.support.arrays import Selector, Vector
from leastwise.support.errors import LeastwiseError

EPOCH = dt.datetime(1970, 1, 1)
# This zone marks instants whose local clock is unknown, as when their offsets from UTC differ. It
# is a real alias of UTC, so that Polars can carry it.
NO_ONE_ZONE = "Etc/Universal"
_SECONDS = {"days": 86_400, "seconds": 1}


@dataclass(frozen=True, eq=False)
class Times:
    """A column of times holds days or seconds since 1970, as in R, with NaN for a missing one.

    With a `zone`, the values count from midnight UTC. Without one, they are *readings* of a local
    clock, and count from midnight on that clock.
    """

    values: Vector
    unit: Literal["days", "seconds"]
    zone: str | None = None  # a name such as Asia/Tokyo, or an offset such as +0530
    is_span: bool = False  # whether the values are durations, which count from no origin

    def __getitem__(self, rows: Selector) -> "Times":
        return replace(self, values=self.values[rows])

    def __float__(self) -> float:
        return float(self.values)

    def on_clock_of(self, other: "Times") -> "Times":
        """Return these times in the unit and the zone of `other`.

        If only one of the two has a zone, the other's times are taken as local times in that zone.
        """
        zone = None if self.is_span else other.zone
        if (self.unit, self.zone) == (other.unit, zone):
            return self
        seconds = self.values * _SECONDS[self.unit]
        if self.zone and not zone:
            seconds = seconds + _utc_offsets(seconds, self.zone)
        elif zone and not self.zone:
            seconds = _instants(seconds, zone)
        values: Vector = np.asarray(seconds / _SECONDS[other.unit])
        if self.unit == other.unit:
            values = with_remainders(values, remainders_of(self.values))
        return Times(values, other.unit, zone, self.is_span)

    def counted(self, moments: Sequence[dt.datetime], name: object) -> Vector:
        """Return Python datetimes as numbers in this column's unit and zone.

        A moment with no offset from UTC is taken as a local time. If the column has no zone, an
        offset is ignored for dates, and refused for instants unless it is 0. `name` is what the
        refusal calls the moments.
        """
        offsets = [x.utcoffset() if self.zone or self.unit == "seconds" else None for x in moments]
        if not self.zone and any(offsets):
            raise unwanted_zone(name)
        readings = np.array([(x.replace(tzinfo=None) - EPOCH).total_seconds() for x in moments])
        values = (readings - [x.total_seconds() if x else 0 for x in offsets]) / _SECONDS[self.unit]
        if (is_local := np.array([x is None for x in offsets], bool)).any():
            values[is_local] = Times(readings[is_local], "seconds").on_clock_of(self).values
        return np.asarray(values)

    def label(self, identity: complex) -> str:
        """Return one time as text, in local time, for the name of a level.

        `identity` has the value as its real part, and any further nanoseconds as its imaginary
        part. When clocks go back and a local time recurs, its second occurrence shows its offset.
        """
        value, nanoseconds, offset = identity.real, int(identity.imag), None
        if np.isinf(value):
            return "Inf" if value > 0 else "-Inf"

        if self.zone and self.zone != NO_ONE_ZONE:
            ahead = float(_utc_offsets(np.array(value), self.zone))
            if value - _instants(np.array(value + ahead), self.zone) > 1:
                offset = dt.timezone(dt.timedelta(seconds=ahead))
            value += ahead
        moment = EPOCH + dt.timedelta(**{self.unit: value})
        if self.unit == "days":
            return str(moment.date())
        text = moment.replace(tzinfo=offset).isoformat(
            " ", "microseconds" if nanoseconds else "auto"
        )
        # The first 26 characters end with the microseconds, and any offset follows them.
        return f"{text[:26]}{nanoseconds:03}{text[26:]}" if nanoseconds else text


DAYS = Times(np.empty(0), "days")


def unwanted_zone(name: object) -> LeastwiseError:
    return LeastwiseError(f"The fit's times have no time zone, but {name} has one. Drop it.")


def zone_name(zone: dt.tzinfo | None) -> str | None:
    """Return a zone's name, such as Asia/Tokyo or UTC, or its fixed offset, such as +0530."""
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return f"{EPOCH.replace(tzinfo=dt.timezone(offset)):%z}" if offset else "UTC"
    from_file = re.search(r"zoneinfo/(.+)'", repr(zone))  # dateutil shows only its path
    return from_file[1] if from_file else str(zone)


def _instants(readings: Vector, zone: str) -> Vector:
    """Convert readings of the zone's clock to seconds since 1970 in UTC.

    When clocks go back, a repeated reading means its first occurrence. When they go forward, a
    skipped reading takes the offset from before the change, so a skipped midnight starts its day.
    """
    # The first guess uses the offset of a day earlier. It is replaced if the offset at that guess
    # gives a consistent answer.
    unchanged = readings - _utc_offsets(readings - _SECONDS["days"], zone)
    offsets = _utc_offsets(unchanged, zone)
    changed = readings - offsets
    return np.where(_utc_offsets(changed, zone) == offsets, changed, unchanged)


def _utc_offsets(seconds: Vector, zone: str) -> Vector | float:
    """Return how many seconds the zone's clock is ahead of UTC at each instant."""
    if zone == NO_ONE_ZONE:
        raise LeastwiseError(
            "These times have no one time zone, so a local date or hour is unknown. Give an "
            'offset, as in "2024-01-31T00:00+01:00", or convert the column to its zone first.'
        )
    if zone == "UTC":
        return 0.0
    if zone[0] in "+-":
        return -dt.datetime.strptime("1970" + zone, "%Y%z").timestamp()
    import polars as pl

    instants = (1000 * np.nan_to_num(seconds, posinf=0, neginf=0)).astype(np.int64).ravel()
    try:
        local = pl.Series(instants).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        raise LeastwiseError(f"There is no time zone '{zone}'.") from None
    clock = local.dt.replace_time_zone(None).to_physical().to_numpy()
    return np.reshape((clock - instants) / 1000, np.shape(seconds))
