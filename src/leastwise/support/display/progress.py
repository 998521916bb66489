"""A progress bar for long passes, shown only on a terminal or in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 1.5  # seconds before the bar appears


@contextmanager
def progress(doing: str = "Reading rows") -> Iterator[Callable[[float | None], None]]:
    """Show a progress bar labelled `doing`, and yield the function that moves it.

    Call that function with the share of the work done, from 0 to 1. If the share is unknown, call
    it with None, and only the elapsed time is shown.
    """
    in_notebook = "ipykernel" in type(sys.stderr).__module__
    if not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield lambda done: None
        return
    from tqdm import tqdm

    def report(done: float | None) -> None:
        share = "" if done is None else "{percentage:3.0f}%|{bar:30}| "
        bar.bar_format = f"{doing} " + share + "{elapsed}"
        bar.update((done or 0) - bar.n)

    with tqdm(total=1, delay=PATIENCE, leave=False, miniters=0) as bar:
        yield report
