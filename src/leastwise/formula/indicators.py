"""fixest's `i(f, x)`, which is the interaction `i(f):x` written as one call.

Splitting it here lets all later code see a factor and a variable, as in any other interaction.
"""

from collections.abc import Sequence

from leastwise.formula.syntax import Call, Chain, Expression, Group, Literal, Unary, call, is_call


def split_indicators(node: Expression) -> list[Expression]:
    """Return `i(f, ref = r)` and `x` for `i(f, x, ref = r)`, and any other variable alone."""
    if not (isinstance(node, Call) and node.function == "i"):
        return [node]
    arguments = list(zip(node.keywords, node.children, strict=True))
    unnamed = [place for place, keyword in enumerate(node.keywords) if keyword is None]
    if "factor_var" not in node.keywords:
        unnamed = unnamed[1:]
    if "var" in node.keywords:
        place = node.keywords.index("var")
    elif unnamed and node.children[unnamed[0]].names():
        place = unnamed.pop(0)
    else:  # As in fixest, a constant in the second place is the reference.
        place = None
    for other, keyword in zip(unnamed, ["ref", "keep"], strict=False):
        arguments[other] = (keyword, node.children[other])
    if place is None:
        return [Call(node.spelling, arguments)]
    _, variable = arguments.pop(place)
    if isinstance(variable, Chain | Unary | Group):  # Among terms, `a * b` would not be a product.
        variable = call("I", variable)
    return [Call(node.spelling, arguments), variable]


def order_of(variables: Sequence[Expression]) -> int:
    """Return the order by which a term is sorted, which is usually its number of variables.

    `i(f, x)` is written as one variable, and so keeps its place among the main effects.
    """
    if len(variables) == 2 and any(is_call(variable, "i") for variable in variables):
        return 1
    return len(variables)


def indicated_by(variable: Expression) -> Expression | None:
    """Return the argument after which `i` or `sunab` names its columns, or else None."""
    if not (isinstance(variable, Call) and variable.function in ("i", "sunab")):
        return None
    names = ["factor_var"] if variable.function == "i" else ["cohort", "period"]
    unnamed = []
    for keyword, argument in zip(variable.keywords, variable.children, strict=True):
        if keyword is None:
            unnamed.append(argument)
        elif names[-1].startswith(keyword.lower()):
            return argument
        elif names[0].startswith(keyword.lower()):
            names = names[1:]
    return unnamed[len(names) - 1] if len(unnamed) >= len(names) else None


def has_reference(variable: Expression) -> bool:
    """Return whether a call says which levels get no column, whatever else is in the model."""
    if is_call(variable, "i"):
        given = [x for x in variable.children if not (isinstance(x, Literal) and x.value is None)]
        return len(given) > 1
    return is_call(variable, "sunab")
