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
    variables = [formula.response, *formula.predictors]
    weights, source = per_row("weights", weights, source, variables)
    subset, source = per_row("subset", subset, source, variables)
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
            if source.has(name) or name not in NAMED_CONSTANTS:
                require_column(name, source)
                names[name] = None
    return list(names)


def require_column(name: str, source: Source, where: str = "the data") -> None:
    if not source.answers_to(name):
        error = unknown_column(name, source.names, where)
        is_typo = "Did you mean" in str(error)
        raise error if is_typo else LeastwiseError(f"{error} {source.advice}".strip())


def per_row(
    role: str, given: PerRow, source: Source, variables: Iterable[Expression]
) -> tuple[Expression | None, Source]:
    """An expression for an argument that goes with `variables`. An array becomes a column."""
    name = f"({role})"
    if isinstance(given, str):
        given = Name(given) if source.has(given) else parse_expression(given)
        if role == "subset" and (numbers := _row_numbers(given)) is not None:
            name, given = f"{name} {given}", numbers
    if given is None or isinstance(given, Expression):
        return given, source
    if isinstance(given, Real) and role == "weights":
        given = np.full(source.count(), given)
    elif not isinstance(given, Sized) or getattr(given, "ndim", 1) != 1:
        raise LeastwiseError(f"{role} must be an expression in quotes or a one-dimensional array.")
    else:
        remedy = f", or make {role} a column of it"
        source.require_order(f"{role} by position", remedy, columns_used(variables, source))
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
    attached = {**source.attached, name: column[np.arange(count)]}  # indexing copies
    return Name(name), source.replaced(attached=attached)


def as_given(role: str, argument: Expression | None) -> str | None:
    """The text of an argument that `per_row` made, or None if it came as an array."""
    if isinstance(argument, Name) and argument.name.startswith(f"({role})"):
        return argument.name.removeprefix(f"({role})").strip() or None
    return str(argument)


def _row_numbers(subset: Expression) -> Vector | None:
    """R's `subset = -c(3, 9)` and `subset = 1:100`."""
    if subset.names():
        return None
    require_known_functions(subset)
    constant = evaluate_frozen(subset, Chunk({}, 0), {})
    return None if isinstance(constant.value, Logical) else constant.constant_numbers()


def _chosen_by_number(numbers: Vector, count: int) -> Logical:
    """Rows count from 1, and negative numbers leave rows out, as in R."""
    rows = np.abs(numbers)
    are_rows = np.isin(rows, np.arange(1, count + 1)).all() and len(np.unique(rows)) == len(rows)
    if not are_rows or len(np.unique(np.sign(numbers))) > 1:
        raise LeastwiseError(
            "subset must be true or false for each row, or distinct row numbers from 1 to "
            f"{count:,} as in R (negative to leave rows out)."
        )
    listed = np.isin(np.arange(1, count + 1), rows)
    return Logical((listed != (numbers < 0).any()).astype(float))
