"""Learning a design from the data, in as few passes as the formula allows."""

from collections.abc import Iterable, Mapping, Sequence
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
from leastwise.design.operand import Basis, Learned, Operand
from leastwise.design.recipe import Recipe
from leastwise.design.statistics import Statistic, UnlearnedError
from leastwise.formula.syntax import Chain, Expression, is_call
from leastwise.support import limits
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError


def learn_design(recipe: Recipe, source: Source, contrasts: Contrasts = None) -> Design:
    schema = source.schema(recipe.columns)
    clocks = {name: x for name, x in schema.columns.items() if isinstance(x, Times)}
    if recipe.subset:
        known = {**recipe.declared, **recipe.learned_for_subset}
        everything = replace(recipe, subset=None, learned=known)
        while wanted := _unlearned([recipe.subset], schema, everything.learned):
            everything, _ = _learn(wanted, everything, source, recipe.columns)
        recipe = replace(recipe, learned_for_subset=everything.learned)

    counts = None
    while wanted := _unlearned(recipe.variables, schema, recipe.learned):
        level_pass = LevelPass.before_bases(recipe, schema) if counts is None else None
        recipe, found = _learn(wanted, recipe, source, recipe.columns, level_pass)
        counts = counts or found

    predictors = recipe.formula.predictors
    kinds = dict(zip(predictors, evaluate(predictors, schema, recipe.learned), strict=True))
    if counts is None and (level_pass := LevelPass.of(recipe, kinds, recipe.variables)):
        counts = source.reduce(level_pass.count, merge_each, recipe.columns)
    levels = {
        c.variable: checked_levels(c, kinds[c.variable], recipe, source) for c in counts or []
    }
    variables = {v: _variable(v, kind, levels.get(v, ())) for v, kind in kinds.items()}
    columns = {name: kind_of(column) for name, column in schema.columns.items()}
    zones = {name: x.zone for name, x in clocks.items() if x.zone}
    if clocks:
        _require_clear_gaps(recipe.variables, schema, recipe.learned)
        _require_clear_gaps(filter(None, [recipe.subset]), schema, recipe.learned_for_subset)
    design = Design(
        recipe,
        _with_contrasts(variables, {} if contrasts is None else contrasts),
        columns,
        zones,
        source.decimal,
        tuple(
            x for x, has_sign in source.written_as_percentages(recipe.columns).items() if has_sign
        ),
    )
    return within_limits(design)


def statistics_to_keep(design: Design) -> Learned:
    """The frozen statistics that a fit to some of the rows should not learn again.

    Knots, quantiles and ranks of the predictors are learned again, since they decide what the model
    can fit. Those of `poly` and `scale` do not. Those of the response must stay, so that all the
    errors are on one scale, and so must the numbering of a factor's levels.
    """
    recipe, schema = design.recipe, design.schema()
    predictors = design.formula.predictors
    flexible = [x for x in predictors if not (is_call(x, "poly") or is_call(x, "scale"))]
    fixed = [x for x in recipe.variables if x not in flexible]

    def is_kept(key: str) -> bool:
        if key in recipe.declared or key.startswith("levels("):
            return True
        others = {name: x for name, x in recipe.learned.items() if name != key}
        return not _unlearned(flexible, schema, others) or bool(_unlearned(fixed, schema, others))

    return {key: values for key, values in recipe.learned.items() if is_kept(key)}


def within_limits(design: Design) -> Design:
    if design.width > limits.MODEL_COLUMNS:
        widest = max(design.terms, key=lambda term: term.width)
        raise LeastwiseError(
            f"The model would have {design.width:,} columns, "
            f"and the limit is {limits.MODEL_COLUMNS:,}. "
            f"The widest term is {widest.term}, with {widest.width:,}."
            + " To absorb a large factor, move it after a |: y ~ x | firm."
            * bool(widest.factors)
        )
    return design


def _require_clear_gaps(expressions: Iterable[Expression], schema: Chunk, learned: Learned) -> None:
    """A datetime less a date could be meant in days or in seconds."""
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
    """One pass for the statistics, which the counting of levels can share."""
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

        return statistic.finish(
            summary, lambda task, merge: source.reduce(lambda c: task(sample(c)), merge, columns)
        )

    summaries = source.reduce(summarise, merge_each, columns)
    found = {s.key: finish(s, summary) for s, summary in zip(wanted, summaries, strict=False)}
    return replace(recipe, learned={**recipe.learned, **found}), summaries[len(wanted) :] or None


def _variable(expression: Expression, kind: Operand, levels: Sequence[str]) -> Variable:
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
    if not isinstance(contrasts, Mapping):
        raise LeastwiseError('contrasts must map factors to kinds, as in {"tension": "sum"}.')
    for name, choice in contrasts.items():
        variable = find_factor(list(variables.values()), name)
        kind = as_contrast(choice, name, variable.levels)
        variables[variable.expression] = replace(variable, contrast=kind)
    most = MOST_POLYNOMIAL_LEVELS
    for variable in variables.values():
        if variable.contrast == "poly" and len(variable.levels) > most:
            raise LeastwiseError(
                f"Polynomial contrasts are limited to {most} levels, "
                f"and {variable.expression} has {len(variable.levels):,}."
            )
    return variables
