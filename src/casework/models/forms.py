"""Structured output: a tool's arguments, asked for as the whole reply and read back as a call of that tool.

The provider is given the shape alone, in the part of JSON Schema that all of them enforce. The model is shown the
whole schema, and its reply is checked against the whole schema like any other call.

It is used for a card with `output` and no tools, after a reply of text that names no tool, and in a rewrite that needs
`output` or sources. If an endpoint refuses it, the same attempt goes on with the tool. If that works, the process keeps
to the tool for that schema.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from casework.definitions.schemas import faults
from casework.models.messages import AssistantMessage, Message, ToolCall, ToolResult, ToolSpec, UserMessage
from casework.values import Json, JsonObject, dumps, json_reply, too_deep

MAX_NODES = 5000
MAX_DEPTH = 10
"""OpenAI's limits. A schema that refers to itself passes the second."""

_NULL = {"type": "null"}
_BOUNDS = ("maxLength", "maxItems")
_FORMATS = {
    "date": "Write a date as YYYY-MM-DD, with the year first, however its source has it.",
    "time": "Write a time as HH:MM:SS, with its offset or Z.",
    "date-time": "Write a date-time as YYYY-MM-DDTHH:MM:SS, with the year first, and its offset or Z.",
}
"""A server holds a reply to these. A model that is not told starts to copy 07/30/2017, and is forced to 0707-01-17."""
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_NO_SHAPE = {"allOf", "if", "patternProperties", "prefixItems", "dependentSchemas", "dependencies", "$dynamicRef"}
"""These can permit or require what `properties` and `items` do not show."""


class _Inexpressible(Exception):
    pass


@dataclass(frozen=True)
class Shape:
    """What a provider holds a reply to."""

    schema: JsonObject
    """Every object is closed, and only `anyOf` gives a choice."""
    strict: bool
    """For OpenAI's strict mode, which has no optional field: one that is left out is written as null."""

    @classmethod
    def of(cls, form: ToolSpec, *, strict: bool, bounds: bool = False) -> "Shape | None":
        """None if the schema has no such shape, as with a mapping of any keys, or a value of any type.

        With `bounds`, the fields that the form names keep their `maxLength` and `maxItems`.
        """
        try:
            schema = _Shaper(form.schema).shape(form.schema, 0)
            for name in form.bounded if bounds else ():
                schema["properties"][name] = _Shaper(form.schema, _BOUNDS).shape(form.schema["properties"][name], 1)
        except _Inexpressible:
            return None
        return cls(schema, strict)

    @property
    def sent(self) -> JsonObject:
        return _all_required(self.schema) if self.strict else self.schema

    def as_call(self, form: ToolSpec, reply: AssistantMessage) -> AssistantMessage:
        """A reply that is not one JSON object stays as it is."""
        args = json_reply(reply.text)
        if reply.calls or not isinstance(args, dict) or too_deep(args):
            return reply
        if self.strict:
            args = _without_fillers(args, self.schema)
        return AssistantMessage("", (ToolCall(form.name, args),))


def asking_for(form: ToolSpec) -> str:
    """Most servers only constrain the reply, and never show the model the schema."""
    schema = dumps(form.schema)
    spellings = [rule for name, rule in _FORMATS.items() if dumps({"format": name})[1:-1] in schema]
    return "\n".join([f"Reply with only a JSON object, to this schema: {schema}", *spellings, form.description]).strip()


def without_calls(messages: Sequence[Message], form: ToolSpec) -> list[Message]:
    """The history as plain text, since providers refuse calls and results in a request that has no tools."""
    plain: list[Message] = []
    for message in messages:
        match message:
            case AssistantMessage(text, calls):
                written = [dumps(c.args) if c.name == form.name else f"{c.name} {dumps(c.args)}" for c in calls]
                plain.append(AssistantMessage("\n".join([text, *written]).strip()))
            case ToolResult(_, name, text):
                # A turn's results are one message, since some chat templates insist that the roles alternate.
                before = [plain.pop().text] if isinstance(plain[-1], UserMessage) else []
                plain.append(UserMessage("\n".join([*before, f"Result of {name}: {text}"])))
            case UserMessage():
                plain.append(message)
    return plain


class _Shaper:
    def __init__(self, root: JsonObject, kept: tuple[str, ...] = ()) -> None:
        self._kept = kept
        self._named = {
            f"#/{key}/{name}": node for key in ("$defs", "definitions") for name, node in root.get(key, {}).items()
        }
        self._nodes = 0

    def shape(self, node: Json, depth: int) -> JsonObject:
        options = self._options(node, depth)
        if not options:
            raise _Inexpressible
        return options[0] if len(options) == 1 else {"anyOf": options}

    def _options(self, node: Json, depth: int, hops: int = 0) -> list[JsonObject]:
        self._nodes += 1
        if not isinstance(node, dict) or node.keys() & _NO_SHAPE:
            raise _Inexpressible
        if max(depth, hops) > MAX_DEPTH or self._nodes > MAX_NODES:
            raise _Inexpressible
        if pointers := node.keys() & {"$ref", "anyOf", "oneOf"}:
            if len(pointers) > 1 or node.keys() & {"type", "properties", "required", "items", "enum"}:
                raise _Inexpressible
            choices = [self._named.get(node["$ref"])] if "$ref" in node else node[pointers.pop()]
            return [option for choice in choices for option in self._options(choice, depth, hops + 1)]
        if "const" in node or "enum" in node:
            return _literals([node["const"]] if "const" in node else node["enum"])
        kinds = node.get("type", [])
        if not kinds:
            raise _Inexpressible
        bounds = {key: node[key] for key in self._kept if key in node}
        return [self._typed(node, kind, depth) | bounds for kind in ([kinds] if isinstance(kinds, str) else kinds)]

    def _typed(self, node: JsonObject, kind: str, depth: int) -> JsonObject:
        if kind == "object":
            properties, required = node.get("properties", {}), node.get("required", [])
            is_open = node.get("additionalProperties", False) is not False
            if not properties or is_open or not properties.keys() >= set(required):
                raise _Inexpressible
            shapes = {name: self.shape(child, depth + 1) for name, child in properties.items()}
            return {"type": kind, "properties": shapes, "required": list(required), "additionalProperties": False}
        if kind == "array":
            at_least_one = {"minItems": 1} if node.get("minItems") else {}  # Anthropic takes no higher bound
            return {"type": kind, "items": self.shape(node.get("items"), depth + 1), **at_least_one}
        if kind == "string" and node.get("format") in _FORMATS:
            return {"type": kind, "format": node["format"]}
        return {"type": kind}


def _literals(values: list[Json]) -> list[JsonObject]:
    """One option for each type. Gemini has no `const`, and lists only strings and numbers."""
    by_type: dict[str, list[Json]] = {}
    for value in values:
        if type(value) not in _TYPES:
            raise _Inexpressible
        by_type.setdefault(_TYPES[type(value)], []).append(value)
    return [{"type": kind} if kind in ("null", "boolean") else {"type": kind, "enum": v} for kind, v in by_type.items()]


def _choices(shape: JsonObject) -> list[JsonObject]:
    choices: list[JsonObject] = shape.get("anyOf", [shape])
    return choices


def _all_required(shape: JsonObject) -> JsonObject:
    if "anyOf" in shape:
        return {"anyOf": [_all_required(option) for option in shape["anyOf"]]}
    if "items" in shape:
        return shape | {"items": _all_required(shape["items"])}
    if "properties" not in shape:
        return shape
    properties = {}
    for name, child in shape["properties"].items():
        properties[name] = _all_required(child)
        if _takes_filler(shape, name):
            properties[name] = {"anyOf": [*_choices(properties[name]), _NULL]}
    return shape | {"properties": properties, "required": list(properties)}


def _takes_filler(shape: JsonObject, name: str) -> bool:
    """Whether a null in this field can only mean that it was left out."""
    return name not in shape["required"] and _NULL not in _choices(shape["properties"][name])


def _without_fillers(value: Json, shape: JsonObject) -> Json:
    if "anyOf" in shape and isinstance(value, dict | list):
        fitting = (option for option in shape["anyOf"] if not faults(_all_required(option), value))
        shape = next(fitting, {})
    if isinstance(value, list) and "items" in shape:
        return [_without_fillers(item, shape["items"]) for item in value]
    if isinstance(value, dict) and (properties := shape.get("properties")):
        return {
            name: _without_fillers(item, properties.get(name, {}))
            for name, item in value.items()
            if not (item is None and name in properties and _takes_filler(shape, name))
        }
    return value
