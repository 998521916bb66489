"""What a report says of a `sunab` term: its average effect, and its event study.

The term has a coefficient for each cohort and period. Those are too many to read, and the model is
fitted for their averages.
"""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.data.sources.columns import number_label
from leastwise.design.coding import CodedTerm
from leastwise.effects.event_study import att_table, event_table, study_notes
from leastwise.effects.events import EventStudy, event_terms
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.report.statements import Statement, estimates_in
from leastwise.report.words import CoefficientSentences

_MOST_PERIODS = 10  # this many periods on each side of the treatment are put into words


def cohort_terms(fit: Fit) -> list[CodedTerm]:
    """The `sunab` terms that the report gives as averages, which need standard errors."""
    if not fit.has(Has.TESTS):
        return []
    return [term for term in event_terms(fit.design) if term.has_cohorts]


def event_statements(sentences: CoefficientSentences, term: CodedTerm) -> Iterator[Statement]:
    """Yield the average effect, then the effects after treatment, and then those before it."""
    covariance, words, label = sentences.covariance, sentences.words, term.term.label
    study = EventStudy.of_indicators(sentences.fit, term)
    is_after = study.times >= study.onset
    if is_after.any():
        (average,) = estimates_in(att_table(covariance, label, 0.95))
        if math.isfinite(average.value):
            change, amount = words.change(average)
            tail = "on average over the treated rows"
            yield Statement(f"The treatment goes with {change}", amount, tail)
        else:
            yield Statement(
                "The treatment's average effect has no estimate, because a coefficient that it "
                "needs is aliased or infinite."
            )
    effects = list(estimates_in(event_table(covariance, label, 0.95)))
    after, before = np.flatnonzero(is_after), np.flatnonzero(~is_after)
    sides = {
        "Period by period, the treatment": after[:_MOST_PERIODS],
        "Before it begins, when it should have no effect, the treatment": before[-_MOST_PERIODS:],
    }
    for subject, rows in sides.items():
        for row in rows:
            if math.isfinite(effects[row].value):
                change, amount = words.change(effects[row])
                tail = f"where {study.name} is {number_label(float(study.times[row]))}"
                yield Statement(f"{subject} goes with {change}", amount, tail)
    if sum(map(len, sides.values())) < len(effects):
        yield Statement("The periods further from the treatment are in event_study().")


def event_paragraphs(covariance: Covariance, term: CodedTerm) -> list[str]:
    """A paragraph on what must be assumed, and one on the test of the earlier periods."""
    assumed = (
        "Each cohort is compared with the never treated. The figures are effects of the treatment "
        "only if the cohorts would otherwise have moved as those did. The periods before treatment "
        "cannot show that, but they can cast doubt on it."
    )
    test = event_table(covariance, term.term.label, 0.95).pre_test
    if test and test.p_value < 0.05 and not covariance.overstates_joint_tests:
        assumed += " Here they do, since their effects are further from 0 than chance explains."
    return [assumed, " ".join([*study_notes(covariance, term), *covariance.cautions])]
