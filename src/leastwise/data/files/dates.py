"""This module finds the strftime formats that could read a column of dates, and parses by them.

Several formats may fit, as for 03/04/2024. All are kept, so that the column's reader can refuse any
date on which they disagree.
"""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from leastwise.data.sources.spelling import looks_like_date
from leastwise.data.sources.times import NO_ONE_ZONE

_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z"]
_START_OF_TIME = r"[ T_]?(?=%-?[HITRXcs])"  # where a format turns from the day to the time of day


def look_like_serials(name: str, cells: Sequence[str]) -> bool:
    """Return whether a column may hold dates that a spreadsheet saved as its day numbers.

    Its name must say date or day, and its numbers must run from 20000 to 69999, or 1954 to 2091.
    """
    is_named_so = re.search(r"(?i)(?<![a-z])(date|day)(?![a-z])", name) is not None
    return is_named_so and all(re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell) for cell in cells)


def formats_of(texts: Sequence[str], given: str | None) -> tuple[str, ...]:
    """Return the formats that read the most cells, or none if they read half of them or fewer.

    The user's `given` format is tried before any guess. The first format returned is preferred.
    """
    example = max(filter(None, map(looks_like_date, texts)), key=re.Match.end, default=None)
    guessed = _formats_for(example) if example and not all(map(_is_season, texts)) else []
    for forms in ([given] if given else [], guessed):
        if not forms:
            continue
        cells = pl.Series(texts)
        best = best_formats(cells, forms)
        if 2 * parse_dates(cells, best[0]).count() > len(cells):
            # A format that starts with a two-digit year stays a rival only if it puts the dates
            # closer together than the preferred format does.
            spreads = [np.nanstd(parse_dates(cells, x).to_physical().to_numpy()) for x in best]
            rivals = zip(best[1:], spreads[1:], strict=True)
            return best[0], *(x for x, spread in rivals if x[:2] != "%y" or spread < spreads[0])
    return ()


def _is_season(cell: str) -> bool:
    """Return whether a cell could name two consecutive years, as 2010-11 does, and not a month."""
    return cell[:4].isdecimal() and cell[4:] == f"-{(int(cell[:4]) + 1) % 100:02}"


def _formats_for(example: re.Match[str]) -> list[str]:
    """Return every format that could have written the date that `looks_like_date` matched."""
    day, time = example["day"], example["time"]
    mark = next(character for character in day if not character.isalnum())
    first, *middle, last = day.split(mark)
    year = "%Y" if len(last) == 4 else "%y"
    if first.isalpha():
        orders = [f"%B %d, {year}" if middle else "%B %Y"]
    elif len(first) == 4:
        orders = ["%Y %m %d" if middle else "%Y %m"]
    elif re.search("[A-Za-z]", day):
        orders = [f"%d %B {year}"]
    else:
        orders = [f"%d %m {year}"]
        if mark != ".":  # dates with full stops are never written month first
            orders.append(f"%m %d {year}")
        if year == "%y":
            orders.append("%y %m %d")
    days = [order.replace(" ", mark) for order in orders]
    return [day + time[0] + clock for day in days for clock in _TIME_FORMATS] if time else days


def parse_dates(cells: pl.Series, form: str, unit: Literal["us", "ns"] = "us") -> pl.Series:
    """Return the cells as dates or instants, with null where one is not in the format `form`.

    If the format has a time of day, a cell that has only a date means midnight.
    """
    form = form.replace(".%f", "%.f").replace("%f", "%6f")  # Polars' own %f counts nanoseconds
    if re.search("%[HI]", form) and "%M" not in form:  # Polars needs minutes with an hour
        cells, form = cells + " 00", form + " %M"
    if "%p" not in form:
        form = form.replace("%I", "%H")
    day, *clock = re.split(_START_OF_TIME, form, maxsplit=1)
    parsed = cells.str.to_date(day or "%F", strict=False)
    if clock:
        moments = cells.str.to_datetime(form, time_unit=unit, strict=False)
        parsed = moments.dt.replace_time_zone(None).fill_null(
            parsed.cast(pl.Datetime(unit), strict=False)
        )
    # %Y would read a two-digit year such as 24 as the year 24, which nobody means.
    return parsed.set((parsed.dt.year() < 100).fill_null(False), None)


def zone_of(cells: pl.Series) -> str | None:
    """Return the time zone that offsets such as +09:00 imply, or None if the cells have none.

    Polars has names only for offsets of whole hours, and their sign is reversed: +09:00 is
    Etc/GMT-9. Offsets that differ, or that have no such name, give `NO_ONE_ZONE`.
    """
    ends = cells.str.extract(r":\d\d(?:\.\d+)? ?(Z|[-+][\d:]+)$").drop_nulls().unique()
    offsets = {int(end.replace("Z", "+").replace(":", "").ljust(5, "0")) for end in ends}
    if not offsets:
        return None
    hours, minutes = divmod(min(offsets), 100)
    if len(offsets) > 1 or minutes or abs(hours) > 12:
        return NO_ONE_ZONE
    return f"Etc/GMT{-hours:+}" if hours else "UTC"


def best_formats(cells: pl.Series, forms: Sequence[str]) -> tuple[str, ...]:
    """Return the formats that tie for reading the most cells, in their given order."""
    counts = {form: parse_dates(cells, form).count() for form in forms}
    return tuple(form for form, count in counts.items() if count == max(counts.values()))


def example(form: str) -> str:
    """Return 31 January 2024 as this format writes it, for a message."""
    return dt.date(2024, 1, 31).strftime(re.split(_START_OF_TIME, form)[0])
