"""An event study: one term's coefficients along a factor of times, measured from a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.data.sources.spelling import is_number, looks_like_date
from leastwise.design.coding import CodedTerm, Part
from leastwise.design.functions import names_read
from leastwise.effects.settings import without_midnight
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.fit import Fit
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, suggestion


@dataclass(frozen=True)
class EventStudy:
    name: str  # of the factor
    baseline: str
    origin: float  # the baseline's time
    times: Vector
    effects: Combinations
    levels: Sequence[str]  # in order, if they are not numbers and the times count them

    @classmethod
    def among(cls, fit: Fit, shown: Sequence[str], baseline: Any) -> "EventStudy | None":
        """If those of the coefficients that this fit has are of one term, and go by time."""
        terms = [term for term in fit.design.terms if not set(term.names()).isdisjoint(shown)]
        wide = [part for part in terms[0].parts if part.width > 1] if len(terms) == 1 else []
        if len(wide) != 1 or not wide[0].variable.is_factor or fit.design.column_names[0] in shown:
            if baseline is not None:
                raise LeastwiseError(
                    "baseline needs keep to name one term with one factor of times."
                )
            return None
        (term,), (part,) = terms, wide
        levels = part.variable.levels
        is_timed = all(map(is_number, levels)) or all(map(looks_like_date, levels))
        is_from_first = part.variable.contrast == "treatment" and not part.all_levels
        if baseline is None and not (is_timed and is_from_first):
            if (
                is_timed
                and fit.aliased.size
                and np.isnan(_from(fit, term, part, None).values).any()
            ):
                raise LeastwiseError(
                    f"The coefficients of {term.term} mean nothing alone, but their differences "
                    f"do. Say which time to measure from, as in baseline={min(levels)!r}."
                )
            return None
        first = levels[0] if baseline is None else label_of(baseline)
        first = {without_midnight(level): level for level in levels}.get(first, first)
        if first not in levels:
            raise LeastwiseError(
                f"{part.label} has no level '{first}'. {suggestion(first, levels)}"
            )
        return cls._of(fit, term, part, first, set(shown))

    @classmethod
    def _of(
        cls, fit: Fit, term: CodedTerm, part: Part, first: str, shown: set[str]
    ) -> "EventStudy":
        levels = part.variable.levels
        are_numbers = all(map(is_number, levels))
        in_order = sorted(levels) if all(map(looks_like_date, levels)) else list(levels)
        times = np.array([float(x) if are_numbers else in_order.index(x) for x in levels], float)
        origin, effects = levels.index(first), _from(fit, term, part, levels.index(first))
        is_hidden = ~np.isin(term.names(), list(shown))
        kept = ~(part.coding()[:, is_hidden] != 0).any(axis=1) & (np.arange(len(levels)) != origin)
        columns = names_read(part.variable.expression)
        return cls(
            columns[0] if len(columns) == 1 else part.label,
            without_midnight(first),
            times[origin],
            times[kept],
            Combinations(effects.values[kept], effects.coordinates[kept]),
            [] if are_numbers else list(map(without_midnight, in_order)),
        )


def _from(fit: Fit, term: CodedTerm, part: Part, origin: int | None) -> Combinations:
    """The term at each level, less its value at the origin."""
    coding = part.coding()
    multipliers = np.zeros((len(coding), fit.design.width + 1))
    multipliers[:, term.columns] = coding if origin is None else coding - coding[origin]
    return fit.combine(multipliers)
