"""One predictor at a time, with the others allowed for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.coding import CodedTerm
from leastwise.diagnostics.cases import Cases
from leastwise.effects.predictors import Predictor, named_predictor, predictors_of
from leastwise.errors import LeastwiseError, require_choice, suggestion
from leastwise.plots.canvas import VERMILION, AxesArgument, caption, name_axes, name_levels, panels
from leastwise.plots.labels import label_points, most_extreme
from leastwise.plots.marks import Pen, jitter

KINDS = ("added_variable", "partial_residual")


def plot_partial(
    cases: Cases,
    terms: str | Sequence[str] | None,
    kind: str,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    require_choice("kind", kind, KINDS)
    names, pen = [terms] if isinstance(terms, str) else terms, Pen.of(cases, style)
    if kind == "added_variable":
        places = _coefficients(cases, names)
        figure, axes = panels(len(places), ax)
        for each, place in zip(axes, places, strict=True):
            _added_variable(each, cases, pen, place)
        sentence = (
            "Added-variable plots: both axes are adjusted for the other columns, "
            "and the line's slope is the coefficient."
        )
    else:
        parts = _components(cases, names)
        figure, axes = panels(len(parts), ax)
        for each, (predictor, own) in zip(axes, parts, strict=True):
            _partial_residual(each, cases, pen, predictor, own)
        sentence = (
            "Partial residuals: where the solid smooth leaves the dashed fit, "
            "the predictor needs another shape."
        )
    caption(figure, ax, [sentence], pen.approximations(smooths=kind == "partial_residual"))
    return figure


def _coefficients(cases: Cases, names: Sequence[str] | None) -> list[int]:
    """Places among the kept columns, for terms or single coefficients."""
    design, kept = cases.estimate.design, cases.estimate.solution.kept.tolist()
    known = {name: [j] for j, name in enumerate(design.column_names)} | {
        t.term.label: list(t.columns) for t in design.terms
    }
    for name in names or []:
        if name not in known:
            raise LeastwiseError(f"The model has no term '{name}'. {suggestion(str(name), known)}")
    wanted = (
        range(1, design.width + 1) if names is None else [j for name in names for j in known[name]]
    )
    return [kept.index(j) for j in wanted if j in kept]


def _added_variable(ax: Axes, cases: Cases, pen: Pen, place: int) -> None:
    """A column's residual on the others is Q times its row of R⁻¹, so nothing is refitted."""
    design, solution = cases.estimate.design, cases.estimate.solution
    direction, slope = solution.root[place], solution.coefficients[place]
    x = direction @ cases.rows.q / (direction @ direction)
    y = cases.rows.errors + slope * x
    ax.margins(0.06, 0.09)
    pen.points(ax, x, y)
    ax.axline((0, 0), slope=slope, color=VERMILION, linewidth=1.6, zorder=3)
    label_points(
        ax,
        x,
        y,
        cases.labels,
        np.union1d(most_extreme(np.abs(cases.rows.errors), 2), most_extreme(np.abs(x), 2)),
    )
    name_axes(
        ax,
        f"{design.column_names[solution.kept[place]]} | others",
        f"{design.formula.response} | others",
    )


def _components(
    cases: Cases, names: Sequence[str] | None
) -> list[tuple[Predictor, list[CodedTerm]]]:
    """Predictors whose terms involve no other, with those terms: x and I(x^2) make one curve."""
    design, every = cases.estimate.design, predictors_of(cases)
    columns = [(term, design.recipe.columns_of(term.term.variables)) for term in design.terms]
    parts = []
    for predictor in (
        every if names is None else [named_predictor(every, name, cases) for name in names]
    ):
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
    ax: Axes, cases: Cases, pen: Pen, predictor: Predictor, terms: Sequence[CodedTerm]
) -> None:
    solution = cases.estimate.solution
    slopes = solution.spread(solution.coefficients)
    component = np.sum(
        [slopes[term.columns] @ cases.rows.rows.product(term.parts) for term in terms], axis=0
    )
    component -= component[cases.is_sampled].mean()
    y = component + cases.rows.residuals
    x, firsts = np.unique(predictor.values, return_index=True)
    if predictor.levels:
        pen.points(ax, jitter(predictor.values), y)
        ax.hlines(
            component[firsts],
            x - 0.3,
            x + 0.3,
            color="black",
            linestyle="--",
            linewidth=1.4,
            zorder=3,
        )
        name_levels(ax, predictor.levels)
    else:
        pen.points(ax, predictor.values, y)
        ax.plot(x, component[firsts], color="black", linestyle="--", linewidth=1.4, zorder=3)
        pen.smooth(ax, predictor.values, y)
    name_axes(ax, predictor.name, "Component + residual")
