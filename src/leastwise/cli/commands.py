"""The commands. Each fits a model, calls one method, and prints."""

import json
import math
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from leastwise.api import compare as comparing
from leastwise.api.linear_model import LinearModel
from leastwise.api.loading import load
from leastwise.api.many_models import Models
from leastwise.cli.inputs import Inputs, named, number_or_text
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice, visible
from leastwise.support.writing import require_not_input

Command: TypeAlias = Callable[[Inputs, Namespace], None]


def fit(inputs: Inputs, options: Namespace) -> None:
    """Fit a model, or one for each group or response, and print R's summary."""
    model = inputs.fit_each(by=options.by or None)
    summary = model.summary()
    if options.save:
        model.save(options.save)
    print(_json(summary.to_dict()) if options.json else summary)


def predict(inputs: Inputs, options: Namespace) -> None:
    """Predict new rows, from a formula and its data or from a saved model."""
    new, overrides = [options.new] if options.new else [], {}
    if "~" in options.formula and not options.formula.lower().endswith(".json"):
        if not options.files:
            raise LeastwiseError("After the formula, give the file to fit it to.")
        model = inputs.fit()
        overrides = {"lines": None}  # those are of the file that was fitted
    else:
        model, new = load(options.formula), options.files + new
        if isinstance(model, Models):
            raise LeastwiseError(
                f"{options.formula} holds several models, and predict takes one. Open it in Python "
                "with lw.load."
            )
        if not new or options.weights or options.subset or options.contrast or options.estimator:
            raise LeastwiseError(
                "A saved model needs --new FILE, and takes no --weights, --subset, --contrast "
                "or --estimator."
            )
        if options.output:
            require_not_input(options.output, [Path(options.formula)])
    forecast = model._forecast(
        inputs.open(new, **overrides) if new else None,
        interval=options.interval,
        vcov=inputs.vcov,
        weights=options.new_weights,
        back_transform=options.back_transform,
        unseen=options.unseen,
        **{"level": options.level} if options.interval else {},
    )
    if options.output:
        forecast.write(options.output)
    else:
        print(forecast.table().to_text())


def check(inputs: Inputs, options: Namespace) -> None:
    """Say what is wrong with a model, and what to try."""
    result = inputs.fit().check()
    fields = ("kind", "message", "remedy", "formulas", "rows", "terms")
    found = {
        key: [{name: getattr(finding, name) for name in fields} for finding in getattr(result, key)]
        for key in ("findings", "remarks")
    }
    print(_json({**found, "notes": result.notes}) if options.json else result)


def plot(inputs: Inputs, options: Namespace) -> None:
    """Draw diagnostic plots, or the fit."""
    from leastwise.plots.export import save_figure, use_no_window

    use_no_window()
    model, which = inputs.fit(), options.which
    if which == "fit" or options.x or options.by:
        figure = model.plot_fit(options.x, options.by)
    elif which in ("added_variable", "partial_residual"):
        figure = model.plot_partial(kind=which)
    else:
        names = (which or "").replace(",", " ").split()
        panels = [int(name) if name.isdecimal() else name for name in names]
        figure = model.plot(None if which is None else panels)
    save_figure(figure, options.output, model._inputs())


def report(inputs: Inputs, options: Namespace) -> None:
    """Write one self-contained HTML page about a model."""
    inputs.fit().report(options.output)


def anova(inputs: Inputs, options: Namespace) -> None:
    """Test each term, or one model against another."""
    model = inputs.fit()
    if options.against is None:
        print(model.anova(options.type).to_text())
    else:
        both = [model.update(options.against), model]
        print(comparing.anova(*sorted(both, key=lambda each: -each.df_residual)))


def effects(inputs: Inputs, options: Namespace) -> None:
    """Estimate slopes, adjusted means, their differences, or a function of the coefficients."""
    if options.adjust and not options.pairwise:
        raise LeastwiseError("--adjust goes with --pairwise.")
    if options.estimate and (options.by or options.at):
        raise LeastwiseError("--estimate takes no --by or --at.")
    model, by = inputs.fit(), options.by or None
    given = named("--at", options.at).items()
    at = {name: [_setting(model, name, x) for x in texts.split(",")] for name, texts in given}
    shared = {"at": at or None, "level": options.level}
    if options.estimate:
        table = model.estimate(options.estimate, level=options.level)
    elif options.pairwise:
        table = model.pairwise(options.pairwise, by, adjust=options.adjust or "tukey", **shared)
    elif options.means:
        table = model.means(options.means, by, **shared)
    else:
        table = model.slopes(options.slopes or None, by, **shared)
    _show(table, options.format)


def compare(inputs: Inputs, options: Namespace) -> None:
    """Set models side by side, in a table to publish."""
    models = [inputs.fit()]
    for change in options.others:
        models.append(inputs.fit(str(models[-1].formula.updated(change))))
    table = comparing.compare(
        *models,
        **{name: getattr(options, name) or None for name in ("keep", "drop", "indicate")},
        rename=named("--rename", options.rename),
        digits=options.digits,
        stars=not options.no_stars,
        intervals=options.intervals,
        level=options.level,
    )
    _show(table, options.format)


def select(inputs: Inputs, options: Namespace) -> None:
    """Choose terms, stepwise or from all subsets, or shrink them by ridge or the lasso."""
    folds = {name: getattr(options, name) for name in ("folds", "seed", "groups", "time")}
    if "penalty" in inputs.estimator.option_names:
        _penalize(inputs, options, folds)
        return
    model = inputs.fit()
    if options.best_subsets:
        if options.scope or options.keep:
            raise LeastwiseError("--best-subsets takes no --scope or --keep.")
        criterion = options.criterion or "bic"
        require_choice(
            "With --best-subsets, --criterion", criterion, ["bic", "cp", "adj_r_squared"]
        )
        subsets = model.best_subsets()
        chosen, path = subsets.model(criterion), str(subsets)
    else:
        rules = {name: getattr(options, name) for name in ("scope", "enter", "leave", "keep")}
        chosen = model.step(options.direction, options.criterion or "aic", **rules)
        path = str(chosen.steps)
    validation = _validation(chosen, folds)
    if options.save:
        chosen.save(options.save)
    print(f"{path}\n\nChosen: {visible(str(chosen.formula))}\n{chosen.summary()}{validation}")


def _penalize(inputs: Inputs, options: Namespace, folds: dict[str, Any]) -> None:
    if options.scope or options.keep or options.criterion or inputs.vcov:
        raise LeastwiseError(
            f"--{options.estimator} takes no --scope, --keep, --criterion, --vcov or --cluster."
        )
    model = inputs.fit()
    validation = _validation(model, folds)
    if options.save:
        model.save(options.save)
    print(f"{model}{validation}")


def _validation(model: LinearModel, folds: dict[str, Any]) -> str:
    is_asked = any(folds[name] is not None for name in ("folds", "groups", "time"))
    return f"\n{model.cross_validate(**folds)}" if is_asked else ""


def explain(inputs: Inputs, options: Namespace) -> None:
    """Work a fit by the textbook formulas."""
    model, pairs = inputs.fit(), (text.rpartition("=") for text in options.at)
    point = {name: _setting(model, name, value) for name, _, value in pairs}
    print(model.explain(point.get("", point or None), options.level, matrix=options.matrix))


def _show(table: Table, form: str) -> None:
    print(getattr(table, f"to_{form}")().rstrip("\n"))


def _setting(model: LinearModel, name: str, text: str) -> Any:
    """A level such as 01 or 1.10 stays as it is written."""
    design = model._fit.design
    of_factor = (v.levels for x, v in design.variables.items() if x.text == name)
    levels = set(design.text_levels().get(name, ())).union(*of_factor)
    return text if text in levels else number_or_text(text)


def _json(value: Any) -> str:
    """JSON has no NaN or infinity, so they become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2, default=str)  # a key may be a date
