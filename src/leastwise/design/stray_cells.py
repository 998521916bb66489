"""Telling a true factor from a column of numbers that stray cells have turned into text."""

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

_FEW_LEVELS = 20  # up to this many distinct doses or dates are plausible as the levels of a factor
_LEVELS_EXAMINED = 2_000  # only this many levels are matched against patterns, to bound the time


class NotNumericError(LeastwiseError):
    """A variable is text where the formula needs numbers, or has too many levels.

    The cause may be a stray cell in one of the `columns`, further on in a file.
    """

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = columns


def retry_on_stray_cells(source: Source, work: Callable[[Source], T]) -> T:
    """Return `work(source)`, starting again on a corrected source after each stray cell.

    The first cells of a file decide the kind of each column, and a later cell may not fit that
    kind. If the work fails because such a cell made a column text, the error names the cell.
    """
    while True:
        try:
            return work(source)
        except StrayCellError as stray:
            source = source.corrected(stray)
        except NotNumericError as error:
            causes = filter(None, map(source.why_text, error.columns))
            raise next(causes, error) from None


def is_misread(counts: Mapping[str, int]) -> bool:
    """Whether a column of text, with these counts of each value, is mostly numbers or dates.

    It is if such values fill most rows, or if they are at least 5 and most of the distinct values.
    Bounds, measurements, dates and times could be the levels of a true factor, so each counts only
    with further evidence.
    """
    examined = [x for x in itertools.islice(counts, _LEVELS_EXAMINED) if not spelling.is_mark(x)]
    patterns: list[Callable[[str], object]] = [looks_numeric]
    if sum(map(is_number, examined)) >= 3:
        patterns.append(spelling.looks_like_bound)
    if len(counts) > _FEW_LEVELS or sum("." in x for x in examined) > 5:
        patterns.append(spelling.looks_like_measurement)
    if len(counts) > _FEW_LEVELS:
        patterns += [spelling.looks_like_date, spelling.looks_like_time]
    numeric = [x for x in examined if len(x) < 50 and any(fits(x) for fits in patterns)]
    in_most_rows = 2 * sum(counts[x] for x in numeric) > sum(counts[x] for x in examined)
    in_most_levels = len(numeric) >= 5 and 2 * len(numeric) > len(examined)
    return in_most_rows or in_most_levels


def require_codes(variable: Expression, levels: Collection[str]) -> None:
    """Refuse text that holds many distinct numbers, some of them with decimals.

    Those are measurements. Other text that is all numbers is taken for codes, and is a factor, as
    in R.
    """
    if len(levels) > _FEW_LEVELS and all(map(is_number, levels)) and any("." in x for x in levels):
        raise NotNumericError(
            f"{variable} holds numbers stored as text. Write as.numeric({variable}), or "
            f"factor({variable}) if they really are categories.",
            variable.names(),
        )


def stray_rows(text: Factor) -> Indices:
    """Return the positions of the rows whose text is not a number."""
    return np.flatnonzero(text.mapped([not is_number(level) for level in text.levels]) == 1)


def first_stray_cell(
    variable: Expression, text: Factor, chunk: Chunk, as_predictor: bool = False
) -> LeastwiseError:
    """Return the error for text where numbers belong, naming the first cell that is no number.

    `as_predictor` says that the variable could also be a factor, which the message then offers.
    """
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
