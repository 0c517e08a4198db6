"""A function's `**keywords: Unpack[SomeTypedDict]` as parameters, of which routes and commands are made."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, Unpack, get_args, get_origin, get_type_hints


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """In order. Unpacked keywords come before the other keywords, and default to their type's empty value."""
    own = list(signature(function).parameters.values())
    if not own or get_origin(own[-1].annotation) is not Unpack:
        return own
    kinds = get_type_hints(get_args(own.pop().annotation)[0])
    unpacked = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=kind(), annotation=kind) for name, kind in kinds.items()
    ]
    return sorted([*unpacked, *own], key=lambda parameter: parameter.kind)
