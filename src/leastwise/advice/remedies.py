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
class _Trial:
    formula: Formula
    result: Examination
    awkwardness: float  # breaks ties in favour of what is easier to interpret
    origin: str = ""


class Remedies:
    def __init__(self, examination: Examination) -> None:
        self.before = examination
        self.rows, self.formula = examination.rows, examination.rows.estimate.design.formula

    def for_problem(self, kind: str) -> list[Offer]:
        """At most one added term and one transformation, the more successful first."""
        size = self.before.sizes().get(kind, 0)
        helpful = [
            trial
            for trial in (self._transformations if size else [])
            if trial.result.sizes().get(kind, 0) < _SHRUNK * size
            and trial.result.burden() < self.before.burden()
        ]
        best = sorted(helpful, key=self._cost)[:1]
        if kind == "nonlinearity":
            best += self._addition()
        return [
            Offer(str(trial.formula), self._outcome(trial, kind))
            for trial in sorted(best, key=self._cost)
        ]

    @staticmethod
    def _cost(trial: _Trial) -> float:
        return trial.result.burden() + trial.awkwardness

    def _addition(self) -> list[_Trial]:
        curve = self.before.curves[0]
        trial = curve.formula and self._tried(curve.formula, awkwardness=0)
        if not trial or any(left.squares >= curve.squares for left in trial.result.curves[:1]):
            return []
        return [trial]

    @cached_property
    def _transformations(self) -> list[_Trial]:
        trials = (self._tried(*candidate) for candidate in self._candidates())
        return [trial for trial in trials if trial]

    def _candidates(self) -> Iterator[tuple[Formula, float, str]]:
        loggable = [v for v in self.formula.predictors if self._can_be_logged(v)]
        curved = [v for curve in self.before.curves for v in curve.variables if v in loggable]
        choices = dict.fromkeys([(), tuple(curved[:1]), tuple(loggable)])
        right_sides = [
            (
                self.formula.with_variables({v: call("log", v) for v in chosen}),
                0.1 + 0.02 * len(chosen),
            )
            for chosen in choices
        ]
        yield from ((formula, awkwardness, "") for formula, awkwardness in right_sides[1:])
        response = self.formula.response
        if (
            not isinstance(response, Name)
            or self.formula.offsets
            or self.rows.rows.target.min() < 0
        ):
            return
        power = 0.5
        if self.rows.rows.target.min() > 0:
            power = profile(
                FittedRows(self.rows.estimate, ChunkSource(self.rows.rows.chunk))
            ).rounded
            for number, (formula, awkwardness) in enumerate(right_sides):
                origin = "Box-Cox favours the log" if power == 0 and not number else ""
                yield replace(formula, response=call("log", response)), awkwardness, origin
        if power not in (0, 1) and abs(power) < WIDEST:
            origin = (
                f"the Box-Cox power is about {power:.2g}" if self.rows.rows.target.min() > 0 else ""
            )
            yield replace(self.formula, response=powered(response, power)), 0.5, origin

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

    def _tried(self, formula: Formula, awkwardness: float, origin: str = "") -> _Trial | None:
        try:
            return _Trial(formula, examine(refitted(self.rows, formula)), awkwardness, origin)
        except LeastwiseError:  # this formula cannot be fitted, so it is no remedy
            return None

    def _outcome(self, trial: _Trial, kind: str) -> str:
        before, after = self.before, trial.result
        parts = [trial.origin] if trial.origin else []
        if kind == "nonlinearity" and trial.formula.response == self.formula.response:
            sigmas = (in_prose(each.rows.estimate.sigma) for each in (before, after))
            parts.append("the residual standard error goes from {} to {}".format(*sigmas))
        elif kind == "heteroscedasticity" and before.spread and after.spread:
            parts.append(
                f"the ratio of spreads falls from {before.spread.ratio:.1f} to {after.spread.ratio:.1f}"
            )
        elif kind == "non_normality" and before.shape and after.shape:
            parts.append(
                f"the skewness goes from {before.shape.skewness:.1f} to {after.shape.skewness + 0.0:.1f}"
            )
        elif kind == "influence":
            distances = (in_prose(each.largest_cooks, 2) for each in (before, after))
            parts.append("the largest Cook's distance falls from {} to {}".format(*distances))
        left = [_LEFT[problem] for problem in after.sizes()]
        parts.append(
            f"it leaves {listing(left)}" if left else "no pattern is left in the residuals"
        )
        return "fitted: " + "; ".join(parts)
