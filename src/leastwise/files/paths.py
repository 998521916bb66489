"""From a name, a folder or a pattern to files, in a fixed order."""

import os
import re
from glob import glob
from pathlib import Path

from leastwise.errors import LeastwiseError, listing, warn
from leastwise.sources.stream import reading

_TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_OTHER_TABLES = (".xlsx", ".xls", ".txt", ".dat")


def matching_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """A name that exists is taken as it stands, even if it holds `[` or `*`."""
    text = os.fspath(pattern)
    if "://" in text:
        raise LeastwiseError(f"Only local files can be read. Download {text} first.")
    with reading(text[:200]):
        path = Path(os.path.expanduser(text))
        if path.is_file():
            return [path]
        if text and path.is_dir():
            files = _tables_in(path)
        elif text and path.exists():
            raise LeastwiseError(
                f"{text} is a pipe or a device, and the data must be read more than once. "
                "Save it first."
            )
        else:
            files = _matches(str(path).replace("[", "[[]")) or _matches(str(path))
    if not files:
        raise LeastwiseError(f"There is no file '{text[:200]}'.")
    return sorted(files, key=_natural_order)


def _tables_in(folder: Path) -> list[Path]:
    """Names that start with . or _ are the bookkeeping of whatever wrote the folder."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]
    parquet = [file for file in files if file.suffix.lower() == ".parquet"]
    text = [file for file in files if file.name.lower().endswith(_TEXT_SUFFIXES)]
    if parquet and text:
        raise LeastwiseError(
            f"The folder {folder} holds both {parquet[0].name} and {text[0].name}. "
            f"Choose with a pattern, such as {folder / '*.parquet'}."
        )
    if not (parquet or text):
        raise LeastwiseError(f"The folder {folder} holds no Parquet or CSV files.")
    if others := [file.name for file in files if file.suffix.lower() in _OTHER_TABLES]:
        warn(f"In {folder}, only Parquet or CSV files are read, and not {listing(others, most=3)}.")
    return parquet or text


def _matches(pattern: str) -> list[Path]:
    names = glob(pattern, recursive=True)  # noqa: PTH207
    return [path for path in map(Path, names) if path.is_file()]


def _natural_order(file: Path) -> list[int | str]:
    """So that part-10 follows part-9."""
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", str(file))]
