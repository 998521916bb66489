"""Whether one model is a special case of another."""

from dataclasses import replace

from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import from_triangle, on_same_rows
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Chain, Literal, call
from leastwise.support.errors import LeastwiseError


def require_same_rows(small: Fit, large: Fit) -> None:
    """Raise unless two models have the same response, in the same rows with the same weights."""
    inner, outer = small.design.formula, large.design.formula
    if inner.response != outer.response:
        raise LeastwiseError(
            f"The models have different responses, {inner.response} and {outer.response}, "
            "so they are not nested."
        )
    if not small.shares_rows(large):
        has_same_count = small.nobs == large.nobs
        counts = " or weights" if has_same_count else f" ({small.nobs:,} and {large.nobs:,})"
        message = (
            f"The models were fitted to different rows{counts}. If missing values are the cause, "
            'fit both with a subset such as "!is.na(x)".'
        )
        if outer.absorbed:
            message += " Absorbing an effect also drops rows that say nothing within their level."
        raise LeastwiseError(message)


def require_nested(small: LeastSquares, large: FittedData[LeastSquares]) -> None:
    """Raise unless the small model is a special case of the large one, fitted to the same data.

    The large model's columns must span the small one's. Fitting the small formula to the large
    model's data must also give back the small model's rank and RSS.
    """
    require_same_rows(small, large.fit)
    inner, outer = small.design.formula, large.fit.design.formula
    refitted: LeastSquares | None
    if set(inner.absorbed) == set(outer.absorbed):
        refitted = _refitted_within(small, large)
    else:
        is_within = {*inner.terms} <= {*outer.terms} and {*inner.absorbed} <= {*outer.absorbed}
        if not (is_within and inner.offsets == outer.offsets):
            raise LeastwiseError(
                f"To be tested against {outer}, a model must have the same offset and only some of "
                f"its terms and absorbed effects, which is not so of {inner}."
            )
        if large.source is None:  # a saved model has no rows with which to check any further
            return
        refitted = on_same_rows(large, inner).fit
    if refitted is None:
        raise LeastwiseError(
            f"The models are not nested: {inner} is no special case of {outer}, as far as the "
            "larger model's data shows. Compare them by AIC instead."
        )
    # The two fits took different routes, so the larger of their allowances for rounding applies.
    if refitted.rank != small.rank or not (
        small.has_deviance(refitted.rss) or refitted.has_deviance(small.rss)
    ):
        raise LeastwiseError(
            f"The models are not nested, because the predictors of {inner} hold other values than "
            f"in the data of {outer}. Fit both to the same data."
        )


def _refitted_within(small: LeastSquares, large: FittedData[LeastSquares]) -> LeastSquares | None:
    """The small model fitted to the large one's data, or None if its columns are not within it.

    The rows are read only if the terms do not show the nesting, as for `x` within `poly(x, 2)`. The
    small model is then nested if adding its terms leaves the large model's rank as it was.
    """
    inner, outer = small.design.formula, large.fit.design.formula
    if (outer.intercept or not inner.intercept) and (found := from_triangle(large.fit, inner)):
        return found
    needed_columns = small.design.recipe.columns_of(small.design.inputs)
    if not all(map(large.problem.source.has, needed_columns)):
        return None
    terms = dict.fromkeys([*outer.terms, *inner.terms, *_offset_gap(inner, outer)])
    both = replace(outer.with_terms(terms), intercept=inner.intercept or outer.intercept)
    joint = on_same_rows(large, both, small.design.recipe.learned)
    is_within = (joint.fit.rank, joint.fit.nobs) == (large.fit.rank, large.fit.nobs)
    return on_same_rows(joint, inner).fit if is_within else None


def _offset_gap(inner: Formula, outer: Formula) -> list[Term]:
    """The difference between the models' offsets as one term, or no term if they are the same.

    The models are nested only if the large model's columns span that difference too.
    """
    if inner.offsets == outer.offsets:
        return []
    signs = ["+"] * len(inner.offsets) + ["-"] * len(outer.offsets)
    gap = Chain([Literal(0.0), *inner.offsets, *outer.offsets], signs)
    return [Term([call("I", gap)])]
