"""Matrices made straight from data: the model matrix, and correlations."""

from collections.abc import Mapping

import numpy as np

from leastwise.arrays import Labels, Matrix
from leastwise.data.chunk import Chunk
from leastwise.data.columns import Factor
from leastwise.data.opening import Data, open_source
from leastwise.data.source import Source
from leastwise.design.learn import learn_design
from leastwise.design.rows import dense_rows
from leastwise.display.table import Table
from leastwise.errors import LeastwiseError, listing, plural
from leastwise.fitting.arguments import make_recipe
from leastwise.fitting.fit import fit_design
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.formula.syntax import Name, call
from leastwise.inference.distributions import ratio
from leastwise.linalg.basics import column_norms


def model_matrix(
    formula: str | Formula, data: Data, *, contrasts: Mapping[str, str] | None = None
) -> Table:
    """The matrix X of a formula, for the complete rows. The formula needs no response."""
    source = open_source(data)
    recipe, source = make_recipe(parse_formula(formula, source.names), source)
    design = learn_design(recipe, source, contrasts)

    def encode(chunk: Chunk) -> tuple[Labels, Matrix]:
        rows = design.rows_of(recipe.frame(chunk))
        return rows.chunk.labels(), rows.matrix()[design.in_model]

    labels, parts = zip(*source.map(encode, recipe.columns, dense_rows(design.width)), strict=True)
    return Table.of_matrix(np.concatenate(labels), design.names, np.hstack(parts).T)


def cor(data: Data) -> Table:
    """Pearson correlations between the numeric columns, over the rows complete in all of them."""
    source = open_source(data)
    names = numeric_columns(source)
    *others, last = (call("as.numeric", Name(name)) for name in names)
    recipe, source = make_recipe(Formula(last, tuple(Term([x]) for x in others)), source)
    estimate = fit_design(learn_design(recipe, source), source)
    centred = estimate.triangle.centred
    lengths = column_norms(centred)
    unit = ratio(centred, np.where(lengths > estimate.solution.noise[1:], lengths, np.nan))
    matrix = np.clip(unit.T @ unit, -1, 1)
    np.fill_diagonal(matrix, np.rint(matrix.diagonal()))
    notes = []
    if skipped := [name for name in source.names if name not in names]:
        notes.append(f"Not numeric, so left out: {listing(skipped)}.")
    if dropped := estimate.tally.incomplete:
        notes.append(f"{plural(dropped, 'row')} with a missing value left out.")
    return Table.of_matrix(names, names, matrix, notes=notes)


def numeric_columns(source: Source) -> list[str]:
    kinds = source.schema(source.names).columns
    names = [name for name, column in kinds.items() if not isinstance(column, Factor)]
    if not names:
        raise LeastwiseError("The data has no numeric columns.")
    return names
