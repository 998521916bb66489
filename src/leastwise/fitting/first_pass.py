"""Finding a stream's levels in the same pass that reduces its rows.

Each chunk is reduced with dummies for the levels that it has. When two chunks with different levels
are merged, both triangles are recoded to the levels of the two together, which needs no rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source, merge_each
from leastwise.design.coding import Part, Variable
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.design.level_pass import LevelPass
from leastwise.design.levels import LevelCounts
from leastwise.design.recipe import Recipe
from leastwise.design.recode import recoding_matrix
from leastwise.fitting.observations import Observations
from leastwise.fitting.problem import Problem, encode
from leastwise.fitting.reduce import reduce_chunk
from leastwise.fitting.solve import observation_recorder
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix

# Past this many columns, recoding a triangle would cost more than a pass for the levels alone.
_MOST_COLUMNS = 600
_STAND_INS = ("\0", "\0\0")  # These levels fill out a factor of which a chunk has fewer than two.


def problem_of(recipe: Recipe, source: Source, contrasts: Contrasts) -> Problem:
    """Return the least-squares problem of a stream, with its rows reduced if levels took a pass."""
    found: list[_Reduced] = []  # This stays empty if the design needs no pass for its levels.

    def count_levels(level_pass: LevelPass, draft: Design) -> list[LevelCounts]:
        note = observation_recorder(draft, source, keeps_sample=True)

        def of_chunk(chunk: Chunk) -> _Reduced:
            counts = level_pass.count(chunk)
            design = _with_levels(draft, counts)
            if design.width > _MOST_COLUMNS:
                return _Reduced(counts, draft, None, None)
            matrix, triangle = reduce_chunk(design, partial(encode, design, None), chunk)
            return _Reduced(counts, design, note(matrix), triangle)

        found.append(source.reduce(of_chunk, _Reduced.merge, draft.recipe.columns))
        return found[0].counts

    design = learn_design(recipe, source, contrasts, count_levels)
    reduced = None
    if found and found[0].observations and (triangle := found[0].triangle_for(design)):
        reduced = found[0].observations, triangle
    return Problem(design, source, keeps_sample=True, reduced=reduced)


@dataclass(frozen=True)
class _Reduced:
    """The levels of some rows and, if recoding allows, their triangle under a design for those."""

    counts: list[LevelCounts]
    design: Design
    observations: Observations | None
    triangle: Triangle | None

    def merge(self, other: "_Reduced") -> "_Reduced":
        counts = merge_each(self.counts, other.counts)
        if self.observations and other.observations:
            design = _with_levels(self.design, counts)
            if design.width <= _MOST_COLUMNS:
                ours, theirs = self.triangle_for(design), other.triangle_for(design)
                if ours and theirs:
                    observations = self.observations.merge(other.observations)
                    return _Reduced(counts, design, observations, ours.merge(theirs))
        return _Reduced(counts, self.design, None, None)

    def triangle_for(self, design: Design) -> Triangle | None:
        """Return the triangle under a design that has these levels and perhaps more.

        It is None for a formula whose columns depend on the coding, such as `x:z + x:f`.
        """
        own = self.design.variables
        if self.triangle is None or design.variables == own:
            return self.triangle
        # In these rows, the other design's columns are those of these levels in another coding.
        terms = [
            replace(
                term, parts=tuple(_restricted(x, own[x.variable.expression]) for x in term.parts)
            )
            for term in design.terms
        ]
        combinations = recoding_matrix(self.design, design, terms)
        return None if combinations is None else self.triangle.combine(combinations)


def _with_levels(design: Design, counts: Sequence[LevelCounts]) -> Design:
    """Return the design with dummies for the levels that were counted."""
    variables = dict(design.variables)
    for each in counts:
        levels = each.in_order()
        variables[each.variable] = Variable(
            each.variable, levels=(*levels, *_STAND_INS[len(levels) :])
        )
    return replace(design, variables=variables)


@dataclass(frozen=True)
class _RestrictedPart(Part):
    """A factor's columns in some other design, in the rows for just the variable's own levels."""

    rows: Matrix = field(default_factory=lambda: np.empty(0), compare=False)

    def coding(self) -> Matrix:
        return self.rows


def _restricted(part: Part, own: Variable) -> Part:
    if not own.is_factor:
        return part
    places = {level: place for place, level in enumerate(part.variable.levels)}
    # A stand-in has no rows, so any row of the coding will do for it.
    return _RestrictedPart(own, rows=part.coding()[[places.get(x, 0) for x in own.levels]])
