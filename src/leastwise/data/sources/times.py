"""Dates, instants and lengths of time, and putting them on one clock."""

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
# For instants whose local clock is not known. It is a real name, so that Polars can carry it.
NO_ONE_ZONE = "Etc/Universal"
_SECONDS = {"days": 86_400, "seconds": 1}


@dataclass(frozen=True, eq=False)
class Times:
    """Counted from 1970 as in R: in UTC if there is a zone, and else as the clock reads."""

    values: Vector
    unit: Literal["days", "seconds"]
    zone: str | None = None  # a name such as Asia/Tokyo, or an offset such as +0530
    is_span: bool = False  # lengths of time

    def __getitem__(self, rows: Selector) -> "Times":
        return replace(self, values=self.values[rows])

    def __float__(self) -> float:
        return float(self.values)

    def on_clock_of(self, other: "Times") -> "Times":
        """In the other's unit and zone. A time without a zone is a reading of the same clock."""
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
        """On this clock. An offset fixes an instant, but moves no local date."""
        offsets = [x.utcoffset() if self.zone or self.unit == "seconds" else None for x in moments]
        if not self.zone and any(offsets):
            raise unwanted_zone(name)
        readings = np.array([(x.replace(tzinfo=None) - EPOCH).total_seconds() for x in moments])
        values = (readings - [x.total_seconds() if x else 0 for x in offsets]) / _SECONDS[self.unit]
        if (is_local := np.array([x is None for x in offsets], bool)).any():
            values[is_local] = Times(readings[is_local], "seconds").on_clock_of(self).values
        return np.asarray(values)

    def label(self, identity: complex) -> str:
        """What the clock reads. The second time that it does so, in autumn, its offset follows."""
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
        return f"{text[:26]}{nanoseconds:03}{text[26:]}" if nanoseconds else text


DAYS = Times(np.empty(0), "days")


def unwanted_zone(name: object) -> LeastwiseError:
    return LeastwiseError(f"The fit's times have no time zone, but {name} has one. Drop it.")


def zone_name(zone: dt.tzinfo | None) -> str | None:
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return f"{EPOCH.replace(tzinfo=dt.timezone(offset)):%z}" if offset else "UTC"
    from_file = re.search(r"zoneinfo/(.+)'", repr(zone))  # dateutil shows only its path
    return from_file[1] if from_file else str(zone)


def _instants(readings: Vector, zone: str) -> Vector:
    """A repeated reading means its first instant, and a skipped midnight the start of its day."""
    unchanged = readings - _utc_offsets(readings - _SECONDS["days"], zone)
    offsets = _utc_offsets(unchanged, zone)
    changed = readings - offsets
    return np.where(_utc_offsets(changed, zone) == offsets, changed, unchanged)


def _utc_offsets(seconds: Vector, zone: str) -> Vector | float:
    """How far the zone's clock is ahead at each instant."""
    if zone == NO_ONE_ZONE:
        raise LeastwiseError(
            "These times have no one time zone, so a local date or hour is unknown. Give an "
            'offset, as in "2024-01-31T00:00+01:00", or convert the column to its zone first.'
        )
    if zone == "UTC" or zone[0] in "+-":
        return 0.0 if zone == "UTC" else -dt.datetime.strptime("1970" + zone, "%Y%z").timestamp()
    import polars as pl

    instants = (1000 * np.nan_to_num(seconds, posinf=0, neginf=0)).astype(np.int64).ravel()
    try:
        local = pl.Series(instants).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        raise LeastwiseError(f"There is no time zone '{zone}'.") from None
    clock = local.dt.replace_time_zone(None).to_physical().to_numpy()
    return np.reshape((clock - instants) / 1000, np.shape(seconds))
