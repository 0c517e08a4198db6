"""Characters that are shapes, in a symbol font or in Unicode, of which some are tick boxes and ticks."""

import re
from functools import lru_cache

from casework.documents import marks
from casework.documents.formats import symbols

TICKS = frozenset("xX×✓✔✕✖✗✘√/\\•●■")
"""What ticks a box when it is typed into one."""

_FAMILY = re.compile("wingdings[23]?|webdings|zapfdingbats")
_SHAPE = re.compile(f"[{marks.EMPTY_BOXES}{marks.TICKED_BOXES}\uf020-\uf0ff]|^[\ue000-\uf8ff]$")


@lru_cache(maxsize=256)
def _family(font: str) -> str | None:
    found = _FAMILY.search(re.sub(r"[\W_]", "", font.lower()))
    return found and found[0]


def has_any(text: str, font: str) -> bool:
    return _family(font) is not None or (not text.isascii() and _SHAPE.search(text) is not None)


def meaning(character: str, font: str) -> str:
    """A dingbat that is not known counts as a bullet, until its picture shows that it is a box."""
    family = _family(font) or ("symbol" if "symbol" in font.lower() else "")
    sign = symbols.with_boxes(symbols.in_font(character, family))
    return sign if len(sign) == 1 else "•"
