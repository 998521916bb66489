"""The response of a binomial model, when it is two levels or counts of successes and failures."""

from collections.abc import Sequence

import numpy as np

from leastwise.design.operand import Operand
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, listing

# Among the variables of a model matrix, this is the label of each row's number of trials.
TRIALS = "(trials)"


def checked_outcome_levels(response: Expression, levels: Sequence[str]) -> tuple[str, ...]:
    """Return the two levels of a response, the second of which is the event.

    With more levels, R takes the first for the failure and lumps the rest. That is seldom meant.
    """
    if len(levels) > 2:
        raise LeastwiseError(
            f"{response} has {len(levels):,} levels, {listing(map(repr, levels), most=4)}, and a "
            f"binomial response has two. Say which is the event, as in "
            f"I({response} == {levels[-1]!r})."
        )
    return tuple(levels)


def proportions_and_trials(counts: Operand) -> tuple[Vector, Vector]:
    """Return each row's share of successes and its trials, from `cbind(successes, failures)`.

    A row without trials gets a share of 0. It has no weight.
    """
    numbers = np.atleast_2d(counts.numbers())
    if len(numbers) != 2:
        raise LeastwiseError(
            f"{counts.expression} must have two columns: the successes, and then the failures."
        )
    if numbers.min(initial=0) < 0:
        row = int((numbers < 0).any(axis=0).argmax())
        raise LeastwiseError(
            f"Counts cannot be negative, but {counts.expression} is {numbers[0, row]:g} and "
            f"{numbers[1, row]:g} in {counts.chunk.name_row(row)}. The second column must be the "
            "failures, and the first the successes."
        )
    trials = numbers.sum(axis=0)
    return numbers[0] / np.where(trials > 0, trials, 1), trials
