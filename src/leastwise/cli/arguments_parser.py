"""The commands' arguments and help. `argparse` has them ready in a few milliseconds.

Each `_add_` function adds one set of options to a command's parser. `_COMMANDS`, at the end, says
which sets each command has.
"""

import argparse
import ast
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from leastwise import __version__
from leastwise.cli import commands
from leastwise.cli.inputs import VCOV_KINDS
from leastwise.data.sources.addresses import without_credentials
from leastwise.estimators.registry import ESTIMATORS
from leastwise.support.errors import visible

# The settings of an option that may be given several times.
_REPEATED: dict[str, Any] = {"action": "append", "default": []}


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are a short message and a pointer to `--help`, without the usage."""

    def error(self, message: str) -> NoReturn:
        if re.match(r"unrecognized arguments:.* --by\b", message):
            message = "Only fit takes --by, for a model of each group. Choose one with --subset."
        self.exit(2, f"Error: {visible(without_credentials(message))}\nTry '{self.prog} --help'.\n")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line. Each command's docstring is its help."""
    parser = _Parser(
        prog="leastwise", description="Linear regression with R's formulas and R's answers."
    )
    parser.add_argument("--version", action="version", version=f"leastwise {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command, own_options in _COMMANDS.items():
        each = subparsers.add_parser(
            command.__name__,
            help=command.__doc__,
            description=command.__doc__,
            usage="%(prog)s FORMULA FILE [options]",
            allow_abbrev=False,
        )
        each.set_defaults(command=command, unit=None, time=None)
        each.add_argument(
            "formula", metavar="FORMULA", help='an R formula in quotes, such as "y ~ x + log(z)"'
        )
        each.add_argument(
            "files",
            metavar="FILE",
            nargs="*" if command is commands.predict else "+",
            help="data files, a folder, a pattern, or - for standard input",
        )
        # The --time of select makes its folds, and no model with correlated errors can be selected.
        timing = [] if command is commands.select else [_add_time_options]
        for add_options in (*own_options, _add_fitting_options, *timing, _add_reading_options):
            add_options(each)
    return parser


def _add_fitting_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("fitting").add_argument
    add("--estimator", choices=list(ESTIMATORS), help="how to fit (default lm, least squares)")
    add("--penalty", help="for lasso or ridge: a number, or min (default) or 1se")
    add("--alpha", type=float, help="for lasso, which it implies: below 1 for the elastic net")
    add("--family", help="for glm, which it implies: binomial, poisson, negative_binomial, ...")
    add("--link", help="for glm, such as probit (default: the family's usual link)")
    add("--firth", action="store_const", const=True, help="for glm: use Firth's penalty")
    add("--ml", dest="reml", action="store_const", const=False, help="for lmer: not by REML")
    add("--weights", metavar="EXPRESSION", help='such as "1 / x^2"')
    add("--subset", metavar="EXPRESSION", help='the rows to use, such as "year > 2000"')
    add("--contrast", metavar="FACTOR=KIND", help="treatment, sum, helmert or poly", **_REPEATED)
    add("--vcov", metavar="KIND", help=f"the standard errors: {VCOV_KINDS}")
    add("--cluster", metavar="COLUMN", help="cluster them; repeat for more ways", **_REPEATED)
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def _add_time_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("time, for lags and for correlated errors").add_argument
    add("--unit", metavar="COLUMN", help="whose measurement a row is")
    add("--time", metavar="EXPRESSION", help="when it was measured")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading (worked out from the file unless given)").add_argument
    add("--separator", "--sep", metavar="CHAR", help="the character between cells, or tab")
    add("--decimal", metavar="CHAR", help="the decimal mark")
    add("--encoding", metavar="NAME", help="the text encoding")
    words = "a word for missing; repeat for more"
    add("--missing", "--na", metavar="WORD", action="append", help=words)
    add("--missing-in", metavar="COLUMN=WORD", help="the same, for one column", **_REPEATED)
    add("--skip", metavar="N", type=int, help="lines above the header")
    add("--lines", metavar="FIRST:LAST", type=_line_range, help="those of the table, from 1")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add("--names", metavar="A,B,...", type=lambda text: text.split(","), help="of the columns")
    add("--sheet", help="a sheet's name, or its number from 1")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--keep-totals", action="store_true", help="accept a row that looks like totals")
    add("--fill", action="store_true", help="accept rows that leave out their last cells")


def _line_range(text: str) -> tuple[int, int | None]:
    """Parse `FIRST:LAST` into two line numbers. The last is None if it is left out."""
    if not (found := re.fullmatch(r"(\d+)[-:,](\d*)", text)):
        raise argparse.ArgumentTypeError("give the first line and the last, as in 3:40")
    return int(found[1]), int(found[2]) if found[2] else None


def in_shell_spelling(message: str) -> str:
    """Rewrite each reading option in a message as a flag.

    The library suggests an option as a call, which `scan_with` writes. For example,
    `lw.scan(path, skip=2)` becomes `--skip 2`.
    """
    # The patterns match only the values that `scan_with` writes, all of which are Python literals.
    text = r'"(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
    words = rf"{text}|\[{text}(?:, {text})*\]"
    count = r"[1-9]\d*"
    line_range = rf"\({count}, (?:{count}|None)\)"
    words_of_column = rf"\{{{text}: (?:{words})\}}"
    value = rf"{words}|True|False|{count}|{line_range}|{words_of_column}"
    return re.sub(rf"lw\.scan\(path, (\w+)=({value})\)", _as_flags, message)


def _as_flags(match: re.Match[str]) -> str:
    """Return the flag, or the repeated flags, for a matched option's name and value."""
    name = match[1].replace("_", "-")
    value = ast.literal_eval(match[2])
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    if name in ("lines", "names"):
        separator = ":" if name == "lines" else ","
        value = separator.join("" if x is None else str(x) for x in value)
    if isinstance(value, dict):
        ((column, codes),) = value.items()
        codes = codes if isinstance(codes, list) else [codes]
        name = "missing-in"
        value = [f"{column}={code}" for code in codes]
    flags = []
    for item in value if isinstance(value, list) else [value]:
        word = visible(str(item))
        joint = "=" if word.startswith("-") else " "  # or the value would be taken for a flag
        flags.append(f"--{name}{joint}{shlex.quote(word)}")
    return " ".join(flags)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_by(parser: argparse.ArgumentParser) -> None:
    each = "fit each of its groups; repeat for more"
    parser.add_argument("--by", metavar="COLUMN", help=each, **_REPEATED)


def _add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=["text", "csv", "markdown", "latex", "html"], default="text"
    )


def _add_save(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", metavar="FILE", type=Path, help="save the model as JSON")


def _add_level(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")


def _add_output(kinds: str, required: bool = True) -> Callable[[argparse.ArgumentParser], object]:
    """Return a function that adds `--output`. `kinds` names the kinds of file in its help."""
    return lambda parser: parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=required, help=f"write {kinds}"
    )


def _add_predict_options(parser: argparse.ArgumentParser) -> None:
    forms = [f"%(prog)s {model} --new FILE [options]" for model in ("FORMULA FILE", "MODEL.json")]
    parser.usage = "\n       ".join(forms)
    add = parser.add_argument
    add("--new", metavar="FILE", help="the rows to predict (default: those fitted)")
    add("--interval", choices=["confidence", "prediction"])
    add("--back-transform", choices=["median", "mean"], help="for log(y), answer in the units of y")
    add("--new-weights", metavar="EXPRESSION", help="of the new rows, for prediction intervals")
    add("--unseen", choices=["error", "nan"], default="error", help="for a level not in the fit")


def _add_plot_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--which",
        metavar="LIST",
        help="any of 1 to 6, studentized, leverage, histogram, predictors, order and acf; or "
        "one of fit, added_variable and partial_residual (default 1,2,3,5)",
    )
    add("--x", metavar="COLUMN", help="plot the fit against this predictor")
    add("--by", metavar="COLUMN", help="with a line for each level of this one")


def _add_anova_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--type", type=int, choices=[1, 2, 3], help="of the tests (default 1 for least squares)")
    add("--against", metavar="FORMULA", help='compare with a nested model, such as "~ . - x"')


def _add_effects_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--slopes", metavar="COLUMN", help="its mean slope (default: all)", **_REPEATED)
    add("--means", metavar="FACTOR", help="the adjusted mean of each level", **_REPEATED)
    add("--pairwise", metavar="FACTOR", help="the differences between those", **_REPEATED)
    add("--estimate", metavar="EXPRESSION", help='of coefficients, such as "a / b"', **_REPEATED)
    add("--event-study", action="store_true", help="the effect of sunab() or i() in each period")
    add("--att", action="store_true", help="the average effect of sunab() on the treated")
    add = parser.add_argument
    add("--by", metavar="COLUMN", help="within each of its levels; repeat for more", **_REPEATED)
    add("--at", metavar="NAME=A,B,...", help="values to give a predictor", **_REPEATED)
    add("--adjust", help="tukey (default), dunnett, bonferroni, holm, scheffe or none")


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    further = 'a further model, such as "~ . + age", where . is the one before; repeat for more'
    add("--with", dest="others", metavar="FORMULA", help=further, **_REPEATED)
    add("--keep", metavar="NAME", help="a coefficient, term or pattern to show", **_REPEATED)
    add("--drop", metavar="NAME", help="one to leave out", **_REPEATED)
    add("--indicate", metavar="TERM", help="one to show as Yes or No", **_REPEATED)
    add("--rename", metavar="NAME=LABEL", help="a label for a coefficient", **_REPEATED)
    add("--digits", type=int, default=3, help="decimal places (default 3)")
    add("--intervals", action="store_true", help="in place of standard errors")
    add("--no-stars", action="store_true", help="leave out the stars")


def _add_select_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--direction", choices=["both", "forward", "backward"], default="both")
    criteria = "aic (default), bic, adj_r_squared or p; for best subsets, bic (default), cp or "
    add("--criterion", help=criteria + "adj_r_squared")
    add("--scope", metavar="FORMULA", help='terms that may be added, such as "~ .^2"')
    add("--keep", metavar="TERM", help="a term that must stay; repeat for more", **_REPEATED)
    add("--enter", type=float, default=0.05, help="with p, add below this (default 0.05)")
    add("--leave", type=float, default=0.1, help="with p, drop above this (default 0.1)")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--best-subsets", action="store_true", help="search all subsets of the terms")
    for method in ("lasso", "ridge"):
        instead(
            f"--{method}", dest="estimator", action="store_const", const=method, help="fit that"
        )

    add("--folds", metavar="N", type=int, help="cross-validate the whole choice")
    add("--groups", metavar="COLUMN", help="the same, with each group in one fold")
    by_period = "the same, predicting each period from earlier ones"
    add("--time", dest="periods", metavar="COLUMN", help=by_period)
    add("--seed", metavar="N", type=int, default=0, help="for the folds (default 0)")


def _add_explain_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    place = "where to work the intervals: a number, or NAME=VALUE for each predictor"
    add("--at", metavar="VALUE", help=place, **_REPEATED)
    add("--matrix", action="store_true", help="use the matrix form even for one predictor")


_COMMANDS: dict[commands.Command, list[Callable[[argparse.ArgumentParser], object]]] = {
    commands.fit: [_add_by, _add_json, _add_save],
    commands.predict: [
        _add_predict_options,
        _add_level,
        _add_output("a .csv or .parquet file", required=False),
    ],
    commands.check: [_add_json],
    commands.plot: [_add_output("a .png, .svg or .pdf file"), _add_plot_options],
    commands.report: [_add_output("an HTML file")],
    commands.anova: [_add_anova_options],
    commands.effects: [_add_effects_options, _add_level, _add_format],
    commands.compare: [_add_compare_options, _add_level, _add_format],
    commands.select: [_add_select_options, _add_save],
    commands.explain: [_add_explain_options, _add_level],
}
