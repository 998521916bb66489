"""Writing a model."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

from leastwise.arrays import Matrix
from leastwise.design.design import Design
from leastwise.estimators.ols import LeastSquares
from leastwise.files.writing import replacing
from leastwise.saving.schema import FORMAT, VERSION, SavedModel, SavedTally
from leastwise.selection.history import History


def save(
    fit: LeastSquares, history: History, path: str | os.PathLike[str], inputs: Iterable[Path]
) -> None:
    triangle, solution, steps = fit.triangle, fit.solution, history.steps
    assert history.residuals is not None
    record = {
        "format": FORMAT,
        "version": VERSION,
        "design": _design(fit.design),
        "triangle": {
            "r": _upper(triangle.r),
            "shift": triangle.shift.tolist(),
            "slack": triangle.slack.tolist(),
            "count": triangle.count,
            "products_high": triangle.exact and _upper(triangle.exact.high),
            "products_low": triangle.exact and _upper(triangle.exact.low),
        },
        "tally": {name: getattr(fit.observations, name) for name in SavedTally.model_fields},
        "solution": {
            "coefficients": solution.coefficients.tolist(),
            "shifted_coefficients": solution.shifted_coefficients.tolist(),
            "rss": solution.rss,
        },
        "covariates": {name: x.typical for name, x in fit.observations.covariates.items()},
        "residual_names": list(history.residuals.names),
        "residuals": list(history.residuals.values),
        "chosen_by": history.chosen_by,
        "steps": steps
        and {
            "moves": steps.rows,
            "columns": {
                name: [x if math.isfinite(x) else None for x in values.tolist()]
                for name, values in steps.items()
            },
        },
    }
    with replacing(path, inputs) as scratch:
        scratch.write_text(
            SavedModel.model_validate(record).model_dump_json() + "\n", encoding="utf-8"
        )


def _design(design: Design) -> dict[str, object]:
    recipe, formula = design.recipe, design.formula
    return {
        "formula": {
            "response": str(formula.response),
            "terms": [[variable.text for variable in term.variables] for term in formula.terms],
            "intercept": formula.intercept,
            "offsets": [offset.text for offset in formula.offsets],
            "typed": formula.typed,
        },
        "columns": sorted(recipe.data_columns),
        "weights": recipe.weights and recipe.weights.text,
        "subset": recipe.subset and recipe.subset.text,
        "also_complete": [variable.text for variable in recipe.also_complete],
        "statistics": dict(recipe.learned),
        "subset_statistics": dict(recipe.learned_for_subset),
        "variables": {
            v.expression.text: {
                "suffixes": list(v.suffixes),
                "levels": list(v.levels),
                "contrast": v.contrast,
            }
            for v in map(design.variables.__getitem__, formula.predictors)
        },
        "kinds": dict(design.kinds),
    }


def _upper(matrix: Matrix) -> list[list[float]]:
    return [row[i:].tolist() for i, row in enumerate(matrix)]
