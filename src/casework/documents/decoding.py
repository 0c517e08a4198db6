"""Bytes into text."""

from charset_normalizer import from_bytes

# Left to choose among all its code pages, the library takes a short Western file with one accent for Baltic or Arabic.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp932"]


def decode(data: bytes) -> str | None:
    """The text, or None if the bytes are not text."""
    match = from_bytes(data, cp_isolation=_ENCODINGS).best()
    return None if match is None else str(match)
