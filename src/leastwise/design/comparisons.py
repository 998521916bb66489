"""Refusing to compare a factor with a constant that is none of its levels.

`sex != "Femal"` is true in every row, and R would fit them all without a word.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, label_of
from leastwise.data.sources.source import Source
from leastwise.design.evaluate import evaluate
from leastwise.design.recipe import Recipe, columns_used
from leastwise.design.statistics import UnlearnedError
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.design.value_labels import labels_by_code
from leastwise.formula.syntax import Chain, Expression
from leastwise.support.errors import LeastwiseError, suggestion

_LEVELS_FOR_SUGGESTION = 2_000  # no more levels than this are gathered to suggest a spelling from


def require_known_levels(recipe: Recipe, source: Source) -> None:
    """Refuse a model or a subset that compares a factor with a level that the data lacks.

    The compared columns are read only until every constant has been found.
    """
    if source.is_partial:  # a level may well be absent from a part of the data
        return
    for expression in filter(None, [*recipe.variables, recipe.subset]):
        for node in expression.walk():
            for variable, constants in _compared(node, recipe):
                retry_on_stray_cells(source, partial(_require_levels, variable, constants, recipe))


def _compared(node: Expression, recipe: Recipe) -> Iterator[tuple[Expression, Expression]]:
    """Yield the variable and the constants of a node that compares them by ==, != or %in%."""
    if isinstance(node, Chain) and node.operators in [("==",), ("!=",), ("%in%",)]:
        for variable, constants in (node.children, node.children[::-1]):
            if recipe.columns_of([variable]) and not recipe.columns_of([constants]):
                yield variable, constants


def _require_levels(
    variable: Expression, constants: Expression, recipe: Recipe, source: Source
) -> None:
    """Refuse any of the `constants` that is not a level of `variable`, if that is a factor."""
    columns = columns_used([variable], source)
    try:
        x, wanted = evaluate([variable, constants], source.schema(columns), recipe.learned)
    except UnlearnedError:  # the formula itself will make the levels, as cut(x, 3) does
        return
    if not isinstance(x.value, Factor):
        return
    known: set[str] = set()
    if x.value.keeps_unused:  # a declared level, or its code, counts even if no row has it
        labels = labels_by_code(x)
        known = {*x.value.levels, *labels.values(), *map(label_of, labels)}
    # An empty text and NA stand for a missing value, which a column need not have.
    unmet = set(wanted.labels()) - known - {"", "NA"}
    if not unmet:
        return

    def levels_in(chunk: Chunk) -> Sequence[str]:
        return evaluate([variable], chunk, recipe.learned)[0].factor().levels

    for levels in source.map(levels_in, columns):
        unmet.difference_update(levels)
        room = max(_LEVELS_FOR_SUGGESTION - len(known), 0)
        known.update(levels[:room])
        if not unmet:
            break
    if unmet and known:
        raise LeastwiseError(
            f"{variable} is compared with '{min(unmet)}', which is none of its levels. "
            f"{suggestion(min(unmet), known)}"
        )
