"""This module expands a path, a folder or a glob pattern into files, in a fixed order."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from glob import glob
from pathlib import Path, PurePath
from typing import TypeVar

from leastwise.data.sources.stream import reading
from leastwise.support.errors import LeastwiseError

AnyPath = TypeVar("AnyPath", bound=PurePath)

# When a whole folder is read, files with these names are passed over.
_NOT_DATA = re.compile(
    r"(?i)(readme|licen[cs]e)(\.txt|\.rst)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|pdf|png|jpg|svg|html|docx|py|r|ipynb|crc|json|ya?ml|toml|log|sh|sql)"
)
# Each pattern marks the root folder of a table format. It maps to the words for that format, and
# the call that reads it.
_TABLE_FORMATS = {
    "_delta_log": ("a Delta", "pl.scan_delta"),
    "metadata/*.metadata.json": ("an Iceberg", "pl.scan_iceberg"),
    ".hoodie": ("a Hudi", "pl.from_arrow on the batches of a hudi.HudiTable"),
}
_FOLDERS_SEARCHED = 6  # how far up from a Parquet file the root of such a table is looked for


def matching_files(pattern: str | os.PathLike[str]) -> tuple[list[Path], Path]:
    """Return the files that match, and the deepest folder that the pattern names outright.

    A name that exists is taken as it stands, even if it holds `[` or `*`.
    """
    text = os.fspath(pattern)
    with reading(text[:200]):
        path = Path(os.path.expanduser(text))
        if path.is_file():
            return [path], path.parent
        if text and path.is_dir():
            files = [x for x in _files_in(path, set()) if not _NOT_DATA.fullmatch(x.name)]
            root = path
            _require_one_kind(files, path)
        elif text and path.exists():
            raise LeastwiseError(
                f"{text} is a pipe or a device, and the data must be read more than once. "
                "Save it first."
            )
        else:
            # Brackets are first taken literally, as in "data [final]*.csv", and then as a pattern.
            files = _matches(str(path).replace("[", "[[]")) or _matches(str(path))
            root = next(folder for folder in [*path.parents, Path()] if folder.is_dir())
            if not path.name.startswith(("_", "~")):
                files = [
                    x for x in files if not any(map(_is_bookkeeping, x.relative_to(root).parts))
                ]
    if not files:
        raise LeastwiseError(f"There is no file '{text[:200]}'.")
    files = [file for file in files if file.stat().st_size] or files  # Spark leaves empty parts
    return sorted(files, key=_natural_order), root


def require_no_table_format(
    files: Iterable[AnyPath], holds: Callable[[AnyPath, str], bool], prefix: str = ""
) -> None:
    """Raise if any Parquet file belongs to a Delta, Iceberg or Hudi table.

    Such a table keeps the files of deleted rows, and only its log tells them from the current ones.
    `holds` says whether a folder has a match for a glob, and `prefix` goes before a folder's name.
    """
    parquet = {file.parent for file in files if file.suffix == ".parquet"}
    folders = {above for each in parquet for above in [each, *each.parents][:_FOLDERS_SEARCHED]}
    for folder in folders:
        for marker, (kind, call) in _TABLE_FORMATS.items():
            if holds(folder, marker):
                raise LeastwiseError(
                    f"{prefix}{folder} is {kind} table, whose files include deleted rows. "
                    f"Open it with {call}, and pass that as the data."
                )


def _files_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the files at any depth of a folder. Links are followed, but no folder is read twice."""
    seen.add(folder.resolve())
    for path in sorted(x for x in folder.iterdir() if not _is_bookkeeping(x.name)):
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _files_in(path, seen)


def _is_bookkeeping(name: str) -> bool:
    """Return whether a name is hidden or a program's own, like Spark's _SUCCESS or Excel's lock."""
    return name.startswith((".", "~$")) or re.fullmatch(r"_[^.=]*", name) is not None


def _require_one_kind(files: list[Path], folder: Path) -> None:
    """Raise unless a folder has files, all of one format, and none both packed and unpacked.

    Otherwise a table that was saved in two ways would be counted twice.
    """
    if not files:
        raise LeastwiseError(f"The folder {folder} holds no data files.")
    kinds = {_kind(file): file for file in files}
    if len(kinds) > 1:
        one, other, *_ = kinds.values()
        raise LeastwiseError(
            f"The folder {folder} holds both {one.name} and {other.name}. "
            f"Choose with a pattern, such as {folder / f'*{one.suffix}'}."
        )
    stems = {file.with_name(_unpacked_name(file.name)): file for file in files}
    if len(stems) < len(files):
        twin = next(file for file in files if file not in stems.values())
        raise LeastwiseError(f"The folder {folder} holds {twin.name} both packed and unpacked.")


def _kind(file: Path) -> str:
    """Return "parquet", "text", or else the file's suffix apart from any compression."""
    with file.open("rb") as opened:
        if opened.read(4) == b"PAR1":
            return "parquet"
    suffix = Path(_unpacked_name(file.name)).suffix.lower()
    return "text" if suffix in (".csv", ".tsv", "") else suffix


def _unpacked_name(name: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", name)


def _matches(pattern: str) -> list[Path]:
    names = glob(pattern, recursive=True)  # noqa: PTH207
    return [path for path in map(Path, names) if path.is_file()]


def _natural_order(file: Path) -> list[int | str]:
    """Return a sort key that compares runs of digits as numbers, so that part-10 follows part-9."""
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", str(file))]
