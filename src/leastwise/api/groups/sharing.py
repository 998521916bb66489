"""Whether the groups can share one design, and the checks that need all their rows at once."""

from collections.abc import Sequence

from leastwise.data.sources.columns import kind_of
from leastwise.data.sources.source import Source, StrayCellError, merge_each
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.level_pass import checked_levels
from leastwise.design.levels import LevelCounts
from leastwise.design.recipe import Recipe
from leastwise.design.statistics import UnlearnedError
from leastwise.design.stray_cells import is_misread
from leastwise.fitting.responses import designs_of
from leastwise.formula.syntax import Expression, Name
from leastwise.linalg.basics import NARROW
from leastwise.support.errors import LeastwiseError


def shared_designs(
    recipes: list[Recipe], source: Source, contrasts: Contrasts, can_share: bool
) -> list[Design]:
    """Return, for each response, the design of any group that has every level of the factors.

    The list is empty if the groups must be fitted one at a time. That is so if the estimator cannot
    share passes (`can_share`), if the formula or the subset needs a statistic of each group's own
    rows, as `poly` does, or if the model has no columns or more than `NARROW`.
    """
    recipe = recipes[0]
    expressions = [*recipe.variables, *filter(None, [recipe.subset])]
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
