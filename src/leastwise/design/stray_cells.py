"""Telling a column of numbers gone wrong from a true factor."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from leastwise.data.sources import spelling
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor
from leastwise.data.sources.source import Source, StrayCellError, T
from leastwise.data.sources.spelling import is_number, looks_numeric
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Indices
from leastwise.support.errors import LeastwiseError, scan_with

_FEW_LEVELS = 20  # so few doses or days are plausible levels
_LEVELS_EXAMINED = 2_000


class NotNumericError(LeastwiseError):
    """Text is not what the formula needs. A stray cell, further on in a file, may be the cause."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = columns


def despite_stray_cells(source: Source, work: Callable[[Source], T]) -> T:
    """Start again on a corrected source whenever a column is not what its first cells showed."""
    while True:
        try:
            return work(source)
        except StrayCellError as stray:
            source = source.corrected(stray)
        except NotNumericError as error:
            raise next(filter(None, map(source.why_text, error.columns)), error) from None


def is_misread(counts: Mapping[str, int]) -> bool:
    """Whether text with these counts of each value is mostly numbers or dates."""
    examined = [x for x in itertools.islice(counts, _LEVELS_EXAMINED) if not spelling.is_mark(x)]
    patterns: list[Callable[[str], object]] = [looks_numeric]
    if sum(map(is_number, examined)) >= 3:
        patterns.append(spelling.looks_like_bound)
    if len(counts) > _FEW_LEVELS or sum("." in x for x in examined) > 5:
        patterns.append(spelling.looks_like_measurement)
    if len(counts) > _FEW_LEVELS:
        patterns += [spelling.looks_like_date, spelling.looks_like_time]
    numeric = [x for x in examined if len(x) < 50 and any(fits(x) for fits in patterns)]
    most_rows = 2 * sum(counts[x] for x in numeric) > sum(counts[x] for x in examined)
    return most_rows or (len(numeric) >= 5 and 2 * len(numeric) > len(examined))


def require_codes(variable: Expression, levels: Collection[str]) -> None:
    """Text that is all numbers is a factor, as in R, unless it has many decimal values."""
    if len(levels) > _FEW_LEVELS and all(map(is_number, levels)) and any("." in x for x in levels):
        raise NotNumericError(
            f"{variable} holds numbers stored as text. Write as.numeric({variable}), or "
            f"factor({variable}) if they really are categories.",
            variable.names(),
        )


def stray_rows(text: Factor) -> Indices:
    return np.flatnonzero(text.mapped([not is_number(level) for level in text.levels]) == 1)


def first_stray_cell(
    variable: Expression, text: Factor, chunk: Chunk, as_predictor: bool = False
) -> LeastwiseError:
    """The error for text where numbers belong."""
    strays = stray_rows(text)
    if not len(strays):
        unused = [level for level in text.levels if not is_number(level)]
        cause = f" (it holds '{unused[0][:60]}')" if unused else ""
        message = f"{variable} must be numeric, but is text{cause}. Write as.numeric({variable})."
        return NotNumericError(message, variable.names())
    cell = text.levels[text.codes[strays[0]]]
    found = f"{chunk.name_row(strays[0])} holds '{cell[:60]}'"
    if spelling.looks_like_date(cell):
        remedy = f"To count days, store it as dates, or write as.Date({variable}) for ISO dates."
    elif looks_numeric(cell) or spelling.looks_like_measurement(cell):
        remedy = "Store plain numbers, with one decimal mark throughout."
    else:
        mend = f"give {scan_with(missing=cell[:60])}" if chunk.origin.place else "empty it"
        remedy = f"Correct the cell, or if it marks a missing value, {mend}."
    if as_predictor:
        return LeastwiseError(
            f"{variable} looks numeric, but {found}. {remedy} If it really holds categories, "
            f"write factor({variable})."
        )
    message = f"{variable} must be numeric, but {found}."
    is_mostly_numbers = 2 * len(strays) < len(text.codes) or any(map(str.isdigit, cell))
    return LeastwiseError(f"{message} {remedy}" if is_mostly_numbers else message)
