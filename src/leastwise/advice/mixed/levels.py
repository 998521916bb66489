"""Findings about a grouping's levels: outlying or influential ones, their shape and their count."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.advice.examination import attempted, refitted
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.mixed.rows import Grouping, Rows
from leastwise.advice.other_fits import as_call
from leastwise.advice.patterns import shape_of_values
from leastwise.advice.suspects import MOST_NAMED, column_in_prose, movement, sizes_of_moves
from leastwise.data.sources.columns import label_of
from leastwise.design.design import INTERCEPT
from leastwise.estimators.ols.estimator import OLS
from leastwise.fitting.fit import Fit
from leastwise.fitting.group_effects import RandomLevels
from leastwise.formula.formula import Formula, Term
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import t_p_value
from leastwise.support.errors import listing

FEW_LEVELS = 5  # with fewer, a variance is poorly known and no level can be judged by the others
_OUTLIER_RISK = 0.01  # the level of the Bonferroni test, over all the effects of all the groupings
_LEAST_INFLUENCE_LEVELS = 10  # with fewer, any level may move a coefficient by a standard error
_SCREENED_MOVE = 0.6  # a level is refitted without if it seems to move a coefficient this far


def few_levels(fit: Fit) -> Iterator[Finding]:
    for levels in (each.levels for each in fit.effects.random_levels):
        if levels.count < FEW_LEVELS:
            label = levels.effect.label
            advice = "If those levels are all that interest you, make it a fixed effect."
            message = (
                f"{label} has only {levels.count} levels, so its variance is poorly known, and so "
                f"is any comparison between its levels. {advice}"
            )
            yield Finding("few_levels", message, advice, terms=[label], is_remark=True)


def singular(rows: Rows, fit: Fit) -> Iterator[Finding]:
    """Yield a remark for each grouping of `fit` that has a variance of 0 or a correlation of ±1.

    It offers the simpler formula that loses least of the likelihood of `rows`.
    """
    for effects in fit.effects.random_levels:
        spreads, label = np.sqrt(effects.covariance.diagonal()), effects.levels.effect.label
        if not spreads.all():
            name = effects.names[int(spreads.argmin())]
            message = f"The variance of {_described(name)}s of {label} is estimated as 0."
        elif np.linalg.eigvalsh(effects.covariance / np.outer(spreads, spreads))[0] < 1e-13:
            message = f"The random effects of {label} are perfectly correlated."
        else:
            continue
        offers = _simplest(rows, effects.levels.effect)
        message += " The fit is singular, but its fixed effects can be used."
        for offer in offers:
            message += f" A simpler model is {offer} ({offer.outcome})."
        advice = "Keep the term if the design of the study calls for it."
        yield Finding("singular_fit", message, advice, offers, terms=[label], is_remark=True)


def _simplest(rows: Rows, group: Term) -> list[Offer]:
    formulas = list(_simpler_formulas(rows.formula, group))
    if not all(formula.bars for formula in formulas):
        plain = attempted(partial(refitted, rows, formulas[0], OLS))
        return [as_call(plain.fit, "the estimates are the same")] if plain else []
    trials = filter(None, map(rows.with_formula, formulas))
    best = max(trials, key=lambda after: after.log_likelihood, default=None)
    if best is None:
        return []
    fall = rows.log_likelihood - best.log_likelihood
    change = "is the same" if fall < 0.005 else f"falls by {fall:.2f}"
    return [Offer(str(best.formula), f"the log likelihood {change}")]


def _simpler_formulas(formula: Formula, group: Term) -> Iterator[Formula]:
    """Yield each formula that lacks one random slope of the grouping, or one lone effect."""
    for term in (x for x in formula.random if Term(x.group) == group):
        if term.intercept + len(term.slopes) == 1:
            yield formula.with_random(x for x in formula.random if x != term)
            continue
        for slope in term.slopes:
            simpler = replace(term, slopes=tuple(x for x in term.slopes if x != slope))
            yield formula.with_random(simpler if x == term else x for x in formula.random)


def about_levels(fit: Fit, rows: Rows | None, proviso: str) -> Iterator[Finding]:
    """Yield the findings about the predicted effects of `fit`.

    `rows` are all the rows of that fit, or None if they are not held and so cannot be refitted.
    """
    groupings = fit.effects.random_levels
    tests = sum(len(each.names) for each in groupings)
    for place, effects in enumerate(groupings):
        if effects.levels.count < FEW_LEVELS:
            continue
        outlying: list[int] = []
        for k in range(len(effects.names)):
            if found := _unusual_effects(effects, k, _OUTLIER_RISK / tests, proviso):
                finding, worst = found
                if worst is None:
                    yield finding
                elif worst not in outlying:
                    outlying.append(worst)
                    deletion = rows and _deletion(rows, rows.groupings[place], worst)
                    if deletion:
                        finding = replace(finding, message=f"{finding.message} {deletion[1]}")
                    yield finding
        if rows and fit.rank and not outlying and effects.levels.count >= _LEAST_INFLUENCE_LEVELS:
            yield from _influential(rows, rows.groupings[place], proviso)


def _unusual_effects(
    effects: RandomLevels, k: int, risk: float, proviso: str
) -> tuple[Finding, int | None] | None:
    """A finding about outlying levels in the k-th effect, with the worst, or one about its shape.

    A predicted effect is shrunk towards 0, and its variance is the population's less its own.
    """
    variance, label = effects.covariance[k, k], effects.levels.effect.label
    variances = variance - np.square(effects.std_errors[k])
    known = np.flatnonzero(variances > 1e-6 * variance)
    if not variance or len(known) < FEW_LEVELS:
        return None
    z = effects.values[k, known] / np.sqrt(variances[known])
    studentized, p_values = _studentized(z)
    is_outlying = p_values < risk
    what = _described(effects.names[k])
    shape = shape_of_values(z[~is_outlying])
    if shape.is_problem:
        advice = "Look at plot_random_effects(), and for a predictor that sets the levels apart."
        message = (
            f"{capitalized(proviso + what)}s of {label} are far from normal (skewness "
            f"{shape.skewness:z.1f}, excess kurtosis {shape.kurtosis:z.1f}, Shapiro-Wilk "
            f"{p_in_prose(shape.p_value)}). The fixed effects are little affected, but prediction "
            "intervals for a new level are unreliable."
        )
        return Finding("non_normal_effects", message, advice, terms=[label], is_remark=True), None
    if not is_outlying.any():
        return None
    ranked = np.argsort(-np.abs(z))[: is_outlying.sum()]
    worst = ranked[0]
    names = [_level_name(effects, level) for level in known[ranked]]
    subject = f"That of {names[0]}" if len(names) > 1 else "It"
    message = (
        f"{capitalized(proviso + what)} of {label} {listing(names, most=MOST_NAMED)} is further "
        f"from the others than chance explains. {subject} is "
        f"{in_prose(abs(effects.values[k, known[worst]]))} {'above' if z[worst] > 0 else 'below'} "
        f"the population's, or {abs(studentized[worst]):.1f} standard deviations (Bonferroni "
        f"{p_in_prose(p_values[worst])})."
    )
    advice = (
        "Check the data there, and look for a predictor that explains the difference. If there is "
        "none, report the fit both ways."
    )
    return Finding("outlying_group", message, advice, terms=[label]), int(known[worst])


def _studentized(z: Vector) -> tuple[Vector, Vector]:
    """Return each standardized effect on the scale of the others, and its Bonferroni p-value.

    At the estimated variances, Σz² is about the number of levels less the fixed effects that use
    them up, which gives the degrees of freedom.
    """
    squares = float(z @ z)
    df = float(np.clip(squares, 2, len(z) - 1))
    own = np.square(z) * len(z) / df
    studentized = np.sign(z) * np.sqrt(own * (df - 1) / np.maximum(squares - own, 0.02 * squares))
    return studentized, np.minimum(len(z) * t_p_value(studentized, df - 1), 1)


def _influential(rows: Rows, grouping: Grouping, proviso: str) -> Iterator[Finding]:
    """Yield a remark about the level that moves a coefficient most, if by a standard error.

    A level's move is first estimated from its share of the estimating equations, XᵀV⁻¹r = 0.
    """
    long_q = rows.long_q
    bread = np.linalg.inv(long_q @ long_q.T)
    along = rows.fit.estimated.coordinates @ bread
    along /= np.sqrt(np.einsum("ij,ij->i", along, rows.fit.estimated.coordinates))[:, None]
    x = along @ rows.q
    scores = grouping.ids.sums(x * rows.conditional.residuals) / rows.fit.scale
    leverage = grouping.ids.sums(x * (along @ long_q[:, : rows.size]))
    moves = np.abs(scores) / (1 - leverage.clip(0, 0.9))
    moves = moves[int(rows.formula.intercept and rows.fit.rank > 1) :].max(axis=0)
    level = int(moves.argmax())
    deletion = _deletion(rows, grouping, level) if moves[level] > _SCREENED_MOVE else None
    if deletion and deletion[0] >= 1:
        message = capitalized(f"{proviso}the fit leans on one {grouping.label}. {deletion[1]}")
        advice = "Report the fit with and without it."
        yield Finding("influential_group", message, advice, terms=[grouping.label], is_remark=True)


def _deletion(rows: Rows, grouping: Grouping, level: int) -> tuple[float, str] | None:
    """The largest move in standard errors when a level is left out, and a sentence about it."""
    fit, rest = rows.fit, rows.on(rows.chunk[grouping.ids.codes != level])
    if rest is None or not fit.rank or not np.array_equal(rest.fit.kept, fit.kept):
        return None
    before, after = fit.estimated.values, rest.fit.estimated.values
    sizes = sizes_of_moves(fit, after - before)
    most = int(sizes.argmax())
    return float(sizes[most]), (
        f"Without {grouping.label} {_level_name(grouping.effects, level)}, "
        f"{column_in_prose(fit, most)} {movement(before[most], after[most])} "
        f"({sizes[most]:.1f} standard errors)."
    )


def _level_name(effects: RandomLevels, level: int) -> str:
    variables = effects.levels.variables
    return ":".join(label_of(ids.labels[ids.codes[[level]]].tolist()[0]) for ids in variables)


def _described(name: str) -> str:
    return "the intercept" if name == INTERCEPT else f"the {name} slope"
