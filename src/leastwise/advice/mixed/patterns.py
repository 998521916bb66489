"""Curves, uneven spread, skew and outliers among the rows of a mixed model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice import pattern_findings
from leastwise.advice.candidates import MEANINGS, Candidate, new_right_sides
from leastwise.advice.curvature import Curve
from leastwise.advice.examination import Examination
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.mixed.rows import Rows
from leastwise.advice.patterns import Shape, Spread, shape_of, spread_of
from leastwise.advice.suspects import Suspects
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Mask, Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import t_p_value

_OUTLIER_RISK = 0.015  # the level of the Bonferroni test
_MOST_RESCALED = 2  # no more logs or reciprocals of predictors than this are fitted
_PENALTY_SCALE = 200  # A candidate's penalty is per row, and is counted as it would be for 100.
_CURED = 0.6  # a remedy must bring the size of a pattern down to this share


def curves_in(rows: Rows, proviso: str) -> tuple[list[Finding], Rows]:
    """Any finding about missing powers and interactions, and the fit that allows for them."""
    curves = rows.curves
    if not curves:
        return [], rows
    cured, gain = _cure(rows, curves)
    offers = [Offer(str(cured.formula), gain)] if cured else []
    finding = pattern_findings.nonlinearity(Examination(rows, 0.0, False, curves), offers)
    if proviso:
        message = capitalized(proviso + finding.message[0].lower() + finding.message[1:])
        finding = replace(finding, message=message)
    if not offers:
        finding = replace(finding, advice="No formula that was tried cured it. Look at plot().")
    return [finding], cured or rows


def _cure(rows: Rows, curves: list[Curve]) -> tuple[Rows | None, str]:
    """The best other formula by maximum likelihood, if it lessens the curve, and what it gains."""
    # A factor in place of a random slope's number would need a variance for each of its levels.
    proposed = new_right_sides(rows, curves)
    added = [x for x in proposed if x.adds_terms and x.formula.random == rows.formula.random]
    if curves[0].formula and not added:
        added = [Candidate(curves[0].formula, adds_terms=True)]
    rescaled = [x for x in proposed if not x.adds_terms][:_MOST_RESCALED]
    estimator = rows.fit.estimator.by_maximum_likelihood
    before, trials = rows.with_formula(rows.formula, estimator), []
    for candidate in [*rescaled, *added]:
        after = rows.with_formula(candidate.formula, estimator)
        if before and after and after.fit.figures["aic"] < before.fit.figures["aic"]:
            cost = after.fit.figures["bic"] + _PENALTY_SCALE * candidate.penalty
            trials.append((cost, before.fit.figures["aic"] - after.fit.figures["aic"], after))
    for _, fall, after in sorted(trials, key=lambda trial: trial[0]):
        left = after.curves
        same = [curve.squares for curve in left if curve.variables == curves[0].variables]
        if sum(same) < _CURED * curves[0].squares:
            outcome = "the pattern shrinks" if left else "the pattern goes"
            gain = f"{outcome}, and the AIC by maximum likelihood falls by {in_prose(fall)}"
            return rows.with_formula(after.formula), gain
    return None, ""


@dataclass(frozen=True)
class Errors:
    """The spread and the shape of the conditional residuals, apart from any outliers."""

    spread: Spread | None
    shape: Shape
    has_outliers: bool

    @classmethod
    def of(cls, rows: Rows) -> "Errors":
        own = rows.conditional
        is_outlying = _bonferroni(own.studentized, own.df, rows.size) < _OUTLIER_RISK
        # A fitted value holds part of its own row's error, so each is predicted without its row.
        predicted = FittedChunk(rows.fit, rows.matrix)
        misses = np.nan_to_num(own.residuals / own.visible) / np.sqrt(rows.weights)
        predicted.values = rows.values + rows.residuals - misses
        rest = replace(own, leverage=np.where(is_outlying, 1, own.leverage))
        return cls(spread_of(predicted, rest), shape_of(rest), bool(is_outlying.any()))

    @property
    def is_uneven(self) -> bool:
        return bool(self.spread and self.spread.is_problem)

    @property
    def size(self) -> float:
        """The size of the problem, or 0. Uneven spread makes heavy tails, and so comes first."""
        if self.spread and self.is_uneven:
            return self.spread.size
        return self.shape.size if self.shape.is_problem else 0


def about_errors(errors: Errors, rows: Rows, sample: Sample, proviso: str) -> Iterator[Finding]:
    """Yield a finding about uneven spread, or else about the shape of the errors."""
    if not errors.size:
        return
    offers = _logged(errors, rows)
    if errors.spread and errors.is_uneven:
        yield pattern_findings.heteroscedasticity(errors.spread, proviso, sample.data, offers, None)
    else:
        yield pattern_findings.non_normality(errors.shape, proviso, sample.fit.nobs, offers)


def _logged(errors: Errors, rows: Rows) -> list[Offer]:
    """An offer of the log of a positive response, if it cures most of the spread or the skew."""
    formula = rows.formula
    if not isinstance(formula.response, Name) or formula.offsets or rows.matrix.target.min() <= 0:
        return []
    after = rows.with_formula(Candidate(formula).with_power(0).formula)
    if after is None or (left := Errors.of(after)).size > _CURED * errors.size:
        return []
    gain = "the spread is even" if errors.is_uneven else "the residuals look normal"
    if left.is_uneven:
        gain = "the spread is nearer to even"
    elif left.size and not errors.is_uneven:
        gain = "the residuals are nearer to normal"
    remaining = ["some curvature"] if after.curves else []
    if left.size and errors.is_uneven and not left.is_uneven:
        remaining.append("errors that are not normal")
    return [Offer(str(after.formula), gain, " and ".join(remaining), meaning=MEANINGS[0])]


def _bonferroni(studentized: Vector, df: int, count: int) -> Vector:
    return np.minimum(count * t_p_value(np.nan_to_num(studentized), df - 1), 1)


@dataclass(frozen=True)
class Outliers:
    """The studentized conditional residuals of some rows, with their Bonferroni p-values."""

    fitted: FittedChunk
    studentized: Vector
    p_values: Vector

    @classmethod
    def of(cls, rows: Rows, sample: Sample) -> "Outliers":
        """Where `rows` are only some of the groups, the extreme rows of all the data are judged.

        Their leverage then leaves out the effects' part, which makes the test cautious.
        """
        own, count = rows.conditional, sample.fit.nobs
        if rows.size == count:
            return cls(rows, own.studentized, _bonferroni(own.studentized, own.df, count))
        studentized = sample.influence.standardized
        return cls(sample, studentized, _bonferroni(studentized, own.df, count))

    def among(self, chosen: Mask) -> Suspects:
        return Suspects.ranked(self.fitted, chosen, np.abs(self.studentized))

    def findings(self, proviso: str) -> Iterator[Finding]:
        if not (suspects := self.among(self.p_values < _OUTLIER_RISK)):
            return
        worst = suspects.rows[0]
        fitted = self.fitted.values[worst]
        message = capitalized(
            f"{proviso}{suspects} {suspects.either('is', 'are')} further from the fit than chance "
            f"explains: {suspects.either('its', f'for {suspects[:1]} the')} response is "
            f"{in_prose(fitted + self.fitted.residuals[worst], 4)} where the model gives "
            f"{in_prose(fitted, 4)} for its group (studentized residual "
            f"{self.studentized[worst]:.1f}, Bonferroni {p_in_prose(self.p_values[worst])})."
        )
        advice = f"Check the data for an error. If there is none, {suspects.with_and_without()}."
        yield Finding("outlier", message, advice, rows=suspects.labels)
