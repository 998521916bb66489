"""Turning the options that all commands share into data and a fitted model."""

import shutil
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.many_models import Models
from leastwise.covariance.bootstrap import Bootstrap
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.driscoll_kraay import DriscollKraay
from leastwise.covariance.hac import NeweyWest
from leastwise.covariance.hc import HC_NAMES
from leastwise.covariance.kinds import Vcov
from leastwise.covariance.survey import Survey
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.sources.addresses import is_address
from leastwise.data.sources.source import Source
from leastwise.estimators.ols.estimator import OLS
from leastwise.estimators.registry import ESTIMATORS, estimator_named
from leastwise.fitting.estimator import Estimator
from leastwise.formula.expansion import is_random
from leastwise.formula.parser import parse_sides
from leastwise.formula.syntax import Group
from leastwise.support.errors import LeastwiseError
from leastwise.support.writing import require_not_input

ESTIMATOR_FLAGS = (
    "penalty",
    "alpha",
    "family",
    "link",
    "firth",
    "reml",
)  # Each is an option of some estimator.
CONNECTION_SECONDS = 10  # how long to wait for a Dask scheduler
VCOV_KINDS = (
    "classical, HC0 to HC4, NeweyWest[:LAGS], DriscollKraay[:LAGS], Survey[:STRATA] or "
    "Bootstrap[:DRAWS[:SEED]]; with --cluster, CR1, CR2, Survey, Bootstrap or Wild[:DRAWS[:SEED]]"
)


def parse_assignments(option: str, texts: list[str], form: str = "NAME=VALUE") -> dict[str, str]:
    """Return the `NAME=VALUE` texts of a repeated option as a dict.

    Each is split at its last `=`. An error names the `option`, and shows the `form` that it takes.
    """
    pairs = [text.rpartition("=") for text in texts]
    if not all(name for name, _, _ in pairs):
        raise LeastwiseError(f"{option} takes {form}.")
    values = {name.strip(): value.strip() for name, _, value in pairs}
    if len(values) < len(pairs):
        raise LeastwiseError(f"{option} is given twice for one name.")
    return values


def number_or_text(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text


class Inputs(ExitStack):
    """The data, the estimator and the fitting options that the command line asks for.

    Use it as a context manager. On exit it removes any copy of standard input, and disconnects from
    any Dask scheduler.
    """

    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options = options
        self._has_read_stdin = self._is_connected = False
        self._data: Source | None = None

    def fit(self, formula: str | None = None) -> LinearModel:
        """Fit `formula`, by default the command's own, for a command that takes a single model."""
        if isinstance(model := self.fit_each(formula), Models):
            raise LeastwiseError(
                f"{self.options.command.__name__} takes one model, and cbind() makes several. "
                "Give one response, or use fit."
            )
        return model

    def fit_each(
        self, formula: str | None = None, by: list[str] | None = None
    ) -> LinearModel | Models:
        """Fit `formula`, which gives several models with `by` or with several responses."""
        options = self.options
        self._data = self._data or self.open(options.files)
        fitted: LinearModel | Models = fit_formula(
            self.estimator_for(formula or options.formula),
            formula or options.formula,
            self._data,
            weights=options.weights,
            subset=options.subset,
            contrasts=self.contrasts,
            vcov=self.vcov,
            by=by,
            unit=options.unit,
            time=options.time,
        )
        return fitted

    def estimator_for(self, formula: str) -> Estimator:
        """Return the `estimator`, but if none was named, one that takes any random effects."""
        _, right = parse_sides(formula)
        has_bars = any(
            isinstance(x, Group) and is_random(x.inner) for x in right.children or [right]
        )
        if has_bars and self.estimator == OLS and not self.options.estimator:
            return next(each for each in ESTIMATORS.values() if each.has_random_effects)
        return self.estimator

    @property
    def estimator(self) -> Estimator:
        """The estimator that `--estimator` names, with those of its options that were parsed."""
        given = dict(vars(self.options))
        given["penalty"] = given["penalty"] and number_or_text(given["penalty"])
        own = {name: given[name] for name in ESTIMATOR_FLAGS}
        estimator = estimator_named("--estimator", given["estimator"], **own)
        others = [name for name in estimator.option_names if name in given and name not in own]
        return estimator.with_options({name: given[name] for name in others})

    def open(self, files: list[str], **overrides: Any) -> Source:
        """Open files, addresses or standard input (`-`) with the reading options or `overrides`."""
        from leastwise.data.files.file_source import FileSource

        given = {option.name: getattr(self.options, option.name) for option in fields(ReadOptions)}
        if given["separator"] in ("tab", r"\t"):
            given["separator"] = "\t"
        if self.options.missing_in:
            given["missing"] = _missing_by_column(self.options.missing_in, given["missing"])
        reading = ReadOptions(**given | overrides)
        if files == ["-"]:
            return FileSource(self._saved_stdin(), reading, name="standard input")
        if self.options.scheduler and any(map(is_address, files)):
            raise LeastwiseError(
                "--scheduler takes only paths that its workers share, and not an address. "
                "Leave it out, or copy the files to a shared folder."
            )
        source = FileSource(files, reading)
        if self.options.scheduler is None:
            return source
        self._connect(self.options.scheduler)
        from leastwise.data.files.on_dask import ClusterFiles

        return ClusterFiles(source)

    @property
    def contrasts(self) -> dict[str, str]:
        return parse_assignments(
            "--contrast", self.options.contrast, "FACTOR=KIND, such as tension=sum"
        )

    @property
    def vcov(self) -> Vcov:
        """The kind of standard error that `--vcov` and `--cluster` ask for, or None by default.

        `--vcov` is a name in any case, which numbers may follow after colons: `Bootstrap:999:1`.
        A survey's strata follow in the same way: `Survey:region`.
        """
        kind = self.options.vcov
        clusters = self.options.cluster or None
        name, *numbers = (kind or "").upper().replace("-", "").split(":")
        if name == "SURVEY":
            strata = kind.partition(":")[2] or None
            return Survey(strata=strata, cluster=clusters and " + ".join(clusters))
        if all(map(str.isdecimal, numbers)):
            is_wild = name == "WILD" and clusters
            if (is_wild or name == "BOOTSTRAP") and len(numbers) <= 2:
                draws_and_seed = dict(zip(["draws", "seed"], map(int, numbers), strict=False))
                resampling = "wild" if is_wild else "pairs"
                return Bootstrap(**draws_and_seed, cluster=clusters, kind=resampling)
            if name == "DRISCOLLKRAAY" and len(numbers) <= 1 and not clusters:
                return DriscollKraay(*map(int, numbers))
            if name == "NEWEYWEST" and len(numbers) <= 1 and not clusters:
                return NeweyWest(*map(int, numbers))
        if clusters and name in ("", "CR1", "CR2") and not numbers:
            return Cluster(clusters, name or None)
        if not clusters and not numbers and name in ("", "CLASSICAL", *HC_NAMES):
            return name.replace("CLASSICAL", "classical") or None
        raise LeastwiseError(f"--vcov takes {VCOV_KINDS}, not {kind}.")

    def _saved_stdin(self) -> Path:
        """Copy standard input to a scratch file, and return that file's path.

        A fit reads its data more than once, but a pipe can be read only once.
        """
        if self._has_read_stdin or self.options.scheduler:
            raise LeastwiseError("Standard input can be used only once, and not with --scheduler.")
        self._has_read_stdin = True
        # Standard input may be redirected from the very file that the command would write.
        for output in map(vars(self.options).get, ("output", "save")):
            if output:
                require_not_input(output, [Path("/dev/stdin")])
        path = Path(self.enter_context(tempfile.TemporaryDirectory())) / "input"
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return path

    def _connect(self, address: str) -> None:
        """Connect to a Dask scheduler, unless this command has already done so."""
        try:
            from distributed import Client

            if not self._is_connected:
                self.enter_context(Client(address, timeout=CONNECTION_SECONDS))
                self._is_connected = True
        except ImportError:
            raise LeastwiseError(
                "--scheduler needs Dask. Install leastwise with its dask extra."
            ) from None
        except (OSError, ValueError) as error:
            raise LeastwiseError(f"Cannot reach a Dask scheduler at {address}: {error}") from error


def _missing_by_column(pairs: list[str], everywhere: list[str] | None) -> dict[str, list[str]]:
    """Return, for each column in `--missing-in`, the words that mean a missing value.

    `everywhere` holds the words of `--missing`, which cannot be used with it.
    """
    if everywhere:
        raise LeastwiseError("Give --missing for all columns, or --missing-in for each, not both.")
    words: dict[str, list[str]] = {}
    for pair in pairs:
        column, sign, word = pair.partition("=")
        if not sign:
            raise LeastwiseError(f"--missing-in takes COLUMN=WORD, such as age=99, not {pair}.")
        words.setdefault(column, []).append(word)
    return words
