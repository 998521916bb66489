"""The check for serial correlation, which is made only where the order of the rows allows it."""

from collections.abc import Iterator

import numpy as np

from leastwise.advice import other_fits, pattern_findings
from leastwise.advice.examination import Examination
from leastwise.advice.findings import Finding
from leastwise.advice.patterns import is_serial
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import ResidualSums, repeats_rows
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.fitting.sample import Sample


def autocorrelation(
    sample: Sample, examination: Examination, sums: ResidualSums, kind: CovarianceKind | None
) -> Iterator[Finding]:
    """Yield a finding if the Durbin-Watson test shows that neighbouring errors are correlated.

    `sums` holds sums over all the rows of the data, and `kind` is the covariance in use, or None
    for the classical one. A fit with AR(1) errors is offered only if neither the covariance, a
    curve nor a group of outliers already accounts for the correlation.
    """
    if examination.projection is None or order_obstacle(sample, examination):
        return
    if sample.is_whole:
        test = DurbinWatson.of(examination.projection)
        proviso = examination.proviso
    else:
        # Sampled rows are not neighbours, so the test uses the model's own residuals in all rows.
        test = DurbinWatson.of(sample.projection, sums.steps)
        proviso = ""
    if is_serial(test):
        is_allowed_for = kind and kind.allows_correlation
        needs_no_gls = is_allowed_for or examination.curves or examination.is_of_rest
        offers = other_fits.autoregressive(sample) if sample.is_whole and not needs_no_gls else []
        yield pattern_findings.autocorrelation(test, proviso, sample.data, offers, kind)


def order_obstacle(sample: Sample, examination: Examination) -> str | None:
    """The reason why serial correlation cannot be judged, as a clause, or None if it can be."""
    steps = np.diff(sample.matrix.target)
    if repeats_rows(sample):
        return "the subset repeats rows, and their copies lie side by side"
    # Sorting by the response correlates the residuals. A series with a trend is nearly sorted too,
    # but its residuals are small beside its steps, so a high R² tells the two apart.
    unsorted_share = min((steps > 0).mean(), (steps < 0).mean())
    r_squared = sample.fit.figures.get("r_squared", 0)
    if (not unsorted_share and r_squared < 0.95) or (unsorted_share < 0.03 and r_squared < 0.8):
        return "the rows are sorted by the response"
    if examination.curves and not sample.is_whole:
        return f"the {examination.misfit} must be dealt with first"
    if examination.is_of_rest and not sample.is_whole:
        return "the outliers must be dealt with first"
    return None
