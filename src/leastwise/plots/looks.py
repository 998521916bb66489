"""Colours, markers, and text that fits."""

from typing import Any

from leastwise.support.display.escape import as_plot_text

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, VERMILION = PALETTE[:2]
GREY = "#666666"
MARKERS = "os^DvPX*<>"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "zorder": 1.5}
MOST_GROUPS = len(PALETTE)


def short(text: object, most: int) -> str:
    return as_plot_text(_cut(str(text), most))


def as_sentence(formula: object) -> str:
    """For a caption."""
    return _cut(f"{formula}.", 150)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def two_decimals(value: float) -> str:
    """With a true minus sign, and none before a zero."""
    return f"{value:z.2f}".replace("-", "−")
