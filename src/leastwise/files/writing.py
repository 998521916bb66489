"""Writing files whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from leastwise.errors import LeastwiseError

if TYPE_CHECKING:
    import polars as pl


@contextmanager
def replacing(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only if all goes well."""
    try:
        target = Path(os.path.expanduser(path)).resolve()
        require_not_input(target, inputs)
        if target.exists() and not target.is_file():
            raise LeastwiseError(f"Cannot write {path}: it is not an ordinary file.")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".leastwise-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
    except OSError as error:
        raise LeastwiseError(f"Cannot write {path}: {error.strerror or error}") from error


def require_not_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise LeastwiseError(
            f"{path.name} is an input, and writing to it would destroy it. Choose another name."
        )


def write_table(
    frames: Iterable["pl.DataFrame"], path: str | os.PathLike[str], inputs: Iterable[Path] = ()
) -> None:
    """CSV or Parquet, by the suffix, one frame at a time."""
    import polars as pl

    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise LeastwiseError(
            f"The name of the output must end in .csv or .parquet, and {path} does not."
        )
    with replacing(path, inputs) as scratch:
        if suffix == ".csv":
            with scratch.open("wb") as file:
                for number, frame in enumerate(frames):
                    _inert(frame).write_csv(file, include_header=number == 0, null_value="NA")
        else:
            parts = []
            for number, frame in enumerate(frames):
                parts.append(scratch.with_suffix(f".{number}"))
                frame.write_parquet(parts[-1], compression="uncompressed")
            pl.scan_parquet(parts, glob=False).sink_parquet(scratch)


def _inert(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    import polars as pl

    text = pl.col(pl.String)
    is_number = text.str.contains(r"^[-+]?[0-9]*\.?[0-9]+$")
    return frame.with_columns(
        pl.when(is_number).then(text).otherwise(text.str.replace(r"^(\s*[-=+@]|[\t\r])", "'$1"))
    )
