"""Formulas worth trying. Each is fitted, and offered only if the problem shrinks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.advice.examination import Examination, examine, refitted
from leastwise.advice.findings import Offer
from leastwise.data.memory import ChunkSource
from leastwise.diagnostics.boxcox import WIDEST, powered, profile
from leastwise.diagnostics.fitted_rows import FittedRows
from leastwise.display.numbers import in_prose
from leastwise.errors import LeastwiseError, listing
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Expression, Name, call

_SHRUNK = 0.6  # a problem must fall to this share of its size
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
        return self.result.rows.estimate.sigma


class Remedies:
    def __init__(self, examination: Examination) -> None:
        self.before = examination
        self.rows, self.formula = examination.rows, examination.rows.estimate.design.formula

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
        size = self.before.sizes().get(kind, 0)
        # Squeezing one wild row nearer the others is no cure, so influence must go altogether.
        allowed = 1 if kind == "influence" else _SHRUNK * size
        helpful = [
            trial
            for trial in (self._transformations if size else [])
            if trial.result.sizes().get(kind, 0) < allowed
            and trial.result.burden() < self.before.burden()
            and not (
                self._addition
                and trial.candidate.power == 1
                and self._addition.sigma < 0.85 * trial.sigma
            )
        ]
        return min(helpful, key=lambda trial: trial.cost, default=None)

    @cached_property
    def _addition(self) -> _Trial | None:
        curve = next(iter(self.before.curves), None)
        trial = self._tried(_Candidate(curve.formula, 0)) if curve and curve.formula else None
        if (
            curve
            and trial
            and all(left.squares < curve.squares for left in trial.result.curves[:1])
        ):
            return trial
        return None

    @cached_property
    def _transformations(self) -> list[_Trial]:
        return list(filter(None, map(self._tried, self._candidates())))

    def _candidates(self) -> Iterator[_Candidate]:
        loggable = [v for v in self.formula.predictors if self._can_be_logged(v)]
        curved = [v for curve in self.before.curves for v in curve.variables if v in loggable]
        right_sides = [
            _Candidate(
                self.formula.with_variables({v: call("log", v) for v in chosen}),
                0.1 + 0.03 * len(chosen),
            )
            for chosen in dict.fromkeys([(), tuple(curved[:1]), tuple(loggable)])
        ]
        yield from right_sides[1:]
        response, least = self.formula.response, self.rows.rows.target.min()
        if not isinstance(response, Name) or self.formula.offsets or least < 0:
            return
        power, origin = 0.5, ""  # a root is the one familiar power that takes zeros
        if least > 0:
            power = profile(
                FittedRows(self.rows.estimate, ChunkSource(self.rows.rows.chunk))
            ).rounded
            origin = f"the Box-Cox power is about {power:.2g}"
            for each in right_sides:
                logged = replace(each.formula, response=call("log", response))
                yield _Candidate(
                    logged, each.awkwardness, 0, origin * (power == 0 and each is right_sides[0])
                )
        if power not in (0, 1) and abs(power) < WIDEST:
            formula = replace(self.formula, response=powered(response, power))
            yield _Candidate(formula, 0.5 if 2 * power % 1 == 0 else 2.0, power, origin)

    def _can_be_logged(self, variable: Expression) -> bool:
        values = (
            self.rows.rows.chunk.columns.get(variable.name) if isinstance(variable, Name) else None
        )
        if (
            not isinstance(values, np.ndarray)
            or values.min() <= 0
            or values.max() < 1.2 * values.min()
        ):
            return False
        is_alone = not any(
            other != variable and variable.names()[0] in other.names()
            for other in self.formula.predictors
        )
        return is_alone and len(np.unique(values[:2000])) > 2

    def _tried(self, candidate: _Candidate) -> _Trial | None:
        try:
            result = examine(refitted(self.rows, candidate.formula))
        except LeastwiseError:  # this formula cannot be fitted, so it is no remedy
            return None
        # The residual standard error, in the response's own units, parts formulas that are equally
        # clean.
        response, power = self.rows.rows.target, candidate.power
        jacobian = (
            0
            if power == 1
            else np.log(abs(power) or 1) + (power - 1) * np.log(response[response > 0]).mean()
        )
        misfit = np.log(result.rows.estimate.sigma) - jacobian
        return _Trial(candidate, result, result.burden() + candidate.awkwardness + misfit)

    def _outcome(self, trial: _Trial, kind: str) -> str:
        before, after = self.before, trial.result
        parts = [trial.candidate.origin]
        if kind == "nonlinearity" and trial.candidate.power == 1:
            parts.append(
                f"the residual standard error goes from {in_prose(self.rows.estimate.sigma)} to "
                f"{in_prose(trial.sigma)}"
            )
        elif kind == "nonlinearity" and after.curves:
            parts.append(
                f"the curve's share falls from {before.curves[0].share:.0%} to "
                f"{after.curves[0].share:.0%}"
            )
        elif kind == "heteroscedasticity" and before.spread and after.spread:
            parts.append(
                f"the ratio of spreads falls from {before.spread.ratio:.1f} to "
                f"{after.spread.ratio:.1f}"
            )
        elif kind == "non_normality" and before.shape and after.shape:
            parts.append(
                f"the skewness goes from {before.shape.skewness:z.1f} to "
                f"{after.shape.skewness:z.1f}"
            )
        elif kind == "influence":
            parts.append(
                f"the largest Cook's distance falls from {in_prose(before.largest_cooks, 2)} to "
                f"{in_prose(after.largest_cooks, 2)}"
            )
        left = [_LEFT[problem] for problem in after.sizes()]
        parts.append(
            f"it leaves {listing(left)}" if left else "no pattern is left in the residuals"
        )
        return "when fitted, " + "; ".join(filter(None, parts))
