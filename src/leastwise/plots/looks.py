"""Colours, markers, and text that fits."""

from collections.abc import Sequence
from typing import Any

from leastwise.support.display.escape import as_plot_text

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, VERMILION = PALETTE[:2]
AMBER = PALETTE[4]
GREY = "#666666"
MARKERS = "os^DvPX*<>"  # groups differ in their markers as well as in their colours
# The style of reference lines, which lie under the data.
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "zorder": 1.5}
MOST_GROUPS = len(PALETTE)


def short(text: object, most: int) -> str:
    """The text cut to at most `most` characters, and escaped for Matplotlib."""
    return as_plot_text(_cut(str(text), most))


def short_and_distinct(texts: Sequence[str], most: int) -> list[str]:
    """The texts as `short` gives them, unless that would make two of them alike.

    They then lose their middles and not their ends, and keep as much as tells them apart.
    """
    cut = [_cut(text, most) for text in texts]
    while len(set(cut)) < len(set(texts)):
        head, tail = most // 3, most - most // 3 - 1
        cut = [x if len(x) <= most else f"{x[:head]}…{x[-tail:]}" for x in texts]
        most += 4
    return list(map(as_plot_text, cut))


def as_sentence(formula: object) -> str:
    """A formula as the first sentence of a caption, cut short if it is long."""
    return _cut(f"{formula}.", 150)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def two_decimals(value: float) -> str:
    """A number to two decimals, with a true minus sign, and no sign if it rounds to zero."""
    return f"{value:z.2f}".replace("-", "−")
