"""Whether one model is a special case of another."""

from collections.abc import Callable
from dataclasses import replace

from leastwise.errors import LeastwiseError
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.refit import from_triangle, on_same_rows
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Chain, Literal, call
from leastwise.inference.anova import share_rows
from leastwise.sources.source import Source


def require_nested(small: Estimate, large: Estimate, source: Callable[[], Source]) -> None:
    """Reads rows only when the terms do not show it, as for `x` within `poly(x, 2)`."""
    inner, outer = small.design.formula, large.design.formula
    if inner.response != outer.response:
        raise LeastwiseError(
            f"The models have different responses, {inner.response} and {outer.response}, "
            "so they are not nested."
        )
    if not share_rows(small, large):
        counts = (
            f" ({small.nobs:,} and {large.nobs:,})" if small.nobs != large.nobs else " or weights"
        )
        raise LeastwiseError(
            f"The models were fitted to different rows{counts}. If missing values are the cause, "
            'fit both with a subset such as "!is.na(x)".'
        )
    refitted = from_triangle(large, inner)
    if (
        refitted is not None
        and refitted.rank == small.rank
        and (outer.intercept or not inner.intercept)
    ):
        return
    both = replace(
        outer.with_terms(dict.fromkeys([*outer.terms, *inner.terms, *_offset_gap(inner, outer)])),
        intercept=inner.intercept or outer.intercept,
    )
    if all(source().has(name) for name in small.design.recipe.columns_of(small.design.inputs)):
        joint = on_same_rows(large, both, source)
        if (joint.rank, joint.nobs) == (large.rank, large.nobs):
            return
    raise LeastwiseError(
        f"The models are not nested: {inner} is no special case of {outer}. "
        "Compare them by AIC instead."
    )


def _offset_gap(inner: Formula, outer: Formula) -> list[Term]:
    """The difference between the offsets, which the larger model must be able to absorb."""
    if inner.offsets == outer.offsets:
        return []
    signed = [("+", x) for x in inner.offsets] + [("-", x) for x in outer.offsets]
    return [
        Term(
            [
                call(
                    "I",
                    Chain([Literal(0.0), *(x for _, x in signed)], [sign for sign, _ in signed]),
                )
            ]
        )
    ]
