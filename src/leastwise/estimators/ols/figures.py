"""The figures of a least-squares fit. The same formulas serve one model and a batch of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.fitting.summary_text import likelihood_figures


@np.errstate(all="ignore")
def least_squares_figures(
    explained: ArrayLike,
    rss: ArrayLike,
    nobs: Any,
    df_residual: Any,
    has_intercept: bool,
    log_weights: Any,
) -> dict[str, Any]:
    """Return R², adjusted R², σ, the log-likelihood with its information criteria, and the RSS.

    `explained` and `rss` are the explained and residual sums of squares, and `log_weights` is the
    sum of the logarithms of the weights. Each is a number, or an array with a value for each model.
    """
    df = np.where(df_residual, df_residual, np.nan)
    r_squared = np.divide(explained, np.add(explained, rss))
    log_likelihood = (log_weights - nobs * (np.log(np.divide(rss, nobs) * 2 * np.pi) + 1)) / 2
    parameters = nobs - df_residual + 1  # as in R, the error variance counts as one
    return {
        "r_squared": r_squared,
        "adj_r_squared": 1 - (1 - r_squared) * (nobs - has_intercept) / df,
        "sigma": np.sqrt(rss / df),
        **likelihood_figures(log_likelihood, parameters, nobs),
        "rss": rss,
    }
