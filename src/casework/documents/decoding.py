"""Bytes into text."""

from math import inf

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp932"]


def decode(data: bytes) -> str | None:
    """The text, or None if no encoding fits."""
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=inf, preemptive_behaviour=False)
    # The library's own ranking takes a short list of accented names for Japanese, even when it is valid UTF-8.
    match = min(matches, key=lambda m: (not m.encoding.startswith("utf"), m.chaos, m.encoding), default=None)
    return None if match is None else str(match)
