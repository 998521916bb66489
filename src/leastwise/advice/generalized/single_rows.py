"""Outliers and influential rows of a generalized linear model.

Cook's distance is here only one step towards the fit without a row, and can be far off either way.
It chooses the rows, and a true refit measures what they do.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice.examination import LARGE_COOKS_DISTANCE, attempted
from leastwise.advice.findings import Finding
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.suspects import (
    NOTABLE_MOVE,
    Suspects,
    column_in_prose,
    movement,
    sizes_of_moves,
)
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.estimators.refitting import without_rows
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.support.arrays import Mask, Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized

OUTLIER_RISK = 0.01  # the level of the Bonferroni test
# An influential row is a problem if the others reject it at this level, which is divided among the
# rows because the most surprising one is the likeliest to be chosen.
_DISAGREEMENT_RISK = 0.05
_LEAST_MOVE = 1.0  # in standard errors
_MOST_REFITS = 3
FAR_APART = 2.0  # a row stands apart if its residual is this many times the next


def outlier_p_values(rows: Rows) -> Vector:
    """The Bonferroni p-value of each row.

    A count has its exact tail probability, because its residual is far from normal if its mean is
    small. A quasi family has no tails to appeal to, so only a row that stands apart can fail.
    """
    family = rows.family
    if rows.has_known_variance:
        lower = family.at_most(rows.y, rows.means, rows.trials)
        upper = 1 - family.at_most(rows.y - 1 / rows.trials, rows.means, rows.trials)
        count = float(rows.frequencies.sum())
        return np.asarray(np.minimum(2 * count * np.minimum(lower, upper), 1))
    sizes = np.abs(np.nan_to_num(rows.fitted.influence.studentized))
    if not family.has_dispersion:
        sizes = sizes / np.sqrt(rows.dispersion)
    p_values = bonferroni(sizes, rows.fit)
    return np.where(stands_apart(sizes), p_values, 1.0) if family.is_discrete else p_values


def stands_apart(sizes: Vector) -> Mask:
    """A mask of the largest few sizes, if a wide gap parts them from the rest."""
    largest = np.sort(sizes)[::-1][: _MOST_REFITS + 1]
    gaps = np.flatnonzero(largest[:-1] > FAR_APART * largest[1:])
    return sizes >= (largest[gaps[-1]] if len(gaps) else np.inf)


def outlying_rows(rows: Rows) -> Suspects:
    """The rows that fail the Bonferroni test, the furthest first."""
    sizes = np.abs(rows.fitted.deviance_residuals)
    return Suspects.ranked(rows.fitted, outlier_p_values(rows) < OUTLIER_RISK, sizes)


def outlier(suspects: Suspects, rows: Rows, sample: Sample) -> Finding:
    """The finding about rows that fail the Bonferroni test. `rows` are those of the `sample`."""
    worst = suspects.rows[0]
    mean = in_prose(rows.means[worst])
    if rows.family.is_of_proportions and mean == "1":
        mean = "more than 0.999"
    message = (
        f"{capitalized(suspects)} {suspects.either('is', 'are')} further from the fit than chance "
        f"explains: {suspects.either('its', f'for {suspects[:1]} the')} response is "
        f"{in_prose(rows.y[worst], 4)} where the model gives {mean} "
        f"(Bonferroni {p_in_prose(outlier_p_values(rows)[worst])})."
    )
    change = Refit.without(suspects, sample).change(rows.fit.scale) if sample.is_whole else None
    if change and change[0] >= NOTABLE_MOVE:
        message += f" {suspects.without()}, {change[1]}."
    advice = f"Check the data for an error. If there is none, {suspects.with_and_without()}."
    return Finding("outlier", message, advice, rows=suspects.labels)


@dataclass(frozen=True)
class Refit:
    """The model before and after some rows were deleted. `after` is None if that fit failed."""

    before: Fit
    after: Fit | None

    @classmethod
    def without(cls, suspects: Suspects, sample: Sample) -> "Refit":
        positions = sample.positions[suspects.rows]
        return cls(sample.fit, attempted(lambda: without_rows(sample.data, positions)))

    def change(self, scale: float) -> tuple[float, str] | None:
        """The largest move of a coefficient in standard errors, and a clause that describes it.

        The standard errors are those at this `scale`. The result is None if some coefficient has no
        finite estimate without the rows.
        """
        before, after = self.before, self.after
        if after is None or not before.rank or not np.array_equal(before.kept, after.kept):
            return None
        old, new = before.estimated.values, after.estimated.values
        sizes = sizes_of_moves(before, new - old) * before.scale / scale
        sizes[np.isin(before.kept, list(before.infinite_columns))] = -1
        if before.effects.hold_intercept:
            sizes[0] = -1
        most = int(sizes.argmax())
        if sizes[most] < 0:
            return None
        clause = f"{column_in_prose(before, most)} {movement(old[most], new[most])}"
        return float(sizes[most]), f"{clause} ({sizes[most]:.1f} standard errors)"


def influence(rows: Rows, sample: Sample, dispersion: float) -> tuple[Suspects, Finding] | None:
    """The most influential row that a refit confirms, with its finding, or None.

    In a sound model, a row with a large mean or with many trials can rightly carry much of the
    information. So the finding is only a remark unless the other rows also contradict that row.
    """
    distances = np.nan_to_num(sample.influence.cooks_distance) * sample.fit.scale**2 / dispersion
    distances /= np.square(rows.frequencies)  # the pull of one observation among its copies
    # For a 0/1 response, one step falls well short of the refit.
    least = LARGE_COOKS_DISTANCE / 2 if rows.is_binary else LARGE_COOKS_DISTANCE
    suspects = Suspects.ranked(sample, (distances > least) & (rows.frequencies == 1), distances)
    # Each refit reads all the data, so large data gets only one.
    tried = range(min(len(suspects), _MOST_REFITS if sample.is_whole else 1))
    singles = (suspects[place : place + 1] for place in tried)
    found = [(x, finding) for x in singles if (finding := _influence(x, rows, sample, dispersion))]
    if not found:
        return None
    (row, finding), *others = sorted(found, key=lambda pair: pair[1].is_remark)
    if others:
        also = Suspects(sample, np.concatenate([each.rows for each, _ in others]))
        message = (
            f"{finding.message} {capitalized(also)} {also.either('has', 'have')} a large pull too."
        )
        finding = replace(finding, message=message, rows=[*finding.rows, *also.labels])
    return row, finding


def _influence(row: Suspects, rows: Rows, sample: Sample, dispersion: float) -> Finding | None:
    refit = Refit.without(row, sample)
    advice = f"Check the data there, and {row.with_and_without()}."
    change = refit.change(dispersion**0.5)
    if refit.after is None or change is None:
        message = f"{row.without()}, some coefficient has no finite estimate."
        return Finding("influence", message, advice, rows=row.labels, is_remark=True)
    size, clause = change
    if size < _LEAST_MOVE:
        return None
    after = refit.after
    gain = (sample.fit.deviance - after.deviance) / max(rows.copies[row.rows[0]], 1)
    if np.isfinite(rows.theta):  # θ moves too, so the two deviances cannot be compared
        gain = float(sample.influence.studentized[row.rows[0]] ** 2) / rows.copies[row.rows[0]]
    p_value = rows.p_value(gain, 1, after.residual_squares, rows.df - 1)
    message = f"{capitalized(row)} pulls the fit a long way. Refitted without it, {clause}."
    is_contradicted = p_value < _DISAGREEMENT_RISK / sample.fit.nobs
    if is_contradicted:
        message += f" The other rows do not predict its response ({p_in_prose(p_value)})."
    return Finding("influence", message, advice, rows=row.labels, is_remark=not is_contradicted)
