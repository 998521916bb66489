"""`load`, which opens a saved model."""

from os import PathLike
from typing import Any

from leastwise.api.groups.fits import Fits
from leastwise.api.linear_model import LinearModel, model_of
from leastwise.api.many_models import Models


def load(path: str | PathLike[str]) -> "LinearModel | Any":
    """Open a file that `save` wrote, and return its model or its `Models`.

    A saved model has no rows of data, so a method that needs them raises an error. Nothing in the
    file is ever executed.
    """
    from leastwise.saving.load import load as read_saved

    found = read_saved(path)
    return model_of(*found) if isinstance(found, tuple) else Models(Fits.loaded(found))


def as_if_saved(model: LinearModel) -> LinearModel:
    """Return the model without its rows, as it would be if it were saved and loaded."""
    from leastwise.saving.load import restored

    return model_of(*restored(model._record()))
