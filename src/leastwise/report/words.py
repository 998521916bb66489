"""Each coefficient as a sentence, with an interval in the units of that sentence."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.functions import subject_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.sample import Sample
from leastwise.formula.formula import Term
from leastwise.formula.lags import Lagged
from leastwise.formula.syntax import Expression
from leastwise.inference.coefficients import tidy
from leastwise.inference.summary_notes import inseparable
from leastwise.plots.outcomes import counts_events, event_name
from leastwise.report.compared_rows import why_levels_are_apart, why_no_rows
from leastwise.report.contrast_words import contrast_statement, step_between
from leastwise.report.pieces import Piece, pieces_of_columns
from leastwise.report.response_words import ResponseWords, pure_log_base
from leastwise.report.statements import Amount, Estimate, Statement, estimates_in
from leastwise.report.steps import Step, step_in
from leastwise.report.ties import Ties
from leastwise.report.zero_settings import at_zero, is_curve, number_at_zero, why_zero_is_unreadable
from leastwise.support.arrays import Vector
from leastwise.support.caching import cached_property
from leastwise.support.display.prose import capitalized
from leastwise.support.errors import listing


@dataclass(frozen=True)
class Coefficient:
    """One coefficient of a fit, and what the report can say of it."""

    name: str
    term: CodedTerm | None  # None for the intercept
    pieces: Sequence[Piece]
    statement: Statement
    is_estimated: bool  # False if it is aliased, arbitrary or infinite


class CoefficientSentences:
    """Writes a statement for each coefficient. In the methods, `b` is the coefficient."""

    def __init__(self, sample: Sample, covariance: Covariance) -> None:
        self.sample = sample
        self.covariance = covariance
        self.fit = sample.fit
        self.design = self.fit.design
        self.formula = self.design.formula
        self.ties = Ties(sample)
        self.words = ResponseWords(self.fit, event_name(sample) if counts_events(sample) else "")

    @cached_property
    def values(self) -> Vector:
        """The coefficients, with 0 for any that is only rounding noise and NaN for any aliased."""
        values = self.fit.estimated.values
        is_noise = np.abs(values) < self.fit.coefficient_noise
        limits = self.fit.coefficients
        finite = self.fit.by_coefficient(np.where(is_noise, 0.0, values))
        return np.where(np.isinf(limits), limits, finite)

    def coefficients(self) -> Iterator[Coefficient]:
        """Yield each coefficient with its statement, in order."""
        partners = inseparable(self.fit)
        estimates = list(estimates_in(tidy(self.covariance, 0.95)))
        for row, (term, pieces) in enumerate(pieces_of_columns(self.design)):
            column = row + self.design.in_model.start
            b = replace(estimates[row], value=float(self.values[row]))
            if column in self.fit.infinite_columns:
                fault = _infinite_sentence(b.value)
            elif math.isnan(b.value):
                fault = "It cannot be estimated, because other columns determine it."
            elif column in partners:
                fault = f"It cannot be separated from {partners[column]}, and means nothing alone."
            elif term and not b.value and not self.fit.has(Has.TESTS):
                fault = "The fit leaves it out, which does not show that it is unrelated."
            else:
                fault = ""
            if fault:
                statement = Statement(fault)
            else:
                statement = self._statement(term, pieces, b) if term else self._intercept(b)
            yield Coefficient(self.design.names[row], term, pieces, statement, not fault)

    def verb(self, terms: Sequence[Term]) -> str:
        """The words between a step in the `terms` and the change in the response.

        Instruments estimate an effect, which is not the association that the rows show.
        """
        is_effect = any(term in self.formula.endogenous for term in terms)
        return "leads, if the instruments are valid, to" if is_effect else "goes with"

    def step_in(self, variable: Expression, values: Vector) -> Step:
        """The step for a numeric variable with these values, which all its statements share."""
        unit = self.design.time_units.get(variable)
        return step_in(variable, values, unit, self.ties.freedom(variable))

    def sum_of_lags(self, term: CodedTerm, last: Statement) -> Statement | None:
        """The statement for the sum of a term's coefficients, if it is several lags of a number."""
        is_alone = len(term.term) == 1 and not self._partners(term)
        if not (is_alone and Piece(term.parts[0], 0).delay and last.amount):
            return None
        multipliers = np.zeros((1, self.design.width + 1))
        multipliers[0, term.columns] = 1
        total = self.fit.combine(multipliers)
        b = Estimate(float(total.values[0]))
        if self.fit.has(Has.TESTS):
            limits = self.covariance.estimates(total).limits(0.95)
            b = Estimate(b.value, *(float(x[0]) for x in limits.values()))
        if not math.isfinite(b.value):
            return None
        _, amount = self.words.change(b.times(self._step(Piece(term.parts[0], 0)).size))
        return Statement(last.lead, amount, "when it holds in all those periods")

    def _intercept(self, b: Estimate) -> Statement:
        """The statement for the intercept, which is the fit where every other column is 0."""
        conditions = [at_zero(self.fit, v) for v in self.formula.predictors]
        return self._height(
            b, conditions, why_zero_is_unreadable(self.sample, self.formula.predictors)
        )

    def _height(self, b: Estimate, conditions: list[str], unseen: str | None) -> Statement:
        """The statement for a coefficient that is the fit under some `conditions`.

        `unseen` is the reason, if there is one, why the fit cannot be read there.
        """
        offsets = [o.children[0] for o in self.formula.offsets]
        # Under a log link, an exposure of 1 gives a rate, which holds for every row.
        are_exposures = self.fit.link.name == "log" and all(
            pure_log_base(x) == math.e for x in offsets
        )
        offset = self.sample.matrix.offset
        if offset is not None and not are_exposures and not offset.min() <= 0 <= offset.max():
            unseen = unseen or "it holds where the offset is 0, which is outside the data"
        if not self.words.is_possible(b.value):
            unseen = unseen or "alone it gives a mean that cannot occur"
        if unseen:
            return Statement(f"It only sets the height of the fit, since {unseen}.")
        rate = ""
        if not are_exposures:
            conditions = [*conditions, *map(number_at_zero, offsets)]
        elif offsets:
            rate = f"for each unit of {' × '.join(str(x.children[0]) for x in offsets)}"
        lead, amount = self.words.fitted_mean(b)
        tail = f"when {listing(conditions, most=len(conditions))}" if conditions else ""
        return Statement(lead, amount, f"{rate} {tail}".strip())

    def _statement(self, term: CodedTerm, pieces: Sequence[Piece], b: Estimate) -> Statement:
        """The statement for one column of a term.

        The column's pieces are of three sorts: numeric variables, contrasts of factors, and
        indicators of the level within which the coefficient holds. Their counts decide the wording.
        """
        numbers = [piece for piece in pieces if not piece.part.variable.is_factor]
        indicators = [piece for piece in pieces if piece.part.all_levels]
        contrasts = [piece for piece in pieces if piece not in numbers and piece not in indicators]
        conditions = [f"{subject_of(p.variable)} is {p.level}" for p in indicators]
        conditions += [at_zero(self.fit, v) for v in self._partners(term)]
        if curved := [piece for piece in numbers if self._is_part_of_curve(piece)]:
            names = listing(curved[0].variable.names())
            return Statement(f"It has no reading apart from the other terms in {names}.")
        if tied := [p.variable for p in numbers if p.variable in self.ties.computed]:
            base = self.ties.computed[tied[0]]
            return Statement(
                f"It is part of a curve in {base}, and has no reading alone. For the slopes, "
                f"write the curve in the formula, as in {base} + I({base}^2)."
            )
        if not numbers and not contrasts:
            return self._cell(term, indicators, conditions, b)
        if unseen := why_no_rows(self.sample, pieces, self._partners(term)):
            return Statement(f"It has no reading apart from its interaction, since {unseen}.")
        verb = self.verb([term.term])
        if len(contrasts) == 1 and not numbers:
            statement = contrast_statement(self.words, contrasts[0], b, verb)
        elif len(numbers) == 1 and not contrasts:
            step = self._step(numbers[0])
            change, amount = self.words.change(b.times(step.size))
            statement = Statement(f"{step.subject} {verb} {change}", amount, numbers[0].delay)
        elif len(numbers) + len(contrasts) == 2 and all(p.is_against_baseline for p in contrasts):
            statement = self._interaction([*numbers, *contrasts], b)
        else:
            names = listing(subject_of(p.variable) for p in pieces)
            return Statement(f"It is part of how {names} act together, and has no simple reading.")
        where = f"where {listing(conditions)}" if conditions else ""
        return replace(
            statement,
            lead=capitalized(statement.lead),
            tail=", ".join(filter(None, [statement.tail, where])),
            caveat=why_levels_are_apart(self.sample, pieces[0]) if len(pieces) == 1 else "",
        )

    def _cell(
        self, term: CodedTerm, indicators: Sequence[Piece], conditions: list[str], b: Estimate
    ) -> Statement:
        """The statement for a column that indicates one level, or one combination of levels.

        Its coefficient is that cell's mean only in the first factor term of a model with no
        intercept. Otherwise it is a shift from the cell that has no coefficient.
        """
        first_of_factors = next(other for other in self.design.terms if other.factors)
        if self.formula.intercept or term is not first_of_factors:
            lead = f"Compared with the combination that has no coefficient, {self.words.linear} is"
            return Statement(lead, Amount.of_difference(b), f"where {listing(conditions)}")
        cell = {piece.variable: float(piece.index) for piece in indicators}
        others = [*self._partners(term), *self._unrelated(term)]
        rest = [at_zero(self.fit, v) for v in self._unrelated(term)]
        return self._height(b, conditions + rest, why_zero_is_unreadable(self.sample, others, cell))

    def _interaction(self, pieces: Sequence[Piece], b: Estimate) -> Statement:
        """A statement on how one variable's slope or difference changes with a second variable."""
        # The periods of an event study come second, so that their statements make one list.
        pieces = sorted(pieces, key=lambda piece: piece.part.variable.has_reference)
        first, second = sorted(map(self._step, pieces), key=lambda step: bool(step.between))
        b = b.times(first.size * second.size)
        if ratio := self.words.ratio.lower():
            lead, amount = f"the {ratio} for {first.name} is", Amount.of_ratio(b)
        else:
            lead = f"the change in {self.words.linear} for {first.name} is"
            amount = Amount.of_difference(b)
        tail = f"for {second.name}"
        if second.between:
            name, baseline, level = second.between
            tail = f"when {name} is {level} {'as' if ratio else 'than'} when it is {baseline}"
        lags = [f"with {p.variable} acting {p.delay}" for p in pieces if p.delay]
        return Statement(lead, amount, ", ".join([tail, *lags]))

    def _partners(self, term: CodedTerm) -> list[Expression]:
        """The variables that this term interacts with. Its coefficient holds where they are 0."""
        relatives = (other for other in self.formula.terms if term.term.is_marginal_to(other))
        variables = dict.fromkeys(v for other in relatives for v in other.variables)
        return [v for v in variables if v not in term.term.variables]

    def _unrelated(self, term: CodedTerm) -> list[Expression]:
        """The variables that are neither in this term nor among its partners in interactions."""
        related = {*term.term.variables, *self._partners(term)}
        return [v for v in self.formula.predictors if v not in related]

    def _is_part_of_curve(self, piece: Piece) -> bool:
        """Whether the variable cannot move while the model's other variables stay fixed."""
        own = set(self.design.recipe.columns_of([piece.variable]))
        others = (v for v in self.formula.predictors if v != piece.variable)
        is_shared = any(own.intersection(v.names()) for v in others)
        return is_curve(self.design, piece.variable) or is_shared

    def _step(self, piece: Piece) -> Step:
        """The step in a numeric variable, or that of a treatment contrast."""
        if piece.is_against_baseline:
            return step_between(piece)
        variable, values = piece.variable, self.sample.matrix.variables[piece.variable.text]
        if piece.delay and isinstance(variable, Lagged):  # all the lags take the same step
            return step_in(variable.call.children[0], values)
        step = self.step_in(variable, values[piece.index])
        if piece.part.width == 1:
            return step
        column = piece.part.variable.suffixes[piece.index] or piece.index + 1
        return Step(step.size, f"{step.name} in its column {column}")


def _infinite_sentence(limit: float) -> str:
    """The sentence for a coefficient that separation sends to `limit`, which is NaN if unknown."""
    cause = "No finite estimate exists, because some rows can be predicted without fail."
    if math.isnan(limit):
        return f"{cause} The data do not even show its sign."
    return f"{cause} The {'lower' if limit < 0 else 'higher'} it is, the better they are fitted."
