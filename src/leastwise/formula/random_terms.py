"""The random effects of a formula, which stand in parentheses, as in `y ~ x + (x | subject)`."""

from dataclasses import dataclass
from itertools import chain

from leastwise.formula.bar import without_factor
from leastwise.formula.expansion import Expansion, is_random
from leastwise.formula.syntax import Call, Chain, Expression, Name, is_call
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class RandomTerm:
    """Some effects that vary between the levels of one grouping, and that may be correlated.

    `slopes` holds the variables of each term before the bar, and `group` those after it.
    """

    intercept: bool
    slopes: tuple[tuple[Expression, ...], ...]
    group: tuple[Expression, ...]
    was_split: bool = False  # This says whether a double bar set it apart from its fellows.

    @property
    def group_label(self) -> str:
        return ":".join(map(str, self.group))

    def is_within(self, other: "RandomTerm") -> bool:
        """Return whether this term is a special case of the other.

        Intercepts for the cells of `g:f` are a special case of `(f | g)`, too.
        """
        own_slopes, other_slopes = (set(map(frozenset, x.slopes)) for x in (self, other))
        further_groups = frozenset(self.group).difference(other.group)
        if not set(other.group) <= set(self.group):
            return False
        if further_groups:
            return not own_slopes and further_groups in other_slopes
        return own_slopes <= other_slopes and self.intercept <= other.intercept

    def __str__(self) -> str:
        effects = [":".join(map(str, variables)) for variables in self.slopes]
        if not (self.intercept and effects):
            effects.insert(0, "1" if self.intercept else "0")
        return f"({' + '.join(effects)} | {self.group_label})"


def random_terms(bar: Expression) -> list[RandomTerm]:
    """Return the terms that one pair of parentheses stands for, as lme4 reads it.

    `(1 | a/b)` is `(1 | a) + (1 | b:a)`, and `(x || g)` is `(1 | g) + (0 + x | g)`.
    """
    assert isinstance(bar, Chain)
    left, right = bar.children[0], bar.children[-1]
    effects, groups = Expansion(left, None), Expansion(right, None).terms
    are_columns = all(isinstance(x, Name | Call) for x in chain.from_iterable(groups))
    if len(bar.children) > 2 or not (groups and are_columns):
        raise LeastwiseError(
            f"({bar}) is not a random effect, which has the columns of a grouping after one |, as "
            "in (1 | school). For a logical or, put the condition in I()."
        )
    if any(is_random(x) or is_call(x, "offset") for x in effects.variables):
        raise LeastwiseError(f"Before the | in ({bar}) there can only be 1, 0 and predictors.")
    if not (effects.intercept or effects.terms):
        raise LeastwiseError(f"({bar}) has no effect. For random intercepts, write (1 | {right}).")

    is_split = bar.operators[0] == "||"
    if is_split:
        parts = [(False, (slope,)) for slope in effects.terms]
        blocks = [(True, ()), *parts] if effects.intercept else parts
    else:
        blocks = [(effects.intercept, tuple(effects.terms))]
    # lme4 names a nested grouping from the inside out.
    is_nested = any(isinstance(x, Chain) and "/" in x.operators for x in right.walk())
    order = slice(None, None, -1 if is_nested else 1)
    return [
        RandomTerm(intercept, slopes, tuple(map(without_factor, group))[order], is_split)
        for group in groups
        for intercept, slopes in blocks
    ]
