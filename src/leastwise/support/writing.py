"""Writing files safely.

A file is written whole or not at all. It never replaces an input, nor any other file except an
earlier output of the same kind.
"""

import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from leastwise.support.errors import LeastwiseError, require_path

if TYPE_CHECKING:
    import polars as pl

OutputKind: TypeAlias = Literal[
    "model", "report", "picture", "table of predictions", "table", "saved table"
]

TABLE_MARK = "Table written by leastwise"

# For each kind of output, a pattern in the bytes that marks a file as an earlier one of that kind.
_SIGNATURES = {
    "model": rb'\A\s*\{\s*"format":\s*"leastwise',
    "report": rb"(?s)\A<!doctype html>.*<title>Regression report: ",
    "picture": rb"Matplotlib",
    "table of predictions": rb"\Arow,fit(,lwr,upr)?(,se_fit)?\r?\n",
    "saved table": rb"(\A% |\A<!-- |\A<!doctype html>\s+<!-- |lastModifiedBy>)"
    + TABLE_MARK.encode(),
}
_EXAMINED_BYTES = 2**12  # how much of the start of a file is searched for its signature


@contextmanager
def replacing(
    path: str | os.PathLike[str], kind: OutputKind, inputs: Iterable[Path] = (), header: bytes = b""
) -> Iterator[Path]:
    """Yield a scratch path to write to, which replaces `path` only if the block ends without error.

    Args:
        path: The file to write.
        kind: What is written. An existing file is replaced only if it is empty, or is an earlier
            output of this kind.
        inputs: Files that must never be replaced, such as the data.
        header: For the kind "table", the bytes with which an earlier version of it would begin.
    """
    require_path(path)
    try:
        target = Path(os.path.expanduser(path)).resolve()
        require_not_input(target, inputs)
        if target.exists() and not target.is_file():
            raise LeastwiseError(f"Cannot write {path}: it is not an ordinary file.")
        if (
            target.exists()
            and target.stat().st_size
            and not _is_earlier_output(kind, target, header)
        ):
            raise LeastwiseError(
                f"{path} exists, and is not an earlier {kind} from leastwise. "
                "Choose another name, or delete it first."
            )
        # The scratch file is beside the target, because a rename is atomic only on one file system.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".leastwise-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
    except OSError as error:
        raise LeastwiseError(f"Cannot write {path}: {error.strerror or error}") from error


def _is_earlier_output(kind: OutputKind, path: Path, header: bytes) -> bool:
    """Return whether an existing file looks like an earlier output of this kind."""
    with path.open("rb") as file:
        if kind == "table":  # a table has no fixed signature, so its column names identify it
            return file.read(len(header)) == header
        content = file.read(_EXAMINED_BYTES)
        if kind == "table of predictions" and content.startswith(b"PAR1"):
            import polars as pl

            # The column names of a Parquet file are matched as if they were the header of a CSV.
            with suppress(pl.exceptions.PolarsError):
                content = ",".join(pl.read_parquet_schema(path)).encode() + b"\n"
        if kind == "saved table" and zipfile.is_zipfile(path):  # a Word document is an archive
            with suppress(KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                content = archive.read("docProps/core.xml")
        if kind == "picture":  # a PDF names the program that made it near its end
            content += file.read()
        return re.search(_SIGNATURES[kind], content) is not None


def require_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write to `path` if it is one of the `inputs`, under any name or link."""
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise LeastwiseError(
            f"{path.name} is an input, and writing to it would destroy it. Choose another name."
        )


def write_predictions(
    frames: Iterable["pl.DataFrame"], path: str | os.PathLike[str], inputs: Iterable[Path] = ()
) -> None:
    """Write the frames, one at a time, to a single CSV or Parquet file, as the suffix says."""
    import polars as pl

    require_path(path)
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise LeastwiseError(
            f"The name of the output must end in .csv or .parquet, and {path} does not."
        )
    with replacing(path, "table of predictions", inputs) as scratch:
        try:
            if suffix == ".csv":
                _write_csv(frames, scratch)
            else:
                _write_parquet(frames, scratch)
        except pl.exceptions.PolarsError as error:  # Polars may report a full disk in this way
            raise OSError(str(error).partition("\n")[0]) from error


def as_csv(
    frame: "pl.DataFrame", path: str | os.PathLike[str] | None, inputs: Iterable[Path]
) -> str:
    """Return a frame as CSV text, and also write that text to `path` if one is given.

    The frame's first column holds the row labels. As in R's `write.csv`, its heading is blank.
    """
    import polars as pl

    names = _safe_for_spreadsheets(pl.DataFrame([["", *frame.columns[1:]]], orient="row"))
    header = names.write_csv(include_header=False)
    cells = _safe_for_spreadsheets(frame).fill_nan(None)
    text = header + cells.write_csv(include_header=False, null_value="NA")
    if path is not None:
        # A correlation matrix has the same header as its data, so only its first row label can tell
        # an earlier copy of it from a data file.
        is_square = frame.to_series(0).to_list() == frame.columns[1:]
        first_label = _safe_for_spreadsheets(frame[:1, :1]).write_csv(include_header=False)
        start = header + first_label.rstrip("\n") + "," if is_square else header
        with replacing(path, "table", inputs, start.encode()) as scratch:
            scratch.write_bytes(text.encode())
    return text


def _write_csv(frames: Iterable["pl.DataFrame"], path: Path) -> None:
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            _safe_for_spreadsheets(frame).write_csv(
                file, include_header=number == 0, null_value="NA"
            )


def _write_parquet(frames: Iterable["pl.DataFrame"], path: Path) -> None:
    """Write each frame to a file beside `path`, and then stream those files into one.

    Polars cannot append to a Parquet file, and the frames together may not fit in memory.
    """
    import polars as pl

    parts = []
    for number, frame in enumerate(frames):
        parts.append(path.with_suffix(f".{number}"))
        frame.write_parquet(parts[-1], compression="uncompressed")
    pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)


def _safe_for_spreadsheets(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    import polars as pl

    text = pl.col(pl.String)
    is_number = text.str.contains(r"^[-+]?[0-9]*\.?[0-9]+$")
    return frame.with_columns(
        pl.when(is_number).then(text).otherwise(text.str.replace(r"^(\s*[-=+@]|[\t\r])", "'$1"))
    )
