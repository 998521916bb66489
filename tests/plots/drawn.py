"""Reading back what a plot drew."""

import numpy as np
from matplotlib.collections import PathCollection


def clouds(ax):
    return [each for each in ax.collections if isinstance(each, PathCollection)]


def points(ax):
    return np.concatenate([np.asarray(each.get_offsets()) for each in clouds(ax)])


def texts(artists):
    return [each.get_text() for each in artists]


def band(shading):
    """The places along a shaded band, with its lower and upper limits."""
    x, y = shading.get_paths()[0].vertices.T
    places = np.unique(x)
    return places, *np.transpose([(y[x == each].min(), y[x == each].max()) for each in places])
