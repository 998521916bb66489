"""Turning the formula, `weights`, `subset`, `unit` and `time` of a fit into a `Recipe`.

An argument with a value for each row may be an expression or an array. An array is attached to the
source as an extra column, so that later code sees only expressions.
"""

from collections.abc import Iterable, Sized
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Logical
from leastwise.data.sources.convert import as_column
from leastwise.data.sources.frames import require_same_index
from leastwise.data.sources.source import Source
from leastwise.design.comparisons import require_known_levels
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.id_variables import require_no_arithmetic
from leastwise.design.recipe import Recipe, columns_used
from leastwise.design.unknown import require_known_functions
from leastwise.fitting.lags import with_lags
from leastwise.fitting.listed_rows import times_listed
from leastwise.formula.formula import Formula
from leastwise.formula.lags import names_behind
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression, Name
from leastwise.support.errors import LeastwiseError

PerRow: TypeAlias = Any  # This is an expression in the formula language, or an array.


def make_recipe(
    formula: Formula,
    source: Source,
    weights: PerRow = None,
    subset: PerRow = None,
    unit: PerRow = None,
    time: PerRow = None,
    lags_afresh: bool = False,
) -> tuple[Recipe, Source]:
    """Return the checked recipe for one response, and the source with arrays and lags attached.

    `lags_afresh` says that any lags that the source already has were for another unit or time.
    """
    if formula.response is None:
        raise LeastwiseError(f"The formula {formula} has no response. Put one before the ~.")

    _require_no_instruments(formula)
    # A lag is not yet a column, but those behind it are.
    variables = [Name(x) for v in (formula.response, *formula.predictors) for x in names_behind(v)]
    weights, source = per_row("weights", weights, source, variables)
    subset, source = per_row("subset", subset, source, variables)
    unit, source = per_row("unit", unit, source, variables)
    time, source = per_row("time", time, source, variables)
    if unit:
        require_no_arithmetic("unit", unit)
    recipe = Recipe(formula, frozenset(), weights, subset, unit=unit, time=time)
    source = with_lags(source, recipe, afresh=lags_afresh)
    recipe = recipe.reading(source)
    source = source.chosen_by(subset.names()) if subset else source
    require_known_levels(recipe, source.with_codes(recipe.codes))
    return recipe, source


def _require_no_instruments(formula: Formula) -> None:
    """Refuse a term on both sides of the bar, where the user probably meant instruments.

    In R's `ivreg`, `y ~ x + w | z + w` says that z is an instrument for x. Here it would silently
    absorb z and w. One repetition is allowed: a main effect that an interaction such as `treat *
    period` brings with it may also be absorbed, and is then aliased.
    """
    for effect in formula.absorbed:
        twin = next((x for x in formula.terms if x.as_absorbed == effect), None)
        if twin is None:
            continue
        is_margin = any(map(twin.is_marginal_to, formula.terms))
        if not is_margin or any(map(effect.is_marginal_to, formula.absorbed)):
            raise LeastwiseError(
                f"{twin} is on both sides of the |. That is how ivreg writes instruments, but here "
                "the | is followed by effects to absorb, and no instrument is used. To absorb "
                f"{effect.as_effect}, write it after the | alone. For instruments, use lw.ivreg."
            )


def per_row(
    role: str, given: PerRow, source: Source, variables: Iterable[Expression]
) -> tuple[Expression | None, Source]:
    """Return an expression for an argument with a value for each row, and a source to read it from.

    `role` is the argument's name, such as "weights", and `given` is what the user passed. An array
    is attached to the source as a column named "(role)". It is matched to the rows by position, so
    the columns behind the model's `variables` must come in a fixed order.
    """
    name = f"({role})"
    if isinstance(given, str):
        given = Name(given) if source.has(given) else parse_expression(given)
        if role != "cluster" and (items := _constants(given)) is not None:
            # A list of constants is treated as an array, whose name keeps the text for `as_given`.
            name = f"{name} {given}"
            is_single_weight = role == "weights" and len(items) == 1
            given = items[0] if is_single_weight else items
    if given is None or isinstance(given, Expression):
        return given, source
    if isinstance(given, Real) and role == "weights":
        given = np.full(source.count(), given)
    elif not isinstance(given, Sized) or getattr(given, "ndim", 1) != 1:
        raise LeastwiseError(f"{role} must be an expression in quotes or a one-dimensional array.")
    else:
        remedy = f", or make {role} a column of it"
        source.require_order(f"{role} by position", remedy, columns_used(variables, source))
    column = as_column(given, role)
    count = source.count()
    if role == "subset" and not isinstance(column, Logical):
        column = times_listed(role, given, source)
    elif len(given) != count and (own := source.own_positions()) is not None:
        if len(given) != len(own):
            raise LeastwiseError(
                f"{role} has {len(given):,} values. It needs one for each of the data's {count:,} "
                f"rows, or for each of the {len(own):,} that this model has of them."
            )
        # The source gives only some rows of the data. The others get values that are never read.
        column = column[own.searchsorted(np.arange(count)).clip(max=len(own) - 1)]
    elif len(given) != count:
        raise LeastwiseError(
            f"{role} has {len(given):,} values, but the data has {count:,} rows. It needs one for "
            "every row, even those with missing values, as predict(data) and augment() give."
        )
    else:
        require_same_index(role, given, source.index)
    # Indexing makes a copy, so that later changes to the user's array do not reach the model.
    attached = {**source.attached, name: column[np.arange(count)]}
    return Name(name), source.replaced(attached=attached)


def as_given(role: str, argument: Expression | None) -> str | None:
    """Return the text of an expression that `per_row` made, or None if it came as an array."""
    if isinstance(argument, Name) and argument.name.startswith(f"({role})"):
        return argument.name.removeprefix(f"({role})").strip() or None
    return str(argument)


def _constants(expression: Expression) -> list[Any] | None:
    """Return the values of an expression that reads no column, unless they are truth values.

    Otherwise the result is None. This allows R's `subset = -c(3, 9)`, `subset = 1:100` and `weights
    = rep(1:2, 16)`.
    """
    if expression.names():
        return None
    require_known_functions(expression)
    constant = evaluate_frozen(expression, Chunk({}, 0), {})
    return None if isinstance(constant.value, Logical) else list(constant.constants())
