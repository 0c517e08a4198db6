"""What little must be known of audio: its format, how long it lasts, and how speech is cut up and joined."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

MAX_INPUT = 4096
"""The characters that one request for speech may hold."""
LEANEST_BYTES_A_SECOND = 750
"""6 kbit/s, where Opus begins."""

_FORMATS = {
    "wav": rb"RIFF....WAVE",
    "webm": rb"\x1a\x45\xdf\xa3",
    "ogg": rb"OggS",
    "flac": rb"fLaC",
    "mp4": rb"....ftyp",
    "mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}
_UNCOMPRESSED = (1, 3, 6, 7, 0xFFFE)  # integers, floats, A-law, µ-law, and the extensible header
_BREAKS = (r"\n", r"[.!?]\s|[。！？]", r"\s")


@dataclass(frozen=True)
class Wave:
    """Uncompressed sound. The standard library's `wave` reads no floats, which some endpoints send."""

    layout: bytes
    """The `fmt ` chunk."""
    samples: bytes = field(repr=False)

    @classmethod
    def read(cls, content: bytes) -> "Wave":
        """Raises ValueError. What was written as a stream cannot say its length, and runs to the end."""
        layout, at = b"", 12
        while re.match(_FORMATS["wav"], content, re.DOTALL) and at + 8 <= min(len(content), 2**20):
            name, size = struct.unpack_from("<4sI", content, at)
            at += 8
            if name == b"fmt ":
                layout = content[at : at + size]
            elif name == b"data" and len(layout) >= 16:
                wave = cls(layout, content[at : at + size] if size else content[at:])
                if struct.unpack_from("<H", layout)[0] in _UNCOMPRESSED and wave.bytes_a_second:
                    return wave
                break
            at += size + size % 2
        raise ValueError("not uncompressed WAV")

    @classmethod
    def joined(cls, parts: Sequence["Wave"]) -> "Wave":
        if len({part.layout for part in parts}) > 1:
            raise ValueError("the parts differ in their format")
        return cls(parts[0].layout, b"".join(part.samples for part in parts))

    @property
    def bytes_a_second(self) -> int:
        rate, frame = struct.unpack_from("<I4xH", self.layout, 4)
        return int(rate * frame)

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.bytes_a_second

    def file(self) -> bytes:
        return _chunk(b"RIFF", b"WAVE" + _chunk(b"fmt ", self.layout) + _chunk(b"data", self.samples))


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)


@dataclass(frozen=True)
class Recording:
    content: bytes = field(repr=False)
    format: str

    @classmethod
    def of(cls, content: bytes) -> "Recording | None":
        """By its first bytes, whatever its name says."""
        return next((cls(content, name) for name, start in _FORMATS.items() if re.match(start, content, re.S)), None)

    @property
    def most_seconds(self) -> float:
        """Nothing is decoded, so compressed sound is taken to be as lean as speech can be."""
        try:
            return len(self.content) / Wave.read(self.content).bytes_a_second
        except ValueError:
            return len(self.content) / LEANEST_BYTES_A_SECOND


def passages(text: str) -> Iterator[str]:
    """Each fits one request, and ends with a line, or else a sentence, or else a word."""
    while len(text := text.strip()) > MAX_INPUT:
        ends = ([found.end() for found in re.compile(at).finditer(text, MAX_INPUT // 2, MAX_INPUT)] for at in _BREAKS)
        end = next((found[-1] for found in ends if found), MAX_INPUT)
        yield text[:end].strip()
        text = text[end:]
    if text:
        yield text
