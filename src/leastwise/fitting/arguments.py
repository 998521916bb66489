"""From the arguments of `lm` to a recipe, and a source that holds any arrays among them."""

from collections.abc import Iterable, Sized
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from leastwise.design.evaluate import NAMED_CONSTANTS, evaluate_frozen
from leastwise.design.operand import matrix_key
from leastwise.design.recipe import Recipe
from leastwise.design.unknown import require_known_functions
from leastwise.errors import LeastwiseError, misspelt
from leastwise.fitting.listed_rows import times_listed
from leastwise.formula.formula import Formula, unknown_column
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression, Name, is_call
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Logical
from leastwise.sources.convert import as_column
from leastwise.sources.frames import matrix_column, require_same_index
from leastwise.sources.source import Source

PerRow: TypeAlias = Any  # an expression in the formula language, or an array


def make_recipe(
    formula: Formula, source: Source, weights: PerRow = None, subset: PerRow = None
) -> tuple[Recipe, Source]:
    if formula.response is None:
        raise LeastwiseError(f"The formula {formula} has no response. Put one before the ~.")
    if is_call(formula.response, "cbind"):
        raise LeastwiseError("Fit one response at a time, without cbind().")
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
    matrices = {
        matrix_key(name): list(suffixes)
        for name, suffixes in source.matrices.items()
        if matrix_column(name, suffixes[0]) in used
    }
    return Recipe(formula, frozenset(used), weights, subset, also_complete, matrices)


def columns_used(expressions: Iterable[Expression], source: Source) -> list[str]:
    """The columns that the expressions read, having checked that every name means something."""
    names: dict[str, None] = {}
    for expression in expressions:
        require_known_functions(expression)
        for name in expression.names():
            if source.has(name) or name not in NAMED_CONSTANTS:
                require_column(name, source)
                parts = [matrix_column(name, x) for x in source.matrices.get(name, ())]
                names |= dict.fromkeys(parts or [name])
    return list(names)


def require_column(name: str, source: Source, where: str = "the data") -> None:
    if not source.answers_to(name):
        error = unknown_column(name, source.names, where)
        is_typo = misspelt(name, source.names)
        raise error if is_typo else LeastwiseError(f"{error} {source.advice}".strip())


def per_row(
    role: str, given: PerRow, source: Source, variables: Iterable[Expression]
) -> tuple[Expression | None, Source]:
    """An expression for an argument that goes with `variables`. An array becomes a column."""
    name = f"({role})"
    if isinstance(given, str):
        given = Name(given) if source.has(given) else parse_expression(given)
        if role != "cluster" and (items := _constants(given)) is not None:
            is_single = role == "weights" and len(items) == 1
            name, given = f"{name} {given}", given if is_single else items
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
    if role == "subset" and not isinstance(column, Logical):
        column = times_listed(role, given, source)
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


def _constants(expression: Expression) -> list[Any] | None:
    """R's `subset = -c(3, 9)`, `subset = 1:100` and `weights = rep(1:2, 16)`."""
    if expression.names():
        return None
    require_known_functions(expression)
    constant = evaluate_frozen(expression, Chunk({}, 0), {})
    return None if isinstance(constant.value, Logical) else list(constant.constants())
