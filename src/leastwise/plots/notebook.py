"""Keeping the figures of a notebook's cell in the order in which they were drawn."""

import sys
import traceback

from IPython.display import display
from matplotlib import pyplot
from matplotlib.figure import Figure


def show_earlier_figures(figure: Figure) -> None:
    """If `figure` is the value of its cell, first show the figures that were drawn before it.

    A notebook shows a cell's value before the figures that are still open, so the last plot would
    come out first. At any other time the earlier figures are left alone, since they may be
    unfinished or already shown.
    """
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    is_value_of_cell = any(caller is sys.displayhook for caller in callers)
    if not (is_value_of_cell and pyplot.isinteractive()):
        return
    for earlier in map(pyplot.figure, pyplot.get_fignums()):
        if earlier is figure:
            return
        display(earlier)
        pyplot.close(earlier)
