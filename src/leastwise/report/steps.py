"""The step in a predictor for which a sentence gives the change in the response."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.effects.predictors import has_two_values
from leastwise.formula.syntax import Expression, is_call
from leastwise.report.response_words import pure_log_base
from leastwise.support.arrays import Matrix

_WIDE = 100  # one unit is too small a step if the middle 80% of the rows spans this many
_SECONDS = {"year": 365.25 * 86_400, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class Step:
    """A change in one predictor, as a sentence names it."""

    size: float  # the change in the model's column
    name: str  # such as "each additional 1,000 units of income", or "am = 1 rather than 0"
    between: tuple[str, str, str] | None = None  # for two levels: whose they are, from and to

    @classmethod
    def of_levels(cls, subject: str, baseline: str, level: str, size: float = 1.0) -> "Step":
        return cls(size, f"{subject} = {level} rather than {baseline}", (subject, baseline, level))

    @property
    def subject(self) -> str:
        """The step as the subject of a sentence."""
        return f"having {self.name}" if self.between else self.name


def step_in(
    variable: Expression, values: Matrix, time_unit: str | None = None, freedom: float = 1.0
) -> Step:
    """A step that the rows really differ by, for a numeric variable with these values.

    `freedom` is the share of the variable's spread that is left when the others are held fixed.
    """
    if base := pure_log_base(variable):
        return Step(math.log(1.1, base), f"a 10% higher {variable.children[0]}")
    if is_standardized(variable):
        return Step(1.0, f"each additional standard deviation of {variable.children[0]}")
    values = values[np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    if has_two_values(values) and not time_unit:
        return Step.of_levels(str(variable), label_of(low), label_of(high), high - low)
    spread = freedom * (float(np.ptp(np.quantile(values, [0.1, 0.9]))) or high - low)
    if time_unit and (own := _SECONDS.get(time_unit.removesuffix("s"))):
        unit = next((x for x, size in _SECONDS.items() if 2 * size <= spread * own), "second")
        return Step(_SECONDS[unit] / own, f"each additional {unit} of {variable}")
    is_whole = not (values % 1).any()
    if spread >= _WIDE or (0 < spread < 1 and not is_whole):
        power = math.floor(math.log10(spread / 2))
        size = 10.0**power
        return Step(size, f"each additional {size:,.{max(-power, 0)}f} units of {variable}")
    return Step(1.0, f"each additional {(time_unit or 'unit').removesuffix('s')} of {variable}")


def is_standardized(variable: Expression) -> bool:
    return is_call(variable, "scale") and len(variable.children) == 1
