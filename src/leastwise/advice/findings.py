"""The result of `check`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from leastwise.support.display.escape import as_html
from leastwise.support.display.number_formats import in_prose
from leastwise.support.display.prose import Printable, html_lines, wrapped
from leastwise.support.display.table import Table
from leastwise.support.errors import plural, visible

TITLES = {
    "missing_code": "A code for missing values was taken as a number",
    "binary_response": "The response has only two values",
    "count_response": "The response is a count",
    "proportion_response": "The response is a proportion",
    "censored_response": "Some times may be censored",
    "piled_response": "Many rows are at a bound",
    "grouped_rows": "The rows come in groups",
    "weak_instruments": "The instruments are weak",
    "invalid_instruments": "The instruments disagree",
    "missing_intercept": "The model needs an intercept",
    "date_as_number": "Dates were taken as numbers",
    "nonlinearity": "The formula has the wrong shape",
    "heteroscedasticity": "The spread is uneven",
    "non_normality": "The errors are not normal",
    "autocorrelation": "Neighbouring rows have related errors",
    "outlier": "Outlying response",
    "second_population": "The rows are of two kinds",
    "high_leverage": "Unusual predictor values",
    "influence": "The fit depends on very few rows",
    "collinearity": "Predictors overlap",
    "staggered_adoption": "The treatment begins at different times",
    "separation": "Some rows are predicted without fail",
    "few_events": "There are few events for so many coefficients",
    "not_counts": "The response is not a count",
    "overdispersion": "The counts vary more than the family allows",
    "underdispersion": "The counts vary less than the family assumes",
    "excess_zeros": "There are too many zeros",
    "no_zeros": "The count is never zero",
    "random_slope": "An effect differs from group to group",
    "group_means": "A slope is not the same within groups as between them",
    "outlying_group": "Outlying group",
    "influential_group": "The fit depends on one group",
    "non_normal_effects": "The random effects are not normal",
    "few_levels": "A grouping has few levels",
    "singular_fit": "The data cannot support all the random effects",
}


def as_code(value: str | bool | list[str]) -> str:
    """An argument as it is typed in Python, with text in double quotes."""
    return str(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Offer:
    """A remedy that was fitted, and what became of the problem."""

    formula: str
    gain: str  # a clause that says what improved, such as "the curvature goes"
    left: str = ""  # the problems that the new model still has, in words
    function: str = "lm"
    arguments: tuple[str, ...] = ()  # what follows the formula in a call of another function
    meaning: str = ""  # a clause that says how the remedy changes what is estimated, if it does

    @classmethod
    def lowering_sigma(cls, formula: str, before: float, after: float) -> "Offer":
        """An offer whose gain is the change in the residual standard error."""
        change = f"from {in_prose(before)} to {in_prose(after)}"
        return cls(formula, f"the residual standard error goes {change}")

    @classmethod
    def of_update(cls, gain: str, change: str = "", **options: str | bool) -> "Offer":
        """An offer that is written as a call of `update`, and so keeps every other setting."""
        arguments = tuple(f"{name}={as_code(value)}" for name, value in options.items())
        return cls(change, gain, function="update", arguments=arguments)

    @property
    def is_formula(self) -> bool:
        """Whether the offer is a formula for the model's own function, and not a whole call."""
        return self.function == "lm" and not self.arguments

    @property
    def outcome(self) -> str:
        outcome = f"when fitted, {self.gain}"
        if self.left:
            outcome += f"; it leaves {self.left}"
        if self.meaning:
            outcome += f"; {self.meaning}"
        return outcome

    def __str__(self) -> str:
        if self.is_formula:
            return self.formula
        arguments = [as_code(self.formula), *self.arguments] if self.formula else self.arguments
        owner = "fit" if self.function == "update" else "lw"
        return f"{owner}.{self.function}({', '.join(arguments)})"


@dataclass(frozen=True, repr=False)
class Finding(Printable):
    """One thing that is wrong with a model.

    Attributes:
        kind: `missing_code`, `binary_response`, `missing_intercept`, `date_as_number`,
            `nonlinearity`, `heteroscedasticity`, `non_normality`, `autocorrelation`, `outlier`,
            `second_population`, `high_leverage`, `influence` or `collinearity`. A GLM may also
            have `separation`, `few_events`, `not_counts`, `overdispersion`, `underdispersion`,
            `excess_zeros` or `no_zeros`. A mixed model may have `random_slope`, `group_means`,
            `outlying_group`, `influential_group`, `non_normal_effects`, `few_levels` or
            `singular_fit`. Least squares may first have `count_response`, `proportion_response`,
            `censored_response`, `piled_response` or `grouped_rows`, and a model with instruments
            `weak_instruments` or `invalid_instruments`. A panel may have `staggered_adoption`.
        message: The evidence, and what it does to the conclusions.
        rows: The labels of the rows involved.
        terms: The terms involved.
    """

    kind: str
    message: str
    advice: str
    offers: Sequence[Offer] = ()
    rows: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    is_remark: bool = False  # a remark is shown as a note, and is not counted as a problem

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def formulas(self) -> list[str]:
        """Formulas that were fitted and reduced the problem, ready for `update`."""
        return [offer.formula for offer in self.offers if offer.is_formula]

    @property
    def remedy(self) -> str:
        """What to try, with any formulas and any calls that make another kind of fit."""
        return " ".join([*(f"Try {x} ({x.outcome})." for x in self.offers), self.advice])

    def __str__(self) -> str:
        lines = [f"{self.title} [{self.kind}]", wrapped(self.message, "   ", "   ")]
        for offer in self.offers:  # each gets a line of its own, so that it can be pasted
            lines += [
                f"   Try:  {visible(str(offer))}",
                wrapped(f"({offer.outcome})", " " * 9, " " * 10),
            ]
        return "\n".join([*lines, wrapped(self.advice, "   ", "   ")])

    def _repr_html_(self) -> str:
        offers = "".join(
            f"<p>Try <code>{as_html(str(offer))}</code> ({as_html(offer.outcome)}).</p>\n"
            for offer in self.offers
        )
        title = f"<p><b>{self.title}</b></p>\n"
        return title + html_lines([self.message]) + offers + html_lines([self.advice])


@dataclass(frozen=True, repr=False)
class Check(Printable):
    """What `check` found.

    Attributes:
        findings: The problems, causes first.
        tests: The `statistic` and `p_value` of `breusch_pagan`, `durbin_watson`, `reset`,
            `shapiro_wilk` and `outlier` (Bonferroni), for the model as fitted. A generalized
            linear model has those of `overdispersion`, `zeros`, `hosmer_lemeshow`, `link` and
            `outlier` that apply to its response.
        possible_outliers: Rows with a studentized residual beyond ±3, largest first.
        notes: What else to know, and what could not be checked.
        remarks: Findings that are no problem, such as high leverage alone. Each is a note too.
    """

    formula: str
    findings: list[Finding]
    tests: Table
    possible_outliers: list[str]
    notes: list[str]
    remarks: list[Finding] = field(default_factory=list)
    was_checked: bool = True

    @property
    def verdict(self) -> str:
        if self.findings:
            return f"{plural(len(self.findings), 'problem')} found."
        if not self.was_checked:
            return "The residuals could not be checked."
        return "No problems found."

    def __str__(self) -> str:
        numbered = [f"{number}. {finding}" for number, finding in enumerate(self.findings, 1)]
        heading = f"Check of {visible(self.formula)}\n{self.verdict}"
        return "\n\n".join([heading, *numbered, *map(wrapped, self.notes)])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{finding._repr_html_()}</li>\n" for finding in self.findings)
        notes = "".join(html_lines([note], small=True) for note in self.notes)
        return (
            f"<div><p>Check of <code>{as_html(self.formula)}</code>: "
            f"{self.verdict}</p>\n<ol>{items}</ol>\n{notes}</div>"
        )
