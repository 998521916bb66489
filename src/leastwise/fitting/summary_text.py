"""The parts of a printed summary that differ from one estimator to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.fitting.observations import Observations
from leastwise.support.display.number_formats import format_number
from leastwise.support.display.prose import capitalized

DIGITS = 4


@dataclass(frozen=True)
class SummaryText:
    below: Sequence[str]  # the lines under the coefficients
    title: Sequence[str] = ()  # the lines above the call
    above: Sequence[str] = ()  # the lines between the residuals and the coefficients
    coefficients_heading: str = "Coefficients:"


def residual_error_line(sigma: float, df: int) -> str:
    rounded = format_number(float(f"{sigma:.{DIGITS}g}"), missing="NaN")
    return f"Residual standard error: {rounded} on {df} degrees of freedom"


def deleted_rows_lines(observations: Observations) -> list[str]:
    if not (count := observations.incomplete):
        return []
    noun = "observation" if count == 1 else "observations"
    return [f"  ({count} {noun} deleted due to missingness)"]


def likelihood_figures(log_likelihood: Any, parameters: Any, nobs: Any) -> dict[str, Any]:
    """A log likelihood with its information criteria, under the names that `glance` gives them."""
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * parameters - 2 * log_likelihood,
        "bic": np.log(nobs) * parameters - 2 * log_likelihood,
    }


def heading_of(figure: str) -> str:
    """The words for one of a fit's figures, in a summary or a table of models."""
    return _HEADINGS.get(figure) or capitalized(figure.replace("_", " "))


_HEADINGS = {
    "nobs": "Observations",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "within_r_squared": "Within R-squared",
    "sigma": "Residual std. error",
    "rho": "AR(1) correlation",
    "nonzero": "Slopes not 0",
    "aic": "AIC",
    "bic": "BIC",
    "rss": "RSS",
    "statistic": "F statistic",
    "df_residual": "Residual df",
    "vcov": "Standard errors",
}
