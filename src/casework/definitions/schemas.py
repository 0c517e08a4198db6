"""JSON Schema, for tool arguments and typed output."""

import json
from functools import lru_cache
from itertools import islice

import jsonschema_rs

from casework.values import Json, JsonObject, canonical


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(json.loads(schema), offline=True)


def check_schema(schema: JsonObject) -> JsonObject:
    try:
        _validator(canonical(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"this is not a valid JSON Schema: {str(error).splitlines()[0]}") from None
    return schema


def faults(schema: JsonObject, value: Json) -> str | None:
    """What is wrong with a value, in words that a model or a person can act on."""
    errors = islice(_validator(canonical(schema)).iter_errors(value), 5)
    found = [f"{'.'.join(map(str, e.instance_path))}: {e.message[:300]}".removeprefix(": ") for e in errors]
    return "; ".join(found) or None
