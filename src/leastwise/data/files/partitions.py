"""A folder named `key=value`, as Hive and Spark write them, adds a column to the files in it."""

from collections.abc import Sequence
from urllib.parse import unquote

import polars as pl

from leastwise.data.files.dates import zone_of
from leastwise.data.files.finding import FoundFile
from leastwise.support.errors import LeastwiseError


def partition_keys(files: Sequence[FoundFile]) -> dict[str, pl.Series]:
    """Return a series for each key, which has one value for each file.

    The part of the path that the roots of all the files share gives no keys.
    """
    shared = 0
    for parts in zip(*(file.root.parts for file in files), strict=False):
        if len(set(parts)) > 1:
            break
        shared += 1
    folders = [[x.partition("=") for x in file.folder.parts[shared:] if "=" in x] for file in files]
    keys = [{unquote(key): unquote(value) for key, _, value in each if key} for each in folders]
    for file, own in zip(files, keys, strict=True):
        if differing := own.keys() ^ keys[0].keys():
            raise LeastwiseError(
                f"Only one of {files[0].name} and {file.name} lies in a folder {min(differing)}=. "
                "Choose the files with a pattern."
            )
    return {name: _typed(pl.Series(name, [own[name] for own in keys])) for name in keys[0]}


def _typed(text: pl.Series) -> pl.Series:
    """Convert a key to numbers, truth values or times, if that loses no value and merges none."""
    text = text.replace(["__HIVE_DEFAULT_PARTITION__", ""], None)
    numbers = (text.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64))
    truth = text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    spaced = text.str.replace("T", " ", literal=True)
    times = spaced.str.to_datetime("%F %T%.f", strict=False)
    instants = spaced.str.to_datetime("%F %T%.f%#z", strict=False)
    if instants.count():
        instants = instants.dt.convert_time_zone(zone_of(text) or "UTC")
    for values in (*numbers, truth, text.str.to_date("%F", strict=False), times, instants):
        if (values.count(), values.n_unique()) == (text.count(), text.n_unique()):
            return values
    # Text with some numbers in it is declared a factor, or it would be refused as misread numbers.
    is_codes = text.str.contains(r"^\d+$").any()
    return text.cast(pl.Enum(text.unique().drop_nulls().sort())) if is_codes else text
