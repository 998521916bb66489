"""Formulas worth trying. Each is fitted, and offered only if the problem shrinks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from leastwise.advice.candidates import Candidate, candidates
from leastwise.advice.examination import Examination, examine, refitted
from leastwise.advice.findings import Offer
from leastwise.advice.masking import outlying_group, robust_fit_to
from leastwise.display.numbers import in_prose
from leastwise.errors import LeastwiseError, listing

_SHRUNK = 0.6  # a problem must fall to this share of its size
_MOST_EXAMINED = 5
# On the footing of `Candidate.cost`: each problem left, and how far a second offer may trail.
_FOR_PROBLEM, _CLOSE = 0.02, 0.05


@dataclass(frozen=True)
class _Trial:
    candidate: Candidate
    result: Examination
    cost: float  # the lower, the better a remedy


class Remedies:
    def __init__(self, examination: Examination) -> None:
        self.before, self.fitted = examination, examination.fitted

    def for_problem(self, kind: str) -> list[Offer]:
        """The best. For a curve, also the best on another scale of the response, if it is close."""
        chosen = (helpful := self._helpful(kind))[:1]
        if chosen and kind == "nonlinearity":
            best = chosen[0]
            rivals = (x for x in helpful if x.candidate.power != best.candidate.power)
            chosen += [x for x in rivals if x.cost < best.cost + _CLOSE][:1]
        return [self._offer(trial, kind) for trial in chosen]

    def explain_outliers(self) -> bool:
        """Whether the remedy for a pattern leaves no outliers, so that they were only its echo."""
        helpful = map(self._helpful, self.before.sizes().keys() - {"influence"})
        return any(not trials[0].result.has_outliers for trials in helpful if trials)

    @cached_property
    def cure(self) -> Offer | None:
        """The best change of scale, if it leaves nothing wrong, not even outliers in hiding."""
        trial = next((x for x in self._trials if not x.candidate.adds_terms), None)
        if not trial or trial.result.sizes() or trial.result.has_outliers:
            return None
        if outlying_group(robust_fit_to(trial.result.fitted), trial.result.fitted):
            return None
        return self._offer(trial, "outlier")

    def _helpful(self, kind: str) -> list[_Trial]:
        before = self.before
        if kind not in before.sizes():
            return []

        def helps(trial: _Trial) -> bool:
            after = trial.result
            if kind == "nonlinearity" and trial.candidate.power == 1:
                # With the same response, the fit itself shows whether a curve was only hidden.
                return self.fitted.rss - after.fitted.rss > _SHRUNK * before.curves[0].squares
            # Squeezing one wild row nearer the others is no cure, so influence must go altogether.
            allowed = 1 if kind == "influence" else _SHRUNK * before.size(kind)
            return after.size(kind) < allowed and after.burden() < before.burden()

        return list(filter(helps, self._trials))

    @cached_property
    def _trials(self) -> list[_Trial]:
        """Those that fit better than the model does, the best first."""
        trials = []
        for cost, candidate in sorted(self._gains(), key=lambda x: x[0])[:_MOST_EXAMINED]:
            result = examine(refitted(self.fitted, candidate.formula))
            trials.append(_Trial(candidate, result, cost + _FOR_PROBLEM * len(result.sizes())))
        return sorted(trials, key=lambda trial: trial.cost)

    def _gains(self) -> Iterator[tuple[float, Candidate]]:
        for candidate in candidates(self.fitted, self.before.curves):
            try:
                after = refitted(self.fitted, candidate.formula)
            except LeastwiseError:  # this formula cannot be fitted, so it is no remedy
                continue
            cost = candidate.cost(self.fitted, after)
            if cost < 0 and candidate.is_sensible(self.fitted, after):
                yield cost, candidate

    def _offer(self, trial: _Trial, kind: str) -> Offer:
        before, after, formula = self.before, trial.result, str(trial.candidate.formula)
        if kind == "nonlinearity" and trial.candidate.power == 1 and not before.has_outliers:
            offer = Offer.lowering_sigma(formula, self.fitted.fit.sigma, after.fitted.fit.sigma)
        else:
            offer = Offer(formula, _gain(before, after, kind))
        names = {
            "nonlinearity": f"some {after.misfit}",
            "heteroscedasticity": "some uneven spread",
            "non_normality": "some non-normality",
            "influence": "an influential row",
        }
        left = [names[problem] for problem in after.sizes()] + ["an outlier"] * after.has_outliers
        return replace(offer, left=listing(left))


def _gain(before: Examination, after: Examination, kind: str) -> str:
    if kind == "nonlinearity":
        if not after.curves:
            return f"the {before.misfit} goes"
        shares = before.curves[0].share, after.curves[0].share
        return "the share falls from {:.0%} to {:.0%}".format(*shares)
    if kind == "heteroscedasticity" and before.spread and after.spread:
        ratios = before.spread.ratio, after.spread.ratio
        return "the ratio of spreads falls from {:.1f} to {:.1f}".format(*ratios)
    if kind == "non_normality" and before.shape and after.shape:
        skews = before.shape.skewness, after.shape.skewness
        return "the skewness goes from {:z.1f} to {:z.1f}".format(*skews)
    if kind == "influence":
        distances = in_prose(before.largest_cooks, 2), in_prose(after.largest_cooks, 2)
        return "the largest Cook's distance falls from {} to {}".format(*distances)
    return "no row stands out" if kind == "outlier" else "the problem goes"
