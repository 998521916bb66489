"""What a generalized linear model saves. JSON has no infinity or NaN, and None stands for them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from leastwise.estimators.absorbed.record import saved_effects, with_saved_effects
from leastwise.estimators.glm.generalized_fit import Findings
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.separation import Separation
from leastwise.fitting.linearization import Linearization
from leastwise.support.records import (
    Count,
    MatrixRows,
    Number,
    Record,
    Size,
    require_agreement,
    sized_matrix,
)


class SavedGeneralizedFit(Record):
    """The saved form of `Findings`, with any absorbed effects."""

    deviance: Size
    null_deviance: Number | None
    log_likelihood: Number | None
    theta: Annotated[float, Field(gt=0)] | None
    theta_error: Annotated[float, Field(gt=0)] | None
    iterations: Count
    moments: Annotated[list[Number], Field(min_length=3, max_length=3)]
    has_trials: bool
    has_fractions: bool
    directions: MatrixRows  # of any separation: the shift of the columns, and then each direction
    separated: Count
    aliased: list[Count]
    effects: dict[str, Any] | None


_MAY_BE_NAN = ("null_deviance", "log_likelihood", "theta_error")


def saved_state(linearization: Linearization, found: Findings) -> dict[str, Any]:
    """Return the findings and any absorbed effects, as values that JSON can hold."""
    state, directions = dict(vars(found)), found.separation.directions
    del state["separation"]
    for name in (*_MAY_BE_NAN, "theta"):
        state[name] = float(state[name]) if math.isfinite(state[name]) else None
    vectors = [directions[0].shift, *(x.values for x in directions)] if directions else []
    return state | {
        "moments": list(found.moments),
        "directions": [vector.tolist() for vector in vectors],
        "effects": saved_effects(linearization) if linearization.design.formula.absorbed else None,
    }


def restored(
    linearization: Linearization, state: Mapping[str, Any]
) -> tuple[Linearization, Findings]:
    """Return the linearization with its effects, and the findings, from a state that is valid."""
    saved, design = SavedGeneralizedFit.model_validate(state), linearization.design
    vectors = sized_matrix(saved.directions, design.width + 1, part="separation")
    separation = Separation([LinearPredictor(vectors[0], values) for values in vectors[1:]])
    require_agreement(bool(separation) == bool(saved.separated), "separation")
    require_agreement(bool(saved.effects) == bool(design.formula.absorbed), "effects")
    require_agreement(saved.moments[0] > 0, "weights")
    require_agreement((saved.theta is None) == (saved.theta_error is None), "theta")
    if saved.effects:
        linearization = with_saved_effects(linearization, saved.effects)
    fields = saved.model_dump(exclude={"directions", "effects"})
    fields |= {name: math.nan for name in _MAY_BE_NAN if fields[name] is None}
    fields |= {"theta": saved.theta or math.inf, "moments": tuple(saved.moments)}
    return linearization, Findings(**fields, separation=separation)
