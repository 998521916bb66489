"""Which coefficients a table or a plot shows, in what order, and under what names."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.design.coding import Part
from leastwise.design.design import Design
from leastwise.design.functions import names_read, subject_of, traits
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Expression, Name
from leastwise.support.errors import LeastwiseError, as_names, suggestion


def matching(argument: str, given: Any, designs: Sequence[Design]) -> list[str]:
    """Each of `given` is a coefficient, a term, a column's own terms, or a pattern with `*`."""
    found: dict[str, None] = {}
    for pattern in [] if given is None else as_names(argument, given):
        if not (names := [name for design in designs for name in _matches(pattern, design)]):
            known = {x: None for d in designs for x in [*d.names, *map(str, d.formula.terms)]}
            raise LeastwiseError(
                f"{argument} has '{pattern}', which is no coefficient or term. "
                f"{suggestion(pattern, known)}"
            )
        found |= dict.fromkeys(names)
    usual = usual_spellings(designs)
    wanted = {usual[name] for name in found}
    return [*found, *(name for name in usual if usual[name] in wanted and name not in found)]


def usual_spellings(designs: Sequence[Design]) -> dict[str, str]:
    """Each coefficient's name in the first model that has it, since `a:b` and `b:a` are one."""
    first: dict[frozenset[tuple[str, str]], str] = {}
    spellings = {name: name for design in designs for name in design.names}
    for term in (term for design in designs for term in design.terms if len(term.term) > 1):
        pieces = ([(part.label, x) for x in part.names()] for part in reversed(term.parts))
        for name, product in zip(term.names(), itertools.product(*pieces), strict=True):
            spellings[name] = first.setdefault(frozenset(product), name)
    return spellings


def has_effect(design: Design, effect: Term) -> bool:
    """Whether a model has an effect for each level of these columns, absorbed or as dummies."""
    dummies = (term.term for term in design.terms if not term.numerics)
    others = (*design.formula.absorbed, *dummies)
    return any(_subjects(effect.variables) <= _subjects(other.variables) for other in others)


def _subjects(variables: Sequence[Expression]) -> set[Expression]:
    """What has the levels, however it is wrapped: a and b for `interaction(factor(a), b)`."""
    found: set[Expression] = set()
    for inner in map(subject_of, variables):
        found |= _subjects(inner.children) if traits(inner).makes_levels else {inner}
    return found


def shown_names(designs: Sequence[Design], keep: Any, drop: Any) -> list[str]:
    """In the order of `keep`, if that is given."""
    every = dict.fromkeys(name for design in designs for name in design.names)
    dropped = set(matching("drop", drop, designs))
    kept = every if keep is None else matching("keep", keep, designs)
    return [name for name in kept if name not in dropped]


def new_names(designs: Sequence[Design], rename: Any) -> dict[str, str]:
    """A variable's new name replaces its own wherever it stands, and a level then follows it."""
    if rename is None:
        return {}
    if not (isinstance(rename, Mapping) and all(isinstance(x, str) for x in rename.values())):
        raise LeastwiseError('rename must map names to labels, as in {"educ": "Education"}.')
    labels, known = dict[str, str](), dict[str, None]()
    for design in designs:
        own = {name: name for name in design.names}
        known |= dict.fromkeys(x.as_effect for x in design.formula.absorbed)
        for term in design.terms:
            pieces = {x: x for part in term.parts for x in [part.label, *part.names()]}
            pieces = {_column_behind(part): part.label for part in term.parts} | pieces
            known |= dict.fromkeys(pieces)
            if given := {label: rename[x] for x, label in pieces.items() if x in rename}:
                own |= dict(zip(term.names(), term.names(given), strict=True))
        own |= {name: rename[name] for name in own if name in rename}
        if len(set(own.values())) < len(own):
            raise LeastwiseError("rename gives two coefficients of one model the same label.")
        labels |= own
    for name in (x for x in rename if x not in labels and x not in known):
        raise LeastwiseError(
            f"rename has '{name}', which is no coefficient or variable. "
            f"{suggestion(str(name), known | dict.fromkeys(labels))}"
        )
    return labels


def _column_behind(part: Part) -> str:
    """Its name, for a plain column or a factor. The name of `x` would be wrong for `log(x)`."""
    expression = part.variable.expression
    columns = names_read(expression)
    is_plain = part.variable.is_factor or isinstance(expression, Name)
    return columns[0] if is_plain and len(columns) == 1 else part.label


def _matches(pattern: str, design: Design) -> list[str]:
    if pattern in design.names:
        return [pattern]
    if term := design.term(pattern):
        return term.names()
    main_effects = (term for term in design.terms if len(term.term) == 1)
    own = [term for term in main_effects if names_read(term.term.variables[0]) == [pattern]]
    if own or "*" not in pattern:
        return [name for term in own for name in term.names()]
    wanted = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.DOTALL)
    return list(filter(wanted.fullmatch, design.names))
