"""Whether one model is a special case of another."""

from dataclasses import replace

from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import from_triangle, on_same_rows
from leastwise.fitting.fitted import FittedData
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Chain, Literal, call
from leastwise.support.errors import LeastwiseError


def require_nested(small: LeastSquares, large: FittedData[LeastSquares]) -> None:
    """Its columns must lie within the large model's, and its fit follow from that one's data."""
    inner, outer = small.design.formula, large.fit.design.formula
    if inner.response != outer.response:
        raise LeastwiseError(
            f"The models have different responses, {inner.response} and {outer.response}, "
            "so they are not nested."
        )
    if not small.shares_rows(large.fit):
        n, m = small.nobs, large.fit.nobs
        counts = f" ({n:,} and {m:,})" if n != m else " or weights"
        raise LeastwiseError(
            f"The models were fitted to different rows{counts}. If missing values are the cause, "
            'fit both with a subset such as "!is.na(x)".'
            + " Absorbing an effect also drops rows that are alone in a level."
            * bool(outer.absorbed)
        )
    if (inner.absorbed or outer.absorbed) and set(inner.absorbed) != set(outer.absorbed):
        is_within = {*inner.terms} <= {*outer.terms} and {*inner.absorbed} <= {*outer.absorbed}
        if is_within and inner.offsets == outer.offsets:
            return
        raise LeastwiseError(
            f"To be tested against {outer}, a model may have only some of its terms and absorbed "
            f"effects, and {inner} has others."
        )
    again = _refitted_within(small, large)
    if again is None:
        raise LeastwiseError(
            f"The models are not nested: {inner} is no special case of {outer}. "
            "Compare them by AIC instead."
        )
    if again.rank != small.rank or not (
        small.has_residual_squares(again.rss) or again.has_residual_squares(small.rss)
    ):
        raise LeastwiseError(
            f"The models are not nested, because the predictors of {inner} hold other values than "
            f"in the data of {outer}. Fit both to the same data."
        )


def _refitted_within(small: LeastSquares, large: FittedData[LeastSquares]) -> LeastSquares | None:
    """Reads rows only when the terms do not show the nesting, as for `x` within `poly(x, 2)`."""
    inner, outer = small.design.formula, large.fit.design.formula
    if (outer.intercept or not inner.intercept) and (found := from_triangle(large.fit, inner)):
        return found
    if not all(map(large.problem.source.has, small.design.recipe.columns_of(small.design.inputs))):
        return None
    terms = dict.fromkeys([*outer.terms, *inner.terms, *_offset_gap(inner, outer)])
    both = replace(outer.with_terms(terms), intercept=inner.intercept or outer.intercept)
    joint = on_same_rows(large, both, small.design.recipe.learned)
    is_within = (joint.fit.rank, joint.fit.nobs) == (large.fit.rank, large.fit.nobs)
    return on_same_rows(joint, inner).fit if is_within else None


def _offset_gap(inner: Formula, outer: Formula) -> list[Term]:
    """The difference between the offsets, which the larger model must be able to absorb."""
    signs = ["+"] * len(inner.offsets) + ["-"] * len(outer.offsets)
    gap = Chain([Literal(0.0), *inner.offsets, *outer.offsets], signs)
    return [] if inner.offsets == outer.offsets else [Term([call("I", gap)])]
