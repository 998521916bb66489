"""The command line. A user's mistake is a short message on standard error, never a traceback."""

import io
import signal
import sys
import warnings

from leastwise.cli.commands import app
from leastwise.errors import LeastwiseError, LeastwiseWarning


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that scratch files are removed
    with warnings.catch_warnings():
        warnings.simplefilter("default", LeastwiseWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            app(prog_name="leastwise")
        except LeastwiseError as error:
            sys.exit(f"Error: {error}")
        except MemoryError:
            sys.exit("Error: There is not enough memory for this model. Try fewer terms or levels.")
