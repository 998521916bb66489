"""An event study: one term's coefficients along a factor of times, measured from a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.data.sources.spelling import is_number, looks_like_date
from leastwise.design.coding import CodedTerm, Part
from leastwise.design.cohorts import cells_of
from leastwise.design.design import Design
from leastwise.design.functions import names_read
from leastwise.design.indicators import BETWEEN_REFERENCES
from leastwise.effects.settings import without_midnight
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.fit import Fit
from leastwise.support.arrays import Mask, Vector
from leastwise.support.errors import LeastwiseError, listing, suggestion


@dataclass(frozen=True)
class EventStudy:
    """The effect of one term at each time other than the baseline, less its effect there."""

    name: str  # the factor of times, or the one column that it is made from
    baseline: str  # the level from which the effects are measured
    origin: float  # the baseline's time
    onset: float  # the times before this are before the treatment
    times: Vector
    effects: Combinations  # one for each of the times
    # If the levels are numbers, they are the times and this is empty. Otherwise it holds the levels
    # in order, and each time is a position in it.
    levels: Sequence[str]

    @classmethod
    def among(cls, fit: Fit, shown: Sequence[str], baseline: Any) -> "EventStudy | None":
        """The event study that the coefficients named in `shown` make, or None if they make none.

        They must all belong to one term, in which a factor is the only variable of several columns.
        Unless a `baseline` level is given, the factor's levels must also be numbers or dates, with
        treatment contrasts. The first level is then the baseline. A `sunab` term needs only to be
        shown whole, since its cells are too many to list beside other coefficients.
        """
        terms = [term for term in fit.design.terms if not set(term.names()).isdisjoint(shown)]
        whole = [x for x in event_terms(fit.design) if set(x.names()) <= set(shown)]
        if len(whole) == 1 and whole[0].has_cohorts and baseline is not None:
            raise LeastwiseError("For another baseline, give ref.p in sunab().")
        if len(whole) == 1 and baseline is None and (len(terms) == 1 or whole[0].has_cohorts):
            return cls.of_indicators(fit, whole[0])
        wide = [part for part in terms[0].parts if part.width > 1] if len(terms) == 1 else []
        shows_intercept = fit.design.column_names[0] in shown
        if len(wide) != 1 or not wide[0].variable.is_factor or shows_intercept:
            if baseline is not None:
                raise LeastwiseError(
                    "baseline needs keep to name one term with one factor of times."
                )
            return None
        term, part = terms[0], wide[0]
        levels = part.variable.levels
        is_timed = all(map(is_number, levels)) or all(map(looks_like_date, levels))
        is_from_first = part.variable.contrast == "treatment" and not part.all_levels
        if baseline is None and not (is_timed and is_from_first):
            if (
                is_timed
                and fit.aliased.size
                and np.isnan(_effects_by_level(fit, term, part, None).values).any()
            ):
                earliest = min(levels, key=float if is_number(levels[0]) else str)
                raise LeastwiseError(
                    f"The coefficients of {term.term} mean nothing alone, but their differences "
                    f"do. Say which time to measure from, as in baseline={earliest!r}."
                )
            return None
        first = levels[0] if baseline is None else label_of(baseline)
        # The user may write a date for a level that is stored as that date's midnight.
        first = {without_midnight(level): level for level in levels}.get(first, first)
        if first not in levels:
            raise LeastwiseError(
                f"{part.label} has no level '{first}'. {suggestion(first, levels)}"
            )
        return cls._of(fit, term, part, first, set(shown))

    @classmethod
    def of_indicators(cls, fit: Fit, term: CodedTerm) -> "EventStudy":
        """The study of one of the `event_terms`, measured from its references."""
        variable = term.parts[0].variable
        name = variable.prefix.removesuffix("::")
        references = variable.levels[0].split(BETWEEN_REFERENCES)
        baseline = listing(map(without_midnight, references))
        if term.has_cohorts:
            periods, _ = cells_of(variable.levels)
            times = np.unique(periods)
            effects = cell_average(fit, term, periods == times[:, None])
            origin = max(map(float, references))
            return cls(f"{name} since treatment", baseline, origin, 0.0, times, effects, [])

        every = [*references, *variable.levels[1:]]
        dates = [] if all(map(_is_period, every)) else sorted(every)
        places = np.array([dates.index(x) if dates else float(x) for x in every], float)
        origins, times = np.split(places, [len(references)])
        # A reference after every period is a code for the never treated, unless it is the only one.
        origin = float(origins.max(where=origins < times.max(), initial=origins.min()))
        multipliers = np.eye(term.width, fit.design.width + 1, term.start)
        levels = list(map(without_midnight, dates))
        return cls(name, baseline, origin, origin, times, fit.combine(multipliers), levels)

    @classmethod
    def _of(
        cls, fit: Fit, term: CodedTerm, part: Part, first: str, shown: set[str]
    ) -> "EventStudy":
        """The study of `term` along its factor `part`, measured from the level `first`."""
        levels = part.variable.levels
        are_numbers = all(map(is_number, levels))
        in_order = sorted(levels) if all(map(looks_like_date, levels)) else list(levels)
        times = np.array([float(x) if are_numbers else in_order.index(x) for x in levels], float)
        origin = levels.index(first)
        effects = _effects_by_level(fit, term, part, origin)
        is_hidden = ~np.isin(term.names(), list(shown))
        needs_hidden_coefficient = (part.coding()[:, is_hidden] != 0).any(axis=1)
        kept = ~needs_hidden_coefficient & (np.arange(len(levels)) != origin)
        columns = names_read(part.variable.expression)
        return cls(
            name=columns[0] if len(columns) == 1 else part.label,
            baseline=without_midnight(first),
            origin=times[origin],
            onset=times[origin],
            times=times[kept],
            effects=Combinations(effects.values[kept], effects.coordinates[kept]),
            levels=[] if are_numbers else list(map(without_midnight, in_order)),
        )


def event_terms(design: Design) -> list[CodedTerm]:
    """The terms that make an event study.

    One that is part of an interaction does not, since it holds only where the rest of that is 0.
    """
    terms = design.formula.terms
    candidates = filter(_is_along_time, design.terms)
    return [x for x in candidates if not any(map(x.term.is_marginal_to, terms))]


def _is_along_time(term: CodedTerm) -> bool:
    """Whether the term is a `sunab`, or an `i` with a reference and one column for each time."""
    first = term.parts[0]
    if not first.variable.has_reference or term.width != first.width:
        return False
    references, *others = first.variable.levels
    levels = [*references.split(BETWEEN_REFERENCES), *others]
    return term.has_cohorts or all(map(_is_period, levels)) or all(map(looks_like_date, levels))


def _is_period(level: str) -> bool:
    """Whether a level is a number. The never treated often have an infinite relative period."""
    return is_number(level) or level in ("Inf", "-Inf")


def cell_average(fit: Fit, term: CodedTerm, chosen: Mask) -> Combinations:
    """The averages of some coefficients of a `sunab` term, weighted by their shares of the rows.

    Each row of `chosen` marks the columns of one average, which is NaN if they have no weight.
    """
    weights = np.where(chosen, fit.observations.column_weights(term), 0.0)
    totals = weights.sum(axis=1)
    multipliers = np.zeros((len(chosen), fit.design.width + 1))
    multipliers[:, term.columns] = weights / np.where(totals > 0, totals, 1)[:, None]
    return fit.combine(multipliers).plus(np.where(totals > 0, 0, np.nan))


def _effects_by_level(fit: Fit, term: CodedTerm, part: Part, origin: int | None) -> Combinations:
    """The term's effect at each level of `part`, less its effect at the level `origin`, if any."""
    coding = part.coding()
    multipliers = np.zeros((len(coding), fit.design.width + 1))
    multipliers[:, term.columns] = coding if origin is None else coding - coding[origin]
    return fit.combine(multipliers)
