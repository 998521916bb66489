"""Absorbed effects, saved with all that a prediction needs."""

import itertools
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from leastwise.design.effect_levels import EffectLevels
from leastwise.design.ids import Ids
from leastwise.estimators.absorbed.effects import AbsorbedEffects
from leastwise.fitting.linearization import Linearization
from leastwise.support.arrays import Labels
from leastwise.support.records import Count, MatrixRows, Number, Record, require_agreement


class SavedEffect(Record):
    place: Count  # in the formula
    levels: list[list[Number] | list[str]]  # by variable
    remainders: list[list[Number] | None] = []  # of levels that have too many digits for a float
    values: Annotated[list[Number], Field(min_length=1)]
    null: MatrixRows


class SavedEffects(Record):
    effects: Annotated[list[SavedEffect], Field(min_length=1)]
    sets: list[Annotated[list[list[Count]], Field(min_length=2, max_length=2)]]
    rank: Count
    is_rank_exact: bool
    singletons: Count
    total_squares: Number


def saved_effects(linearization: Linearization) -> dict[str, Any]:
    """The absorbed effects, as values that JSON holds."""
    found, design = linearization.effects, linearization.design
    assert isinstance(found, AbsorbedEffects)
    effects = [
        SavedEffect(
            place=design.formula.absorbed.index(levels.effect),
            levels=[(x.real if np.iscomplexobj(x) else x).tolist() for x in levels.values()],
            remainders=[x.imag.tolist() if np.iscomplexobj(x) else None for x in levels.values()],
            values=values.tolist(),
            null=null.T.tolist(),
        )
        for levels, values, null in zip(found.levels, found.values, found.null, strict=True)
    ]
    return SavedEffects(
        effects=effects,
        sets=[[a.tolist(), b.tolist()] for a, b in found.sets.values()],
        rank=int(found.rank),
        is_rank_exact=found.is_rank_exact,
        singletons=found.singletons,
        total_squares=found.total_squares,
    ).model_dump()


def with_saved_effects(linearization: Linearization, record: object) -> Linearization:
    """The linearization of a saved model, with the effects that `saved_effects` wrote."""
    saved, design = SavedEffects.model_validate(record), linearization.design
    aliased = len(linearization.solution.aliased)
    absorbed, sizes = design.formula.absorbed, [len(x.values) for x in saved.effects]
    pairs = list(itertools.combinations(range(len(sizes)), 2))
    agreements = [
        sorted(x.place for x in saved.effects) == list(range(len(absorbed))),
        max(sizes) <= saved.rank <= sum(sizes),
        [tuple(map(len, x)) for x in saved.sets] == [(sizes[j], sizes[k]) for j, k in pairs],
        all(set(a) == set(b) == set(range(len(set(b)))) for a, b in saved.sets),
    ]
    require_agreement(all(agreements), "absorbed effects")
    levels = []
    for x in saved.effects:
        lengths = {len(each) for each in [x.values, *x.levels, *x.null]}
        is_shaped = (len(x.levels), len(x.null)) == (len(absorbed[x.place]), 1 + aliased)
        require_agreement(is_shaped and len(lengths) == 1, "absorbed effects")
        labels = list(map(_labels, x.levels, x.remainders or [None] * len(x.levels)))
        is_distinct = len(set(zip(*labels, strict=True))) == len(x.values)
        require_agreement(is_distinct and len(labels) == len(x.levels), "absorbed effects")
        ids = [Ids.joined([Ids(each, np.arange(len(each)))]) for each in labels]
        levels.append(EffectLevels(absorbed[x.place], ids))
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
        response_squares=saved.total_squares,
    )
    return replace(linearization, effects=effects)


def _labels(levels: list[float] | list[str], remainders: list[float] | None) -> Labels:
    labels = np.array(levels, object if isinstance(levels[0], str) else float)
    return labels if remainders is None else labels.astype(float) + 1j * np.array(remainders)
