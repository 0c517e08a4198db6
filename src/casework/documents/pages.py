"""What reading a file gives."""

from dataclasses import dataclass, field
from typing import Literal

from casework.documents import words
from casework.values import JsonObject


@dataclass(frozen=True)
class Page:
    number: int
    """From 1, through the whole file, attachments and archive members included."""
    status: Literal["text", "ocr", "blank", "unreadable"]
    text: str = ""
    """On an unreadable page, whatever little could be read, such as a fax header."""
    reason: str | None = None
    """Why the page is unreadable, with the way out."""
    part: str | None = None
    """The attachment or member that the page came from."""
    turn: int = 0
    """The degrees anticlockwise that make the page's picture upright."""
    boxes: bytes | None = field(default=None, repr=False)
    """Its words, packed. None where the page has no picture, or was stored without them."""

    @property
    def words(self) -> list[words.Word]:
        return words.of_text(self.text) if self.boxes is None else words.unpacked(self.boxes, self.text)

    @property
    def shown(self) -> JsonObject:
        """What agents and people are given of the page, without its geometry."""
        fields = {"number": self.number, "status": self.status, "text": self.text}
        return fields | {name: value for name, value in (("reason", self.reason), ("part", self.part)) if value}


class Unreadable(Exception):
    """A file or page cannot be read. The message is the reason, and holds none of the content."""


def unreadable(reason: str, text: str = "") -> Page:
    """A page that is yet to be given its number and part, as are those of `written`."""
    return Page(0, "unreadable", text, reason)


def written(text: str) -> Page:
    return Page(0, "text", text) if text.strip() else Page(0, "blank")


LOCKED = "The file is locked with a password. Ask the sender for a copy without one."
DAMAGED = "The file is damaged or incomplete. Ask the sender for another copy."
