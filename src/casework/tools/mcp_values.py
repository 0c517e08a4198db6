"""An MCP server's tool descriptions and results, from their wire form into Casework's."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import from_json

from casework.definitions.schemas import check_schema
from casework.tools.attempts import CallFailed
from casework.tools.base import Tool
from casework.values import Json, JsonObject


@dataclass
class Catalogue:
    tools: dict[str, Tool] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    wrapped: set[str] = field(default_factory=set)
    """Tools that put their value in `{"result": …}`, as SDKs do with whatever is not an object."""
    count: int = 0

    def add(self, entry: Json) -> Tool | None:
        self.count += 1
        name = entry.get("name") if isinstance(entry, dict) else None
        if not name or not isinstance(name, str):
            self.problems[f"#{self.count}"] = "the server gives this tool no name."
            return None
        try:
            tool = _tool(name, entry)
            if name in self.problems or self.tools.get(name, tool) != tool:
                raise ValueError("the server lists two different tools under this name.")
        except ValueError as error:
            self.reject(name, str(error))
            return None
        self.tools[name] = tool
        match entry:
            case {"outputSchema": {"properties": {"result": _, **others}}} if not others:
                self.wrapped.add(name)
        return tool

    def reject(self, name: str, cause: str) -> None:
        self.tools.pop(name, None)
        self.problems[name] = cause

    def value(self, tool: str, result: JsonObject) -> Json:
        blocks = result.get("content", [])
        structured = result.get("structuredContent")
        if result.get("isError"):
            text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
            raise CallFailed(text or (str(structured) if structured else "the tool failed, and did not say why."))
        if tool in self.wrapped and isinstance(structured, dict) and structured.keys() == {"result"}:
            return structured["result"]
        if structured is not None:
            return structured
        values = [_block(block) for block in blocks]
        return values[0] if len(values) == 1 else values or None


def _tool(name: str, entry: JsonObject) -> Tool:
    schema = entry.get("inputSchema")
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise ValueError("its `inputSchema` is not a schema of type `object`.")
    hint: str | None
    match entry.get("annotations"):
        case {"readOnlyHint": True}:
            hint = "read"
        case {"idempotentHint": True}:
            hint = "idempotent"
        case {"readOnlyHint": False}:
            hint = "write"
        case _:
            hint = None
    description = str(entry.get("description") or entry.get("title") or "")
    return Tool(name, description, check_schema({**schema, "type": "object"}), hint)


def _block(block: JsonObject) -> Json:
    if block["type"] != "text":
        return block
    # Many servers send JSON as text. Only records and "no records" are read so: "123" may well be an id.
    with suppress(ValueError):
        value = from_json(block["text"], allow_inf_nan=False)
        if value is None or isinstance(value, dict | list):
            return value
    return block["text"]
