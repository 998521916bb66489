"""One predictor at a time, with the others allowed for."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.coding import CodedTerm
from leastwise.effects.predictors import Predictor, named_predictor, predictors_of
from leastwise.errors import LeastwiseError, require_choice, suggestion
from leastwise.fitting.sample import Sample
from leastwise.inference.notes import inseparable
from leastwise.plots.canvas import VERMILION, AxesArgument, caption, name_axes, name_levels, panels
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.marks import Pen, jitter

_DASHED: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.4, "zorder": 3}


def plot_partial(
    sample: Sample,
    terms: str | Sequence[str] | None,
    kind: str,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    require_choice("kind", kind, ["added_variable", "partial_residual"])
    names, pen = [terms] if isinstance(terms, str) else terms, Pen.of(sample, style)
    if kind == "added_variable":
        places = _coefficients(sample, names)
        figure, axes = panels(len(places), ax)
        for each, place in zip(axes, places, strict=True):
            _added_variable(each, sample, pen, place)
        sentence = (
            "Added-variable plots: both axes are adjusted for the other columns, "
            "and the line's slope is the coefficient."
        )
    else:
        parts = _components(sample, names)
        figure, axes = panels(len(parts), ax)
        for each, (predictor, own) in zip(axes, parts, strict=True):
            _partial_residual(each, sample, pen, predictor, own)
        sentence = (
            "Partial residuals: where the solid smooth leaves the dashed fit, "
            "the predictor needs another shape."
        )
    is_labelled = kind == "added_variable"
    sentences = [sentence, (sample.names.caution or "") * is_labelled]
    caption(figure, ax, sentences, pen.approximations(smooths=not is_labelled))
    return figure


def _coefficients(sample: Sample, names: Sequence[str] | None) -> list[int]:
    """Places among the kept columns, for terms or single coefficients."""
    design, kept = sample.fit.design, sample.fit.kept.tolist()
    known = {name: [j] for j, name in enumerate(design.column_names)}
    known |= {term.term.label: list(term.columns) for term in design.terms}
    for name in names or []:
        if name not in known:
            raise LeastwiseError(f"The model has no term '{name}'. {suggestion(str(name), known)}")
    wanted = range(1, design.width + 1) if names is None else [j for x in names for j in known[x]]
    return [kept.index(j) for j in wanted if j in kept]


def _added_variable(ax: Axes, sample: Sample, pen: Pen, place: int) -> None:
    """A column's residual on the others is Q times its row of R⁻¹, so nothing is refitted."""
    fit, design = sample.fit, sample.fit.design
    direction, slope = fit.estimated.coordinates[place], fit.estimated.values[place]
    length = math.hypot(*direction)
    x = direction / length @ sample.q / length
    y = sample.weighted_residuals + slope * x
    ax.margins(0.06, 0.09)
    pen.points(ax, x, y)
    ax.axline((0, 0), slope=slope, color=VERMILION, linewidth=1.6, zorder=3)
    extremes = [most_extreme(np.abs(each), 2) for each in (sample.weighted_residuals, x)]
    label_points(ax, x, y, sample.labels, np.union1d(*extremes))
    name, partners = design.column_names[fit.kept[place]], inseparable(fit).get(fit.kept[place])
    title = f"Cannot be separated from {partners}" if partners else ""
    name_axes(ax, f"{name} | others", f"{design.formula.response} | others", title)


def _components(
    sample: Sample, names: Sequence[str] | None
) -> list[tuple[Predictor, list[CodedTerm]]]:
    """Predictors whose terms involve no other, with those terms: x and I(x^2) make one curve."""
    design, every = sample.fit.design, predictors_of(sample)
    columns = [(term, design.recipe.columns_of(term.term.variables)) for term in design.terms]
    parts = []
    for predictor in every if names is None else [named_predictor(every, x, sample) for x in names]:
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
    ax: Axes, sample: Sample, pen: Pen, predictor: Predictor, terms: Sequence[CodedTerm]
) -> None:
    slopes = np.zeros(sample.fit.design.width + 1)
    slopes[sample.fit.kept] = sample.fit.estimated.values
    component = np.sum([slopes[t.columns] @ sample.matrix.product(t.parts) for t in terms], axis=0)
    component -= component[sample.is_sampled].mean()
    y = component + sample.residuals
    x, firsts = np.unique(predictor.values, return_index=True)
    if predictor.levels:
        pen.points(ax, jitter(predictor.values), y)
        ax.hlines(component[firsts], x - 0.3, x + 0.3, **_DASHED)
        name_levels(ax, predictor.levels)
    else:
        pen.points(ax, predictor.values, y)
        ax.plot(x, component[firsts], **_DASHED)
        pen.smooth(ax, predictor.values, y)
    name_axes(ax, predictor.name, "Component + residual")
