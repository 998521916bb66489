"""Reading back what a plot drew."""

import numpy as np
from matplotlib.collections import PathCollection


def clouds(ax):
    return [each for each in ax.collections if isinstance(each, PathCollection)]


def points(ax):
    return np.concatenate([np.asarray(each.get_offsets()) for each in clouds(ax)])


def texts(artists):
    return [each.get_text() for each in artists]
