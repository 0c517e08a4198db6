"""Giving a YAML file a new value, while the lines that need not change stay as their author wrote them."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress

import yaml

from casework.definitions.source import decode, parse_front_matter, parse_yaml
from casework.errors import DefinitionError
from casework.values import Json, canonical

Splice = tuple[int, int, str]

_FRONT = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        bare = re.fullmatch(r"[A-Za-z][\w .-]*", text) and text.lower() not in ("null", "true", "false")
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if bare else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Json, *, flow: bool | None = False) -> str:
    return yaml.dump(
        value, Dumper=_Dumper, default_flow_style=flow, allow_unicode=True, width=sys.maxsize, sort_keys=False
    )


def value_of(path: str, data: bytes) -> Json:
    """A YAML file's value, or a Markdown file's front matter. Nothing in it is shared, so it can be changed."""
    text = decode(path, data)
    return _copy((parse_front_matter(path, text)[0] if path.endswith(".md") else parse_yaml(path, text)).value)


def rewrite(path: str, data: bytes, value: Json) -> bytes:
    if canonical(old := value_of(path, data)) == canonical(value):
        return data
    text = decode(path, data)
    if not path.endswith(".md"):
        return _rewritten(path, text, old, value).encode()
    front, body = (found[1], text[found.end() :]) if (found := _FRONT.match(text)) else ("", "\n" + text)
    return f"---\n{_rewritten(path, front, old, value)}---{body}".encode()


def _copy(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _rewritten(path: str, text: str, old: Json, new: Json) -> str:
    text += "\n" * (bool(text) and not text.endswith("\n"))
    # Anchors and merge keys defeat splicing. Such a file is written afresh, with the right value and no comments.
    with suppress(DefinitionError, KeyError, yaml.YAMLError):
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        splices = _splices(text, root, old, new) if root else [(len(text), len(text), dump(new))]
        for start, end, replacement in sorted(splices, key=lambda s: s[:2])[::-1]:
            text = text[:start] + replacement + text[end:]
        if canonical(parse_yaml(path, text).value) == canonical(new):
            return text
    return dump(new)


def _splices(text: str, node: yaml.Node, old: Json, new: Json) -> Iterator[Splice]:
    if canonical(old) == canonical(new):
        return
    block = bool(new) and isinstance(node, yaml.CollectionNode) and not node.flow_style
    if isinstance(old, dict) and isinstance(new, dict) and (block or old.keys() == new.keys()):
        for key, member in node.value:
            if key.value not in new:
                yield _line_start(text, key), _line_end(text, member), ""
            elif new[key.value] and not old[key.value] and isinstance(new[key.value], list | dict):
                yield _line_start(text, key), _line_end(text, member), _lines(node, {key.value: new[key.value]})
            else:
                yield from _splices(text, member, old[key.value], new[key.value])
        if added := {key: item for key, item in new.items() if key not in old}:
            yield _line_end(text, node), _line_end(text, node), _lines(node, added)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for member, before, after in zip(node.value, old, new, strict=True):
            yield from _splices(text, member, before, after)
    elif isinstance(old, list) and isinstance(new, list) and block:
        kept = 0
        for member, item in zip(node.value, old, strict=True):
            if new[kept : kept + 1] == [item]:
                kept += 1
            else:
                yield _line_start(text, member), _line_end(text, member), ""
        if new[kept:]:
            yield _line_end(text, node), _line_end(text, node), _lines(node, new[kept:])
    else:
        end = _end(node) - (text[_end(node) - 1] == "\n")
        indent = " " * (isinstance(node, yaml.SequenceNode) and not node.flow_style)  # a list may stand under its key
        yield node.start_mark.index, end, indent + dump([new], flow=True).strip()[1:-1]


def _lines(parent: yaml.Node, members: Json) -> str:
    text = dump(members, flow=None if isinstance(members, list) else False)
    return "".join(" " * parent.start_mark.column + line + "\n" for line in text.split("\n")[:-1])


def _end(node: yaml.Node) -> int:
    """A block's own end mark lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _line_start(text: str, node: yaml.Node) -> int:
    return text.rfind("\n", 0, node.start_mark.index) + 1


def _line_end(text: str, node: yaml.Node) -> int:
    return text.index("\n", _end(node) - 1) + 1
