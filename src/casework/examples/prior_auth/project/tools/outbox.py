"""Stands in for a mail server: each mail is a file in outbox/."""

import re
from itertools import count
from pathlib import Path

from casework import tool

OUTBOX = Path(__file__).parent.parent / "outbox"


@tool
def send(subject: str, body: str) -> dict[str, str]:
    """Send a mail to the prescriber."""
    OUTBOX.mkdir(exist_ok=True)
    stem = re.sub(r"\W+", "-", subject.lower())[:50]
    names = (f"{stem}.txt" if number == 1 else f"{stem}.{number}.txt" for number in count(1))
    name = next(name for name in names if not (OUTBOX / name).exists())
    with (OUTBOX / name).open("x", encoding="utf-8") as file:
        file.write(f"Subject: {subject}\n\n{body}\n")
    return {"sent": f"outbox/{name}"}
