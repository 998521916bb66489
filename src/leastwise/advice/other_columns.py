"""The columns that a model does not use, among which a check looks for ids, exposure and time."""

import operator
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.advice import column_names
from leastwise.advice.examination import attempted, fitted_to
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, is_missing, numbers_in
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.memory import ChunkSource
from leastwise.data.sources.source import LABEL_COLUMN, Source, StrayCellError
from leastwise.design.learn import learn_design
from leastwise.estimators.refitting import contrasts_for
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.formula.formula import Formula
from leastwise.formula.lags import names_behind
from leastwise.support.arrays import Indices, Mask, Vector
from leastwise.support.caching import cached_property

_MOST_COLUMNS = 40  # no more unused columns than this are read
_MOST_OF_LARGE_DATA = 6  # and no more than this if the rows had to be sampled
_MOST_READINGS = 12  # the search for the columns that can be read gives up after this many tries


@dataclass(frozen=True)
class WiderRows:
    """The rows `fitted` of a `sample`, with the model's columns and some that it does not use."""

    sample: Sample
    fitted: FittedChunk

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        """The columns of the data that are never missing here, other than the response's own."""
        source, response = self.sample.data.problem.source, self.formula.response
        assert response is not None
        every = {**_unused_columns(self.sample, self.fitted.chunk), **self.fitted.chunk.columns}
        return {
            name: column
            for name, column in every.items()
            if name not in source.attached
            and name not in names_behind(response)
            and not (is_missing(column).any() or np.isinf(numbers_in(column)).any())
        }

    @property
    def numbers(self) -> dict[str, Vector]:
        """Those of the columns that are plain numbers."""
        return {k: numbers_in(x) for k, x in self.columns.items() if isinstance(x, np.ndarray)}

    @property
    def formula(self) -> Formula:
        return self.fitted.fit.design.formula

    def is_predictor(self, name: str) -> bool:
        return any(name in variable.names() for variable in self.formula.predictors)

    def with_columns(self, fitted: FittedChunk, *names: str) -> Chunk:
        """The rows of `fitted`, which may be only some of these, with the named columns added."""
        own, theirs = self.fitted.chunk.positions(), fitted.chunk.positions()
        added = {name: self.columns[name][own.searchsorted(theirs)] for name in names}
        return replace(fitted.chunk, columns={**fitted.chunk.columns, **added})

    def padded(self, fitted: FittedChunk, values: Vector) -> Vector:
        """The `values` of the rows of `fitted`, with 0 for each of these rows that it left out."""
        result = np.zeros(self.fitted.chunk.size)
        result[np.isin(self.fitted.chunk.positions(), fitted.chunk.positions())] = values
        return result

    def trial(
        self,
        formula: Formula,
        estimator: Estimator | None = None,
        kept: Mask | None = None,
        is_weighted: bool = True,
    ) -> FittedChunk | None:
        """A fit that may use any of the columns, to the `kept` rows or all, or None if it fails."""
        design, estimator = self.fitted.fit.design, estimator or self.fitted.fit.estimator
        recipe = replace(
            design.recipe,
            formula=formula,
            weights=design.recipe.weights if is_weighted else None,
            takes_outcomes=estimator.takes_outcomes,
        )
        names = {name for x in recipe.variables for name in x.names() if name in self.columns}
        recipe = replace(recipe, data_columns=recipe.data_columns | names)
        chunk = self.with_columns(self.fitted, *names)
        chunk = chunk if kept is None else chunk[kept]

        def fitted() -> FittedChunk:
            estimator.require_suitable(formula)
            learned = learn_design(recipe, ChunkSource(chunk), contrasts_for(design, formula))
            return fitted_to(learned, chunk, estimator)

        after = attempted(fitted)
        return after if after and after.chunk.size == chunk.size else None


def _unused_columns(sample: Sample, rows: Chunk) -> dict[str, Column]:
    """Read some unused columns in these rows, those with a telling name first.

    A column that cannot be read is left out. It is found by halving the list of columns.
    """
    source = sample.data.problem.source
    used = {name.casefold() for name in rows.columns}
    names = [x for x in [*source.names, *source.hidden] if x.casefold() not in used]
    names = sorted((x for x in dict.fromkeys(names) if x != LABEL_COLUMN), key=_priority)
    found: dict[str, Column] = {}
    waiting = [names[:_MOST_COLUMNS]] if names else []
    for _ in range(_MOST_READINGS):
        if not waiting or len(found) >= (_MOST_COLUMNS if sample.is_whole else _MOST_OF_LARGE_DATA):
            break
        names = waiting.pop()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found |= _read(
                    source, names if sample.is_whole else _likeliest(source, names), rows
                )
        except Exception as error:  # Whatever is wrong with an unused column, the model stands.
            if isinstance(error, StrayCellError) and (mended := _reading_as_id(source, error)):
                source = mended
                waiting.append(names)
            elif half := len(names) // 2:
                waiting += [names[half:], names[:half]]
    return found


def _reading_as_id(source: Source, stray: StrayCellError) -> Source | None:
    """A source that can read an id such as 136A among numbers, as a mixed model would read it."""
    if not column_names.suggests_id(stray.column):
        return None
    return source.corrected(stray) if stray.better else source.with_codes([stray.column])


def _priority(name: str) -> int:
    if column_names.suggests_id(name):
        return 0
    return 1 if column_names.suggests_time(name) or column_names.suggests_exposure(name) else 2


def _likeliest(source: Source, names: list[str]) -> list[str]:
    """The few columns that are worth a pass over large data, for their names or their kinds."""
    kinds = source.schema(names).columns
    likely = [x for x in names if _priority(x) < 2 or not isinstance(kinds[x], np.ndarray)]
    return likely[:_MOST_OF_LARGE_DATA]


def _read(source: Source, names: list[str], rows: Chunk) -> dict[str, Column]:
    """The named columns at the positions of these rows, or nothing if the rows have moved."""
    if not names:
        return {}
    source.require_unchanged()
    # The model's own columns are read too, because a file keeps only the columns of its last pass,
    # and because they show whether a query gave its rows in the same order.
    own = [] if source.in_memory else list(rows.columns)
    positions = rows.positions()
    parts: list[Chunk] = source.reduce(partial(_rows_at, positions), operator.add, [*own, *names])
    again = joined(parts)
    again = again[again.positions().searchsorted(positions)]
    for name in own:
        before, now = numbers_in(rows.columns[name]), numbers_in(again.columns[name])
        if not np.array_equal(before, now, equal_nan=True):
            return {}
    return {name: again.columns[name] for name in names}


def _rows_at(positions: Indices, chunk: Chunk) -> list[Chunk]:
    return [chunk[np.isin(chunk.positions(), positions)].detached()]
