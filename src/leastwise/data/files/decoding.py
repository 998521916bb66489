"""This module decompresses and decodes a file's bytes into *passages*: runs of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chardet

from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, scan_with

_SAMPLE_BYTES = 2**22  # the encoding is guessed from the first 4 MB
# Only these encodings are guessed. Any other must be given by the user.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "windows-1252"]


@dataclass
class TextFile:
    """This is a text file of known encoding, which may be compressed."""

    path: Path
    name: str
    encoding: str
    unit: str = "line"  # what messages call one of its lines

    @classmethod
    def at(cls, path: Path, name: str, encoding: str | None) -> "TextFile":
        """Return the text file at a path, and guess its encoding unless that is given."""
        with path.open("rb") as file:
            sample = _unpacked(file, name).read(_SAMPLE_BYTES)
        found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)
        # A sample of pure ASCII is read as UTF-8, in case other characters come later.
        return cls(path, name, encoding or (found["encoding"] or "ascii").replace("ascii", "utf-8"))

    def passages(self, first_line: int, size: int) -> Iterator[tuple[str, float]]:
        """Yield about `size` characters at a time, in whole lines, with the share read so far."""
        total = max(self.path.stat().st_size, 1)
        with self.path.open("rb") as file:
            is_utf8 = codecs.lookup(self.encoding).name == "utf-8"  # it may have a byte-order mark
            codec = "utf-8-sig" if is_utf8 else self.encoding
            text = io.TextIOWrapper(_unpacked(file, self.name), codec)
            try:
                for _ in range(first_line - 1):
                    if not self._rest_of_line(text):
                        return
                while passage := text.read(size):
                    yield passage + (self._rest_of_line(text) or "\n"), file.tell() / total
            except UnicodeError:
                raise LeastwiseError(
                    f"{self.name} is not text, or not all in {self.encoding}. Give its encoding, "
                    f"as in {scan_with(encoding='windows-1252')}."
                ) from None

    def _rest_of_line(self, text: io.TextIOWrapper) -> str:
        """Return the rest of the current line, ending in a line feed, or "" at the file's end."""
        line = text.readline(limits.ROW_CHARACTERS)
        if len(line) == limits.ROW_CHARACTERS:
            raise LeastwiseError(
                f"{self.name} has a line past the limit of {len(line):,} characters."
            )
        return line if line.endswith("\n") or not line else line + "\n"


def _unpacked(file: io.BufferedReader, name: str) -> Any:
    """Return a stream of the file's content, decompressed if it is zip, bzip2, xz or gzip."""
    start = file.peek(10)
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        members = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
        if len(members) != 1:
            raise LeastwiseError(f"{name} holds {len(members)} files. Unpack it first.")
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise LeastwiseError(f"Cannot read {name}: {error}. Unpack it first.") from None
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    return gzip.open(file) if start.startswith(b"\x1f\x8b") else file
