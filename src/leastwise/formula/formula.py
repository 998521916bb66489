"""A model formula: a response and terms, with no data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from leastwise.formula.bar import (
    absorbed_effects,
    split_at_bar,
    split_at_instruments,
    without_factor,
)
from leastwise.formula.column_names import (
    check_removed_names,
    plain_name,
    require_one_frame,
    spelled_as_in_formula,
)
from leastwise.formula.expansion import Expansion, is_random
from leastwise.formula.indicators import order_of
from leastwise.formula.instruments import instrumented, plain_terms
from leastwise.formula.lags import names_behind
from leastwise.formula.parser import parse_expression, parse_sides
from leastwise.formula.random_terms import RandomTerm, random_terms
from leastwise.formula.syntax import (
    Call,
    Chain,
    Dot,
    Expression,
    Group,
    Literal,
    Unary,
    is_call,
    without_parentheses,
)
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, suggestion, visible, warn


class Term:
    """A main effect of one variable, or an interaction of several.

    `a:b` and `b:a` are equal, because they have the same `members`, but each keeps its own `label`.
    """

    def __init__(self, variables: Iterable[Expression]) -> None:
        # The factor of `i(f, x)` comes first even if x appeared earlier, so that its names do too.
        self.variables = tuple(sorted(variables, key=lambda x: not is_call(x, "i")))
        self.members = frozenset(variable.text for variable in self.variables)
        self.label = ":".join(variable.text for variable in self.variables)

    @property
    def as_effect(self) -> str:
        """The term as it is written after the bar, such as `region^year`."""
        return "^".join(variable.text for variable in self.variables)

    @property
    def as_absorbed(self) -> "Term":
        """The absorbed effect that would replace this term, such as `year` for `factor(year)`."""
        return Term(map(without_factor, self.variables))

    def is_marginal_to(self, other: "Term") -> bool:
        """Whether `other` is a higher-order term that contains this one."""
        return self.members < other.members

    def expression(self) -> Expression:
        """Return the term as it must be typed among others, where `x > 3` needs parentheses."""
        parts = [Group(v) if isinstance(v, Chain | Unary) else v for v in self.variables]
        return _joined(parts, ":")

    def __len__(self) -> int:
        return len(self.variables)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.members == other.members

    def __hash__(self) -> int:
        return hash(self.members)

    def __repr__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Formula:
    """A response and its expanded terms. `str(formula)` parses back to the same model."""

    response: Expression | None
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    typed: str | None = field(default=None, compare=False)  # the right side as the user wrote it
    absorbed: tuple[Term, ...] = ()  # the effects after the bar, which also absorb the intercept
    bars: tuple[Expression, ...] = ()  # the random effects as they were written, such as `1 | a/b`

    endogenous: tuple[Term, ...] = ()  # those of the terms that are correlated with the errors
    instruments: tuple[Term, ...] = ()  # their instruments, other than the exogenous terms

    @cached_property
    def predictors(self) -> tuple[Expression, ...]:
        """The variables of the terms, each once."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @cached_property
    def absorbed_variables(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(v for effect in self.absorbed for v in effect.variables))

    @cached_property
    def random(self) -> tuple[RandomTerm, ...]:
        """The random effects, with any nesting and double bars written out."""
        return tuple(dict.fromkeys(term for bar in self.bars for term in random_terms(bar)))

    @cached_property
    def random_slopes(self) -> tuple[Expression, ...]:
        """The variables whose slopes are random, each once."""
        return tuple(dict.fromkeys(v for x in self.random for slope in x.slopes for v in slope))

    @cached_property
    def grouping_variables(self) -> tuple[Expression, ...]:
        """The variables whose levels have effects of their own, either absorbed or random."""
        random = (variable for term in self.random for variable in term.group)
        return tuple(dict.fromkeys([*self.absorbed_variables, *random]))

    @cached_property
    def coded_variables(self) -> tuple[Expression, ...]:
        """The variables that are coded as columns: predictors, random slopes and instruments."""
        instruments = (variable for term in self.instruments for variable in term.variables)
        return tuple(dict.fromkeys([*self.predictors, *self.random_slopes, *instruments]))

    @property
    def exogenous(self) -> "Formula":
        """This formula without its endogenous terms and their instruments."""
        terms = tuple(term for term in self.terms if term not in self.endogenous)
        return replace(self, terms=terms, endogenous=(), instruments=(), typed=None)

    def with_random(self, terms: Iterable[RandomTerm]) -> "Formula":
        """Return this formula with other random effects."""
        bars = (without_parentheses(parse_expression(str(term))) for term in terms)
        return replace(self, bars=tuple(bars), typed=None)

    @property
    def has_bound_response(self) -> bool:
        """Whether the response is several columns side by side, as in `cbind(a, b) ~ x`."""
        return self.response is not None and is_call(self.response, "cbind")

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        """Return this formula with other terms, ordered and labelled as R would do it.

        Terms of lower order come first. Within an interaction, the variables are in order of their
        first appearance among the sorted terms.
        """
        ordered = sorted(terms, key=lambda term: order_of(term.variables))
        variables = dict.fromkeys(variable for term in ordered for variable in term.variables)
        rank = {variable: place for place, variable in enumerate(variables)}
        renamed = tuple(Term(sorted(term.variables, key=rank.__getitem__)) for term in ordered)
        endogenous = [term for term in renamed if term in self.endogenous]
        return instrumented(replace(self, terms=renamed, typed=None), endogenous, self.instruments)

    def updated(self, change: str) -> "Formula":
        """Return the formula after `change`, as R's `update` does.

        A dot in the response, the terms or the absorbed effects of `change` stands for that part of
        this formula. So does one in its endogenous terms or its instruments. A part that `change`
        lacks stays as it is.
        """
        left, right = parse_sides(change)
        right, stage = split_at_instruments(right)
        right, effects = split_at_bar(right, self.predictors)
        if effects and self.instruments and not (stage or self.absorbed):
            raise LeastwiseError(
                f"To change the instruments, write ~ . | . ~ {effects}. To absorb effects, write "
                f"~ . | {effects} | . ~ . instead."
            )
        right = with_dot(right, (self.exogenous if stage else self).right_side())
        absorbed = absorbed_effects(with_dot(effects or Dot(), _sum_of(self.absorbed)))
        expansion = Expansion(right, None)
        if expansion.removed_in_vain:
            absent = Term(expansion.removed_in_vain[0])
            label = absent.label
            known = [*(term.label for term in self.terms), *map(str, self.bars)]
            if absent in self.absorbed:
                raise LeastwiseError(f"{label} is absorbed. To drop it, write ~ . | . - {label}.")
            raise LeastwiseError(
                f"'{label}' is not a term of the model. {suggestion(label, known)}"
            )
        apart = [*self.offsets, *self.bars]
        formula = _assemble(self._new_response(left), expansion, absorbed, self.predictors, apart)
        if stage:
            old = map(_sum_of, [self.endogenous, self.instruments])
            formula = _with_first_stage(formula, *map(with_dot, stage, old))
        else:
            formula = replace(formula, endogenous=self.endogenous, instruments=self.instruments)
        return formula.with_terms(formula.terms)

    def with_variables(self, replacements: Mapping[Expression, Expression]) -> "Formula":
        """Return this formula with some variables replaced in every term that has them."""
        bars = [
            bar.rebuilt([_with_replaced(bar.children[0], replacements), bar.children[1]])
            for bar in self.bars
        ]
        return replace(self, bars=tuple(bars)).with_terms(
            Term(replacements.get(v, v) for v in term.variables) for term in self.terms
        )

    def right_side(self) -> Expression:
        """Return the terms, random effects and offsets as one sum, less 1 without an intercept."""
        parts = [*(x.expression() for x in self.terms), *map(Group, self.bars), *self.offsets]
        if self.intercept:
            return _joined(parts or [Literal(1.0)], "+")
        signs = ["+"] * (len(parts) - 1) + ["-"]
        return Chain([*parts, Literal(1.0)], signs) if parts else Literal(0.0)

    def _new_response(self, left: Expression | None) -> Expression | None:
        """Return the response after an update, in whose `left` side a dot is the old response."""
        old = self.response
        if left is None or old is None:
            return left or old
        needs_parentheses = isinstance(old, Chain | Unary) and isinstance(left, Chain | Unary)
        enclosed = Group(old) if needs_parentheses else old
        return left.substituted(lambda node: enclosed if isinstance(node, Dot) else None)

    def __str__(self) -> str:
        right = self.typed or (self.exogenous if self.endogenous else self).right_side().text
        if self.absorbed:
            right += " | " + " + ".join(x.as_effect for x in self.absorbed)
        if self.endogenous:
            right += f" | {_sum_of(self.endogenous)} ~ {_sum_of(self.instruments)}"
        return f"{self.response} ~ {right}" if self.response else f"~{right}"

    def __repr__(self) -> str:
        return visible(str(self))


def parse_formula(
    text: str | Formula, columns: Sequence[str] | None = None, known: Sequence[Expression] = ()
) -> Formula:
    """Parse a formula and expand its terms.

    A dot stands for those of the data's `columns` that are not in the response or in a grouping.
    `known` lists the variables of an existing model, in which a `|` is a logical or.
    """
    if isinstance(text, Formula):
        return text
    response, right = parse_sides(text)
    right, stage = split_at_instruments(right)
    right, effects = split_at_bar(right, known)
    absorbed = absorbed_effects(effects) if effects else []
    used_elsewhere = [x for side in (response, effects, *stage) if side for x in names_behind(side)]
    has_dot = any(isinstance(node, Dot) for node in right.walk())
    if has_dot:
        bars = filter(is_random, Expansion(right, columns).variables) if "|" in text else ()
        used_elsewhere += [name for bar in bars for name in bar.children[-1].names()]
    if "$" in text:
        require_one_frame([response, right, effects])
        if has_dot:
            # The dot expands to `x` and not to `d$x`, and `. - d$x` must still remove that term.
            right = right.substituted(plain_name)
    if has_dot and columns is not None:
        columns = spelled_as_in_formula(columns, [*used_elsewhere, *right.names()])
    dot = None if columns is None else [name for name in columns if name not in used_elsewhere]
    expansion = Expansion(right, dot)
    if columns is not None:
        check_removed_names(expansion, columns)
    formula = _assemble(response, expansion, absorbed, known)
    if stage:
        formula = _with_first_stage(formula, *stage)
    return formula if has_dot else replace(formula, typed=right.text)


def _with_first_stage(formula: Formula, left: Expression, right: Expression) -> Formula:
    """Add the endogenous terms on the `left` of a second ~, and the instruments on its `right`."""
    endogenous, instruments = (list(map(Term, plain_terms(side))) for side in (left, right))
    if both := [term for term in endogenous if term in formula.terms]:
        raise LeastwiseError(
            f"{both[0]} is both before the | and endogenous. Write it only after the |."
        )
    terms = tuple(sorted([*endogenous, *formula.terms], key=lambda x: order_of(x.variables)))
    return instrumented(replace(formula, terms=terms), endogenous, instruments)


def _with_replaced(side: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    """Return a sum of terms with some variables replaced, but not where they are arguments."""
    return side.substituted(
        lambda node: replacements.get(node) or (node if isinstance(node, Call) else None)
    )


def with_dot(side: Expression, meaning: Expression) -> Expression:
    """Return `side` with each dot replaced by `meaning` in parentheses."""
    return side.substituted(lambda node: Group(meaning) if isinstance(node, Dot) else None)


def _assemble(
    response: Expression | None,
    expansion: Expansion,
    absorbed: Sequence[Sequence[Expression]],
    known: Sequence[Expression],
    old_extras: Sequence[Expression] = (),
) -> Formula:
    """Build a formula from an expansion, separating the offsets and random effects from the terms.

    In the `known` variables of an existing model, a bar is a logical or. `old_extras` are the
    offsets and random effects of the formula that is being updated, if there is one.
    """
    terms, offsets, bars = [], [], []
    kept_extras = [x for x in old_extras if (x,) in expansion.terms]
    for variables in expansion.terms:
        if len(variables) > 1 and any(x in kept_extras for x in variables):
            continue  # a dot, as in `.^2`, brought an old offset or bar into this interaction
        if random := [x for x in variables if is_random(x) and x not in known]:
            random_terms(random[0])  # This refuses a bar that is no random effect.
            if len(variables) > 1:
                raise LeastwiseError(
                    f"The random effect ({random[0]}) cannot be part of an interaction. Join it to "
                    "the other terms with +."
                )
            bars += random
        elif any(is_call(variable, "offset") for variable in variables):
            if len(variables) > 1:
                raise LeastwiseError(
                    f"An offset cannot be part of an interaction: {Term(variables)}."
                )
            offsets.append(variables[0])
        elif response and variables == (without_parentheses(response),):
            warn(f"The response {response} is also on the right side, and was dropped from it.")
        else:
            terms.append(Term(variables))
    effects = tuple(dict.fromkeys(map(Term, absorbed)))
    intercept = expansion.intercept or bool(effects)
    return Formula(response, tuple(terms), intercept, tuple(offsets), None, effects, tuple(bars))


def _sum_of(terms: Sequence[Term]) -> Expression:
    """Return terms as one sum, or as NULL, which expands to no terms."""
    return _joined([term.expression() for term in terms] or [Literal(None)], "+")


def _joined(parts: Sequence[Expression], operator: str) -> Expression:
    return Chain(parts, [operator] * (len(parts) - 1)) if len(parts) > 1 else parts[0]
