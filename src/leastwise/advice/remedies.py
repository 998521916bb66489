"""Formulas worth trying. Each is fitted, and offered only if the problem shrinks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.advice.examination import Examination, examine, refitted
from leastwise.advice.findings import Offer
from leastwise.diagnostics.boxcox import WIDEST, powered, profile
from leastwise.display.numbers import in_prose
from leastwise.errors import LeastwiseError, listing
from leastwise.estimators.ols import LeastSquares
from leastwise.fitting.fitted import FittedData
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Expression, Name, call
from leastwise.sources.memory import ChunkSource

_SHRUNK = 0.6  # a problem must fall to this share of its size
_CURED = {
    "nonlinearity": "the curvature goes",
    "heteroscedasticity": "the spread is even",
    "non_normality": "the residuals look normal",
    "influence": "no row is influential",
}
_LEFT = {
    "nonlinearity": "some curvature",
    "heteroscedasticity": "some uneven spread",
    "non_normality": "some non-normality",
    "influence": "an influential row",
}


@dataclass(frozen=True)
class _Candidate:
    formula: Formula
    awkwardness: float  # tips the choice towards what is easier to interpret
    power: float = 1.0  # of the response
    origin: str = ""


@dataclass(frozen=True)
class _Trial:
    candidate: _Candidate
    result: Examination
    cost: float  # the lower, the better a remedy

    @property
    def sigma(self) -> float:
        return self.result.fitted.fit.sigma


class Remedies:
    def __init__(self, examination: Examination) -> None:
        self.before = examination
        self.fitted, self.formula = examination.fitted, examination.fitted.fit.design.formula

    def for_problem(self, kind: str) -> list[Offer]:
        """At most one added term and one transformation, the more successful first."""
        trials = [self._addition if kind == "nonlinearity" else None, self._transformation(kind)]
        return [
            Offer(str(trial.candidate.formula), self._outcome(trial, kind))
            for trial in sorted(filter(None, trials), key=lambda trial: trial.cost)
        ]

    def explain_outliers(self) -> bool:
        """Whether the remedy for a pattern leaves no outliers, so that they were only its echo."""
        trials = map(self._transformation, self.before.sizes().keys() - {"influence"})
        return any(not trial.result.has_outliers for trial in trials if trial)

    def _transformation(self, kind: str) -> _Trial | None:
        if kind not in self.before.sizes():
            return None
        helpful = (trial for trial in self._transformations if self._helps(trial, kind))
        return min(helpful, key=lambda trial: trial.cost, default=None)

    def _helps(self, trial: _Trial, kind: str) -> bool:
        before, after = self.before, trial.result
        # Squeezing one wild row nearer the others is no cure, so influence must go altogether.
        allowed = 1 if kind == "influence" else _SHRUNK * before.size(kind)
        if after.size(kind) >= allowed or after.burden() >= before.burden():
            return False
        if trial.candidate.power != 1:
            return True
        # With the same response, the fit itself shows whether a curve has only been hidden.
        gain = self.fitted.rss - after.fitted.rss
        is_hidden = kind == "nonlinearity" and gain < (1 - _SHRUNK) * before.curves[0].squares
        is_outdone = self._addition and self._addition.sigma < 0.85 * trial.sigma
        return not (is_hidden or is_outdone)

    @cached_property
    def _addition(self) -> _Trial | None:
        """The formula with the clearest curve's own terms, unless a worse curve then appears."""
        curves = self.before.curves
        if not (curves and curves[0].formula):
            return None
        trial = self._tried(_Candidate(curves[0].formula, 0))
        if trial and trial.result.curves and trial.result.curves[0].squares >= curves[0].squares:
            return None
        return trial

    @cached_property
    def _transformations(self) -> list[_Trial]:
        return list(filter(None, map(self._tried, self._candidates())))

    def _candidates(self) -> Iterator[_Candidate]:
        loggable = [v for v in self.formula.predictors if self._can_be_logged(v)]
        curved = [v for curve in self.before.curves for v in curve.variables if v in loggable]
        right_sides = []
        for chosen in dict.fromkeys([(), tuple(curved[:1]), tuple(loggable)]):
            formula = self.formula.with_variables({v: call("log", v) for v in chosen})
            right_sides.append(_Candidate(formula, 0.1 + 0.03 * len(chosen)))
        yield from right_sides[1:]
        response, least = self.formula.response, self.fitted.matrix.target.min()
        if not isinstance(response, Name) or self.formula.offsets or least < 0:
            return
        power, origin = 0.5, ""  # a root is the one familiar power that takes zeros
        if least > 0 and not self.formula.absorbed:
            source = ChunkSource(self.fitted.chunk)
            data = FittedData(LeastSquares.of(self.fitted.fit.design, source), source)
            power = profile(data).rounded
            origin = f"the Box-Cox power is about {power:.2g}"
        if least > 0:
            for each in right_sides:
                logged = replace(each.formula, response=call("log", response))
                is_box_cox = power == 0 and each is right_sides[0]
                yield _Candidate(logged, each.awkwardness, 0, origin if is_box_cox else "")
        if power not in (0, 1) and abs(power) < WIDEST:
            formula = replace(self.formula, response=powered(response, power))
            yield _Candidate(formula, 0.5 if 2 * power % 1 == 0 else 2.0, power, origin)

    def _can_be_logged(self, variable: Expression) -> bool:
        """A positive column of some range, which appears in the formula only as itself."""
        if not isinstance(variable, Name):
            return False
        values = self.fitted.chunk.columns.get(variable.name)
        others = (other for other in self.formula.predictors if other != variable)
        return (
            isinstance(values, np.ndarray)
            and 0 < 1.2 * values.min() <= values.max()
            and len(np.unique(values[:2000])) > 2
            and not any(variable.name in other.names() for other in others)
        )

    def _tried(self, candidate: _Candidate) -> _Trial | None:
        try:
            result = examine(refitted(self.fitted, candidate.formula))
        except LeastwiseError:  # this formula cannot be fitted, so it is no remedy
            return None
        # Between equally clean formulas, the residual standard error in the data's units decides.
        misfit = np.log(result.fitted.fit.sigma) - self._log_jacobian(candidate.power)
        return _Trial(candidate, result, result.burden() + candidate.awkwardness + misfit)

    def _log_jacobian(self, power: float) -> float:
        if power == 1:
            return 0.0
        response = self.fitted.matrix.target
        return float(np.log(abs(power) or 1) + (power - 1) * np.log(response[response > 0]).mean())

    def _outcome(self, trial: _Trial, kind: str) -> str:
        left = [_LEFT[problem] for problem in trial.result.sizes()]
        if trial.result.has_outliers:
            left.append("an outlier")
        parts = [
            trial.candidate.origin,
            "when fitted, " + (self._gain(trial, kind) or _CURED[kind]),
            f"it leaves {listing(left)}" if left else "",
        ]
        return "; ".join(filter(None, parts))

    def _gain(self, trial: _Trial, kind: str) -> str | None:
        before, after = self.before, trial.result
        if kind == "nonlinearity" and trial.candidate.power == 1:
            sigmas = in_prose(self.fitted.fit.sigma), in_prose(trial.sigma)
            return "the residual standard error goes from {} to {}".format(*sigmas)
        if kind == "nonlinearity" and after.curves:
            shares = before.curves[0].share, after.curves[0].share
            return "the curve's share falls from {:.0%} to {:.0%}".format(*shares)
        if kind == "heteroscedasticity" and before.spread and after.spread:
            ratios = before.spread.ratio, after.spread.ratio
            return "the ratio of spreads falls from {:.1f} to {:.1f}".format(*ratios)
        if kind == "non_normality" and before.shape and after.shape:
            skews = before.shape.skewness, after.shape.skewness
            return "the skewness goes from {:z.1f} to {:z.1f}".format(*skews)
        if kind == "influence":
            distances = in_prose(before.largest_cooks, 2), in_prose(after.largest_cooks, 2)
            return "the largest Cook's distance falls from {} to {}".format(*distances)
        return None
