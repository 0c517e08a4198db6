"""Files that are text."""

from casework.documents.decoding import decode
from casework.documents.formats.leaves import Items, paginate
from casework.documents.pages import Unreadable


def read(name: str, data: bytes) -> Items:
    text = decode(data)
    if text is None:
        raise Unreadable("This kind of file is not read. Save it as PDF, an image, DOCX, XLSX or text.")
    return paginate(text)
