"""The order of levels. Text is in alphabetical order as desktop R has it, on every machine."""

import contextlib
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from leastwise.data.sources.columns import SortKey

_PUNCTUATION = "\t\n _-–—,;:!?.'‘’\"“”()[]{}§@*/\\&#%`^°+±<=>|~≤≥¢$£¥€"
_RANKS = {mark: rank - len(_PUNCTUATION) for rank, mark in enumerate(_PUNCTUATION)}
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
    """Letters decide first, then accents, then case: `a < A < á < b`."""
    letters: list[int] = []
    accents: list[int] = []
    for character in unicodedata.normalize("NFKD", text).lower().translate(_DECOMPOSED):
        if unicodedata.combining(character) and accents:
            accents[-1] = _ACCENTS.find(character) + 1 or ord(character)
        else:
            letters.append(_RANKS.get(character, ord(character)))
            accents.append(0)
    return letters, accents, [character.isupper() for character in text], text


_ASCII = sorted(map(chr, range(128)), key=collation_key)
_ASCII_RANKS = bytes(1 + _ASCII.index(chr(code).lower()) for code in range(128)).ljust(256)


def _ascii_key(text: str) -> bytes:
    """The order of `collation_key`, far faster: by the letters, and then lower case first."""
    letters = text.encode()
    return letters.translate(_ASCII_RANKS) + b"\0" + letters.swapcase()


def in_level_order(levels: Collection[Any], declared: Mapping[Any, SortKey] = {}) -> list[Any]:
    """Levels in the order that a factor gives them, whether of a term, a group or an effect.

    That is the `declared` order if every level has a place in it, and else numbers go by size and
    text by the alphabet.
    """
    if all(level in declared for level in levels):
        # One chunk may have declared numbers and another text. The column is then text.
        with contextlib.suppress(TypeError):
            return sorted(levels, key=declared.__getitem__)
    if not all(isinstance(level, str) for level in levels):
        return sorted(levels, key=lambda number: (number.real, number.imag))
    return sorted(levels, key=_ascii_key if all(map(str.isascii, levels)) else collation_key)
