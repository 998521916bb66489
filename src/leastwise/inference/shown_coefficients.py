"""Which coefficients a table or a plot shows, in what order, and under what names."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.design.coding import CodedTerm, Part
from leastwise.design.design import Design
from leastwise.design.functions import names_read, subject_of, traits
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Expression, Name
from leastwise.support.errors import LeastwiseError, as_names, suggestion


def matching_coefficients(argument: str, given: Any, designs: Sequence[Design]) -> list[str]:
    """The names of the coefficients that the user picks out, in any of the models.

    `given` is None, a text or a list of texts. Each is a coefficient's name, a term, a column of
    the data, or a pattern with `*`. `argument` names the option, for an error message.
    """
    patterns = [] if given is None else as_names(argument, given)
    found: dict[str, None] = {}
    for pattern in patterns:
        names = [name for design in designs for name in _matches(pattern, design)]
        if not names:
            known: dict[str, None] = {}
            for design in designs:
                known |= dict.fromkeys([*design.names, *map(str, design.formula.terms)])
            raise LeastwiseError(
                f"{argument} has '{pattern}', which is no coefficient or term. "
                f"{suggestion(pattern, known)}"
            )
        found |= dict.fromkeys(names)
    # Whoever asks for `a:b` also means the `b:a` of another model.
    usual = usual_spellings(designs)
    wanted = {usual[name] for name in found}
    other_spellings = [name for name in usual if usual[name] in wanted and name not in found]
    return [*found, *other_spellings]


def usual_spellings(designs: Sequence[Design]) -> dict[str, str]:
    """A map from each coefficient's name to its name in the first model that has it.

    The two differ only for interactions: `a:b` in one model is the same as `b:a` in another.
    """
    first_spelling: dict[frozenset[tuple[str, str]], str] = {}
    spellings = {name: name for design in designs for name in design.names}
    interactions = [term for design in designs for term in design.terms if len(term.term) > 1]
    for term in interactions:
        # The parts are reversed because the first varies fastest among the term's names.
        pieces = ([(part.label, x) for x in part.names()] for part in reversed(term.parts))
        for name, product in zip(term.names(), itertools.product(*pieces), strict=True):
            spellings[name] = first_spelling.setdefault(frozenset(product), name)
    return spellings


def has_effect(design: Design, effect: Term) -> bool:
    """Whether a model has an effect for each level of `effect`, absorbed or as dummies.

    An effect for each combination of those levels with others counts too.
    """
    dummies = (term.term for term in design.terms if not term.numerics)
    own_effects = (*design.formula.absorbed, *dummies)
    wanted = _grouping_columns(effect.variables)
    return any(wanted <= _grouping_columns(own.variables) for own in own_effects)


def _grouping_columns(variables: Sequence[Expression]) -> set[Expression]:
    """The expressions that define the groups, as a and b do in `interaction(factor(a), b)`."""
    found: set[Expression] = set()
    for inner in map(subject_of, variables):
        found |= _grouping_columns(inner.children) if traits(inner).makes_levels else {inner}
    return found


def shown_names(designs: Sequence[Design], keep: Any, drop: Any) -> list[str]:
    """The names of the coefficients that `keep` and `drop` leave, in the order of any `keep`."""
    every = dict.fromkeys(name for design in designs for name in design.names)
    dropped = set(matching_coefficients("drop", drop, designs))
    kept = every if keep is None else matching_coefficients("keep", keep, designs)
    return [name for name in kept if name not in dropped]


def new_names(designs: Sequence[Design], rename: Any) -> dict[str, str]:
    """A map from each coefficient's name to its label under `rename`. It is empty without one.

    `rename` may name a coefficient or a variable. A variable's label replaces its name in every
    coefficient, so that `{"f": "Region"}` turns `fnorth:x` into `Region: north × x`.
    """
    if rename is None:
        return {}
    if not (isinstance(rename, Mapping) and all(isinstance(x, str) for x in rename.values())):
        raise LeastwiseError('rename must map names to labels, as in {"educ": "Education"}.')
    labels: dict[str, str] = {}
    known: dict[str, None] = {}  # what `rename` may name besides whole coefficients
    for design in designs:
        own_labels = {name: name for name in design.names}
        known |= dict.fromkeys(effect.as_effect for effect in design.formula.absorbed)
        known |= dict.fromkeys(term.group_label for term in design.formula.random)
        for term in design.terms:
            pieces = _renamable_pieces(term)
            known |= dict.fromkeys(pieces)
            renamed = {piece: rename[name] for name, piece in pieces.items() if name in rename}
            if renamed:
                own_labels |= dict(zip(term.names(), term.names(renamed), strict=True))
        own_labels |= {name: rename[name] for name in own_labels if name in rename}
        if len(set(own_labels.values())) < len(own_labels):
            raise LeastwiseError("rename gives two coefficients of one model the same label.")
        labels |= own_labels
    for name in rename:
        if name not in labels and name not in known:
            raise LeastwiseError(
                f"rename has '{name}', which is no coefficient or variable. "
                f"{suggestion(str(name), known | dict.fromkeys(labels))}"
            )
    return labels


def _renamable_pieces(term: CodedTerm) -> dict[str, str]:
    """A map from each name that `rename` may use to the piece of the term's names that it means.

    A piece is a variable, such as `factor(f)`, or one of its columns, such as `factor(f)north`.
    Each goes by its own name, and a variable may also go by its column of the data, `f`.
    """
    by_data_column = {_column_behind(part): part.label for part in term.parts}
    by_own_name = {name: name for part in term.parts for name in [part.label, *part.names()]}
    return by_data_column | by_own_name


def _column_behind(part: Part) -> str:
    """The data's column behind a plain variable or a factor, and otherwise the variable's label.

    A label that was given for `x` suits `factor(x)`, but would be wrong for `log(x)`.
    """
    expression = part.variable.expression
    columns = names_read(expression)
    is_plain = part.variable.is_factor or isinstance(expression, Name)
    return columns[0] if is_plain and len(columns) == 1 else part.label


def _matches(pattern: str, design: Design) -> list[str]:
    """The names of one model's coefficients that `pattern` picks out.

    It is read as the first of these that matches: a coefficient's name, a term, a column of the
    data (which gives the main effects made from that column alone), or a pattern with `*`.
    """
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
