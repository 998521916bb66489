"""Maximising a likelihood by Newton's method, in which a step that does not improve is halved.

Near a maximum, each step is far shorter than the last. If the steps stop shrinking, the search
looks for separation, sets those rows aside and starts again on the rest.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.estimators.glm.likelihood import Likelihood, Step
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.separation import (
    CompleteSeparationError,
    Separation,
    reachable_bounds,
)
from leastwise.estimators.glm.tally import ResponseTally
from leastwise.fitting.links import Link
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Indices
from leastwise.support.errors import LeastwiseError, listing

MOST_STEPS, _MOST_FIRTH_STEPS, _MOST_HALVINGS = 60, 1_000, 30
# The search ends with a step that moves η by less than this, as a root mean square. The estimate
# is then out by its square, and the standard errors by about that share. Small fits cost so
# little that they can be carried further.
_TOLERANCE, _TOLERANCE_IF_SMALL, _TOLERANCE_WITH_EFFECTS = 1e-6, 1e-10, 2e-7
LARGE_ROWS = 30_000
_ROUNDING = 1e-5  # a step this short that is no shorter than the last is rounding
_COUNTED_STEPS = 12  # at most so many are Fisher's, so that they can be counted as R counts them
_SEPARATED_SIZE = 1e-5  # a separated row moves by about 1, even if it is one in a billion


@dataclass(frozen=True)
class Maximum:
    """The end of a search that converged."""

    likelihood: Likelihood  # with any separation that was found
    step: Step  # the last, whose weights are the expected information
    iterations: int
    aliased: Indices  # the columns that were so before any row was set aside


def improved(
    likelihood: Likelihood, step: Step, first: Step, is_observed: bool, is_short: bool
) -> Step:
    """Return the step from the next point, halving the move to it until the objective falls.

    If the move `is_short`, its gain may be lost in rounding, and so any valid point is accepted.
    The search's `first` step serves only to explain a failure.
    """
    for halvings in range(_MOST_HALVINGS):
        point = step.point.plus(step.move, 0.5**halvings)
        trial = likelihood.step_from(point, is_observed, step)
        if trial and (is_short or trial.objective <= step.objective + 1e-12 * abs(step.objective)):
            return trial
    raise _failure(likelihood, step, first, is_at_edge=trial is None)


def maximised(
    likelihood: Likelihood, start: LinearPredictor | None = None, tolerance: float = 0.0
) -> Maximum:
    """Return the maximum of the likelihood, searching from `start` if that is a valid point.

    A caller that needs less accuracy may give a larger `tolerance`, which is the root mean square
    of the last move in η.

    A small fit takes Fisher's steps, which use the expected information, until R's rule would stop,
    so that its count of iterations is R's. It then uses the observed information, which converges
    faster. The last step is always Fisher's, because the standard errors come from its weights.
    """
    tally, is_panel = likelihood.passes.tally, bool(likelihood.passes.design.formula.absorbed)
    is_large = tally.count > LARGE_ROWS
    usual = _TOLERANCE if is_large else _TOLERANCE_WITH_EFFECTS if is_panel else _TOLERANCE_IF_SMALL
    tolerance, unit = max(tolerance, usual), _unit(likelihood.link, tally)
    bounds = {} if likelihood.is_firth else reachable_bounds(likelihood.family, likelihood.link)
    can_observe = likelihood.link.name != likelihood.family.canonical
    step = first = (start and likelihood.step_from(start)) or likelihood.first_step()
    counted = 0 if step.deviance == math.inf and not is_large else None  # until R would stop
    is_observed, size, next_test = False, math.inf, 4
    for number in range(1, _MOST_FIRTH_STEPS if likelihood.is_firth else MOST_STEPS):
        before, size = size, _size(step, first) / unit
        has_settled = size < tolerance or before <= size < _ROUNDING
        if has_settled and not is_observed and step.deviance < math.inf:
            return Maximum(likelihood, step, counted or number, first.regression.solution.aliased)
        if bounds and number >= next_test and size > max(0.3 * before, _SEPARATED_SIZE):
            next_test = number + number // 2
            if found := likelihood.separation.extended(likelihood.passes, bounds, step.move):
                rest = maximised(_set_aside(likelihood, found), None, tolerance)
                return replace(rest, aliased=first.regression.solution.aliased)
        is_counting = counted == 0 and number < _COUNTED_STEPS
        is_observed = can_observe and not is_counting and not (is_observed and size**2 < tolerance)
        last, step = step, improved(likelihood, step, first, is_observed, size < _ROUNDING)
        if is_counting and abs(step.deviance - last.deviance) < 1e-8 * (step.deviance + 0.1):
            counted = number
    raise _failure(likelihood, step, first, likelihood.step_from(step.next_point) is None)


def least_objective(likelihood: Likelihood, start: LinearPredictor | None, noise: float) -> Step:
    """Return a step whose objective is within `noise` of the least that can be approached.

    A test needs only that value, and not the estimates. The objective converges even if they do
    not, so this search need not look for separation.
    """
    step = first = (start and likelihood.step_from(start)) or likelihood.first_step()
    can_observe = likelihood.link.name != likelihood.family.canonical
    for _ in range(_MOST_FIRTH_STEPS if likelihood.is_firth else MOST_STEPS):
        if step.decrement < noise and step.objective < math.inf:
            return step
        step = improved(likelihood, step, first, can_observe, step.decrement < 1e3 * noise)
    raise _failure(likelihood, step, first, likelihood.step_from(step.next_point) is None)


def _size(step: Step, first: Step) -> float:
    """Return the root mean square of the step's move in η.

    Separated rows lose their weight as they move, which would hide that they are still moving. So
    the move is also measured with the weights of the `first` step, and the larger size counts.
    """
    then, now = first.regression.triangle, step.regression.triangle
    squares = float(np.square(step.move.in_triangle(then)).sum())
    return math.sqrt(max(squares / then.total_weight, step.decrement / now.total_weight))


def _unit(link: Link, tally: ResponseTally) -> float:
    """Return the unit in which to measure moves in η.

    Under the identity, inverse and square root links, η has units that follow the response's, and
    the unit is η at a typical response. Under the other links it is 1.
    """
    if link.name not in ("identity", "inverse", "sqrt"):
        return 1.0
    typical = math.hypot(tally.mean, math.sqrt(tally.squares / tally.weight)) or 1.0
    return float(link.of_mean(np.array(typical)))


def _set_aside(likelihood: Likelihood, separation: Separation) -> Likelihood:
    """Return the likelihood of the rows that are not separated, or raise if there are none."""
    passes = likelihood.passes
    if separation.count_in(passes) == passes.tally.count:
        names = _separating_terms(replace(likelihood, separation=Separation()))
        raise CompleteSeparationError(
            f"{passes.design.formula.response} is completely separated by {names}: every row is "
            "predicted without fail, so the estimates would be infinite. Check that no predictor "
            "is made from the response. For finite estimates, give firth=True with the logit link."
        )
    passes.without_settled_levels(separation.is_open)
    return replace(likelihood, separation=separation)


def _separating_terms(likelihood: Likelihood) -> str:
    """Return the name of a term that separates the rows alone, or else the names of all the terms.

    Finding one takes a fit for each term, and so is tried only for small data.
    """
    passes, design = likelihood.passes, likelihood.passes.design
    labels = [term.term.label for term in design.terms]
    if len(labels) > 1 and passes.is_held and passes.tally.count * design.width**2 < 1e8:
        for term in design.terms:
            others = {j: 0.0 for j in range(1, design.width + 1) if j not in term.columns}
            if least_objective(replace(likelihood, fixed=others), None, 1e-4).deviance < 1e-2:
                return term.term.label
    return labels[0] if len(labels) == 1 else f"{listing(labels)} together"


def _failure(likelihood: Likelihood, step: Step, first: Step, is_at_edge: bool) -> LeastwiseError:
    """Return the error for a search that did not converge, which names the likely cause.

    `is_at_edge` says that the next move would take some mean outside the family's range.
    """
    family, link, design = likelihood.family, likelihood.link, likelihood.passes.design
    safe = "logit" if family.is_of_proportions else "log"
    if is_at_edge and link.name != safe:
        return LeastwiseError(
            f"The fit did not converge. With the {link.name} link, the best fit would put some "
            f"means on or past the edge of what the {family.name} family allows. "
            f'Use link="{safe}".'
        )
    # The rows of a coefficient that runs away lose their weight. So the columns are measured with
    # the first weights, and the coefficients by how far they have come since then.
    travel = step.point.plus(first.next_point, -1)
    pulls = np.abs(travel.values[1:]) * column_norms(first.regression.triangle.centred)[:-1]
    mover = design.column_names[1 + int(pulls.argmax())] if len(pulls) else INTERCEPT
    if reachable_bounds(family, link):
        cause = "It may separate the responses, or have a few extreme values"
    else:
        cause = "It or the response may have a few extreme values, or the link may not suit them"
    return LeastwiseError(
        f"The fit did not converge: the coefficient of {mover} was still changing. {cause}. "
        "Plot the response against it."
    )
