"""Writing files whole or not at all."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from leastwise.support.errors import LeastwiseError, require_path

if TYPE_CHECKING:
    import polars as pl

Kind: TypeAlias = Literal["model", "report", "picture", "table of predictions", "table"]

_SIGNS = {
    "model": rb'\A\s*\{\s*"format":\s*"leastwise',
    "report": rb"(?s)\A<!doctype html>.*<title>Regression report: ",
    "picture": rb"Matplotlib",
    "table of predictions": rb"\Arow,fit(,lwr,upr)?(,se_fit)?\r?\n",
}


@contextmanager
def replacing(
    path: str | os.PathLike[str], kind: Kind, inputs: Iterable[Path] = (), header: bytes = b""
) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only if all goes well."""
    require_path(path)
    try:
        target = Path(os.path.expanduser(path)).resolve()
        require_not_input(target, inputs)
        if target.exists() and not target.is_file():
            raise LeastwiseError(f"Cannot write {path}: it is not an ordinary file.")
        if target.exists() and target.stat().st_size and not _is_earlier(kind, target, header):
            raise LeastwiseError(
                f"{path} exists, and is not an earlier {kind} from leastwise. "
                "Choose another name, or delete it first."
            )
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".leastwise-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
    except OSError as error:
        raise LeastwiseError(f"Cannot write {path}: {error.strerror or error}") from error


def _is_earlier(kind: Kind, path: Path, header: bytes) -> bool:
    with path.open("rb") as file:
        if kind == "table":  # it is known by its columns
            return file.read(len(header)) == header
        start = file.read(2**12)
        if kind == "table of predictions" and start.startswith(b"PAR1"):
            import polars as pl

            with suppress(pl.exceptions.PolarsError):
                start = ",".join(pl.read_parquet_schema(path)).encode() + b"\n"
        # A PDF names its maker at the end.
        return (
            re.search(_SIGNS[kind], start + file.read() if kind == "picture" else start) is not None
        )


def require_not_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise LeastwiseError(
            f"{path.name} is an input, and writing to it would destroy it. Choose another name."
        )


def write_predictions(
    frames: Iterable["pl.DataFrame"], path: str | os.PathLike[str], inputs: Iterable[Path] = ()
) -> None:
    """CSV or Parquet, by the suffix, one frame at a time."""
    import polars as pl

    require_path(path)
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise LeastwiseError(
            f"The name of the output must end in .csv or .parquet, and {path} does not."
        )
    with replacing(path, "table of predictions", inputs) as scratch:
        try:
            (_write_csv if suffix == ".csv" else _write_parquet)(frames, scratch)
        except pl.exceptions.PolarsError as error:  # as which a full disk may come
            raise OSError(str(error).partition("\n")[0]) from error


def as_csv(
    frame: "pl.DataFrame", path: str | os.PathLike[str] | None, inputs: Iterable[Path]
) -> str:
    """The frame's first column holds row labels, and as in R has no name."""
    import polars as pl

    names = _inert(pl.DataFrame([["", *frame.columns[1:]]], orient="row"))
    header = names.write_csv(include_header=False)
    text = header + _inert(frame).fill_nan(None).write_csv(include_header=False, null_value="NA")
    if path is not None:
        # Correlations have the data's own columns, so only their row labels tell them from it.
        is_square = frame.to_series(0).to_list() == frame.columns[1:]
        label = _inert(frame[:1, :1]).write_csv(include_header=False).rstrip("\n") + ","
        start = header + label if is_square else header
        with replacing(path, "table", inputs, start.encode()) as scratch:
            scratch.write_bytes(text.encode())
    return text


def _write_csv(frames: Iterable["pl.DataFrame"], path: Path) -> None:
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            _inert(frame).write_csv(file, include_header=number == 0, null_value="NA")


def _write_parquet(frames: Iterable["pl.DataFrame"], path: Path) -> None:
    import polars as pl

    parts = []
    for number, frame in enumerate(frames):
        parts.append(path.with_suffix(f".{number}"))
        frame.write_parquet(parts[-1], compression="uncompressed")
    pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)


def _inert(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    import polars as pl

    text = pl.col(pl.String)
    is_number = text.str.contains(r"^[-+]?[0-9]*\.?[0-9]+$")
    return frame.with_columns(
        pl.when(is_number).then(text).otherwise(text.str.replace(r"^(\s*[-=+@]|[\t\r])", "'$1"))
    )
