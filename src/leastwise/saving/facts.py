"""What a saved model keeps in place of its rows, for adjusted means and for smearing.

The *margins* are the triangle of the model with the lower-order terms
that its interactions lack. The *occupancy* says which combinations of categories have rows. The
*smearing* factor takes the prediction of a logged response back to a mean. The *strength* of any
instruments is kept if the model's errors are robust.
"""

from typing import Any

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.design.design import Design
from leastwise.effects.dimensions import Dimension, Dimensions, label
from leastwise.effects.forecast import SMEARING, log_smearing
from leastwise.effects.grid import Mixture
from leastwise.effects.occupancy import OCCUPANCY, Occupancy, occupancy_of
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.margins import MARGINS, margin_triangle, with_margins
from leastwise.inference.instrument_strength import Strength, strength_of
from leastwise.saving.saved_triangles import loaded_triangle, saved_triangle
from leastwise.saving.schema import SavedFacts, SavedOccupancy, SavedStrength
from leastwise.support.records import require_agreement


def saved_facts(data: FittedData[Fit], kind: CovarianceKind | None) -> SavedFacts | None:
    """Return the facts, or None for a model loaded from a format that did not keep them.

    `kind` is the model's own kind of covariance.
    """
    if data.source is None and SMEARING not in data.remembered:
        return None
    margins, has_instruments = margin_triangle(data), bool(data.fit.design.formula.instruments)
    occupancy = occupancy_of(data)
    return SavedFacts(
        margins=saved_triangle(margins) if margins else None,
        occupancy=SavedOccupancy(
            nests=[(label(outer), label(inner)) for outer, inner in occupancy.nests],
            cells={label(d): values.tolist() for d, values in occupancy.cells.values.items()},
            weights=occupancy.cells.weights[:, 0].tolist(),
        ),
        strength=_saved_strength(strength_of(data, kind)) if kind and has_instruments else None,
        smearing=log_smearing(data),
    )


def loaded_facts(
    saved: SavedFacts | None, design: Design, kind: CovarianceKind | None
) -> dict[object, Any]:
    """Return the facts under the keys by which `FittedData.remembered` holds them."""
    if saved is None:
        return {}
    margins = saved.margins and loaded_triangle(saved.margins, with_margins(design).width + 2)
    occupancy = _loaded_occupancy(saved.occupancy, design)
    facts: dict[object, Any] = {MARGINS: margins, OCCUPANCY: occupancy, SMEARING: saved.smearing}
    if saved.strength:
        facts[Strength, kind] = _loaded_strength(saved.strength)
    return facts


def _saved_strength(strength: Strength) -> SavedStrength:
    def finite(value: float) -> float | None:
        return float(value) if np.isfinite(value) else None

    tests = {
        name: (finite(test.statistic), int(test.df), finite(test.df_residual))
        for name, test in strength.tests.items()
    }
    pieces = None
    if strength.pieces is not None and not np.isnan(strength.pieces).any():
        pieces = [(finite(low), finite(high)) for low, high in strength.pieces]
    return SavedStrength(tests=tests, pieces=pieces, is_robust=strength.is_robust)


def _loaded_strength(saved: SavedStrength) -> Strength:
    def number(value: float | None, otherwise: float) -> float:
        return otherwise if value is None else value

    tests = {
        name: FTest(number(statistic, np.nan), df, number(df_residual, np.nan))
        for name, (statistic, df, df_residual) in saved.tests.items()
    }
    pieces = None
    if saved.pieces is not None:
        pieces = [(number(low, -np.inf), number(high, np.inf)) for low, high in saved.pieces]
    return Strength(tests, pieces, saved.is_robust)


def _loaded_occupancy(saved: SavedOccupancy, design: Design) -> Occupancy:
    """Rebuild the occupancy, and check that it names only the design's categories and levels."""
    dimensions = Dimensions.of(design)
    every: list[Dimension] = [*dimensions.factors, *dimensions.columns]
    by_label = {label(d): d for d in every}
    require_agreement(by_label.keys() >= saved.cells.keys() >= set().union(*saved.nests), "cells")
    values = {by_label[name]: np.array(cell_values) for name, cell_values in saved.cells.items()}
    for dimension, cell_values in values.items():
        # A numeric column, which goes by its name, may hold any values. A factor holds level codes.
        are_levels = isinstance(dimension, str) or set(cell_values) <= set(
            range(len(dimension.levels))
        )
        require_agreement(are_levels and len(cell_values) == len(saved.weights) > 0, "cells")
    nests = [(by_label[outer], by_label[inner]) for outer, inner in saved.nests]
    return Occupancy(nests, Mixture(values, np.array(saved.weights)[:, None]))
