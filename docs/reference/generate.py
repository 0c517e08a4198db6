"""Writes the reference pages from the code. Run `make reference`; a test fails when they are stale."""

import csv
import dataclasses
import inspect
import itertools
import json
import pkgutil
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

import casework
import casework.settings
import casework.testing
from casework.api.keywords import parameters_of
from casework.api.operations import OPERATIONS
from casework.api.signatures import signature_of
from casework.cli.app import app
from casework.definitions import json_schemas
from casework.models.providers import _USUAL
from casework.service.access import HOLDERS, ROLES
from casework.values import JsonObject

MADE = "Generated from the code by `make reference`."


def table(heading: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in [heading, *rows]]
    return "\n".join(f"| {line} |" for line in [lines[0], " | ".join(["---"] * len(heading)), *lines[1:]])


def files() -> Iterator[str]:
    yield "# Reference: project files"
    yield f"{MADE} Expressions and templates are described in [the project folder](../project.md#expressions)."
    for name, (pattern, _) in json_schemas.FILES.items():
        schema = json_schemas.schema_of(name)
        yield f"## `{pattern}`"
        yield from _fields(schema) if "properties" in schema else [f"One of: {_type(schema)}."]
        for title, part in schema.get("$defs", {}).items():
            yield f"### {title}"
            yield from _fields(part)


def _fields(schema: JsonObject) -> Iterator[str]:
    def default(name: str, field: JsonObject) -> str:
        given = field.get("default")
        return "required" if name in schema.get("required", ()) else f"`{json.dumps(given)}`" * (given not in _NONE)

    fields = sorted(schema["properties"].items(), key=lambda item: item[0] not in schema.get("required", ()))
    rows = [(f"`{name}`", _type(field), default(name, field), field.get("description", "")) for name, field in fields]
    yield schema.get("description", "")
    yield table(["Field", "Type", "Default", "Meaning"], rows)


_NONE: tuple[object, ...] = (None, "", [], {})


def _type(schema: JsonObject) -> str:
    match schema:
        case {"$ref": ref}:
            return f"[{(title := ref.rpartition('/')[2])}](#{title.lower()})"
        case {"anyOf": choices} | {"oneOf": choices}:
            return " or ".join(dict.fromkeys(_type(each) for each in choices if each.get("type") != "null"))
        case {"const": value}:
            return f"`{value}`"
        case {"enum": values}:
            return " or ".join(f"`{value}`" for value in values)
        case {"items": items}:
            return f"list of {_type(items)}"
        case {"additionalProperties": dict(values)}:
            return f"mapping to {_type(values)}"
        case {"type": list()}:
            return "text"
    return {"object": "mapping"}.get(kind := schema.get("type", "any value"), kind)


def commands() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    yield "# Reference: commands"
    yield f"{MADE} Every command takes these, anywhere on its line:"
    yield from _options(root)
    for name, command in _leaves(root, "casework"):
        arguments = [_argument(each) for each in command.params if each.param_type_name == "argument"]
        yield f"## `{' '.join([name, *arguments])}`"
        yield inspect.cleandoc(command.help or "")
        yield from _options(command)


def _leaves(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _leaves(inner, f"{name} {word}")


def _argument(parameter: Any) -> str:
    word = (parameter.metavar or parameter.name.upper()).strip("[].…") + "…" * (parameter.nargs == -1)
    return word if parameter.required else f"[{word}]"


def _options(command: Any) -> Iterator[str]:
    def row(each: Any) -> tuple[str, str]:
        if each.param_type_name == "argument":
            return f"`{_argument(each).strip('[]')}`", each.help
        value = "" if each.is_flag else f" {each.metavar or each.opts[0].strip('-').upper()}"
        notes = [each.help or "", "Required." * each.required, "May be repeated." * each.multiple]
        notes += [f"Default: `{each.default}`."] if each.default and not each.is_flag else []
        return f"`{' / '.join(each.opts + each.secondary_opts)}{value}`", " ".join(notes)

    if rows := [row(each) for each in command.params if not each.hidden and (each.help or each.opts[0][0] == "-")]:
        yield table(["Option", "Meaning"], rows)


def routes() -> Iterator[str]:
    def row(operation: Any) -> tuple[str, ...]:
        signature, holders = signature_of(operation), HOLDERS[vars(operation.use_case)["right"]]
        names = ", ".join(f"`{name}`" for name in [*signature.arguments.model_fields, *signature.uploads])
        about = (inspect.getdoc(operation.use_case) or "").partition("\n\n")[0]
        return f"`{operation.method} {operation.path}`", names, "any" if holders == ROLES else ", ".join(holders), about

    yield "# Reference: REST operations"
    yield f"{MADE} Paths are under `/api/v1`, where `openapi.json` has every type. See also [the API](../api.md)."
    yield table(["Operation", "Arguments", "Roles", "Does"], map(row, OPERATIONS))


def settings() -> Iterator[str]:
    yield "# Reference: settings"
    yield f"{MADE} These are read from the environment, and then from `.env` in the project folder."
    rows = [(f"`{each.name}`", each.default or each.if_unset, each.meaning) for each in casework.settings.PUBLIC]
    yield table(["Variable", "Default", "Meaning"], rows)
    yield "A project's own `setup` value NAME is read from `CASEWORK_SETUP_NAME`."
    yield "## Model providers"
    yield "An organization with users takes these from its [secrets](../team.md#secrets). See [models](../models.md)."
    providers = [_provider(name, usual) for name, usual in _USUAL.items() if usual.url_variables]
    yield table(["Provider", "Variables", "Default address"], providers)
    yield "## Other services"
    yield table(["Variable", "Default", "Meaning"], _rows("settings.csv"))


def _provider(name: str, usual: Any) -> tuple[str, str, str]:
    address, *others = dataclasses.astuple(usual)
    variables = [variable for group in others if isinstance(group, tuple) for variable in group]
    return f"`{name}`", ", ".join(f"`{variable}`" for variable in variables), f"`{address}`" if address else ""


def _rows(name: str) -> list[list[str]]:
    """The rows of a table beside this file, without its heading."""
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def limits() -> Iterator[str]:
    yield "# Reference: limits"
    yield f"{MADE} These are fixed, and a MB is 1,048,576 bytes."
    yield "For those that you set, see [limits, cost and outages](../limits.md)."
    for subject, rows in itertools.groupby(_rows("limits.csv"), key=lambda row: row[0]):
        cells = [(what, _amount(_constant(name), unit), past) for _, what, name, unit, past in rows]
        yield f"## {subject}"
        yield table(["What", "Limit", "Past it"], cells)


def _constant(name: str) -> float:
    """The value of `module.CONSTANT`, or of a key or attribute inside it."""
    module, constant, inside = re.split(r"\.(_?[A-Z][A-Z_]*)", name)
    value = pkgutil.resolve_name(f"casework.{module}:{constant}")
    for part in inside.split(".")[1:]:
        value = value[part] if isinstance(value, dict) else getattr(value, part)
    return value


_LARGER_UNITS = {
    "bytes": {"MB": 2**20, "KB": 2**10},
    "seconds": {"days": 86400, "hours": 3600, "minutes": 60},
}


def _amount(value: float, unit: str) -> str:
    for larger, size in _LARGER_UNITS.get(unit, {}).items():
        if value % size == 0:
            return _amount(value // size, larger)
    number = f"{value:,}".removesuffix(".0")
    return f"{number} {unit.removesuffix('s') if value == 1 else unit}"


def python() -> Iterator[str]:
    yield "# Reference: Python"
    yield f"{MADE} These are the public names. Everything else in the package may change."
    for module in casework, casework.testing:
        for name in module.__all__:
            if inspect.isclass(thing := getattr(module, name)) or inspect.isfunction(thing):
                yield f"## `{module.__name__}.{name}{_signature(thing)}`"
                yield from _members(thing)


def _signature(thing: Any) -> str:
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return ""
    given = [each for each in parameters_of(thing) if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in given])).replace("<factory>", "…")


def _members(thing: Any) -> Iterator[str]:
    about = inspect.getdoc(thing) or ""
    yield "" if re.match(r"\w+\(", about) else about.partition("\n\n")[0]  # a dataclass's own is its signature
    if not inspect.isclass(thing):
        return
    words, rows = json_schemas.field_words(thing), []
    for field in dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ():
        rows.append((f"`{field.name}`", words.get(field.name, "")))
    for name, member in vars(thing).items():
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
            rows.append((f"`{name}{_signature(member) if callable(member) else ''}`", inspect.getdoc(member) or ""))
    if rows:
        yield table(["Member", "Meaning"], rows)


def pages() -> dict[Path, str]:
    writers = files, commands, routes, settings, limits, python
    made = {Path(__file__).with_name(f"{page.__name__}.md"): page() for page in writers}
    return {path: "\n\n".join(filter(None, parts)) + "\n" for path, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
