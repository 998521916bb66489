"""What a table of models shows of their random effects, and which likelihoods it can compare."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Term
from leastwise.support.errors import listing

LIKELIHOODS = ("aic", "bic", "log_likelihood")


def group_counts(fits: Sequence[Fit], rename: Mapping[str, str]) -> dict[str, dict[int, int]]:
    """For each grouping, the label of its row and its number of levels by position of the model."""
    names = _grouping_names(fits, rename)
    rows: dict[str, dict[int, int]] = {}
    for place, fit in enumerate(fits):
        for each in fit.effects.random_levels:
            rows.setdefault(f"Groups: {names[each.levels.effect]}", {})[place] = each.levels.count
    return rows


def random_spreads(fits: Sequence[Fit], rename: Mapping[str, str]) -> dict[str, dict[int, float]]:
    """For each random effect, the label of its row and its standard deviation by model."""
    names = _grouping_names(fits, rename)
    rows: dict[str, dict[int, float]] = {}
    for place, fit in enumerate(fits):
        for each in fit.effects.random_levels:
            for name, variance in zip(each.names, each.covariance.diagonal(), strict=True):
                effect = "intercepts" if name == INTERCEPT else rename.get(name, name)
                label = f"SD of {effect}: {names[each.levels.effect]}"
                rows.setdefault(label, {})[place] = math.sqrt(variance)
    return rows


def _grouping_names(fits: Sequence[Fit], rename: Mapping[str, str]) -> dict[Term, str]:
    """The name of each grouping. `a:b` and `b:a` are one grouping, under its first spelling."""
    terms = dict.fromkeys(x.levels.effect for fit in fits for x in fit.effects.random_levels)
    return {term: rename.get(term.label, term.label) for term in terms}


def incomparable_likelihoods(
    fits: Sequence[Fit], headings: Sequence[str], shown: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Which of the `shown` statistics the REML fits must leave blank, and a note that says why."""
    restricted = [fit for fit in fits if fit.is_reml and "aic" in fit.figures]
    asked = [name for name in shown if name in LIKELIHOODS]
    if not (restricted and asked):
        return [], []
    whose = listing(x for x, fit in zip(headings, fits, strict=True) if fit in restricted)
    reason = ""
    if any("aic" in fit.figures and not fit.is_reml for fit in fits):
        reason = "with an ordinary likelihood"
    elif not all(_same_fixed_effects(restricted[0], fit) for fit in fits):
        reason = "between different fixed effects"
    if reason:
        what = listing(x.upper() if len(x) == 3 else "log likelihood" for x in asked)
        note = (
            f"The {what} of {whose} {'is' if len(asked) == 1 else 'are'} not shown, because a REML "
            f"likelihood cannot be compared {reason}."
        )
        if any(fit.effects.random_levels for fit in restricted):
            note += " Give lmer reml=False to compare them."
        return asked, [note]
    if "bic" in asked and len({bool(fit.effects.random_levels) for fit in restricted}) > 1:
        note = "The BIC is not shown, because lmer's counts the rows and gls's the residual df."
        return ["bic"], [note]
    return [], []


def _same_fixed_effects(fit: Fit, other: Fit) -> bool:
    """Whether two fits have the same terms, coded so that their REML likelihoods are comparable.

    Such a likelihood includes log |XᵀWX|, which changes with the contrasts and the units.
    """
    parts = [
        (set(x.terms), x.intercept, set(x.offsets), set(x.absorbed))
        for x in (fit.design.formula, other.design.formula)
    ]
    if parts[0] != parts[1]:
        return False
    ours, theirs = (np.linalg.slogdet(x.linearization.solution.root)[1] for x in (fit, other))
    return bool(abs(ours - theirs) < 1e-6)
