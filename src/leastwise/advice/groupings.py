"""Finding a column that puts the rows in groups, within which the residuals are alike."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice import column_names
from leastwise.advice.other_columns import WiderRows
from leastwise.data.sources.columns import Column, Factor, numbers_in
from leastwise.design.ids import Ids
from leastwise.formula.syntax import Name, is_call
from leastwise.support.arrays import Indices, Vector
from leastwise.support.distributions import f_p_value, ratio

_RISK = 0.02  # the chance of a false alarm, which is divided among the columns (Bonferroni)
# With few rows, the other checks use up most of the risk. With many, there is power to spare.
_SMALL_RISK = 0.002
_MIDDLING_ROWS = range(50, 5_000)
_LEAST_CORRELATION = 0.005  # with less, only groups of hundreds could move a standard error
_LEAST_LEVELS = 4
_MANY_LEVELS = 15  # text with this many levels is taken for an id, whatever its name and layout
_DATE_OR_DECIMAL = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d{2,4}|-?\d*\.\d+")


@dataclass(frozen=True)
class Grouping:
    """A one-way analysis of variance of the residuals, by the levels of one column."""

    name: str
    ids: Ids
    correlation: float  # between two residuals of one group: the intraclass correlation
    p_value: float
    evidence: float  # twice the log of the likelihood ratio, as it would be for equal groups

    @classmethod
    def of(cls, name: str, ids: Ids, residuals: Vector, has_trend: bool = False) -> "Grouping":
        """With `has_trend`, what a cubic in the order of the levels explains is not counted.

        If that is most of what the levels explain, the column is a quantity and groups nothing.
        """
        sizes, n = np.bincount(ids.codes), len(residuals)
        means = np.bincount(ids.codes, residuals) / sizes
        df_within = n - ids.count
        within = ratio(np.square(residuals - means[ids.codes]).sum(), df_within)
        degree = min(3, ids.count - 3) if has_trend else 0
        powers = np.vander(np.linspace(-1, 1, ids.count), degree + 1) * np.sqrt(sizes)[:, None]
        scaled = means * np.sqrt(sizes)
        df = ids.count - degree - 1
        between = np.square(scaled - powers @ np.linalg.lstsq(powers, scaled)[0]).sum() / df
        smooth = np.square(scaled).sum() - scaled.dot(np.sqrt(sizes)) ** 2 / n - df * between
        if degree and f_p_value(ratio(smooth / degree, between), degree, df) < _RISK:
            return cls(name, ids, correlation=0, p_value=1, evidence=0)
        f = float(ratio(between, max(float(within), 1e-12 * between)))
        typical_size = (n - sizes @ sizes / n) / (ids.count - 1)
        evidence = (df + df_within) * np.log((df * f + df_within) / (df + df_within)) - df * np.log(
            f
        )
        correlation = (f - 1) / (f - 1 + typical_size)
        return cls(name, ids, correlation, float(f_p_value(f, df, df_within)), float(evidence))


def clearest_grouping(rows: WiderRows, residuals: Vector) -> Grouping | None:
    """The column that looks like an id and best explains these residuals, if any clearly does."""
    residuals = _drawn_in(residuals)
    tried = [Grouping.of(name, ids, residuals, has_trend) for name, ids, has_trend in _ids(rows)]
    risk = _RISK if len(residuals) in _MIDDLING_ROWS else _SMALL_RISK
    found = [
        x for x in tried if x.p_value < risk / len(tried) and x.correlation > _LEAST_CORRELATION
    ]
    found = [x for x in found if not _are_bands(x.ids, rows.fitted.matrix.target)]
    # A column that is named as an id wins against one that explains only a little more.
    return max(
        found,
        key=lambda x: x.evidence * (2 if column_names.suggests_id(x.name) else 1),
        default=None,
    )


def sorting_column(rows: WiderRows, residuals: Vector) -> Grouping | None:
    """The unused column that holds the rows in runs and best explains these residuals, if any."""
    found, residuals = [], _drawn_in(residuals)
    for name, column in rows.columns.items():
        if rows.is_predictor(name) or column_names.suggests_time(name):
            continue
        ids = ids_of(column)
        if ids and 2 <= ids.count <= len(residuals) / 3 and is_in_runs(ids):
            found.append(Grouping.of(name, ids, residuals))
    return max((x for x in found if x.p_value < _RISK), key=lambda x: x.evidence, default=None)


def _drawn_in(residuals: Vector) -> Vector:
    """The residuals with their far tails clipped, so that a wild row cannot mark out its group."""
    low, high = np.quantile(residuals, [0.01, 0.99])
    return np.clip(residuals, low, high)


def factor_columns(rows: WiderRows) -> list[str]:
    """The columns that the model has as factors with a main effect."""
    variables = rows.fitted.fit.design.variables
    mains = [term.variables[0] for term in rows.formula.terms if len(term) == 1]
    factors = [x for x in mains if variables[x].is_factor]
    plain = [x for x in factors if isinstance(x, Name) or is_call(x, "factor")]
    return [name for x in plain for name in x.names() if name in rows.columns]


def ids_of(column: Column) -> Ids | None:
    """The groups of a column of text, categories or whole numbers, or None for any other."""
    if isinstance(column, Factor):
        return Ids.of_numbers(column.codes)
    if not isinstance(column, np.ndarray) or (column != np.rint(column)).any():
        return None
    return Ids.of_numbers(numbers_in(column))


def is_in_runs(ids: Ids) -> bool:
    """Whether the rows of each group lie together."""
    return bool(np.count_nonzero(np.diff(ids.codes)) == ids.count - 1)


def _ids(rows: WiderRows) -> Iterator[tuple[str, Ids, bool]]:
    """Yield each column that looks like an id, its groups, and whether it may be a quantity.

    A quantity such as an age also has repeated values, but the residuals follow it smoothly.
    """
    design, size = rows.fitted.fit.design, rows.fitted.chunk.size
    recipe, modelled = design.recipe, factor_columns(rows)
    for name, column in rows.columns.items():
        is_unit = recipe.unit is not None and list(recipe.unit.names()) == [name]
        is_named = is_unit or column_names.suggests_id(name)
        is_other = rows.is_predictor(name) or column_names.suggests_time(name)
        is_other = is_other or _is_measured(column)
        if name in modelled or (is_other and not is_named) or (ids := ids_of(column)) is None:
            continue
        if ids.count < _LEAST_LEVELS or size - ids.count < max(5, 0.02 * size):
            continue
        sizes = np.bincount(ids.codes)
        # Rows that are dealt to groups at random give sizes whose variance is about their mean.
        is_even = sizes.var() <= 2 * sizes.mean() and sizes.mean() >= 2
        is_text = isinstance(column, Factor)
        is_numbered = is_text or np.ptp(ids.labels) < 1.1 * ids.count
        is_laid_out = is_in_runs(ids) or (is_even and is_numbered)
        # A few unequal categories, such as occupations, are a missing predictor and no sample.
        if ids.count >= _MANY_LEVELS:
            looks_like_id = sizes.mean() >= 2 and (is_text or is_laid_out)
        else:
            looks_like_id = ids.count > _LEAST_LEVELS and is_even and is_laid_out
        if not (is_named or looks_like_id):
            continue
        is_label = is_text or is_unit or column_names.says_id(name) or (is_named and is_laid_out)
        if is_label or not _is_histogram(sizes):
            yield name, ids, not is_label


def _is_measured(column: Column) -> bool:
    """Whether a column of text mostly holds dates or decimals, which are no labels of groups."""
    if not isinstance(column, Factor):
        return False
    levels = column.levels[:100]
    return sum(bool(_DATE_OR_DECIMAL.fullmatch(x)) for x in levels) > 0.8 * len(levels)


def _is_histogram(sizes: Indices) -> bool:
    """Whether neighbouring values are about equally common, though the sizes differ widely."""
    logs = np.log(sizes)
    return bool(logs.std() > 1 and np.square(np.diff(logs)).mean() < logs.var())


def _are_bands(ids: Ids, response: Vector) -> bool:
    """Whether the groups are ranges of the response, and so were made from it."""
    lows, highs = np.full(ids.count, np.inf), np.full(ids.count, -np.inf)
    np.minimum.at(lows, ids.codes, response)
    np.maximum.at(highs, ids.codes, response)
    order = np.lexsort([highs, lows])
    return bool((highs[order][:-1] <= lows[order][1:]).all())
