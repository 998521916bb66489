"""What an expert asks before reading residuals: what kind of response, and which rows go together?

If either answer calls for another model, the patterns in these residuals are mostly side effects.
So that model is fitted and checked, and only what is still wrong with it is reported.
"""

from collections.abc import Iterator
from dataclasses import replace

from leastwise.advice import counts, response_kinds
from leastwise.advice.diagnosis import Diagnosis
from leastwise.advice.examination import attempted
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.generalized.check import check_generalized
from leastwise.advice.grouped_rows import GroupedRows, grouped_rows, grouped_rows_of_offer
from leastwise.advice.mixed.check import check_mixed
from leastwise.advice.mixed.patterns import Errors
from leastwise.advice.mixed.rows import Rows
from leastwise.advice.other_columns import WiderRows
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.data.sources.memory import ChunkSource
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.formula.formula import parse_formula

# These kinds of finding are taken from the check of the better model, in this order of preference.
_OF_GLM = ["separation", "excess_zeros", "nonlinearity", "outlier"]
_OF_MIXED = ["group_means", "nonlinearity", "heteroscedasticity", "non_normality", "outlier"]
_CURED = 0.6  # a change of scale must bring the uneven spread down to this share


def about_response(rows: WiderRows, kind: CovarianceKind | None) -> list[Finding]:
    """The finding about the kind of response, if it has one, and those that survive its remedy."""
    questions = (
        response_kinds.binary,
        response_kinds.censored,
        counts.count,
        response_kinds.proportion,
        response_kinds.piled,
    )
    answers = (ask(rows, kind is not None) for ask in questions)
    if (answer := next(filter(None, answers), None)) is None:
        return []
    finding, better = answer.finding, answer.better
    if better is None:
        grouped = grouped_rows(rows, kind)
        return [finding, grouped.finding] if grouped else [finding]
    offer = finding.offers[0]
    if grouped_too := grouped_rows_of_offer(rows, better, offer):
        # The tests of that model take its rows to be independent, and so would find too much.
        return [finding, *grouped_too]
    checked = attempted(lambda: check_generalized(_as_sample(better), None))
    return [finding, *_borrowed(checked.findings if checked else [], _OF_GLM, offer)]


def about_groups(rows: WiderRows, grouped: GroupedRows) -> list[Finding]:
    """The finding about a grouping, and those that remain once a mixed model allows for it."""
    finding, mixed = grouped.finding, grouped.mixed
    if mixed is None or not (checked := attempted(lambda: check_mixed(_as_sample(mixed)))):
        return [finding]
    offer, *others = finding.offers
    for slope in checked.findings:
        if slope.kind == "random_slope":
            sloped = slope.offers[0]
            gain = f"against a random intercept alone, {sloped.gain}"
            message = f"{finding.message} The effect of {slope.terms[0]} differs by group too."
            offers = [replace(offer, formula=sloped.formula, gain=gain), *others]
            finding = replace(finding, message=message, offers=offers)
    left = checked.findings
    if in_logs := _for_logs(rows, mixed, left):
        left = [*in_logs, *(x for x in left if x.kind == "group_means")]
    return [finding, *_borrowed(left, _OF_MIXED, offer)]


def logged_formulas(finding: Finding, rows: WiderRows) -> list[str]:
    """Those of a finding's formulas that take the log of the response."""
    return [x for x in finding.formulas if x.startswith(f"log({rows.formula.response}) ~")]


def _for_logs(rows: WiderRows, mixed: FittedChunk, findings: list[Finding]) -> list[Finding]:
    """The mixed model's uneven spread alone, if a formula in logs cures most of it.

    Least squares can try far more formulas, so it proposes one and the mixed model judges it.
    """
    uneven = next((x for x in findings if x.kind == "heteroscedasticity"), None)
    if uneven is None:
        return []
    proposals = Diagnosis(rows.sample, rows.fitted, None).findings()
    if not (text := next((x for each in proposals for x in logged_formulas(each, rows)), None)):
        return []
    formula = replace(parse_formula(text), bars=mixed.fit.design.formula.bars, typed=None)
    after = rows.trial(formula, mixed.fit.estimator)
    if after is None:
        return []
    before, left = (Errors.of(Rows(x)) for x in (mixed, after))
    if not (before.spread and left.spread and left.spread.size < _CURED * before.spread.size):
        return []
    gain = f"the ratio of spreads is {left.spread.ratio:.1f}"
    advice = "Effects are then in proportion to the response, and not in its units."
    return [replace(uneven, offers=[Offer(str(formula), gain)], advice=advice)]


def _as_sample(fitted: FittedChunk) -> Sample:
    return Sample(FittedData(fitted.fit, ChunkSource(fitted.chunk)))


def _borrowed(findings: list[Finding], kinds: list[str], call: Offer) -> Iterator[Finding]:
    """Yield the chief finding about the fit of the offer `call`, with its formulas as whole calls.

    A call of `update` is left out, because it would be taken to change the model that was checked.
    A pattern with no remedy is left for the check of the new model.
    """
    for finding in (x for kind in kinds for x in findings if x.kind == kind):
        offers = [
            replace(x, function=call.function, arguments=call.arguments) if x.is_formula else x
            for x in finding.offers
            if x.function != "update"
        ]
        if not offers and finding.kind in ("nonlinearity", "non_normality"):
            continue
        first, rest = finding.message.split(" ", 1)
        is_name = first in finding.terms or not first.istitle()
        message = f"In the {call.function} fit, {first if is_name else first.lower()} {rest}"
        yield replace(finding, message=message, offers=offers)
        return
