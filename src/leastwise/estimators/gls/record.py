"""What a fit with correlated errors saves."""

from typing import Annotated

from pydantic import Field

from leastwise.estimators.shift_record import SavedShift


class SavedAutoregressiveFit(SavedShift):
    rho: Annotated[float, Field(gt=-1, lt=1)]
