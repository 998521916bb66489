"""The check for serial correlation, which is made only where the order of the rows allows it.

A trend, a season or a sort by groups makes neighbours alike too. Each is tried before `gls` or
Newey and West's standard errors are offered.
"""

from dataclasses import replace

import numpy as np

from leastwise.advice import column_names, other_fits, pattern_findings, trends, within_units
from leastwise.advice.curvature import straightened
from leastwise.advice.examination import Examination, attempted
from leastwise.advice.findings import Finding, Offer, as_code
from leastwise.advice.groupings import factor_columns, ids_of, is_in_runs, sorting_column
from leastwise.advice.other_columns import WiderRows
from leastwise.advice.patterns import LEAST_CORRELATION, ORDER_RISK, is_serial
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hac import NeweyWest
from leastwise.data.sources.columns import Factor
from leastwise.diagnostics.assumptions import ResidualSums, repeats_rows
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.diagnostics.residual_tests import breusch_godfrey
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.sample import Sample
from leastwise.formula.lags import lags_in, names_behind
from leastwise.formula.syntax import Name
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import chi_squared_p_value
from leastwise.support.errors import listing

_LEAST_RUNS = 4  # fewer runs of a factor may be the periods of one series
_MOST_LEVELS = 50  # a column with more is not offered as a factor


def autocorrelation(
    rows: WiderRows, examination: Examination, sums: ResidualSums, kind: CovarianceKind | None
) -> Finding | None:
    """The finding about neighbouring errors that are correlated, or about the cause of that.

    `sums` holds sums over all the rows of the data, and `kind` is the covariance in use, or None
    for the classical one. A finding whose `terms` are not empty names what the model lacks.
    """
    sample, recipe = rows.sample, rows.sample.fit.design.recipe
    if examination.projection is None or order_obstacle(sample, examination):
        return None
    if recipe.unit or has_lagged_response(sample) or (recipe.time and not sample.is_whole):
        return _by_breusch_godfrey(sample, examination, kind)
    if sample.is_whole:
        test, proviso = _durbin_watson(examination), examination.proviso
    else:
        # Sampled rows are not neighbours, so the test uses the model's own residuals in all rows.
        test, proviso = DurbinWatson.of(sample.projection, sums.steps), ""
    if not is_serial(test):
        return None
    if added := trends.missing_time_terms(rows):
        return _missing_trend(rows, added, test, kind)
    time = next(iter(trends.time_columns(rows)), None)
    if not time and (sorted_by_group := _sorted_by_group(rows)):
        return sorted_by_group
    if time and not trends.is_one_series(rows):
        return _not_one_series(rows, test, time, kind)
    if not time and (unit := _factor_in_runs(rows)):
        return _not_one_series(rows, test, unit, kind)
    # AR(1) errors are offered only if nothing else already accounts for the correlation.
    needs_no_gls = (
        (kind and kind.allows_correlation) or examination.curves or examination.is_of_rest
    )
    offers = (
        other_fits.autoregressive(sample, sample) if sample.is_whole and not needs_no_gls else []
    )
    return pattern_findings.autocorrelation(test, proviso, sample.data, offers, kind, time)


def _factor_in_runs(rows: WiderRows) -> str | None:
    """A factor of the model that cuts the rows into several runs, as the firms of a panel do."""
    groups = {name: ids_of(rows.columns[name]) for name in factor_columns(rows)}
    counts = {name: ids.count for name, ids in groups.items() if ids and is_in_runs(ids)}
    return max(
        (x for x in counts if counts[x] >= _LEAST_RUNS), key=counts.__getitem__, default=None
    )


def _not_one_series(
    rows: WiderRows, test: DurbinWatson, column: str, kind: CovarianceKind | None
) -> Finding:
    """The finding about neighbours that are alike, where `column` cuts the rows into blocks."""
    name, is_allowed = Name(column), bool(kind and kind.allows_correlation)
    message = (
        f"Each residual has a correlation of {test.correlation:.2f} with the one before it "
        f"({p_in_prose(test.two_sided)}). The rows are sorted by {name}, and are not one series."
    )
    offers = []
    has_times = any(map(column_names.suggests_time, rows.columns.keys() - {column}))
    if (
        has_times
        and rows.sample.is_whole
        and not (is_allowed or column_names.suggests_time(column))
    ):
        offers = other_fits.autoregressive_within(rows.fitted, name)
    advice = (
        f"To allow for this within each {name}, use update(vcov=lw.Cluster({as_code(str(name))})). "
        "If they are sorted by something else too, the model may lack that."
    )
    return Finding("autocorrelation", message, advice, offers, is_remark=is_allowed)


def _durbin_watson(examination: Examination) -> DurbinWatson:
    """The test of the examined residuals, in order of the fit's time if it has one."""
    projection, fitted = examination.projection, examination.fitted
    assert projection is not None
    if fitted.fit.design.recipe.time and len(projection.residuals) < fitted.chunk.size:
        projection = straightened(fitted)[1]  # Only with the outliers do the rows match the times.
    return DurbinWatson.of(within_units.in_order_of_time(projection, fitted))


def _missing_trend(
    rows: WiderRows, added: trends.TimeTerms, test: DurbinWatson, kind: CovarianceKind | None
) -> Finding:
    """The finding about a missing trend or season, and about the correlation that it leaves."""
    before, after = rows.fitted.fit, added.fitted
    share = 1 - after.fit.residual_squares / before.residual_squares
    message = (
        f"Each residual has a correlation of {test.correlation:.2f} with the one before it "
        f"({p_in_prose(test.two_sided)}), and the model lacks {listing(added.words)}. That "
        f"accounts for {share:.0%} of the variation in the residuals. Predictors that move with "
        "time may be taking the credit."
    )
    offer = Offer.lowering_sigma(str(after.fit.design.formula), before.scale, after.fit.scale)
    offers, advice = (
        [replace(offer, gain=offer.gain + _moved(rows, after))],
        "Refit, and check again.",
    )
    left = None
    if rows.sample.is_whole and after.fit.residual_squares and trends.is_one_series(rows):
        left = DurbinWatson.of(within_units.in_order_of_time(after.projection, after))
    if left and is_serial(left) and not (kind and kind.allows_correlation):
        offers += other_fits.autoregressive(after, rows.sample)
        advice = (
            f"A correlation of {left.correlation:.2f} is left, so if you keep least squares, give "
            "the new model vcov=lw.NeweyWest()."
        )
    return Finding("autocorrelation", message, advice, offers, terms=added.terms)


def _moved(rows: WiderRows, after: FittedChunk) -> str:
    """A clause on the slope that the new terms move most, if one moves by a standard error."""
    fit = rows.fitted.fit
    new_names = [after.fit.design.column_names[column] for column in after.fit.kept]
    new = dict(zip(new_names, after.fit.estimated.values, strict=True))
    std_errors = fit.default_covariance().std_errors(fit.estimated.coordinates)
    moves = [
        (abs(new[name] - old) / std_error, name, old)
        for column, old, std_error in zip(fit.kept, fit.estimated.values, std_errors, strict=True)
        if column and (name := fit.design.column_names[column]) in new
    ]
    size, name, old = max(moves, default=(0, "", 0))
    return f", and {name} goes from {in_prose(old)} to {in_prose(new[name])}" if size > 1 else ""


def _sorted_by_group(rows: WiderRows) -> Finding | None:
    """A finding if the rows are sorted by a column that explains most of the correlation."""
    grouping = sorting_column(rows, rows.fitted.weighted_residuals)
    if grouping is None or grouping.ids.count > _MOST_LEVELS:
        return None
    name = Name(grouping.name)
    term = str(name) if isinstance(rows.columns[name.name], Factor) else f"factor({name})"
    after = rows.trial(rows.formula.updated(f"~ . + {term}"))
    if after is None or not after.fit.residual_squares:
        return None
    before, left = (DurbinWatson.of(x.projection) for x in (rows.fitted, after))
    if is_serial(left) and left.correlation > before.correlation / 2:
        return None
    message = (
        f"The rows are sorted by {name}, and the residuals differ between its "
        f"{grouping.ids.count} groups ({p_in_prose(grouping.p_value)}). The coefficients mix "
        "differences between the groups with those within them."
    )
    offer = Offer.lowering_sigma(
        str(after.fit.design.formula), rows.fitted.fit.scale, after.fit.scale
    )
    offer = replace(offer, gain=offer.gain + _moved(rows, after))
    advice = "With that term, the other coefficients compare rows of the same group."
    return Finding("grouped_rows", message, advice, [offer], terms=[term])


def has_lagged_response(sample: Sample) -> bool:
    """Whether an earlier response is among the predictors, which biases the Durbin-Watson test."""
    formula, y = sample.fit.design.formula, sample.matrix.response
    assert formula.response is not None
    assert y is not None
    own = set(names_behind(formula.response))
    if any(own.intersection(names_behind(lag)) for lag in lags_in(formula.predictors)):
        return True
    # The user may have made the lag as a column.
    columns = (x for x in sample.chunk.columns.values() if isinstance(x, np.ndarray))
    return sample.is_whole and any(np.array_equal(x[1:], y[:-1]) for x in columns)


def _by_breusch_godfrey(
    sample: Sample, examination: Examination, kind: CovarianceKind | None
) -> Finding | None:
    """The finding from the test that follows units and times, and allows for a lagged response."""
    recipe, is_dynamic = sample.fit.design.recipe, has_lagged_response(sample)
    if (result := attempted(lambda: breusch_godfrey(sample.data, 1))) is None:
        return None
    p_value = chi_squared_p_value(*result)
    # A lagged response takes up much of the correlation, so less of it is enough.
    least = LEAST_CORRELATION / 2 if is_dynamic else LEAST_CORRELATION
    if not (p_value < ORDER_RISK and result[0] / sample.fit.nobs >= least**2):
        return None
    order = f" in {recipe.time}" if recipe.time else ""
    within = f"within each {recipe.unit}, " if recipe.unit else ""
    message = capitalized(
        f"{within}each residual is related to the one before it"
        f"{order} (Breusch-Godfrey {p_in_prose(p_value)})."
    )
    if is_dynamic:
        message += " Beside a lagged response, that biases the coefficients themselves."
        advice = "Robust standard errors cannot mend that. Add more lags, a trend or a season."
        return Finding("autocorrelation", message, advice)
    if kind and kind.allows_correlation:
        message += " The model's robust standard errors allow for this."
        return Finding("autocorrelation", message, "", is_remark=True)
    message += (
        f" {pattern_findings.effect_on_errors(sample.data, NeweyWest(), examination.proviso)}"
    )
    advice = "Use update(vcov=lw.NeweyWest())."
    if recipe.unit:
        advice += f" With many units, use lw.Cluster({as_code(str(recipe.unit))})."
    return Finding("autocorrelation", message, advice)


def order_obstacle(sample: Sample, examination: Examination) -> str | None:
    """The reason why serial correlation cannot be judged, as a clause, or None if it can be."""
    recipe = sample.fit.design.recipe
    if repeats_rows(sample):
        return "the subset repeats rows, and their copies lie side by side"
    if recipe.time:
        if obstacle := time_obstacle(sample):
            return obstacle
    elif _is_sorted_by_response(sample):
        return "the rows are sorted by the response"
    if examination.curves and not sample.is_whole:
        return f"the {examination.misfit} must be dealt with first"
    if examination.is_of_rest and not sample.is_whole:
        return "the outliers must be dealt with first"
    return None


def time_obstacle(sample: Sample) -> str | None:
    """The reason why the fit's own time makes no series of the rows, or None if it makes one."""
    time, occasions = sample.fit.design.recipe.time, Occasions.of(sample.fit.design, sample.chunk)
    if attempted(occasions.order) is None:
        return f"several rows share a value of {time}"
    if attempted(occasions.steps) is None:
        return f"{time} does not say how far apart the times are"
    return None


def _is_sorted_by_response(sample: Sample) -> bool:
    """Whether the rows are in order of the response, perhaps within each of a few groups.

    That correlates the residuals. A series with a trend is nearly sorted too, but its residuals are
    small beside its steps, so a high R² tells the two apart.
    """
    steps = np.diff(sample.matrix.target)
    rises, falls = steps[steps > 0], -steps[steps < 0]
    usual, contrary = (rises, falls) if len(rises) > len(falls) else (falls, rises)
    r_squared = sample.fit.figures.get("r_squared", 0)
    if not len(contrary):
        return r_squared < 0.95
    # Each new group starts again with a leap, which a series does not make.
    share = len(contrary) / len(steps)
    are_restarts = share < 0.15 and np.median(contrary) > 5 * usual.mean()
    if share < 0.03:
        return r_squared < (0.95 if are_restarts else 0.8)
    return bool(are_restarts and r_squared < 0.8)
