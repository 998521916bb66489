"""From a file's bytes to blocks of UTF-8 lines."""

import codecs
import gzip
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
                pending = (
                    pending[:whole].replace(b"\r\n", b"\n").replace(b"\r", b"\n") + pending[whole:]
                )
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
                while data := stream.read(size):
                    data += stream.readline(size)
                    data += (
                        stream.read(1) if stream.peek(1)[:1] == b"\0" else b""
                    )  # UTF-16's line feed
                    if (
                        encoding or not data.isascii()
                    ):  # until then, the encoding makes no difference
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


def _encoding_of(data: bytes) -> str:
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).original_encoding)
