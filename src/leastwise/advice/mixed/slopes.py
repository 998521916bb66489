"""Looking for a missing random slope.

Each predictor that varies within groups gets a score test, which needs no refit. It only screens:
a slope counts if the model is refitted with it, and the likelihood really rises.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice.curvature import LEAST_SHARE, main_effects
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.mixed.rows import Grouping, Rows
from leastwise.advice.pattern_findings import NOTABLE_RATIO
from leastwise.advice.suspects import movement
from leastwise.design.coding import CodedTerm
from leastwise.fitting.fit import Fit
from leastwise.formula.bar import without_factor
from leastwise.formula.formula import Formula, Term
from leastwise.formula.random_terms import RandomTerm
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.distributions import chi_squared_p_value

RISK = 0.025  # the chance of a false alarm, which is divided among the predictors and groupings
_SCREENING_RISK = 0.05
_CLIPPED = 3.0  # residuals are cut to this many standard deviations, so one row makes no slope
_MOST_PREDICTORS = 20
_MOST_COLUMNS = 12  # a factor with more columns is not tried
_MOST_SLOPES = 2
_MOST_CONFIRMED = 2  # no more slopes than this are refitted in one round
_LEAST_LEVELS = 3


@dataclass(frozen=True)
class Slope:
    """A predictor whose effect differs between groups, with the fits before and after it may."""

    term: CodedTerm
    group: str
    before: Rows
    after: Rows
    statistic: float  # twice the rise in the log likelihood
    p_value: float

    @property
    def std_errors(self) -> tuple[str, float, float]:
        """The term's column whose standard error grows most, with that error before and after."""
        before, after = _std_errors(self.before.fit), _std_errors(self.after.fit)
        names = [name for name in self.term.names() if name in before and name in after]
        name = max(names, key=lambda x: after[x] / before[x])
        return name, before[name], after[name]

    @property
    def matters(self) -> bool:
        """Whether it moves a standard error, or takes a notable share of the residual variance."""
        _, before, after = self.std_errors
        share = 1 - (self.after.fit.scale / self.before.fit.scale) ** 2
        return after / before >= NOTABLE_RATIO or share >= LEAST_SHARE


def slopes_in(rows: Rows) -> tuple[list[Slope], Rows]:
    """The missing random slopes, clearest first, and the fit that has those that matter."""
    slopes: list[Slope] = []
    while len(slopes) < _MOST_SLOPES and (slope := _clearest(rows)):
        slopes.append(slope)
        if not slope.matters:
            break
        rows = slope.after
    return slopes, rows


def _clearest(rows: Rows) -> Slope | None:
    tests = list(_score_tests(rows))
    screened = sorted((x for x in tests if x[0] < _SCREENING_RISK), key=lambda x: x[0])
    for _, term, grouping in screened[:_MOST_CONFIRMED]:
        formula, added = _with_slope(rows.formula, term, grouping)
        if after := rows.with_formula(formula):
            statistic = max(2 * (after.log_likelihood - rows.log_likelihood), 1e-12)
            # A variance of 0 is on the boundary, so the statistic follows an equal mixture of two
            # chi-squared distributions (Stram and Lee, 1994).
            p_value = sum(chi_squared_p_value(statistic, df) for df in (added - 1, added) if df) / 2
            if p_value < RISK / len(tests):
                return Slope(term, grouping.label, rows, after, statistic, p_value)
    return None


def _score_tests(rows: Rows) -> Iterator[tuple[float, CodedTerm, Grouping]]:
    """Yield the p-value for each predictor and grouping that has no random slope yet."""
    own = rows.conditional
    limits = _CLIPPED * np.sqrt(own.variance * np.nan_to_num(own.visible))
    residuals = own.residuals.clip(-limits, limits)
    residuals *= np.sqrt(own.df / (residuals @ residuals))
    for term in main_effects(rows)[:_MOST_PREDICTORS]:
        is_narrow = term.width <= (_MOST_COLUMNS if term.factors else 1)
        if not (is_narrow and np.isin(term.columns, rows.fit.kept).any()):
            continue
        columns = rows.matrix.product(term.parts)
        columns = columns - columns.mean(axis=1, keepdims=True)
        for grouping in rows.groupings:
            if grouping.ids.count < _LEAST_LEVELS or _has_slope(rows.formula, term, grouping):
                continue
            within = rows.matrix.weighted(columns - grouping.means(columns, rows.weights))
            if np.square(within).sum() > 1e-10 * np.square(rows.matrix.weighted(columns)).sum():
                yield _score_test(within, residuals, grouping, rows), term, grouping


def _score_test(within: Matrix, residuals: Vector, grouping: Grouping, rows: Rows) -> float:
    """The p-value for whether the levels' sums of x times the residual vary more than chance makes.

    The variance of a level's sum is the part of Σx² that the model does not already explain. The
    sum of their squares is referred to the chi-squared distribution of the same mean and variance.
    """
    squares, variances = 0.0, []
    ids = grouping.ids
    for x in np.linalg.qr(within.T).Q.T:
        squares += float(np.square(ids.sums([x * residuals])).sum())
        total = ids.sums([x * x])[0]
        left = total - np.square(ids.sums(rows.conditional.q * x)).sum(axis=0)
        by_level = grouping.spread_out(x[None])
        for each in rows.groupings:
            left -= (each.spread_out(each.shrunk).T @ by_level).power(2).sum(axis=0)
        variances.append(np.maximum(left, 1e-3 * total))
    scale = np.square(variances).sum() / np.sum(variances)
    return chi_squared_p_value(squares / scale, np.sum(variances) / scale)


def _has_slope(formula: Formula, term: CodedTerm, grouping: Grouping) -> bool:
    """Whether the predictor has a random slope here, or random intercepts for its cells."""
    group, (variable,) = grouping.effects.levels.effect, term.term.variables
    cells = Term([*group.variables, without_factor(variable)])
    return any(
        Term(x.group) == cells or (Term(x.group) == group and (variable,) in x.slopes)
        for x in formula.random
    )


def _with_slope(formula: Formula, term: CodedTerm, grouping: Grouping) -> tuple[Formula, int]:
    """The formula with the random slope, and the number of parameters that it adds.

    A factor of three or more levels gets one variance for its cells, and not one for each contrast.
    """
    group, (variable,) = grouping.effects.levels.effect, term.term.variables
    if term.width > 1:
        cells = RandomTerm(True, (), (*group.variables, without_factor(variable)))
        return formula.with_random([*formula.random, cells]), 1
    own = [x for x in formula.random if Term(x.group) == group]
    if len(own) > 1:  # the user chose uncorrelated effects
        apart = RandomTerm(False, ((variable,),), group.variables)
        return formula.with_random([*formula.random, apart]), 1 + len(term.factors) * 2
    wider = replace(own[0], slopes=(*own[0].slopes, (variable,)))
    terms = [wider if x == own[0] else x for x in formula.random]
    return formula.with_random(terms), len(grouping.effects.names) + 1


def _std_errors(fit: Fit) -> dict[str, float]:
    names = [fit.design.column_names[j] for j in fit.kept]
    values = fit.default_covariance().std_errors(fit.estimated.coordinates)
    return dict(zip(names, values.tolist(), strict=True))


def missing_slopes(slopes: list[Slope], of_sample: bool) -> Iterator[Finding]:
    """Yield a finding about the slopes that matter, and a remark about one that does not."""
    where = " in the sample" if of_sample else ""
    if large := [slope for slope in slopes if slope.matters]:
        message = " ".join(map(_evidence, large))
        first, last = large[0].before, large[-1].after
        changes = [replace(slope, before=first, after=last).std_errors for slope in large]
        if any(after / before >= NOTABLE_RATIO for _, before, after in changes):
            message += " The model takes it for the same in all, and so is too sure of its average."
        else:
            message += " That hardly changes the standard error, but predictions for a level gain."
        moves = (f"of {name} {movement(before, after)}" for name, before, after in changes)
        gain = f"the standard error {', and that '.join(moves)}{where}"
        advice = "Refit, and check again: this can hide other faults, or mimic them."
        terms = [slope.term.term.label for slope in large]
        yield Finding(
            "random_slope", message, advice, [Offer(str(last.formula), gain)], terms=terms
        )
    for slope in slopes[len(large) :]:
        name, before, after = slope.std_errors
        gain = f"the standard error of {name} {movement(before, after)}{where}"
        message = f"{_evidence(slope)} It matters little: with {slope.after.formula}, {gain}."
        yield Finding(
            "random_slope",
            message,
            "Add it if that variation is of interest.",
            [Offer(str(slope.after.formula), gain)],
            terms=[slope.term.term.label],
            is_remark=True,
        )


def _evidence(slope: Slope) -> str:
    label, spread = slope.term.term.label, ""
    for effects in slope.after.fit.effects.random_levels:
        if effects.levels.effect.label == slope.group and slope.term.names()[0] in effects.names:
            place = list(effects.names).index(slope.term.names()[0])
            deviation = in_prose(effects.covariance[place, place] ** 0.5)
            spread = f", with a standard deviation of {deviation}"
    return (
        f"The {'effect' if slope.term.factors else 'slope'} of {label} differs between the levels "
        f"of {slope.group}{spread} (likelihood ratio {slope.statistic:.1f}, "
        f"{p_in_prose(slope.p_value)})."
    )
