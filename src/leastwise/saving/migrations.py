"""Bringing a model that an earlier release saved up to the present format."""

from typing import Any

import pydantic_core

from leastwise.design.operand import FORMAT_1
from leastwise.fitting.folds import BY_GROUP, IN_TIME
from leastwise.saving import schema
from leastwise.support.records import require_agreement


def migrated(content: str | bytes) -> schema.SavedModel:
    """A model of format version 1 or 2, as one of the present version."""
    record = pydantic_core.from_json(content)
    record["estimator"] = _estimator_of(record)
    saved = schema.SavedModel.model_validate_json(pydantic_core.to_json(record))
    if saved.version == 1:
        _from_version_1(saved.design)
    _from_version_2(saved)
    return saved


def _from_version_1(design: schema.SavedDesign) -> None:
    """Version 1 read every time in UTC, and widened every number to float64."""
    kinds = design.kinds
    design.zones = {name: "UTC" for name in kinds if kinds[name] == "seconds"}
    kinds |= {name: "float64" for name in kinds if kinds[name] == "numbers"}
    design.statistics[FORMAT_1] = list[str]()


def _from_version_2(saved: schema.SavedModel) -> None:
    design, vcov = saved.design, saved.vcov
    if not saved.chosen_by:  # then only cbind() held a model to the rows of other variables
        design.other_responses, design.also_complete = design.also_complete, []
    if vcov and isinstance(vcov.kind, schema.SavedCR1):
        is_one_way = len(vcov.kind.by) < 2
        clusters = (vcov.df or 0) + 1
        vcov.kind.is_default = clusters >= 30 or not is_one_way
        vcov.kind.advises_cr2 = clusters < 50 and is_one_way


def _estimator_of(record: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had an entry for each kind of estimator. Take them out, and make one of them."""
    absorption, departure, penalty = (
        record.pop(key, None) for key in ("absorption", "departure", "penalty")
    )
    require_agreement(sum(map(bool, (absorption, departure, penalty))) <= 1, "estimator")
    if departure:
        name = departure.pop("method")
        departure.pop("slight" if name == "ar1" else "rho", None)
        return {"name": name, "options": {}, "state": departure}
    if penalty:
        name, options = penalty.pop("method"), {"penalty": penalty.pop("choice")}
        # The groups or times of the folds were not kept. These names ask the user for them again.
        if penalty["folds"].endswith(BY_GROUP):
            options["groups"] = "`(groups)`"
        elif penalty["folds"].endswith(IN_TIME):
            options["time"] = "`(time)`"
        return {"name": name, "options": options, "state": penalty}
    return {"name": "lm", "options": {}, "state": absorption or {}}
