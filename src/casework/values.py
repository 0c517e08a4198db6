"""Plain JSON values, the form that everything stored or evaluated takes."""

import hashlib
import json
from typing import Any, TypeAlias

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]


def dumps(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def canonical(value: Json) -> bytes:
    """The same bytes for equal values, whatever the order of their keys."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
