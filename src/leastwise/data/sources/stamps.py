"""This module notices that a file has changed, from its size and its time of modification."""

from collections.abc import Iterable
from pathlib import Path

from leastwise.support.errors import LeastwiseError


class FileStamps:
    """Stamps record the state of some files at the moment when a source is opened."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._original = {path: _stamp(path) for path in map(Path.absolute, paths)}
        self.paths = list(self._original)

    def require_unchanged(self) -> None:
        for path, original in self._original.items():
            if (now := _stamp(path)) != original:
                what = "changed" if now else "been moved or deleted"
                raise LeastwiseError(f"{path} has {what} since the model was fitted. Fit it again.")


def _stamp(path: Path) -> tuple[int, int] | None:
    """Return the file's size and time of modification, or None if it does not exist."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
