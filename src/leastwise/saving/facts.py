"""What a saved model keeps in place of its rows, for adjusted means and for smearing.

There are three such facts. The *margins* are the triangle of the model with the lower-order terms
that its interactions lack. The *occupancy* says which combinations of categories have rows. The
*smearing* factor takes the prediction of a logged response back to a mean.
"""

from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.effects.dimensions import Dimension, Dimensions, label
from leastwise.effects.forecast import SMEARING, log_smearing
from leastwise.effects.grid import Mixture
from leastwise.effects.occupancy import OCCUPANCY, Occupancy, occupancy_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.margins import MARGINS, margin_triangle, with_margins
from leastwise.saving.saved_triangles import loaded_triangle, saved_triangle
from leastwise.saving.schema import SavedFacts, SavedOccupancy
from leastwise.support.records import require_agreement


def saved_facts(data: FittedData[Fit]) -> SavedFacts | None:
    """Return the facts, or None for a model loaded from a format that did not keep them."""
    if data.source is None and SMEARING not in data.remembered:
        return None
    margins = margin_triangle(data)
    occupancy = occupancy_of(data)
    return SavedFacts(
        margins=saved_triangle(margins) if margins else None,
        occupancy=SavedOccupancy(
            nests=[(label(outer), label(inner)) for outer, inner in occupancy.nests],
            cells={label(d): values.tolist() for d, values in occupancy.cells.values.items()},
            weights=occupancy.cells.weights[:, 0].tolist(),
        ),
        smearing=log_smearing(data),
    )


def loaded_facts(saved: SavedFacts | None, design: Design) -> dict[object, Any]:
    """Return the facts under the keys by which `FittedData.remembered` holds them."""
    if saved is None:
        return {}
    margins = saved.margins and loaded_triangle(saved.margins, with_margins(design).width + 2)
    occupancy = _loaded_occupancy(saved.occupancy, design)
    return {MARGINS: margins, OCCUPANCY: occupancy, SMEARING: saved.smearing}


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
