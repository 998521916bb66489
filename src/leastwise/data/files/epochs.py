"""This module converts the dates and durations of Stata, SPSS and SAS, which are plain numbers.

Only a column's display format says what the number counts. The format's family decides, whatever
its width, its separators or the order in which it shows the parts.
"""

import re

import numpy as np
import polars as pl

# These are the programs' epochs, in days since 1970.
_DAYS_TO_1960 = -3_653  # 1 January 1960, for Stata and SAS
_DAYS_TO_1582 = -141_428  # 14 October 1582, for SPSS
_DAY = 86_400  # seconds

_SPSS_DATE = re.compile(r"[AEJS]?DATE|QYR|MOYR|WKYR")
_SPSS_INSTANT = re.compile(r"DATETIME|YMDHMS")
_SPSS_DURATION = re.compile(r"[DM]?TIME")

_SAS_DATE = re.compile(
    r"DATE|DAY|DOWNAME|JUL(DAY|IAN)|MON(NAME|TH|YY)|QTRR?|YEAR|YYMON|NENGO|MINGUO|WEEK[UVW]"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|WEEKDAY|(WEEK|WORD)DAT[EX]"
    r"|([BE]|IS)8601DA|NLDATE\w*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_SAS_INSTANT = re.compile(
    r"DATE(TIME|AMPM)|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)"
    r"|NLDATM\w*|EURDFDT"
)
_SAS_DURATION = re.compile(r"TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601(T[MXZ]|LZ)|NLTIM(E|AP)")

_STATA_FORMAT = re.compile(r"%-?(?:t(?P<unit>[cCdwmqh])|d)(?P<shown>.*)")
# A format that shows only hours, minutes and seconds is taken for a duration.
_STATA_CLOCK_ONLY = re.compile(r"([Hh]{2}|MM|mm|SS|ss|\.s+|[aA]\.?[mM]\.?|[-.,:_ +]|!.)+")
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}  # Stata's months, quarters and half years
# Stata's %tC counts leap seconds. One was added just before each of these months began.
_LEAP_MONTHS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)


def from_spss(values: pl.Series, display: str) -> pl.Series:
    """Convert an SPSS column to dates, instants or durations, if its `display` format says so.

    SPSS counts seconds from the start of the Gregorian calendar.
    """
    family = _family(display)
    if _SPSS_DATE.fullmatch(family):
        return _dates(values / _DAY + _DAYS_TO_1582)
    if _SPSS_INSTANT.fullmatch(family):
        return _instants(values + _DAYS_TO_1582 * _DAY)
    return _durations(values) if _SPSS_DURATION.fullmatch(family) else values


def from_sas(values: pl.Series, display: str) -> pl.Series:
    """Convert a SAS column to dates, instants or durations, if its `display` format says so.

    SAS counts days or seconds from 1960.
    """
    family = _family(display)
    if _SAS_DATE.fullmatch(family):
        return _dates(values + _DAYS_TO_1960)
    if _SAS_INSTANT.fullmatch(family):
        return _instants(values + _DAYS_TO_1960 * _DAY)
    return _durations(values) if _SAS_DURATION.fullmatch(family) else values


def from_stata(values: pl.Series, display: str) -> pl.Series:
    """Convert a Stata column to dates, instants or durations, if its `display` format says so.

    Stata counts milliseconds, days or longer periods from 1960. A period becomes its first day.
    """
    if not (found := _STATA_FORMAT.fullmatch(display)):
        return values
    unit = found["unit"] or "d"
    counts = values.cast(pl.Float64)
    if unit == "d":
        return _dates(counts + _DAYS_TO_1960)
    if unit in "cC":
        if _STATA_CLOCK_ONLY.fullmatch(found["shown"]):
            return _durations(counts / 1000)
        seconds = counts / 1000 + _DAYS_TO_1960 * _DAY
        return _instants(_without_leap_seconds(seconds) if unit == "C" else seconds)
    periods = counts.floor().cast(pl.Int64)
    if unit == "w":  # every year has 52 weeks, of which the first starts on 1 January
        new_year = pl.date(1960 + pl.lit(periods // 52), 1, 1)
        return pl.select(new_year + pl.duration(weeks=pl.lit(periods % 52))).to_series()
    months = periods * _MONTHS_IN[unit]
    return pl.select(pl.date(1960 + pl.lit(months // 12), 1 + pl.lit(months % 12), 1)).to_series()


def _family(display: str) -> str:
    """Return a format's name without its width and decimals: `DATETIME` for `datetime23.2`."""
    return display.upper().rstrip("0123456789.")


def _dates(days: pl.Series) -> pl.Series:
    return days.cast(pl.Float64).floor().cast(pl.Int32).cast(pl.Date)


def _instants(seconds: pl.Series) -> pl.Series:
    return _microseconds(seconds).cast(pl.Datetime("us"))


def _durations(seconds: pl.Series) -> pl.Series:
    return _microseconds(seconds).cast(pl.Duration("us"))


def _microseconds(seconds: pl.Series) -> pl.Series:
    return (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Int64)


def _without_leap_seconds(seconds: pl.Series) -> pl.Series:
    """Subtract from each count of seconds since 1970 the leap seconds that it includes."""
    starts = np.array(_LEAP_MONTHS.split(), "datetime64[M]").astype("datetime64[s]").astype(float)
    counted = starts + np.arange(1, len(starts) + 1)
    return seconds - pl.Series(counted.searchsorted(seconds.to_numpy(), "right"))
