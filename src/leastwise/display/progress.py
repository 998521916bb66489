"""A progress bar for long passes, shown only on a terminal or in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 1.5  # seconds before the bar appears


@contextmanager
def progress() -> Iterator[Callable[[float], object]]:
    """Gives a function to call with the share of the rows read so far."""
    if not ("ipykernel" in type(sys.stderr).__module__ or (sys.stderr and sys.stderr.isatty())):
        yield lambda done: None
        return
    from tqdm import tqdm

    layout = "Reading rows {percentage:3.0f}%|{bar:30}| {elapsed}"
    with tqdm(total=1, delay=PATIENCE, leave=False, miniters=0, bar_format=layout) as bar:
        yield lambda done: bar.update(done - bar.n)
