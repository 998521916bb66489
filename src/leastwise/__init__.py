"""Linear regression with R's formulas and R's answers, at any size, with advice in plain words."""

from leastwise.comparing import anova, compare
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.hac import NeweyWest
from leastwise.display.table import Table
from leastwise.errors import LeastwiseError, LeastwiseWarning
from leastwise.matrices import cor, model_matrix, pairs
from leastwise.model import LinearModel, lm, load
from leastwise.reading import read, scan
from leastwise.teaching.rrandom import RRandom

__version__ = "0.1.0"

__all__ = [
    "Cluster",
    "LeastwiseError",
    "LeastwiseWarning",
    "LinearModel",
    "NeweyWest",
    "RRandom",
    "Table",
    "anova",
    "compare",
    "cor",
    "lm",
    "load",
    "model_matrix",
    "pairs",
    "read",
    "scan",
]
