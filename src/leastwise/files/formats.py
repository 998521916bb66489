"""Opening a file by what its first bytes say that it is."""

from pathlib import Path

from leastwise.errors import LeastwiseError
from leastwise.files.options import ReadOptions
from leastwise.files.parquet import ParquetFile, scan_parquet
from leastwise.files.sheet_file import SheetFile
from leastwise.files.tables import TableFile
from leastwise.files.text import TextSheet
from leastwise.files.workbook import WorkbookSheet
from leastwise.sources.stream import reading

_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z")


def open_table(path: Path, root: Path, name: str, options: ReadOptions) -> TableFile:
    with reading(name):
        with path.open("rb") as file:
            signature = file.read(4)
        if signature == b"PAR1" or path.suffix.lower() == ".parquet":
            return ParquetFile(scan_parquet(path, root), name)
        if path.suffix.lower() in _ARCHIVES:
            raise LeastwiseError(f"Unpack {name} first. Only gzip can be read as it is.")
        if signature == b"\xd0\xcf\x11\xe0":
            raise LeastwiseError(
                f"{name} is an old or password-protected Excel file. Save it as xlsx or CSV."
            )
        if signature == b"PK\x03\x04":
            return SheetFile(WorkbookSheet(path, name, options), options)
        is_gzipped = signature[:2] == b"\x1f\x8b"
        return SheetFile(TextSheet(path, name, options, is_gzipped), options)
