"""`event_study` and `att`: the effects of a `sunab` or `i` term by period, and on average.

The effect at one relative period is the average of the cohorts' coefficients there, weighted by
their shares of the rows. The shares are taken as known, as in fixest.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.data.sources.columns import number_label
from leastwise.design.coding import CodedTerm
from leastwise.design.cohorts import cells_of
from leastwise.design.design import Design
from leastwise.effects.events import EventStudy, cell_average, event_terms
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, Estimates, FTest
from leastwise.inference.coefficients import estimates_table, tidy_columns
from leastwise.inference.wald import wald_test
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.number_formats import format_p_values
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, require_probability


class EventTable(Table):
    """The effect in each period, as `event_study` returns it, with the columns of `tidy`.

    Attributes:
        pre_test: The joint test that the effects before treatment are 0, with `statistic`, `df`,
            `df_residual` and `p_value`. It is None if there is no such test.
    """

    def __init__(
        self, rows: list[str], columns: Mapping[str, Any], pre_test: FTest | None, **options: Any
    ) -> None:
        super().__init__(rows, columns, layout=estimates_layout, **options)
        self.pre_test = pre_test


def event_table(covariance: Covariance, label: str | None, level: float) -> EventTable:
    """Return the effect of an event term in each period, with the test of the earlier ones."""
    require_probability("level", level)
    term = _chosen_term(covariance.fit.design, label, "event_study()")
    study = EventStudy.of_indicators(covariance.fit, term)
    estimates = covariance.estimates(study.effects)
    periods = _periods(study)
    test, test_notes = _test_of_earlier_periods(covariance, study, estimates)
    notes = [_baseline_note(study), *test_notes, *_estimate_notes(covariance, term, estimates)]
    rows = [f"{term.parts[0].variable.prefix}{period}" for period in periods]
    keys = {"period": periods if study.levels else study.times}
    return EventTable(rows, tidy_columns(estimates, level), test, notes=notes, keys=keys)


def att_table(covariance: Covariance, label: str | None, level: float) -> Table:
    """Return the average effect over all the treated rows of a `sunab` term."""
    require_probability("level", level)
    fit = covariance.fit
    term = _chosen_term(fit.design, label, "att()")
    if not term.has_cohorts:
        raise LeastwiseError(
            f"att() needs a sunab() term, because {term.term} does not say when the treatment "
            "began. Use sunab(cohort, period), or average the coefficients with estimate()."
        )
    periods, _ = cells_of(term.parts[0].variable.levels)
    is_treated = periods >= 0
    if not is_treated.any():
        raise LeastwiseError(f"{term.term} has no coefficient for any period after treatment.")
    estimates = covariance.estimates(cell_average(fit, term, is_treated[None]))
    notes = _estimate_notes(covariance, term, estimates)
    return estimates_table(["ATT"], tidy_columns(estimates, level), notes)


def study_notes(covariance: Covariance, term: CodedTerm) -> list[str]:
    """Return the notes on a `sunab` term's baseline, earlier periods and cohorts without errors."""
    study = EventStudy.of_indicators(covariance.fit, term)
    _, test_notes = _test_of_earlier_periods(covariance, study, covariance.estimates(study.effects))
    return [_baseline_note(study), *test_notes, *_lone_cohort_notes(covariance, term)]


def _periods(study: EventStudy) -> list[str]:
    return [study.levels[int(x)] if study.levels else number_label(x) for x in study.times.tolist()]


def _baseline_note(study: EventStudy) -> str:
    return f"Each is measured from {study.name} = {study.baseline}."


def _chosen_term(design: Design, label: str | None, what: str) -> CodedTerm:
    """Return the event term with this label, or the only one if `label` is None."""
    terms = event_terms(design)
    if not terms:
        raise LeastwiseError(
            f"{what} needs a term sunab(cohort, period), or i(period, treated, ref = ) with "
            "periods that are numbers or dates. It must be in no further interaction: for a study "
            "in each group, use by=."
        )
    if label is None and len(terms) == 1:
        return terms[0]
    if isinstance(label, str) and (term := design.term(label)) and term in terms:
        return term
    choices = listing((repr(x.term.label) for x in terms), last="or")
    raise LeastwiseError(f"{what} needs term= to be {choices}.")


def _test_of_earlier_periods(
    covariance: Covariance, study: EventStudy, estimates: Estimates
) -> tuple[FTest | None, list[str]]:
    """Return the Wald test that the effects before treatment are 0, and the notes that report it.

    A period without a standard error is left out, so that it does not spoil the test of the rest.
    """
    periods = np.array(_periods(study))
    is_earlier = study.times < study.onset
    is_tested = is_earlier & (estimates.std_errors > 0)
    if not is_earlier.any():
        return None, ["No period before treatment has an effect, so there is no test of those."]
    if not is_tested.any():
        return None, ["No period before treatment has a standard error, so there is no test."]
    effects = study.effects
    test = wald_test(
        covariance, Combinations(effects.values[is_tested], effects.coordinates[is_tested])
    )
    tested = listing(periods[is_tested].tolist(), most=12)
    if np.isnan(test.p_value):
        return None, [
            f"There is no joint test of the periods {tested}. The residuals show no error for some "
            "combination of them, as with few clusters or a cohort of one unit."
        ]
    notes = [f"Test that the effects before treatment, at {tested}, are 0: {_in_words(test)}."]
    if test.df > 1 and test.p_value < 0.05 and covariance.overstates_joint_tests:
        notes.append(
            "Do not rely on that p-value yet. With these errors the test rejects far too often if "
            "few clusters were treated, or any cohort has few. Repeat it with "
            'vcov=lw.Cluster(..., kind="CR2"), or with the wild bootstrap.'
        )
    if left_out := periods[is_earlier & ~is_tested].tolist():
        notes.append(f"It leaves out {listing(left_out, most=12)}, for lack of a standard error.")
    return test, notes


def _in_words(test: FTest) -> str:
    p_value = f"p-value: {format_p_values([test.p_value], 4)[0]}"
    if test.is_chi_squared:
        return f"chi-squared = {test.statistic * test.df:.4g} on {test.df} DF, {p_value}"
    degrees = f"{test.df} and {round(test.df_residual, 1):.12g} DF"
    return f"F = {test.statistic:.4g} on {degrees}, {p_value}"


def _estimate_notes(covariance: Covariance, term: CodedTerm, estimates: Estimates) -> list[str]:
    """Return the notes on the kind of standard error, and on any estimate or error that is NaN."""
    notes = [*covariance.notes, *covariance.cautions, *estimates.caveats]
    if term.has_cohorts and estimates.caveats:
        notes += _lone_cohort_notes(covariance, term)
    if not np.isfinite(estimates.values).all():
        notes.append(
            "An effect has no finite estimate if a coefficient that it needs is aliased or "
            "infinite. summary() says which."
        )
    if not covariance.fit.link.is_identity:
        notes.append(f"The effects are on the scale of the {covariance.fit.link.name} link.")
    return notes


def _lone_cohort_notes(covariance: Covariance, term: CodedTerm) -> list[str]:
    """Return a note that names the cohorts in which no coefficient has a standard error."""
    _, cohorts = cells_of(term.parts[0].variable.levels)
    fit = covariance.fit
    cells = covariance.estimates(fit.combine(np.eye(term.width, fit.design.width + 1, term.start)))
    lone = np.setdiff1d(cohorts, cohorts[np.isfinite(cells.std_errors)]).tolist()
    if not 0 < len(lone) < len(np.unique(cohorts)):
        return []
    which = "cohort" if len(lone) == 1 else "cohorts"
    return [
        f"The coefficients of the {which} {listing(map(number_label, lone))} have no standard "
        "error, as when a cohort is a single cluster. For the errors of the other cohorts' "
        "averages, leave those rows out with subset=."
    ]
