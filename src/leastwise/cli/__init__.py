"""The command line. A user's mistake is a short message on standard error, never a traceback."""

import gc
import io
import os
import signal
import sys
import warnings

from leastwise.cli.arguments_parser import in_shell_spelling, make_parser
from leastwise.cli.inputs import Inputs
from leastwise.support.errors import LeastwiseError, LeastwiseWarning

INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    # With the freeze below, this saves 19% of a small fit, which would go on scanning imports.
    gc.set_threshold(200_000)
    for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):  # so that scratch files go
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    try:
        with (
            warnings.catch_warnings(action="default", category=LeastwiseWarning),
            Inputs(options) as inputs,
        ):
            warnings.showwarning = lambda message, *_, **__: print(
                in_shell_spelling(f"Warning: {message}"), file=sys.stderr
            )
            options.command(inputs, options)
            sys.stdout.flush()
    except LeastwiseError as error:
        return _complain(in_shell_spelling(f"Error: {error}"))
    except MemoryError:
        return _complain(
            "Error: There is not enough memory for this model. Try fewer terms or levels."
        )
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            return PIPE_CLOSED
        return _complain(f"Error: {error.strerror or error}")
    return 0


def _complain(message: str) -> int:
    print(message, file=sys.stderr)
    return 1
