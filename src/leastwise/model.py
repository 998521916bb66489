"""`lm`, and the model that it returns."""

from collections.abc import Mapping
import numpy as np
from leastwise.data.opening import open_source
from leastwise.design.learn import learn_design
from leastwise.fitting.arguments import make_recipe
from leastwise.fitting.fit import fit_design
from leastwise.formula.formula import parse_formula
from leastwise.display.named import NamedValues
from leastwise.display.table import Table
from leastwise.inference import coefficients
from leastwise.inference.covariance import Covariance
from leastwise.inference.summary import *
from leastwise.inference.prediction import *
from leastwise.diagnostics.fitted_rows import FittedRows
from leastwise.diagnostics.residuals import summarise_residuals


def lm(formula, data, *, weights=None, subset=None, contrasts=None):
    source = open_source(data, keep=True)
    recipe, source = make_recipe(parse_formula(formula, source.names), source, weights, subset)
    return LinearModel(fit_design(learn_design(recipe, source, contrasts), source), source)


class LinearModel:
    def __init__(s, e, src):
        s._e = e
        s._s = src
        s._r = FittedRows(e, src)
        s._c = Covariance.classical(e)

    def __getattr__(s, n):
        return getattr(s._e, n)

    coef = property(lambda s: NamedValues(s._e.design.names, s._e.coefficients))
    aic = property(lambda s: s._e.information_criterion(2))
    bic = property(lambda s: s._e.information_criterion(np.log(s.nobs)))

    def tidy(s, level=0.95):
        return coefficients.tidy(s._c, level)

    def confint(s, level=0.95):
        return coefficients.confint(s._c, level)

    def summary(s):
        return Summary(s._c, summarise_residuals(s._r))

    def fitted(s):
        return s._r.gather(lambda c: c.fitted)

    def residuals(s):
        return s._r.gather(lambda c: c.residuals)

    def __str__(s):
        return brief_text(s._e)

    def predict(s, new, interval=None, level=0.95):
        return np.hstack(
            [p.values for p in Predictor(s._c, interval, level).over(open_source(new))]
        ).T
