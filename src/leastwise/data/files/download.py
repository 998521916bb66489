"""This module has fsspec copy what an `https://` or `s3://` address names to a scratch folder.

The copies are then read by the rules for local files, so every format works, each pass sees the
same rows, and nothing that is kept holds the address's credentials.
"""

import errno
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from leastwise.data.files.paths import matching_files, require_no_table_format
from leastwise.data.sources.addresses import public_address, raise_without_credentials
from leastwise.support.errors import LeastwiseError

SILENCE_SECONDS = 60  # how long a web server may take to connect, or to send its next bytes
_URL_PUNCTUATION = "%/:?@!$&'()*+,;=[]"  # This is sent as written, or a signature would not match.
_WEB_PAGE = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)\b")


class Download:
    """A download holds copies of remote files, which are deleted when nothing refers to it.

    `files` has the copies, and `root` is the deepest folder that the address names outright.
    """

    files: list[Path]
    root: Path

    def __init__(self, address: str) -> None:
        url = _parsed(address)
        self.address = public_address(url.geturl())
        self._folder = Path(tempfile.mkdtemp(prefix="leastwise-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._is_s3 = url.scheme == "s3"
        with _downloading(self.address):
            if self._is_s3:
                self._copy_from_s3(url.geturl().removeprefix("s3://").rstrip("/"))
            else:
                self._copy_from_web(url)

    def name_of(self, copy: Path) -> str:
        """Return what messages call one of the copies, which is its address."""
        if self._is_s3:
            return f"s3://{copy.relative_to(self._folder).as_posix()}"
        return self.address

    def place_of(self, folder: Path) -> Path:
        """Return where a folder of copies lies in its bucket, which is what gives its keys."""
        return folder.relative_to(self._folder)

    def _copy_from_web(self, url: SplitResult) -> None:
        import aiohttp
        import fsspec

        # By default aiohttp allows five minutes in all, which would cut a large download short.
        timeout = aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
        # `trust_env` makes it use any proxy that the environment names.
        web = fsspec.filesystem(
            "http", encoded=True, client_kwargs={"timeout": timeout, "trust_env": True}
        )
        path, query = (quote(part, _URL_PUNCTUATION) for part in (url.path, url.query))
        # Only the suffixes say anything of the format, and the rest may not be a legal file name.
        suffixes = re.search(r"(\.[A-Za-z0-9]{1,10}){0,2}\Z", unquote(url.path))
        copy = self._folder / f"data{suffixes[0] if suffixes else ''}"
        web.get_file(url._replace(path=path, query=query).geturl(), str(copy))
        with copy.open("rb") as file:
            if _WEB_PAGE.match(file.read(1024)):
                raise LeastwiseError(
                    f"{self.address} gave a web page, and not data. Use the link to the raw file, "
                    "which must need no signing in."
                )
        self.files, self.root = [copy], self._folder

    def _copy_from_s3(self, pattern: str) -> None:
        """Copy an object, a folder or the matches of a glob, given as `bucket/key`."""
        import fsspec

        # A remembered listing would miss the objects that were written since.
        s3 = fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)
        if "*" in pattern:
            keys = [key for key, x in s3.glob(pattern, detail=True).items() if x["type"] == "file"]
        elif s3.info(pattern)["type"] == "file":
            keys = [pattern]
        else:
            keys = s3.find(pattern)
        keys = [key for key in keys if not key.endswith("/")]  # Those only mark folders.
        if not keys:
            raise FileNotFoundError
        if any(".." in re.split(r"[/\\]", key) for key in keys):
            raise LeastwiseError(f"Cannot copy {self.address}, since a key holds the folder '..'.")
        if keys != [pattern]:
            _require_no_table_format(s3, keys)
        for key in keys:
            (self._folder / key).parent.mkdir(parents=True, exist_ok=True)
            s3.get_file(key, str(self._folder / key))
        try:
            self.files, self.root = matching_files(self._folder / pattern)
        except LeastwiseError as error:
            raise LeastwiseError(str(error).replace(str(self._folder), "s3:/")) from None


def _parsed(address: str) -> SplitResult:
    """Return the parts of an address, or raise if it is not one that can be downloaded."""
    url = None
    with suppress(ValueError):  # Python's own message would quote the password.
        parts = urlsplit(re.sub(r"^(\w+):/(?!/)", r"\1://", address.strip()))
        url = parts if parts.port != 0 else None
    if url is None:
        raise LeastwiseError(
            "The address has no valid host and port. In a password, write / as %2F, ? as %3F and "
            "# as %23."
        )
    if url.scheme not in ("http", "https", "s3") or not url.hostname:
        raise LeastwiseError(
            f"Cannot read {public_address(address)}. An address must start with https://, http:// "
            "or s3://, and then name a host or a bucket."
        )
    if url.scheme == "s3" and public_address(url.geturl()) != url.geturl():
        raise LeastwiseError(
            f"Give {public_address(url.geturl())} with no keys, ? or # in it. Keys are taken from "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or from your AWS profile."
        )
    return url._replace(fragment="")


def _require_no_table_format(s3: Any, keys: list[str]) -> None:
    def holds(folder: PurePosixPath, marker: str) -> bool:
        if not folder.name or "=" in folder.name:  # A partition is not the root of a table.
            return False
        with suppress(PermissionError):  # The keys may not be allowed to list an outer folder.
            return bool(s3.glob(f"{folder}/{marker}"))
        return False

    require_no_table_format(map(PurePosixPath, keys), holds, prefix="s3://")


@contextmanager
def _downloading(address: str) -> Iterator[None]:
    """Turn any failure of fsspec, or of the libraries below it, into a `LeastwiseError`."""
    try:
        yield
    except LeastwiseError:
        raise
    except Exception as error:
        raise_without_credentials(f"Cannot download {address}: {_reason(error)}")


def _reason(error: Exception) -> str:
    """Return why a download failed, without any text that could quote the request."""
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError):
        return "there is no such file."
    if isinstance(error, PermissionError) or status in (401, 403):
        return "access was refused. Check the credentials, and that a signed link has not expired."
    if isinstance(status, int) and status >= 400:
        phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
        return f"the server answered {status}{phrase}."
    if isinstance(error, TimeoutError):
        return "the server took too long to answer."
    if isinstance(error, ImportError):
        return "an s3:// address needs s3fs. Install leastwise[s3]."
    match type(error).__name__:
        case "NoCredentialsError":
            return "no AWS keys were found. For a public bucket, set FSSPEC_S3_ANON=true."
        case "ClientPayloadError":
            return "the connection ended before the file did."
        case "EndpointConnectionError" | "ClientConnectorError" | "ClientConnectorDNSError":
            return "the server cannot be reached."
        case "ClientConnectorCertificateError":
            return "the server's certificate cannot be verified."
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "the temporary folder is full. Name another in TMPDIR."
    return f"it failed with {type(error).__name__}."
