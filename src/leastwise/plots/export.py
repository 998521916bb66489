"""Figures as files and as pictures inside a page."""

import base64
import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from leastwise.plots.layout import lay_out
from leastwise.support.errors import require_choice
from leastwise.support.writing import replacing


def use_no_window() -> None:
    matplotlib.use("agg")


def save_figure(figure: Figure, path: Path, inputs: Iterable[Path]) -> None:
    """Write a figure in the format of the path's suffix, whole or not at all.

    `inputs` are the files of the data, which must not be overwritten.
    """
    require_choice("The suffix of a picture", path.suffix.lower(), [".png", ".svg", ".pdf", ".jpg"])
    kind = path.suffix.lower()[1:]
    picture = io.BytesIO()  # the figure is drawn in memory, as the PDF writer hides a failed write
    # A picture may be replaced later only if it names Matplotlib, as all but a JPEG do by default.
    signed: dict[str, Any] = {"pil_kwargs": {"comment": "Matplotlib"}} if kind == "jpg" else {}
    with replacing(path, "picture", inputs) as scratch:
        figure.savefig(picture, dpi=130, format=kind, **signed)
        scratch.write_bytes(picture.getvalue())


def as_data_uri(draw: Callable[[Axes], object], size: tuple[float, float] = (4.4, 3.5)) -> str:
    """A PNG of the one panel that `draw` fills, as a data URI.

    The figure is made without pyplot, so that no window or notebook shows it.
    """
    figure = Figure(figsize=size, dpi=160)
    FigureCanvasAgg(figure)  # one renderer then measures and draws
    # Legends are placed before the margins are fitted, so these start near their final values.
    figure.subplots_adjust(0.14, 0.14, 0.97, 0.92)
    draw(figure.add_subplot())
    lay_out(figure, figure.axes, may_grow=False)
    image = io.BytesIO()
    figure.savefig(
        image,
        format="png",
        dpi="figure",
        metadata={"Software": None},
        pil_kwargs={"compress_level": 3},
    )
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
