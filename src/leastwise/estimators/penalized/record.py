"""What a ridge or lasso fit saves. Its coefficients follow from the penalty and the triangle."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from leastwise.estimators.penalized.penalty import ErrorCurve
from leastwise.support.records import Record, Size, require_agreement


class SavedCurve(Record):
    """The saved form of an `ErrorCurve`. It is empty for a fit that was not cross-validated."""

    # Each point is a penalty, with its cross-validated error and the standard error of that.
    curve: list[Annotated[list[Size], Field(min_length=3, max_length=3)]]
    folds: str  # the description of the cross-validation


def saved_curve(curve: ErrorCurve | None) -> dict[str, Any]:
    """Return the fields of a `SavedCurve`, as values that JSON holds."""
    if curve is None:
        return {"curve": [], "folds": ""}
    points = np.transpose([curve.penalties, curve.mse, curve.std_error]).tolist()
    return {"curve": points, "folds": curve.description}


def loaded_curve(state: Mapping[str, Any], is_needed: bool) -> ErrorCurve | None:
    """Check and rebuild a saved curve, or return None if the fit had none.

    The curve `is_needed` if a rule chooses the penalty from it. An empty one is then an error.
    """
    saved = SavedCurve.model_validate(state)
    penalties, mse, std_error = np.reshape(saved.curve, (-1, 3)).T
    is_falling = bool((np.diff(penalties, append=0) < 0).all())
    require_agreement(is_falling and bool(saved.curve or not is_needed), "penalty")
    return ErrorCurve(penalties, mse, std_error, saved.folds) if saved.curve else None
