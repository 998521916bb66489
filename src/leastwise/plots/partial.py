"""Added-variable and partial-residual plots, which show one predictor adjusted for the others."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.coding import CodedTerm
from leastwise.effects.predictors import Predictor, named_predictor, predictors_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.inference.summary_notes import inseparable
from leastwise.plots.canvas import AxesArgument, drawing, name_axes
from leastwise.plots.groupings import effects_that_hide
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.looks import VERMILION
from leastwise.plots.marks import Pen, jitter
from leastwise.plots.outcomes import is_generalized
from leastwise.plots.row_residuals import unless_separated
from leastwise.plots.rulers import Ruler, scale_features
from leastwise.plots.style_options import Options
from leastwise.support.arrays import Mask
from leastwise.support.errors import LeastwiseError, as_names, listing, require_choice, suggestion

_DASHED: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.4, "zorder": 3}
_FAR = 10  # a working residual is huge at this many times the weighted mean of their sizes


def plot_partial(
    sample: Sample,
    terms: str | Sequence[str] | None,
    kind: str,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    """Draw a panel of the given `kind` for each of `terms`, or for all if that is None."""
    require_choice("kind", kind, ["added_variable", "partial_residual"])
    names = None if terms is None else as_names("terms", terms)
    plot = _added_variables if kind == "added_variable" else _partial_residuals
    return plot(sample, names, ax, style)


def instrument_caution(fit: Fit) -> list[str]:
    """The sentence that a plot of an instrumented fit against its raw predictors needs, if any."""
    if not (endogenous := fit.design.formula.endogenous):
        return []
    return [
        f"With instruments, the residuals may be correlated with {listing(endogenous)}, so the "
        "fit need not follow the points."
    ]


def _added_variables(
    sample: Sample, names: Sequence[str] | None, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    sample.fit.require(Has.TESTS, "An added-variable plot")
    places = _coefficient_places(sample, names)
    pen = Pen.of(sample, Options.of(style, ["points"]))
    with drawing(len(places), ax, pen.options) as sheet:
        for each, place in zip(sheet.axes, places, strict=True):
            _added_variable(each, sample, pen, place)
        sentence = (
            "Added-variable plots: both axes are adjusted for the other columns, "
            "and the line's slope is the coefficient."
        )
        if endogenous := sample.fit.design.formula.endogenous:
            sentence += (
                f" Only the part of {listing(endogenous)} that the instruments predict is used."
            )
        sentences = [sentence, *_residual_notes(sample), sample.names.caution or ""]
        sheet.caption(sentences, [pen.approximations(smooths=False)])
    return sheet.figure


def _partial_residuals(
    sample: Sample, names: Sequence[str] | None, ax: AxesArgument, style: Mapping[str, Any]
) -> Figure:
    parts = _components(sample, names)
    options = Options.of(style, ["points", *scale_features([x for x, _ in parts])])
    pen = Pen.of(sample, options)
    with drawing(len(parts), ax, options) as sheet:
        is_hidden = _is_far_and_light(sample)
        for each, (predictor, own) in zip(sheet.axes, parts, strict=True):
            _partial_residual(each, sample, pen, predictor, own, is_hidden)
        sentence = (
            "Partial residuals: where the solid smooth leaves the dashed fit, "
            "the predictor needs another shape."
        )
        # Instruments part the smooth from the fit even if the shape is right.
        (sentence,) = instrument_caution(sample.fit) or [sentence]
        essential = [pen.approximations()]
        if is_hidden.any():
            essential.append("Rows with huge residuals and little weight count only in the smooth.")
        sheet.caption([sentence, *_residual_notes(sample)], essential)
    return sheet.figure


def _is_far_and_light(sample: Sample) -> Mask:
    """Which rows have working residuals so large that drawing them would flatten all the rest.

    An event that was given a chance of 1 in 1,000 has a residual of 1,000, and hardly any weight.
    """
    weights = sample.regressors.weights if is_generalized(sample.fit) else None
    if weights is None:
        return np.zeros(sample.matrix.size, bool)
    sizes = np.abs(sample.working.residuals)
    usual = np.average(sizes, weights=weights * sample.stands_for)
    return np.asarray((sizes > _FAR * usual) & (weights < np.average(weights, weights=weights)))


def _residual_notes(sample: Sample) -> list[str]:
    if sample.fit.effects.random_levels:
        return ["Random effects are taken out, unless the predictor is constant in their groups."]
    if not is_generalized(sample.fit):
        return []
    notes = [f"The residuals are working ones, on the {sample.fit.link.name} scale."]
    if sample.fit.infinite_columns:
        notes.append("Infinite estimates, and the rows behind them, are left out.")
    return notes


def _coefficient_places(sample: Sample, names: Sequence[str] | None) -> list[int]:
    """The positions among the kept columns of the named terms or coefficients.

    With no names, these are the positions of all but the intercept.
    """
    design = sample.fit.design
    kept = sample.fit.kept.tolist()
    known = {name: [j] for j, name in enumerate(design.column_names)}
    known |= {term.term.label: list(term.columns) for term in design.terms}
    for name in names or []:
        if name not in known:
            raise LeastwiseError(f"The model has no term '{name}'. {suggestion(str(name), known)}")
    wanted = range(1, design.width + 1) if names is None else [j for x in names for j in known[x]]
    infinite = sample.fit.infinite_columns
    if wanted and all(j in infinite for j in wanted):
        raise LeastwiseError(
            "An added-variable plot needs a finite slope, but there is separation, and no finite "
            f"estimate exists for {listing(design.column_names[j] for j in wanted)}."
        )
    return [kept.index(j) for j in wanted if j in kept and j not in infinite]


def _added_variable(ax: Axes, sample: Sample, pen: Pen, place: int) -> None:
    """Draw the added-variable plot of the coefficient at `place` among the kept columns.

    With r the column's row of R⁻¹, its residual on the other columns is Q r / ‖r‖², so nothing is
    refitted. Under a family, the plot is that of the last weighted regression of the fitting.
    """
    fit, design = sample.fit, sample.fit.design
    direction = fit.estimated.coordinates[place]
    slope = fit.estimated.values[place]
    length = math.hypot(*direction)
    x = direction / length @ sample.q / length
    residuals, response = sample.weighted_residuals, str(design.formula.response)
    if is_generalized(fit):
        residuals, response = unless_separated(sample, sample.score_factors), "Working response"
    elif fit.effects.random_levels:
        only_column = np.eye(design.width + 1, 1, -fit.kept[place])
        (column,) = sample.matrix.times(only_column, 0 * fit.shift)
        residuals = residuals + sample.matrix.weighted(effects_that_hide(sample, column))
    y = residuals + slope * x
    ax.margins(0.06, 0.09)
    pen.points(ax, x, y)
    ax.axline((0, 0), slope=slope, color=VERMILION, linewidth=1.6, zorder=3)
    extremes = [most_extreme(np.abs(each), 2) for each in (residuals, x)]
    label_points(ax, x, y, sample.labels, np.union1d(*extremes))
    name = design.column_names[fit.kept[place]]
    partners = inseparable(fit).get(fit.kept[place])
    title = f"Cannot be separated from {partners}" if partners else ""
    name_axes(ax, f"{name} | others", f"{response} | others", title)


def _components(
    sample: Sample, names: Sequence[str] | None
) -> list[tuple[Predictor, list[CodedTerm]]]:
    """Each predictor whose terms involve no other predictor, paired with those terms.

    So x and I(x^2) make one component. A predictor in an interaction is skipped, or refused if it
    is among the `names`.
    """
    design = sample.fit.design
    every = predictors_of(sample)
    columns = [(term, design.recipe.columns_of(term.term.variables)) for term in design.terms]
    parts = []
    chosen = every if names is None else [named_predictor(every, x, sample, "terms") for x in names]
    for predictor in chosen:
        if all(used == [predictor.name] for _, used in columns if predictor.name in used):
            parts.append((predictor, [term for term, used in columns if predictor.name in used]))
        elif names is not None:
            raise LeastwiseError(
                f"{predictor.name} is part of an interaction, "
                "so it has no single partial residual. Use plot_fit(x, by=)."
            )
    if not parts:
        raise LeastwiseError(
            "Partial residuals need a predictor that is in no interaction. Use plot_fit(x, by=)."
        )
    return parts


def _partial_residual(
    ax: Axes,
    sample: Sample,
    pen: Pen,
    predictor: Predictor,
    terms: Sequence[CodedTerm],
    is_hidden: Mask,
) -> None:
    """Draw a predictor's centred component plus the working residuals, against the predictor.

    The component is the part of the linear predictor that comes from its `terms`. The rows that
    `is_hidden` marks get no point.
    """
    slopes = np.zeros(sample.fit.design.width + 1)
    slopes[sample.fit.kept] = sample.fit.estimated.values
    component = np.sum([slopes[t.columns] @ sample.matrix.product(t.parts) for t in terms], axis=0)
    component -= component[sample.is_sampled].mean()
    weights = None
    if is_generalized(sample.fit):
        component = unless_separated(sample, component)
        y = component + sample.working.residuals
        # A working residual is huge where its weight is tiny, and must not drag the smooth.
        weights = sample.regressors.weights
    else:
        y = component + sample.residuals / sample.fit.link.slope(sample.linear)
        y += effects_that_hide(sample, predictor.values)
        if sample.fit.has(Has.MEAN_ERROR_OF_ZERO):
            # The fit is of the mean. A smooth that discounts outliers would follow the bulk of
            # skewed errors, and so leave a fit whose shape is right.
            weights = np.ones(len(y)) if sample.matrix.weights is None else sample.matrix.weights
    ruler = Ruler.of("x", predictor, pen.options.xscale)
    ruler.lay(ax)
    places = ruler.places(predictor.values)
    known = np.flatnonzero(~np.isnan(component))
    x, firsts = np.unique(places[known], return_index=True)
    firsts = known[firsts]
    shown = np.where(is_hidden, np.nan, y)
    if predictor.levels:
        pen.points(ax, jitter(places), shown)
        ax.hlines(component[firsts], x - 0.3, x + 0.3, **_DASHED)
    else:
        pen.points(ax, places, shown)
        ax.plot(x, component[firsts], **_DASHED)
        pen.smooth(ax, places, y, weights)
    name_axes(ax, predictor.name, "Component + residual")
