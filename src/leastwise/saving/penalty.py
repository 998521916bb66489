"""The penalty of a ridge or lasso fit. Its coefficients follow from that and the triangle."""

import numpy as np

from leastwise.estimators.penalized.penalty import ErrorCurve, Penalty
from leastwise.saving.schema import SavedPenalty, require_agreement


def saved_penalty(penalty: Penalty) -> SavedPenalty:
    curve = penalty.curve
    points = np.transpose([curve.penalties, curve.mse, curve.std_error]).tolist() if curve else []
    return SavedPenalty.model_validate(
        {
            "method": penalty.method,
            "choice": penalty.rule or penalty.value,
            "curve": list(map(tuple, points)),
            "folds": curve.description if curve else "",
        }
    )


def loaded_penalty(saved: SavedPenalty) -> Penalty:
    penalties, mse, std_error = np.reshape(saved.curve, (-1, 3)).T
    is_falling = bool((np.diff(penalties, append=0) < 0).all())
    require_agreement(
        is_falling and bool(saved.curve or isinstance(saved.choice, float)), "penalty"
    )
    curve = ErrorCurve(penalties, mse, std_error, saved.folds) if saved.curve else None
    return Penalty(saved.method, saved.choice, curve)
