"""Requests to providers. Each lands as an .eml file in outbox/, where a real system would hand it to a mail server."""

from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from hashlib import sha256
from pathlib import Path
from typing import Literal

from casework import ToolContext, tool

OUTBOX = Path(__file__).parent.parent / "outbox"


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
    mail["From"] = "Example Mutual Health <claims@insurer.example>"
    # The model names the provider but never the address, which a document could have planted.
    mail["To"] = Address(" ".join(provider.split()), "records", "providers.example")
    mail["Subject"] = f"Claim packet {' '.join(packet.split())}: please send the {document}"
    mail["Date"] = formatdate()
    mail.set_content(message)

    path = _path(ctx.idempotency_key)
    OUTBOX.mkdir(exist_ok=True)
    path.with_suffix(".part").write_bytes(bytes(mail))
    path.with_suffix(".part").replace(path)
    return {"sent": f"outbox/{path.name}"}


@tool
def find_request(idempotency_key: str) -> dict[str, str] | None:
    """The request that was sent with this key, if one was."""
    path = _path(idempotency_key)
    return {"sent": f"outbox/{path.name}"} if path.exists() else None


def _path(key: str) -> Path:
    return OUTBOX / f"request-{sha256(key.encode()).hexdigest()[:16]}.eml"
