"""`code` toolsets: the `@tool` functions of a project's Python file. They run with the process's own rights."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from casework.errors import DefinitionError, ToolError, misfits
from casework.threads import call_user_function
from casework.tools.base import Listing, Tool, ToolContext
from casework.values import Json, JsonObject


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        self.context = next((p for p in parameters if hints.get(p) is ToolContext or p == "ctx"), None)
        fields: dict[str, Any] = {}
        for index, parameter in enumerate(parameters.values()):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"'{parameter}' cannot be passed by name")
            if parameter.name != self.context:
                default = ... if parameter.default is parameter.empty else parameter.default
                # By alias, so that an argument can have any name, `schema` and `json` included.
                fields[f"field{index}"] = (
                    Annotated[hints.get(parameter.name, Any), Field(alias=parameter.name)],
                    default,
                )
        self.arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        self.parameters = {name: str(field.alias) for name, field in self.arguments.model_fields.items()}
        schema = self.arguments.model_json_schema(schema_generator=_Untitled)
        schema.pop("title", None)
        self.tool = Tool(name, inspect.getdoc(function) or "", schema)


class FunctionToolset:
    """Functions as tools. The built-ins are made this way too."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._functions = functions
        self._listing = Listing({name: self._described(name).tool for name in functions})

    def _described(self, name: str) -> _Function:
        function = self._functions[name]
        shared = getattr(function, "__func__", function)  # a built-in's method is bound anew for every step
        described: dict[str, _Function] = vars(shared).setdefault("_casework_described", {})
        if name not in described:
            described[name] = _Function(name, function)
        return described[name]

    async def listing(self) -> Listing:
        return self._listing

    async def call(self, tool: str, args: JsonObject, context: ToolContext) -> Json:
        described = self._described(tool)
        try:
            parsed = described.arguments.model_validate(args)
        except ValidationError as error:
            raise ToolError(" ".join(misfits(error.errors(), "The arguments"))) from None
        values = {parameter: getattr(parsed, name) for name, parameter in described.parameters.items()}
        if described.context:
            values[described.context] = context
        return await call_user_function(self._functions[tool], **values)

    async def close(self) -> None:
        pass


def code_toolset(path: str, members: Mapping[str, Any]) -> FunctionToolset:
    functions = {name: f for name, f in members.items() if getattr(f, "is_casework_tool", None) is True}
    if not functions:
        raise DefinitionError(f"{path}:1: it has no tools. Put @casework.tool above each function to offer.")
    for name, function in functions.items():
        try:
            FunctionToolset({name: function})
        except Exception as error:
            line, cause = inspect.unwrap(function).__code__.co_firstlineno, str(error).splitlines()[0]
            raise DefinitionError(f"{path}:{line}: the arguments of '{name}' have no JSON Schema: {cause}") from None
    return FunctionToolset(functions)
