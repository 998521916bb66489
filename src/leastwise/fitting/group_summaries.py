"""The one pass that finds the groups, counts their rows, and reduces each to its triangle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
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
from leastwise.support.errors import LeastwiseError

GROUP = "(group)"  # a column that takes each row's group through the dropping of rows
WEIGHTS = "(weights)"  # among the extremes, which are otherwise those of the predictors


@dataclass(frozen=True)
class GroupSummaries:
    """Every array has a row for each group. Those of chunks merge."""

    keys: list[Ids]  # each way's value in every group
    ranks: Ranks
    keyless: int  # rows with a missing key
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
        """`recipe` gives the subset, if it is one for all. Triangles need the shared `designs`."""
        wide = widened(designs) if designs else None

        def counted(chunk: Chunk) -> GroupSummaries:
            keys, codes, ranks = grouping.split(chunk)
            count = len(keys[0].codes)
            chunk = with_groups(wide.in_fitted_units(chunk) if wide else chunk, codes)
            chosen = recipe.chosen(chunk)[0] if recipe else chunk
            rows = _sizes(chunk, count)
            sums = {"rows": rows, "chosen": rows if chosen is chunk else _sizes(chosen, count)}
            summaries = cls(keys, ranks, chosen.size - int(sums["chosen"].sum()), sums)
            return (
                summaries._reduced(designs[0], wide, chunk, chosen, with_extents)
                if wide
                else summaries
            )

        columns = dict.fromkeys([*grouping.columns, *(recipe.columns if recipe else [])])
        whole = source.reduce(counted, cls.merge, list(columns), most_rows(wide))
        order = grouping.order(whole.cells, whole.ranks)
        return whole[order[whole.sums["chosen"][order] > 0]]

    @cached_property
    def cells(self) -> list[Cell]:
        return cells_of(self.keys)

    def __len__(self) -> int:
        return len(self.sums["rows"])

    def _reduced(
        self, design: Design, wide: Design, chunk: Chunk, chosen: Chunk, with_extents: bool
    ) -> "GroupSummaries":
        count = len(self)
        _require_room(count, wide.width + 2)
        frame, matrix, codes = encoded(wide, chosen)
        weights = matrix.weights
        used = self.sums["chosen"] if frame.chunk is chosen else _sizes(frame.chunk, count)
        dropped = self.sums["chosen"] - used
        sums: dict[str, Any] = {
            "used": used,
            "incomplete": dropped + _undecided(wide.recipe, chunk, count),
            # A single fit can name the row, and also tell an infinite value from a missing one.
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
        for variable in (v for v in design.formula.predictors if design.variables[v].is_factor):
            levels = len(design.variables[variable].levels)
            cells = codes * levels + matrix.variables[variable.text]
            sums[f"levels of {variable}"] = np.bincount(cells, None, count * levels).reshape(
                -1, levels
            )
        return replace(
            self,
            sums={**self.sums, **sums},
            least={k: _pooled(np.fmin, np.inf, x, codes, count) for k, x in values.items()},
            greatest={k: _pooled(np.fmax, -np.inf, x, codes, count) for k, x in values.items()},
            triangles=Triangles.of(matrix, codes, count),
        )

    def merge(self, other: "GroupSummaries") -> "GroupSummaries":
        keys, groups = merged_groups([self.keys, other.keys], len(self) + len(other))
        places, count, triangles = groups.codes, len(keys[0].codes), None
        if self.triangles and other.triangles:
            _require_room(count, self.triangles.shift.shape[1])
            triangles = self.triangles.merge(other.triangles, places, count)

        def pooled(pool: np.ufunc, start: float, ours: Any, theirs: Any) -> dict[str, Matrix]:
            both = {name: np.concatenate([ours[name], theirs[name]]) for name in ours}
            return {name: _pooled(pool, start, x, places, count) for name, x in both.items()}

        return GroupSummaries(
            keys,
            {**self.ranks, **other.ranks},
            self.keyless + other.keyless,
            pooled(np.add, 0, self.sums, other.sums),
            pooled(np.fmin, np.inf, self.least, other.least),
            pooled(np.fmax, -np.inf, self.greatest, other.greatest),
            triangles,
        )

    def __getitem__(self, groups: Indices) -> "GroupSummaries":
        sums, least, greatest = (
            {name: values[groups] for name, values in each.items()}
            for each in (self.sums, self.least, self.greatest)
        )
        keys = [Ids(key.labels, key.codes[groups]) for key in self.keys]
        triangles = self.triangles and self.triangles[groups]
        return GroupSummaries(keys, {}, self.keyless, sums, least, greatest, triangles)


def most_rows(design: Design | None = None) -> int:
    """Chunks are large, since each costs a factorization for every group in it."""
    return min(4 * CHUNK_ROWS, CHUNK_CELLS // 2 // (design.width + 2 if design else 1))


def with_groups(chunk: Chunk, codes: Indices) -> Chunk:
    column: Any = codes
    return replace(chunk, columns={**chunk.columns, GROUP: column})


def groups_in(chunk: Chunk) -> Indices:
    return np.asarray(chunk.columns[GROUP], np.intp)


def encoded(design: Design, chosen: Chunk) -> tuple[ModelFrame, ModelMatrix, Indices]:
    """As `Design.encode`, for the rows that are in a group, but no value is an error here."""
    if groups_in(chosen).min(initial=0) < 0:
        chosen = chosen[groups_in(chosen) >= 0]
    recipe = design.recipe
    frame = complete_rows(recipe.variables, chosen, recipe.learned)
    given = design.formula.response, recipe.weights
    y, w = (frame.variables[x].vector() if x else None for x in given)
    return frame, design.matrix_of(frame, y, w), groups_in(frame.chunk)


def _sizes(chunk: Chunk, count: int) -> Matrix:
    return np.bincount(groups_in(chunk) + 1, minlength=count + 1)[1:].astype(float)


def _undecided(recipe: Recipe, chunk: Chunk, count: int) -> Matrix | int:
    """The rows for which the subset's condition is missing."""
    if recipe.subset is None:
        return 0
    (condition,) = evaluate([recipe.subset], chunk, recipe.learned_for_subset)
    return _sizes(chunk[np.broadcast_to(condition.missing(), chunk.size)], count)


def _pooled(pool: np.ufunc, start: float, values: Matrix, places: Indices, count: int) -> Matrix:
    """The sum, the least or the greatest of the values at each of `count` places."""
    pooled = np.full((count, *values.shape[1:]), float(start))
    pool.at(pooled, places, values)
    return pooled


def _require_room(count: int, width: int) -> None:
    if count * width**2 > limits.GROUP_CELLS:
        raise LeastwiseError(
            f"{count:,} groups or more, each of {width} columns, would need more than "
            f"{limits.GROUP_CELLS:,} numbers in memory. Fit some at a time, with fewer rows."
        )
