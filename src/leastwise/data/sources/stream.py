"""This module is the base of sources whose rows arrive in batches: queries and files."""

import bisect
import functools
import itertools
import lzma
import os
import sys
import threading
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import polars as pl

from leastwise.data.sources.addresses import raise_without_credentials
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.source import (
    CHUNK_CELLS,
    CHUNK_ROWS,
    Names,
    Source,
    T,
    Task,
    results_for,
    threads_for_chunks,
)
from leastwise.support.errors import LeastwiseError

# Each thread holds a chunk, so there are only as many as hold about this many values in all.
_CELLS_IN_THREADS = 2**23
_READ_FAILURES = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@dataclass(frozen=True)
class Batch:
    """A batch holds the rows that a reader gives at once. Batches are joined or cut into chunks."""

    frame: pl.DataFrame
    place: Callable[[int], str] | None = None  # where a row stands in its file
    done: float | None = None  # the share of the data read so far, if that is known


class StreamSource(Source):
    """A subclass of this source gives `batches`, from which every pass makes its chunks."""

    @abstractmethod
    def batches(self, columns: Names) -> Iterator[Batch]:
        """Yield at least one batch of these columns, with any row labels as the first column."""

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        cells = min(most, CHUNK_ROWS) * max(len(columns), 1)
        threads = min(threads_for_chunks(most), _CELLS_IN_THREADS // cells)
        # The reading must end if a task fails, although the error's traceback still refers to it.
        with closing(self.chunks(columns, most)) as chunks:
            yield from results_for(task, chunks, threads)

    def chunks(self, columns: Names, most: int) -> Generator[tuple[Chunk, float | None]]:
        return chunks_of(self.batches(columns or self.names[:1]), columns, most, start=0)


def chunks_of(
    batches: Iterator[Batch], columns: Names, most: int, start: int | None
) -> Generator[tuple[Chunk, float | None]]:
    """Yield chunks of at most `most` rows, each with the share of the data read so far.

    `start` is the position of the first row in the whole data, or None if that is unknown.
    """
    # Small batches are joined, since each chunk costs a factorization. Wide models ask for more.
    wanted = most if most > CHUNK_ROWS else CHUNK_ROWS // 8
    for batch in _joined(batches, min(wanted, CHUNK_CELLS // 8 // max(len(columns), 1))):
        frame = PolarsFrame(batch.frame)
        for run in frame.runs(columns, most):
            yield frame.chunk(columns, run, start, batch.place), batch.done
        start = None if start is None else start + frame.height


def _joined(batches: Iterator[Batch], least_rows: int) -> Iterator[Batch]:
    """Join consecutive batches of the same column types, until they have `least_rows` rows."""
    waiting: list[Batch] = []
    for batch in batches:
        if waiting and batch.frame.schema != waiting[0].frame.schema:
            yield _join(waiting)
            waiting = []
        waiting.append(batch)
        if sum(each.frame.height for each in waiting) >= least_rows:
            yield _join(waiting)
            waiting = []
    if waiting:
        yield _join(waiting)


def _join(batches: list[Batch]) -> Batch:
    """Return one batch of all these rows, which can still tell each row's place in its file."""
    if len(batches) == 1:
        return batches[0]
    starts = list(itertools.accumulate((batch.frame.height for batch in batches), initial=0))
    places = [batch.place for batch in batches]

    def place(row: int) -> str:
        number = bisect.bisect(starts, row) - 1
        within = places[number]
        return within(row - starts[number]) if within else ""

    return Batch(pl.concat([batch.frame for batch in batches]), place, batches[-1].done)


@contextmanager
def reading(description: str, *also: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read into a `LeastwiseError`, which names `description`.

    `also` adds to the kinds of exception that count as such a failure.
    """
    _require_live_threads(os.getpid())
    failures: tuple[type[BaseException], ...] = (*_READ_FAILURES, *also)
    try:
        yield
    except (LeastwiseError, MemoryError, Warning):
        raise
    except failures as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise_without_credentials(
            f"Cannot read {description}: {reason or type(error).__name__}", error
        )


def _require_live_threads(process: int) -> None:
    """Raise if this process is a forked worker in which Polars would hang.

    A fork does not copy threads, so Polars waits for ever if it had started its own before the
    fork. `process` is the id of this process, by which the result of the probe is cached.
    """
    workers = sys.modules.get("multiprocessing")
    is_forked = (
        workers and workers.parent_process() and workers.get_start_method(True) in ("fork", None)
    )
    if is_forked and not _polars_answers(process):
        raise LeastwiseError(
            "Polars cannot read in a process that was forked after it had started its threads. "
            'Use multiprocessing.get_context("spawn").Pool().'
        )


@functools.cache
def _polars_answers(process: int) -> bool:
    """Return whether Polars can parse a tiny CSV within 3 seconds in this process."""
    probe = threading.Thread(target=pl.read_csv, args=[b"x\n1\n"], daemon=True)
    probe.start()
    probe.join(3)
    return not probe.is_alive()
