"""From the arguments of `lm` to a recipe, and a source that holds any arrays among them."""

from collections.abc import Iterable, Sized
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from leastwise.arrays import Vector
from leastwise.design.evaluate import NAMED_CONSTANTS, evaluate_frozen, require_known_functions
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.formula.formula import Formula, unknown_column
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression, Name
from leastwise.sources.attached import WithColumns
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Logical
from leastwise.sources.convert import as_column
from leastwise.sources.frames import require_same_index
from leastwise.sources.source import Source

PerRow: TypeAlias = Any  # an expression in the formula language, or an array


def make_recipe(
    formula: Formula, source: Source, weights: PerRow = None, subset: PerRow = None
) -> tuple[Recipe, Source]:
    if formula.response is None:
        raise LeastwiseError(f"The formula {formula} has no response. Put one before the ~.")
    weights, source = per_row("weights", weights, source)
    subset, source = per_row("subset", _row_numbers_if_constant(subset, source), source)
    return recipe_for(formula, source, weights, subset), source


def recipe_for(
    formula: Formula,
    source: Source,
    weights: Expression | None = None,
    subset: Expression | None = None,
    also_complete: tuple[Expression, ...] = (),
) -> Recipe:
    recipe = Recipe(formula, frozenset(), weights, subset, also_complete)
    used = columns_used(filter(None, [*recipe.variables, subset]), source)
    return Recipe(formula, frozenset(used), weights, subset, also_complete)


def columns_used(expressions: Iterable[Expression], source: Source) -> list[str]:
    """The columns that the expressions read, having checked that every name means something."""
    names: dict[str, None] = {}
    for expression in expressions:
        require_known_functions(expression)
        for name in expression.names():
            if source.has(name):
                names[name] = None
            elif name not in NAMED_CONSTANTS:
                raise unknown_column(name, source.names)
    return list(names)


def per_row(role: str, given: PerRow, source: Source) -> tuple[Expression | None, Source]:
    """An expression for the argument. An array becomes a column, named after its role."""
    if given is None or isinstance(given, Expression):
        return given, source
    if isinstance(given, str):
        return Name(given) if source.has(given) else parse_expression(given), source
    if isinstance(given, Real) and role == "weights":
        given = np.full(source.count(), given)
    if not isinstance(given, Sized) or getattr(given, "ndim", 1) != 1:
        raise LeastwiseError(f"{role} must be an expression in quotes or a one-dimensional array.")
    column, count = as_column(given, role), source.count()
    if role == "subset" and isinstance(column, np.ndarray):
        column = _chosen_by_number(column, count)
    elif len(given) != count:
        raise LeastwiseError(
            f"{role} has {len(given):,} values, but the data has {count:,} rows. It needs one for "
            "every row, even those with missing values, as predict(data) and augment() give."
        )
    else:
        require_same_index(role, given, source.index)
    name = f"({role})"
    return Name(name), WithColumns(source, {name: column[np.arange(count)]})  # indexing copies


def _row_numbers_if_constant(subset: PerRow, source: Source) -> PerRow:
    """R's `subset = -c(3, 9)` and `subset = 1:100`."""
    if (
        not isinstance(subset, str)
        or source.has(subset)
        or (expression := parse_expression(subset)).names()
    ):
        return subset
    require_known_functions(expression)
    constant = evaluate_frozen(expression, Chunk({}, 0), {})
    return subset if isinstance(constant.value, Logical) else constant.constant_numbers()


def _chosen_by_number(numbers: Vector, count: int) -> Logical:
    """Rows count from 1, and negative numbers leave rows out, as in R."""
    rows = np.abs(numbers)
    is_valid = (
        np.isin(rows, np.arange(1, count + 1)).all() and len(np.unique(np.sign(numbers))) <= 1
    )
    if not is_valid or len(np.unique(rows)) < len(rows):
        raise LeastwiseError(
            "subset must be true or false for each row, "
            f"or distinct row numbers from 1 to {count:,} "
            "as in R (negative to leave rows out)."
        )
    listed = np.isin(np.arange(1, count + 1), rows)
    return Logical((listed != (numbers < 0).any()).astype(float))
