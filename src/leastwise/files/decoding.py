"""From a file's bytes to blocks of UTF-8 lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from leastwise.errors import LeastwiseError


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str | None
    is_gzipped: bool

    def blocks(self, skipped_lines: int, size: int) -> Iterator[tuple[bytes, float]]:
        """UTF-8 in whole lines that end in a line feed, and the share of the file read."""
        pending = b""
        for data, done in self._decoded(size):
            pending += data
            whole = len(pending) - pending.endswith(b"\r")  # its \n may be in the next block
            if b"\r" in pending:
                unified = pending[:whole].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                pending = unified + pending[whole:]
            if skipped_lines:
                *skipped, pending = pending.split(b"\n", min(skipped_lines, len(pending)))
                skipped_lines -= len(skipped)
            if not skipped_lines and (end := pending.rfind(b"\n") + 1):
                block, pending = pending[:end], pending[end:]
                yield block, done
        if pending.strip() and not skipped_lines:
            yield pending.rstrip(b"\r\n") + b"\n", 1.0

    def _decoded(self, size: int) -> Iterator[tuple[bytes, float]]:
        encoding, total = self.encoding, self.path.stat().st_size
        decoder = None
        with self.path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if self.is_gzipped else file
            try:
                while data := _whole_lines(stream, size):
                    if stream.peek(1)[:1] == b"\0":  # the rest of UTF-16's line feed
                        data += stream.read(1)
                    # While it is all ASCII, the encoding makes no difference.
                    if encoding or not data.isascii():
                        encoding = encoding or _encoding_of(data)
                        is_first = decoder is None
                        decoder = decoder or codecs.getincrementaldecoder(encoding)()
                        data = decoder.decode(data).removeprefix("\ufeff" * is_first).encode()
                    yield data, file.tell() / max(total, 1)
            except UnicodeError:
                raise LeastwiseError(
                    f"{self.name} is not text, or not all in {encoding}. Give its encoding."
                ) from None
            except zlib.error as error:
                raise LeastwiseError(f"Cannot read {self.name}: {error}") from None


def _whole_lines(stream: io.BufferedReader | gzip.GzipFile, size: int) -> bytes:
    """About `size` bytes. Finding the end first spares a copy, where going back is cheap."""
    if isinstance(stream, gzip.GzipFile):
        return stream.read(size) + stream.readline(size)
    start = stream.tell()
    stream.seek(start + size)
    rest = len(stream.readline(size))
    stream.seek(start)
    return stream.read(size + rest)


def _encoding_of(data: bytes) -> str:
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).original_encoding)
