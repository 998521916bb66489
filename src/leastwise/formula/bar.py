"""What follows the bars of a formula: absorbed effects and instruments, as in `| firm | x ~ z`."""

from collections.abc import Sequence
from itertools import chain

from leastwise.formula.expansion import Expansion
from leastwise.formula.syntax import Call, Chain, Expression, Name, is_call
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError


def split_at_instruments(right: Expression) -> tuple[Expression, tuple[Expression, ...]]:
    """Return a right side without its last part, `| x ~ z`, and that part's two sides, if any."""
    if not (isinstance(right, Chain) and right.operators == ("~",)):
        return right, ()
    before, instruments = right.children
    *parts, endogenous = before.children
    rest = Chain(parts, ["|"] * (len(parts) - 1)) if len(parts) > 1 else parts[0]
    return rest, (endogenous, instruments)


def split_at_bar(
    right: Expression, known: Sequence[Expression] = ()
) -> tuple[Expression, Expression | None]:
    """Return the part of a right side before the bar, and the part after it or None.

    `known` lists the variables of an existing model. If the whole right side is one of them, its
    bar is a logical or, and nothing is split.
    """
    if not (isinstance(right, Chain) and right.operators[0] == "|") or right in known:
        return right, None
    if len(right.children) > 2:
        raise LeastwiseError(
            "The absorbed effects follow one |, and are joined by +. A second | is for "
            "instruments, as in y ~ w | firm | x ~ z. "
            "For a logical or, put the condition in I()."
        )
    return right.children[0], right.children[1]


def absorbed_effects(effects: Expression) -> list[tuple[Expression, ...]]:
    """Return the variables of each effect in the expression that follows the bar.

    There, `a^b` means the same as `a:b`: one effect with a level for every pair of values.
    """
    expanded = Expansion(_carets_as_colons(effects), None).terms
    for variable in chain.from_iterable(expanded):
        if not isinstance(variable, Name | Call) or is_call(variable, "offset"):
            raise LeastwiseError(
                f"After the | come the columns whose effects are absorbed, and {variable} is none. "
                "For a logical or, put the condition in I()."
            )
    if len(expanded) > limits.ABSORBED_EFFECTS:
        raise LeastwiseError(f"At most {limits.ABSORBED_EFFECTS} effects can be absorbed.")
    return [tuple(map(without_factor, effect)) for effect in expanded]


def _carets_as_colons(node: Expression) -> Expression:
    """Rewrite `a^b` as `a:b`, so that the algebra of terms reads it as an interaction."""
    if not isinstance(node, Chain):
        return node
    operands = [_carets_as_colons(child) for child in node.children]
    return Chain(operands, [operator.replace("^", ":") for operator in node.operators])


def without_factor(variable: Expression) -> Expression:
    """Return `x` for `factor(x)` or `as.factor(x)`, and any other variable unchanged.

    An absorbed variable is always treated as a factor, so the call adds nothing after the bar.
    """
    is_factor = is_call(variable, "factor") or is_call(variable, "as.factor")
    is_plain = is_factor and len(variable.children) == 1 and isinstance(variable.children[0], Name)
    return variable.children[0] if is_plain else variable
