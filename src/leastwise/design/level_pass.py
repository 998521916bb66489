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

# These functions turn text that is not a number into a missing value.
_PARSERS = ("as.numeric", "as.double", "as.integer")


@dataclass(frozen=True)
class LevelPass:
    """The task of counting the levels of the `factors` in each chunk's complete rows."""

    recipe: Recipe
    variables: Sequence[Expression]  # a row is complete if none of these is missing
    factors: Sequence[Expression]

    @classmethod
    def of(
        cls, recipe: Recipe, kinds: Mapping[Expression, Operand], variables: Sequence[Expression]
    ) -> "LevelPass | None":
        """Return the pass for a recipe, or None if it has no factor.

        `kinds` holds the variables' values on a chunk of no rows, which show the factors.
        """
        values = {v: kinds[v].value for v in recipe.possible_factors if v in kinds}
        factors = [v for v, value in values.items() if isinstance(value, Factor)]
        return cls(recipe, variables, factors) if factors else None

    @classmethod
    def before_bases(cls, recipe: Recipe, schema: Chunk) -> "LevelPass | None":
        """Return a pass that can run before bases such as `poly(x, 2)` have been learned.

        A basis is missing exactly where x is, so x can stand in for it. The result is None if there
        are no factors, or if a variable still needs some other statistic.
        """
        stand_ins = [_basis_argument(v) or v for v in recipe.variables]
        variables = list(dict.fromkeys(stand_ins))
        try:
            kinds = dict(zip(variables, evaluate(variables, schema, recipe.learned), strict=True))
        except UnlearnedError:
            return None
        return cls.of(recipe, kinds, variables)

    def count(self, chunk: Chunk) -> list[LevelCounts]:
        """Return the counts of each factor's levels in one chunk."""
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
    """Return a factor's levels in order, but refuse a factor that cannot be a predictor.

    That is one with fewer than two levels or too many, an ID, or numbers that were misread as text.
    `kind` is the variable's value on a chunk of no rows. The source is read only to explain an
    error.
    """
    variable, counts = found.variable, found.counts
    is_text = isinstance(kind.value, Factor) and kind.value.is_text
    has_ifelse = any(is_call(node, "ifelse") for node in variable.walk())
    is_made_by_formula = traits(variable).reads_calendar or has_ifelse
    if is_text and not is_made_by_formula and is_misread(counts):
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
    if len(counts) > limits.IDENTIFIER_LEVELS and len(counts) == counts.total():
        raise LeastwiseError(
            f"{variable} has {len(counts):,} levels, one for every row, so it is an ID and would "
            "fit any data perfectly. Leave it out of the formula."
        )
    if not counts:
        raise no_rows_error(recipe, source)
    levels = found.in_order()
    require_reference(variable, levels, found.keys.get(levels[0]))
    if len(levels) == 1:
        role = "the response" if variable == recipe.formula.response else "a predictor"
        raise LeastwiseError(
            f"{variable} has only one level, '{levels[0]}', in the rows used, "
            f"so it cannot be {role}. {_why_rows_are_lost(recipe, source)}".rstrip()
        )
    return levels


def no_rows_error(recipe: Recipe, source: Source) -> LeastwiseError:
    """Return the error that says why no rows are left to fit. This reads the data again."""
    total, chosen, missing = _count_missing(recipe, source)
    if not chosen:
        if total:
            return LeastwiseError(f"No rows meet the subset {recipe.subset}.")
        if recipe.group:
            return LeastwiseError(f"The data has no rows of this model's group, {recipe.group}.")
        return LeastwiseError("The data has no rows.")
    if empty := [variable for variable, count in missing.items() if count == chosen]:
        message = f"No rows are left to fit: {empty[0]} is missing in every row."
        for node in empty[0].walk():
            if isinstance(node, Call) and node.function in _PARSERS:
                remedy = f"{node.function}(factor({node.children[0]}))"
                message += f" For the numbers of its levels, write {remedy}."
                break
        return LeastwiseError(message)
    return LeastwiseError(
        f"No rows are left to fit: each has a missing value. {_why_rows_are_lost(recipe, source)}"
    )


def _why_rows_are_lost(recipe: Recipe, source: Source) -> str:
    """Return sentences on the rows lost to the subset and to missing values, if there are any."""
    total, chosen, missing = _count_missing(recipe, source)
    causes = []
    if chosen < total:
        causes.append(f"The subset keeps {chosen:,} of the {total:,} rows.")
    if missing:
        counts = listing((f"{name} in {count:,}" for name, count in missing.items()), most=3)
        causes.append(f"Rows are dropped where a value is missing: {counts} of the {chosen:,}.")
    return " ".join(causes)


def _count_missing(recipe: Recipe, source: Source) -> tuple[int, int, dict[Expression, int]]:
    """Return the number of rows, the number in the subset, and the missing values among those.

    The last result maps each variable that has missing values to their count, the largest first.
    """
    variables = [_basis_argument(v) or v for v in recipe.variables]

    def missing(chunk: Chunk) -> list[int]:
        chosen = recipe.chosen(chunk)[0]
        operands = evaluate(variables, chosen, recipe.learned)
        return [chunk.size, chosen.size, *(int(x.missing().sum()) for x in operands)]

    total, chosen, *counts = source.reduce(missing, add_each, recipe.columns)
    worst_first = sorted(zip(variables, counts, strict=True), key=lambda pair: -pair[1])
    return total, chosen, {variable: count for variable, count in worst_first if count}


def _refuse_stray_cell(x: Operand) -> None:
    """Refuse a column of text if any of its cells in this chunk is not a number."""
    if isinstance(x.value, Factor) and x.value.is_text and len(stray_rows(x.value)):
        raise first_stray_cell(x.expression, x.value, x.chunk, as_predictor=True)


def _basis_argument(variable: Expression) -> Expression | None:
    """Return x for a basis such as `poly(x, 2)` that reads no other column, and otherwise None."""
    starts_unnamed = isinstance(variable, Call) and variable.keywords[:1] == (None,)
    if starts_unnamed and traits(variable).is_basis:
        first, *rest = variable.children
        return None if any(argument.names() for argument in rest) else first
    return None
