"""HTML as the text that a person would see. Nothing is fetched."""

import re
from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser

from casework.documents.formats.leaves import Items, Member, paginate
from casework.documents.pages import Unreadable

_UNSEEN = {"script", "style", "template"}
_BLOCKS = {
    *("address", "article", "blockquote", "br", "caption", "dd", "div", "dt", "footer", "form", "header", "hr", "li"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "p", "pre", "section", "table", "title", "tr"),
}
_FRAMES = {"img", "iframe", "object", "embed"}


def read(markup: str) -> Items:
    parser = _parse(markup)
    if (text := parser.text()) or not (parser.pictures or parser.has_links):
        yield from paginate(text)
    elif not parser.pictures:
        raise Unreadable("The page only shows content that is kept elsewhere. Open it and print it to PDF.")
    yield from parser.members(inline=bool(text))


def pictures_in(markup: str) -> Iterator[Member]:
    return _parse(markup).members(inline=True)


def text_of(markup: str) -> str:
    return _parse(markup).text()


def _parse(markup: str) -> "_Parser":
    parser = _Parser()
    parser.feed(markup)
    parser.close()
    return parser


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pictures: list[str] = []
        self.has_links = False
        self._pieces: list[str] = []
        self._unseen = False
        self._preformatted = False
        self._cells = 0
        self._in_cell = False

    def text(self) -> str:
        lines = (re.sub(r"[ \xa0]+", " ", line).strip() for line in "".join(self._pieces).split("\n"))
        return "\n".join(line for line in lines if line.strip("| "))

    def members(self, *, inline: bool) -> Iterator[Member]:
        for number, encoded in enumerate(self.pictures, 1):
            yield Member(f"picture {number}", partial(b64decode, encoded), inline)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        self._unseen |= tag in _UNSEEN
        self._preformatted |= tag == "pre"
        self._break(tag)
        if tag in ("td", "th"):
            self._pieces.append(" | " if self._cells else "")
            self._cells += 1
            self._in_cell = True
        elif tag == "input" and attributes.get("type") in ("checkbox", "radio"):
            self._pieces.append(" [x] " if "checked" in attributes else " [ ] ")
        elif tag == "input" and attributes.get("type") not in ("hidden", "password"):
            self._pieces.append(f" {attributes.get('value') or ''} ")
        elif tag in _FRAMES:
            kind, _, encoded = (attributes.get("src") or attributes.get("data") or "").partition(";base64,")
            if kind.startswith("data:") and "svg" not in kind:
                self.pictures.append(encoded)
            else:
                self.has_links = True

    def handle_endtag(self, tag: str) -> None:
        self._unseen &= tag not in _UNSEEN
        self._preformatted &= tag != "pre"
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data if self._preformatted else re.sub(r"\s+", " ", data))

    def _break(self, tag: str) -> None:
        if tag in ("tr", "table"):
            self._cells, self._in_cell = 0, False
        if tag in _BLOCKS:
            self._pieces.append(" " if self._in_cell else "\n")  # a row stays on one line
