"""This module keeps the credentials in an address out of messages and tracebacks.

A credential is a `user:password@` before the host, or a query string, which may be a signature.
"""

import re
import traceback
from typing import NoReturn

from leastwise.support.errors import LeastwiseError

# This finds credentials in a library's text, which may quote a query string without its host.
_PRIVATE_PARTS = re.compile(r"(?<=://)[^/\s]*@|(?<=\S)\?\S+")


def is_address(path: str) -> bool:
    """Return whether a path names something on a network. `pathlib` turns `//` into `/`."""
    return "://" in path or re.match(r"(?i)(https?|s3):[/\\]", path) is not None


def public_address(address: str) -> str:
    """Return an address without its user, password, query string and fragment."""
    without_user = re.sub(r"(?<=://)[^/?#]*@", "", address)
    return re.split(r"[?#]", without_user)[0]


def without_credentials(message: str) -> str:
    return _PRIVATE_PARTS.sub("", message)


def raise_without_credentials(message: str, cause: BaseException | None = None) -> NoReturn:
    """Raise a `LeastwiseError` about a library's failure, with no credentials in any address.

    The `cause` is chained only if nothing in its traceback shows a credential.
    """
    error = LeastwiseError(without_credentials(message))
    if cause and not _PRIVATE_PARTS.search("".join(traceback.format_exception(cause))):
        raise error from cause
    try:
        raise error from None
    finally:
        # `from None` only hides the context, and loggers can still follow it.
        error.__context__ = None
