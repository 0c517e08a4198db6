"""The schemas and references of an OpenAPI document, as self-contained JSON Schema for requests."""

import re
from urllib.parse import unquote

from casework.values import Json, JsonObject

MAX_DEFINITIONS = 1000

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAP = {"properties", "patternProperties", "dependentSchemas"}
_DROPPED = {"nullable", "discriminator", "xml", "externalDocs", "example", "readOnly", "writeOnly"}
_DROPPED |= {"$id", "$schema", "$anchor", "$defs", "definitions"}
_NOT_FLAT = {"oneOf", "anyOf", "not", "if", "patternProperties", "dependentSchemas", "enum", "const"}


class Unusable(Exception):
    """Why one operation cannot be a tool."""


class Schemas:
    def __init__(self, document: JsonObject) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._converted: dict[str, tuple[Json, list[str]]] = {}

    def follow(self, node: Json) -> Json:
        """What a node stands for, after any number of `$ref`s. Keys beside a `$ref` win over its target's."""
        seen = set()
        while isinstance(node, dict) and "$ref" in node:
            if (ref := node["$ref"]) in seen:
                raise Unusable(f"the reference '{ref}' leads only to itself.")
            seen.add(ref)
            target, beside = self._target(ref), {key: value for key, value in node.items() if key != "$ref"}
            node = {**target, **beside} if isinstance(target, dict) else target
        return node

    def fields(self, schema: Json) -> JsonObject | None:
        """An object's `properties`, `required` and `additionalProperties`, through `allOf`. None for anything else."""
        properties: dict[str, list[Json]] = {}
        required: list[str] = []
        others: Json = False
        for part in self._parts(schema):
            kinds = part.get("type", "object")
            if _NOT_FLAT & part.keys() or "object" not in (kinds if isinstance(kinds, list) else [kinds]):
                return None
            for name, field in part.get("properties", {}).items():
                properties.setdefault(name, []).append(field)
            required += part["required"] if isinstance(part.get("required"), list) else []
            others = part.get("additionalProperties", others)
        if not properties:
            return None
        properties |= {name: [{}] for name in required if name not in properties}
        merged = {name: found[0] if len(found) == 1 else {"allOf": found} for name, found in properties.items()}
        writable = {name: field for name, field in merged.items() if not self._read_only(field)}
        return {"properties": writable, "required": required, "additionalProperties": others}

    def standalone(self, schema: JsonObject) -> JsonObject:
        """The schema with all that it refers to under `$defs`, each once, so a cycle stays a cycle."""
        pending: list[str] = []
        result: JsonObject = self._convert(schema, pending)
        definitions: JsonObject = {}
        while pending:
            if (name := self._name(ref := pending.pop())) in definitions:
                continue
            if len(definitions) == MAX_DEFINITIONS:
                raise Unusable(f"its arguments refer to more than {MAX_DEFINITIONS:,} schemas.")
            if ref not in self._converted:
                self.follow({"$ref": ref})
                refs: list[str] = []
                self._converted[ref] = self._convert(self._target(ref), refs), refs
            definitions[name], refs = self._converted[ref]
            pending += refs
        return {**result, "$defs": definitions} if definitions else result

    def _target(self, ref: Json) -> Json:
        if not isinstance(ref, str) or not ref.startswith("#/"):
            raise Unusable("it has a `$ref` to something outside this file. Bundle the description into one file.")
        node: Json = self._document
        try:
            for part in unquote(ref[2:]).split("/"):
                node = node[int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise Unusable(f"the reference '{ref}' leads nowhere.") from None
        return node

    def _name(self, ref: str) -> str:
        """A name that depends on the reference alone, so that an edit elsewhere changes no tool's schema."""
        if ref not in self._names:
            self._target(ref)
            path = unquote(ref).removeprefix("#/components/schemas/")
            self._names[ref] = re.sub(r"[^A-Za-z0-9_.]", lambda match: f"-{ord(match[0]):x}-", path)
        return self._names[ref]

    def _parts(self, schema: Json) -> list[JsonObject]:
        """A schema and all that it includes by `$ref` or `allOf`."""
        parts, pending, seen = [], [schema], set()
        while pending:
            if isinstance(part := pending.pop(), dict) and id(part) not in seen:
                seen.add(id(part))
                parts.append(part)
                pending += reversed(part.get("allOf", []))
                pending += [self._target(part["$ref"])] if "$ref" in part else []
        return parts

    def _read_only(self, schema: Json) -> bool:
        return any(part.get("readOnly") is True for part in self._parts(schema))

    def _convert(self, schema: Json, refs: list[str]) -> Json:
        if not isinstance(schema, dict):
            return schema
        # What only the server may set is no argument, even where it is `required`.
        parts = self._parts(schema) if "properties" in schema or "required" in schema else []
        unsent = {
            name for part in parts for name, field in part.get("properties", {}).items() if self._read_only(field)
        }
        result: JsonObject = {}
        for key, value in schema.items():
            if key == "$ref":
                result[key] = f"#/$defs/{self._name(value)}"
                refs.append(value)
            elif key in _ONE:
                result[key] = self._convert(value, refs)
            elif key in _LIST:
                result[key] = [self._convert(item, refs) for item in value]
            elif key in _MAP:
                result[key] = {name: self._convert(item, refs) for name, item in value.items() if name not in unsent}
            elif key == "required":
                if isinstance(value, list):
                    result[key] = [name for name in dict.fromkeys(value) if name not in unsent]
            elif key not in _DROPPED and not key.startswith("x-"):
                result[key] = value
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(result.get(exclusive), bool) and result.pop(exclusive) and bound in result:
                result[exclusive] = result.pop(bound)
        return _nullable(result) if schema.get("nullable") is True else result


def _nullable(schema: JsonObject) -> JsonObject:
    if isinstance(schema.get("type"), str) and not schema.keys() & {"$ref", "enum", "const", "not", *_LIST}:
        return {**schema, "type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}
