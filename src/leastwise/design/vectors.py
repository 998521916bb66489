"""The formula functions that join things: constants into a vector, and columns into a matrix."""

from __future__ import annotations

import numpy as np

from leastwise.design.operand import Basis, Constants, Operand, Value
from leastwise.formula.syntax import Name
from leastwise.support import limits
from leastwise.support.arrays import Indices
from leastwise.support.errors import LeastwiseError


def c(*items: Operand) -> Value:
    """R's `c`, which joins constants. One column is returned as it is, as in `c(scale(x))`."""
    if len(items) == 1 and not items[0].is_constant:
        return items[0].vector() if isinstance(items[0].value, Basis) else items[0].value
    return tuple(value for item in items for value in item.constants())


def cbind(*items: Operand) -> Basis:
    """R's `cbind`. Each column takes its argument's name, and all are numbered if none has one."""
    if all(x.is_constant for x in items):
        raise LeastwiseError("cbind() needs a column. Give a matrix of contrasts to contrasts=.")
    blocks = []
    suffixes: list[str] = []
    for x in items:
        if isinstance(x.value, Basis):
            blocks.append(x.value.columns)
            suffixes += x.value.suffixes
        else:
            blocks.append(np.full(x.chunk.size, x.number()) if x.is_constant else x.vector())
            suffixes.append(x.expression.name if isinstance(x.expression, Name) else "")
    columns = np.vstack(blocks)
    return Basis(columns, suffixes) if any(suffixes) else Basis.numbered(columns)


def seq(
    from_: Operand | None = None,
    to: Operand | None = None,
    by: Operand | None = None,
    length_out: Operand | None = None,
) -> Constants:
    """R's `seq`, from at most three of its four arguments."""
    start, stop, step = (x.number() if x else None for x in (from_, to, by))
    if length_out is None:
        if start is not None and stop is None and step is None:  # seq(5)
            start, stop = 1.0, start
        return sequence(1.0 if start is None else start, 1.0 if stop is None else stop, step)
    count = length_out.whole_number("length of a sequence", 1, limits.SEQUENCE_LENGTH)
    if start is not None and stop is not None:
        if by:
            raise LeastwiseError("seq() takes at most three of from, to, by and length.out.")
        return tuple(np.linspace(start, stop, count).tolist())
    steps = (1.0 if step is None else step) * np.arange(count)
    if stop is not None:
        return tuple((stop - steps[::-1]).tolist())
    first = 1.0 if start is None else start
    return tuple((steps + first).tolist())


def sequence(start: float, stop: float, step: float | None = None) -> Constants:
    """Return the numbers from `start` to `stop`, by `step` or else by 1 in the right direction.

    As in R, the last step is taken even if rounding leaves `stop` short of it by 1e-10 of a step.
    """
    if start == stop:
        return (start,)
    step = float(np.sign(stop - start)) if step is None else step
    if not step or (count := (stop - start) / step + 1e-10) < 0:
        raise LeastwiseError(f"Steps of {step:g} never lead from {start:g} to {stop:g}.")
    if count >= limits.SEQUENCE_LENGTH:
        raise _too_long()
    values = start + step * np.arange(int(count) + 1)
    return tuple(values.clip(min(start, stop), max(start, stop)).tolist())


def rep(
    x: Operand,
    times: Operand | None = None,
    length_out: Operand | None = None,
    each: Operand | None = None,
) -> Constants:
    """R's `rep`. `each` applies first, and then `length.out` or else `times`."""
    items = x.constants()
    places = _repeated(np.arange(len(items)), each)
    if length_out:
        count = length_out.whole_number("length of a sequence", 0, limits.SEQUENCE_LENGTH)
        places = np.resize(places, count if items else 0)
    elif times and len(times.constants()) == 1:
        places = np.resize(places, len(_repeated(places, times)))
    else:
        places = _repeated(places, times)
    return tuple(items[place] for place in places)


def diff(x: Operand) -> Value:
    """R's `diff` of some constants. That of a column is in `fitting/lags.py`."""
    gaps = np.diff(x.constant_numbers())
    return np.array(gaps[0]) if len(gaps) == 1 else tuple(gaps.tolist())


def _repeated(places: Indices, times: Operand | None) -> Indices:
    """Repeat each place in turn, by the one count in `times` or by its own count there."""
    if times is None:
        return places
    counts = times.constant_numbers()
    if len(counts) not in (1, len(places)) or (counts < 0).any() or (counts % 1).any():
        raise times.must_be("one count, or a count for each item")
    if np.broadcast_to(counts, len(places)).sum() > limits.SEQUENCE_LENGTH:
        raise _too_long()
    return np.repeat(places, counts.astype(np.intp))


def _too_long() -> LeastwiseError:
    return LeastwiseError(f"A sequence is limited to {limits.SEQUENCE_LENGTH:,} numbers.")
