"""Reading the ids that put rows in groups: for `by=`, for clusters and for folds."""

from collections.abc import Sequence

from leastwise.data.sources.source import Source
from leastwise.design.design import Design
from leastwise.design.ids import Ids
from leastwise.design.operand import Operand
from leastwise.formula.syntax import Chain, Expression, quoted_name, without_parentheses
from leastwise.support.arrays import Selector
from leastwise.support.errors import LeastwiseError

# In a formula these cross or nest their operands. Between ids they would be taken for arithmetic.
_TERM_OPERATORS = frozenset("+ - * / ^ %in% | &".split())


def joins_columns(expression: Expression) -> bool:
    """Whether it combines several columns by an operator of the formula language, as `a + b`."""
    node = without_parentheses(expression)
    is_joined = isinstance(node, Chain) and not _TERM_OPERATORS.isdisjoint(node.operators)
    return is_joined and len(node.names()) > 1


def require_no_arithmetic(argument: str, expression: Expression, remedy: str = "") -> None:
    """`firm * year` would give firm 2 in year 3 the same id as firm 3 in year 2."""
    if joins_columns(expression):
        columns = ", ".join(map(quoted_name, expression.names()))
        raise LeastwiseError(
            f"{argument} does no arithmetic on ids, as {expression} would. For a group for each "
            f"combination, write interaction({columns}). {remedy}".strip()
        )


def with_ids_as_codes(source: Source, columns: Sequence[str], design: Design) -> Source:
    """A source that keeps ids such as 01 and 1 apart, in columns that the model does not use."""
    return source.with_codes([name for name in columns if name not in design.kinds])


def complete_ids(noun: str, x: Operand, rows: Selector = slice(None)) -> Ids:
    """The ids of some rows. A missing one is an error, which calls the variable a `noun`."""
    if not x.is_constant and (absent := x.missing()).any():
        row = x.chunk.name_row(int(absent.argmax()))
        is_array = x.expression.text.startswith("`(")
        remedy = "Leave that row out." if is_array else f'Fit with subset="!is.na({x.expression})".'
        raise LeastwiseError(f"The {noun} {x.expression} is missing in {row}. {remedy}")
    return Ids.of(x, rows)
