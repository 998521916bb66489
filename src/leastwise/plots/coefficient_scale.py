"""The axis along which coefficients are drawn: as they are, or as ratios on a log scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from leastwise.fitting.fit import Fit
from leastwise.fitting.links import Link
from leastwise.inference.coefficients import ratio_name
from leastwise.plots.outcomes import is_generalized, linear_name
from leastwise.plots.rulers import Ruler, Side
from leastwise.plots.ticks import LogTicks
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, require_switch

_FARTHEST = 100.0  # a log axis that reached past exp of this would overflow in Matplotlib
_ROOM_FOR_ONE = 0.07  # no other tick is within this share of the axis from 1


@dataclass(frozen=True)
class CoefficientScale:
    name: str  # the label of an axis of coefficients
    effect: str  # the label of an event study's axis
    is_ratio: bool = False

    @classmethod
    def of(cls, fits: Sequence[Fit], exponentiate: bool, standardized: bool) -> "CoefficientScale":
        require_switch("exponentiate", exponentiate)
        require_switch("standardized", standardized)
        if standardized and exponentiate:
            raise LeastwiseError("Give only one of standardized=True and exponentiate=True.")
        if standardized:
            return cls("Standardized estimate", "Standardized effect")
        if exponentiate:
            names = set(map(_required_heading, fits))
            name = names.pop() if len(names) == 1 else "Ratio"
            return cls(name, name, is_ratio=True)
        units = {_units(fit) for fit in fits}
        suffix = units.pop() if len(units) == 1 else ""
        responses = {str(fit.design.formula.response) for fit in fits}
        effect = f"Effect on {min(responses)}" if len(responses) == 1 else "Estimate"
        return cls(f"Estimate{suffix}", f"{effect}{suffix}")

    @classmethod
    def of_differences(cls, fit: Fit, undone: Link) -> "CoefficientScale":
        """The scale of the differences between means, once the link `undone` is undone."""
        if undone.ratio_name:
            return cls(ratio_heading(fit), ratio_heading(fit), is_ratio=True)
        name = f"Difference in {fit.design.formula.response}"
        if undone.is_identity and _units(fit):
            name = f"Difference{_units(fit)}"
        return cls(name, name)

    @property
    def no_effect(self) -> float:
        return 1.0 if self.is_ratio else 0.0

    def places(self, coefficients: Vector) -> Vector:
        """The places of some coefficients on the axis. An infinite one is past either end."""
        if not self.is_ratio:
            return coefficients
        ratios = np.exp(np.clip(coefficients, -_FARTHEST, _FARTHEST))
        return np.where(np.isinf(coefficients), coefficients, ratios)

    def lay(self, ax: Axes, side: Side) -> None:
        if self.is_ratio:
            Ruler(side, is_log=True).lay(ax)
            axis = ax.xaxis if side == "x" else ax.yaxis
            axis.set_major_locator(_RatioTicks(wanted=5))


class _RatioTicks(LogTicks):
    """The ticks of a log axis, with one at the ratio of no effect."""

    def choices(self, low: float, high: float) -> Iterator[Vector]:
        for ticks in super().choices(low, high):
            is_clear = np.abs(np.log(ticks)) > _ROOM_FOR_ONE * np.log(high / low)
            yield np.union1d(ticks[is_clear], [1.0])


def ratio_heading(fit: Fit) -> str:
    """What exp of a coefficient is, such as "Odds ratio", or "" if it is no ratio."""
    return ratio_name(fit).partition(" ")[2].capitalize()


def _required_heading(fit: Fit) -> str:
    if not (heading := ratio_heading(fit)):
        raise LeastwiseError(
            f"exponentiate=True has no meaning under the {fit.link.name} link. It is for a logit "
            "or a log."
        )
    return heading


def _units(fit: Fit) -> str:
    return f" ({linear_name(fit)})" if is_generalized(fit) and not fit.link.is_identity else ""
