"""What a mixed model saves: its variances, and the predicted effects of every level."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from leastwise.estimators.level_record import SavedLevels
from leastwise.estimators.mixed.effects import FactorEffects
from leastwise.estimators.mixed.factors import RandomFactor, random_factors
from leastwise.estimators.mixed.mixed_fit import Variances
from leastwise.estimators.reestimated import CoefficientShift
from leastwise.estimators.shift_record import SavedShift
from leastwise.fitting.linearization import Linearization
from leastwise.support.records import MatrixRows, Number, require_agreement, sized_matrix

_PART = "random effects"
_MATRICES = ("to_own_units", "root", "values", "std_errors")


class SavedFactor(SavedLevels):
    """The saved form of `FactorEffects`, whose fields of the same names are described there."""

    label: str
    to_own_units: MatrixRows
    root: MatrixRows
    values: Annotated[MatrixRows, Field(min_length=1)]
    std_errors: MatrixRows

    def effects_of(self, factor: RandomFactor) -> FactorEffects:
        width, count = len(factor.names), len(self.values[0])
        shapes = zip(_MATRICES, (width, width, count, count), strict=True)
        matrices = (sized_matrix(getattr(self, name), size, width, _PART) for name, size in shapes)
        return FactorEffects(factor, self.loaded(factor.group, count, _PART), *matrices)


class SavedMixedFit(SavedShift):
    factors: list[SavedFactor]
    changes: Annotated[MatrixRows, Field(min_length=1)]
    log_likelihood: Number
    residual_squares: Annotated[Number, Field(gt=0)]
    is_flat: bool


def saved_state(shift: CoefficientShift, found: Variances) -> dict[str, Any]:
    factors = [
        {
            "label": each.factor.label,
            **SavedLevels.fields_of(each.levels),
            **{name: getattr(each, name).tolist() for name in _MATRICES},
        }
        for each in found.factors
    ]
    fields = vars(found) | {"factors": factors, "changes": found.changes.tolist()}
    return SavedMixedFit.state_of(shift, **fields)


def restored(start: Linearization, state: Mapping[str, Any]) -> tuple[CoefficientShift, Variances]:
    saved = SavedMixedFit.model_validate(state)
    factors = {factor.label: factor for factor in random_factors(start.design)}
    require_agreement(sorted(x.label for x in saved.factors) == sorted(factors), _PART)
    effects = [each.effects_of(factors[each.label]) for each in saved.factors]
    shift = saved.shift_from(start)
    changes = sized_matrix(saved.changes, 1 + shift.meat.size + sum(x.root.size for x in effects))
    return shift, Variances(
        effects, changes, saved.log_likelihood, saved.residual_squares, saved.is_flat
    )
