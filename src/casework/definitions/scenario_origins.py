"""Which real work a scenario was saved from, and so whose content it holds."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import yaml

_PATH = re.compile(r"scenarios/([^/]+)\.yaml")
_COMMENT = re.compile(r"^# Holds the content of ((?:run|case)_[0-9a-f]{14})\b", re.MULTILINE)
_DESCRIPTION = re.compile(r"^description:.*Saved from run_.*", re.MULTILINE)
_SAVED_FROM = re.compile(r"Saved from (run_[0-9a-f]{14})(?:, case (.*))?", re.DOTALL)


@dataclass(frozen=True)
class Origin:
    stream: str
    case: str | None = None
    """Where the stream is a run: what follows `case` in the description, which starts with that case's id."""


def comment(stream: str) -> str:
    return f"Holds the content of {stream}. Keep this line: a purge finds the scenario by it."


def description(run: str, case: str | None) -> str:
    return f"Saved from {run}" + ("." if case is None else f", case {case}.")


def origin_of(content: bytes) -> Origin | None:
    """From the comment, or else the description, since an author may rewrite either."""
    text = content.decode("utf-8-sig", errors="replace")
    if found := _COMMENT.search(text):
        return Origin(found[1])
    if line := _DESCRIPTION.search(text):
        described = line[0]
        with suppress(yaml.YAMLError):  # a draft need not be valid
            described = str(yaml.safe_load(described)["description"])
        if found := _SAVED_FROM.search(described):
            return Origin(found[1], found[2])
    return None


def name_of(path: str) -> str | None:
    """The scenario that is at this path, if one is."""
    return found[1] if (found := _PATH.fullmatch(path)) else None


def origins(files: Mapping[str, bytes]) -> dict[str, Origin]:
    """By the scenario's name."""
    named = ((name_of(path), content) for path, content in files.items())
    return {name: origin for name, content in named if name and (origin := origin_of(content))}


def paths_of(names: Iterable[str], paths: Iterable[str]) -> set[str]:
    """Those of the paths that are these scenarios, or the input files that were saved with them."""
    places = {f"{name}{ending}" for name in names for ending in (".yaml", ".files")}
    return {path for path in paths if path.startswith("scenarios/") and path.split("/")[1] in places}
