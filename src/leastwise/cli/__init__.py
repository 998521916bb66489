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

# By the shell's convention, the exit status after a signal is 128 plus the signal's number.
INTERRUPTED = 130  # SIGINT
PIPE_CLOSED = 141  # SIGPIPE


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    # The garbage collector would spend 19% of a small fit scanning the imported modules. A high
    # threshold here, and the freeze before exit, prevent that.
    gc.set_threshold(200_000)
    # These signals become an ordinary exit, so that scratch files are removed.
    for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command, print any error on standard error, and return the exit status."""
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
        # Standard output is sent nowhere, or Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            return PIPE_CLOSED
        return _complain(f"Error: {error.strerror or error}")
    return 0


def _complain(message: str) -> int:
    print(message, file=sys.stderr)
    return 1
