"""When each row was measured, and on which unit, from a fit's `unit` and `time`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import label_of
from leastwise.data.sources.times import Times
from leastwise.design.collation import in_level_order
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.ids import Ids, Numbering
from leastwise.design.time_steps import TimeSteps, time_steps
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Indices, Labels
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class Occasions:
    """The unit and the time of some rows. Without `time`, a row's position stands for it."""

    design: Design
    units: Ids
    times: Ids

    @classmethod
    def of(cls, design: Design, chunk: Chunk) -> "Occasions":
        """Return the occasions of a chunk's rows, in none of which they may be missing."""
        recipe = design.recipe
        units, times = (
            x and Ids.of(evaluate_frozen(x, chunk, recipe.learned), slice(None))
            for x in (recipe.unit, recipe.time)
        )
        return cls(
            design,
            units or Ids.of_numbers(np.zeros(chunk.size)),
            times or Ids.of_numbers(chunk.positions()),
        )

    @classmethod
    def joined(cls, parts: Sequence["Occasions"]) -> "Occasions":
        units, times = Ids.joined([x.units for x in parts]), Ids.joined([x.times for x in parts])
        if times.labels.dtype == object:
            labels = np.array(in_level_order(times.labels), object)
            times = Ids(labels, Numbering(labels).places_of(times))
        return cls(parts[0].design, units, times)

    def order(self) -> Indices:
        """Return the permutation that sorts the rows by unit and time, and refuse any repeat."""
        keys = self.units.codes * self.times.count + self.times.codes
        order = keys.argsort(kind="stable")
        if (is_repeated := np.diff(keys[order]) == 0).any():
            raise self._repeated(int(order[is_repeated.argmax()]))
        return order

    def steps(self) -> TimeSteps:
        """Return each row's time as a count of the step that all the times share."""
        time = self.design.recipe.time
        if self.times.labels.dtype == object:
            raise LeastwiseError(
                f"{time} holds text or categories, which do not say how far apart the times are. "
                "Give numbers or dates or, for equal steps in the order of its levels, "
                f'time="as.numeric(factor({time}))".'
            )
        _require_no_coded_months(self.times.labels.real, time if self._clock is None else None)
        found = time_steps(self.times.labels.real.astype(float), self._clock, time)
        return TimeSteps(found.counts[self.times.codes], found.step)

    def time_names(self) -> list[str]:
        """Return the name of each distinct time."""
        clock, labels = self._clock, self.times.labels.tolist()
        return list(map(clock.label if clock and not clock.is_span else label_of, labels))

    @property
    def _clock(self) -> Times | None:
        recipe = self.design.recipe
        if recipe.time is None:
            return None
        value = evaluate_frozen(recipe.time, self.design.schema(), recipe.learned).value
        return value if isinstance(value, Times) else None

    def _repeated(self, row: int) -> LeastwiseError:
        recipe = self.design.recipe
        if recipe.time is None:
            return LeastwiseError("The subset repeats a row, which then has no time of its own.")
        when = f"{recipe.time} is {self.time_names()[self.times.codes[row]]}"
        if recipe.unit is None:
            return LeastwiseError(
                f"{when} in more than one row. If the rows are of several series, such as patients "
                "or firms, say which with unit=."
            )
        labels: Labels = self.units.labels
        return LeastwiseError(
            f"{when} in more than one row where {recipe.unit} is "
            f"{label_of(labels.tolist()[self.units.codes[row]])}. A unit can have one row at each "
            "time. If its ids recur in different groups, write "
            f'unit="interaction(group, {recipe.unit})".'
        )


def _require_no_coded_months(times: Labels, time: Expression | None) -> None:
    """Refuse numbers such as 200112 and 200201, between which a month would count as 89 steps."""
    if time is None or not len(times) or (times % 1).any():
        return
    for scale, what in ((1, "months"), (100, "dates")):
        years, months = np.divmod(times // scale, 100)
        is_calendar = (
            1800 <= years.min() < years.max() <= 2200 and 1 <= months.min() < months.max() <= 12
        )
        if is_calendar:
            count = f'time="12 * floor({time} / 100) + {time} %% 100"' if scale == 1 else "dates"
            raise LeastwiseError(
                f"{time} holds numbers such as {times[0]:.0f}, which look like {what} and are not "
                f"evenly spaced. Give {count} instead."
            )
