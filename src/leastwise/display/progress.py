"""A progress bar for long passes, shown only on a terminal or in a notebook."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Self, TypeVar

T = TypeVar("T")

PATIENCE = 1.5  # seconds before the bar appears
_WIDTH = 30


class Progress:
    """Set `done` to the share finished. While that is unknown the bar only shows movement."""

    def __init__(self) -> None:
        self.done: float | None = None
        self._finished = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def __enter__(self) -> Self:
        if "ipykernel" in type(sys.stderr).__module__ or (sys.stderr and sys.stderr.isatty()):
            self._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._painter.is_alive():
            self._painter.join()

    def _paint(self) -> None:
        began, line = time.monotonic(), ""
        while not self._finished.wait(0.25 if line else PATIENCE):
            line = self._line(time.monotonic() - began)[1 - shutil.get_terminal_size().columns :]
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    def _line(self, seconds: float) -> str:
        if self.done is None:
            bar, share = " " * (int(4 * seconds) % (_WIDTH - 2)) + "===", ""
        else:
            bar, share = "=" * round(_WIDTH * self.done), f"{self.done:.0%}"
        return f"Reading rows [{bar:{_WIDTH}}] {share:>4} {seconds:3.0f} s"


def tracked(items: Sequence[T]) -> Iterator[T]:
    if len(items) == 1:
        yield items[0]
        return
    with Progress() as progress:
        for number, item in enumerate(items):
            progress.done = number / len(items)
            yield item
