"""Findings about single rows: outliers, high leverage and influence."""

from collections.abc import Sequence

import numpy as np

from leastwise.advice.examination import LARGE_COOKS_DISTANCE, failing_bonferroni
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.suspects import MOST_NAMED, Deletion, Suspects
from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER, bonferroni
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import t_p_value
from leastwise.support.errors import listing, plural


def influential_rows(fitted: FittedChunk) -> Suspects:
    """The rows with a large Cook's distance, the largest first."""
    distances = fitted.influence.cooks_distance
    return Suspects.ranked(fitted, distances > LARGE_COOKS_DISTANCE, distances)


def remote_rows(sample: Sample, already_named: Suspects) -> Suspects:
    """The rows of high leverage, the highest first, other than those `already_named`.

    Three times the average is the usual rule, but it names many harmless rows in large data. So the
    leverage must also exceed 0.2, unless it exceeds both 0.05 and twenty times the average.
    """
    leverage = sample.influence.leverage
    average = sample.fit.parameters / sample.fit.nobs
    is_high = (leverage > min(max(3 * average, 0.2), max(20 * average, 0.05))) | (leverage == 1)
    is_high[already_named.rows] = False
    return Suspects.ranked(sample, is_high, leverage)


def outlier(suspects: Suspects, influential: Suspects, offers: Sequence[Offer]) -> Finding:
    """The finding about rows that fail the Bonferroni outlier test.

    `influential` are the rows that a finding about influence will name. If they are the same rows,
    that finding says how the coefficients move, and this one does not repeat it.
    """
    sample = suspects.fitted
    worst = suspects.rows[0]
    fitted = sample.values[worst]
    studentized = sample.influence.studentized[worst]
    observed = fitted + sample.residuals[worst]
    p_value = float(bonferroni(studentized, sample.fit))
    evidence = f"studentized residual {studentized:.1f}, Bonferroni {p_in_prose(p_value)}"
    message = (
        f"{capitalized(suspects)} {suspects.either('is', 'are')} further from the fit than chance "
        f"explains: {suspects.either('its', f'for {suspects[:1]} the')} response is "
        f"{in_prose(observed, 4)} where the model gives {in_prose(fitted, 4)} "
        f"({evidence if np.isfinite(studentized) else 'the other rows fit exactly'})."
    )
    if deletion := suspects.deletion():
        changes = [deletion.sigma_change()]
        if suspects.labels != influential.labels and sample.fit.design.names:
            changes.append(deletion.coefficient_change())
        message += f" {suspects.without()}, {', and '.join(changes)}."
    advice = f"Check the data for an error. If there is none, {suspects.with_and_without()}."
    if any(offer.function == "lm" for offer in offers):
        advice = f"The scale is the likelier fault. If you keep it, {suspects.with_and_without()}."
    return Finding("outlier", message, advice, offers, rows=suspects.labels)


def masked_outliers(deletion: Deletion, offers: Sequence[Offer], is_whole: bool) -> Finding:
    """The finding about a group of outliers that tests of single rows would not name correctly.

    `is_whole` says that the group was sought among all the rows, and not in a sample.
    """
    suspects = deletion.suspects
    sizes = np.abs(deletion.studentized)
    is_mutual = len(suspects) > 1 and not failing_bonferroni(suspects.fitted)[suspects.rows].all()
    masking = "They mask one another, so tests of single rows miss some. " if is_mutual else ""
    span = " to ".join(dict.fromkeys(f"{x:.1f}" for x in (sizes.min(), sizes.max())))
    message = capitalized(
        f"{'' if is_whole else 'in the sample, '}{suspects} {suspects.either('lies', 'lie')} "
        f"{span} standard errors from the fit to the other rows. {masking}"
        f"{suspects.without()}, {deletion.sigma_change()}, and {deletion.coefficient_change()}."
    )
    advice = "Look for an error, or for something that sets such rows apart and the model lacks."
    if is_whole:
        advice += f" Failing that, {suspects.with_and_without()}."
    return Finding("outlier", message, advice, offers, rows=suspects.labels)


def influence(suspects: Suspects, offers: Sequence[Offer]) -> Finding:
    """The finding about rows with a large Cook's distance, or a remark if the excess is slight."""
    distances = suspects.fitted.influence.cooks_distance[suspects.rows[:MOST_NAMED]]
    together = suspects.deletion()
    # If the rows pull in opposite directions, the message gives the effect of the worst alone.
    they_cancel = together and together.in_standard_errors.max() < 0.5
    message = (
        f"{capitalized(suspects)} {suspects.either('pulls', 'pull')} the fit a long way "
        f"(Cook's distance {listing(in_prose(distance, 2) for distance in distances)}, "
        f"where more than {LARGE_COOKS_DISTANCE} is large). "
        f"{(suspects[:1] if they_cancel else suspects).effect_of_deleting()}"
    )
    advice = (
        f"Check the data there, and {suspects.with_and_without()}. "
        "Influence alone is no reason to delete a row."
    )
    is_outlying = failing_bonferroni(suspects.fitted)[suspects.rows].any()
    # The fewer rows there are to a coefficient, the larger the distances in a sound model.
    fit = suspects.fitted.fit
    is_slight = distances[0] < fit.nobs / fit.df_residual and not is_outlying
    offers = [] if is_slight else offers
    return Finding("influence", message, advice, offers, suspects.labels, is_remark=is_slight)


def high_leverage(suspects: Suspects) -> Finding:
    """The remark about rows that lie far from the others in the predictors."""
    fit = suspects.fitted.fit
    leverage = suspects.fitted.influence.leverage[suspects.rows]
    if (leverage == 1).any():
        return _unit_leverage(suspects[leverage == 1])
    message = (
        f"{capitalized(suspects)} {suspects.either('lies', 'lie')} far from the others in the "
        f"predictors ({suspects.either('leverage', 'leverage up to')} {leverage[0]:.2f}, against "
        f"an average of {in_prose(fit.parameters / fit.nobs, 2)}), so the fit there rests on few "
        f"rows. {suspects.effect_of_deleting()}"
    )
    advice = (
        "This is no fault in itself. Check that the predictor values are right, "
        "and be wary of predictions out there."
    )
    return Finding("high_leverage", message, advice, rows=suspects.labels, is_remark=True)


def possible_outliers(sample: Sample) -> Suspects:
    """The rows with a studentized residual beyond ±3, the largest first.

    In a sample, only the rows that are among the most extreme of all the data are listed.
    """
    sizes = np.abs(sample.influence.studentized)
    is_beyond = (sizes > POSSIBLE_OUTLIER) & (sample.is_whole | sample.is_extreme)
    return Suspects.ranked(sample, is_beyond, sizes)


def possible_outliers_note(suspects: Suspects, count: int) -> str:
    """A note that lists possible outliers, and says how many chance alone would give.

    `count` is their number in all the data, which may be more than the sample holds.
    """
    fit = suspects.fitted.fit
    first = suspects[:8]
    sizes = suspects.fitted.influence.studentized[first.rows]
    shown = [f"{row} ({size:.1f})" for row, size in zip(first.quoted_labels, sizes, strict=True)]
    if count > len(shown):
        shown.append(f"{count - len(shown):,} more")
    expected = fit.nobs * float(t_p_value(POSSIBLE_OUTLIER, fit.df_residual - 1))
    return (
        "Possible outliers, with a studentized residual beyond ±3: "
        f"{suspects.either('row', 'rows')} {listing(shown, most=9)}. Chance alone gives about "
        f"{in_prose(expected, 1 if expected < 1 else 2)} in {plural(fit.nobs, 'row')}."
    )


def _unit_leverage(suspects: Suspects) -> Finding:
    """The finding about rows of leverage 1. It is a mere remark if the model has a factor."""
    message = (
        f"{capitalized(suspects)} {suspects.either('has', 'have')} a leverage of 1. "
        "The fit passes through such a row whatever its response, "
        "so a coefficient rests on it alone and no residual can expose an error in it."
    )
    if not any(term.factors for term in suspects.fitted.fit.design.terms):  # a slope is at stake
        return Finding("influence", message, "Gather more rows like it.", rows=suspects.labels)
    advice = "Gather more rows like it. If it is alone in a level, merge that level with another."
    return Finding("high_leverage", message, advice, rows=suspects.labels, is_remark=True)
