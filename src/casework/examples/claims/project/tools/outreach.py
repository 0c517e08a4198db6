"""Requests to providers. Each lands as an .eml file in outbox/, where a real system would hand it to a mail server."""

import re
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Literal

from casework import ToolContext, ToolError, tool

OUTBOX = Path(__file__).parent.parent / "outbox"
REMINDING = Lock()
SUBJECT = re.compile(r"(?P<reminder>Reminder: )?Claim packet (?P<packet>.+): please send the (?P<document>.+)")


@tool
def request_document(
    ctx: ToolContext,
    packet: str,
    document: Literal["claim form", "itemized bill", "clinical note"],
    provider: str,
    message: str,
) -> dict[str, str]:
    """Ask a provider for one missing document. A result of ok means that the request was sent, and no more."""
    mail = EmailMessage()
    # The model names the provider but never the address, which a document could have planted.
    mail["To"] = Address(" ".join(provider.split()), "records", "providers.example")
    mail["Subject"] = f"Claim packet {' '.join(packet.split())}: please send the {document}"
    return _send(ctx, mail, message)


@tool
def overdue_requests(ctx: ToolContext, days: int) -> list[dict[str, str]]:
    """The requests that went out at least this many days ago, and that have had no reminder."""
    cutoff = datetime.now(UTC) - timedelta(days=days)
    return [
        {"packet": packet, "document": document}
        for (packet, document), mail in sorted(_unreminded(ctx).items())
        if mail["Date"].datetime.replace(tzinfo=UTC) <= cutoff
    ]


@tool
def send_reminder(ctx: ToolContext, packet: str, document: str) -> dict[str, str]:
    """Remind a provider of one request. The reminder goes where the request went, in fixed words."""
    with REMINDING:
        if (request := _unreminded(ctx).get((packet, document))) is None:
            raise ToolError("No such request is waiting for a reminder.")
        mail = EmailMessage()
        mail["To"], mail["Subject"] = request["To"], f"Reminder: {request['Subject']}"
        return _send(ctx, mail, f"We have not yet received the {document} for this claim. Please send it.")


@tool
def find_request(ctx: ToolContext, idempotency_key: str) -> dict[str, str] | None:
    """The request that was sent with this key, if one was."""
    path = _path(ctx, idempotency_key)
    return {"sent": path.relative_to(OUTBOX.parent).as_posix()} if path.exists() else None


def _unreminded(ctx: ToolContext) -> dict[tuple[str, str], EmailMessage]:
    """An id can come again in a later batch, so only the latest mail about a packet's document counts."""
    paths = sorted(_outbox(ctx).glob("*.eml"), key=lambda path: path.stat().st_mtime_ns)
    mails = [message_from_bytes(path.read_bytes(), policy=policy.default) for path in paths]
    waiting = {}
    for mail in sorted(mails, key=lambda mail: mail["Date"].datetime.replace(tzinfo=UTC)):
        if found := SUBJECT.fullmatch(mail["Subject"]):
            waiting[found["packet"], found["document"]] = None if found["reminder"] else mail
    return {about: mail for about, mail in waiting.items() if mail is not None}


def _send(ctx: ToolContext, mail: EmailMessage, text: str) -> dict[str, str]:
    mail["From"], mail["Date"] = "Example Mutual Health <claims@insurer.example>", formatdate()
    mail.set_content(text)
    path = _path(ctx, ctx.idempotency_key)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_bytes(bytes(mail))
    path.with_suffix(".part").replace(path)
    return {"sent": path.relative_to(OUTBOX.parent).as_posix()}


def _outbox(ctx: ToolContext) -> Path:
    """On a server, every organization that installs the example runs this one file."""
    return OUTBOX if ctx.organization == "local" else OUTBOX / ctx.organization


def _path(ctx: ToolContext, key: str) -> Path:
    return _outbox(ctx) / f"request-{sha256(key.encode()).hexdigest()[:16]}.eml"
