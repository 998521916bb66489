"""What a model with instruments saves: the triangle of its wide regression, and any effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.estimators.absorbed.record import saved_effects, with_saved_effects
from leastwise.fitting.linearization import Linearization
from leastwise.linalg.triangle import Triangle
from leastwise.support.records import MatrixRows, Record, require_agreement, sized_matrix


class SavedStages(Record):
    triangle: MatrixRows  # The rows of R are followed by the shift, and then by the slack.
    effects: dict[str, Any] | None


def saved_state(second: Linearization, wide: Triangle) -> dict[str, Any]:
    return {
        "triangle": np.vstack([wide.r, wide.shift, wide.slack]).tolist(),
        "effects": saved_effects(second) if second.design.formula.absorbed else None,
    }


def restored(
    second: Linearization, wide: Design, state: Mapping[str, Any]
) -> tuple[Linearization, Triangle]:
    saved, width = SavedStages.model_validate(state), wide.width + 2
    rows = sized_matrix(saved.triangle, width, width + 2, "instruments")
    require_agreement(bool(wide.formula.absorbed) == bool(saved.effects), "effects")
    require_agreement(rows[0, 0] != 0 and not np.tril(rows[:-2], -1).any(), "instruments")
    if saved.effects:
        second = with_saved_effects(second, saved.effects)
    return second, Triangle(rows[:-2], rows[-2], second.triangle.count, np.abs(rows[-1]))
