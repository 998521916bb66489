"""fixest's `i()`, a factor whose columns have short names and whose references are chosen by value.

All the levels that get no column are merged into one, which comes first. The factor then has plain
treatment contrasts.
"""

from dataclasses import replace

from leastwise.data.sources.columns import Factor, Logical
from leastwise.data.sources.times import Times
from leastwise.design.factors import factor, learned_levels, with_first_level
from leastwise.design.operand import Operand
from leastwise.support.errors import LeastwiseError, suggestion

BETWEEN_REFERENCES = ", "  # this joins the names of the merged levels


def indicators(
    factor_var: Operand,
    var: Operand | None = None,
    ref: Operand | None = None,
    keep: Operand | None = None,
) -> Factor:
    """fixest's `i`, with a column for each level that is in `keep` and not in `ref`.

    The formula has already turned `i(f, x)` into `i(f):x`, if it stands among the terms.
    """
    if var is not None:
        raise LeastwiseError(
            f"i({factor_var.expression}, {var.expression}) is an interaction, so it must stand "
            "among the terms, and not inside a call or after the |."
        )
    x = replace(factor_var, value=replace(factor(factor_var), ordered=False))
    if ref is None and keep is None:
        return x.factor()
    references = [] if ref is None else _levels_named(ref, factor_var)
    if keep is None and len(references) == 1:  # One reference needs no pass to learn the levels.
        return with_first_level(x, references[0])

    levels = learned_levels(factor_var)
    kept = levels if keep is None else _levels_named(keep, factor_var)
    for level in [*references, *kept]:
        if level not in levels:
            raise LeastwiseError(
                f"In i(), {x.expression} has no level '{level}'. {suggestion(level, levels)}"
            )
    with_column = set(kept).difference(references)
    merged = [level for level in levels if level not in with_column]
    if not merged:
        raise LeastwiseError(f"In i(), keep has every level of {x.expression}, so leave it out.")
    if not with_column:
        raise LeastwiseError(f"In i(), ref and keep leave no level of {x.expression} a column.")
    first = BETWEEN_REFERENCES.join(merged)
    values = x.factor()
    renamed = [first if level in merged else level for level in values.levels]
    return with_first_level(replace(x, value=replace(values, levels=renamed)), first)


def _levels_named(given: Operand, x: Operand) -> list[str]:
    """Return the levels of `x` that an argument names. As in fixest, TRUE is the first level."""
    if not given.constants():
        raise given.must_be(f"one or more levels of {x.expression}")
    if isinstance(x.value, Times) and not x.value.is_span:
        return list(map(x.value.label, given.constant_numbers(x.value).tolist()))
    if given.labels() == ["TRUE"] and not isinstance(x.value, Logical):
        return learned_levels(x)[:1]
    return list(dict.fromkeys(given.labels()))
