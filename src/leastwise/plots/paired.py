"""The columns that a scatterplot matrix shows, gathered in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, Logical, numbers_in
from leastwise.data.sources.excerpts import Sampling
from leastwise.data.sources.source import Source, merge_each
from leastwise.design.levels import LevelCounts
from leastwise.design.recipe import Recipe
from leastwise.effects.predictors import Predictor, as_factor, level_counts
from leastwise.fitting.sample import MOST_ROWS
from leastwise.plots.looks import MOST_GROUPS
from leastwise.support.arrays import Mask
from leastwise.support.errors import LeastwiseError, listing

MOST_PAIRED = 14  # with more columns, the panels would be too small to read
MOST_LEVELS = 12  # a factor with more levels is left out


@dataclass(frozen=True)
class Paired:
    """The rows and columns that a scatterplot matrix draws."""

    columns: Sequence[Predictor]
    by: Predictor | None  # the factor that colours the points
    is_sampled: Mask  # the rows that were drawn at random
    is_extreme: Mask  # the rows that are among the most extreme in some numeric column
    total: int  # the number of complete rows in all the data
    notes: Sequence[str]  # sentences on the columns that were left out


def gather(
    source: Source, names: Sequence[str], by: str | None, recipe: Recipe | None, total: int
) -> Paired:
    """Read the columns `names` and `by` for all the complete rows, or a sample and the extremes.

    `recipe` decides which rows are complete, and without one they all are. `total` is the number of
    those rows.
    """
    every = list(dict.fromkeys([*names, by] if by else names))
    kinds = source.schema(every).columns
    factors = [x for x in every if x == by or isinstance(kinds[x], Factor | Logical)]
    numeric = [x for x in names if not isinstance(kinds[x], Factor | Logical)]

    def select(chunk: Chunk) -> list[Sampling | LevelCounts]:
        complete = recipe.frame(chunk).chunk if recipe else chunk
        values = np.array([numbers_in(complete.columns[x]) for x in numeric])
        values = values.reshape(len(numeric), complete.size)
        sampling = Sampling.of(complete, MOST_ROWS / max(total, 1), np.vstack([values, -values]))
        return [sampling, *(level_counts(x, complete) for x in factors)]

    sampling, *found = source.reduce(select, merge_each, every)
    assert isinstance(sampling, Sampling)
    counts = {x.variable.names()[0]: x for x in found if isinstance(x, LevelCounts)}
    excerpt, is_sampled, is_extreme = sampling.excerpt()
    ones = np.ones(excerpt.size)

    def variable(name: str, is_factor: bool) -> Predictor:
        if is_factor:
            return as_factor(name, excerpt, counts[name].in_order(), ones)
        return Predictor(name, excerpt.columns[name], numbers_in(excerpt.columns[name]), (), ones)

    shown, notes = _choose(names, {x: counts[x] for x in names if x not in numeric}, total)
    columns = [variable(name, name not in numeric) for name in shown]
    groups = _with_missing_level(variable(by, True)) if by else None
    if groups and len(groups.levels) > MOST_GROUPS:
        raise LeastwiseError(f"by can have up to {MOST_GROUPS} levels, and {by} has more.")
    return Paired(columns, groups, is_sampled, is_extreme, total, notes)


def _choose(
    names: Sequence[str], factors: Mapping[str, LevelCounts], total: int
) -> tuple[list[str], list[str]]:
    """The columns to show, and notes on those that are left out.

    Every numeric column is shown, and factors with few enough levels fill the room that is left.
    """
    most = min(MOST_LEVELS, max(total - 1, 2))  # a level for every row is an identifier
    level_totals = {name: len(levels.counts) for name, levels in factors.items()}
    eligible = [name for name, size in level_totals.items() if 0 < size <= most]
    room = max(MOST_PAIRED - (len(names) - len(factors)), 0)
    notes = []
    if too_many := [name for name, size in level_totals.items() if size > most]:
        notes.append(f"Too many levels, so left out: {listing(too_many)}.")
    if empty := [name for name, size in level_totals.items() if not size]:
        notes.append(f"Empty, so left out: {listing(empty)}.")
    if crowded_out := eligible[room:]:
        notes.append(f"No room, so left out: {listing(crowded_out)}.")
    shown = [name for name in names if name not in factors or name in eligible[:room]]
    if not 2 <= len(shown) <= MOST_PAIRED:
        problem = f"pairs shows from 2 to {MOST_PAIRED} columns, not {len(shown)}."
        raise LeastwiseError(" ".join([problem, *notes, "Choose some with columns=."]))
    return shown, notes


def _with_missing_level(by: Predictor) -> Predictor:
    """The factor with a level "NA" for its missing values, if it has any."""
    if not np.isnan(by.values).any():
        return by
    codes = np.nan_to_num(by.values, nan=len(by.levels))
    return replace(by, values=codes, levels=[*by.levels, "NA"])
