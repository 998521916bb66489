"""Each coefficient as a sentence. The sentences describe associations, never causes."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.contrasts import OwnContrasts
from leastwise.design.functions import subject_of, traits
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Fit
from leastwise.formula.syntax import Expression, Name, is_call, quoted_name
from leastwise.inference.summary_notes import inseparable
from leastwise.report.pieces import Piece, pieces_of_columns
from leastwise.report.response_words import (
    ResponseWords,
    higher_or_lower,
    pure_log_base,
    ratio_in_prose,
)
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.errors import listing


class CoefficientSentences:
    """Writes a sentence for each coefficient of a fit.

    `extents` holds the range of each variable, which shows whether 0 is far outside the data.
    `event` names the event whose chance is fitted, if there is one. In the methods,
    `b` is a coefficient or a change in the linear predictor.
    """

    def __init__(self, fit: Fit, extents: Extents, event: str = "") -> None:
        self.fit = fit
        self.design = fit.design
        self.extents = extents
        self.formula = fit.design.formula
        self.words = ResponseWords(fit, event)

    @cached_property
    def coefficients(self) -> Vector:
        """The coefficients, with 0 for any that is only rounding noise and NaN for any aliased."""
        values = self.fit.estimated.values
        is_noise = np.abs(values) < self.fit.coefficient_noise
        limits = self.fit.coefficients
        finite = self.fit.by_coefficient(np.where(is_noise, 0.0, values))
        return np.where(np.isinf(limits), limits, finite)

    def sentences(self) -> Iterator[str]:
        """Yield a sentence for each coefficient, in order."""
        partners = inseparable(self.fit)
        columns = zip(pieces_of_columns(self.design), self.coefficients, strict=True)
        for column, ((term, pieces), b) in enumerate(columns, self.design.in_model.start):
            if column in self.fit.infinite_columns:
                yield _infinite_sentence(b)
            elif math.isnan(b):
                yield "Cannot be estimated: other columns determine this one."
            elif column in partners:
                yield f"It cannot be separated from {partners[column]}, and means nothing alone."
            elif term:
                yield self._sentence(term, pieces, b)
            else:
                yield self._intercept(b)

    def are_ratios(self) -> Iterator[bool]:
        """Yield, for each coefficient, whether its exponential compares two kinds of row."""
        partners = inseparable(self.fit)
        columns = enumerate(pieces_of_columns(self.design), self.design.in_model.start)
        for column, (term, pieces) in columns:
            yield bool(self.words.ratio) and column not in partners and self._is_step(term, pieces)

    def difference(self, name: str, contrast: str, b: float) -> str:
        """A clause for a slope in the data's column `name`, or a difference between its levels.

        `contrast` is "dY/dX" for a slope, and otherwise names the two levels.
        """
        change = self.words.change_in_mean(b)
        if contrast == "dY/dX":
            return f"each additional {self._unit(Name(name))} goes with {change}"
        return f"having {name} = {contrast} goes with {change}"

    def _is_step(self, term: CodedTerm | None, pieces: Sequence[Piece]) -> bool:
        """Whether a column is one unit of a number, or one level against the baseline."""
        steps = [piece for piece in pieces if not piece.part.all_levels]
        if not term or len(steps) != 1 or self._why_zero_is_unreadable(self._partners(term)):
            return False
        if steps[0].part.variable.is_factor:
            return steps[0].is_against_baseline
        return not self._is_part_of_curve(steps[0])

    def _intercept(self, b: float) -> str:
        """The sentence for the intercept, which is the fit where every other column is 0."""
        if unseen := self._why_zero_is_unreadable(self.formula.predictors):
            return f"It only sets the height of the fit, and has no reading on its own: {unseen}."
        if not self.words.is_possible(b):
            return "It only sets the height of the fit: alone, it gives a mean that cannot occur."
        conditions = [self._at_zero(v) for v in self.formula.predictors]
        conditions += [self._number_at_zero(o.children[0]) for o in self.formula.offsets]
        if not conditions:
            return f"{self.words.fitted_mean(b)}."
        if len(conditions) > 4:
            return (
                f"{self.words.fitted_mean(b)} when every other column of the model is 0, "
                "which may be far from the data."
            )
        return f"{self.words.fitted_mean(b)} when {listing(conditions)}."

    def _sentence(self, term: CodedTerm, pieces: Sequence[Piece], b: float) -> str:
        """The sentence for one column of a term.

        The column's pieces are of three sorts: numeric variables, contrasts of factors, and
        indicators of the level within which the coefficient holds. Their counts decide the wording.
        """
        numbers = [piece for piece in pieces if not piece.part.variable.is_factor]
        indicators = [piece for piece in pieces if piece.part.all_levels]
        contrasts = [piece for piece in pieces if piece not in numbers and piece not in indicators]
        conditions = [f"{subject_of(p.variable)} is {p.level}" for p in indicators]
        conditions += [self._at_zero(v) for v in self._partners(term)]
        where = f"Where {listing(conditions)}, " if conditions else ""
        if curved := [piece for piece in numbers if self._is_part_of_curve(piece)]:
            names = curved[0].variable.names()
            same_column_variables = (v for v in self.formula.predictors if v.names() == names)
            is_bent = any(self._is_curve(v) or "^" in v.text for v in same_column_variables)
            role = "Part of the curve" if is_bent else "One of several terms"
            return (
                f"{role} in {listing(names)}. "
                "It has no reading on its own: see its slopes, and the plot of the fit."
            )
        if unseen := self._why_zero_is_unreadable(self._partners(term)):
            return f"It has no reading apart from its interaction: {unseen}."
        if len(contrasts) == 1 and len(pieces) - len(indicators) == 1:
            text = f"{where}{self._contrast(contrasts[0], b)}"
        elif len(numbers) == 1 and not contrasts:
            step, size = self._step(numbers[0].variable)
            if (part := numbers[0].part).width > 1:
                index = numbers[0].index
                step += f" in its column {part.variable.suffixes[index] or index + 1}"
            text = f"{where}{step} goes with {self.words.change(b * size)}"
        elif len(numbers) + len(contrasts) == 2 and all(
            piece.is_against_baseline for piece in contrasts
        ):
            text = f"{where}{self._interaction(numbers, contrasts, b)}"
        elif not numbers and not contrasts:
            return self._cell(term, conditions, b)
        else:
            return (
                f"Part of how {listing(subject_of(p.variable) for p in pieces)} act together. "
                "It has no simple reading on its own."
            )
        if self._unrelated(term) or any(piece.part.width > 1 for piece in numbers):
            text += ", at the same values of the other predictors"
        return capitalized(f"{text}.")

    def _cell(self, term: CodedTerm, conditions: list[str], b: float) -> str:
        """The sentence for a column that indicates one level, or one combination of levels.

        Its coefficient is that cell's mean only in the first factor term of a model with no
        intercept. Otherwise it is a shift from the cell that has no coefficient.
        """
        first_of_factors = next(other for other in self.design.terms if other.factors)
        if self.formula.intercept or term is not first_of_factors:
            return (
                f"Where {listing(conditions)}, {self.words.linear} is shifted by {in_prose(b)} "
                "from the combination that has no coefficient."
            )
        if unseen := self._why_zero_is_unreadable(self._unrelated(term)):
            return f"It only sets the height of the fit where {listing(conditions)}: {unseen}."
        rest = list(map(self._at_zero, self._unrelated(term)))
        if self.fit.family:  # a count's mean depends on its exposure
            rest += [self._number_at_zero(o.children[0]) for o in self.formula.offsets]
        return f"{self.words.fitted_mean(b)} when {listing(conditions + rest, most=5)}."

    def _contrast(self, piece: Piece, b: float) -> str:
        """A clause for one contrast of a factor, in the wording that its coding calls for."""
        variable = piece.part.variable
        name = subject_of(piece.variable)
        if variable.contrast == "treatment" and variable.levels == ("FALSE", "TRUE"):
            return f"when {name} is true rather than false, there is {self.words.change(b)}"
        if variable.contrast == "treatment":
            return (
                f"having {name} = {piece.level} rather than {variable.levels[0]} goes with "
                f"{self.words.change(b)}"
            )
        if variable.contrast == "sum":
            return (
                f"compared with the average of all levels of {name}, "
                f"{piece.level} goes with {self.words.change(b)}"
            )
        if variable.contrast == "helmert":
            # The kth Helmert coefficient is 1 / (k + 1) of the difference that is described.
            earlier = listing(variable.levels[: piece.index + 1], most=4)
            average = "the average of " if piece.index else ""
            return (
                f"compared with {average}{earlier}, {name} = {variable.levels[piece.index + 1]} "
                f"goes with {self.words.change(b * (piece.index + 2))}"
            )
        if isinstance(variable.contrast, OwnContrasts):
            return self._own_contrast(piece, b)
        degree = piece.index + 1
        shape = {1: "linear", 2: "quadratic", 3: "cubic"}.get(degree, f"degree {degree}")
        return (
            f"the {shape} part of the trend in {self.words.linear} across the ordered levels of "
            f"{name} is {in_prose(b)}"
        )

    def _own_contrast(self, piece: Piece, b: float) -> str:
        """A clause for a contrast from the user's own matrix, as a weighted sum of level means.

        The weights are a row of the inverse of the coding matrix, and not the coding's own column.
        """
        levels = piece.part.variable.levels
        coding = np.column_stack([np.ones(len(levels)), piece.part.coding()])
        weights = np.linalg.inv(coding)[piece.index + 1]
        weighed = (
            f"{in_prose(weight)} for {level}"
            for weight, level in zip(weights, levels, strict=True)
            if abs(weight) > 1e-12 * np.abs(weights).max()
        )
        return (
            f"the means of {self.words.linear} by {subject_of(piece.variable)}, weighted "
            f"{listing(weighed)}, add up to {in_prose(b)}"
        )

    def _interaction(self, numbers: Sequence[Piece], contrasts: Sequence[Piece], b: float) -> str:
        """A clause on how one variable's slope or difference changes with a second variable."""
        first, second = [*numbers, *contrasts]
        ratio = self.words.ratio.lower()
        if ratio and numbers:
            subject = f"the {ratio} for each {self._unit(first.variable)}"
        elif ratio:
            subject = (
                f"the {ratio} for {subject_of(first.variable)} = {first.level} against "
                f"{first.part.variable.levels[0]}"
            )
        elif numbers:
            subject = f"the slope of {self.words.linear} on {first.variable}"
        else:
            subject = (
                f"the difference in {self.words.linear} between {subject_of(first.variable)} = "
                f"{first.level} and {first.part.variable.levels[0]}"
            )
        change = f"{ratio_in_prose(b)} times as large" if ratio else higher_or_lower(b)
        if contrasts:
            return (
                f"{subject} is {change} when {subject_of(second.variable)} is {second.level} "
                f"{'as' if ratio else 'than'} when it is {second.part.variable.levels[0]}"
            )
        return f"{subject} is {change} for each additional {self._unit(second.variable)}"

    def _partners(self, term: CodedTerm) -> list[Expression]:
        """The variables that this term interacts with. Its coefficient holds where they are 0."""
        relatives = (other for other in self.formula.terms if term.term.is_marginal_to(other))
        variables = dict.fromkeys(v for other in relatives for v in other.variables)
        return [v for v in variables if v not in term.term.variables]

    def _unrelated(self, term: CodedTerm) -> list[Expression]:
        """The variables that are neither in this term nor among its partners in interactions."""
        related = {*term.term.variables, *self._partners(term)}
        return [v for v in self.formula.predictors if v not in related]

    def _why_zero_is_unreadable(self, variables: Sequence[Expression]) -> str | None:
        """The reason why a coefficient that holds where these variables are 0 has no reading.

        The result is a clause, or None if that point has a plain meaning and is near the data.
        """
        for variable in variables:
            coded = self.design.variables[variable]
            if isinstance(coded.contrast, OwnContrasts) and not np.allclose(
                np.sum(coded.contrast.rows, axis=0), 0
            ):
                return f"it holds where the contrasts of {subject_of(variable)} are all 0"
            if self._is_curve(variable):
                columns = listing(self.design.recipe.columns_of([variable]))
                return f"it depends on how the curve in {columns} is written"
            if isinstance(variable, Name):  # a name may be a matrix, with a range for each column
                names = [quoted_name(x) for x in self.design.recipe.columns_of([variable])]
            else:
                names = [variable.text]
            if any(self.extents.is_far(name, 0.0, margin=0.25) for name in names):
                is_date = (
                    variable in self.design.time_units
                    and self.design.kinds.get(variable.names()[0]) != "span"
                )
                zero = f"{variable} is in 1970" if is_date else self._number_at_zero(variable)
                return f"it holds where {zero}, which is far outside the data"
        return None

    def _at_zero(self, expression: Expression) -> str:
        """A clause that says what it means for a variable's columns to be 0."""
        variable = self.design.variables[expression]
        if variable.is_factor:
            is_baseline = variable.contrast == "treatment"
            level = variable.levels[0] if is_baseline else "averaged over its levels"
            if not (is_baseline or self.fit.link.is_identity):
                level += f" on the {self.fit.link.name} scale"
            return f"{subject_of(expression)} is {level}"
        return self._number_at_zero(expression)

    @staticmethod
    def _number_at_zero(expression: Expression) -> str:
        if pure_log_base(expression):
            return f"{expression.children[0]} is 1"
        if _is_standardized(expression):
            return f"{expression.children[0]} is at its mean"
        return f"{expression} is 0"

    def _is_part_of_curve(self, piece: Piece) -> bool:
        """Whether the variable cannot move while the model's other variables stay fixed."""
        own = set(self.design.recipe.columns_of([piece.variable]))
        others = (v for v in self.formula.predictors if v != piece.variable)
        return self._is_curve(piece.variable) or any(own.intersection(v.names()) for v in others)

    def _is_curve(self, variable: Expression) -> bool:
        """Whether a variable is a basis for a curve, such as a polynomial or a spline."""
        is_wide = len(self.design.variables[variable].suffixes) > 1
        return traits(variable).is_curve or (is_wide and not self.design.is_matrix(variable))

    def _step(self, variable: Expression) -> tuple[str, float]:
        """The words for a natural step in a predictor, and its size in the model's column."""
        if base := pure_log_base(variable):
            return f"a 10% higher {variable.children[0]}", math.log(1.1, base)
        if _is_standardized(variable):
            return f"each additional standard deviation of {variable.children[0]}", 1.0
        return f"each additional {self._unit(variable)}", 1.0

    def _unit(self, variable: Expression) -> str:
        return f"{self.design.time_units.get(variable, 'unit').removesuffix('s')} of {variable}"


def _is_standardized(variable: Expression) -> bool:
    return is_call(variable, "scale") and len(variable.children) == 1


def _infinite_sentence(limit: float) -> str:
    """The sentence for a coefficient that separation sends to `limit`, which is NaN if unknown."""
    cause = "No finite estimate exists, because some rows can be predicted without fail."
    if math.isnan(limit):
        return f"{cause} The data do not even show its sign."
    return f"{cause} The {'lower' if limit < 0 else 'higher'} it is, the better they are fitted."
