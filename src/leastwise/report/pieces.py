"""The variables whose product is each column of a model."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from leastwise.design.coding import CodedTerm, Part
from leastwise.design.design import Design
from leastwise.formula.lags import Lagged
from leastwise.formula.syntax import Expression
from leastwise.support.errors import plural


@dataclass(frozen=True)
class Piece:
    """One variable's part in a column of a term. The column is the product of its pieces."""

    part: Part
    index: int  # which of the variable's own columns this is

    @property
    def variable(self) -> Expression:
        return self.part.variable.expression

    @property
    def level(self) -> str:
        """The level that the column stands for. Treatment contrasts skip the first level."""
        return self.part.variable.levels[self.index + self.is_against_baseline]

    @property
    def is_against_baseline(self) -> bool:
        variable = self.part.variable
        return variable.is_factor and variable.contrast == "treatment" and not self.part.all_levels

    @property
    def delay(self) -> str:
        """For one of several lags or leads, when the response follows, and otherwise ""."""
        variable = self.variable
        if not isinstance(variable, Lagged) or variable.kind == "diff" or self.part.width == 1:
            return ""
        periods = int(self.part.variable.suffixes[self.index])
        if not periods:
            return "in the same period"
        is_later = (periods > 0) == (variable.kind == "lag")
        return f"{plural(abs(periods), 'period')} {'later' if is_later else 'earlier'}"


def pieces_of_columns(design: Design) -> Iterator[tuple[CodedTerm | None, list[Piece]]]:
    """Yield the term and the pieces of each coefficient's column. The intercept has no term."""
    if not design.in_model.start:
        yield None, []
    for term in design.terms:
        # As in R, the first variable of an interaction varies fastest.
        for index in itertools.product(*(range(part.width) for part in reversed(term.parts))):
            yield term, list(map(Piece, term.parts, reversed(index)))
