"""How the names in a formula are matched to the columns of the data."""

from collections.abc import Iterable, Sequence

from leastwise.formula.expansion import Expansion
from leastwise.formula.syntax import Expression, Name
from leastwise.support.errors import LeastwiseError, listing, suggestion


def unknown_column(name: str, columns: Sequence[str], where: str = "the data") -> LeastwiseError:
    return LeastwiseError(f"There is no column '{name}' in {where}. {suggestion(name, columns)}")


def require_one_frame(sides: Iterable[Expression | None]) -> None:
    """Refuse a formula that names more than one frame, as `a$y ~ b$x` does."""
    names = (node for side in filter(None, sides) for node in side.walk())
    frames = dict.fromkeys(x.frame for x in names if isinstance(x, Name) and x.frame)
    if len(frames) > 1:
        raise LeastwiseError(
            f"The formula takes columns from {listing(frames)}, but every column comes from the "
            "one table that is given as the data. Put them all in it."
        )


def plain_name(node: Expression) -> Name | None:
    return Name(node.name) if isinstance(node, Name) else None


def spelled_as_in_formula(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the columns, each in the upper or lower case that the formula's `names` give it.

    A file's column `Price` may be written `price`, and the dot must not add it a second time.
    """
    unmatched = set(names).difference(columns, ["T", "F", "pi"])  # those three are constants
    spellings = {name.casefold(): name for name in unmatched}
    return [spellings.get(column.casefold(), column) for column in columns]


def check_removed_names(expansion: Expansion, columns: Sequence[str]) -> None:
    """Refuse to subtract an unknown column, so that `. - typo` is not taken for `.`."""
    for variables in expansion.removed_in_vain:
        for variable in variables:
            if isinstance(variable, Name) and variable.name not in columns:
                raise unknown_column(variable.name, columns)
