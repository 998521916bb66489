"""What `check` adds below its findings: tests that mislead, and what it could not judge."""

from collections.abc import Iterator

from leastwise.advice.autocorrelation import has_lagged_response, order_obstacle
from leastwise.advice.curvature import LEAST_SHARE
from leastwise.advice.examination import LEAST_DF, Examination
from leastwise.advice.panel_units import units_obstacle
from leastwise.advice.patterns import LEAST_CORRELATION
from leastwise.fitting.sample import Sample
from leastwise.support.display.table import Table
from leastwise.support.errors import listing

BEYOND_RESIDUALS = "Residuals cannot show a biased sample, a missing variable or what causes what."
CHECK_AGAIN = "Other patterns in these residuals may be side effects. Refit, and check again."
ECHOES = "Not checked: the residuals, whose patterns would only echo the first problem."
WITHOUT_OTHER_COLUMNS = (
    "Not checked: anything in the data's other columns, such as groups, because a pickled model "
    "does not keep them. To restore them, use update(data=...)."
)
_FEW_ROWS = 30  # with fewer, a note warns that the checks have little power
_LEVEL = 0.05  # a reader will take a smaller p-value in the table of tests for a problem
_LEAST_SPREAD_SHARE = 0.04  # the R² of Breusch and Pagan's regression, for spreads in the ratio 1.5


def despite_tests(tests: Table, sample: Sample, examination: Examination) -> Iterator[str]:
    """Yield notes on why tests with small p-values led to no finding.

    Either the departure is below the least size that matters, or the p-value is not small enough to
    allow for the number of checks.
    """
    fit = sample.fit
    statistic = dict(zip(tests.rows, tests["statistic"], strict=True))
    # Each departure is measured as a multiple of the least that matters.
    sizes = {
        "breusch_pagan": statistic["breusch_pagan"] / fit.nobs / _LEAST_SPREAD_SHARE,
        "durbin_watson": (1 - statistic["durbin_watson"] / 2) / LEAST_CORRELATION,
        "reset": 2 * statistic["reset"] / fit.df_residual / LEAST_SHARE,
        "shapiro_wilk": examination.size("non_normality"),
    }
    if order_obstacle(sample, examination) or has_lagged_response(sample):
        del sizes["durbin_watson"]
    significant = [name for name in sizes if tests[name, "p_value"] < _LEVEL]
    if small := [name for name in significant if sizes[name] < 1]:
        yield _dismissal(small, "the departure is too small to matter")
    if large := [name for name in significant if sizes[name] >= 1]:
        yield _dismissal(large, "among so many checks the evidence is weak")


def _dismissal(tests: list[str], reason: str) -> str:
    verb = "has" if len(tests) == 1 else "have"
    return f"In tests, {listing(tests)} {verb} p < {_LEVEL}, but {reason}."


def limits(sample: Sample, examination: Examination, is_sound: bool) -> Iterator[str]:
    """Yield notes on what the check could not judge, and on the rows that it used.

    `is_sound` says that no problem was found. The notes then also list what was looked for.
    """
    shapes = ["curvature", "interactions"] if examination.has_numbers else ["interactions"]
    effects = sample.fit.effects.levels
    if examination.projection is None:
        is_short = sample.fit.df_residual < LEAST_DF + 3
        reason = "there are too few rows" if is_short else "too little is left in the residuals"
        skipped = ["spread", "normality", "autocorrelation"]
        if not examination.curves:
            skipped = [*shapes, *skipped]
        yield f"Not checked: {listing(skipped)}, because {reason}."
    else:
        obstacle = units_obstacle(sample.fit) if effects else order_obstacle(sample, examination)
        if is_sound:
            errors = "non-normal errors" if obstacle else "non-normal or correlated errors"
            sought = [*shapes, "uneven spread", errors, "unusual rows", "collinearity"]
            yield f"Looked for: {listing(sought)}."
        if "heteroscedasticity" in examination.sizes():
            yield "Not checked: normality, until the spread is even."
        if obstacle:
            yield f"Not checked: autocorrelation, because {obstacle}."
        elif not effects and has_lagged_response(sample):
            yield "Beside a lagged response, durbin_watson is not valid. Breusch-Godfrey was used."
        if sample.fit.nobs < _FEW_ROWS:
            yield f"With only {sample.fit.nobs} rows, only large departures can be detected."
    yield from rows_examined(sample)


def rows_examined(sample: Sample) -> Iterator[str]:
    """Yield the caveats about approximate leverage and about sampling."""
    yield from sample.fit.effects.leverage_notes
    if not sample.is_whole:
        yield (
            f"Patterns and remedies were judged on {sample}. "
            "The most extreme rows were found among all of them."
        )
