"""A message, and then each attachment as a file of its own."""

from collections.abc import Iterator
from email import message_from_bytes, policy
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage
from functools import partial
from typing import cast

from casework.documents.decoding import decode
from casework.documents.formats import html
from casework.documents.formats.leaves import Items, Member, paginate
from casework.documents.pages import DAMAGED, Unreadable

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURES = {"application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
_ENCRYPTED = {"multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}


def read(data: bytes) -> Items:
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
    bodies: list[str] = []
    members: list[Member] = []
    for part in _parts(message):
        if _is_body(part) and (body := _body(part)) is not None:
            is_html = part.get_content_subtype() == "html"
            bodies.append(html.text_of(body) if is_html else body)
            members += html.pictures_in(body) if is_html else ()
        elif part.get_content_type() not in _SIGNATURES:
            name = part.get_filename() or ("message.eml" if part.is_multipart() else "attachment")
            inline = part["Content-ID"] is not None and not part.is_attachment()
            members.append(Member(name, partial(_content, part), inline))
    lines = [f"{name}: {message[name]}" for name in _HEADERS if message[name]]
    if attached := [member.name for member in members if not member.inline]:
        lines.append(f"Attachments: {', '.join(attached)}")
    yield from paginate("\n\n".join(["\n".join(lines), *bodies]))
    yield from members
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects):
        raise Unreadable("The message is cut short, and attachments may be lost. Ask the sender for another copy.")


def _parts(part: EmailMessage) -> Iterator[EmailMessage]:
    if part.get_content_maintype() != "multipart" or not part.is_multipart() or part.get_content_type() in _ENCRYPTED:
        yield part
        return
    children = [list(_parts(cast(EmailMessage, child))) for child in part.iter_parts()]
    if part.get_content_subtype() != "alternative":
        yield from (leaf for child in children for leaf in child)
        return
    # The last alternative is the one that a mail program shows, but any of them may hold attachments.
    shown = next((child for child in reversed(children) if any(map(_is_body, child))), None)
    yield from (leaf for child in children for leaf in child if child is shown or not _is_body(leaf))


def _is_body(part: EmailMessage) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not (part.is_attachment() or part.get_filename())


def _body(part: EmailMessage) -> str | None:
    try:
        return cast(str, part.get_content()) if part.get_content_charset() else decode(_content(part))
    except LookupError:
        return None  # no such charset, so it is read as a file


def _content(part: EmailMessage) -> bytes:
    if part.get_content_type() in _ENCRYPTED:
        raise Unreadable("The message is encrypted or sealed. Open it in a mail program and save what it holds.")
    if part.is_multipart():
        return b"\n".join(inner.as_bytes() for inner in cast(list[EmailMessage], part.get_payload()))
    content = part.get_payload(decode=True)
    if not isinstance(content, bytes):
        raise Unreadable(DAMAGED)
    return content
