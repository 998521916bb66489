"""Finding a treatment that units adopt at different times, fitted by one coefficient.

With effects for units and periods, that coefficient also compares units that are newly treated with
those treated earlier (Goodman-Bacon, 2021). If the effect changes with time, it is then no average
of the effects, and may even have the wrong sign.
"""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.advice.findings import Finding
from leastwise.data.sources.columns import number_label
from leastwise.design.coding import CodedTerm
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.functions import subject_of
from leastwise.design.ids import Ids
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Expression, Name, call
from leastwise.support.arrays import Mask, Vector

_LEAST_UNITS = 5  # with fewer, any two factors could show the pattern by chance


@dataclass(frozen=True)
class _Adoption:
    """For each unit, its first period with the treatment and its last without.

    A period is infinite if the unit has no such row.
    """

    units: Ids
    first_treated: Vector
    last_untreated: Vector
    is_binary: bool  # whether the treatment is 0 or 1 in every row

    @classmethod
    def of(cls, term: CodedTerm, unit: Expression, time: Name, fitted: FittedChunk) -> "_Adoption":
        rows = fitted.counted
        units, times = evaluate([unit, time], fitted.chunk, fitted.fit.design.recipe.learned)
        (treatment,) = fitted.matrix.product(term.parts, rows)
        periods = times.vector()[rows]
        return cls(
            Ids.of(units, rows),
            np.where(treatment == 1, periods, np.inf),
            np.where(treatment == 0, periods, -np.inf),
            bool(np.isin(treatment, (0, 1)).all()),
        ).pooled()

    def merge(self, other: "_Adoption") -> "_Adoption":
        return _Adoption(
            Ids.joined([self.units, other.units]),
            np.append(self.first_treated, other.first_treated),
            np.append(self.last_untreated, other.last_untreated),
            self.is_binary and other.is_binary,
        ).pooled()

    def pooled(self) -> "_Adoption":
        """Return the record with a single entry for each unit."""
        units = self.units
        first, last = np.full(units.count, np.inf), np.full(units.count, -np.inf)
        np.minimum.at(first, units.codes, self.first_treated)
        np.maximum.at(last, units.codes, self.last_untreated)
        return _Adoption(units.of_cells(units), first, last, self.is_binary)

    @property
    def is_lasting(self) -> bool:
        """Whether the treatment is 0 or 1, and no unit ever leaves it."""
        return self.is_binary and bool((self.last_untreated < self.first_treated).all())

    @property
    def adopters(self) -> Mask:
        """The units that have rows both without the treatment and with it."""
        return np.isfinite(self.first_treated) & np.isfinite(self.last_untreated)

    @property
    def is_staggered(self) -> bool:
        """Whether one adopter is untreated when another is treated. A gap alone is not enough."""
        latest = self.last_untreated.max(where=self.adopters, initial=-np.inf)
        earliest = self.first_treated.min(where=self.adopters, initial=np.inf)
        return self.is_lasting and self.units.count >= _LEAST_UNITS and bool(latest >= earliest)


def staggered_adoption(sample: Sample) -> list[Finding]:
    """A finding if a lasting 0/1 treatment, begun at different times, has two-way effects."""
    design = sample.fit.design
    treatments = (x for x in design.terms if x.width == 1 and not x.parts[0].variable.prefix)
    for term, (unit, time) in itertools.product(treatments, _units_and_times(sample)):
        adoption_in = partial(_Adoption.of, term, unit, time)
        adoption = adoption_in(sample)
        # The sample rules out nearly every term, which spares a pass over the rows.
        if adoption.is_lasting and not sample.is_whole:
            adoption = sample.data.reduce(
                adoption_in, _Adoption.merge, is_dense=False, any_order=True
            )
        if adoption.is_staggered and term.term not in design.formula.endogenous:
            return [_finding(design, term.term, unit, time, adoption)]
    return []


def _units_and_times(sample: Sample) -> list[tuple[Expression, Name]]:
    """The pairs of effects that could be a unit and a period, the likeliest first.

    Units that are numbered in order of adoption look like periods too. So the model's own `time`
    comes first, and then the effect with the fewest levels.
    """
    design = sample.fit.design
    sizes = {
        x.effect.variables[0]: x.count for x in sample.fit.effects.levels if len(x.effect) == 1
    }
    for term in design.terms:
        if len(term.parts) == 1 and term.factors:
            sizes[subject_of(term.term.variables[0])] = term.cell_count
    in_order = sorted(sizes, key=lambda x: (x != design.recipe.time, sizes[x]))
    times = [x for x in in_order if isinstance(x, Name) and design.kinds.get(x.name) == "numbers"]
    return [(unit, time) for time in times for unit in reversed(in_order) if unit != time]


def _finding(
    design: Design, term: Term, unit: Expression, time: Name, adoption: _Adoption
) -> Finding:
    starts = adoption.first_treated[adoption.adopters]
    earliest, latest = number_label(float(starts.min())), number_label(float(starts.max()))
    message = (
        f"{term} turns from 0 to 1 at different times in different levels of {unit}, from {time} = "
        f"{earliest} to {latest}. Its coefficient then uses those that were treated earlier as "
        "controls for the later ones. If the effect changes with time, that can mislead, even in "
        "its sign."
    )
    cohorts = Term([call("sunab", Name("cohort"), time)])
    formula = design.formula.with_terms(cohorts if x == term else x for x in design.formula.terms)
    advice = (
        f"Add a column cohort, with the first {time} in which each {unit} has {term} = 1, and a "
        f"missing value if it never has. Then fit {formula}, and see its event_study() and att()."
    )
    if np.isinf(adoption.last_untreated).any():
        advice += " Leave out those that are treated throughout."
    return Finding("staggered_adoption", message, advice, terms=[term.label])
