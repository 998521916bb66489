"""Refusing a function that formulas do not have, with advice on what to write instead.

A suggested spelling must never be a different function, which would change the model.
"""

from __future__ import annotations

import re

from leastwise.design.functions import FUNCTIONS
from leastwise.formula.syntax import Call, Expression
from leastwise.support.errors import LeastwiseError, listing

_AS_A_COLUMN = "Compute it in the data, and use that column."
# The advice for functions that users know from R, patsy, NumPy and other packages.
_ADVICE = {
    "ln": "Use log().",
    "ceil": "Use ceiling().",
    "center": "Use scale(x, scale = FALSE).",
    "standardize": "Use scale().",
    "Q": "Put the name in backticks.",
    "cr": "Use ns().",
    "s": "For a smooth curve, use ns(x, df = 4).",
    "Error": "Write an error stratum as a random effect, such as (1 | block), for lw.lmer.",
    "wday": "For the day of the week as a factor, use weekdays().",
    "contr.treatment": "Write C(f, treatment), with base = the position of any other base level.",
    **{f"arc{name}": f"Use a{name}()." for name in "sin cos tan sinh tanh".split()},
    **{
        spelling: f"Write C(f, {kind})."
        for kind in ("sum", "helmert", "poly")
        for spelling in (f"contr.{kind}", kind.title())
    },
}


def require_known_functions(expression: Expression) -> None:
    """Refuse an expression that calls any function that is not in `FUNCTIONS`."""
    for node in expression.walk():
        if isinstance(node, Call) and node.function not in FUNCTIONS:
            hint = _ADVICE.get(node.function) or _hint(node.function)
            raise LeastwiseError(f"Formulas have no function {node.spelling}(). {hint}")


def _hint(name: str) -> str:
    """Return advice for an unknown function, with the likely spelling if there is just one.

    Only swapped letters or one lost letter count as a slip. An extra letter does not, since it
    often makes another function, as `asin` is not a misspelt `sin`.
    """
    typed = _letters(name)
    meant = [f for f in FUNCTIONS if sorted(_letters(f)) == sorted(typed)]
    if not meant and len(typed) > 2:
        meant = [f for f in FUNCTIONS if typed in _without_one_letter(_letters(f))]
    if len(meant) == 1 and len(typed) > 1:  # one letter in another case is another function
        return f"Did you mean '{meant[0]}'?"
    if name.startswith("as."):
        conversions = sorted((f for f in FUNCTIONS if f.startswith("as.")), key=str.lower)
        return f"The conversions are {listing(conversions, most=12)}."
    return _AS_A_COLUMN


def _letters(name: str) -> str:
    return re.sub(r"[._]", "", name.lower())


def _without_one_letter(word: str) -> set[str]:
    return {word[:place] + word[place + 1 :] for place in range(len(word))}
