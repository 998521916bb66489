"""What a table of means can set: which factors are free, and which follow a column of the data."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical
from leastwise.data.sources.spelling import is_number
from leastwise.design.coding import Variable
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.functions import subject_of, taken_for_levels
from leastwise.formula.syntax import Name
from leastwise.support.errors import LeastwiseError

Dimension: TypeAlias = Variable | str  # a factor, or a numeric column of the data


@dataclass(frozen=True)
class Dimensions:
    """The factors and numeric columns of a model that can be set independently of one another.

    Whatever is computed from a column follows that column. With `hp` held at 100, `I(hp > 150)` is
    false. A factor that shares no column with a numeric variable is *free*, and its level is set
    directly.

    A factor whose levels are its column's own values stays free even if it shares that column, and
    is then the column's *leader*. In `factor(year) + x:year`, each level of the factor also gives
    `year` its value.
    """

    factors: Sequence[Variable]  # the free factors
    columns: Sequence[str]  # the data's columns that are set as numbers
    leaders: Mapping[str, Variable]  # for a shared column, the free factor that gives its value

    @classmethod
    def of(cls, design: Design, chosen_columns: Sequence[str] = ()) -> "Dimensions":
        """The dimensions of a design. `chosen_columns` are those to which `at` gives numbers."""
        columns_of = design.recipe.columns_of
        factors = [x for x in map(design.variables.get, design.inputs) if x and x.is_factor]
        # For each column of the data, this counts the variables and offsets that read it.
        users = Counter(name for x in design.inputs for name in columns_of([x]))
        leaders: dict[str, Variable] = {}
        for factor in factors:
            own = columns_of([factor.expression])
            if users[own[0]] > 1 and column_at_levels(design, factor) is not None:
                leaders.setdefault(own[0], factor)
        numeric = (x for x in design.inputs if design.variables.get(x) not in factors)
        columns = [*columns_of(numeric), *chosen_columns]
        free = list(factors)

        def follows(factor: Variable) -> bool:
            shares = not {*columns, *leaders}.isdisjoint(columns_of([factor.expression]))
            return shares and factor not in leaders.values()

        while follower := next(filter(follows, free), None):
            free.remove(follower)
            _require_no_lone_levels(follower, users, [*columns, *leaders])
            # The follower's columns must now be set, so other factors may follow those in turn.
            columns += columns_of([follower.expression])
        return cls(free, [x for x in dict.fromkeys(columns) if x not in leaders], leaders)

    def ties(self, design: Design) -> list[tuple[Variable, Variable]]:
        """The pairs of free factors that read one column, and so cannot take every combination."""
        read = {x: set(design.recipe.columns_of([x.expression])) for x in self.factors}
        return [(a, b) for a, b in itertools.combinations(self.factors, 2) if read[a] & read[b]]

    def behind(self, design: Design, variable: Variable) -> list[Dimension]:
        """The dimensions that decide the value of one of the model's variables."""
        if variable in self.factors:
            return [variable]
        return [self.leaders.get(x, x) for x in design.recipe.columns_of([variable.expression])]


def _require_no_lone_levels(factor: Variable, users: Counter[str], known: Sequence[str]) -> None:
    """Refuse a factor that follows one column, but takes levels from another that nothing sets.

    In `interaction(a, b) + b:x`, `a` would be held at its mean, which is none of its levels.
    `users` has every column that the model reads, and `known` those that are already set.
    """
    for name in taken_for_levels([factor.expression]):
        if name.name in users and name.name not in known:
            raise UnknownLevelsError(
                f"Means must average over the levels of {name}, which the model uses only inside "
                f"{factor.expression}. Write the interaction with *, or use slopes() or predict()."
            )


class UnknownLevelsError(LeastwiseError):
    """The model has no means, though it has slopes and predictions."""


def column_at_levels(design: Design, factor: Variable) -> Column | None:
    """The value of the factor's column at each level, or None if the levels are not its values."""
    inner = subject_of(factor.expression)
    if not isinstance(inner, Name) or inner.name not in design.kinds:
        return None
    kind = design.kinds[inner.name]
    codes = np.arange(len(factor.levels))
    levels = Factor(codes, factor.levels, is_text=True)
    column: Column = levels
    if kind == "truth":
        column = Logical(levels.mapped([level == "TRUE" for level in factor.levels]))
    elif kind in ("numbers", "float64", "span"):
        column = levels.mapped([float(x) if is_number(x) else np.nan for x in factor.levels])
    # The guess is right if the factor turns it back into the same levels. That fails for
    # `factor(x, labels =)`, which renames the values.
    try:
        chunk = design.in_fitted_units(Chunk({inner.name: column}, len(codes)))
        again = evaluate_frozen(factor.expression, chunk, design.recipe.learned).factor()
    except LeastwiseError:
        return None
    return chunk.columns[inner.name] if (again.codes_among(factor.levels) == codes).all() else None


def label(dimension: Dimension) -> str:
    """The dimension as a formula would write it."""
    return Name(dimension).text if isinstance(dimension, str) else dimension.expression.text
