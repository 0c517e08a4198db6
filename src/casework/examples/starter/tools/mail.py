"""Replies land in outbox/. Put your own system's call here."""

from pathlib import Path
from urllib.parse import quote

from casework import tool

OUTBOX = Path(__file__).parent.parent / "outbox"


@tool
def send_reply(message: str, text: str) -> dict[str, str]:
    """Send a reply to this message's author."""
    OUTBOX.mkdir(exist_ok=True)
    stem, number = f"reply-{quote(message, safe='')}", 1
    path = OUTBOX / f"{stem}.txt"
    while True:
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
            return {"sent": f"outbox/{path.name}"}
        except FileExistsError:  # another batch had a message of this name
            number += 1
            path = OUTBOX / f"{stem} ({number}).txt"
