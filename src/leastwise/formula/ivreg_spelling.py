"""Formulas with instruments as R's `ivreg` spells them."""

from collections.abc import Sequence
from dataclasses import replace

from leastwise.formula.expansion import Expansion
from leastwise.formula.formula import Formula, Term, parse_formula, with_dot
from leastwise.formula.instruments import instrumented, plain_terms
from leastwise.formula.parser import parse_sides
from leastwise.formula.syntax import Chain
from leastwise.support.errors import LeastwiseError


def parse_as_ivreg(text: str | Formula, columns: Sequence[str] | None = None) -> Formula:
    """Parse a formula in which, as in `y ~ x + w | z + w`, all the instruments follow the bar.

    A term that is not among them is endogenous, and a dot among them stands for the terms. With two
    bars, the parts are the exogenous terms, the endogenous ones and their instruments.
    """
    if isinstance(text, Formula):
        return text
    response, right = parse_sides(text)
    parts = right.children if isinstance(right, Chain) and right.operators[0] == "|" else ()
    if len(parts) == 3:
        return parse_formula(f"{response or ''} ~ {parts[0]} | {parts[1]} ~ {parts[2]}", columns)
    if len(parts) != 2:
        return parse_formula(text, columns)
    formula = replace(parse_formula(f"{response or ''} ~ {parts[0]}", columns), typed=None)
    listed = with_dot(parts[1], replace(formula, offsets=()).right_side())
    if formula.intercept != Expansion(listed, None).intercept:
        raise LeastwiseError("Either both sides of the | must have an intercept, or neither.")
    instruments = list(map(Term, plain_terms(listed)))
    return instrumented(formula, [x for x in formula.terms if x not in instruments], instruments)
