"""The options that every command shares: how to read the data, and how to fit it."""

import dataclasses
import functools
import inspect
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from leastwise.data.files.options import ReadOptions
from leastwise.data.source import Source
from leastwise.diagnostics.robust import Cluster, Kind, NeweyWest
from leastwise.errors import LeastwiseError
from leastwise.model import LinearModel, lm

CONNECTION_SECONDS = 10


def option(text: str, *names: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


_fitting = functools.partial(option, panel="Fitting")
_reading = functools.partial(option, panel="Reading (worked out from the file unless given)")

Formula = Annotated[
    str, typer.Argument(help='An R formula in quotes, such as "y ~ x + log(z)".', metavar="FORMULA")
]
Files = Annotated[
    list[str],
    typer.Argument(
        help="Text, xlsx or Parquet: files, a folder, a pattern, or - for standard input.",
        metavar="FILE...",
    ),
]
Vcov = Annotated[
    str | None,
    option("Robust standard errors: HC0 to HC4, NeweyWest, or NeweyWest:LAGS.", metavar="KIND"),
]
ClusterBy = Annotated[
    str | None, option("Cluster the standard errors by this column.", metavar="COLUMN")
]


@dataclass
class Inputs:
    weights: Annotated[
        str | None, _fitting('Weights, such as "1 / x^2".', metavar="EXPRESSION")
    ] = None
    subset: Annotated[
        str | None, _fitting('The rows to use, such as "year > 2000".', metavar="EXPRESSION")
    ] = None
    contrast: Annotated[
        list[str] | None,
        _fitting("Coding: treatment, sum, helmert or poly.", metavar="FACTOR=KIND"),
    ] = None
    scheduler: Annotated[str | None, _fitting("Run on this Dask scheduler.", metavar="ADDRESS")] = (
        None
    )
    separator: Annotated[
        str | None,
        _reading("The character between cells, or tab.", "--separator", "--sep", metavar="CHAR"),
    ] = None
    decimal: Annotated[str | None, _reading("The decimal mark.", metavar="CHAR")] = None
    encoding: Annotated[str | None, _reading("The text encoding.", metavar="NAME")] = None
    missing: Annotated[
        list[str] | None,
        _reading("A word for missing; repeat for more.", "--missing", "--na", metavar="WORD"),
    ] = None
    skip: Annotated[int | None, _reading("Lines above the header.", metavar="N")] = None
    sheet: Annotated[
        str | None, _reading("A sheet's name, or its number from 1.", metavar="SHEET")
    ] = None
    date_format: Annotated[
        str | None, _reading("How dates are written, such as %d/%m/%Y.", metavar="FORMAT")
    ] = None

    def __post_init__(self) -> None:
        self.cleanup = ExitStack()
        self._has_read_stdin = False

    def fit(self, formula: str, files: list[str]) -> LinearModel:
        pairs = [text.rpartition("=") for text in self.contrast or []]
        if not all(name for name, _, _ in pairs):
            raise LeastwiseError("--contrast takes FACTOR=KIND, such as tension=sum.")
        contrasts = {name: kind for name, _, kind in pairs}
        return lm(
            formula, self.open(files), weights=self.weights, subset=self.subset, contrasts=contrasts
        )

    def open(self, files: list[str]) -> Source:
        from leastwise.data.files.source import FileSource

        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        options = ReadOptions(
            separator,
            self.decimal,
            self.encoding,
            self.missing,
            self.skip,
            self.sheet,
            self.date_format,
        )
        if files == ["-"]:
            return FileSource(self._saved_stdin(), options, name="standard input")
        source = FileSource(files, options)
        if self.scheduler is None:
            return source
        self._connect()
        from leastwise.data.files.cluster import ClusterFiles

        return ClusterFiles(source)

    def _saved_stdin(self) -> Path:
        """The data is read more than once, and a pipe can be read only once."""
        if self._has_read_stdin or self.scheduler:
            raise LeastwiseError("Standard input can be used only once, and not with --scheduler.")
        self._has_read_stdin = True
        path = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory())) / "input"
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return path

    def _connect(self) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise LeastwiseError(
                "--scheduler needs Dask. Install leastwise with its dask extra."
            ) from None
        try:
            self.cleanup.enter_context(Client(self.scheduler, timeout=CONNECTION_SECONDS))
        except (OSError, ValueError) as error:
            raise LeastwiseError(
                f"Cannot reach a Dask scheduler at {self.scheduler}: {error}"
            ) from error


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, gathered into its first parameter."""
    shared = dataclasses.fields(Inputs)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        inputs = Inputs(**{field.name: arguments.pop(field.name) for field in shared})
        with inputs.cleanup:
            command(inputs, **arguments)

    _, *own = inspect.signature(command).parameters.values()
    added = [
        inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=f.type)
        for f in shared
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run


def covariance_kind(vcov: str | None, cluster: str | None) -> Kind:
    if cluster is not None:
        if vcov is not None:
            raise LeastwiseError("Give either --vcov or --cluster, not both.")
        return Cluster(cluster)
    name, _, lags = (vcov or "").partition(":")
    if name.lower().replace("-", "") == "neweywest" and (not lags or lags.isdecimal()):
        return NeweyWest(int(lags) if lags else None)
    return vcov
