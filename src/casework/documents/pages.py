"""What reading a file gives."""

from dataclasses import dataclass
from typing import Literal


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


class Unreadable(Exception):
    """A file or page cannot be read. The message is the reason, and holds none of the content."""


def unreadable(reason: str, text: str = "") -> Page:
    """A page that is yet to be given its number and part, as are those of `written`."""
    return Page(0, "unreadable", text, reason)


def written(text: str) -> Page:
    return Page(0, "text", text) if text.strip() else Page(0, "blank")


LOCKED = "The file is locked with a password. Ask the sender for a copy without one."
DAMAGED = "The file is damaged or incomplete. Ask the sender for another copy."
