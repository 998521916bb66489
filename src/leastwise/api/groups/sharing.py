"""Whether the groups can share one design, and the checks that need all their rows at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import kind_of
from leastwise.data.sources.source import Source, StrayCellError, merge_each
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.grouping import Grouping, Groups
from leastwise.design.level_pass import checked_levels
from leastwise.design.levels import LevelCounts
from leastwise.design.polynomials import Recurrence
from leastwise.design.recipe import Recipe
from leastwise.design.statistics import ByGroup, UnlearnedError
from leastwise.design.stray_cells import is_misread
from leastwise.fitting.group_summaries import GroupSummaries, most_rows
from leastwise.fitting.responses import designs_of
from leastwise.formula.syntax import Expression, Name, is_call
from leastwise.linalg.basics import NARROW
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.errors import LeastwiseError, listing


def shared_designs(
    recipes: list[Recipe], source: Source, contrasts: Contrasts, can_share: bool
) -> list[Design]:
    """Return, for each response, the design of any group that has every level of the factors.

    The list is empty if the groups must be fitted one at a time. That is so if the estimator cannot
    share passes (`can_share`), if the formula or the subset needs a statistic of each group's own
    rows, as `scale` does, or if the model has no columns or more than `NARROW`. In memory, the
    statistics of `poly` are no obstacle, since `with_own_polynomials` finds them for all groups.
    """
    recipe = recipes[0]
    expressions = [*filter(None, [recipe.subset])]
    for variable in recipe.variables:
        is_batched = is_call(variable, "poly") and source.in_memory
        expressions += variable.children if is_batched else [variable]
    if can_share and _need_no_statistics(expressions, recipe, source):
        try:
            designs = designs_of(recipes, source, contrasts)
            return designs if 0 < len(designs[0].names) <= NARROW else []
        except StrayCellError:
            raise
        except LeastwiseError:
            pass  # the error may not arise in every group; those where it does will report it
    _require_no_stray_cells(recipe, source)
    return []


def with_own_polynomials(designs: list[Design], source: Source, grouping: Grouping) -> list[Design]:
    """Return the designs with each group's own orthogonal polynomials, if they have any."""
    recipe = designs[0].recipe
    statistics = _statistics_of(recipe, source)
    if not statistics:
        return designs
    groups = Groups(grouping, GroupSummaries.of(source, grouping, recipe, [], False).cells)

    def values_of(chunk: Chunk) -> tuple[Indices, Matrix]:
        chosen = recipe.chosen(designs[0].in_fitted_units(chunk))[0]
        operands = evaluate([x.variable for x in statistics], chosen, recipe.declared)
        return groups.find(chosen), np.array([x.vector() for x in operands])

    columns = list(dict.fromkeys([*grouping.columns, *recipe.columns]))
    parts = zip(*source.map(values_of, columns, most_rows()), strict=True)
    codes, table = (np.concatenate(each, axis=-1) for each in parts)
    learned = dict(recipe.learned)
    for statistic, values in zip(statistics, table, strict=True):
        known = (codes >= 0) & ~np.isnan(values)
        by_group = statistic.by_group(values[known], codes[known], len(groups))
        learned[statistic.key] = ByGroup(by_group, groups.find)
    return [replace(x, recipe=replace(x.recipe, learned=learned)) for x in designs]


def _statistics_of(recipe: Recipe, source: Source) -> list[Recurrence]:
    """Return all that a recipe has learned. `poly(x, z)` asks for one statistic after the other."""
    schema, found = source.schema(recipe.columns), list[Recurrence]()
    while True:
        known = {**recipe.declared, **{x.key: recipe.learned[x.key] for x in found}}
        try:
            evaluate(recipe.variables, schema, known)
        except UnlearnedError as error:
            found += cast(list[Recurrence], error.statistics)
        else:
            return found


def has_shared_subset(recipe: Recipe, source: Source) -> bool:
    """Return whether the subset, if any, is the same condition in every group.

    `x > mean(x)` is not, because each group has its own mean.
    """
    return recipe.subset is None or _need_no_statistics([recipe.subset], recipe, source)


def _need_no_statistics(expressions: Sequence[Expression], recipe: Recipe, source: Source) -> bool:
    """Return whether the expressions can be evaluated without first learning from the rows."""
    try:
        evaluate(expressions, source.schema(recipe.columns), recipe.declared)
    except UnlearnedError:
        return False
    return not recipe.matrices


def _require_no_stray_cells(recipe: Recipe, source: Source) -> None:
    """Refuse a predictor that is text only because of a few cells that are not numbers.

    This must be checked over all the rows. A group without such a cell would not notice, and would
    take the numbers for the levels of a factor.
    """
    schema = source.schema(recipe.columns)
    text = [name for name, column in schema.columns.items() if kind_of(column) == "text"]
    names = [x for x in recipe.formula.predictors if isinstance(x, Name) and x.name in text]
    if not names:
        return
    counts = source.reduce(
        lambda chunk: [
            LevelCounts.of(x.expression, x.factor()) for x in evaluate(names, chunk, {})
        ],
        merge_each,
        [x.name for x in names],
    )
    for found, kind in zip(counts, evaluate(names, schema, {}), strict=True):
        if is_misread(found.counts) and not all(map(str.isdecimal, found.counts)):
            checked_levels(found, kind, recipe, source)


def require_groups(summaries: GroupSummaries, ways: list[Expression], recipe: Recipe) -> None:
    """Refuse a grouping that has no groups, or very many that each hold a single row."""
    if summaries.rows_without_group and not len(summaries):
        raise LeastwiseError(
            f"There are no groups to fit: {listing(ways, last='or')} is missing in every row."
        )
    if not len(summaries):
        raise LeastwiseError(
            f"No rows meet the subset {recipe.subset}."
            if recipe.subset
            else "The data has no rows."
        )
    if limits.IDENTIFIER_LEVELS < len(summaries) == summaries.sums["rows"].sum():
        raise LeastwiseError(
            f"By {listing(ways)}, each of the {len(summaries):,} rows is a group of its own."
        )
