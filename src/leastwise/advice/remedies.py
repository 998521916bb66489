"""Formulas worth trying. Each is fitted, and offered only if the problem shrinks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from leastwise.advice.candidates import Candidate, candidates
from leastwise.advice.examination import Examination, examine, refitted
from leastwise.advice.findings import Offer
from leastwise.advice.masking import OutlierGroup, outlying_group, robust_fit_to
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError, listing

_SHRUNK = 0.9  # a remedy must bring a problem below this share of its size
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


class Remedies:
    """The formulas that reduce the problems of an examination, which are fitted on first use."""

    def __init__(self, examination: Examination) -> None:
        self.before = examination
        self.fitted = examination.fitted

    def for_problem(self, kind: str) -> list[Offer]:
        """The offers for one kind of problem.

        One formula is chosen for the whole check, and is offered for each problem that it helps.
        For a curve, a rival on another scale may be offered too.
        """
        helpful = self._helpful(kind)
        chosen = [trial for trial in helpful if trial is self._choice]
        if chosen and kind == "nonlinearity":
            chosen += [trial for trial in helpful if trial.rivals(chosen[0])][:1]
        return [self._offer(trial, kind) for trial in chosen]

    def explain_outliers(self) -> bool:
        """Whether the remedy for a pattern leaves no outliers, so that the pattern caused them."""
        return bool(
            self.before.pattern_kinds and self._choice and not self._choice.result.has_outliers
        )

    @cached_property
    def cure(self) -> Offer | None:
        """The best change of scale, if it leaves no problem and no outlier, masked or not."""
        trial = self._best(may_add_terms=False)
        if not trial or trial.result.sizes() or trial.result.has_outliers or trial.outlying:
            return None
        return self._offer(trial, "outlier")

    def explain_group(self, group: OutlierGroup, may_add_terms: bool) -> bool:
        """Whether the best formula makes most of the group's rows ordinary, and fits well enough.

        Deleting the group lowers the log of the residual standard error. The formula's cost, which
        is in the same units, must show half of that gain or else a gain of 1.
        """
        trial = self._best(may_add_terms)
        gain = math.log(group.sigma_ratio)
        if not trial or trial.cost > max(gain / 2, -1):
            return False
        return len(trial.outlying.intersection(group.suspects.rows)) < len(group.suspects) / 2

    def _best(self, may_add_terms: bool) -> _Trial | None:
        return next((x for x in self._trials if may_add_terms or not x.candidate.adds_terms), None)

    @cached_property
    def _choice(self) -> _Trial | None:
        """The best remedy for the first problem that has one."""
        return next((trial for kind in self.before.sizes() for trial in self._helpful(kind)), None)

    def _helpful(self, kind: str) -> list[_Trial]:
        """The trials that reduce one kind of problem, the best first."""
        before = self.before
        if kind not in before.sizes():
            return []

        def helps(trial: _Trial) -> bool:
            after = trial.result
            if kind == "nonlinearity" and trial.candidate.power == 1:
                # With the same response, the fit itself shows whether a curve was only hidden.
                return (
                    self.fitted.deviance - after.fitted.deviance
                    > _EXPLAINED * before.curves[0].squares
                )
            is_newly_bent = after.curves and not before.curves
            if is_newly_bent and trial.candidate.error_ratio(self.fitted, after.fitted) > 1:
                return False
            # Squeezing one wild row nearer the others is no cure, so influence must go altogether.
            allowed = 1 if kind == "influence" else _SHRUNK * before.size(kind)
            return after.size(kind) < allowed

        return list(filter(helps, self._trials))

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

    def _offer(self, trial: _Trial, kind: str) -> Offer:
        """The offer of a trial's formula, with what it does for this problem and what it leaves."""
        before, after = self.before, trial.result
        formula = str(trial.candidate.formula)
        is_same_scale = kind == "nonlinearity" and trial.candidate.power == 1
        if is_same_scale and (
            not before.has_outliers or after.size(kind) > before.size(kind) * _SHRUNK
        ):
            offer = Offer.lowering_sigma(formula, self.fitted.fit.scale, after.fitted.fit.scale)
        else:
            offer = Offer(formula, _describe_gain(before, after, kind))
        names = {
            "nonlinearity": f"some {after.misfit}",
            "heteroscedasticity": "some uneven spread",
            "non_normality": "some non-normality",
            "influence": "an influential row",
        }
        left = [names[problem] for problem in after.sizes()]
        if after.has_outliers:
            left.append("an outlier")
        return replace(offer, left=listing(left))


def _describe_gain(before: Examination, after: Examination, kind: str) -> str:
    """A clause that says how one kind of problem changes between two examinations."""
    if kind == "nonlinearity":
        if not after.curves:
            return f"the {before.misfit} goes"
        shares = before.curves[0].share, after.curves[0].share
        return "the share falls from {:.0%} to {:.0%}".format(*shares)
    if kind == "heteroscedasticity" and before.spread and after.spread:
        ratios = before.spread.ratio, after.spread.ratio
        return "the ratio of spreads falls from {:.1f} to {:.1f}".format(*ratios)
    if kind == "non_normality" and before.shape and after.shape:
        if (
            not before.shape.is_skewed
            or abs(after.shape.skewness) > abs(before.shape.skewness) - 0.1
        ):
            tails = before.shape.kurtosis, after.shape.kurtosis
            return "the excess kurtosis goes from {:z.1f} to {:z.1f}".format(*tails)
        skews = before.shape.skewness, after.shape.skewness
        return "the skewness goes from {:z.1f} to {:z.1f}".format(*skews)
    if kind == "influence":
        distances = in_prose(before.largest_cooks, 2), in_prose(after.largest_cooks, 2)
        return "the largest Cook's distance falls from {} to {}".format(*distances)
    return "no row stands out" if kind == "outlier" else "the problem goes"
