"""Dates as people write them. A spelling is accepted only if no other would give other dates."""

import datetime as dt
import re
from collections.abc import Sequence

import polars as pl

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}|\d\d?[- ]{_MONTH}[- "
    rf"](?:\d\d){{1,2}}|{_MONTH} \d\d?, \d{{4}}"
)
_DATE = re.compile(rf"(?P<day>{_DAY})(?P<time>[ T]\d\d?:\d\d.*)?", re.IGNORECASE)
_TIMES = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z"]


def looks_like_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def look_like_serials(name: str, cells: Sequence[str]) -> bool:
    """Whether these may be dates, from 1954 to 2091, that lost their format in a spreadsheet."""
    is_named_so = re.search(r"(?i)(?<![a-z])(date|day|datum|fecha)(?![a-z])", name) is not None
    return is_named_so and all(re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell) for cell in cells)


def formats_for(cell: str) -> list[str]:
    """The formats in which this cell might be written."""
    match = _DATE.fullmatch(cell)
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


def best_formats(cells: pl.Series, forms: Sequence[str]) -> list[str]:
    """The formats that read the most cells."""
    counts = {form: parse_dates(cells, form).count() for form in forms}
    return [form for form, count in counts.items() if count == max(counts.values())]


def example(form: str) -> str:
    return dt.date(2024, 1, 31).strftime(re.split(r"[ T]%[HIT]", form)[0])
