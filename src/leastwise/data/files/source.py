"""A path, a folder or a pattern, as a source."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from leastwise.arrays import Matrix
from leastwise.data.chunk import Chunk
from leastwise.data.files.kinds import UnclearDatesError
from leastwise.data.files.options import ReadOptions
from leastwise.data.files.tables import SheetFile, TableFile, open_table
from leastwise.data.frames import PolarsFrame
from leastwise.data.source import CHUNK_ROWS, ChunkTask
from leastwise.data.stream import Batch, StreamSource, reading
from leastwise.errors import LeastwiseError, warn

PathLike: TypeAlias = str | os.PathLike[str]

# Text is slow to parse, so parsed columns up to this size are kept for the next pass.
KEPT_BYTES = 2**27
_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


class FileSource(StreamSource):
    def __init__(
        self, paths: PathLike | Sequence[PathLike], options: ReadOptions, name: str | None = None
    ) -> None:
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        files = [file for each in given for file in matching_files(each)]
        self.paths = [file.absolute() for file in files]
        self._shown = [name or str(file) for file in files]
        self._options = options
        self._stamps = self._current_stamps()
        self._first = self._open(0)
        self.names = self._first.names
        self._kept: tuple[set[str], list[Batch]] = (set(), [])

    def schema(self, columns: Sequence[str]) -> Chunk:
        self._require_unchanged()
        return PolarsFrame(self._first.empty(columns)).chunk(columns, slice(0, 0))

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Batch]:
        self._require_unchanged()
        if self._kept[0].issuperset(columns):
            yield from self._kept[1]
            return
        kept: list[Batch] = []
        room = -1 if self.is_typed else KEPT_BYTES
        for batch in self._read(columns, rows):
            room -= batch.frame.estimated_size() + 8 * batch.frame.height
            kept = [*kept, batch] if room >= 0 else []
            yield batch
        self._require_unchanged()
        if kept:
            self._kept = (set(columns), kept)

    def whole(self) -> pl.DataFrame:
        """Every row and column, in memory. Dates that are unclear stay text, with a warning."""
        try:
            frames = [batch.frame for batch in self._read(self.names, CHUNK_ROWS)]
        except UnclearDatesError as error:
            assert isinstance(self._first, SheetFile)
            reader = self._first.reader(error.column)
            warn(f"{error} The column is left as text.")
            reader.kind = "text"
            try:
                return self.whole()
            finally:
                reader.kind = "dates"
        with reading(self._shown[0]):
            return pl.concat(frames, how="vertical_relaxed")

    @property
    def is_typed(self) -> bool:
        """Whether the files record their columns' types, as Parquet does."""
        return not isinstance(self._first, SheetFile)

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        return PolarsFrame(self.whole()).with_columns(self._collected(added, task, columns, rows))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": (set(), [])}

    def _read(self, columns: Sequence[str], rows: int) -> Iterator[Batch]:
        for number in range(len(self.paths)):
            table = self._open(number) if number else self._first
            if absent := set(columns).difference(table.names):
                raise LeastwiseError(
                    f"{self._shown[number]} has no column '{min(absent)}', which {self._shown[0]} has."
                )
            for batch in table.batches(columns, rows, like=self._first):
                yield replace(batch, done=(number + (batch.done or 0)) / len(self.paths))

    def _open(self, number: int) -> TableFile:
        return open_table(self.paths[number], self._shown[number], self._options)

    def _current_stamps(self) -> list[tuple[int, int] | None]:
        stats = (path.stat() if path.exists() else None for path in self.paths)
        return [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]

    def _require_unchanged(self) -> None:
        for name, then, now in zip(self._shown, self._stamps, self._current_stamps(), strict=True):
            if then != now:
                what = "changed" if now else "been moved or deleted"
                raise LeastwiseError(f"{name} has {what} since the model was fitted. Fit it again.")


def matching_files(pattern: PathLike) -> list[Path]:
    """A name that exists is taken as it stands, even if it holds `[` or `*`."""
    text = os.fspath(pattern)
    if "://" in text:
        raise LeastwiseError(
            f"Only local files can be read. Download {text}, or read it with pandas or Polars."
        )
    with reading(text[:200]):
        path = Path(os.path.expanduser(text))  # noqa: PTH111
        if path.is_file():
            return [path]
        if text and path.is_dir():
            visible = [
                f
                for f in path.rglob("*")
                if not any(part[0] in "._" for part in f.relative_to(path).parts)
            ]
            files = [f for f in visible if f.suffix.lower() == ".parquet"]
            files = files or [f for f in visible if f.name.lower().endswith(_TABLE_SUFFIXES)]
        elif text and path.exists():
            raise LeastwiseError(
                f"{text} is a pipe or a device, and the data must be read more than once. Save it first."
            )
        else:
            literal_brackets = str(path).replace("[", "[[]")
            found = glob.glob(literal_brackets, recursive=True) or glob.glob(
                str(path), recursive=True
            )  # noqa: PTH207
            files = list(map(Path, found))
        files = [file for file in files if file.is_file()]
    if not files:
        raise LeastwiseError(
            f"{text} holds no Parquet or CSV files."
            if text and path.is_dir()
            else f"There is no file '{text[:200]}'."
        )
    return sorted(
        files,
        key=lambda file: [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", str(file))],
    )
