"""Absorbed effects, saved with all that a prediction needs."""

import itertools
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from leastwise.design.effect_levels import EffectLevels
from leastwise.estimators.absorbed.effects import AbsorbedEffects
from leastwise.estimators.level_record import SavedLevels
from leastwise.fitting.linearization import Linearization
from leastwise.formula.formula import Term
from leastwise.support.records import Count, MatrixRows, Number, Record, require_agreement


class SavedEffect(SavedLevels):
    """One absorbed effect. Each innermost list has an entry for every level."""

    place: Count  # the effect's position among those after the | in the formula
    values: Annotated[list[Number], Field(min_length=1)]  # the estimates
    null: MatrixRows  # `AbsorbedEffects.null`, transposed


class SavedEffects(Record):
    """The saved form of `AbsorbedEffects`, whose fields of the same names are described there."""

    effects: Annotated[list[SavedEffect], Field(min_length=1)]
    # For each pair of effects, the connected set of every level of the one and of the other.
    sets: list[Annotated[list[list[Count]], Field(min_length=2, max_length=2)]]
    rank: Count
    is_rank_exact: bool
    singletons: Count
    unvarying: Count = 0
    total_squares: Number


def saved_effects(linearization: Linearization) -> dict[str, Any]:
    """Return the absorbed effects as values that JSON holds."""
    absorbed, design = linearization.effects, linearization.design
    assert isinstance(absorbed, AbsorbedEffects)
    effects = [
        SavedEffect(
            place=design.formula.absorbed.index(levels.effect),
            **SavedLevels.fields_of(levels),
            values=values.tolist(),
            null=null.T.tolist(),
        )
        for levels, values, null in zip(
            absorbed.levels, absorbed.values, absorbed.null, strict=True
        )
    ]
    return SavedEffects(
        effects=effects,
        sets=[[a.tolist(), b.tolist()] for a, b in absorbed.sets.values()],
        rank=int(absorbed.rank),
        is_rank_exact=absorbed.is_rank_exact,
        singletons=absorbed.singletons,
        unvarying=absorbed.unvarying,
        total_squares=absorbed.total_squares,
    ).model_dump()


def with_saved_effects(linearization: Linearization, record: object) -> Linearization:
    """Return the linearization of a saved model, with the effects that `saved_effects` wrote.

    The record comes from a file, so its parts are checked against each other and the formula.
    """
    saved = SavedEffects.model_validate(record)
    design = linearization.design
    absorbed = design.formula.absorbed
    sizes = [len(effect.values) for effect in saved.effects]
    pairs = list(itertools.combinations(range(len(sizes)), 2))

    has_each_effect = sorted(x.place for x in saved.effects) == list(range(len(absorbed)))
    has_possible_rank = max(sizes) <= saved.rank <= sum(sizes)
    set_sizes = [(len(a), len(b)) for a, b in saved.sets]
    has_set_for_each_level = set_sizes == [(sizes[j], sizes[k]) for j, k in pairs]
    # Both effects of a pair have levels in every set, and the sets are numbered from 0.
    are_sets_numbered = all(set(a) == set(b) == set(range(len(set(b)))) for a, b in saved.sets)
    require_agreement(
        has_each_effect and has_possible_rank and has_set_for_each_level and are_sets_numbered,
        "absorbed effects",
    )

    aliased = len(linearization.solution.aliased)
    levels = [_loaded_levels(x, absorbed[x.place], aliased) for x in saved.effects]
    effects = AbsorbedEffects(
        levels,
        design.recipe.learned,
        values=[np.array(x.values) for x in saved.effects],
        sets={
            pair: (np.array(a), np.array(b)) for pair, (a, b) in zip(pairs, saved.sets, strict=True)
        },
        null=[np.transpose(x.null) for x in saved.effects],
        rank=saved.rank,
        is_rank_exact=saved.is_rank_exact,
        singletons=saved.singletons,
        unvarying=saved.unvarying,
        response_squares=saved.total_squares,
    )
    return replace(linearization, effects=effects)


def _loaded_levels(saved: SavedEffect, effect: Term, aliased: int) -> EffectLevels:
    """Check and rebuild the levels of one effect. `aliased` counts the fit's aliased columns."""
    count = len(saved.values)
    require_agreement(list(map(len, saved.null)) == [count] * (1 + aliased), "absorbed effects")
    return saved.loaded(effect, count, "absorbed effects")
