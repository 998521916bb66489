"""The commands. Each fits a model, calls one method, and prints."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

import leastwise as lw
from leastwise.cli.inputs import (
    ClusterBy,
    Files,
    Formula,
    Inputs,
    Vcov,
    covariance_kind,
    option,
    with_inputs,
)
from leastwise.data.files.writing import require_not_input
from leastwise.errors import LeastwiseError, require_choice, visible

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

AsJson = Annotated[bool, option("Print JSON.", "--json")]
Level = Annotated[float, option("The level of the intervals.")]
SaveTo = Annotated[Path | None, option("Save the model as JSON.", "--save", metavar="FILE")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"leastwise {lw.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Linear regression with R's formulas and R's answers."""


@app.command()
@with_inputs
def fit(
    inputs: Inputs,
    formula: Formula,
    files: Files,
    as_json: AsJson = False,
    vcov: Vcov = None,
    cluster: ClusterBy = None,
    save: SaveTo = None,
) -> None:
    """Fit a model and print R's summary."""
    model = inputs.fit(formula, files)
    summary = model.summary(covariance_kind(vcov, cluster))
    if save:
        model.save(save)
    print(_json(summary.to_dict()) if as_json else summary)


@app.command()
@with_inputs
def predict(
    inputs: Inputs,
    model: Annotated[
        str,
        typer.Argument(help="A formula, or a model saved by fit --save.", metavar="FORMULA|MODEL"),
    ],
    files: Annotated[
        list[str] | None,
        typer.Argument(
            help="The data to fit; after a saved model, the new data.", metavar="[FILE]..."
        ),
    ] = None,
    new: Annotated[str | None, option("The rows to predict.", metavar="FILE")] = None,
    interval: Annotated[str | None, option("confidence or prediction.", metavar="KIND")] = None,
    level: Level = 0.95,
    back_transform: Annotated[
        str | None, option("For log(y), give the median or the mean of y.", metavar="median|mean")
    ] = None,
    new_weights: Annotated[
        str | None, option("The new rows' weights, for prediction intervals.", metavar="EXPRESSION")
    ] = None,
    vcov: Vcov = None,
    cluster: ClusterBy = None,
    output: Annotated[
        Path | None, option("Write a .csv or .parquet file.", "--output", "-o", metavar="FILE")
    ] = None,
) -> None:
    """Predict new rows, from a formula and its data or from a saved model."""
    targets = [new] if new else []
    if "~" in model and not model.lower().endswith(".json"):
        if not files:
            raise LeastwiseError("After the formula, give the file to fit it to.")
        fitted = inputs.fit(model, files)
    else:
        fitted, targets = lw.load(model), [*(files or []), *targets]
        if not targets or inputs.weights or inputs.subset or inputs.contrast:
            raise LeastwiseError(
                "A saved model needs --new FILE, and takes no --weights, --subset or --contrast."
            )
        if output:
            require_not_input(output, [Path(model)])
    data = inputs.open(targets) if targets else None
    options: dict[str, Any] = {
        "interval": interval,
        "level": level,
        "vcov": covariance_kind(vcov, cluster),
        "weights": new_weights,
        "back_transform": back_transform,
    }
    if output:
        fitted.write_predictions(data, output, **options)
    else:
        print(fitted._forecast(data, **options).table().to_text())


@app.command()
@with_inputs
def check(inputs: Inputs, formula: Formula, files: Files, as_json: AsJson = False) -> None:
    """Say what is wrong with a model, and what to try."""
    result = inputs.fit(formula, files).check()
    fields = ("kind", "message", "remedy", "formulas", "rows", "terms")
    findings = [{name: getattr(finding, name) for name in fields} for finding in result.findings]
    print(_json({"findings": findings, "notes": result.notes}) if as_json else result)


@app.command()
@with_inputs
def plot(
    inputs: Inputs,
    formula: Formula,
    files: Files,
    output: Annotated[Path, option("A .png, .svg or .pdf file.", "--output", "-o", metavar="FILE")],
    which: Annotated[
        str,
        option(
            "Any of 1 to 6, studentized, leverage, histogram, predictors; or one of fit, added_variable, partial_residual.",
            metavar="LIST",
        ),
    ] = "1,2,3,5",
    x: Annotated[
        str | None, option("For fit: the predictor across the plot.", "--x", metavar="COLUMN")
    ] = None,
    by: Annotated[
        str | None, option("For fit: a line for each level of this.", metavar="COLUMN")
    ] = None,
) -> None:
    """Draw diagnostic plots, or the fit."""
    from leastwise.plots.export import save_figure, use_no_window

    use_no_window()
    model = inputs.fit(formula, files)
    if which == "fit" or x or by:
        figure = model.plot_fit(x, by)
    elif which in ("added_variable", "partial_residual"):
        figure = model.plot_partial(kind=which)
    else:
        figure = model.plot(
            [int(name) if name.isdecimal() else name for name in which.replace(",", " ").split()]
        )
    save_figure(figure, output, model._inputs())


@app.command()
@with_inputs
def report(
    inputs: Inputs,
    formula: Formula,
    files: Files,
    output: Annotated[Path, option("The HTML file.", "--output", "-o", metavar="FILE")],
    vcov: Vcov = None,
    cluster: ClusterBy = None,
) -> None:
    """Write one self-contained HTML page about a model."""
    inputs.fit(formula, files).report(output, covariance_kind(vcov, cluster))


@app.command()
@with_inputs
def anova(
    inputs: Inputs,
    formula: Formula,
    files: Files,
    kind: Annotated[int, option("1 (in order), 2 or 3.", "--type")] = 1,
    against: Annotated[
        str | None, option('Compare with this nested model, such as "~ . - x".', metavar="FORMULA")
    ] = None,
) -> None:
    """Test each term, or one model against another."""
    model = inputs.fit(formula, files)
    if against is None:
        print(model.anova(kind).to_text())
    else:
        print(lw.anova(*sorted([model.update(against), model], key=lambda each: each.rank)))


@app.command()
@with_inputs
def select(
    inputs: Inputs,
    formula: Formula,
    files: Files,
    direction: Annotated[str, option("both, forward or backward.")] = "both",
    criterion: Annotated[
        str | None,
        option(
            "aic (the default), bic, adj_r_squared or p. With --best-subsets: bic (the default), cp or adj_r_squared."
        ),
    ] = None,
    scope: Annotated[
        str | None, option('Terms that may be added, such as "~ .^2".', metavar="FORMULA")
    ] = None,
    keep: Annotated[
        list[str] | None, option("A term that must stay; repeat for more.", metavar="TERM")
    ] = None,
    enter: Annotated[float, option("With p: add below this.")] = 0.05,
    leave: Annotated[float, option("With p: drop above this.")] = 0.1,
    best_subsets: Annotated[
        bool, option("Search all subsets of the terms.", "--best-subsets")
    ] = False,
    save: SaveTo = None,
) -> None:
    """Choose terms, stepwise or from all subsets."""
    model = inputs.fit(formula, files)
    if best_subsets:
        if scope or keep:
            raise LeastwiseError("--best-subsets takes no --scope or --keep.")
        require_choice(
            "With --best-subsets, --criterion", criterion or "bic", ["bic", "cp", "adj_r_squared"]
        )
        subsets = model.best_subsets()
        chosen, path = subsets.model(criterion or "bic"), str(subsets)
    else:
        chosen = model.step(direction, criterion or "aic", scope, enter, leave, keep or ())
        path = str(chosen.steps)
    if save:
        chosen.save(save)
    print(f"{path}\n\nChosen: {visible(str(chosen.formula))}\n{chosen.summary()}")


@app.command()
@with_inputs
def explain(
    inputs: Inputs,
    formula: Formula,
    files: Files,
    at: Annotated[
        list[str] | None,
        option(
            "Where to work the intervals: a number, or NAME=VALUE for each predictor.",
            metavar="VALUE",
        ),
    ] = None,
    level: Level = 0.95,
    matrix: Annotated[
        bool, option("Use the matrix form even for one predictor.", "--matrix")
    ] = False,
) -> None:
    """Work a fit by the textbook formulas."""
    point = {
        name: _number_or_text(value)
        for name, _, value in (text.rpartition("=") for text in at or [])
    }
    print(inputs.fit(formula, files).explain(point.get("", point or None), level, matrix=matrix))


def _number_or_text(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text


def _json(value: Any) -> str:
    """JSON has no NaN or infinity, so they become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2)
