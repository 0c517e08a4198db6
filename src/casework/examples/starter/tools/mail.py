"""Replies land in outbox/. Put your own system's call here."""

from pathlib import Path
from urllib.parse import quote

from casework import tool

OUTBOX = Path(__file__).parent.parent / "outbox"


@tool
def send_reply(message: str, text: str) -> dict[str, str]:
    """Send a reply to this message's author."""
    name = f"reply-{quote(message, safe='')}.txt"
    OUTBOX.mkdir(exist_ok=True)
    (OUTBOX / name).write_text(text, encoding="utf-8")
    return {"sent": f"outbox/{name}"}
