"""Findings about data that holds too little for its coefficients: separation, and few events."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.advice.findings import Finding, Offer
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.suspects import Suspects, column_in_prose, movement, sizes_of_moves
from leastwise.fitting.abilities import Has
from leastwise.fitting.sample import Sample
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import listing, plural

LEAST_EVENTS = 4  # fewer events for each slope are a problem
AMPLE_EVENTS = 10  # the usual rule of thumb, below which there is a remark


def separation(sample: Sample, rows: Rows) -> Iterator[Finding]:
    """Yield a finding if some estimates are infinite. `rows` are those of the `sample`."""
    fit, design = sample.fit, sample.fit.design
    columns = [j for j in fit.infinite_columns if j >= design.in_model.start]
    if not columns:
        return
    is_separated = np.isinf(sample.linear)
    count = plural(round(sample.stands_for[is_separated].sum()), "row")
    names = listing(design.column_names[j] for j in columns)
    terms = [term.term.label for term in design.terms if set(columns).intersection(term.columns)]
    cause = "only one outcome" if rows.family.is_of_proportions else "no events"
    message = (
        f"The model predicts {'' if sample.is_whole else 'about '}{count} without fail, as when a "
        f"level has {cause}. So there is no finite estimate, standard error or z test for {names}. "
        "The other coefficients come from the remaining rows, and are sound."
    )
    offers = []
    if penalized := _with_firth(rows):
        gain = "every estimate is finite"
        if sample.is_whole and (kept := np.flatnonzero(penalized.fit.kept == columns[-1])).size:
            value = in_prose(penalized.fit.estimated.values[kept[0]])
            gain += f", and {column_in_prose(penalized.fit, int(kept[0]))} is {value}"
        offers.append(penalized.as_offer(gain))
    advice = (
        "Make sure that no predictor is a consequence of the response. If a level is merely rare, "
        "merge it with another. drop1() still tests each term."
    )
    labels = Suspects(sample, np.flatnonzero(is_separated)).labels
    yield Finding("separation", message, advice, offers, labels, terms)


def few_events(sample: Sample, rows: Rows) -> Iterator[Finding]:
    """Yield a finding if there are few events for each slope. `rows` are those of the `sample`.

    For a binomial response, the events are whichever outcome is the rarer.
    """
    fit = sample.fit
    slopes = len(fit.design.names) - len(fit.dependencies) - (fit.design.in_model.start == 0)
    if not rows.family.is_discrete or rows.has_fractions or slopes < 1:
        return
    weight, mean, _ = fit.response_moments
    is_reversed = rows.family.is_of_proportions and mean > 0.5
    events = round(weight * (1 - mean if is_reversed else mean) / rows.unit)
    if rows.family.is_quasi and fit.design.recipe.weights:  # such weights may have any scale
        events = max(events, round(fit.nobs * (1 - mean if is_reversed else mean)))
    if events >= AMPLE_EVENTS * slopes:
        return
    is_penalized = not fit.has(Has.MAXIMUM_LIKELIHOOD)
    is_remark = is_penalized or events >= LEAST_EVENTS * slopes
    each = "" if slopes == 1 else f", which is {math.floor(10 * events / slopes) / 10:g} for each"
    message = (
        f"The data has {plural(events, 'non-event' if is_reversed else 'event')} for "
        f"{plural(slopes, 'slope')}{each}, and {AMPLE_EVENTS} are usually wanted. "
    )
    if is_penalized:
        message += "Firth's penalty removes most of the bias, but the estimates are imprecise."
    elif is_remark:
        message += "Trust drop1() more than the z tests."
    else:
        message += (
            "The estimates tend to be too far from 0, the z tests are unreliable, and the model "
            "will predict new rows worse than it fits these."
        )
    advice = (
        "Use fewer terms, chosen without looking at the response. Test them with drop1(), and "
        "judge predictions with cross_validate()."
    )
    # Where there is separation, that finding has made the offer already.
    has_offer = sample.is_whole and not (is_remark or fit.infinite_columns)
    offers = _shrinking_offer(rows) if has_offer else []
    yield Finding("few_events", message, advice, offers, is_remark=is_remark)


def _with_firth(rows: Rows) -> Rows | None:
    """The fit with Firth's penalty, or None if this family, link or formula cannot have it."""
    return None if rows.fit.effects.levels else rows.with_options(firth=True)


def _shrinking_offer(rows: Rows) -> list[Offer]:
    penalized = _with_firth(rows)
    if penalized is None or not np.array_equal(penalized.fit.kept, rows.fit.kept):
        return []
    before, after = rows.fit.estimated.values, penalized.fit.estimated.values
    most = int(sizes_of_moves(rows.fit, after - before).argmax())
    gain = f"{column_in_prose(rows.fit, most)} {movement(before[most], after[most])}"
    return [penalized.as_offer(gain)]
