"""Where each parameter of an operation travels."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from casework.api.keywords import parameters_of
from casework.api.operation import Operation
from casework.api.wire import PAGE
from casework.values import MAX_PAGE

IN_PATH = re.compile(r"{(\w+)(?::\w+)?}")
_LARGEST = 2**31 - 1
_CONFIG = ConfigDict(
    defer_build=True,
    extra="forbid",
    allow_inf_nan=False,
    val_json_bytes="base64",
    ser_json_bytes="base64",
    protected_namespaces=(),
)


@dataclass(frozen=True)
class Upload:
    many: bool
    required: bool


@dataclass(frozen=True)
class Signature:
    parameters: inspect.Signature
    """The use case's, after the deployment and the acting user."""
    in_path: type[BaseModel]
    arguments: type[BaseModel]
    """In the query or the body."""
    in_query: bool
    uploads: dict[str, Upload]
    result: Any

    def takes(self, name: str) -> bool:
        return name in self.parameters.parameters

    @property
    def downloads(self) -> bool:
        return self.takes("to") and self.parameters.parameters["to"].annotation is Path

    @property
    def paged(self) -> bool:
        return self.in_query and get_origin(self.result) is list


@cache
def signature_of(operation: Operation) -> Signature:
    hints = get_type_hints(operation.use_case, include_extras=True)
    own = parameters_of(operation.use_case)[2:]
    own = [parameter.replace(annotation=hints.get(parameter.name, parameter.annotation)) for parameter in own]
    in_query, named = operation.method in ("GET", "DELETE"), IN_PATH.findall(operation.path)
    in_path: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    uploads = {}
    for parameter in own:
        name, kind, required = parameter.name, _bare(parameter.annotation), parameter.default is parameter.empty
        if name in (*operation.hidden, "once"):
            continue
        if name in named:
            in_path[name] = (_bounded(kind), ...)
        elif name == "to" and kind is Path:
            fields[name] = (str, Field(pattern=r"^[^/\\]*[^/\\.]$", max_length=60, description="The file's name."))
        elif kind is Path or (get_origin(kind) in (list, Sequence) and get_args(kind) == (Path,)):
            uploads[name] = Upload(many=kind is not Path, required=required)
        elif NoneType in get_args(parameter.annotation):
            fields[name] = (_bounded(kind) | None, None if required else parameter.default)
        else:
            fields[name] = (_bounded(kind), ... if required else parameter.default)
    if in_query and get_origin(hints["return"]) is list:
        fields |= {"limit": (int, Field(PAGE, ge=1, le=MAX_PAGE)), "offset": (_bounded(int), 0)}
    title = operation.id.title().replace("_", "")
    return Signature(
        inspect.Signature(own),
        create_model(f"{title}Path", __config__=_CONFIG, **in_path),
        create_model(f"{title}Arguments", __config__=_CONFIG, **fields),
        in_query,
        uploads,
        hints["return"],
    )


def _bare(annotation: Any) -> Any:
    """X, of `X | None`."""
    others = [each for each in get_args(annotation) if each is not NoneType]
    return others[0] if get_origin(annotation) in (Union, UnionType) and len(others) == 1 else annotation


def _bounded(kind: Any) -> Any:
    """A number that either database can take."""
    return Annotated[kind, Field(ge=0, le=_LARGEST)] if kind in (int, float) else kind


def is_list(annotation: Any) -> bool:
    return get_origin(_bare(annotation)) in (list, tuple, set, frozenset, Sequence)
