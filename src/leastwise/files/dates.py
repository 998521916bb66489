"""Dates as people write them. A spelling is accepted only if no other would give other dates."""

import datetime as dt
import re
from collections.abc import Sequence

import polars as pl

from leastwise.sources.spelling import looks_like_date
from leastwise.sources.times import NO_ONE_ZONE

_TIMES = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z"]


def look_like_serials(name: str, cells: Sequence[str]) -> bool:
    """Whether these may be dates, from 1954 to 2091, that lost their format in a spreadsheet."""
    is_named_so = re.search(r"(?i)(?<![a-z])(date|day|datum|fecha)(?![a-z])", name) is not None
    return is_named_so and all(re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell) for cell in cells)


def formats_for(cell: str) -> list[str]:
    """The formats in which this cell might be written."""
    match = looks_like_date(cell)
    assert match
    day, time = match["day"], match["time"]
    mark = next(character for character in day if not character.isalnum())
    first, *_, last = day.split(mark)
    year = "%Y" if len(last) == 4 else "%y"
    if first.isalpha():
        orders = [f"%B %d, {year}"]
    elif len(first) == 4:
        orders = ["%Y %m %d"]
    elif re.search("[A-Za-z]", day):
        orders = [f"%d %B {year}"]
    else:  # dotted dates are day first wherever they are used
        orders = [f"%d %m {year}", *([f"%m %d {year}"] if mark != "." else [])]
    days = [order.replace(" ", mark) for order in orders]
    return [day + time[0] + clock for day in days for clock in _TIMES] if time else days


def parse_dates(cells: pl.Series, form: str) -> pl.Series:
    """Null where a cell is not in this format. In a column with times, a bare day is midnight."""
    day, *clock = re.split(r"[ T](?=%[HIT])", form, maxsplit=1)
    dates = cells.str.to_date(day, strict=False)
    parsed = dates.cast(pl.Datetime("us")) if clock else dates
    if clock:
        moments = cells.str.to_datetime(form, time_unit="us", strict=False)
        parsed = moments.dt.replace_time_zone(None).fill_null(parsed)
    return parsed.set((parsed.dt.year() < 100).fill_null(False), None)  # 24 is not the year 24


def zone_of(cells: pl.Series) -> str | None:
    """From offsets such as +09:00. Polars has names only for whole hours, with east as minus."""
    ends = cells.str.extract(r":\d\d(?:\.\d+)? ?(Z|[-+][\d:]+)$").drop_nulls().unique()
    offsets = {int(end.replace("Z", "+").replace(":", "").ljust(5, "0")) for end in ends}
    if not offsets:
        return None
    hours, minutes = divmod(min(offsets), 100)
    if len(offsets) > 1 or minutes or abs(hours) > 12:
        return NO_ONE_ZONE
    return f"Etc/GMT{-hours:+}" if hours else "UTC"


def best_formats(cells: pl.Series, forms: Sequence[str]) -> tuple[str, ...]:
    """The formats that read the most cells."""
    counts = {form: parse_dates(cells, form).count() for form in forms}
    return tuple(form for form, count in counts.items() if count == max(counts.values()))


def example(form: str) -> str:
    return dt.date(2024, 1, 31).strftime(re.split(r"[ T]%[HIT]", form)[0])
