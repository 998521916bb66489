"""The endogenous terms of a formula and their instruments, in fixest's spelling and in ivreg's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from leastwise.formula.expansion import Expansion, is_random
from leastwise.formula.syntax import Expression, is_call
from leastwise.support.errors import LeastwiseError, listing

if TYPE_CHECKING:
    from leastwise.formula.formula import Formula, Term


def plain_terms(side: Expression) -> list[tuple[Expression, ...]]:
    """Return the variables of each term in a list of endogenous terms or of instruments."""
    expansion = Expansion(side, None)
    if any(is_random(x) or is_call(x, "offset") for x in expansion.variables):
        raise LeastwiseError(f"{side} must list only predictors, with no offset or random effect.")
    return expansion.terms


def instrumented(
    formula: "Formula", endogenous: Sequence["Term"], instruments: Sequence["Term"]
) -> "Formula":
    """Return a formula whose terms include the `endogenous` ones, with the excluded `instruments`.

    An instrument that is also an exogenous term is no excluded instrument, and is left out.
    """
    if not endogenous:
        return replace(formula, endogenous=(), instruments=())
    if both := [term for term in endogenous if term in instruments]:
        raise LeastwiseError(f"{both[0]} is endogenous, and so cannot be its own instrument.")
    excluded = tuple(term for term in instruments if term not in formula.terms)
    if not excluded:
        raise LeastwiseError(
            f"There is no instrument for {listing(endogenous)}. An instrument must be a variable "
            "that is not among the predictors, as z is in y ~ w | x ~ z."
        )
    own = tuple(term for term in formula.terms if term in endogenous)
    _require_declared(formula, own)
    return replace(formula, endogenous=own, instruments=excluded)


def _require_declared(formula: "Formula", endogenous: Sequence["Term"]) -> None:
    """Refuse an exogenous term that is computed from an endogenous column, such as its square."""
    alone = (x.variables[0].names() for x in endogenous if len(x) == 1)
    columns = {names[0] for names in alone if len(names) == 1}
    for term in formula.terms:
        shared = [name for x in term.variables for name in x.names() if name in columns]
        if shared and term not in endogenous:
            raise LeastwiseError(
                f"{term} is computed from {shared[0]}, which is endogenous, and so it is too. List "
                "it among the endogenous terms, with an instrument of its own."
            )
