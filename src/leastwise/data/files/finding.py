"""This module turns the paths and addresses that a user gave into files on this machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from leastwise.data.files.download import Download
from leastwise.data.files.paths import matching_files, require_no_table_format
from leastwise.data.sources.addresses import is_address


@dataclass(frozen=True)
class FoundFile:
    """This is one file of the data, which may be a copy of a remote one."""

    path: Path  # where it can be read
    name: str  # what messages call it
    folder: Path  # the folder of the original, whose name may hold keys
    root: Path  # the deepest folder above the original that the user named outright
    download: Download | None = None


def find_files(given: Sequence[str | os.PathLike[str]]) -> list[FoundFile]:
    """Return the files of each path, folder, glob or address in turn."""
    found = []
    for path in given:
        text = os.fspath(path)
        found += _downloaded(text) if is_address(text) else _local(text)
    local = [file.path for file in found if not file.download]
    # A single file that is named outright is surely meant, even inside a Delta table.
    if local != [Path(given[0])]:
        require_no_table_format(map(Path.absolute, local), _holds)
    return found


def _local(pattern: str) -> list[FoundFile]:
    files, root = matching_files(pattern)
    return [FoundFile(file, str(file), file.absolute().parent, root.absolute()) for file in files]


def _downloaded(address: str) -> list[FoundFile]:
    download = Download(address)
    root = download.place_of(download.root)
    return [
        FoundFile(copy, download.name_of(copy), download.place_of(copy.parent), root, download)
        for copy in download.files
    ]


def _holds(folder: Path, pattern: str) -> bool:
    return any(folder.glob(pattern))
