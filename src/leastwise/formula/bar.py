"""What stands after the bar in `y ~ x | firm + region^year`."""

from collections.abc import Sequence

from leastwise.formula.expansion import Expansion
from leastwise.formula.syntax import Call, Chain, Expression, Name, is_call
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError


def split_at_bar(
    right: Expression, known: Sequence[Expression] = ()
) -> tuple[Expression, Expression | None]:
    """The terms, and the effects if there are any. A `known` variable is a logical or."""
    if not (isinstance(right, Chain) and right.operators[0] == "|") or right in known:
        return right, None
    if len(right.children) > 2:
        raise LeastwiseError(
            "A formula has at most one |, and the absorbed effects after it are joined by +. "
            "For a logical or, put the condition in I()."
        )
    return right.children[0], right.children[1]


def absorbed_effects(effects: Expression) -> list[tuple[Expression, ...]]:
    """The variables of each. `a^b` and `a:b` both have a level for every pair."""
    expanded = Expansion(_crossed(effects), None).terms
    for variable in (variable for effect in expanded for variable in effect):
        if not isinstance(variable, Name | Call) or is_call(variable, "offset"):
            raise LeastwiseError(
                f"After the | come the columns whose effects are absorbed, and {variable} is none. "
                "For a logical or, put the condition in I()."
            )
    if len(expanded) > limits.ABSORBED_EFFECTS:
        raise LeastwiseError(f"At most {limits.ABSORBED_EFFECTS} effects can be absorbed.")
    return [tuple(map(without_factor, effect)) for effect in expanded]


def _crossed(node: Expression) -> Expression:
    if not isinstance(node, Chain):
        return node
    return Chain(list(map(_crossed, node.children)), [x.replace("^", ":") for x in node.operators])


def without_factor(variable: Expression) -> Expression:
    """Any column has levels here, so `factor(x)` is `x`."""
    is_factor = is_call(variable, "factor") or is_call(variable, "as.factor")
    is_plain = is_factor and len(variable.children) == 1 and isinstance(variable.children[0], Name)
    return variable.children[0] if is_plain else variable
