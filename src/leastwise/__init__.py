"""Linear regression with R's formulas and R's answers, at any size, with advice in plain words."""

from typing import TYPE_CHECKING

from leastwise.advice.findings import Check, Finding
from leastwise.api.compare import anova, compare
from leastwise.api.correlations import cor, model_matrix, pairs
from leastwise.api.describe import contrasts, summary
from leastwise.api.glm import GeneralizedModel, glm
from leastwise.api.gls import gls
from leastwise.api.groups.summaries import Summaries
from leastwise.api.ivreg import InstrumentalModel, ivreg
from leastwise.api.lasso import PenalizedModel, lasso, ridge
from leastwise.api.linear_model import LinearModel
from leastwise.api.lm import lm
from leastwise.api.lmer import MixedModel, lmer
from leastwise.api.loading import load
from leastwise.api.many_models import Models
from leastwise.api.read import read, scan
from leastwise.api.results import BoxCox, Comparison, Subsets
from leastwise.api.rlm import RobustModel, rlm
from leastwise.covariance.bootstrap import Bootstrap
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.driscoll_kraay import DriscollKraay
from leastwise.covariance.hac import NeweyWest
from leastwise.covariance.survey import Survey
from leastwise.diagnostics.cross_validation import CrossValidation
from leastwise.diagnostics.named_tests import NamedTest
from leastwise.formula.formula import Formula
from leastwise.inference.hypothesis import Hypothesis
from leastwise.inference.lack_of_fit import LackOfFit
from leastwise.inference.summary import Summary
from leastwise.support.display.descriptions import DataSummary, Description
from leastwise.support.display.named import NamedValues
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, LeastwiseWarning
from leastwise.teaching.matrix_form import Explanation
from leastwise.teaching.one_way import OneWayExplanation
from leastwise.teaching.rrandom import RRandom
from leastwise.teaching.simple_form import SimpleExplanation

if TYPE_CHECKING:
    from leastwise.api.classifier import Classifier as Classifier
    from leastwise.api.regressor import Regressor as Regressor
else:

    def __getattr__(name: str) -> object:
        """scikit-learn is optional and slow to import, so its classes wait to be asked for."""
        if name not in ("Classifier", "Regressor"):
            raise AttributeError(f"module 'leastwise' has no attribute '{name}'")
        from importlib import import_module

        try:
            import_module("sklearn")
        except ImportError as error:
            raise LeastwiseError(
                f"lw.{name} needs scikit-learn. Run: pip install 'leastwise[sklearn]'"
            ) from error
        return getattr(import_module(f"leastwise.api.{name.lower()}"), name)


__version__ = "0.2.0"

__all__ = [
    "Bootstrap",
    "BoxCox",
    "Check",
    "Cluster",
    "Comparison",
    "CrossValidation",
    "DataSummary",
    "Description",
    "DriscollKraay",
    "Explanation",
    "Finding",
    "Formula",
    "GeneralizedModel",
    "Hypothesis",
    "InstrumentalModel",
    "LackOfFit",
    "LeastwiseError",
    "LeastwiseWarning",
    "LinearModel",
    "MixedModel",
    "Models",
    "NamedTest",
    "NamedValues",
    "NeweyWest",
    "OneWayExplanation",
    "PenalizedModel",
    "RRandom",
    "RobustModel",
    "SimpleExplanation",
    "Subsets",
    "Summaries",
    "Summary",
    "Survey",
    "Table",
    "anova",
    "compare",
    "contrasts",
    "cor",
    "glm",
    "gls",
    "ivreg",
    "lasso",
    "lm",
    "lmer",
    "load",
    "model_matrix",
    "pairs",
    "read",
    "ridge",
    "rlm",
    "scan",
    "summary",
]
