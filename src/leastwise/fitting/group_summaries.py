"""The pass that finds the `by=` groups, counts their rows, and reduces each to its triangle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import CHUNK_CELLS, CHUNK_ROWS, Source
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.grouping import Cell, Grouping, Ranks, cells_of
from leastwise.design.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.design.recipe import ModelFrame, Recipe, complete_rows
from leastwise.fitting.extents import measured
from leastwise.fitting.group_sums import merged_groups
from leastwise.fitting.group_triangles import Triangles
from leastwise.fitting.responses import widened
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

# Each row's group is stored as a column of this name, so that it survives when rows are dropped.
GROUP = "(group)"
WEIGHTS = "(weights)"  # The range of the weights has this key in `least` and `greatest`.


@dataclass(frozen=True)
class GroupSummaries:
    """Counts, ranges and triangles for all the groups. Every array has a row for each group.

    `sums` always counts each group's "rows", and those "chosen" by the subset. If there are
    triangles, it also has:

    - "used": the chosen rows that are complete;
    - "incomplete": the rows dropped for a missing value, including a missing subset condition;
    - "faults": a count that is positive if a row may have been dropped for an infinite value;
    - "nobs": the used rows of positive weight;
    - "log_weights": the sum of the logarithms of the positive weights;
    - "levels of f", for each factor f: the number of used rows at each level.

    `least` and `greatest` hold the ranges of the weights and, if asked for, the numeric predictors.
    """

    keys: list[Ids]  # For each expression of `by`, this gives its value in every group.
    ranks: Ranks  # This gives the declared order of any levels that are not alphabetical.
    rows_without_group: (
        int  # This counts the chosen rows that are in no group, because a key is missing.
    )
    sums: Mapping[str, Matrix]
    least: Mapping[str, Vector] = field(default_factory=dict)
    greatest: Mapping[str, Vector] = field(default_factory=dict)
    triangles: Triangles | None = None

    @classmethod
    def of(
        cls,
        source: Source,
        grouping: Grouping,
        recipe: Recipe | None,
        designs: list[Design],
        with_extents: bool,
    ) -> "GroupSummaries":
        """Return the summaries of the groups that have a chosen row, in order, from one pass.

        `recipe` gives the subset, if all the groups share one. `designs` has a design for each
        response if all the groups share those, and otherwise is empty, so that no triangles are
        made. `with_extents` asks for the ranges of the predictors.
        """
        wide = widened(designs) if designs else None

        def summarized(chunk: Chunk) -> GroupSummaries:
            keys, codes, ranks = grouping.split(chunk)
            count = len(keys[0].codes)
            chunk = with_groups(wide.in_fitted_units(chunk) if wide else chunk, codes)
            chosen = recipe.chosen(chunk)[0] if recipe else chunk
            rows = _rows_by_group(chunk, count)
            sums = {
                "rows": rows,
                "chosen": rows if chosen is chunk else _rows_by_group(chosen, count),
            }
            rows_without_group = chosen.size - int(sums["chosen"].sum())
            summaries = cls(keys, ranks, rows_without_group, sums)
            if not wide:
                return summaries
            return summaries._with_triangles(designs[0], wide, chunk, chosen, with_extents)

        columns = dict.fromkeys([*grouping.columns, *(recipe.columns if recipe else [])])
        whole = source.reduce(summarized, cls.merge, list(columns), most_rows(wide))
        order = grouping.order(whole.cells, whole.ranks)
        return whole[order[whole.sums["chosen"][order] > 0]]

    @cached_property
    def cells(self) -> list[Cell]:
        """Return each group as a tuple of its keys."""
        return cells_of(self.keys)

    def __len__(self) -> int:
        return len(self.sums["rows"])

    def _with_triangles(
        self, design: Design, wide: Design, chunk: Chunk, chosen: Chunk, with_extents: bool
    ) -> "GroupSummaries":
        """Return the summaries of one chunk, with the triangles and the sums that go with them.

        `wide` is `design` with all the responses as columns. `chosen` is the chunk's subset.
        """
        count = len(self)
        _require_room(count, wide.width + 2)
        frame, matrix, codes = encoded(wide, chosen)
        weights = matrix.weights
        used = self.sums["chosen"] if frame.chunk is chosen else _rows_by_group(frame.chunk, count)
        dropped = self.sums["chosen"] - used
        sums: dict[str, Any] = {
            "used": used,
            "incomplete": dropped + _undecided(wide.recipe, chunk, count),
            # Such a group is later fitted alone, which tells an infinite value from a missing one
            # and can name the row.
            "faults": dropped * bool(frame.fault),
            "nobs": used,
            "log_weights": np.zeros(count),
        }
        values = measured(design, matrix) if with_extents else {}
        if weights is not None:
            values = {name: np.where(weights > 0, x, np.nan) for name, x in values.items()}
            sums["nobs"] = np.bincount(codes[weights > 0], minlength=count)
            sums["log_weights"] = np.bincount(
                codes, np.log(np.where(weights > 0, weights, 1)), count
            )
            values[WEIGHTS] = weights
        for variable in design.formula.predictors:
            if design.variables[variable].is_factor:
                levels = len(design.variables[variable].levels)
                cells = codes * levels + matrix.variables[variable.text]
                cell_counts = np.bincount(cells, None, count * levels)
                sums[f"levels of {variable}"] = cell_counts.reshape(-1, levels)
        return replace(
            self,
            sums={**self.sums, **sums},
            least={k: _pooled(np.fmin, np.inf, x, codes, count) for k, x in values.items()},
            greatest={k: _pooled(np.fmax, -np.inf, x, codes, count) for k, x in values.items()},
            triangles=Triangles.of(matrix, codes, count),
        )

    def merge(self, other: "GroupSummaries") -> "GroupSummaries":
        """Return the summaries of both sets of rows, whose groups are matched by their keys."""
        keys, groups = merged_groups([self.keys, other.keys], len(self) + len(other))
        places = groups.codes
        count = len(keys[0].codes)
        triangles = None
        if self.triangles and other.triangles:
            _require_room(count, self.triangles.shift.shape[1])
            triangles = self.triangles.merge(other.triangles, places, count)

        def pooled(pool: np.ufunc, start: float, ours: Any, theirs: Any) -> dict[str, Matrix]:
            both = {name: np.concatenate([ours[name], theirs[name]]) for name in ours}
            return {name: _pooled(pool, start, x, places, count) for name, x in both.items()}

        return GroupSummaries(
            keys,
            {**self.ranks, **other.ranks},
            self.rows_without_group + other.rows_without_group,
            pooled(np.add, 0, self.sums, other.sums),
            pooled(np.fmin, np.inf, self.least, other.least),
            pooled(np.fmax, -np.inf, self.greatest, other.greatest),
            triangles,
        )

    def __getitem__(self, groups: Indices) -> "GroupSummaries":
        sums = {name: values[groups] for name, values in self.sums.items()}
        least = {name: values[groups] for name, values in self.least.items()}
        greatest = {name: values[groups] for name, values in self.greatest.items()}
        keys = [Ids(key.labels, key.codes[groups]) for key in self.keys]
        triangles = self.triangles and self.triangles[groups]
        return GroupSummaries(keys, {}, self.rows_without_group, sums, least, greatest, triangles)


def most_rows(design: Design | None = None) -> int:
    """Return the most rows to read in one chunk of a pass over the groups.

    The chunks are large, since each one costs a factorization for every group in it.
    """
    return min(4 * CHUNK_ROWS, CHUNK_CELLS // 2 // (design.width + 2 if design else 1))


def with_groups(chunk: Chunk, codes: Indices) -> Chunk:
    """Return the chunk with each row's group attached as a column. −1 stands for no group."""
    column: Any = codes
    return replace(chunk, columns={**chunk.columns, GROUP: column})


def groups_in(chunk: Chunk) -> Indices:
    """Return each row's group, as `with_groups` attached it."""
    return np.asarray(chunk.columns[GROUP], np.intp)


def encoded(design: Design, chosen: Chunk) -> tuple[ModelFrame, ModelMatrix, Indices]:
    """Return the model frame, the model matrix and the groups of the complete rows in a group.

    Unlike `Design.encode`, this raises no error for an infinite value or a negative weight, so that
    one bad group does not stop the others.
    """
    if groups_in(chosen).min(initial=0) < 0:
        chosen = chosen[groups_in(chosen) >= 0]
    recipe = design.recipe
    frame = complete_rows(recipe.variables, chosen, recipe.learned)
    response = design.formula.response
    y = frame.variables[response].vector() if response else None
    weights = frame.variables[recipe.weights].vector() if recipe.weights else None
    return frame, design.matrix_of(frame, y, weights), groups_in(frame.chunk)


def _rows_by_group(chunk: Chunk, count: int) -> Matrix:
    """Return the number of rows in each of `count` groups, ignoring rows that are in none."""
    return np.bincount(groups_in(chunk) + 1, minlength=count + 1)[1:].astype(float)


def _undecided(recipe: Recipe, chunk: Chunk, count: int) -> Matrix | int:
    """Return the number of rows in each group for which the subset's condition is missing."""
    if recipe.subset is None:
        return 0
    (condition,) = evaluate([recipe.subset], chunk, recipe.learned_for_subset)
    return _rows_by_group(chunk[np.broadcast_to(condition.missing(), chunk.size)], count)


def _pooled(pool: np.ufunc, start: float, values: Matrix, places: Indices, count: int) -> Matrix:
    """Return the values combined by `pool` (sum, minimum or maximum) in each of `count` places.

    `places` gives the place of each value, and `start` is the result for a place that has none.
    """
    pooled = np.full((count, *values.shape[1:]), float(start))
    pool.at(pooled, places, values)
    return pooled


def _require_room(count: int, width: int) -> None:
    if count * width**2 > limits.GROUP_CELLS:
        raise LeastwiseError(
            f"{count:,} groups or more, each of {width} columns, would need more than "
            f"{limits.GROUP_CELLS:,} numbers in memory. Fit some at a time, with fewer rows."
        )
