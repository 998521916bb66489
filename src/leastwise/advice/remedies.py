"""Formulas worth trying. Each is fitted, and offered only if it cures much of a problem."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice.candidates import MEANINGS, Candidate, candidates
from leastwise.advice.examination import Examination, examine, refitted
from leastwise.advice.findings import Offer
from leastwise.advice.masking import OutlierGroup, outlying_group, robust_fit_to
from leastwise.advice.row_findings import influential_pair
from leastwise.advice.suspects import movement
from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER
from leastwise.support.arrays import Indices, Mask
from leastwise.support.caching import cached_property
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError, listing

_SHRUNK = 0.6  # a remedy must bring a problem below this share of its size, or end it
_ENDED = 0.9  # a problem has ended if it is below this share of the least size that matters
_TOLERABLE_COOKS_DISTANCE = 1.0  # for a row that was far worse before
_EXPLAINED = 0.6  # a remedy for a curve must gain this share of the curve's sum of squares
_MOST_EXAMINED = 5  # examining a fit is slow, so only this many of the best candidates are examined
# These two are in the units of `Candidate.cost`, the log of the residual standard error.
_BURDEN_PENALTY = 0.015  # for each unit of `Examination.burden` that a candidate leaves
_RIVAL_MARGIN = 0.05  # how much more than the best offer a second one may cost


@dataclass(frozen=True)
class _Trial:
    """A candidate formula that has been fitted and examined."""

    candidate: Candidate
    result: Examination
    cost: float  # the lower, the better a remedy

    def rivals(self, best: "_Trial") -> bool:
        """Whether this trial is worth offering beside the best one.

        It must put the response on another scale. That is either the response's own scale, or a
        transformation that adds no terms and is nearly as good.
        """
        if self.candidate.power == best.candidate.power:
            return False
        if self.candidate.power == 1:  # to rival a log, it must at least leave no curve
            return best.candidate.power != 0 or not self.result.curves
        return self.cost < best.cost + _RIVAL_MARGIN and not self.candidate.adds_terms

    @cached_property
    def outlying(self) -> set[int]:
        """The rows of any group of outliers that the MM fit still finds under this formula."""
        group = outlying_group(robust_fit_to(self.result.fitted), self.result.fitted)
        return set(group.suspects.rows) if group else set()

    def disperses(self, group: OutlierGroup) -> bool:
        """Whether fewer than half of a group's rows are still outlying under this formula."""
        return len(self.outlying.intersection(group.suspects.rows)) < len(group.suspects) / 2

    def error_ratio(self, before: Examination) -> float:
        """The mean absolute error in the data's units, divided by that of the model."""
        return self.candidate.error_ratio(before.fitted, self.result.fitted)

    def makes_ordinary(self, rows: Indices) -> Mask:
        """A mask of those `rows` that are neither outlying nor influential under this formula."""
        influence = self.result.fitted.influence
        is_near = np.abs(influence.studentized[rows]) < POSSIBLE_OUTLIER
        return is_near & (influence.cooks_distance[rows] < _TOLERABLE_COOKS_DISTANCE)


class Remedies:
    """The formulas that reduce the problems of an examination, which are fitted on first use."""

    def __init__(self, examination: Examination) -> None:
        self.before = examination
        self.fitted = examination.fitted

    @cached_property
    def problems(self) -> list[str]:
        """The kinds of problem that share the one formula which is chosen for the whole check.

        A curve is always among them, since it must be judged afresh under that formula.
        """
        if not (choice := self._choice):
            return []
        kinds = self.before.sizes()
        return [kind for kind in kinds if kind == "nonlinearity" or self._helps(choice, kind)]

    def for_problem(self, kind: str) -> list[Offer]:
        """The chosen formula, if it is for this problem. A curve may also get a rival scale."""
        if not self._choice or kind not in self.problems:
            return []
        chosen = [self._choice]
        if kind == "nonlinearity":
            helpful = (trial for trial in self._trials if self._helps(trial, kind))
            chosen += [trial for trial in helpful if trial.rivals(self._choice)][:1]
        return [self._offer(trial, self._gains(trial)) for trial in chosen]

    def explain_outliers(self) -> bool:
        """Whether the remedy for a pattern leaves no outliers, so that the pattern caused them."""
        return bool(
            self.before.pattern_kinds and self._choice and not self._choice.result.has_outliers
        )

    def explain_rows(self, rows: Indices) -> Mask:
        """A mask of those `rows` that the remedy for a pattern makes ordinary."""
        if self.before.pattern_kinds and self._choice:
            return self._choice.makes_ordinary(rows)
        return np.zeros(len(rows), dtype=bool)

    def rescaling_for(self, rows: Indices) -> Offer | None:
        """The best change of scale, if it leaves no pattern and makes all the `rows` ordinary."""
        trial = self._best(may_add_terms=False)
        if not trial or trial.result.pattern_kinds or not trial.makes_ordinary(rows).all():
            return None
        if trial.outlying.intersection(rows):
            return None
        largest = np.abs(trial.result.fitted.influence.studentized[rows]).max()
        return self._offer(trial, [f"that falls to {largest:.1f}"])

    @cached_property
    def cure(self) -> Offer | None:
        """The best change of scale, if it leaves no problem and no outlier, masked or not."""
        trial = self._best(may_add_terms=False)
        if not trial or trial.result.sizes() or trial.result.has_outliers or trial.outlying:
            return None
        return self._offer(trial, ["no row stands out"])

    def explain_group(self, group: OutlierGroup, may_add_terms: bool) -> bool:
        """Whether the best formula makes most of the group's rows ordinary, and fits well enough.

        Deleting the group lowers the log of the residual standard error. The formula's cost, which
        is in the same units, must show half of that gain or else a gain of 1.
        """
        trial = self._best(may_add_terms)
        gain = math.log(group.sigma_ratio)
        if not trial or trial.cost > max(gain / 2, -1):
            return False
        return trial.disperses(group)

    def rescaling_disperses(self, group: OutlierGroup) -> bool:
        """Whether most of the group's rows no longer stand apart on the best other scale."""
        trial = self._best(may_add_terms=False)
        return bool(trial and trial.disperses(group))

    def rescaling_for_pair(self) -> list[Offer]:
        """An offer of the `cure`, if no pair of rows is influential under it."""
        trial = self._best(may_add_terms=False)
        if self.cure and trial and not influential_pair(trial.result.fitted):
            return [self.cure]
        return []

    def _best(self, may_add_terms: bool) -> _Trial | None:
        return next((x for x in self._trials if may_add_terms or not x.candidate.adds_terms), None)

    @cached_property
    def _choice(self) -> _Trial | None:
        """The best remedy for any pattern, or for influence if there is no pattern to help."""
        for kinds in (self.before.pattern_kinds, self.before.sizes().keys() & {"influence"}):
            for trial in self._trials if kinds else []:
                if any(self._helps(trial, kind) for kind in kinds):
                    return trial
        return None

    def _helps(self, trial: _Trial, kind: str) -> bool:
        """Whether a trial cures much of one of the problems that were found."""
        before, after = self.before, trial.result
        if kind == "nonlinearity" and trial.candidate.power == 1:
            # With the same response, the fit itself shows whether a curve was only hidden.
            gain = self.fitted.deviance - after.fitted.deviance
            return gain > _EXPLAINED * before.curves[0].squares
        is_newly_bent = after.curves and not before.curves
        if is_newly_bent and trial.error_ratio(before) > 1:
            return False
        if kind == "nonlinearity" and trial.error_ratio(before) < _SHRUNK:
            return True  # a curve may still be a large share of residuals that are now small
        if kind == "influence":  # squeezing one wild row a little nearer the others is no cure
            allowed = min(_TOLERABLE_COOKS_DISTANCE, before.largest_cooks / 5)
            return after.size(kind) < 1 or after.largest_cooks < allowed
        return after.size(kind) < max(_SHRUNK * before.size(kind), _ENDED)

    @cached_property
    def _trials(self) -> list[_Trial]:
        """The most promising candidates, sorted by their cost plus that of the problems left."""
        trials = []
        by_cost = sorted(self._promising_candidates(), key=lambda pair: pair[0])
        for cost, candidate in by_cost[:_MOST_EXAMINED]:
            result = examine(refitted(self.fitted, candidate.formula))
            trials.append(_Trial(candidate, result, cost + _BURDEN_PENALTY * result.burden()))
        return sorted(trials, key=lambda trial: trial.cost)

    def _promising_candidates(self) -> Iterator[tuple[float, Candidate]]:
        """Yield the cost and the candidate for each sensible formula that improves the fit."""
        for candidate in candidates(self.fitted, self.before.curves):
            try:
                after = refitted(self.fitted, candidate.formula)
            except LeastwiseError:  # this formula cannot be fitted, so it is no remedy
                continue
            cost = candidate.cost(self.fitted, after)
            # The terms of a curve have passed a test already.
            is_gain = cost < 0 or (candidate.adds_terms and candidate.power == 1)
            if is_gain and candidate.is_sensible(self.fitted, after):
                yield cost, candidate

    def _gains(self, trial: _Trial) -> list[str]:
        """A clause for each problem that a trial helps."""
        kinds = [kind for kind in self.before.sizes() if self._helps(trial, kind)]
        # A row's influence goes with the pattern that caused it, and needs no figures of its own.
        kinds = [kind for kind in kinds if kind != "influence"] or kinds
        return [_describe_gain(self.before, trial, kind) for kind in kinds]

    def _offer(self, trial: _Trial, gains: list[str]) -> Offer:
        """The offer of a trial's formula, with what it leaves and what it does to the meaning."""
        after = trial.result
        names = {
            "nonlinearity": f"some {after.misfit}",
            "heteroscedasticity": "some uneven spread",
            "non_normality": "some non-normality",
            "influence": "an influential row",
        }
        left = [names[problem] for problem in after.sizes()]
        if after.has_outliers:
            left.append("an outlier")
        formula, power = str(trial.candidate.formula), trial.candidate.power
        return Offer(formula, listing(gains), listing(left), meaning=MEANINGS[power])


def _describe_gain(before: Examination, trial: _Trial, kind: str) -> str:
    """A clause that says how a trial changes one kind of problem."""
    after = trial.result
    if kind == "nonlinearity":
        is_shrunk = after.size(kind) < _SHRUNK * before.size(kind)
        if trial.candidate.power == 1 and not (before.has_outliers and is_shrunk):
            scales = before.fitted.fit.scale, after.fitted.fit.scale
            return f"the residual standard error {movement(*scales)}"
        if not after.curves:
            return f"the {before.misfit} goes"
        if not is_shrunk:
            return f"the mean absolute error falls by {1 - trial.error_ratio(before):.0%}"
        return f"the share falls to {after.curves[0].share:.0%}"
    if kind == "heteroscedasticity":
        return f"the ratio of spreads falls to {after.spread.ratio if after.spread else 1:.1f}"
    if kind == "non_normality" and before.shape and after.shape:
        if before.shape.is_skewed:
            return f"the skewness goes to {after.shape.skewness:z.1f}"
        return f"the excess kurtosis goes to {after.shape.kurtosis:z.1f}"
    if kind == "influence":
        return f"the largest Cook's distance falls to {in_prose(after.largest_cooks, 2)}"
    return "the problem goes"
