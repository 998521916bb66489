"""fixest's `sunab()`: the dummies of Sun and Abraham (2021) for a staggered treatment.

A *cohort* is the units that were first treated in one period, and is named by that period. A
*cell* is one cohort at one *relative period*, the time since its treatment began. The result is a
factor with a level for each cell. Its first level holds all the rows that have no dummy: those of
the never treated, and those at a reference period.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.columns import Factor, number_label
from leastwise.data.sources.quantiles import ValuePass
from leastwise.data.sources.times import Times
from leastwise.design.factors import with_first_level
from leastwise.design.ids import Ids
from leastwise.design.indicators import BETWEEN_REFERENCES
from leastwise.design.operand import Operand
from leastwise.design.statistics import Statistic, learned
from leastwise.formula.syntax import Expression
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask, Vector
from leastwise.support.errors import LeastwiseError, listing

_BEFORE_COHORT = ":cohort::"  # a cell's name is its relative period, this, and its cohort
_DECIMALS = 9  # differences are rounded to these, so that 2003.3 − 2003.1 equals 2004.3 − 2004.1


def sunab(cohort: Operand, period: Operand, *, ref_p: Operand | None = None) -> Factor:
    """fixest's `sunab`, with a level for each cohort at each relative period not in `ref_p`."""
    references = (-1.0,) if ref_p is None else tuple(np.unique(ref_p.constant_numbers()).tolist())
    if not references:
        raise LeastwiseError("In sunab(), ref.p needs at least one relative period, such as -1.")
    pair_of_row, cohorts, periods = _distinct_pairs(cohort, period)
    first, last = learned(StudyPeriods(cohort.expression, period.expression, references), cohort)

    relative = np.round(periods - cohorts, _DECIMALS) + 0.0  # adding 0 turns −0 into 0
    # New data may reach the treatment of a late cohort, and such a row is then in an unseen cell.
    is_reached = (last < cohorts) & (cohorts <= periods)
    is_never_treated = _is_never_treated(cohorts, first, last) & ~is_reached
    has_dummy = ~is_never_treated & ~np.isin(relative, references)
    cells = list(zip(relative[has_dummy].tolist(), cohorts[has_dummy].tolist(), strict=True))
    baseline = BETWEEN_REFERENCES.join(map(number_label, references))
    levels = [baseline, *(_BEFORE_COHORT.join(map(number_label, cell)) for cell in cells)]
    code_of_pair = np.where(has_dummy, has_dummy.cumsum(), 0)
    values = Factor(np.append(code_of_pair, -1)[pair_of_row], levels, [(), *cells])
    return with_first_level(replace(period, value=values), baseline)


def cells_of(levels: Sequence[str]) -> tuple[Vector, Vector]:
    """Return the relative period and the cohort of each column, from the levels of a `sunab`."""
    periods, cohorts = np.array([x.split(_BEFORE_COHORT) for x in levels[1:]], float).T
    return periods, cohorts


def _distinct_pairs(cohort: Operand, period: Operand) -> tuple[Indices, Vector, Vector]:
    """Return the number of each row's pair of a cohort and a period, and the two values of each.

    The number is −1 where the period is missing. A missing cohort becomes infinity.
    """
    for x in (cohort, period):
        if isinstance(x.value, Times):
            raise x.must_be(
                "a count of periods for sunab(), and not a date. For years write "
                f"year({x.expression}), and for months 12 * year({x.expression}) + "
                f"month({x.expression})"
            )
    cohorts, periods = cohort.vector(), period.vector()
    if np.isinf(periods).any():
        raise period.must_be("finite for sunab()")
    is_dated = ~np.isnan(periods)
    cohorts, periods = cohorts[is_dated], periods[is_dated]
    is_never = np.isnan(cohorts) | (cohorts == np.inf)
    # A finite stand-in keeps whole numbers on the quick route of `Ids`, which needs no sort.
    stand_in = cohorts.max(where=~is_never, initial=0) + 1
    ways = [Ids.of_numbers(np.where(is_never, stand_in, cohorts)), Ids.of_numbers(periods)]
    pairs = Ids.crossed(ways)
    cohorts, periods = (way.labels[way.of_cells(pairs).codes].astype(float) for way in ways)
    pair_of_row = np.full(len(is_dated), -1)
    pair_of_row[is_dated] = pairs.codes
    return pair_of_row, np.where(cohorts == stand_in, np.inf, cohorts), periods


def _is_never_treated(cohorts: Vector, first: float, last: float) -> Mask:
    """Return which cohorts are untreated in all the periods from `first` to `last`.

    0 is a common code for never. It is read so only if it is further before the study than the
    study is long, as with calendar years, because it could otherwise be a period.
    """
    return np.asarray((cohorts > last) | ((cohorts == 0) & (first > max(last - first, 1))))


@dataclass(frozen=True)
class _Pairs:
    """The pairs of a cohort and a period that some rows have."""

    seen: frozenset[tuple[float, float]]

    def merge(self, other: "_Pairs") -> "_Pairs":
        return _Pairs(self.seen | other.seen)


@dataclass(frozen=True)
class StudyPeriods(Statistic):
    """The first and last period. Learning them also checks that each cohort has a baseline."""

    period: Expression
    references: tuple[float, ...]

    @property
    def key(self) -> str:
        return f"periods({self.variable}, {self.period}, {self.references})"

    @property
    def inputs(self) -> list[Expression]:
        return [self.variable, self.period]

    def summarise(self, operands: Sequence[Operand], in_memory: bool) -> _Pairs:
        _, cohorts, periods = _distinct_pairs(*operands)
        if len(cohorts) > 2 * limits.MODEL_COLUMNS:
            raise LeastwiseError(
                f"{self.variable} and {self.period} make at least {len(cohorts):,} cells, and a "
                f"model is limited to {limits.MODEL_COLUMNS:,} columns. Use longer periods."
            )
        return _Pairs(frozenset(zip(cohorts.tolist(), periods.tolist(), strict=True)))

    def finish(self, summary: _Pairs, second_pass: ValuePass) -> list[float]:
        if not summary.seen:
            raise LeastwiseError(f"{self.period} has no values in the rows chosen.")
        cohorts, periods = np.array(sorted(summary.seen)).T
        first, last = float(periods.min()), float(periods.max())
        is_treated = ~_is_never_treated(cohorts, first, last)
        self._require_calendar_periods(cohorts[is_treated], periods[is_treated])
        for cohort in np.unique(cohorts[is_treated]).tolist():
            self._require_baseline(cohort, periods[cohorts == cohort])
        if is_treated.all():
            latest = number_label(float(cohorts.max()))
            raise LeastwiseError(
                f"sunab() needs units that are never treated, but every {self.variable} is treated "
                f"by {self.period} = {latest}. To use the last cohort as the controls, give "
                f'subset="{self.period} < {latest}".'
            )
        return [first, last]

    def _require_calendar_periods(self, cohorts: Vector, periods: Vector) -> None:
        """Refuse periods that are not on the cohorts' clock, given the pairs of the treated."""
        # Relative periods line up better once each cohort's start is added back to them.
        is_relative = len(np.unique(cohorts + periods)) < len(np.unique(periods))
        if not len(cohorts) or (is_relative and periods.min() < 0):
            raise LeastwiseError(
                f"In sunab(), {self.variable} must be the {self.period} in which each unit was "
                "first treated, but its values are not among those periods. Give the calendar "
                "period, and not the time since treatment."
            )

    def _require_baseline(self, cohort: float, periods: Vector) -> None:
        """Refuse a treated cohort that has no row from which to measure its effects."""
        name, label = self.variable, number_label(cohort)
        relative = np.round(periods - cohort, _DECIMALS)
        leave_out = f'subset="is.na({name}) | {name} != {label}"'
        if relative.min() >= 0:
            raise LeastwiseError(
                f"The rows with {name} = {label} have no {self.period} before their treatment. If "
                f"{label} means never treated, write ifelse({name} == {label}, NA, {name}) in "
                f"sunab(). If they were treated throughout, leave them out with {leave_out}."
            )
        if not np.isin(self.references, relative).any():
            wanted = listing(map(number_label, self.references), last="or")
            nearest = float(relative[relative < 0].max())
            longer = ", ".join(map(number_label, [*self.references, nearest]))
            raise LeastwiseError(
                f"The rows with {name} = {label} have none at the relative period {wanted}, from "
                f"which effects are measured. Give ref.p = c({longer}) in sunab(), or leave them "
                f"out with {leave_out}."
            )
