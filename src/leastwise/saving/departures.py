"""Estimators that start from least squares, saved as that fit and their departure from it."""

import numpy as np

from leastwise.estimators.gls.estimator import Autoregressive
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.estimators.reestimated import CoefficientShift, Reestimated
from leastwise.estimators.robust.estimator import Robust
from leastwise.saving.covariances import principal_axes, sized_matrix
from leastwise.saving.schema import SavedDeparture, require_agreement


def saved_departure(fit: Reestimated) -> SavedDeparture:
    if isinstance(fit, Robust):
        own = {"method": fit.method, "slight": fit.slight}
    elif isinstance(fit, Autoregressive):
        own = {"method": "ar1", "rho": fit.rho}
    else:
        raise fit.refusal("Saving")
    found = fit.departure
    shared = {
        "move": found.move.tolist(),
        "sigma": found.sigma,
        "meat": found.meat.tolist(),
        "lone_rows": principal_axes(found.lone_rows),
    }
    return SavedDeparture.model_validate(shared | own)


def loaded_departure(saved: SavedDeparture, start: LeastSquares) -> Reestimated:
    require_agreement(len(saved.move) == start.rank and not start.absorption, "estimator")
    meat, lone = (
        sized_matrix(saved.meat, start.rank, start.rank),
        sized_matrix(saved.lone_rows, start.rank),
    )
    departure = CoefficientShift(np.array(saved.move), saved.sigma, meat, lone.T)
    if saved.method == "ar1":
        return Autoregressive(start, departure, saved.rho)
    return Robust(start, departure, saved.method, saved.slight)
