"""`summary` and `contrasts` of data that has not been fitted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from leastwise.api.linear_model import LinearModel
from leastwise.data.opening import is_vector, open_source
from leastwise.design.contrasts import as_contrast, contrast_table
from leastwise.design.description import describe
from leastwise.design.learn import learn_design
from leastwise.design.recipe import recipe_for
from leastwise.formula.formula import parse_formula
from leastwise.inference.summary import Summary
from leastwise.support.display.descriptions import DataSummary, Description
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError


def summary(values: Any) -> Description | DataSummary | Summary:
    """Summarise a column, a table or a model, as R's `summary` does.

    Numbers and times get their quartiles and mean. Other columns get counts.

    Args:
        values: One column, any kind of data that `lm` takes, or a fitted model.
    """
    if isinstance(values, LinearModel):
        return values.summary()
    if is_vector(values):
        return describe(open_source({"values": values}))["values"]
    return DataSummary(describe(open_source(values)))


def contrasts(values: Sequence[Any], kind: Any = "treatment") -> Table:
    """Return the matrix by which `lm` would code these values as a factor, a row for each level.

    Args:
        values: The values of one column.
        kind: `"treatment"`, `"sum"`, `"helmert"`, `"poly"`, or a matrix.
    """
    if not is_vector(values):
        raise LeastwiseError(
            'contrasts takes the values of one column, as in lw.contrasts(data["f"]).'
        )
    source = open_source({"values": values})
    design = learn_design(recipe_for(parse_formula("~ factor(values)"), source), source)
    levels = design.factor("values").levels
    return contrast_table(as_contrast(kind, "the values", levels), levels)
