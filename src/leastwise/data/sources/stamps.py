"""Noticing that a file has changed, by its size and time."""

from collections.abc import Iterable
from pathlib import Path

from leastwise.support.errors import LeastwiseError


class Stamps:
    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._then = {path: _stamp(path) for path in map(Path.absolute, paths)}
        self.paths = list(self._then)

    def require_unchanged(self) -> None:
        for path, then in self._then.items():
            if (now := _stamp(path)) != then:
                what = "changed" if now else "been moved or deleted"
                raise LeastwiseError(f"{path} has {what} since the model was fitted. Fit it again.")


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
