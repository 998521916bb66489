"""The pass that finds each factor's levels among the complete rows, and the checks on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor
from leastwise.data.sources.source import Source, add_each
from leastwise.design.evaluate import evaluate
from leastwise.design.factors import require_reference
from leastwise.design.functions import traits
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand, too_many_levels
from leastwise.design.recipe import Recipe, complete_rows
from leastwise.design.statistics import UnlearnedError
from leastwise.design.stray_cells import first_stray_cell, is_misread, require_codes, stray_rows
from leastwise.formula.syntax import Call, Expression, Name, is_call
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, listing

_PARSERS = ("as.numeric", "as.double", "as.integer")  # which make text that is no number missing


@dataclass(frozen=True)
class LevelPass:
    recipe: Recipe
    variables: Sequence[Expression]  # those that decide which rows are complete
    factors: Sequence[Expression]

    @classmethod
    def of(
        cls, recipe: Recipe, kinds: Mapping[Expression, Operand], variables: Sequence[Expression]
    ) -> "LevelPass | None":
        values = {v: kinds[v].value for v in recipe.formula.predictors if v in kinds}
        factors = [v for v, value in values.items() if isinstance(value, Factor)]
        return cls(recipe, variables, factors) if factors else None

    @classmethod
    def before_bases(cls, recipe: Recipe, schema: Chunk) -> "LevelPass | None":
        """A pass that need not wait for `poly(x, 2)`, which is missing just where x is."""
        stand_ins = [_basis_argument(v) or v for v in recipe.variables]
        variables = list(dict.fromkeys(stand_ins))
        try:
            kinds = dict(zip(variables, evaluate(variables, schema, recipe.learned), strict=True))
        except UnlearnedError:
            return None
        return cls.of(recipe, kinds, variables)

    def count(self, chunk: Chunk) -> list[LevelCounts]:
        frame = complete_rows(self.variables, self.recipe.chosen(chunk)[0], self.recipe.learned)
        frame.require_no_fault()
        counts = [LevelCounts.of(v, frame.variables[v].factor()) for v in self.factors]
        for each in counts:
            if each.overflowed:  # refuse at once, rather than after reading everything
                if is_misread(each.counts):
                    _refuse_stray_cell(*evaluate([each.variable], chunk, self.recipe.learned))
                    require_codes(each.variable, each.counts)
                raise too_many_levels(each.variable, len(each.counts))
        return counts


def checked_levels(found: LevelCounts, kind: Operand, recipe: Recipe, source: Source) -> list[str]:
    variable, counts = found.variable, found.counts
    is_text = isinstance(kind.value, Factor) and kind.value.is_text
    is_made = traits(variable).reads_calendar or any(is_call(x, "ifelse") for x in variable.walk())
    if is_text and not is_made and is_misread(counts):
        # A stray cell made the column text even if its own row is not used.
        source.reduce(
            lambda chunk: _refuse_stray_cell(*evaluate([variable], chunk, recipe.learned)),
            lambda *_: None,
            recipe.columns,
        )
        if isinstance(variable, Name) and (why := source.why_text(variable.name)):
            raise why
        require_codes(variable, counts)
    if found.overflowed:
        raise too_many_levels(variable, len(counts))
    if limits.IDENTIFIER_LEVELS < len(counts) == counts.total():
        raise LeastwiseError(
            f"{variable} has {len(counts):,} levels, one for every row, so it is an ID and would "
            "fit any data perfectly. Leave it out of the formula."
        )
    if not counts:
        raise no_rows_error(recipe, source)
    levels = found.in_order()
    require_reference(variable, levels, found.keys.get(levels[0]))
    if len(levels) == 1:
        raise LeastwiseError(
            f"{variable} has only one level, '{levels[0]}', in the rows used, "
            f"so it cannot be a predictor. {_why_rows_are_lost(recipe, source)}".rstrip()
        )
    return levels


def no_rows_error(recipe: Recipe, source: Source) -> LeastwiseError:
    """Why there is nothing to fit."""
    every, chosen, gaps = _gaps(recipe, source)
    if not chosen:
        cause = f"No rows meet the subset {recipe.subset}." if every else "The data has no rows."
        if recipe.group and not every:
            cause = f"The data has no rows of this model's group, {recipe.group}."
        return LeastwiseError(cause)
    if empty := [variable for variable, count in gaps.items() if count == chosen]:
        parsed = (x for x in empty[0].walk() if isinstance(x, Call) and x.function in _PARSERS)
        hints = [
            f" For the numbers of its levels, write {x.function}(factor({x.children[0]}))."
            for x in parsed
        ]
        return LeastwiseError(
            f"No rows are left to fit: {empty[0]} is missing in every row.{''.join(hints[:1])}"
        )
    return LeastwiseError(
        f"No rows are left to fit: each has a missing value. {_why_rows_are_lost(recipe, source)}"
    )


def _why_rows_are_lost(recipe: Recipe, source: Source) -> str:
    every, chosen, gaps = _gaps(recipe, source)
    causes = [f"The subset keeps {chosen:,} of the {every:,} rows."] * (chosen < every)
    if gaps:
        counts = listing((f"{variable} in {count:,}" for variable, count in gaps.items()), most=3)
        causes.append(f"Rows are dropped where a value is missing: {counts} of the {chosen:,}.")
    return " ".join(causes)


def _gaps(recipe: Recipe, source: Source) -> tuple[int, int, dict[Expression, int]]:
    """How many rows there are, how many are chosen, and in how many each variable is missing."""
    variables = [_basis_argument(v) or v for v in recipe.variables]

    def missing(chunk: Chunk) -> list[int]:
        chosen = recipe.chosen(chunk)[0]
        operands = evaluate(variables, chosen, recipe.learned)
        return [chunk.size, chosen.size, *(int(x.missing().sum()) for x in operands)]

    every, chosen, *counts = source.reduce(missing, add_each, recipe.columns)
    worst_first = sorted(zip(variables, counts, strict=True), key=lambda pair: -pair[1])
    return every, chosen, {variable: count for variable, count in worst_first if count}


def _refuse_stray_cell(x: Operand) -> None:
    if isinstance(x.value, Factor) and x.value.is_text and len(stray_rows(x.value)):
        raise first_stray_cell(x.expression, x.value, x.chunk, as_predictor=True)


def _basis_argument(variable: Expression) -> Expression | None:
    starts_unnamed = isinstance(variable, Call) and variable.keywords[:1] == (None,)
    if starts_unnamed and traits(variable).is_basis:
        first, *rest = variable.children
        return None if any(argument.names() for argument in rest) else first
    return None
