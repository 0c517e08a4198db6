"""XML, parsed without entities or outside references."""

from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from casework.documents.pages import Unreadable


def parse(text: str) -> Element:
    try:
        return fromstring(text.lstrip())
    except DefusedXmlException:
        raise Unreadable("The XML declares entities, which are not expanded. Ask for a copy without them.") from None


def local(tag: str) -> str:
    return tag.rpartition("}")[2]
