"""Learning a design from the data, in as few passes as the formula allows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, Logical, kind_of
from leastwise.data.sources.source import Source, merge_each
from leastwise.data.sources.times import Times
from leastwise.design.coding import Variable
from leastwise.design.contrasts import MOST_POLYNOMIAL_LEVELS, Contrasted, Contrasts, as_contrast
from leastwise.design.design import Design, find_factor
from leastwise.design.evaluate import evaluate
from leastwise.design.level_pass import LevelPass, checked_levels
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Basis, Learned, Operand
from leastwise.design.outcomes import checked_outcome_levels
from leastwise.design.recipe import Recipe
from leastwise.design.statistics import Statistic, UnlearnedError
from leastwise.formula.syntax import Chain, Expression, is_call
from leastwise.support import limits
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError


def learn_design(
    recipe: Recipe,
    source: Source,
    contrasts: Contrasts = None,
    count_levels: Callable[[LevelPass, Design], list[LevelCounts]] | None = None,
) -> Design:
    """Return the design of a recipe, with its statistics, levels and contrasts.

    The subset's statistics come first, from all the rows. The variables' statistics follow, from
    the rows of the subset, and one that depends on another needs a further pass. The levels of
    factors are counted in the complete rows, during one of those passes if possible. If they need a
    pass of their own, `count_levels` may make it, given a draft of the design that lacks them.
    """
    schema = source.schema(recipe.columns)
    clocks = {name: x for name, x in schema.columns.items() if isinstance(x, Times)}
    if recipe.subset:
        known = {**recipe.declared, **recipe.learned_for_subset}
        all_rows = replace(recipe, subset=None, learned=known)
        while wanted := _unlearned([recipe.subset], schema, all_rows.learned):
            all_rows, _ = _learn(wanted, all_rows, source, recipe.columns)
        recipe = replace(recipe, learned_for_subset=all_rows.learned)

    counts = None
    while wanted := _unlearned(recipe.variables, schema, recipe.learned):
        level_pass = LevelPass.before_bases(recipe, schema) if counts is None else None
        recipe, found = _learn(wanted, recipe, source, recipe.columns, level_pass)
        counts = counts or found

    possible = recipe.possible_factors
    kinds = dict(zip(possible, evaluate(possible, schema, recipe.learned), strict=True))
    coded = recipe.formula.coded_variables
    column_kinds = {name: kind_of(column) for name, column in schema.columns.items()}
    zones = {name: x.zone for name, x in clocks.items() if x.zone}
    if counts is None and (level_pass := LevelPass.of(recipe, kinds, recipe.variables)):
        if count_levels:
            drafted = {v: _variable(v, kinds[v], ("a", "b")) for v in coded}
            drafted = {v: replace(x, contrast="treatment") for v, x in drafted.items()}
            counts = count_levels(level_pass, Design(recipe, drafted, column_kinds, zones))
        else:
            counts = source.reduce(level_pass.count, merge_each, recipe.columns)
    levels = {
        each.variable: checked_levels(each, kinds[each.variable], recipe, source)
        for each in counts or []
    }
    variables = {v: _variable(v, kinds[v], levels.get(v, ())) for v in coded}
    response, outcomes = recipe.formula.response, tuple[str, ...]()
    if response and recipe.takes_outcomes:
        outcomes = checked_outcome_levels(response, levels.get(response, ()))

    if clocks:
        _require_clear_time_units(recipe.variables, schema, recipe.learned)
        _require_clear_time_units(filter(None, [recipe.subset]), schema, recipe.learned_for_subset)
    variables = _with_contrasts(variables, {} if contrasts is None else contrasts)
    decimal = source.decimal
    percent_signs = source.written_as_percentages(recipe.columns)
    percentages = tuple(name for name, has_sign in percent_signs.items() if has_sign)
    design = Design(recipe, variables, column_kinds, zones, decimal, percentages, outcomes)
    return within_limits(design)


def statistics_to_keep(design: Design) -> Learned:
    """Return the frozen statistics that a fit to some of the rows should not learn again.

    Knots, quantiles and ranks of the predictors are learned again, since they decide what the model
    can fit. The statistics of `poly` and `scale` do not, and are kept. The response's statistics
    are kept so that all prediction errors are on one scale, and so is the numbering of a factor's
    levels.
    """
    recipe = design.recipe
    schema = design.schema()
    predictors = design.formula.coded_variables
    flexible = [x for x in predictors if not (is_call(x, "poly") or is_call(x, "scale"))]
    fixed = [x for x in recipe.variables if x not in flexible]

    def is_kept(key: str) -> bool:
        if key in recipe.declared or key.startswith("levels("):
            return True
        # A statistic is dropped if a flexible variable needs it and no fixed variable does.
        others = {name: x for name, x in recipe.learned.items() if name != key}
        return not _unlearned(flexible, schema, others) or bool(_unlearned(fixed, schema, others))

    return {key: values for key, values in recipe.learned.items() if is_kept(key)}


def within_limits(design: Design) -> Design:
    """Return the design unchanged, but refuse one with more columns than a model may have."""
    if design.width > limits.MODEL_COLUMNS:
        widest = max(design.terms, key=lambda term: term.width)
        message = (
            f"The model would have {design.width:,} columns, "
            f"and the limit is {limits.MODEL_COLUMNS:,}. "
            f"The widest term is {widest.term}, with {widest.width:,}."
        )
        if widest.factors:
            message += " To absorb a large factor, move it after a |: y ~ x | firm."
        raise LeastwiseError(message)
    return design


def _require_clear_time_units(
    expressions: Iterable[Expression], schema: Chunk, learned: Learned
) -> None:
    """Refuse the difference of a datetime and a date, which could be meant in days or seconds."""
    for node in (node for expression in expressions for node in expression.walk()):
        if isinstance(node, Chain) and "-" in node.operators:
            values = [x.value for x in evaluate(node.children, schema, learned)]
            if len({x.unit for x in values if isinstance(x, Times) and not x.is_span}) > 1:
                raise LeastwiseError(
                    f"{node} mixes a date with a datetime, so its unit is unclear. For days, put "
                    'as.Date() around both. For seconds, write the date as text: t - "2024-01-31".'
                )


def _unlearned(
    expressions: Sequence[Expression], schema: Chunk, learned: Learned
) -> list[Statistic]:
    """Return the statistics that the expressions still lack, and that one pass can learn."""
    try:
        evaluate(expressions, schema, learned)
    except UnlearnedError as error:
        return list(dict.fromkeys(error.statistics))
    return []


def _learn(
    wanted: Sequence[Statistic],
    recipe: Recipe,
    source: Source,
    columns: Sequence[str],
    level_pass: LevelPass | None = None,
) -> tuple[Recipe, list[Any] | None]:
    """Learn the `wanted` statistics, and count levels in the same pass if `level_pass` is given.

    The results are the recipe with those statistics added, and the counts of levels or None. Exact
    quantiles of a stream may take a second pass.
    """
    in_memory = source.in_memory

    def operands(chunk: Chunk, statistic: Statistic) -> list[Operand]:
        return evaluate(statistic.inputs, chunk, recipe.learned)

    def summarise(chunk: Chunk) -> list[Any]:
        chosen = recipe.chosen(chunk)[0]
        summaries = [s.summarise(operands(chosen, s), in_memory) for s in wanted]
        return summaries + (level_pass.count(chunk) if level_pass else [])

    def finish(statistic: Statistic, summary: Any) -> Sequence[Any]:
        def sample(chunk: Chunk) -> Vector:
            return statistic.sample(*operands(recipe.chosen(chunk)[0], statistic))

        def second_pass(task: Callable[[Vector], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return source.reduce(lambda chunk: task(sample(chunk)), merge, columns)

        return statistic.finish(summary, second_pass)

    summaries = source.reduce(summarise, merge_each, columns)
    found = {s.key: finish(s, summary) for s, summary in zip(wanted, summaries, strict=False)}
    level_counts = summaries[len(wanted) :] or None
    return replace(recipe, learned={**recipe.learned, **found}), level_counts


def _variable(expression: Expression, kind: Operand, levels: Sequence[str]) -> Variable:
    """Return a predictor with its default coding. `kind` is its value on a chunk of no rows."""
    match kind.value:
        case Contrasted(contrast=contrast) if is_call(expression, "C"):
            return Variable(expression, levels=tuple(levels), contrast=contrast)
        case Factor(ordered=ordered):
            contrast = "poly" if ordered else "treatment"
            return Variable(expression, levels=tuple(levels), contrast=contrast)
        case Logical():  # as in R, both levels stay even if only one occurs
            return Variable(expression, levels=("FALSE", "TRUE"))
        case Basis(suffixes=suffixes) if len(suffixes) > 1:
            return Variable(expression, tuple(suffixes))
    return Variable(expression)


def _with_contrasts(
    variables: dict[Expression, Variable], contrasts: Mapping[str, Any]
) -> dict[Expression, Variable]:
    """Give the variables the contrasts that the user chose, in place, and return them."""
    if not isinstance(contrasts, Mapping):
        raise LeastwiseError('contrasts must map factors to kinds, as in {"tension": "sum"}.')
    for name, choice in contrasts.items():
        variable = find_factor(list(variables.values()), name)
        kind = as_contrast(choice, name, variable.levels)
        if variable.prefix and kind != "treatment":
            raise LeastwiseError(
                f"{variable.expression} always has treatment contrasts. For others, use factor()."
            )
        variables[variable.expression] = replace(variable, contrast=kind)
    most = MOST_POLYNOMIAL_LEVELS
    for variable in variables.values():
        if variable.contrast == "poly" and len(variable.levels) > most:
            raise LeastwiseError(
                f"Polynomial contrasts are limited to {most} levels, "
                f"and {variable.expression} has {len(variable.levels):,}."
            )
    return variables
