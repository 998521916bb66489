"""The names of the models for each group and response, and the notes that refer to them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from leastwise.api.groups.comparability import fullest_codings, recoded_columns, recoding_notes
from leastwise.api.linear_model import LinearModel
from leastwise.design.design import Design
from leastwise.design.grouping import Groups, name_of
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import Expression
from leastwise.support.caching import cached_property
from leastwise.support.errors import listing, plural


class NamedModels(ABC):
    """Models that are numbered by group and then by response.

    There is one recipe for each response, so `divmod(number, len(recipes))` gives a model's group
    and response.
    """

    ways: list[Expression]  # the expressions of `by`
    groups: Groups
    rows_without_group: int  # how many rows are in no group, because a value of `by` is missing
    recipes: list[Recipe]
    responses: list[str]  # their names, if there are several
    models: dict[int, LinearModel]  # those that have been built, by number
    failures: dict[int, str]  # the error message for each model that could not be fitted

    @property
    @abstractmethod
    def designs(self) -> list[Design]:
        """The design of every model, with one that is shared given once."""

    @cached_property
    def keys(self) -> dict[str, list[Any]]:
        """For each grouping variable, and for the response, its value in every model."""
        keys = {
            name_of(way): [value for value in values for _ in self.recipes]
            for way, values in zip(self.ways, self.groups.keys, strict=True)
        }
        if self.responses:
            keys[unused_name("response", keys)] = self.responses * len(self.groups)
        return keys

    @cached_property
    def labels(self) -> list[str]:
        """What messages and tables call each model, as in `cyl = 4` or `cyl = 4, mpg`."""
        if not (self.ways and self.responses):
            return self.responses or self.groups.labels
        return [f"{group}, {y}" for group in self.groups.labels for y in self.responses]

    @property
    def notes(self) -> list[str]:
        return self.keyless_notes + self.failure_note() + self.coding_notes

    @cached_property
    def recoded(self) -> dict[int, dict[str, str]]:
        """By model number, the coefficients that mean something else than in the other groups."""
        usual = fullest_codings(self.designs)
        return {
            number: causes
            for number, model in self.models.items()
            if (causes := recoded_columns(model._fit.design, usual))
        }

    @property
    def coding_notes(self) -> list[str]:
        return recoding_notes(self.recoded, self.labels) if self.recoded else []

    @property
    def keyless_notes(self) -> list[str]:
        rows, ways = plural(self.rows_without_group, "row"), listing(self.ways, last="or")
        return [f"{rows} left out, because {ways} is missing."] if self.rows_without_group else []

    def failure_note(self) -> list[str]:
        if not self.failures:
            return []
        number, cause = next(iter(self.failures.items()))
        others = " See failures for the others." if len(self.failures) > 1 else ""
        count = plural(len(self.failures), "model")
        return [f"{count} could not be fitted. For {self.labels[number]}: {cause}{others}"]


def unused_name(name: str, taken: Mapping[str, object]) -> str:
    """Return `name`, with as many underscores added as keep it out of `taken`."""
    return unused_name(f"{name}_", taken) if name in taken else name
