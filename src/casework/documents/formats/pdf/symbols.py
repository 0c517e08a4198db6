"""Characters that are shapes, in a symbol font or in Unicode, of which some are tick boxes and ticks."""

import re
from functools import cache

from casework.documents import marks
from casework.documents.layout import typed_ticks

TICK, CROSS, BULLET = "✓", "✗", "•"
TICKS = frozenset("xX×✓✔✕✖✗✘√/\\•●■")
"""What ticks a box when it is typed into one."""

_PRIVATE = 0xF000  # symbol fonts repeat their codes from here
_CODES = {
    "wingdings2": {marks.UNTICKED: b"\x2a\x30\xa3\x99\x9a", marks.TICKED: b"QRST", TICK: b"P", CROSS: b"O"},
    "wingdings": {marks.UNTICKED: b"opqr\xa8\xa1", marks.TICKED: b"x\xfd\xfe", TICK: b"\xfc", CROSS: b"\xfb"},
    "webdings": {marks.UNTICKED: b"c", TICK: b"a", CROSS: b"r"},
    "dingbats": {marks.UNTICKED: b"opqr", TICK: b"34", CROSS: b"5678"},
}
_SYMBOL = dict(zip(b"<=>+-m\xa3\xb0\xb1\xb3\xb4\xb7\xd2\xd4\xe2\xe4", "<=>+−µ≤°±≥×•®™®™", strict=True))
_SHAPE = re.compile(f"[{typed_ticks.EMPTY}{typed_ticks.TICKED}]")


@cache
def _family(font: str) -> str | None:
    name = re.sub(r"[^a-z0-9]", "", font.lower())
    return next((family for family in _CODES if family in name), None)


def has_any(text: str, font: str) -> bool:
    if _family(font):
        return True
    return not text.isascii() and (_SHAPE.search(text) is not None or (len(text) == 1 and _is_private(text)))


def _is_private(character: str) -> bool:
    return "\ue000" <= character <= "\uf8ff"


def meaning(character: str, font: str) -> str:
    """A dingbat that is not known counts as a bullet, until its picture shows that it is a box."""
    if character in typed_ticks.EMPTY + typed_ticks.TICKED:
        return marks.tick_box(character in typed_ticks.TICKED)
    code = ord(character) - _PRIVATE if _is_private(character) else ord(character)
    if code > 0xFF and not _is_private(character):
        return character
    if family := _family(font):
        return next((shape for shape, codes in _CODES[family].items() if code in list(codes)), BULLET)
    return _SYMBOL.get(code, character) if "symbol" in font.lower() else character
