"""Which character stands between the cells of a text file."""

from leastwise.sources.spelling import looks_numeric

_SEPARATORS = [",", ";", "\t", " "]


def sniffed_separator(opening: bytes) -> str:
    top = opening.split(b"\n", 60)[:60]
    lines = [" ".join(filter(None, line.decode().split(" "))) for line in top]
    filled = [line for line in lines if line.strip()]
    sample = [line for line in filled[-20:] if not line.count('"') % 2]  # below any title
    while len(sample) > 3 and sum(map(len, sample)) > 20_000:
        sample.pop(0)
    candidates = [m for m in _SEPARATORS if 2 * sum(m in line for line in sample) > len(sample)]
    if candidates and _is_one_column(lines, sample[-1], candidates):
        return ";"
    if len(candidates) > 1:  # with one there is no choice, and the import is slow
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(sample), delimiters=candidates)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    return candidates[0] if candidates else ","


def _is_one_column(lines: list[str], last: str, candidates: list[str]) -> bool:
    """One word above cells such as `New York` or `1,5`, and not a title above a header."""
    if len(lines) < 2 or not lines[1] or any(mark in lines[0] for mark in _SEPARATORS):
        return False
    if candidates == [" "]:
        second, later = (sum(map(looks_numeric, line.split())) for line in (lines[1], last))
        return second == later
    return set(candidates) <= {",", " "} and looks_numeric(lines[1]) and looks_numeric(last)
