"""Statements on the slopes of a predictor in an interaction or a curve, or under a link.

No single coefficient says how the response changes with such a predictor, so the report gives its
average slope, and its slopes at a few places where the data has rows.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from leastwise.design.design import Design
from leastwise.effects.overlap import MOST, evenly_spaced, has_rows_like
from leastwise.effects.predictors import Predictor, predictors_of
from leastwise.effects.slopes import slopes_table
from leastwise.fitting.fit import Fit
from leastwise.formula.syntax import Expression, Name
from leastwise.report.statements import Statement, estimates_in
from leastwise.report.steps import Step
from leastwise.report.words import CoefficientSentences
from leastwise.support.display.prose import capitalized
from leastwise.support.errors import LeastwiseError, listing

# These limits keep the page short.
_MOST_PREDICTORS = 8
_MOST_LEVELS = 6  # a factor with more levels is neither described nor used to break down a slope
# Under a link, only the slopes are in the response's own units, so more of them are worth the room.
_MOST_PREDICTORS_UNDER_LINK = 24
_MOST_LEVELS_UNDER_LINK = 12
_NARROW = 0.25  # one value stands for an overlap that is less than this share of the range


def slope_statements(sentences: CoefficientSentences) -> dict[str, list[Statement]]:
    """The statements, by predictor, for the first few that no single coefficient describes."""
    fit = sentences.fit
    predictors = [x.with_two_values_as_levels() for x in predictors_of(sentences.sample)]
    tied = fit.design.recipe.columns_of(sentences.ties.computed)
    # The columns of a matrix, such as several lags, are worded together by their coefficients.
    matrices = filter(fit.design.is_matrix, fit.design.formula.predictors)
    omitted = {*tied, *fit.design.recipe.columns_of(matrices)}
    # A number that enters only as a factor, as in cut(x, 3), is left to its coefficients.
    free = [
        x for x in predictors if x.name not in omitted and (x.levels or _numeric_uses(fit, x.name))
    ]
    if fit.link.is_identity:
        tangled = (x for x in free if _needs_slopes(fit.design, x.name))
        chosen = [x for x in tangled if len(x.levels) <= _MOST_LEVELS][:_MOST_PREDICTORS]
    else:
        chosen = [x for x in free if len(x.levels) <= _MOST_LEVELS_UNDER_LINK]
        chosen = chosen[:_MOST_PREDICTORS_UNDER_LINK]
    found = {}
    for x in chosen:
        try:
            found[x.name] = _Slopes(sentences, x, predictors).statements()
        except LeastwiseError:  # a fit that moves only in steps has no slope, so the plots must do
            continue
    return {name: statements for name, statements in found.items() if statements}


def gives_rates(fit: Fit, name: str) -> bool:
    """Whether the slope of a predictor may change along it, and so holds only for small steps."""
    uses = _numeric_uses(fit, name)
    return any(not (fit.link.is_identity and isinstance(v, Name)) for v in uses)


def _numeric_uses(fit: Fit, name: str) -> list[Expression]:
    """The numeric variables of the model that read the data's column `name`."""
    design = fit.design
    users = (v for v in design.formula.predictors if name in design.recipe.columns_of([v]))
    return [v for v in users if not design.variables[v].is_factor]


def _columns_of_terms_with(design: Design, name: str) -> list[list[str]]:
    """For each term that reads the data's column `name`, all the columns that it reads."""
    every = (design.recipe.columns_of(term.variables) for term in design.formula.terms)
    return [columns for columns in every if name in columns]


def _needs_slopes(design: Design, name: str) -> bool:
    """Whether a predictor has a basis of several columns, several terms, or an interaction."""
    terms = _columns_of_terms_with(design, name)
    is_wide = any(
        len(v.suffixes) > 1 and v.expression.names() == [name] for v in design.variables.values()
    )
    return (
        is_wide
        or len(terms) > 1
        or (len(terms[0]) > 1 and any(len(t) > 1 for t in design.formula.terms))
    )


class _Slopes:
    """The slopes of one predictor, `x`. Its `partners` are those that it interacts with."""

    def __init__(
        self, sentences: CoefficientSentences, x: Predictor, predictors: list[Predictor]
    ) -> None:
        self.sentences = sentences
        self.x = x
        design = self.design = sentences.design
        terms = _columns_of_terms_with(design, x.name)
        self.partners = [p for p in predictors if p is not x and any(p.name in t for t in terms)]
        own = (t for t in design.terms if design.recipe.columns_of(t.term.variables) == [x.name])
        self.is_curved = not x.levels and sum(term.width for term in own) > 1
        # Only an endogenous term that moves with x makes its slope an effect.
        self.verb = sentences.verb(
            [t for t in design.formula.terms if design.recipe.columns_of(t.variables) == [x.name]]
        )
        self.has_gaps = False  # whether some figure was left out, for want of rows like it

    def statements(self) -> list[Statement]:
        """The average slope, and then the slopes along x if it is curved, and along a partner."""
        partner = next((p for p in self.partners if len(p.levels) <= _MOST_LEVELS), None)
        found = list(self._table(None, None))
        if self.is_curved:
            found += self._table(None, self.x)
        if partner:
            found += self._table(partner, None) if partner.levels else self._table(None, partner)
        leads = list(dict.fromkeys(statement.lead for statement in found))
        found.sort(key=lambda statement: leads.index(statement.lead))
        if self.has_gaps and self.x.levels:
            others = listing(p.name for p in self.partners)
            text = f"Levels of {self.x.name} are compared only where they overlap in {others}."
            if not found:
                text = f"Levels of {self.x.name} overlap too little in {others} to be compared."
            found.append(Statement(text))
        return found

    def _table(self, by: Predictor | None, along: Predictor | None) -> Iterator[Statement]:
        """Yield the slopes in each level of `by`, or at some values of `along`, or else overall."""
        sentences = self.sentences
        places = self._places(along) if along else {}
        values = sorted({value for each in places.values() for value in each})
        if along and not values:
            self.has_gaps = True
            return
        at = None
        if along:
            at = {along.name: list(map(along.describe, values)) if along.clock else values}
        table = slopes_table(
            sentences.sample.data, sentences.covariance, self.x.name, by and by.name, at, 0.95
        )
        for row, estimate in enumerate(estimates_in(table)):
            if math.isnan(estimate.value):
                continue
            step = self._step(table["contrast"][row])
            where, settings, group = "on average over the rows", {}, None
            if along:
                value = values[row % len(values)]  # the settings vary faster than the contrasts
                if value not in places.get(step.between[2] if step.between else "", values):
                    continue
                where, settings = (
                    f"where {along.name} is {along.describe(value)}",
                    {along.name: value},
                )
            elif by:
                level = table.rows[row].rpartition(f" | {by.name} = ")[2]
                where = f"where {by.name} is {level}"
                group = (by, by.levels.index(level)) if level in by.levels else None
            if not self._has_rows(step, settings, group):
                self.has_gaps = True
                continue
            change, amount = sentences.words.change_in_mean(estimate.times(step.size))
            subject = step.subject
            if step.between and len(self.x.levels) > 2 and not self.partners:  # they make one list
                name, baseline, level = step.between
                subject = f"compared with {name} = {baseline}, another level"
                where = f"for {name} = {level}, {where}"
            statement = Statement(capitalized(f"{subject} {self.verb} {change}"), amount, where)
            if sentences.fit.infinite_columns and not estimate.has_interval:
                caveat = "One of those levels has only one outcome."
                statement = replace(statement, caveat=caveat)
            yield statement

    def _places(self, along: Predictor) -> dict[str, list[float]]:
        """Low, middle and high values of `along`, under each level of x or else under "".

        A level's values come from the range that it shares with the first level.
        """
        x = self.x
        if not x.levels:
            return {"": along.low_to_high()}
        places: dict[str, list[float]] = {}
        for code, level in enumerate(x.levels[1:], 1):
            pair = [along.values[x.values == each] for each in (0, code)]
            places[level] = []
            if all(map(len, pair)):
                both = np.concatenate(pair)
                low, high = max(map(np.nanmin, pair)), min(map(np.nanmax, pair))
                shared = both[(both >= low) & (both <= high)]
                if len(shared):
                    values = replace(along, values=shared).low_to_high()
                    is_narrow = high - low < _NARROW * np.ptp(both)
                    places[level] = [values[len(values) // 2]] if is_narrow else values
        return places

    def _step(self, contrast: str) -> Step:
        """The step behind a row of a table of slopes, whose contrast is "dY/dX" or "b - a"."""
        x = self.x
        if contrast == "dY/dX":
            if x.levels and gives_rates(self.sentences.fit, x.name):  # it is no exact difference
                return Step(1.0, f"each additional unit of {x.name}")
            values = np.array(x.levels, float) if x.levels else x.values
            return self.sentences.step_in(Name(x.name), values)
        # The levels are matched first, because a level may hold a dash, as an age of 18 - 25 does.
        for baseline in x.levels:
            if (level := contrast.removesuffix(f" - {baseline}")) in x.levels:
                return Step.of_levels(x.name, baseline, level)
        level, _, baseline = contrast.partition(" - ")
        return Step.of_levels(x.name, baseline, level)

    def _has_rows(
        self, step: Step, settings: Mapping[str, float], group: tuple[Predictor, int] | None
    ) -> bool:
        """Whether the data has rows like most of those over which a slope is averaged.

        Those are the rows of the `group`, moved to the `settings` and to each level of the step.
        """
        x = self.x
        ends = [x.levels.index(e) for e in (step.between or ())[1:] if e in x.levels]
        if not self.partners or not (ends or settings):
            return True
        # The slope of a straight line is the same at every x, so then x itself does not matter.
        columns = [*self.partners, x] if ends or self.is_curved else self.partners
        rows = np.flatnonzero(group[0].values == group[1]) if group else np.arange(len(x.values))
        rows = evenly_spaced(rows)
        if not len(rows):  # a sample may miss a rare level
            return False
        found = np.ones(len(rows), bool)
        for moved in [{**settings, x.name: end} for end in ends] or [dict(settings)]:
            points = [
                np.full(len(rows), moved[p.name]) if p.name in moved else p.values[rows]
                for p in columns
            ]
            are_levels = [bool(p.levels) for p in columns]
            found &= has_rows_like([p.values for p in columns], are_levels, np.array(points, float))
        return bool(found.mean() >= MOST)
