"""A C-CDA document as its narrative: who it is about, and each section as its author attested it."""

import re
import zlib
from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from casework.documents import limits
from casework.documents.formats import trees
from casework.documents.formats.leaves import Items, Member, paginate
from casework.documents.pages import Unreadable

_HEADER = {
    "Patient": "recordTarget/patientRole/patient/name",
    "Patient id": "recordTarget/patientRole/id",
    "Born": "recordTarget/patientRole/patient/birthTime",
    "Date": "effectiveTime",
    "Author": "author/assignedAuthor/assignedPerson/name",
    "Organization": "custodian/assignedCustodian/representedCustodianOrganization/name",
    "Encounter from": "componentOf/encompassingEncounter/effectiveTime/low",
    "Encounter to": "componentOf/encompassingEncounter/effectiveTime/high",
    "Signed by": "legalAuthenticator/assignedEntity/assignedPerson/name",
}


def read(text: str) -> Items:
    document = trees.parse(text)
    for element in document.iter():
        element.tag = trees.local(element.tag)
    blocks = ["\n".join(_header(document)), *map(_section, document.iter("section"))]
    yield from paginate("\n\n".join(filter(None, blocks)))
    for number, body in enumerate(document.findall(".//nonXMLBody/text"), 1):
        yield Member(f"document {number}", partial(_content, body))
    for number, media in enumerate(document.findall(".//observationMedia/value"), 1):
        yield Member(f"media {number}", partial(_content, media), inline=True)
    for number, note in enumerate(document.findall(".//entry//text[@representation='B64']"), 1):
        yield Member(f"note {number}", partial(_content, note))


def _header(document: Element) -> Iterator[str]:
    yield document.findtext("title", "").strip() or "Clinical document"
    for label, path in _HEADER.items():
        if values := [value for value in map(_value, document.findall(path)) if value]:
            yield f"{label}: {'; '.join(values)}"


def _value(element: Element) -> str:
    if moment := element.get("value"):
        return re.sub(r"^(\d{4})(\d\d)(\d\d).*", r"\1-\2-\3", moment)
    return element.get("extension") or " ".join(" ".join(element.itertext()).split())


def _section(section: Element) -> str:
    lines = "\n".join([section.findtext("title", ""), *map(_narrative, section.findall("text"))]).split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def _narrative(element: Element) -> str:
    if element.get("revised") == "delete":
        return ""
    inner = re.sub(r"\s+", " ", element.text or "")
    inner += "".join(_narrative(child) + re.sub(r"\s+", " ", child.tail or "") for child in element)
    match element.tag:
        case "td" | "th":
            return " ".join(inner.split()) + " | "
        case "tr":
            return f"\n{inner.strip().removesuffix('|')}\n"
        case "item":
            return f"\n- {inner.strip()}\n"
        case "paragraph" | "caption" | "br":
            return f"\n{inner}\n"
    return inner


def _content(element: Element) -> bytes:
    content = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not content:
        raise Unreadable("The document only refers to a file that is kept elsewhere. Add that file.")
    if element.get("representation") != "B64":
        return content.encode()
    if not (method := element.get("compression")):
        return b64decode(content)
    inflater = zlib.decompressobj(-zlib.MAX_WBITS if method == "DF" else zlib.MAX_WBITS | 32)
    data = inflater.decompress(b64decode(content), limits.FILE_BYTES)
    if not inflater.eof:
        raise Unreadable("The embedded file is cut short, or over the limit for a file. Ask for it separately.")
    return data
