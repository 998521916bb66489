"""Mistakes in the data or in the formula, which would distort every other check."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.advice.curvature import LEAST_SHARE
from leastwise.advice.examination import refitted
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.suspects import Suspects
from leastwise.fitting.abilities import Has
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.distributions import f_p_value, ratio
from leastwise.support.errors import listing, plural, scan_with

INTERCEPT_RISK = 0.01  # the level of the test for a missing intercept
# The usual codes for a missing value are 99, -9999, 999.9 and the like. Surveys also use 98 and 888
# for other kinds of gap.
_CODE = re.compile(r"-9|-?(9+[789]|8{3,}|7{3,})(\.9+)?")


def missing_codes(sample: Sample) -> Iterator[Finding]:
    """Yield one finding for all the numeric columns that seem to hold a code such as -999."""
    design = sample.fit.design
    variables = [design.formula.response, *design.formula.predictors]
    factors = [v for v in design.formula.predictors if design.variables[v].is_factor]
    sentence_by_column: dict[str, str] = {}
    spellings: dict[str, None] = {}
    is_coded = np.zeros(sample.chunk.size, bool)
    for name in design.recipe.columns_of(v for v in variables if v and v not in factors):
        values = sample.chunk.columns[name]
        if isinstance(values, np.ndarray) and (codes := _codes_in(values)):
            is_code = np.isin(values, codes)
            spelled = [f"{code:.10g}" for code in codes]
            low = in_prose(float(np.nanmin(values[~is_code])))
            high = in_prose(float(np.nanmax(values[~is_code])))
            sentence_by_column[name] = (
                f"{name} is {listing(spelled, last='or')} in {plural(int(is_code.sum()), 'row')}"
                f"{'' if sample.is_whole else ' of the sample'}, "
                f"and otherwise lies between {low} and {high}."
            )
            spellings |= dict.fromkeys(spelled)
            is_coded |= is_code
    if sentence_by_column:
        rows = Suspects(sample, np.flatnonzero(is_coded))
        sentences = [*sentence_by_column.values(), "Such a number usually marks a missing value."]
        if sample.is_whole and sample.fit.has(Has.SUMS_OF_SQUARES):
            sentences.append(rows.effect_of_deleting())
        option = scan_with(missing=[*spellings] if len(spellings) > 1 else next(iter(spellings)))
        advice = f"Read a file with {option}. In a frame, make those cells missing."
        yield Finding(
            "missing_code", " ".join(sentences), advice, (), rows.labels, list(sentence_by_column)
        )


def _codes_in(values: Vector) -> list[float]:
    """The values that seem to be codes for a missing value.

    A code looks like 99 or -999, and is set off from the ordinary values by its sign or by a wide
    gap. At least one code must occur more than once.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # Where most values end in 9, they are prices and not codes.
    if len(distinct) < 3 or (distinct % 10 == 9).sum() > max(len(distinct) / 2, 3):
        return []
    low = next(filter(_is_ordinary, distinct), np.nan)
    high = next(filter(_is_ordinary, distinct[::-1]), np.nan)
    # The more often a value occurs, the smaller the gap that it needs. The gap is at least 5,
    # because the year 99 may follow the year 95.
    gap = np.maximum((high - low) / np.clip(counts - 1, 1, 4), 5)
    is_apart = (distinct < low - gap) | (distinct > high + gap) | ((distinct < 0) & (low >= 0))
    is_found = low < high and (counts[is_apart] > 1).any()
    return [float(x) for x in distinct[is_apart]] if is_found else []


def _is_ordinary(value: float) -> bool:
    return not _CODE.fullmatch(f"{value:.10g}")


def missing_intercept(fitted: FittedChunk) -> Iterator[Finding]:
    """Yield a finding if the formula has no intercept, and adding one clearly improves the fit."""
    before = fitted.fit
    if before.design.formula.intercept:
        return
    formula = replace(before.design.formula, intercept=True, typed=None)
    after = refitted(fitted, formula).fit
    gain = before.residual_squares - after.residual_squares
    # The rank does not rise if the columns of a factor already span the intercept.
    if after.rank <= before.rank or gain < LEAST_SHARE * before.residual_squares:
        return
    p_value = float(f_p_value(ratio(gain, after.scale**2), 1, after.df_residual))
    if p_value < INTERCEPT_RISK:
        message = (
            "The formula forces the fit through zero, but the data puts the intercept at "
            f"{in_prose(after.coefficients[0])} ({p_in_prose(p_value)}). That biases every "
            "coefficient, and R² is measured about zero, which flatters it."
        )
        advice = "Leave the intercept out only if the response must be 0 where the predictors are."
        offer = Offer.lowering_sigma(str(formula), before.scale, after.scale)
        yield Finding("missing_intercept", message, advice, [offer])


def dates_as_numbers(sample: Sample) -> Iterator[Finding]:
    """Yield a finding for each numeric predictor whose values all read as dates like 20200115."""
    for variable in sample.fit.design.formula.predictors:
        values = sample.chunk.columns.get(variable.name) if isinstance(variable, Name) else None
        if not isinstance(values, np.ndarray):
            continue
        if not 18_000_000 < values.min() <= values.max() < 22_000_000:
            continue
        months, days = divmod(values % 10_000, 100)
        are_dates = (np.isin(months, range(1, 13)) & np.isin(days, range(1, 32))).all()
        if are_dates and np.ptp(values // 100):  # within one month, such numbers do count days
            message = (
                f"{variable} holds numbers such as {values[0]:.0f}, which look like dates. "
                "As numbers they do not measure time: from 31 December to 1 January is 8,870."
            )
            advice = "Make it a column of dates, or write them as 2020-01-15 in the file."
            yield Finding("date_as_number", message, advice, terms=[str(variable)])
