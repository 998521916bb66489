"""What kind of response a model has, and what plots and the report call it."""

import numpy as np

from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Chain, Name, is_call


def is_generalized(fit: Fit) -> bool:
    """Whether the fit has a family, other than normal errors that add to a linear predictor."""
    return fit.family is not None and not fit.has(Has.ADDITIVE_ERRORS)


def has_repeated_measures(fit: Fit) -> bool:
    """Whether the fit estimates how the errors of one unit's rows are correlated."""
    return fit.is_reml and fit.design.recipe.unit is not None


def is_of_chances(fit: Fit) -> bool:
    """Whether the fitted values are probabilities or shares."""
    return fit.family is not None and fit.family.is_of_proportions


def counts_events(sample: Sample) -> bool:
    """Whether each response is a share of whole trials, and not a fraction of something else."""
    y = sample.matrix.response
    if y is None or not is_of_chances(sample.fit):
        return False
    events = y * sample.fit.trials(sample.matrix)
    return bool(np.allclose(events, np.rint(events), rtol=0, atol=1e-3))


def is_binary(sample: Sample) -> bool:
    """Whether each row is a single trial, in which the event did or did not happen."""
    return counts_events(sample) and bool(np.all(sample.fit.trials(sample.matrix) == 1))


def event_name(sample: Sample) -> str:
    """The event whose chance a model of proportions gives, such as "default = Yes"."""
    design = sample.fit.design
    response = design.formula.response
    assert response is not None
    if design.formula.has_bound_response:
        return str(response.children[0])
    if design.response_levels:
        return f"{response} = {design.response_levels[1]}"
    if is_call(response, "I"):
        response = response.children[0]
    if isinstance(response, Chain) and list(response.operators) == ["/"]:
        return str(response.children[0])  # these are the successes, over the trials
    return f"{response} = 1" if isinstance(response, Name) and is_binary(sample) else str(response)


def linear_name(fit: Fit) -> str:
    """The units of the linear predictor, such as "log odds"."""
    return "log odds" if fit.link.name == "logit" else f"{fit.link.name} scale"
