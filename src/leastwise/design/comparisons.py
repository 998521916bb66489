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
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.design.value_labels import labels_by_code
from leastwise.formula.syntax import Chain, Expression
from leastwise.support.errors import LeastwiseError, suggestion


def require_known_levels(recipe: Recipe, source: Source) -> None:
    """This reads the compared columns only until it has met every constant."""
    expressions = filter(None, [*recipe.variables, recipe.subset])
    pairs = [pair for x in expressions for node in x.walk() for pair in _compared(node, recipe)]
    for variable, constants in pairs if not source.is_partial else []:
        despite_stray_cells(source, partial(_require_levels, variable, constants, recipe))


def _compared(node: Expression, recipe: Recipe) -> Iterator[tuple[Expression, Expression]]:
    """The side that reads columns and the side that is constant, if the node is such a test."""
    if isinstance(node, Chain) and node.operators in [("==",), ("!=",), ("%in%",)]:
        for variable, constants in (node.children, node.children[::-1]):
            if recipe.columns_of([variable]) and not recipe.columns_of([constants]):
                yield variable, constants


def _require_levels(
    variable: Expression, constants: Expression, recipe: Recipe, source: Source
) -> None:
    columns = columns_used([variable], source)
    try:
        x, wanted = evaluate([variable, constants], source.schema(columns), recipe.learned)
    except UnlearnedError:  # its levels are made by the formula, as those of cut(x, 3) are
        return
    if not isinstance(x.value, Factor):
        return
    labels = labels_by_code(x)
    known = (
        {*x.value.levels, *labels.values(), *map(label_of, labels)}
        if x.value.keeps_unused
        else set()
    )
    # An empty text and NA stand for a missing value, which a column need not have.
    unmet = set(wanted.labels()) - known - {"", "NA"}

    def levels_in(chunk: Chunk) -> Sequence[str]:
        return evaluate([variable], chunk, recipe.learned)[0].factor().levels

    for levels in source.map(levels_in, columns) if unmet else []:
        unmet.difference_update(levels)
        known.update(levels[: 2_000 - min(len(known), 2_000)])
        if not unmet:
            break
    if unmet and known:
        raise LeastwiseError(
            f"{variable} is compared with '{min(unmet)}', which is none of its levels. "
            f"{suggestion(min(unmet), known)}"
        )
