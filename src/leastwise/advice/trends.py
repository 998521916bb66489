"""A trend or a season that the model lacks, which passes for correlation between its errors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice import column_names
from leastwise.advice.other_columns import WiderRows
from leastwise.data.sources.columns import Column, Factor, numbers_in
from leastwise.data.sources.times import Times
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.syntax import Name
from leastwise.support.distributions import f_p_value, ratio

_RISK = 0.01
_LEAST_SHARE = 0.1  # a trend or a season must explain this share of the residual sum of squares
_MOST_TIMES = 3  # no more columns of time than this are tried
_LONGEST_SEASON = 24
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class TimeTerms:
    """The fit with a trend, a season or both, and words for those such as "a trend in year"."""

    fitted: FittedChunk
    words: list[str]
    terms: list[str]


def time_columns(rows: WiderRows) -> list[str]:
    """The fit's own time, or else the columns that look like a time and never go back."""
    if time := rows.fitted.fit.design.recipe.time:
        return [name for name in time.names() if name in rows.columns]
    found = []
    for name, column in rows.columns.items():
        if isinstance(column, Factor):
            if _are_rising_dates(column):
                found.append(name)
            continue
        values = numbers_in(column)
        are_years = 1500 < values[0] < 2200 and 1500 < values[-1] < 2200
        if isinstance(column, Times) or column_names.suggests_time(name) or are_years:
            steps = np.diff(values)
            if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
                found.append(name)
    return sorted(found, key=lambda name: not column_names.suggests_time(name))[:_MOST_TIMES]


def _are_rising_dates(column: Factor) -> bool:
    """Whether text holds dates such as 2020-01-31, which sort as text does, and never goes back."""
    if len(column.levels) < 2 or not all(map(_ISO_DATE.match, column.levels)):
        return False
    ranks = np.argsort(np.argsort(column.levels))
    return bool((np.diff(ranks[column.codes]) >= 0).all())


def is_one_series(rows: WiderRows) -> bool:
    """Whether the times tell all the rows apart, which they do not in a panel or a survey."""
    names = [*time_columns(rows), *filter(column_names.suggests_season, rows.columns)]
    columns = (rows.columns[name] for name in names)
    values = [x.codes if isinstance(x, Factor) else numbers_in(x) for x in columns]
    return bool(values) and bool(np.diff(values).any(axis=0).all())


def missing_time_terms(rows: WiderRows) -> TimeTerms | None:
    """The fit with the best trend and then the best season, as far as each is clearly needed."""
    times = time_columns(rows)
    has_trend = any(map(rows.is_predictor, times))
    # As a term, dates that are held as text would be a factor and no trend.
    numeric = [x for x in times if not isinstance(rows.columns[x], Factor)]
    trends = [] if has_trend else [(str(Name(x)), f"a trend in {x}") for x in numeric]
    seasons = [each for x in rows.columns for each in _seasons(x, rows.columns[x], x in times)]
    found = TimeTerms(rows.fitted, [], [])
    for choices in (trends, seasons[: 2 * _MOST_TIMES]):
        trials = [x for term, words in choices if (x := _extended(rows, found, term, words))]
        found = min(trials, key=lambda x: x.fitted.fit.scale, default=found)
    return found if found.terms else None


def _seasons(name: str, column: Column, is_time: bool) -> Iterator[tuple[str, str]]:
    """Yield the terms for the seasons that a column can give, each with its words."""
    text, values = Name(name), numbers_in(column)
    if isinstance(column, Times):
        if is_time and not column.is_span:
            yield f"months({text})", "a season by month"
            yield f"weekdays({text})", "a season by day of the week"
    elif is_time and 1500 < values[0] < 2200 and (values % 1).any():
        periods = round(1 / np.median(np.diff(np.unique(values))))
        if 2 <= periods <= _LONGEST_SEASON:
            yield f"factor(round({periods} * {text}) %% {periods})", "a season within the year"
    elif column_names.suggests_season(name) and not is_time:
        is_factor = isinstance(column, Factor)
        if (
            len(np.unique(column.codes if isinstance(column, Factor) else values))
            <= _LONGEST_SEASON
        ):
            yield str(text) if is_factor else f"factor({text})", f"a season by {name}"


def _extended(rows: WiderRows, before: TimeTerms, term: str, words: str) -> TimeTerms | None:
    """The fit with one more term, if that is both significant and large enough to matter."""
    small = before.fitted.fit
    after = rows.trial(small.design.formula.updated(f"~ . + {term}"))
    if after is None or after.fit.rank <= small.rank or after.fit.df_residual < 5:
        return None
    gain, added = small.residual_squares - after.fit.residual_squares, after.fit.rank - small.rank
    p_value = f_p_value(ratio(gain / added, after.fit.scale**2), added, after.fit.df_residual)
    if p_value < _RISK and gain >= _LEAST_SHARE * small.residual_squares:
        return TimeTerms(after, [*before.words, words], [*before.terms, term])
    return None
