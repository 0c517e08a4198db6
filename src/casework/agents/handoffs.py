"""The `handoff` tool, by which a model ends its step."""

from casework.agents.configuration import Configuration
from casework.checks import citations
from casework.definitions import expressions
from casework.definitions.schemas import faults
from casework.models.messages import ToolSpec
from casework.store.entries import Handoff, Statement
from casework.store.state import within
from casework.tools.workspace import Workspace
from casework.values import Json, JsonObject

NAME = "handoff"

_TEXT = {"type": "string"}
_SOURCE = {
    "type": "object",
    "description": "Either file, page and quote (the exact words on an input page), or receipt (a tool result's id).",
    "properties": {"file": _TEXT, "page": {"type": "integer"}, "quote": _TEXT, "receipt": _TEXT},
    "additionalProperties": False,
}
_STATEMENT = {
    "type": "object",
    "properties": {"statement": _TEXT, "sources": {"type": "array", "items": _SOURCE, "minItems": 1}},
    "required": ["statement", "sources"],
    "additionalProperties": False,
}
_ENVELOPE: JsonObject = {
    "type": "object",
    "properties": {
        "summary": _TEXT,
        "output": {},
        "established": {"type": "array", "items": _STATEMENT},
        "unresolved": {"type": "array", "items": _TEXT},
    },
    "required": ["summary"],
    "additionalProperties": False,
}


def spec(output: JsonObject | None) -> ToolSpec:
    schema = {**_ENVELOPE, "properties": {k: v for k, v in _ENVELOPE["properties"].items() if k != "output"}}
    if output is not None:
        shared: JsonObject = {
            key: output[key] for key in ("$defs", "definitions") if key in output
        }  # `$ref` looks from the root
        schema["properties"]["output"] = {key: value for key, value in output.items() if key not in shared}
        schema |= {"required": ["summary", "output"], **shared}
    return ToolSpec(NAME, "End your step, and pass on the result. Call it alone, once the work is done.", schema)


async def accept(args: Json, output: JsonObject | None, workspace: Workspace) -> Handoff | str:
    """The handoff, or what the model must repair."""
    args = _without_nulls(args)
    if problem := faults(_ENVELOPE, args):
        return problem
    if output is not None and "output" not in args:
        return "`output` is missing"
    if output is not None and (problem := faults(output, args["output"])):
        return f"`output` is not valid: {problem}"
    sources = [set(source) for statement in args.get("established", ()) for source in statement["sources"]]
    if any(source not in ({"file", "page", "quote"}, {"receipt"}) for source in sources):
        return "a source has either `file`, `page` and `quote`, or `receipt` alone"
    handoff = with_artifacts(Handoff.model_validate(args), workspace)
    problems = await citations.unfound(handoff, workspace)
    return "; ".join(problems[:5]) if problems else handoff


def as_released(configuration: Configuration, handoff: Handoff) -> Handoff:
    """With an `answer` template, the words come from the typed fields, and the model's own are dropped."""
    template = configuration.card.answer
    if template is None:
        return handoff
    answer = expressions.render_text(template, {**configuration.actor.scope, "output": handoff.output}).strip()
    sources = tuple(source for statement in handoff.established for source in statement.sources)
    established = (Statement(statement=answer, sources=sources),) if sources else ()
    return Handoff(summary=answer, output=handoff.output, established=established, artifacts=handoff.artifacts)


def with_artifacts(handoff: Handoff, workspace: Workspace) -> Handoff:
    return handoff.model_copy(update={"artifacts": tuple(p for p in workspace.stored if within(p, workspace.step))})


def _without_nulls(args: Json) -> Json:
    """Models often send null for an optional field. The card's own output is left as it is."""
    if isinstance(args, list):
        return [_without_nulls(item) for item in args]
    if isinstance(args, dict):
        return {k: v if k == "output" else _without_nulls(v) for k, v in args.items() if v is not None}
    return args
