"""The thin lines that a plot of a mixed model's fit draws for its groups."""

from dataclasses import dataclass

import numpy as np

from leastwise.formula.formula import Term
from leastwise.plots.groupings import Grouping
from leastwise.plots.slices import Slice
from leastwise.support.arrays import Indices, Mask, Vector
from leastwise.support.errors import listing

_MOST_GROUPS = 50  # the lines of more groups than this would hide one another and the points
_GRID_POINTS = 40


@dataclass(frozen=True)
class GroupLine:
    """One group's fit, beside the population's `line` for one value of `by`."""

    line: int
    x: Vector
    y: Vector


@dataclass(frozen=True)
class GroupLines:
    """The lines of one grouping's levels, and the sentences that say which were drawn."""

    name: str
    lines: list[GroupLine]
    notes: list[str]

    @classmethod
    def of(cls, view: Slice) -> "GroupLines":
        """Choose a grouping, and find the lines of its levels or of a seeded sample of them."""
        if not view.groupings:
            return cls("", [], [])
        candidates = [x for x in view.groupings if len(_levels_with_lines(view, x))]
        if not candidates:
            names = listing((x.effects.label for x in view.groupings), last="or")
            note = f"No level of {names} has a line: none is seen at two values of {view.x.name}"
            return cls("", [], [f"{note} for one {view.by.name}." if view.by else f"{note}."])
        chosen = max(candidates, key=lambda x: (_has_slope(view, x), _spread(view, x)))
        levels = _levels_with_lines(view, chosen)
        if len(levels) > _MOST_GROUPS:
            levels = np.random.default_rng(0).choice(levels, _MOST_GROUPS, replace=False)
        held_in = _with_outer(view, chosen)
        lines = [x for level in levels for x in _lines_of(view, chosen.codes == level, held_in)]
        return cls(chosen.effects.label, lines, [_note(view, chosen, len(levels))])


def _levels_with_lines(view: Slice, grouping: Grouping) -> Indices:
    """The levels that have two values of x on the same line of the plot, in sorted order.

    Their codes depend on how the rows were read, so a sample is drawn from this order instead.
    """
    shown = view.line_of_row >= 0
    shape = (grouping.effects.levels.count, len(view.groups))
    cells = grouping.codes[shown], view.line_of_row[shown]
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.fmin.at(low, cells, view.x.values[shown])
    np.fmax.at(high, cells, view.x.values[shown])
    order = grouping.effects.levels.order()
    return np.asarray(order[(low[order] < high[order]).any(axis=1)])


def _has_slope(view: Slice, grouping: Grouping) -> bool:
    """Whether the grouping has a random slope that reads the predictor on the x axis."""
    design = view.sample.fit.design
    own = (x for x in design.formula.random if Term(x.group) == grouping.effects.levels.effect)
    slopes = [variable for term in own for slope in term.slopes for variable in slope]
    return view.x.name in design.recipe.columns_of(slopes)


def _with_outer(view: Slice, grouping: Grouping) -> list[Grouping]:
    """A grouping and those in which it is nested, whose effects its levels therefore share."""
    return [x for x in view.groupings if grouping.is_constant(x.codes)]


def _spread(view: Slice, grouping: Grouping) -> float:
    """The variance, over the rows, of the effects that this grouping's lines would show."""
    parts = (x.effects.part(view.sample.chunk, x.codes) for x in _with_outer(view, grouping))
    return float(np.var(sum(parts)))


def _lines_of(view: Slice, is_own: Mask, groupings: list[Grouping]) -> list[GroupLine]:
    """The lines of the level whose rows `is_own` marks, each over the range of its own rows."""
    found = []
    for line in range(len(view.groups)):
        rows = np.flatnonzero(is_own & (view.line_of_row == line) & ~np.isnan(view.x.values))
        x = np.unique(view.x.values[rows])
        if len(x) < 2:
            continue
        if not view.x.levels:
            steps = np.geomspace if view.x.is_logged and x[0] > 0 else np.linspace
            x = steps(x[0], x[-1], _GRID_POINTS)
        found.append(GroupLine(line, x, view.curve_of_group(x, line, rows[0], groupings)))
    return found


def _note(view: Slice, chosen: Grouping, drawn: int) -> str:
    """The sentences that say whose the thin lines are, and which effects they leave out."""
    count, name = chosen.effects.levels.count, chosen.effects.label
    if drawn == count:
        whose = f"each level of {name}"
    elif drawn < len(_levels_with_lines(view, chosen)):
        whose = f"a random {drawn} of the {count:,} levels of {name}"
    else:
        whose = (
            f"the {drawn} of {count:,} levels of {name} shown at several values of {view.x.name}"
        )
    text = f"Thin lines: {whose}"
    if not view.sample.is_whole:
        text += ", over their sampled rows"
    others = [x.effects.label for x in view.groupings if not chosen.is_constant(x.codes)]
    return f"{text}, at the average {listing(others)}." if others else f"{text}."
