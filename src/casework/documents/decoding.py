"""Bytes into text."""

import re
from itertools import islice
from math import inf

import webencodings
from charset_normalizer import CharsetMatch, from_bytes
from charset_normalizer.md import mess_ratio
from charset_normalizer.utils import any_specified_encoding, iana_name

_UNICODE = ["utf_8", "utf_16", "utf_32"]
# The likeliest first. A few accented letters are as good in one code page as in the next.
_CODE_PAGES = ["cp1252", "cp1251", "cp932", "cp1250", "cp1253", "gb18030", "cp949"]
_MOST_MESS = 0.2  # the library's own threshold
_FOREIGN_WORD = re.compile(rb"(?<![@-\xff])[\x81-\xff]{4}[@-\xff]{0,200}")
_ACCENTED_WORD = re.compile(rb"(?<![@-\xff])(?=[@-\xff]{3})[@-\x7f]*+[\x80-\xff][@-\xff]{0,200}")


def decode(data: bytes, charset: str | None = None) -> str | None:
    """The text, or None if no encoding fits. `charset` is the one that came with it, as in a mail's header."""
    declared = _declared(data, charset)
    believed = [*_UNICODE, *declared]
    order = declared if declared and b"\x1b$" in data else believed + _CODE_PAGES  # ISO 2022 is valid UTF-8 too

    def rank(match: CharsetMatch) -> tuple[float, float, int]:
        name = min(match.could_be_from_charset, key=order.index)
        if name in believed:
            return -1, 0, order.index(name)
        return _mess(data, _FOREIGN_WORD, name), _mess(data, _ACCENTED_WORD, name), order.index(name)

    best = min(from_bytes(data, cp_isolation=order, threshold=inf, preemptive_behaviour=False), key=rank, default=None)
    return str(best) if best is not None and rank(best)[0] <= _MOST_MESS else None


def _mess(data: bytes, word: re.Pattern[bytes], encoding: str) -> float:
    """The library's score for the words that differ between code pages. Its own samples miss them among figures."""
    words = b" ".join(found[0] for found in islice(word.finditer(data), 200))
    return round(mess_ratio(words.decode(encoding, "ignore"), inf), 1)


def _declared(data: bytes, charset: str | None) -> list[str]:
    """As a browser takes the label, so that Latin-1 has the euro sign. UTF-16 is known by its mark, not its label."""
    label = charset or (any_specified_encoding(data) if data[:100].lstrip().startswith(b"<") else None) or ""
    known = webencodings.lookup(label.replace("latin_1", "latin1"))
    name = known.codec_info.name if known else label
    return [iana_name(name, strict=False)] if name and not name.startswith("utf") else []
