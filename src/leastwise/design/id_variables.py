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
    """Whether the expression joins several columns by a formula operator, as `a + b` does."""
    node = without_parentheses(expression)
    is_joined = isinstance(node, Chain) and not _TERM_OPERATORS.isdisjoint(node.operators)
    return is_joined and len(node.names()) > 1


def require_no_arithmetic(argument: str, expression: Expression, remedy: str = "") -> None:
    """Refuse ids that are computed from several columns, as in `firm * year`.

    That product would give firm 2 in year 3 the same id as firm 3 in year 2. The message names the
    user's `argument`, such as "by", and ends with `remedy`.
    """
    if joins_columns(expression):
        columns = ", ".join(map(quoted_name, expression.names()))
        raise LeastwiseError(
            f"{argument} does no arithmetic on ids, as {expression} would. For a group for each "
            f"combination, write interaction({columns}). {remedy}".strip()
        )


def with_ids_as_codes(source: Source, columns: Sequence[str], design: Design) -> Source:
    """Return a source that keeps ids such as 01 and 1 apart in these columns.

    Columns that the model itself uses are left alone, since they must be read as in the fit.
    """
    return source.with_codes([name for name in columns if name not in design.kinds])


def complete_ids(noun: str, x: Operand, rows: Selector = slice(None)) -> Ids:
    """Return the ids of the selected `rows`, but refuse an id that is missing in any row.

    The message calls the variable a `noun`, such as "cluster".
    """
    if not x.is_constant and (absent := x.missing()).any():
        row = x.chunk.name_row(int(absent.argmax()))
        is_array = x.expression.text.startswith("`(")  # an array becomes a column like `(cluster)`
        remedy = "Leave that row out." if is_array else f'Fit with subset="!is.na({x.expression})".'
        raise LeastwiseError(f"The {noun} {x.expression} is missing in {row}. {remedy}")
    return Ids.of(x, rows)
