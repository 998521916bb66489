"""The commands. Each fits a model, calls one method, and prints.

The docstring of each command is also its `--help` text.
"""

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
from leastwise.cli.inputs import ESTIMATOR_FLAGS, Inputs, number_or_text, parse_assignments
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
    print(_as_json(summary.to_dict()) if options.json else summary)


def predict(inputs: Inputs, options: Namespace) -> None:
    """Predict new rows, from a formula and its data or from a saved model."""
    new = [options.new] if options.new else []
    overrides = {}
    if "~" in options.formula and not options.formula.lower().endswith(".json"):
        if not options.files:
            raise LeastwiseError("After the formula, give the file to fit it to.")
        model = inputs.fit()
        overrides = {"lines": None}  # --lines describes the fitted file, and not the new one
    else:
        model = load(options.formula)
        new = options.files + new
        if isinstance(model, Models):
            raise LeastwiseError(
                f"{options.formula} holds several models, and predict takes one. Open it in Python "
                "with lw.load."
            )
        fitting = ("weights", "subset", "unit", "time", "estimator", *ESTIMATOR_FLAGS)
        if not new or options.contrast or any(getattr(options, x) is not None for x in fitting):
            raise LeastwiseError(
                "A saved model needs --new FILE, and takes no --weights, --subset, --contrast "
                "or --estimator, nor an estimator's options such as --family."
            )
        if options.output:
            require_not_input(options.output, [Path(options.formula)])
    level = {"level": options.level} if options.interval else {}
    forecast = model._forecast(
        inputs.open(new, **overrides) if new else None,
        interval=options.interval,
        vcov=inputs.vcov,
        weights=options.new_weights,
        back_transform=options.back_transform,
        unseen=options.unseen,
        **level,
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
        "findings": [{name: getattr(x, name) for name in fields} for x in result.findings],
        "remarks": [{name: getattr(x, name) for name in fields} for x in result.remarks],
        "notes": result.notes,
    }
    print(_as_json(found) if options.json else result)


def plot(inputs: Inputs, options: Namespace) -> None:
    """Draw diagnostic plots, or the fit."""
    from leastwise.plots.export import save_figure, use_no_window

    use_no_window()
    model = inputs.fit()
    which = options.which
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
    for name in ("estimate", "event_study", "att"):
        if getattr(options, name) and (options.by or options.at):
            raise LeastwiseError(f"--{name.replace('_', '-')} takes no --by or --at.")
    model = inputs.fit()
    by = options.by or None
    at = {}
    for name, texts in parse_assignments("--at", options.at).items():
        at[name] = [_predictor_value(model, name, text) for text in texts.split(",")]
    shared = {"at": at or None, "level": options.level}
    if options.estimate:
        table = model.estimate(options.estimate, level=options.level)
    elif options.event_study:
        table = model.event_study(level=options.level)
    elif options.att:
        table = model.att(level=options.level)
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
        keep=options.keep or None,
        drop=options.drop or None,
        indicate=options.indicate or None,
        rename=parse_assignments("--rename", options.rename),
        digits=options.digits,
        stars=not options.no_stars,
        intervals=options.intervals,
        level=options.level,
    )
    _show(table, options.format)


def select(inputs: Inputs, options: Namespace) -> None:
    """Choose terms, stepwise or from all subsets, or shrink them by ridge or the lasso."""
    folds = {name: getattr(options, name) for name in ("folds", "seed", "groups")}
    folds["time"] = options.periods
    if "penalty" in inputs.estimator.option_names:
        _select_by_penalty(inputs, options, folds)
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
        chosen = subsets.model(criterion)
        path = str(subsets)
    else:
        rules = {name: getattr(options, name) for name in ("scope", "enter", "leave", "keep")}
        chosen = model.step(options.direction, options.criterion or "aic", **rules)
        path = str(chosen.steps)
    validation = _cross_validation_text(chosen, folds)
    if options.save:
        chosen.save(options.save)
    print(f"{path}\n\nChosen: {visible(str(chosen.formula))}\n{chosen.summary()}{validation}")


def _select_by_penalty(inputs: Inputs, options: Namespace, folds: dict[str, Any]) -> None:
    """Run `select` for the lasso or ridge, where the penalty takes the place of a search."""
    if options.scope or options.keep or options.criterion or inputs.vcov:
        raise LeastwiseError(
            f"--{options.estimator} takes no --scope, --keep, --criterion, --vcov or --cluster."
        )
    model = inputs.fit()
    validation = _cross_validation_text(model, folds)
    if options.save:
        model.save(options.save)
    print(f"{model}{validation}")


def _cross_validation_text(model: LinearModel, folds: dict[str, Any]) -> str:
    """Return the model's cross-validation as text, or "" if no option asked for one."""
    is_asked = any(folds[name] is not None for name in ("folds", "groups", "time"))
    return f"\n{model.cross_validate(**folds)}" if is_asked else ""


def explain(inputs: Inputs, options: Namespace) -> None:
    """Work a fit by the textbook formulas."""
    model = inputs.fit()
    pairs = (text.rpartition("=") for text in options.at)
    point = {name: _predictor_value(model, name, value) for name, _, value in pairs}
    at = point.get("", point or None)  # a bare value, with no NAME=, has the empty name
    print(model.explain(at, options.level, matrix=options.matrix))


def _show(table: Table, form: str) -> None:
    """Print a table in the format that `--format` names."""
    print(getattr(table, f"to_{form}")().rstrip("\n"))


def _predictor_value(model: LinearModel, name: str, text: str) -> Any:
    """Return the value that `text` gives the predictor `name`: one of its levels, or a number.

    Levels are tried first, so that one such as 01 or 1.10 stays as it is written.
    """
    design = model._fit.design
    levels = set(design.text_levels().get(name, ()))
    for expression, variable in design.variables.items():
        if expression.text == name:
            levels.update(variable.levels)
    return text if text in levels else number_or_text(text)


def _as_json(value: Any) -> str:
    """Return a value as JSON text. JSON has no NaN or infinity, so those become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2, default=str)  # a group's key may be a date
