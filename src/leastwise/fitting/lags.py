"""Adding a formula's lags, leads and differences to the data, as columns.

This is done on all the rows, before any subset is taken or missing value dropped. One pass reads
the unit, the time and the lagged variables, and the new columns are then held in memory.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical
from leastwise.data.sources.excerpts import concatenated_column
from leastwise.data.sources.frames import matrix_column
from leastwise.data.sources.source import CHUNK_ROWS, Source
from leastwise.data.sources.times import Times
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate, evaluate_frozen
from leastwise.design.learn import learn_design
from leastwise.design.operand import Basis, Learned, Operand
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.design.unknown import require_known_functions
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.timeline import Timeline
from leastwise.formula.formula import Formula
from leastwise.formula.lags import Lagged, lags_in
from leastwise.support import limits
from leastwise.support.arrays import Indices
from leastwise.support.errors import LeastwiseError

_STEP_KEYWORDS = (None, "k", "n", "lag")  # R's packages differ in what they call the steps.


def with_lags(
    source: Source,
    recipe: Recipe,
    wanted: Sequence[Lagged] | None = None,
    learned: Learned | None = None,
    afresh: bool = False,
) -> Source:
    """Return the source with a column for each of the recipe's lags, or for those `wanted`.

    A lag that the source already has is kept, unless it must be found `afresh`. For new data,
    `learned` has the fit's statistics, such as the mean in `lag(x - mean(x))`.
    """
    lags = lags_in([*recipe.variables, recipe.subset]) if wanted is None else wanted
    if not afresh:
        lags = [x for x in lags if not (source.has(x.name) or x.name in source.matrices)]
    if not lags or recipe.time is None:  # Without a time, reading the columns says what to give.
        return source
    steps = {lag: _steps_of(lag) for lag in lags}
    whole = source.unfiltered()
    if whole is None:
        raise LeastwiseError(
            f"{lags[0]} needs all the rows of the data, and this pickled model kept only its own. "
            "Give data= too."
        )
    variables = tuple(dict.fromkeys(lag.call.children[0] for lag in lags))
    whole = with_lags(whole, recipe, lags_in(variables), learned, afresh)
    inner = Recipe(Formula(None, ()), frozenset(), None, None, variables)
    inner = replace(inner, unit=recipe.unit, time=recipe.time).reading(whole)
    inner = replace(inner, learned={**inner.learned, **(learned or {})})
    whole.require_order("a lag", "", inner.columns)
    design, timeline, columns = retry_on_stray_cells(
        whole.with_codes(inner.codes),
        lambda rows: _read(inner, rows, sum(map(len, steps.values()))),
    )

    attached, matrices = dict(source.attached), dict(source.matrices)
    for lag, own_steps in steps.items():
        x = columns[variables.index(lag.call.children[0])]
        names = [lag.name]
        if len(own_steps) > 1:
            x.vector()  # This refuses a factor, whose several lags could not be one term.
            matrices[lag.name] = list(map(str, own_steps))
            names = [matrix_column(lag.name, str(step)) for step in own_steps]
        for name, step in zip(names, own_steps, strict=True):
            attached[name] = _shifted(
                lag, x, timeline.rows_at(step if lag.kind == "lead" else -step)
            )
    statistics = {**source.lag_statistics, **whole.lag_statistics, **design.recipe.learned}
    return source.replaced(attached=attached, matrices=matrices, lag_statistics=statistics)


def _read(recipe: Recipe, source: Source, added: int) -> tuple[Design, Timeline, list[Operand]]:
    """Read the rows' occasions and the variables to be lagged, for so many `added` columns."""
    design = learn_design(recipe, source, None)
    variables, learned = recipe.also_complete, design.recipe.learned

    def of_chunk(chunk: Chunk) -> tuple[Occasions, Indices, list[Column], int]:
        if (chunk.positions()[-1:] * (added + len(variables)) > limits.LAGGED_CELLS).any():
            raise LeastwiseError(
                f"Lags are held in memory, and rows × lagged columns is limited to "
                f"{limits.LAGGED_CELLS:,}. Add them to the data instead."
            )
        keys = evaluate(list(filter(None, [recipe.unit, recipe.time])), chunk, learned)
        is_placed = ~np.logical_or.reduce([x.missing() for x in keys])
        placed = chunk if is_placed.all() else chunk[is_placed]
        columns = list(map(_as_column, evaluate(variables, chunk, learned)))
        return Occasions.of(design, placed), placed.positions(), columns, chunk.size

    most_rows = 16 * CHUNK_ROWS if source.in_memory else CHUNK_ROWS
    parts, positions, columns, sizes = zip(
        *source.map(of_chunk, recipe.columns, most_rows), strict=True
    )
    timeline = Timeline(Occasions.joined(parts), np.concatenate(positions), sum(sizes))
    joined = (
        each[0] if len(each) == 1 else concatenated_column(each)
        for each in zip(*columns, strict=True)
    )
    chunk = Chunk({}, sum(sizes))
    return (
        design,
        timeline,
        [Operand(v, x, chunk, {}) for v, x in zip(variables, joined, strict=True)],
    )


def _as_column(x: Operand) -> Column:
    """Return a variable as one column. An undefined value, such as log(−1), becomes infinite.

    A fit then refuses any row whose lag has that value, where a NaN would be silently dropped.
    """
    if x.is_constant or (isinstance(x.value, Basis) and len(x.value.columns) > 1):
        raise x.must_be("one column to be lagged")
    if isinstance(x.value, Factor | Logical | Times):
        return x.value
    return x.vector() if x.undefined is None else np.where(x.undefined, np.inf, x.vector())


def _shifted(lag: Lagged, x: Operand, rows: Indices) -> Column:
    """Return the lag's column, given the other row that each row looks to, or −1 for none."""
    if lag.kind == "diff":
        values = x.vector()
        others = np.append(values, np.nan).take(rows)
        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(others), others, values - others)
    if isinstance(x.value, Factor):
        return replace(x.value, codes=np.append(x.value.codes, -1).take(rows))
    values = np.append(x.vector(), np.nan).take(rows)
    return replace(x.value, values=values) if isinstance(x.value, Logical | Times) else values


def _steps_of(lag: Lagged) -> list[int]:
    """Return the numbers of steps that a lag asks for, which by default are just 1."""
    call = lag.call
    is_well_formed = call.keywords[:1] in ((None,), ("x",)) and len(call.children) <= 2
    if not is_well_formed or any(x not in _STEP_KEYWORDS for x in call.keywords[1:]):
        raise LeastwiseError(
            f"{lag} must have a variable, and then perhaps its steps, as in {call.function}(x, 2) "
            f"or {call.function}(x, 0:3). For a second difference, write diff(diff(x))."
        )
    if len(call.children) == 1:
        return [1]
    require_known_functions(given := call.children[1])
    steps = np.full(1, np.nan)
    if not given.names():
        steps = evaluate_frozen(given, Chunk({}, 0), {}).constant_numbers()
    is_whole = (np.abs(steps) < 2**31).all() and not (steps % 1).any()
    if not (is_whole and 0 < len(set(steps)) == len(steps) <= limits.MODEL_COLUMNS):
        raise LeastwiseError(
            f"The steps of {lag} must be distinct whole numbers, such as 1 or 0:3."
        )
    if call.function == "lag" and steps.min() < 0 and steps.max() <= 0:
        raise LeastwiseError(
            f"{lag} is an earlier value for R's time series, and a later one in its packages for "
            "panels. Write lag(x, 1) for the earlier value, or lead(x, 1) for the later."
        )
    return list(map(int, steps))
