"""A Word document's styles and automatic numbers."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from xml.etree.ElementTree import Element

from casework.documents.formats import symbols
from casework.documents.formats.flow import BLACK, TINY_POINTS, WHITE, Colour, Look, blends, colour
from casework.documents.formats.numerals import numeral
from casework.documents.formats.office import is_on, number, value

Properties = dict[str, Element]

_TOGGLES = ("strike", "vanish")
_FORMATS = {
    "decimalZero": "01",
    "ordinal": "1st",
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
}
_LEVELS = 9


def numbered(count: int, form: str) -> str:
    return "" if form == "none" else numeral(count, _FORMATS.get(form, "1"))


def shaded(shading: Element | None, behind: Colour | None) -> Colour | None:
    """The colour that a shading puts behind text, or None where it is a pattern."""
    pattern = "nil" if shading is None else shading.get("val", "clear")
    if shading is None or pattern == "nil":
        return behind
    if pattern == "solid":
        return colour(shading.get("color")) or BLACK
    if pattern != "clear":
        return None
    return colour(shading.get("fill")) or (None if shading.get("themeFill") else behind)


def _properties(element: Element | None) -> Properties:
    return {} if element is None else {child.tag: child for child in element}


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in root.iter("style")}
        self._defaults = _properties(root.find("docDefaults/rPrDefault/rPr"))
        usual = (style for style in root.iter("style") if style.get("default") and style.get("type") == "paragraph")
        self.usual = next((style.get("styleId", "") for style in usual), "")
        self.inherited = cache(self._inherited)
        self._of_run = cache(self._from_styles)

    def chain(self, name: str) -> list[Element]:
        """The style, and then each that it is based on."""
        styles: list[Element] = []
        while (style := self._styles.get(name)) is not None and style not in styles:
            styles.append(style)
            name = value(style, "basedOn")
        return styles

    def _inherited(self, name: str, path: str) -> Properties:
        return {tag: each for style in self.chain(name)[::-1] for tag, each in _properties(style.find(path)).items()}

    def _from_styles(self, *names: str) -> Properties:
        layers = [self.inherited(name, "rPr") for name in names]
        found = self._defaults | {tag: each for layer in layers for tag, each in layer.items()}
        for tag in _TOGGLES:  # two kinds of style that both set one of these cancel out
            is_set = is_on(self._defaults.get(tag)) or sum(is_on(layer.get(tag)) for layer in layers) % 2
            found[tag] = Element(tag, val=str(int(is_set)))
        return found

    def shades(self, table_style: str) -> bool:
        """Whether a table's style gives some of its cells a colour."""
        return any(shaded(each, WHITE) != WHITE for style in self.chain(table_style) for each in style.iter("shd"))

    def vanishes(self, direct: Element | None, table_style: str, paragraph_style: str) -> bool:
        found = self._of_run(table_style, paragraph_style, value(direct, "rStyle")) | _properties(direct)
        return is_on(found["vanish"])

    def look(self, direct: Element | None, table_style: str, paragraph_style: str, paper: Colour | None) -> Look:
        found = self._of_run(table_style, paragraph_style, value(direct, "rStyle")) | _properties(direct)

        def setting(tag: str, name: str = "val") -> str:
            return found[tag].get(name, "") if tag in found else ""

        ink = colour(setting("color"))
        paper = shaded(found.get("shd"), paper)
        if (highlight := setting("highlight")) not in ("", "none"):
            paper = {"black": BLACK, "white": WHITE}.get(highlight)
            ink = ink or BLACK  # the automatic colour turns white on shading, but not on a highlight
        is_tiny = number(setting("sz"), 20) <= TINY_POINTS * 2 or number(setting("w"), 100) < 10
        return Look(
            struck=is_on(found.get("strike")) or is_on(found.get("dstrike")),
            hidden=is_on(found.get("vanish")) or is_tiny or blends(ink, paper),
            raised=setting("vertAlign") == "superscript",
            shifted=setting("vertAlign") == "subscript" or abs(number(setting("position"))) > 2,
            font=setting("rFonts", "ascii") or setting("rFonts", "hAnsi"),
        )


@dataclass
class _List:
    definition: str
    """Lists with one definition count on from each other."""
    levels: dict[int, Element]
    restarts: dict[int, int]
    """Where this list starts its levels again, when it first uses them."""


class Numbering:
    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._lists: dict[str, _List] = {}
        definitions = {each.get("abstractNumId"): each for each in root.iterfind("abstractNum")}
        by_style = {value(each, "styleLink"): each for each in definitions.values() if value(each, "styleLink")}
        for instance in root.iterfind("num"):
            definition = definitions.get(value(instance, "abstractNumId"), Element("absent"))
            definition = by_style.get(value(definition, "numStyleLink"), definition)
            levels = {number(each.get("ilvl")): each for each in (*definition.iter("lvl"), *instance.iter("lvl"))}
            overrides = {
                number(each.get("ilvl")): value(each, "startOverride") for each in instance.iter("lvlOverride")
            }
            restarts = {depth: number(start) for depth, start in overrides.items() if start}
            self._lists[instance.get("numId", "")] = _List(definition.get("abstractNumId", ""), levels, restarts)

    def label(self, direct: Element | None, style: str) -> str:
        """Counts the paragraph, and gives its number or its bullet."""
        found = self._styles.inherited(style, "pPr/numPr")
        found = found | _properties(None if direct is None else direct.find("numPr"))
        if "numId" not in found or not (listing := self._lists.get(found["numId"].get("val", ""))):
            return ""
        linked = (depth for depth, level in listing.levels.items() if value(level, "pStyle") == style)
        depth = number(found["ilvl"].get("val")) if "ilvl" in found else next(linked, 0)
        if depth >= _LEVELS or (level := listing.levels.get(depth)) is None:
            return ""
        counts = self._count(listing, depth)
        if value(level, "numFmt") == "bullet":
            fonts = level.find("rPr/rFonts")
            return symbols.bullet(value(level, "lvlText"), "" if fonts is None else fonts.get("ascii", ""))

        def written(place: re.Match[str]) -> str:
            above = int(place[1]) - 1
            form = "decimal" if is_on(level.find("isLgl")) else value(listing.levels.get(above), ".//numFmt")
            return numbered(counts.get(above, 1), form)

        return re.sub(r"%([1-9])", written, value(level, "lvlText"))

    def _count(self, listing: _List, depth: int) -> dict[int, int]:
        counts = self._counts[listing.definition]
        for above in range(depth + 1):
            if above in listing.restarts:
                counts[above] = listing.restarts.pop(above)
            elif above not in counts:
                counts[above] = number(value(listing.levels.get(above), "start"))
            elif above == depth:
                counts[above] += 1
        for below in range(depth + 1, _LEVELS):
            if depth < number(value(listing.levels.get(below), "lvlRestart"), below):
                counts.pop(below, None)
        return counts
