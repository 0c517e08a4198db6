"""Putting a project's own names in place of the groups, models and users that a bundle names."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from casework.definitions.folder import read_scenarios
from casework.definitions.release import Release
from casework.definitions.rewriting import rewrite, value_of
from casework.values import Json, JsonObject

Kind = Literal["group", "model", "user"]
Names = Mapping[Kind, Mapping[str, str]]

KINDS: tuple[Kind, ...] = ("group", "model", "user")


def named(release: Release) -> dict[Kind, list[str]]:
    """The groups, models and users that a release names."""
    found: dict[Kind, set[str]] = {"group": {*release.settings.notify}, "model": {*release.settings.models}}
    for path, source in release.sources.items():
        for kind, holder, key, prefix in _places(path, source.value):
            name = str(holder.get(key) or "default").removeprefix(prefix)
            if not re.search(r"[*?[]", name) and not (kind == "model" and ":" in name):
                found.setdefault(kind, set()).add(name)
    return {kind: sorted(found.get(kind, ())) for kind in KINDS}


def renamed(release: Release, files: Mapping[str, bytes], names: Names) -> dict[str, bytes]:
    """The files with every reference renamed. The models' own definitions are the caller's to move."""
    result = dict(files)
    for path in release.sources.keys() & files.keys():
        value = value_of(path, files[path])
        for kind, holder, key, prefix in _places(path, value):
            name = str(holder.get(key) or "default").removeprefix(prefix)
            if names[kind].get(name, name) != name:
                holder[key] = prefix + names[kind][name]
        for holder in _conditions(path, value):
            holder["when"] = _in_condition(holder["when"], names)
        if path == "casework.yaml":
            _in_settings(value, names)
        result[path] = rewrite(path, files[path], value)
    for _, source in read_scenarios(files).values() if names["group"] or names["user"] else ():
        value = source.value | {"expect": [_in_expectation(text, names) for text in source.value["expect"]]}
        if value.get("user") in names["user"]:
            value["user"] = names["user"][value["user"]]
        result[source.path] = rewrite(source.path, files[source.path], value)
    return result


def _places(path: str, value: Json) -> Iterator[tuple[Kind, JsonObject, str, str]]:
    """Each reference: its kind, the mapping and key that hold it, and what is written before the name."""
    match path.partition("/")[0]:
        case "policy.yaml":
            for rule in value.get("rules") or ():
                yield from ((k, rule, "subject", f"{k}:") for k in KINDS if rule["subject"].startswith(f"{k}:"))
                if rule["target"].startswith("model:"):
                    yield "model", rule, "target", "model:"
                if "group" in rule:
                    yield "group", rule, "group", ""
        case "agents":
            yield "model", value, "model", ""
            yield from (("model", value["voice"], use, "") for use in ("transcription", "speech") if value.get("voice"))
            yield from (("group", part, "approval", "") for part in value.get("plan") or () if part.get("approval"))
        case "workflows":
            yield from (("group", step, "approval", "") for step in _steps(value) if "approval" in step)
        case "checks" if value["type"] == "judge":
            yield "model", value, "model", ""
        case "automations" | "channels":
            yield "user", value, "user", ""


def _steps(holder: JsonObject) -> Iterator[JsonObject]:
    for step in holder.get("steps") or ():
        yield step
        yield from _steps(step)


def _conditions(path: str, value: Json) -> list[JsonObject]:
    holders = value.get("rules") if path == "policy.yaml" else _steps(value) if path.startswith("workflows/") else ()
    return [holder for holder in holders or () if isinstance(holder.get("when"), str)]


def _in_condition(text: str, names: Names) -> str:
    """A rule that denies `'temps' in user.groups` must go on denying them under their new name."""
    known = {**(names["user"] if "user.name" in text else {}), **(names["group"] if "user.groups" in text else {})}
    return _in_quotes(text, known)


def _in_expectation(text: Json, names: Names) -> Json:
    return _in_quotes(text, names["group"]) if ".group" in str(text) else text


def _in_quotes(text: str, known: Mapping[str, str]) -> str:
    return re.sub(
        r"""(['"])([^'"\\]*)\1""", lambda found: repr(known[found[2]]) if found[2] in known else found[0], text
    )


def _in_settings(value: JsonObject, names: Names) -> None:
    for alias, model in (value.get("models") or {}).items():
        if model.get("fallback"):
            others = dict.fromkeys(names["model"].get(other, other) for other in model["fallback"])
            model["fallback"] = [other for other in others if other != names["model"].get(alias, alias)]
    if value.get("notify"):
        told, value["notify"] = value["notify"], {}
        for group, urls in told.items():
            value["notify"].setdefault(names["group"].get(group, group), []).extend(urls)
