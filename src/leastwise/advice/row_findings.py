"""Findings about single rows: outliers, high leverage and influence."""

import itertools
from collections.abc import Sequence

import numpy as np

from leastwise.advice.examination import LARGE_COOKS_DISTANCE, failing_bonferroni
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.suspects import MOST_NAMED, NOTABLE_MOVE, Deletion, Suspects
from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER, bonferroni
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.errors import listing

_PAIRED = 5  # pairs are formed among this many of the rows with the largest Cook's distances
_ROWS_FOR_PAIRS = 7  # with fewer rows to a coefficient, sound models often have such a pair
_JOINT_MOVE = 2.0  # a pair is influential if it moves a coefficient by this many standard errors
_GROSS_RESIDUAL = 5.0  # a larger studentized residual is a problem, however little it changes
_HALF_OF_FIT = 0.5  # with a higher leverage, a row's own response is most of its fitted value


def influential_rows(fitted: FittedChunk) -> Suspects:
    """The rows with a large Cook's distance, the largest first."""
    distances = fitted.influence.cooks_distance
    return Suspects.ranked(fitted, distances > LARGE_COOKS_DISTANCE, distances)


def influential_pair(fitted: FittedChunk) -> Deletion | None:
    """The deletion of the two rows that pull hardest together, if it moves a coefficient far.

    Each of two like rows holds the fit in place when the other is deleted, so Cook's distance
    understates both. The fewer rows there are to a coefficient, the larger a move must be.
    """
    distances = np.nan_to_num(fitted.influence.cooks_distance)
    if not 0 < _ROWS_FOR_PAIRS * fitted.fit.rank <= len(distances):
        return None
    rows = np.sort(np.argpartition(-distances, _PAIRED)[:_PAIRED])
    q, residuals = fitted.q[:, rows], fitted.weighted_residuals[rows]
    hat = q.T @ q

    def squared_pull(pair: list[int]) -> float:
        block = hat[np.ix_(pair, pair)]
        misses = np.linalg.pinv(np.eye(2) - block, 1e-8) @ residuals[pair]
        return float(misses @ block @ misses)

    pair = max(map(list, itertools.combinations(range(_PAIRED), 2)), key=squared_pull)
    least = _JOINT_MOVE * fitted.fit.nobs / fitted.fit.df_residual
    # No coefficient can move by more standard errors than the length of the pull, over the scale.
    if squared_pull(pair) < (least * fitted.fit.scale) ** 2:
        return None
    deletion = Suspects(fitted, rows[pair]).deletion()
    return deletion if deletion and deletion.in_standard_errors.max() >= least else None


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


def outlier(suspects: Suspects, offers: Sequence[Offer]) -> Finding:
    """The finding about rows that fail the Bonferroni outlier test, and about their influence.

    It is a remark if the rows only just fail the test, and deleting them changes little.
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
    distance = float(np.nanmax(sample.influence.cooks_distance[suspects.rows]))
    if distance > LARGE_COOKS_DISTANCE:
        message += f" Cook's distance {suspects.either('is', 'reaches')} {in_prose(distance, 2)}."
    is_harmless = False
    if deletion := suspects.deletion():
        is_harmless = abs(studentized) < _GROSS_RESIDUAL and deletion.changes_little
        changes = [deletion.sigma_change()]
        if sample.fit.design.names:
            changes.append(deletion.coefficient_change())
        message += f" {suspects.without()}, {', and '.join(changes)}."
    advice = f"Check the data for an error. If there is none, {suspects.with_and_without()}."
    offers = [] if is_harmless else offers
    return Finding("outlier", message, advice, offers, suspects.labels, is_remark=is_harmless)


def second_population(deletion: Deletion, is_whole: bool) -> Finding:
    """The finding about a group that is too large a share of the rows to be called outliers."""
    suspects = deletion.suspects
    above = int((deletion.residuals[suspects.rows] > 0).sum())
    side = {0: "below", len(suspects): "above"}.get(above, "from")
    message = (
        f"Of the {suspects.fitted.fit.nobs:,} {'rows' if is_whole else 'sampled rows'}, "
        f"{len(suspects):,} lie far {side} the fit to the others: {suspects}. So many are a second "
        f"population, not stray errors. Without them, {deletion.coefficient_change()}."
    )
    advice = (
        "Find what sets them apart, and add it to the model or fit each kind with by=. "
        "Do not simply delete them."
    )
    return Finding("second_population", message, advice, rows=suspects.labels)


def masked_outliers(deletion: Deletion, offers: Sequence[Offer], is_whole: bool) -> Finding:
    """The finding about a group of outliers that tests of single rows would not name correctly.

    `is_whole` says that the group was sought among all the rows, and not in a sample.
    """
    suspects = deletion.suspects
    sizes = np.abs(deletion.studentized)
    is_mutual = len(suspects) > 1 and not failing_bonferroni(suspects.fitted)[suspects.rows].all()
    masking = "They mask one another. " if is_mutual else ""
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
        f"(Cook's distance {listing(in_prose(distance, 2) for distance in distances)}). "
        f"{(suspects[:1] if they_cancel else suspects).effect_of_deleting()}"
    )
    advice = f"Check the data there, and {suspects.with_and_without()}."
    is_outlying = failing_bonferroni(suspects.fitted)[suspects.rows].any()
    # The fewer rows there are to a coefficient, the larger the distances in a sound model.
    fit = suspects.fitted.fit
    is_slight = distances[0] < fit.nobs / fit.df_residual and not is_outlying
    offers = [] if is_slight else offers
    return Finding("influence", message, advice, offers, suspects.labels, is_remark=is_slight)


def joint_influence(deletion: Deletion, offers: Sequence[Offer]) -> Finding:
    """The finding about rows that are influential together, though neither is so alone."""
    suspects = deletion.suspects
    message = (
        f"{capitalized(suspects)} together pull the fit a long way. "
        f"Without them, {deletion.coefficient_change()}."
    )
    advice = f"Check the data there, and {suspects.with_and_without()}."
    return Finding("influence", message, advice, offers, suspects.labels)


def high_leverage(suspects: Suspects) -> Finding | None:
    """The remark about rows that lie far from the others in the predictors.

    There is none if the rows neither decide their own fitted values nor move a coefficient.
    """
    leverage = suspects.fitted.influence.leverage[suspects.rows]
    if (leverage == 1).any():
        return _unit_leverage(suspects[leverage == 1])
    deletion = suspects.deletion()
    is_moving = not deletion or deletion.in_standard_errors.max() >= 2 * NOTABLE_MOVE
    if not is_moving and leverage[0] <= _HALF_OF_FIT:
        return None
    message = (
        f"{capitalized(suspects)} {suspects.either('lies', 'lie')} far from the others in the "
        f"predictors ({suspects.either('leverage', 'leverage up to')} {leverage[0]:.2f}). "
        f"{suspects.effect_of_deleting()}"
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


def extreme_rows_note(suspects: Suspects) -> str:
    """A note on rows that fail the outlier test, where the errors' pattern may be the reason."""
    largest = suspects.fitted.influence.studentized[suspects.rows[0]]
    return (
        f"{capitalized(suspects[:3])} {suspects.either('is', 'are')} the furthest from the fit "
        f"(studentized residual {suspects.either('', 'up to ')}{largest:.1f})."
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
