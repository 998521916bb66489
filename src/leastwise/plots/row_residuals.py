"""The residuals that the panels show for each row, and their names.

The raw residuals of a count or of a 0/1 response lie in stripes whatever the model, so a
generalized linear model shows quantile residuals in their place.
"""

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.plots.outcomes import has_repeated_measures, is_generalized
from leastwise.support.arrays import Vector

_STANDARDIZED = "Standardized residuals"


def shown_residuals(fitted: FittedChunk) -> Vector:
    """The weighted residuals, or under a family the quantile residuals."""
    if is_generalized(fitted.fit):
        return unless_separated(fitted, fitted.quantile_residuals)
    return fitted.weighted_residuals


def residuals_name(fit: Fit) -> str:
    if fit.family and is_generalized(fit):
        # A quasi family has no distribution from which to take quantiles.
        return "Scaled deviance residuals" if fit.family.is_quasi else "Quantile residuals"
    return "Weighted residuals" if fit.is_weighted else "Residuals"


def normal_residuals(sample: Sample) -> tuple[Vector, str]:
    """The residuals that are about standard normal if the model is right, and their name."""
    fit = sample.fit
    if is_generalized(fit):
        return shown_residuals(sample), residuals_name(fit)
    if fit.effects.random_levels:  # the leverage that is known leaves out the random effects
        return sample.weighted_residuals / fit.scale, "Scaled residuals"
    if are_normalized(sample):
        independent = fit.decorrelated(sample.weighted_residuals, sample.matrix)
        return independent / fit.scale, "Normalized residuals"
    return sample.influence.standardized, _STANDARDIZED


def are_normalized(sample: Sample) -> bool:
    """Whether the residuals are freed of their correlation, which takes all of each unit's rows."""
    return has_repeated_measures(sample.fit) and sample.is_whole


def cooks_residuals(fitted: FittedChunk) -> tuple[Vector, str]:
    """The standardized residuals from which Cook's distance is made, and their name."""
    influence = fitted.influence
    if not is_generalized(fitted.fit):
        return influence.standardized, _STANDARDIZED
    pearson = influence.residuals / np.sqrt(influence.variance * influence.visible)
    return unless_separated(fitted, pearson), "Std. Pearson residuals"


def smoothing_weights(fitted: FittedChunk) -> Vector | None:
    """Equal weights if the residuals may be skewed, so that their smooth follows their mean."""
    return np.ones(fitted.matrix.size) if is_generalized(fitted.fit) else None


def unless_separated(fitted: FittedChunk, values: Vector) -> Vector:
    """The values, with NaN for each row that the fit predicts without fail."""
    return np.where(np.isinf(fitted.linear), np.nan, values)
