"""Dates as people write them. A spelling is accepted only if no other would give other dates."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from leastwise.data.sources.spelling import looks_like_date
from leastwise.data.sources.times import NO_ONE_ZONE

_TIMES = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z"]
_CLOCK = r"[ T_]?(?=%-?[HITRXcs])"


def look_like_serials(name: str, cells: Sequence[str]) -> bool:
    """Whether these may be dates, from 1954 to 2091, that lost their format in a spreadsheet."""
    is_named_so = re.search(r"(?i)(?<![a-z])(date|day)(?![a-z])", name) is not None
    return is_named_so and all(re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell) for cell in cells)


def formats_of(texts: Sequence[str], given: str | None) -> tuple[str, ...]:
    """The formats that read most of the cells, if they are dates."""
    example = max(filter(None, map(looks_like_date, texts)), key=re.Match.end, default=None)
    guessed = _formats_for(example) if example and not all(map(_is_season, texts)) else []
    for forms in filter(None, [given and [given], guessed]):
        best = best_formats(cells := pl.Series(texts), forms)
        if 2 * parse_dates(cells, best[0]).count() > len(cells):
            # A short year could come first only if that packs the dates more closely.
            spans = [np.nanstd(parse_dates(cells, x).to_physical().to_numpy()) for x in best]
            rivals = zip(best[1:], spans[1:], strict=True)
            return best[0], *(x for x, span in rivals if x[:2] != "%y" or span < spans[0])
    return ()


def _is_season(cell: str) -> bool:
    """2010-11 among others of its kind is no month."""
    return cell[:4].isdecimal() and cell[4:] == f"-{(int(cell[:4]) + 1) % 100:02}"


def _formats_for(example: re.Match[str]) -> list[str]:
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
    else:  # dotted dates are never month first
        orders = [
            f"%d %m {year}",
            *[f"%m %d {year}"] * (mark != "."),
            *["%y %m %d"] * (year == "%y"),
        ]
    days = [order.replace(" ", mark) for order in orders]
    return [day + time[0] + clock for day in days for clock in _TIMES] if time else days


def parse_dates(cells: pl.Series, form: str, unit: Literal["us", "ns"] = "us") -> pl.Series:
    """Null where a cell is not in this format. In a column with times, a bare day is midnight."""
    form = form.replace(".%f", "%.f").replace("%f", "%6f")  # Polars' own %f counts nanoseconds
    if re.search("%[HI]", form) and "%M" not in form:  # it also insists on minutes
        cells, form = cells + " 00", form + " %M"
    form = form if "%p" in form else form.replace("%I", "%H")
    day, *clock = re.split(_CLOCK, form, maxsplit=1)
    parsed = cells.str.to_date(day or "%F", strict=False)
    if clock:
        moments = cells.str.to_datetime(form, time_unit=unit, strict=False)
        parsed = moments.dt.replace_time_zone(None).fill_null(
            parsed.cast(pl.Datetime(unit), strict=False)
        )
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
    return dt.date(2024, 1, 31).strftime(re.split(_CLOCK, form)[0])
