"""From a file's bytes to passages of text."""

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

_SAMPLE_BYTES = 2**22
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "windows-1252"]


@dataclass
class TextFile:
    path: Path
    name: str
    encoding: str
    unit: str = "line"

    @classmethod
    def at(cls, path: Path, name: str, encoding: str | None) -> "TextFile":
        with path.open("rb") as file:
            sample = _unpacked(file, name).read(_SAMPLE_BYTES)
        found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)
        return cls(path, name, encoding or (found["encoding"] or "ascii").replace("ascii", "utf-8"))

    def passages(self, first_line: int, size: int) -> Iterator[tuple[str, float]]:
        """About `size` characters at a time, in whole lines, and the share of the file read."""
        total = max(self.path.stat().st_size, 1)
        with self.path.open("rb") as file:
            is_utf8 = codecs.lookup(self.encoding).name == "utf-8"  # which may start with a mark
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
        line = text.readline(limits.ROW_CHARACTERS)
        if len(line) == limits.ROW_CHARACTERS:
            raise LeastwiseError(
                f"{self.name} has a line past the limit of {len(line):,} characters."
            )
        return line if line.endswith("\n") or not line else line + "\n"


def _unpacked(file: io.BufferedReader, name: str) -> Any:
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
