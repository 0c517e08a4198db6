"""As much of CSS as decides whether text is seen, struck or raised, on a desktop's screen."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import cssselect2
import tinycss2
from tinycss2.color4 import parse_color

from casework.documents.formats.flow import BLACK, TINY_POINTS, WHITE, Colour, Look, blends

Properties = dict[str, str]
_Declarations = tuple[tuple[str, str, bool], ...]

_SCREEN_PIXELS = 1280
_OFF_SCREEN_PIXELS = -999
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "rem": 16, "vw": 12.8, "vh": 8}
_LENGTH = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))([a-z%]*)")
_SHORT_NAMES = {"background-color": "background", "text-decoration-line": "text-decoration"}
_SHORT_NAMES |= {"-webkit-text-fill-color": "color", "-webkit-background-clip": "background-clip"}
_BY_TAG = {
    **{tag: {"text-decoration": "line-through"} for tag in ("s", "strike", "del")},
    "sup": {"vertical-align": "super"},
    "sub": {"vertical-align": "sub"},
    "small": {"font-size": "smaller"},
    "a": {"color": "blue"},
    "mark": {"background": "yellow", "color": "black"},
    **{tag: {"white-space": "pre"} for tag in ("pre", "xmp", "textarea")},
    **{tag: {"display": "none"} for tag in ("datalist", "noembed", "noframes", "rp")},
}
_CONTROLS = {"input", "select", "textarea", "button"}


class Style(NamedTuple):
    """What an element hands down to those inside it."""

    gone: bool = False
    """Hidden in a way that nothing inside can undo."""
    invisible: bool = False
    pixels: float = 16
    ink: Colour | None = BLACK
    is_clear: bool = False
    paper: Colour | None = WHITE
    struck: bool = False
    raised: bool = False
    shifted: bool = False
    font: str = ""
    keeps_lines: bool = False
    list_style: str = ""

    @property
    def hides_box(self) -> bool:
        return self.gone or self.invisible

    @property
    def look(self) -> Look:
        is_faint = self.is_clear or self.pixels * 0.75 <= TINY_POINTS or blends(self.ink, self.paper)
        return Look(self.struck, self.hides_box or is_faint, self.raised, self.shifted, self.font)


class Sheets:
    """A page's own style sheets."""

    def __init__(self, sheets: Iterable[str]) -> None:
        self._matcher = cssselect2.Matcher()
        for sheet in sheets:
            for rule in _rules(tinycss2.parse_stylesheet(sheet, skip_comments=True)):
                declarations = _declarations(tinycss2.serialize(rule.content))
                with suppress(cssselect2.SelectorError):  # a browser drops such a rule too
                    for selector in cssselect2.compile_selector_list(rule.prelude):
                        self._matcher.add_selector(selector, declarations)

    def properties(self, element: Any) -> dict[str | None, Properties]:
        """The element's own properties, under None, and those of its `before` and `after`."""
        node = element.etree_element
        declared = [(pseudo, each) for _, _, pseudo, rule in self._matcher.match(element) for each in rule]
        declared += [(None, each) for each in _declarations(node.get("style", ""))]
        found: dict[str | None, Properties] = {None: _by_markup(node.tag, node.attrib)}
        for pseudo, (name, value, _) in sorted(declared, key=lambda entry: entry[1][2]):
            found.setdefault(pseudo, {})[name] = value
        return found


def applies(media: str) -> bool:
    """Whether a media query holds."""
    return any(_holds(query.strip()) for query in media.lower().split(","))


def _holds(query: str) -> bool:
    if query.startswith("not "):
        return not _holds(query[4:])
    for term in re.split(r"\band\b", query.removeprefix("only ")):
        term = re.sub(r"[\s()]", "", term).replace("width>=", "min-width:").replace("width<=", "max-width:")
        if bound := re.fullmatch(r"(min|max)-(?:device-)?width:(.+)", term):
            if (bound[1] == "min") != ((length(bound[2]) or 0) <= _SCREEN_PIXELS):
                return False
        elif term not in ("", "all", "screen", "prefers-color-scheme:light", "orientation:landscape"):
            return False
    return True


def _rules(rules: list[Any]) -> Iterator[Any]:
    for rule in rules:
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.content:
            name = rule.lower_at_keyword
            if name == "layer" or (name == "media" and applies(tinycss2.serialize(rule.prelude))):
                yield from _rules(tinycss2.parse_rule_list(rule.content, skip_comments=True))


@lru_cache(maxsize=4096)
def _declarations(source: str) -> _Declarations:
    found = []
    for each in tinycss2.parse_blocks_contents(source, skip_comments=True):
        if each.type != "declaration":
            continue
        name = _SHORT_NAMES.get(each.lower_name, each.lower_name)
        value = tinycss2.serialize(each.value).strip().lower()
        if name == "content":
            value = "".join(token.value for token in each.value if token.type == "string")
        elif name == "font":
            size = re.search(r"(?<!\S)(0|[\d.]+[a-z%]+)(/\S+)?\s+(.*)", value)
            name, value = "font-size", size[1] if size else "medium"
            found.append(("font-family", size[3] if size else "", each.important))
        found.append((name, value, each.important))
    return tuple(found)


def _by_markup(tag: str, attributes: dict[str, str]) -> Properties:
    found = dict(_BY_TAG.get(tag, {}))
    if tag == "a" and "href" not in attributes:
        del found["color"]
    if tag in _CONTROLS:
        found |= {"color": "black", "background": "white", "font-size": "13px", "font-family": ""}
    if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
        found["display"] = "none"
    names = {"bgcolor": "background", "background": "background-image"}
    names |= {"font": {"color": "color", "face": "font-family", "size": "font-size"}, "body": {"text": "color"}}.get(
        tag, {}
    )
    for attribute, name in names.items():
        if value := attributes.get(attribute, "").strip().lower():
            found[name] = "medium" if attribute == "size" else re.sub(r"^(?=[0-9a-f]{6}$)", "#", value)
    return found


def length(value: str | None, em: float = 16) -> float | None:
    """In pixels."""
    found = _LENGTH.fullmatch(value.strip()) if value else None
    unit = found and (_PIXELS | {"em": em, "ex": em / 2, "%": em / 100}).get(found[2])
    return float(found[1]) * unit if found and unit is not None else None


def styled(parent: Style, own: Properties, *, is_inline: bool) -> Style:
    if not own:
        return parent
    style = parent._asdict()
    style["gone"] |= _is_gone(own, is_inline=is_inline)
    style["struck"] |= "line-through" in own.get("text-decoration", "")
    own = {name: value for name, value in own.items() if value not in ("inherit", "unset", "currentcolor")}
    if "visibility" in own:
        style["invisible"] = own["visibility"] in ("hidden", "collapse")
    if "font-size" in own:
        pixels = length({"smaller": "83%", "larger": "120%"}.get(own["font-size"], own["font-size"]), parent.pixels)
        style["pixels"] = 16 if pixels is None else pixels
    if "font-family" in own:
        style["font"] = own["font-family"].split(",")[0]
    if "color" in own:
        style["ink"], alpha = _colour(own["color"])
        style["is_clear"] = alpha < 0.05 and "text" not in own.get("background-clip", "")
    style["paper"] = _paper(own, parent.paper)
    if "white-space" in own:
        style["keeps_lines"] = own["white-space"].startswith(("pre", "break"))
    style["list_style"] = own.get("list-style-type", own.get("list-style", parent.list_style))
    if is_inline or own.get("display", "").startswith("inline"):
        align = own.get("vertical-align", "baseline")
        style["shifted"] |= style["pixels"] < parent.pixels * 0.85
        style["raised"] |= align == "super"
        style["shifted"] |= align in ("sub", "top", "text-top") or bool(length(align))
        style["shifted"] |= own.get("position") == "relative" and bool(length(own.get("top", own.get("bottom"))))
    return Style(**style)


def _is_gone(own: Properties, *, is_inline: bool) -> bool:
    if own.get("display") == "none" or own.get("content-visibility") == "hidden":
        return True
    opacity = length(own.get("opacity"), 1)
    if (opacity is not None and opacity < 0.05) or re.search(r"scale[xy]?\(0(\.0+)?[,)]", own.get("transform", "")):
        return True
    if re.search(r"opacity\(0%?\)", own.get("filter", "")):
        return True
    is_placed = own.get("position") in ("absolute", "fixed")
    if is_placed and re.fullmatch(r"rect\(([01](px)?[ ,]*){4}\)", own.get("clip", "")):
        return True
    if re.fullmatch(r"inset\((50|100)%\)|circle\(0(px)?\)", own.get("clip-path", "")):
        return True
    offsets = ["text-indent", "margin-left", "margin-top"]
    if own.get("position", "static") != "static":
        offsets += ["left", "top"]
    if any((length(own.get(name)) or 0) <= _OFF_SCREEN_PIXELS for name in offsets):
        return True
    for axis, side in (("x", "width"), ("y", "height")):
        if own.get(f"overflow-{axis}", own.get("overflow")) in ("hidden", "clip", "auto", "scroll") and (
            is_placed or not is_inline
        ):
            sizes = [own.get(side, ""), own.get(f"max-{side}", "")]
            if any(re.fullmatch(r"0+(\.0+)?[a-z%]*|1p[xt]", size) for size in sizes):
                return True
    return False


def _paper(own: Properties, behind: Colour | None) -> Colour | None:
    background = own.get("background", "")
    if own.get("background-image", "none") != "none" or re.search(r"(url|gradient|var)\(", background):
        return None
    if own.get("text-shadow", "none") != "none":
        return None
    for token in tinycss2.parse_component_value_list(background):
        paper, alpha = _colour(token.serialize())
        if paper and alpha:
            return paper if alpha > 0.95 else None
    return None if own.get("position") in ("absolute", "fixed") else behind  # it may lie over anything


@lru_cache(maxsize=1024)
def _colour(value: str) -> tuple[Colour | None, float]:
    parsed = parse_color(value)
    if parsed is None or isinstance(parsed, str) or parsed.space not in ("srgb", "hsl", "hwb"):
        return None, 1
    red, green, blue = (round(255 * (part or 0)) for part in parsed.to("srgb").coordinates)
    return (red, green, blue), parsed.alpha
