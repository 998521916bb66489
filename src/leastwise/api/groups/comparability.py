"""Finding coefficients that have the same name in every group, but not the same meaning.

Each group's model codes its factors from the levels that occur in that group. A group that lacks a
factor's first level therefore measures the other levels from another baseline.
"""

from collections.abc import Mapping, Sequence

from leastwise.design.coding import Variable
from leastwise.design.design import INTERCEPT, Design
from leastwise.formula.syntax import Expression
from leastwise.support.errors import listing

_MOST_NOTES = 3


def fullest_codings(designs: Sequence[Design]) -> dict[Expression, Variable]:
    """Return each variable as it is coded in the first design that has the most levels of it."""
    fullest: dict[Expression, Variable] = {}
    for design in designs:
        for name, variable in design.variables.items():
            if name not in fullest or len(variable.levels) > len(fullest[name].levels):
                fullest[name] = variable
    return fullest


def recoded_columns(design: Design, usual: Mapping[Expression, Variable]) -> dict[str, str]:
    """Return the columns that `design` codes otherwise than `usual` does, each with the cause.

    In `x * f`, the coefficient of x is the slope at the baseline of f, and the intercept is the
    height there. So recoding a factor also changes each of its terms with that factor left out.
    """
    names = {term.term.members: term.names() for term in design.terms}
    names[frozenset()] = [INTERCEPT]
    causes: dict[str, str] = {}
    for term in design.terms:
        for part in term.factors:
            if part.all_levels:  # with a dummy for every level, there is no baseline to differ
                continue
            own = part.variable
            other = usual[own.expression]
            if own.contrast == "treatment" and own.levels[0] != other.levels[0]:
                cause = (
                    f"{part.label} is measured from '{own.levels[0]}' and not '{other.levels[0]}'"
                )
            elif own.contrast != "treatment" and own.levels != other.levels:
                cause = f"the contrasts of {part.label} are among other levels"
            else:
                continue
            without_factor = names.get(term.term.members - {own.expression.text}, [])
            causes |= dict.fromkeys([*term.names(), *without_factor], cause)
    return causes


def recoding_notes(recoded: Mapping[int, Mapping[str, str]], labels: Sequence[str]) -> list[str]:
    """Return a note for each of the first few causes, naming the models that it affects.

    `recoded` holds the `recoded_columns` of each model, and `labels` the name of each model. Both
    are indexed by the model's number.
    """
    affected: dict[str, list[str]] = {}
    for number, causes in recoded.items():
        for cause in dict.fromkeys(causes.values()):
            affected.setdefault(cause, []).append(labels[number])
    return [
        f"For {listing(models, most=3)}, {cause}, so those coefficients are not comparable "
        "with the other groups'."
        for cause, models in list(affected.items())[:_MOST_NOTES]
    ]
