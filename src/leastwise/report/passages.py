"""Which statements a report makes, in what order, and which of them go on its first screen."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leastwise.design.design import INTERCEPT
from leastwise.effects.slope_plan import weighting_note
from leastwise.fitting.abilities import Has
from leastwise.formula.lags import lags_in, names_behind
from leastwise.report.events import cohort_terms, event_statements
from leastwise.report.slope_sentences import gives_rates, slope_statements
from leastwise.report.statements import Statement
from leastwise.report.words import Coefficient, CoefficientSentences
from leastwise.support.errors import listing

_MAIN_LINES = 10  # the first screen has room for about this many lines of statements


@dataclass(frozen=True)
class Passage:
    """Statements that share their first words, or else one remark about some coefficients."""

    statements: Sequence[Statement]
    names: str = ""  # the coefficients that a remark is about
    term: str = ""  # the term whose figures it gives, if it gives any

    @property
    def lines(self) -> int:
        """About how many lines it takes on the first screen."""
        return 2 + len(self.statements)

    @property
    def clarity(self) -> float:
        return max(x.amount.estimate.clarity if x.amount else 0 for x in self.statements)


class Passages:
    """All that a report says of the coefficients and slopes.

    Attributes:
        main: The passages for the first screen: that of the first predictor, and the clearest.
        others: The rest, in the order of the formula.
        remarks: The reasons why some coefficients have no figure.
    """

    def __init__(self, sentences: CoefficientSentences, has_weak_instruments: bool) -> None:
        self.sentences = sentences
        self.fit = sentences.fit
        self.has_weak_instruments = has_weak_instruments
        self.cohort_terms = cohort_terms(self.fit)
        self.slopes = slope_statements(sentences)
        self.coefficients = list(sentences.coefficients())
        every = list(self._with_figures())
        self.main = _main(every)
        self.others = [x for x in every if all(x is not y for y in self.main)]
        self.remarks = self._remarks()

    def preface(self) -> list[str]:
        """The sentences that hold for all the statements, and so are said once."""
        fit, formula = self.fit, self.fit.design.formula
        if not formula.terms:
            return self.sentences.covariance.notes
        notes = []
        if not formula.endogenous:
            notes.append("These are associations, and do not show cause.")
        elif formula.exogenous.terms:
            effects = listing(formula.endogenous)
            notes.append(f"Any other figure is an association, net of the effect of {effects}.")
        is_treatment_alone = self.cohort_terms and len(formula.terms) == 1
        if len(fit.design.recipe.columns_of(formula.predictors)) > 1 and not is_treatment_alone:
            notes.append("Each holds the other predictors fixed.")
        if formula.absorbed:
            absorbed = listing(x.as_effect for x in formula.absorbed)
            notes.append(f"The effects of {absorbed} are allowed for.")
        outcomes = set(names_behind(self.sentences.words.response))
        if any(outcomes.intersection(names_behind(x)) for x in lags_in(formula.predictors)):
            notes.append("A lag of the response is a predictor, so these are short-run figures.")
        if ratio := self.sentences.words.ratio.lower():
            notes.append(f"A multiple for one predictor is its {ratio}.")
        if not fit.has(Has.TESTS):
            notes.append("This fit has no standard errors, so any of them may be chance.")
        if self.has_weak_instruments:
            notes.append("Weak instruments make the usual intervals wrong, so none is shown.")
        return notes + self.sentences.covariance.notes

    def notes_on_slopes(self) -> list[str]:
        """The sentences that say how the average slopes are made, and which are missing."""
        fit = self.fit
        notes = []
        if any(gives_rates(fit, name) for name in self.slopes):
            notes.append(
                "Where the fit is curved, a figure is a rate, which holds for small steps."
            )
        if fit.link.is_identity or not self.slopes:
            return notes
        if fit.is_weighted:
            notes.append(weighting_note(fit))
        others = (x.term for x in fit.design.terms if x not in self.cohort_terms)
        columns = fit.design.recipe.columns_of(v for term in others for v in term.variables)
        if omitted := [x for x in columns if x not in {*fit.design.absorbed_columns, *self.slopes}]:
            notes.append(f"No average is shown for {listing(omitted, most=6)}. See slopes().")
        return notes

    def _with_figures(self) -> Iterator[Passage]:
        """Yield each term's statements, then the slopes of its predictor, and last the intercept's.

        Endogenous terms come first, since the model was fitted for their sake.
        """
        design = self.fit.design
        slopes = dict(self.slopes)
        for term in sorted(design.terms, key=lambda x: x.term not in design.formula.endogenous):
            if term in self.cohort_terms:
                averages = list(event_statements(self.sentences, term))
                yield from self._grouped(averages, term.term.label)
                continue
            own = [x for x in self.coefficients if x.term is term]
            said = [x.statement for x in own if x.statement.amount and not self._is_covered(x)]
            if said and (total := self.sentences.sum_of_lags(term, said[-1])):
                said.append(total)
            for name in design.recipe.columns_of(term.term.variables):
                said += slopes.pop(name, [])
            yield from self._grouped(said, term.term.label)
        intercept = [x.statement for x in self.coefficients if not x.term and x.statement.amount]
        yield from self._grouped(intercept, "" if design.terms else INTERCEPT)

    def _grouped(self, statements: Sequence[Statement], term: str) -> Iterator[Passage]:
        if self.has_weak_instruments:
            statements = [statement.without_interval() for statement in statements]
        for _, alike in itertools.groupby(statements, lambda statement: statement.lead):
            group = list(alike)
            yield Passage(group, term=term if group[0].amount else "")

    def _is_covered(self, coefficient: Coefficient) -> bool:
        """Whether the statements on slopes say all that the coefficient's own would."""
        if not (coefficient.term and coefficient.is_estimated):
            return False
        columns = self.fit.design.recipe.columns_of
        steps = [x.variable for x in coefficient.pieces if not x.part.all_levels]
        if not steps or not self.slopes.keys() >= set(columns(steps)):
            return False
        is_one_slope = len(steps) == 1 and self.fit.link.is_identity
        return is_one_slope or coefficient.statement.amount is None

    def _remarks(self) -> list[Passage]:
        """One passage for each reason why some coefficients have no figure."""
        names: dict[Statement, list[str]] = {}
        for x in self.coefficients:
            if x.statement.amount is None and not self._is_covered(x):
                names.setdefault(x.statement, []).append(x.name)
        return [
            Passage([remark], f"Each of {listing(each, most=12)}" if each[1:] else each[0])
            for remark, each in names.items()
        ]


def _main(passages: Sequence[Passage]) -> list[Passage]:
    """A passage on the first term, and on as many of the clearest others as there is room for."""
    by_term: dict[str, Passage] = {}
    for passage in passages:
        if passage.term and passage.lines <= _MAIN_LINES:
            by_term.setdefault(passage.term, passage)
    changes = list(by_term.values())
    ranked = changes[:1] + sorted(changes[1:], key=lambda x: -x.clarity)
    totals = itertools.accumulate(x.lines for x in ranked)
    chosen = {id(x) for x, total in zip(ranked, totals, strict=True) if total <= _MAIN_LINES}
    return [x for x in changes if id(x) in chosen]
