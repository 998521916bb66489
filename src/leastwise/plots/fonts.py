"""Other installed fonts, for the characters that the usual one lacks."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def add_fallbacks(axes: Sequence[Axes], others: Iterable[Text]) -> None:
    """Add fallback fonts to the texts that need them, in the `axes` and among the `others`.

    No global setting of Matplotlib changes.
    """
    for text in [*others, *(text for ax in axes for text in _texts_of(ax))]:
        if families := _families_for(text.get_text()):
            text.set_fontfamily([*text.get_fontfamily(), *families])
    for axis in (axis for ax in axes for axis in (ax.xaxis, ax.yaxis)):
        labels = [tick.label1 for tick in axis.majorTicks]
        if families := _families_for("".join(label.get_text() for label in labels)):
            axis.set_tick_params(labelfontfamily=[*labels[0].get_fontfamily(), *families])


def _texts_of(ax: Axes) -> list[Text]:
    legend = ax.get_legend()
    in_legend = [legend.get_title(), *legend.get_texts()] if legend else []
    return [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *in_legend]


def _families_for(text: str) -> list[str]:
    """The installed font families that supply the characters which the default font lacks."""
    if text.isascii():
        return []
    usual = font_manager.get_font(font_manager.findfont(FontProperties()))
    missing = (x for x in text if not x.isascii() and not usual.get_char_index(ord(x)))
    return list(dict.fromkeys(filter(None, map(_family_with, missing))))


@functools.cache
def _family_with(character: str) -> str | None:
    """The name of the first installed font family that has this character, or None."""
    for font in _installed():
        with contextlib.suppress(OSError, RuntimeError):
            if FT2Font(font.fname).get_char_index(ord(character)):
                _supply_weights(font)
                return font.name
    return None


def _supply_weights(font: FontEntry) -> None:
    """Register the font as both regular and bold, wherever its family lacks that weight.

    Many fallback fonts come in one weight, and Matplotlib would complain at each text.
    """
    present = {each.weight for each in fontManager.ttflist if each.name == font.name}
    fontManager.ttflist += [replace(font, weight=x) for x in (400, 700) if x not in present]


@functools.cache
def _installed() -> list[FontEntry]:
    """One font of each family, those without serifs first."""
    # Matplotlib's list dates from its first run, and lacks the fonts installed since.
    for path in set(font_manager.findSystemFonts()) - {x.fname for x in fontManager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            fontManager.addfont(path)
    fonts = sorted(
        fontManager.ttflist,
        key=lambda x: ("Sans" not in x.name, x.name, x.style != "normal", x.weight != 400),
    )
    firsts: dict[str, FontEntry] = {}
    for font in fonts:
        # The Last Resort font claims every character, but draws only placeholder boxes.
        if not font.name.replace(" ", "").lstrip(".").startswith("LastResort"):
            firsts.setdefault(font.name, font)
    return list(firsts.values())
