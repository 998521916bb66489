"""Refusing random effects whose variances the data cannot determine, with the reason."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from leastwise.estimators.mixed.calls import SimplerCalls
from leastwise.estimators.mixed.elimination import summed_outer
from leastwise.estimators.mixed.factors import RandomFactor
from leastwise.support import limits
from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError, listing, plural

if TYPE_CHECKING:
    from leastwise.estimators.mixed.products import LevelProducts, PairProducts

_DEPENDENT = 1e-7  # A column depends on the earlier ones if they leave less than this share of it.


def require_sensible(factors: Sequence[RandomFactor]) -> None:
    """Refuse what the formula and the factors' levels already rule out, before the pass."""
    widths = [len(names) for factor in factors for names in factor.names_by_term]
    parameters = sum(width * (width + 1) // 2 for width in widths)
    if len(factors) > limits.RANDOM_FACTORS or parameters > limits.RANDOM_PARAMETERS:
        raise LeastwiseError(
            f"The model has {plural(len(factors), 'grouping')} with {parameters:,} variances and "
            f"correlations, and the limits are {limits.RANDOM_FACTORS} and "
            f"{limits.RANDOM_PARAMETERS}. For a factor f before the bar, (1 | g) + (1 | g:f) has "
            "just two."
        )
    for factor in factors:
        for term, slopes in zip(factor.terms, factor.coded, strict=True):
            if term.was_split and (parts := [x for slope in slopes for x in slope.factors]):
                name, group = parts[0].label, factor.label
                raise LeastwiseError(
                    f"{name} is a factor, so what || leaves uncorrelated would depend on how it is "
                    f"coded. Write ({name} | {group}) or, with fewer variances, (1 | {group}) + "
                    f"(1 | {group}:{name})."
                )


def require_independent_columns(factor: RandomFactor, squares: Matrix, columns: Matrix) -> Matrix:
    """Return a root R of the mean of ZᵀZ = RᵀR, and refuse columns of Z that are collinear.

    `squares` has the mean products of the constant and the shifted slopes, and each row of
    `columns` gives a column of Z in terms of those.
    """
    if not np.isfinite(squares).all():
        raise LeastwiseError(f"The random slopes for {factor.label} are too large to square.")
    lengths = np.sqrt(squares.diagonal())
    lengths[lengths == 0] = 1
    values, axes = np.linalg.eigh(squares / np.outer(lengths, lengths))
    values[values < _DEPENDENT**2] = 0
    root = (axes * np.sqrt(values)).T * lengths @ columns.T
    left_over = np.zeros(len(columns))
    left_over[: len(root)] = np.abs(np.linalg.qr(root).R.diagonal())
    # A slope is judged against its spread, and against the rounding of values far from 0.
    noise = _DEPENDENT * np.abs(columns[:, 1:]) @ np.sqrt(squares.diagonal()[1:])
    noise += 1e-13 * np.linalg.norm(root, axis=0)
    if (is_dependent := left_over <= noise).any():
        name = factor.names[int(is_dependent.argmax())]
        raise LeastwiseError(
            f"In {' + '.join(map(str, factor.terms))}, the random effect {name} is constant or "
            "follows from the others, so its variance cannot be told from theirs. Each pair of "
            f"parentheses has an intercept unless it starts with 0, as in (0 + x | {factor.label})."
        )
    return np.asarray(root)


def require_identified(
    factors: Sequence["LevelProducts"],
    pairs: Mapping[tuple[int, int], "PairProducts"],
    nobs: int,
    calls: SimplerCalls,
) -> None:
    """Refuse a grouping that cannot be told from the residuals, the fixed effects or another."""
    for each in factors:
        factor = each.factor
        if each.count == 1:
            raise LeastwiseError(
                f"{factor.label} has only one level in these rows, and a variance between levels "
                f"needs at least two. Use {calls.without(*factor.terms)}."
            )
        if each.count == nobs:
            raise LeastwiseError(
                f"Each level of {factor.label} has just one row, so its effects cannot be told "
                f"from the residuals. Use {calls.without(*factor.terms)}."
            )
        # This is the mean square of what least squares on X leaves of the columns of Z.
        fixed = each.with_model[:, :-1]
        unexplained = (each.own.sum(axis=2) - summed_outer(fixed, fixed)) / nobs
        for term, block in zip(factor.terms, factor.blocks, strict=True):
            if (effects := each.count * (block.stop - block.start)) >= nobs:
                raise LeastwiseError(
                    f"{term} has {effects:,} random effects for {nobs:,} rows, so they cannot be "
                    f"told from the residuals. Use fewer slopes, as in "
                    f"{calls.with_fewer_slopes(term, 0)}."
                )
            if np.linalg.eigvalsh(unexplained[block, block])[0] < 1e-9:
                raise LeastwiseError(
                    f"The fixed effects already give each level of {factor.label} its own value of "
                    f"an effect in {term}, so no variation is left for it. Make that effect either "
                    f"fixed or random, and not both. To keep it fixed, use {calls.without(term)}."
                )
    for (j, k), pair in pairs.items():
        first, second = factors[j].factor, factors[k].factor
        is_same = len(pair.first) == factors[j].count == factors[k].count
        if is_same and set(first.names) & set(second.names):
            raise LeastwiseError(
                f"{listing([first.label, second.label])} put the rows in the same groups, so their "
                f"variances cannot be told apart. Use {calls.without(*second.terms)}."
            )
