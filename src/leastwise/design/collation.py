"""The order of levels. Text is in alphabetical order as desktop R has it, on every machine."""

import contextlib
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from leastwise.data.sources.columns import SortKey

# Punctuation sorts in this order. Its ranks are negative, so it comes before digits and letters.
_PUNCTUATION = "\t\n _-–—,;:!?.'‘’\"“”()[]{}§@*/\\&#%`^°+±<=>|~≤≥¢$£¥€"
_PUNCTUATION_RANKS = {mark: rank - len(_PUNCTUATION) for rank, mark in enumerate(_PUNCTUATION)}
# Combining accents sort in this order: acute, grave, breve, circumflex, and so on.
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
# Letters that Unicode does not decompose, but that sort as their plain letters with an accent.
_PLAIN = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "ı": "i",
    "æ": "ae",
    "œ": "oe",
    "ß": "ss",
}
_DECOMPOSED = str.maketrans({letter: plain + "\u0338" for letter, plain in _PLAIN.items()})


def collation_key(text: str) -> SortKey:
    """Return a sort key in which letters decide first, then accents, then case: a < A < á < b."""
    letters: list[int] = []
    accents: list[int] = []
    for character in unicodedata.normalize("NFKD", text).lower().translate(_DECOMPOSED):
        if unicodedata.combining(character) and accents:
            accents[-1] = _ACCENTS.find(character) + 1 or ord(character)
        else:
            letters.append(_PUNCTUATION_RANKS.get(character, ord(character)))
            accents.append(0)
    return letters, accents, [character.isupper() for character in text], text


# `_ASCII_RANKS` translates each ASCII byte to the rank of its lower case. The ranks start at 1, so
# that a zero byte can mark the end of a text.
_ASCII = sorted(map(chr, range(128)), key=collation_key)
_ASCII_RANKS = bytes(1 + _ASCII.index(chr(code).lower()) for code in range(128)).ljust(256)


def _ascii_key(text: str) -> bytes:
    """Return a key that sorts ASCII text as `collation_key` does, but far faster.

    The letters decide first. The swapped case that follows them puts lower case first in a tie.
    """
    letters = text.encode()
    return letters.translate(_ASCII_RANKS) + b"\0" + letters.swapcase()


def in_level_order(levels: Collection[Any], declared: Mapping[Any, SortKey] = {}) -> list[Any]:
    """Return the levels in the order of a factor, whether of a term, a group or an effect.

    `declared` maps levels to sort keys, which decide if every level has one. Otherwise numbers are
    sorted by size and text alphabetically.
    """
    if all(level in declared for level in levels):
        # One chunk may have declared numbers and another text. The column is then text.
        with contextlib.suppress(TypeError):
            return sorted(levels, key=declared.__getitem__)
    if not all(isinstance(level, str) for level in levels):
        return sorted(levels, key=lambda number: (number.real, number.imag))
    return sorted(levels, key=_ascii_key if all(map(str.isascii, levels)) else collation_key)
