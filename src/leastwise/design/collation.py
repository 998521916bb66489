"""Alphabetical order as desktop R has it, the same on every machine."""

import unicodedata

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
