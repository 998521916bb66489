"""Whether neighbouring rows have related errors, where their order means anything."""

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
    if examination.projection is None or order_obstacle(sample, examination):
        return
    if sample.is_whole:
        test, proviso = DurbinWatson.of(examination.projection), examination.proviso
    else:  # a sample has no neighbours
        test, proviso = DurbinWatson.of(sample.projection, sums.steps), ""
    if is_serial(test):
        is_done = kind and kind.allows_correlation
        is_tried = sample.is_whole and not (is_done or examination.curves or examination.is_of_rest)
        offers = other_fits.autoregressive(sample) if is_tried else []
        yield pattern_findings.autocorrelation(test, proviso, sample.data, offers, kind)


def order_obstacle(sample: Sample, examination: Examination) -> str | None:
    steps = np.diff(sample.matrix.target)
    if repeats_rows(sample):
        return "the subset repeats rows, and their copies lie side by side"
    # A trend makes a series nearly sorted too, but then the residuals are small beside its steps.
    breaks, r_squared = (
        min((steps > 0).mean(), (steps < 0).mean()),
        sample.fit.figures.get("r_squared", 0),
    )
    if (not breaks and r_squared < 0.95) or (breaks < 0.03 and r_squared < 0.8):
        return "the rows are sorted by the response"
    if examination.curves and not sample.is_whole:
        return f"the {examination.misfit} must be dealt with first"
    if examination.is_of_rest and not sample.is_whole:
        return "the outliers must be dealt with first"
    return None
