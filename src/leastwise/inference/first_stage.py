"""The first stage of a model with instruments, as models that can be refitted."""

from dataclasses import replace

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import covariance_of
from leastwise.design.coding import CodedTerm, Part
from leastwise.estimators.refitting import on_same_rows
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.formula.syntax import Chain, Expression, Group, Literal, call
from leastwise.inference.wald import coefficients_of, wald_test
from leastwise.support.errors import LeastwiseError


def endogenous_columns(fit: Fit) -> dict[str, Expression | None]:
    """Return, for each endogenous column that has a coefficient, an expression that computes it.

    The expression is None for a column of a basis or of contrasts other than dummies.
    """
    found: dict[str, Expression | None] = {}
    for term in fit.design.terms:
        if term.term in fit.design.formula.endogenous:
            columns = zip(term.columns, term.names(), _expressions(term), strict=True)
            found |= {name: expression for j, name, expression in columns if j in fit.kept}
    return found


def on_instruments(data: FittedData[Fit], response: Expression) -> FittedData[Fit]:
    """Return the least-squares fit of a response to all the instruments, on the model's rows."""
    formula = data.fit.design.formula
    exogenous = replace(formula.exogenous, response=response, offsets=())
    return on_same_rows(data, exogenous.with_terms([*exogenous.terms, *formula.instruments]))


def first_stages(data: FittedData[Fit]) -> dict[str, FittedData[Fit]]:
    """Return the first-stage fit of each endogenous column."""
    fits = {}
    for name, expression in endogenous_columns(data.fit).items():
        if expression is None:
            raise LeastwiseError(
                f"The first stage of {name} cannot be written as a formula. Give its columns as "
                "terms of their own, as in x + I(x^2), and a factor its default contrasts."
            )
        fits[name] = on_instruments(data, expression)
    return fits


def excluded_coefficients(model: Fit, stage: Fit) -> Combinations:
    """Return the coefficients of the `model`'s excluded instruments in a fit `on_instruments`."""
    instruments = model.design.formula.instruments
    return coefficients_of(stage, [x for x in stage.design.terms if x.term in instruments])


def robust_first_stage_tests(data: FittedData[Fit], kind: CovarianceKind) -> dict[str, FTest]:
    """Return, for each endogenous column, the Wald test that the instruments explain nothing."""
    covariances: dict[str, Covariance] = {
        name: covariance_of(stage, kind) for name, stage in first_stages(data).items()
    }
    return {
        name: wald_test(covariance, excluded_coefficients(data.fit, covariance.fit))
        for name, covariance in covariances.items()
    }


def _expressions(term: CodedTerm) -> list[Expression | None]:
    """Return an expression for each of the term's columns, or None for all if there are none."""
    products: list[list[Expression]] = [[]]
    for part in term.parts:
        if (columns := _columns_of(part)) is None:
            return [None] * term.width
        products = [[*earlier, column] for column in columns for earlier in products]
    return [
        each[0] if len(each) == 1 else call("I", Chain(each, ["*"] * (len(each) - 1)))
        for each in products
    ]


def _columns_of(part: Part) -> list[Expression] | None:
    variable, x = part.variable, part.variable.expression
    x = Group(x) if isinstance(x, Chain) else x
    if not variable.is_factor:
        return [x] if part.width == 1 else None
    if not (part.all_levels or variable.contrast == "treatment"):
        return None
    text = call("as.character", x)
    tests = (Chain([text, Literal(level)], ["=="]) for level in variable.levels[-part.width :])
    return [call("as.numeric", test) for test in tests]
