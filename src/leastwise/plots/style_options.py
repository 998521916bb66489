"""The options that plots share. An option that a plot cannot use is refused, never ignored."""

import contextlib
import datetime as dt
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.colors import is_color_like, to_hex
from matplotlib.lines import Line2D

from leastwise.plots.looks import PALETTE
from leastwise.support.display.escape import as_plot_text
from leastwise.support.errors import LeastwiseError, require_choice, require_count, suggestion

# What a plot must have for certain options to mean anything.
Feature: TypeAlias = Literal["points", "line", "bins", "groups", "xscale", "yscale"]
Limit: TypeAlias = float | np.datetime64 | None
Limits: TypeAlias = tuple[Limit, Limit]

_MOST_BINS = 1_000  # more bars than this would be thinner than a pixel
# The options that leastwise applies itself. All others are style, and go to Matplotlib.
_SHARED = ("title", "xlabel", "ylabel", "xlim", "ylim", "xscale", "yscale", "bins")
# Names that users bring, mostly from R, with what an error tells them to write instead.
_OUR_SPELLINGS = {
    "main": "title=",
    "sub": "title=",
    "xlab": "xlabel=",
    "ylab": "ylabel=",
    "col": "color=",
    "colour": "color=",
    "bg": "markerfacecolor=",
    "pch": "marker=, as in marker='s'",
    "cex": "markersize=, in points",
    "lwd": "linewidth=",
    "lty": "linestyle=, as in linestyle='--'",
    "breaks": "bins=, the number of bars",
    "nclass": "bins=",
    "log": "xscale='log' or yscale='log'",
}
# For each option that needs a feature of the same name, the words for that feature in an error.
_NEEDS: dict[Feature, str] = {
    "bins": "a histogram",
    "xscale": "a numeric variable or the fitted values on the x axis",
    "yscale": "a variable on the y axis",
}
# The names of marker options in Matplotlib's `plot`, with their names in its `scatter`.
_LINE_SPELLINGS = {
    "markeredgecolor": "edgecolor",
    "mec": "edgecolor",
    "markerfacecolor": "facecolor",
    "mfc": "facecolor",
}
# The options of `scatter` that mean something only together with `c=`.
_COLOUR_MAPPING = {"cmap", "norm", "vmin", "vmax", "colorizer", "plotnonfinite"}
# The style options that apply to bars and stems as well as to points.
_FOR_BARS = ("color", "alpha", "linewidth")


@dataclass(frozen=True)
class Options:
    """The user's options for one plot, after they have been checked."""

    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xlim: Limits | None = None
    ylim: Limits | None = None
    xscale: str | None = None
    yscale: str | None = None
    bins: int | None = None
    by_level: Mapping[Any, Any] = field(default_factory=dict)  # the user's colour for each level
    style: Mapping[str, Any] = field(default_factory=dict)  # Matplotlib's options for the marks

    @classmethod
    def of(cls, given: Mapping[str, Any], features: Collection[Feature]) -> "Options":
        """Check the `given` keyword arguments against the `features` that the plot has."""
        style = {key: value for key, value in given.items() if key not in _SHARED}
        for key in style:
            if key in _OUR_SPELLINGS:
                raise LeastwiseError(f"There is no option '{key}'. Use {_OUR_SPELLINGS[key]}.")
        for key, need in _NEEDS.items():
            if given.get(key) is not None and key not in features:
                raise LeastwiseError(f"'{key}' needs {need}, which this plot does not have.")
        for key in ("xscale", "yscale"):
            if given.get(key) is not None:
                require_choice(key, given[key], ["linear", "log"])
        by_level = style.pop("color") if isinstance(style.get("color"), Mapping) else {}
        if by_level and "groups" not in features:
            raise LeastwiseError("A color for each level needs by=, in plot_fit or pairs.")
        return cls(
            title=_text("title", given.get("title")),
            xlabel=_text("xlabel", given.get("xlabel")),
            ylabel=_text("ylabel", given.get("ylabel")),
            xlim=_limits("xlim", given.get("xlim")),
            ylim=_limits("ylim", given.get("ylim")),
            xscale=given.get("xscale"),
            yscale=given.get("yscale"),
            bins=_bins(given.get("bins")),
            by_level=by_level,
            style=_style(style, features),
        )

    @property
    def bar_style(self) -> dict[str, Any]:
        """The style options that suit bars and stems, less any that has a value for each point."""
        shared = {key: self.style[key] for key in _FOR_BARS if key in self.style}
        return {key: x for key, x in shared.items() if np.ndim(x) == 0 or is_color_like(x)}

    def without_values_by_row(self) -> "Options":
        """These options, less any style that has a value for each row."""
        style = {
            key: x
            for key, x in self.style.items()
            if (np.ndim(x) == 0 or is_color_like(x)) and key not in _COLOUR_MAPPING
        }
        return replace(self, style=style)

    def colours(
        self, by: str, shown: Sequence[str], known: Sequence[str], label: Callable[[Any], str]
    ) -> list[Any]:
        """A colour for each level `shown`: the user's, or else a free one from the palette.

        `by` names the variable, and `known` lists all its levels. `label` turns a key of the user's
        `color={...}` into the name of a level.
        """
        chosen = {label(level): colour for level, colour in self.by_level.items()}
        for level, colour in chosen.items():
            if level not in known:
                raise LeastwiseError(
                    f"color names '{level}', which is no level of {by}. {suggestion(level, known)}"
                )
            if not is_color_like(colour):
                raise LeastwiseError(f"The color for '{level}' must be a colour, not {colour!r}.")
        taken = {to_hex(chosen[level]).upper() for level in shown if level in chosen}
        free = (colour for colour in PALETTE if colour not in taken)
        return [chosen[level] if level in chosen else next(free) for level in shown]


def _text(name: str, value: object) -> str | None:
    """A title or label, escaped for Matplotlib but with its line breaks kept."""
    if value is None:
        return None
    if not isinstance(value, str):
        raise LeastwiseError(f"{name} must be text, not {value!r}.")
    return "\n".join(map(as_plot_text, value.split("\n")))


def _limits(name: str, value: Any) -> Limits | None:
    """The two ends of an axis, each a number, a date, or None to leave that end automatic."""
    if value is None:
        return None
    if not isinstance(value, str | Mapping | set):  # these can be unpacked, but are not pairs
        with contextlib.suppress(TypeError, ValueError):
            low, high = map(_limit, value)
            if low is None or low != high:
                return low, high
    raise LeastwiseError(
        f"{name} must be two different numbers or dates, as in {name}=(0, 10), not {value!r}."
    )


def _limit(end: object) -> Limit:
    if isinstance(end, str | dt.date | np.datetime64):
        return np.datetime64(end.replace(tzinfo=None) if isinstance(end, dt.datetime) else end)
    if isinstance(end, Real) and math.isfinite(end):
        return float(end)
    if end is not None:
        raise ValueError(end)
    return None


def _bins(value: Any) -> int | None:
    if value is None:
        return None
    require_count("bins", value, least=1)
    if value > _MOST_BINS:
        raise LeastwiseError(f"bins can be at most {_MOST_BINS:,}, not {value:,}.")
    return int(value)


def _style(style: Mapping[str, Any], features: Collection[Feature]) -> dict[str, Any]:
    """The style options under Matplotlib's own names, for lines or else for points and bars."""
    is_line = "line" in features
    for key in style:
        is_known = hasattr(Line2D, f"set_{key}") if is_line else _is_for_points(key)
        if not is_known:
            known = [*_SHARED, "color", "alpha", "marker", "markersize"]
            raise LeastwiseError(f"This plot has no option '{key}'. {suggestion(key, known)}")
    try:
        given = normalize_kwargs(dict(style), Line2D) if is_line else _for_scatter(style)
    except TypeError as error:
        raise LeastwiseError(f"The style options do not fit together: {error}") from error
    if not is_line and "points" not in features:
        for key in style:
            if key not in (*_FOR_BARS, "lw"):
                raise LeastwiseError(f"'{key}' is for points, which this plot does not have.")
        if "color" in given and not is_color_like(given["color"]):
            raise LeastwiseError(f"color must be a colour, not {given['color']!r}.")
    if "c" not in given and (unused := sorted(_COLOUR_MAPPING & given.keys())):
        raise LeastwiseError(f"'{unused[0]}' needs c=, a number for each point.")
    return given


def _is_for_points(key: str) -> bool:
    named = {"s", "c", "marker", "markersize", "ms", *_COLOUR_MAPPING, *_LINE_SPELLINGS}
    return key in named or hasattr(PathCollection, f"set_{key}")


def _for_scatter(style: Mapping[str, Any]) -> dict[str, Any]:
    """The style options as `scatter` spells them. Its size `s` is the square of a `markersize`."""
    respelled = {_LINE_SPELLINGS.get(key, key): value for key, value in style.items()}
    given = normalize_kwargs(respelled, PathCollection)
    for key in {"markersize", "ms"} & given.keys():
        if "s" in given:
            raise LeastwiseError(f"'{key}' and 's' both give the size of the points. Keep one.")
        given["s"] = np.square(given.pop(key))
    return given
