"""Word documents and Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from casework.documents import zips
from casework.documents.fields import as_text
from casework.documents.formats.leaves import Items, Known, Member, paginate
from casework.documents.formats.trees import local
from casework.documents.pages import Unreadable, written

_BESIDE_THE_BODY = re.compile(r"word/(header|footer|footnotes|endnotes|comments)\d*\.xml")
_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Properties, tracked deletions, and the second copy of each text box, which is there for old readers.
_UNSEEN = {"pPr", "rPr", "del", "moveFrom", "Fallback"}


def read(archive: zipfile.ZipFile, data: bytes) -> Items:
    if body := next((name for name in archive.namelist() if re.fullmatch(r"word/document\d*\.xml", name)), None):
        pages = list(_document(archive, body))
    elif "xl/workbook.xml" in archive.namelist():
        pages = list(_workbook(data))
    else:
        raise Unreadable("Of office files, only DOCX and XLSX are read. Save it as one of those, or as PDF.")
    has_text = any(known.page.text for known in pages)
    members = list(_embedded(archive, has_text=has_text))
    yield from (known for known in pages if known.page.text)
    yield from members
    if not has_text and not members:
        yield Known(written(""))


def _embedded(archive: zipfile.ZipFile, *, has_text: bool) -> Iterator[Member]:
    """Pictures and files set into the document: people paste scans into Word."""
    for entry in zips.entries(archive):
        path = PurePosixPath(entry.filename)
        # SVG and HD Photo always come with a PNG of the same picture.
        is_file = path.parent.name in ("media", "embeddings") or path.stem.lower().startswith("afchunk")
        if is_file and path.suffix not in (".svg", ".wdp") and not zips.is_folder(entry):
            yield Member(path.name, partial(zips.extract, archive, entry), inline=has_text)


def _workbook(data: bytes) -> Iterator[Known]:
    from casework.documents import workbooks

    for sheet in workbooks.sheets(data):
        rows = [" | ".join(" ".join(as_text(cell).split()) for cell in cells) for _, cells in sheet.rows]
        if rows:
            yield from paginate("\n".join([f"Sheet: {sheet.title}{' (hidden)' * sheet.hidden}", *rows]))


def _document(archive: zipfile.ZipFile, body: str) -> Iterator[Known]:
    # Straight from the XML: python-docx leaves out text boxes, content controls and tracked insertions.
    def text(name: str) -> str:
        return _text(fromstring(zips.extract(archive, archive.getinfo(name)))).strip()

    beside = {name: text(name) for name in sorted(archive.namelist()) if _BESIDE_THE_BODY.fullmatch(name)}
    headers = [words for name, words in beside.items() if "header" in name]
    rest = [words for name, words in beside.items() if "header" not in name]
    return paginate("\n\n".join(dict.fromkeys(filter(None, [*headers, text(body), *rest]))))


def _text(element: Element) -> str:
    tag = local(element.tag)
    if tag in _UNSEEN:
        return ""
    if tag == "t":
        return element.text or ""
    if tag == "br" and "page" in element.attrib.values():
        return "\f"
    if tag == "checkBox":
        states = {local(child.tag): set(child.attrib.values()).isdisjoint({"0", "false"}) for child in element}
        return "[x] " if states.get("checked", states.get("default")) else "[ ] "
    inner = "".join(map(_text, element))
    match tag:
        case "p":
            return f"{inner}\n"
        case "tc":
            return " ".join(inner.split()) + " | "
        case "tr":
            return inner.removesuffix(" | ") + "\n"
    return _MARKS.get(tag, inner)
