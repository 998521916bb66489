"""What every fitting function does with its arguments, whichever estimator it uses."""

from typing import Any

from leastwise.api.groups.fits import Fits
from leastwise.api.linear_model import model_of
from leastwise.api.many_models import Models
from leastwise.api.model.base import Names
from leastwise.api.slips import require_formula_first
from leastwise.covariance.kinds import OwnCovariance, Vcov, kind_of
from leastwise.data.opening import Data, open_source
from leastwise.design.contrasts import Contrasts
from leastwise.design.grouping import columns_for_dot, parse_by
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.responses import recipes_of
from leastwise.formula.formula import Formula
from leastwise.inference.summary_notes import lookalike_levels
from leastwise.selection.history import History
from leastwise.support.errors import warn


def fit_formula(
    estimator: Estimator,
    formula: str | Formula,
    data: Data,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    by: Names | None = None,
    unit: PerRow = None,
    time: PerRow = None,
) -> Any:
    """Fit a formula with any estimator. The other arguments are those of `lm`.

    Return one model or, with `by` or with several responses, a `Models`.
    """
    require_formula_first(formula, data)
    kind = kind_of(vcov)
    source = open_source(data, keep=True)
    ways = parse_by(by, source)  # the expressions that define the groups
    if ways:
        source = source.chosen_by([name for way in ways for name in way.names()])
    parsed = estimator.parsed(formula, columns_for_dot(formula, ways, source))
    estimator = estimator.for_formula(parsed)
    estimator.require_suitable(parsed)
    per_row = {"weights": weights, "subset": subset, "unit": unit, "time": time}

    if estimator.has_several_responses(parsed):
        recipes, source = recipes_of(parsed, source, **per_row)
        return Models(Fits.fitted(estimator, parsed, recipes, source, ways, contrasts, kind))
    recipe, source = make_recipe(parsed, source, **per_row)
    if ways:
        return Models(Fits.fitted(estimator, parsed, {"": recipe}, source, ways, contrasts, kind))
    fitted = estimator.fit_recipe(recipe, source, contrasts)
    for note in lookalike_levels(fitted.fit.design):
        warn(note)
    return model_of(fitted, History(vcov=OwnCovariance.of(fitted, kind)))
