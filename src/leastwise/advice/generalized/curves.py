"""Looking for missing powers and interactions, and for a wrong link.

Each probe gets a score test, which needs no refit. A score test can be fooled by one surprising row
whose fitted mean is near its bound, so a curve counts only if the deviance really falls.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice.candidates import new_right_sides
from leastwise.advice.curvature import (
    LEAST_SHARE,
    Curve,
    Probe,
    has_simpler,
    probes_for,
    significant,
)
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.pattern_findings import described
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import f_p_value
from leastwise.support.errors import listing, plural

# A curve that moves a log or a log odds by this much, as a root mean square, matters however small
# its share of the residuals is. A 0/1 response is nearly all noise, so every share is small there.
LEAST_MOVE = 0.1
_LINKS_WITHOUT_UNITS = ("logit", "probit", "cloglog", "cauchit", "log")
_CONFIRMING_RISK = 0.005  # the level at which the fall in the deviance must be significant
_ROBUST_RISK = 0.02
_EXPLAINED = 0.6  # a remedy must gain this share of what the best one gains
_MOST_CURVES = 3
_MOST_CONFIRMED = 3  # no more curves than this are refitted in one round
# A candidate's penalty is per row, and on the scale of a log standard error. On the scale of the
# deviance it is counted as it would be for 100 rows.
_PENALTY_SCALE = 200
_LINK_PENALTY = 4.0  # another link changes the meaning of every coefficient
_OTHER_LINKS = ("log", "logit", "probit", "cloglog", "identity")


@dataclass(frozen=True)
class Step:
    """A curve that was confirmed, with the fit that cures it if one was found."""

    curve: Curve
    gain: float  # the fall in the deviance
    p_value: float
    cured: Rows | None


def curves_in(rows: Rows) -> tuple[list[Step], Rows]:
    """The curves found, clearest first, and the fit that cures as many of them as could be."""
    steps: list[Step] = []
    while len(steps) < _MOST_CURVES and (step := _clearest(rows)):
        steps.append(step)
        cured = step.cured and step.cured.unseparated()
        if not cured:
            break
        rows = cured
    return steps, rows


def score_test(probe: Probe, rows: Rows) -> Curve | None:
    """The score test for adding a probe's columns, or None if they cannot be tested."""
    fitted = rows.fitted
    directions = fitted.projection.new_directions(fitted.as_regressors(probe.columns))
    added = len(directions)
    if not added:
        return None
    squares = float(np.square(directions @ fitted.score_factors).sum())
    p_value = rows.p_value(squares, added, rows.pearson - squares, rows.df - added)
    if math.isnan(p_value):
        return None
    if squares < _least_gain(rows):  # it will not be chosen, so its directions need no memory
        directions = np.empty((added, 0))
    share = squares / rows.pearson
    return Curve(probe.family, probe.variables, probe.formula, directions, squares, share, p_value)


def least_p_value(curve: Curve, rows: Rows) -> float:
    """The least p-value that the probes of this curve's variables have in some other rows."""
    probes = probes_for(rows.fitted, rows.fitted.projection)
    same = (x for x in probes if (x.family, x.variables) == (curve.family, curve.variables))
    return min((test.p_value for x in same if (test := score_test(x, rows))), default=1.0)


def _least_gain(rows: Rows) -> float:
    """The least fall in the deviance that matters."""
    least = LEAST_SHARE * rows.pearson
    weights = rows.fitted.regressors.weights
    if weights is None or rows.fit.link.name not in _LINKS_WITHOUT_UNITS:
        return least
    return min(least, LEAST_MOVE**2 * float(weights.sum()))


def _clearest(rows: Rows) -> Step | None:
    """The best curve that is significant, large enough to matter and confirmed, or None."""
    probes = probes_for(rows.fitted, rows.fitted.projection)
    tried = [curve for probe in probes if (curve := score_test(probe, rows))]
    found = [x for x in significant(tried) if x.directions.size and _is_robust(x, rows)]
    simplest = [curve for curve in found if not has_simpler(curve, found)]
    per_column = rows.dispersion * math.log(len(rows.y))
    simplest.sort(key=lambda x: (x.formula is None, per_column * len(x.directions) - x.squares))
    steps = (_confirmed(curve, rows) for curve in simplest[:_MOST_CONFIRMED])
    return next(filter(None, steps), None)


def _is_robust(curve: Curve, rows: Rows) -> bool:
    """Whether the curve also passes a test that does not trust the family's variance function."""
    if (rows.is_binary and not rows.has_sampling_weights) or curve.share > 0.999:
        return True
    added = len(curve.directions)
    if rows.df - added < 5:  # so few residuals cannot estimate a robust covariance
        return True
    residuals = rows.fitted.score_factors
    effects = curve.directions @ residuals
    leverage = rows.fitted.influence.leverage + np.square(curve.directions).sum(axis=0)
    visible = np.maximum(rows.frequencies - leverage, 1e-8)
    scores = curve.directions * (residuals - effects @ curve.directions) / np.sqrt(visible)
    statistic = effects @ np.linalg.pinv(scores @ scores.T) @ effects / added
    return bool(f_p_value(statistic, added, rows.df - added) < _ROBUST_RISK)


def _confirmed(curve: Curve, rows: Rows) -> Step | None:
    """The curve with its best remedy, or None if the deviance does not fall enough."""
    trials = [(_gain(rows, after), penalty, after) for penalty, after in _trials(curve, rows)]
    gain = _gain_along(curve, rows)
    own = [each for each, _, after in trials if after.fit.design.formula == curve.formula]
    gain = max([gain, *own])
    added = len(curve.directions)
    p_value = rows.p_value(gain, added, rows.pearson - curve.squares, rows.df - added)
    if not (p_value < _CONFIRMING_RISK and gain > _EXPLAINED * _least_gain(rows)):
        return None
    helpful = [trial for trial in trials if trial[0] > _EXPLAINED * gain]
    if not helpful:
        return Step(curve, gain, p_value, None)
    dispersion = min(np.nan_to_num(after.dispersion, nan=math.inf) for *_, after in helpful)

    def cost(trial: tuple[float, float, Rows]) -> float:
        own_gain, penalty, after = trial
        columns = math.log(len(rows.y)) * (rows.fit.df_residual - after.fit.df_residual)
        return float((columns + penalty) * dispersion - own_gain)

    return Step(curve, gain, p_value, min(helpful, key=cost)[2])


def _trials(curve: Curve, rows: Rows) -> Iterator[tuple[float, Rows]]:
    """Yield each other formula or link that can be fitted, after its penalty."""
    for candidate in new_right_sides(rows.fitted, [curve]):
        after = rows.with_formula(candidate.formula)
        if after and after.fit.nobs == rows.fit.nobs:
            yield _PENALTY_SCALE * candidate.penalty, after
    # An offset is on the scale of the link, and would lose its meaning under another.
    if rows.fit.design.formula.offsets or rows.fit.effects.levels:
        return
    # Where the mean has a bound, a link that can cross it seldom converges, and is slow to fail.
    bounded = ("log", "identity") if rows.family.is_of_proportions else ()
    for link in _OTHER_LINKS:
        is_new = link in rows.family.links and link not in (rows.fit.link.name, *bounded)
        if is_new and (after := rows.with_options(link=link)):
            yield (0.0 if link in ("log", "logit") else _LINK_PENALTY), after


def _gain(before: Rows, after: Rows) -> float:
    """The fall in the deviance. Both are under the first family, since θ may have changed."""
    return before.fitted.deviance - _deviance_at(before, after.fitted.values)


def _gain_along(curve: Curve, rows: Rows) -> float:
    """The best fall in the deviance along one step of scoring, which a refit could only better."""
    fitted = rows.fitted
    weighted_step = (curve.directions @ fitted.score_factors) @ curve.directions
    step = np.nan_to_num(weighted_step / fitted.regressors.weighted(np.ones(len(rows.y))))
    means = (rows.fit.link.mean(fitted.linear + length * step) for length in (0.25, 0.5, 1, 1.5))
    return fitted.deviance - min(_deviance_at(rows, each) for each in means)


def _deviance_at(rows: Rows, means: Vector) -> float:
    """The deviance of the rows from other means, which is infinite if any is out of range."""
    if means.min() < rows.family.lowest or means.max() > rows.family.highest:
        return math.inf
    deviances = np.maximum(rows.family.deviances(rows.y, rows.family.inside(means)), 0)
    total = float(np.square(rows.fitted.matrix.weighted(np.sqrt(deviances))).sum())
    return total if math.isfinite(total) else math.inf


def nonlinearity(steps: list[Step], rows: Rows) -> Finding:
    """The finding about the curves that were found in the fit to `rows`."""
    has_numbers = any(term.numerics for term in rows.fit.design.terms)
    clearest, *further = dict.fromkeys(described(step.curve, has_numbers) for step in steps)
    first = steps[0]
    message = capitalized(
        f"on the {rows.fit.link.name} scale, {clearest}. Allowing for that lowers the deviance by "
        f"{in_prose(first.gain)} with {plural(len(first.curve.directions), 'more coefficient')} "
        f"({p_in_prose(first.p_value)})."
    )
    if further:
        message += f" Beyond that, {listing(further)}."
    offers = _offers(steps, rows)
    advice = "Refit, and check again."
    if not offers:
        advice = "No formula or link that was tried cured it. Look at plot() for the shape."
    terms = dict.fromkeys(str(variable) for step in steps for variable in step.curve.variables)
    return Finding("nonlinearity", message, advice, offers, terms=list(terms))


def _offers(steps: list[Step], rows: Rows) -> list[Offer]:
    """An offer of the last fit that cured a curve, which also has the cures of the earlier ones."""
    cures = [step.cured for step in steps if step.cured]
    if not cures:
        return []
    before, after = rows.fit, cures[-1].fit
    # The deviances of two negative binomials have different θ, but their AICs can be compared.
    name = "aic" if math.isfinite(before.figures.get("aic", math.nan)) else "deviance"
    old, new = (in_prose(fit.figures[name], 4) for fit in (before, after))
    gain = f"the {'AIC' if name == 'aic' else name} goes from {old} to {new}"
    if after.infinite_columns:
        gain += ", though some estimates are infinite"
    return [cures[-1].as_offer(gain)]
