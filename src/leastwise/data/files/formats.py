"""This module chooses the reader for a file, from its suffix and its first bytes."""

import zipfile
from pathlib import Path

from leastwise.data.files import spreadsheets, statistical
from leastwise.data.files.decoding import TextFile
from leastwise.data.files.parquet import ParquetFile
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.table_file import TableFile
from leastwise.data.files.text import TextTable
from leastwise.data.files.workbook import WorkbookTable
from leastwise.data.sources.stream import reading
from leastwise.support.errors import LeastwiseError

_UNSUPPORTED_ARCHIVES = (".zst", ".7z", ".rar", ".lz4", ".tar", ".tgz")
_NOT_TEXT = {*statistical.READSTAT, *statistical.R_SUFFIXES}
_NOT_TEXT |= {".parquet", ".feather", ".arrow", ".xlsx", ".xls", ".xlsb", ".ods"}
# These are the first bytes of an Arrow stream, and of the container that holds an xls workbook.
_ARROW_STREAM = b"\xff\xff\xff\xff"
_OLD_OFFICE_FILE = b"\xd0\xcf\x11\xe0"


def open_table(path: Path, name: str, options: ReadOptions) -> TableFile:
    """Open a file with the reader for its format. `name` is what messages call the file."""
    table = _opened(path, name, options)
    if (options.lines or options.names) and not isinstance(table, TextTable):
        raise LeastwiseError(f"The options lines and names are for text and workbooks, not {name}.")
    return table


def _opened(path: Path, name: str, options: ReadOptions) -> TableFile:
    """Return the reader for the file's format. A file of no known format is taken for text."""
    with reading(name):
        with path.open("rb") as file:
            start = file.read(16)
        suffix = path.suffix.lower()
        is_zip = start.startswith(b"PK\x03\x04")
        if set(map(str.lower, path.suffixes[-2:])).intersection(_UNSUPPORTED_ARCHIVES):
            raise LeastwiseError(
                f"Unpack {name} first. Only gzip, bzip2, xz and zip are read as they are."
            )
        if start.startswith(b"SQLite format 3\0") or start[8:12] + start[14:] == b"DUCK\0\0":
            raise LeastwiseError(
                f"{name} is a database, which may hold many tables. In Python, give a DuckDB "
                "relation or a function that runs an ADBC query. Or export one table as CSV."
            )
        if start.startswith(b"PAR1") or suffix == ".parquet":
            return ParquetFile(path, name)
        try:
            if start.startswith((b"ARROW1", _ARROW_STREAM)):
                return statistical.arrow_file(path, name, start.startswith(_ARROW_STREAM))
            if suffix in statistical.READSTAT:
                return statistical.readstat_file(path, name, options)
            if suffix in statistical.R_SUFFIXES:
                return statistical.r_file(path, name, options)
            if start.startswith(_OLD_OFFICE_FILE) or suffix in (".ods", ".xlsb"):
                return WorkbookTable(spreadsheets.other_book(path), name, options)
            if is_zip and (suffix == ".xlsx" or _is_workbook(path)):
                return WorkbookTable(spreadsheets.xlsx_book(path), name, options)
        except (LeastwiseError, MemoryError, Warning):
            raise
        except Exception as error:  # a damaged file can fail in any of a dozen ways
            raise LeastwiseError(
                f"Cannot read {name}: {str(error) or type(error).__name__}"
            ) from error
        _require_packed_text(path, name, is_zip)
        return TextTable(TextFile.at(path, name, options.encoding), options)


def _require_packed_text(path: Path, name: str, is_zip: bool) -> None:
    """Raise if a compressed file is not text, the only format that is read as it is unpacked."""
    inner = [path.stem] if path.suffix.lower() in (".gz", ".bz2", ".xz") else []
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            inner = archive.namelist()[:1]
    for member in inner:
        if Path(member).suffix.lower() in _NOT_TEXT:
            raise LeastwiseError(f"{name} holds {member}, which is not text. Unpack it first.")


def _is_workbook(path: Path) -> bool:
    """Return whether a zip archive is an Office document, and not a compressed text file."""
    with zipfile.ZipFile(path) as archive:
        return "[Content_Types].xml" in archive.namelist()
