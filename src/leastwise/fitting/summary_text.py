"""The parts of a printed summary that differ from one estimator to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.fitting.observations import Observations
from leastwise.support.display.number_formats import format_number
from leastwise.support.display.prose import capitalized

DIGITS = 4  # A summary prints this many significant digits, as R's does.


@dataclass(frozen=True)
class SummaryText:
    """The lines that an estimator contributes to a summary, by where they are printed."""

    below: Sequence[str]  # These lines go under the coefficients.
    title: Sequence[str] = ()  # These lines go above the call.
    above: Sequence[str] = ()  # These lines go between the residuals and the coefficients.
    coefficients_heading: str = "Coefficients:"
    shows_call: bool = True
    scales_residuals: bool = False  # This says whether the residuals are shown divided by σ.


def residual_error_line(sigma: float, df: int) -> str:
    rounded = format_number(float(f"{sigma:.{DIGITS}g}"), missing="NaN")
    return f"Residual standard error: {rounded} on {df} degrees of freedom"


def deleted_rows_lines(observations: Observations) -> list[str]:
    """Return R's line about rows dropped for missing values, or no line if none were dropped."""
    if not (count := observations.incomplete):
        return []
    noun = "observation" if count == 1 else "observations"
    return [f"  ({count} {noun} deleted due to missingness)"]


def likelihood_figures(log_likelihood: Any, parameters: Any, nobs: Any) -> dict[str, Any]:
    """Return a log likelihood with its AIC and BIC, under the names that `glance` gives them."""
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * parameters - 2 * log_likelihood,
        "bic": np.log(nobs) * parameters - 2 * log_likelihood,
    }


def heading_of(figure: str) -> str:
    """Return the heading of a figure such as "r_squared", for a summary or a table of models."""
    return _HEADINGS.get(figure) or capitalized(figure.replace("_", " "))


_HEADINGS = {
    "nobs": "Observations",
    "response_mean": "Mean of the response",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "within_r_squared": "Within R-squared",
    "marginal_r_squared": "Marginal R-squared",
    "conditional_r_squared": "Conditional R-squared",
    "icc": "Intraclass correlation",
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
