"""Bringing a model that an earlier release saved up to the present format."""

from typing import Any

import pydantic_core

from leastwise.design.operand import FORMAT_1
from leastwise.fitting.folds import BY_GROUP, IN_TIME
from leastwise.saving import schema
from leastwise.support.records import require_agreement


def migrated(content: str | bytes) -> schema.SavedModel:
    """Parse the JSON of a model of format version 1 or 2, and return it in the present format."""
    record = pydantic_core.from_json(content)
    record["estimator"] = _estimator_of(record)
    saved = schema.SavedModel.model_validate_json(pydantic_core.to_json(record))
    if saved.version == 1:
        _from_version_1(saved.design)
    _from_version_2(saved)
    return saved


def _from_version_1(design: schema.SavedDesign) -> None:
    """Change a design in place, so that it reads new data as version 1 did.

    Version 1 read every time in UTC, and widened every number to float64. The mark `FORMAT_1` among
    the statistics makes the formula's functions read times in the old way too.
    """
    kinds = design.kinds
    design.zones = {name: "UTC" for name in kinds if kinds[name] == "seconds"}
    kinds |= {name: "float64" for name in kinds if kinds[name] == "numbers"}
    design.statistics[FORMAT_1] = list[str]()


def _from_version_2(saved: schema.SavedModel) -> None:
    """Fill in, in place, the fields that version 3 added."""
    design, vcov = saved.design, saved.vcov
    if not saved.chosen_by:
        # Version 2 kept the other responses of a cbind() in `also_complete`. Unless a search chose
        # the model, nothing else was there.
        design.other_responses = design.also_complete
        design.also_complete = []
    if vcov and isinstance(vcov.kind, schema.SavedCR1):
        # With one way of clustering, `Cluster` chooses CR2 below 30 clusters and advises it below
        # 50. So CR1 counts as the default only where a refit would choose it again.
        is_one_way = len(vcov.kind.by) < 2
        clusters = (vcov.df or 0) + 1
        vcov.kind.is_default = clusters >= 30 or not is_one_way
        vcov.kind.advises_cr2 = clusters < 50 and is_one_way


def _estimator_of(record: dict[str, Any]) -> dict[str, Any]:
    """Return the `estimator` entry for an old record, and remove the entries that it replaces.

    Version 2 had `absorption` for absorbed effects, `departure` for robust and GLS fits, and
    `penalty` for ridge and the lasso. At most one of them was filled.
    """
    absorption, departure, penalty = (
        record.pop(key, None) for key in ("absorption", "departure", "penalty")
    )
    require_agreement(sum(map(bool, (absorption, departure, penalty))) <= 1, "estimator")
    if departure:
        name = departure.pop("method")
        # The old entry had the fields of both kinds of fit, so the other kind's field must go.
        departure.pop("slight" if name == "ar1" else "rho", None)
        return {"name": name, "options": {}, "state": departure}
    if penalty:
        name = penalty.pop("method")
        options = {"penalty": penalty.pop("choice")}
        # The groups or times of the folds were not kept. No data have columns of these names, so
        # `update` asks the user for them again.
        if penalty["folds"].endswith(BY_GROUP):
            options["groups"] = "`(groups)`"
        elif penalty["folds"].endswith(IN_TIME):
            options["time"] = "`(time)`"
        return {"name": name, "options": options, "state": penalty}
    return {"name": "lm", "options": {}, "state": absorption or {}}
