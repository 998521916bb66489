"""The calls that refusals and notes suggest, which differ from the user's in their random terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from leastwise.design.recipe import Recipe
from leastwise.fitting.arguments import as_given
from leastwise.formula.random_terms import RandomTerm
from leastwise.formula.syntax import Literal


@dataclass(frozen=True)
class SimplerCalls:
    """Calls with the fixed effects, the weights, the subset and the method of one model."""

    recipe: Recipe
    reml: bool

    def without(self, *dropped: RandomTerm) -> str:
        return self._with_terms([x for x in self.recipe.formula.random if x not in dropped])

    def with_fewer_slopes(self, term: RandomTerm, count: int) -> str:
        """Keep the first `count` slopes of the term. With none, it has random intercepts."""
        simpler = replace(term, intercept=term.intercept or not count, slopes=term.slopes[:count])
        terms = (simpler if x == term else x for x in self.recipe.formula.random)
        return self._with_terms(list({str(x): x for x in terms}.values()))

    def _with_terms(self, terms: Sequence[RandomTerm]) -> str:
        arguments = [str(Literal(str(self.recipe.formula.with_random(terms)))), "data"]
        if terms and not self.reml:
            arguments.append("reml=False")
        for name, given in (("weights", self.recipe.weights), ("subset", self.recipe.subset)):
            if given:
                text = as_given(name, given)  # An array has no text.
                arguments.append(f"{name}={Literal(text) if text else name}")
        return f"{'lw.lmer' if terms else 'lw.lm'}({', '.join(arguments)})"
