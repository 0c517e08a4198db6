"""The `handoff` tool, by which a model ends its step."""

from collections.abc import Collection, Iterable, Sequence

from casework.agents import field_sources
from casework.agents.configuration import Configuration
from casework.checks import citations, support
from casework.definitions import expressions
from casework.definitions.card import Card
from casework.definitions.schemas import faults
from casework.models.messages import ToolSpec
from casework.store.entries import CallAnswered, Handoff, Statement
from casework.store.state import ModelTurn, within
from casework.tools.names import wire_name
from casework.tools.workspace import Workspace
from casework.values import Json, JsonObject, without

NAME = "handoff"
TRIES_WITH_SOURCES = 2
FIELDS_NAMED = 20
_SOURCES_FAILED = "some sources failed"

_TEXT = {"type": "string"}
_SOURCE = {
    "type": "object",
    "description": "file, page and exact quote; or a result's receipt alone",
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


def _record(**fields: JsonObject) -> JsonObject:
    return {"type": "object", "properties": fields, "required": [*fields]}


_EITHER_SOURCE = {"anyOf": [_record(file=_TEXT, page={"type": "integer"}, quote=_TEXT), _record(receipt=_TEXT)]}
_CITED = {
    "type": "array",
    "items": _record(statement=_TEXT, sources={"type": "array", "items": _EITHER_SOURCE, "minItems": 1}),
}
_SOURCES = {"type": "array", "items": without(_SOURCE, ["additionalProperties"])}
_SHOWN = {
    "summary": _TEXT,
    "established": {"type": "array", "items": _record(statement=_TEXT, sources=_SOURCES)},
    "unresolved": {"type": "array", "items": _TEXT},
}
_DESCRIPTION = "End your step with its result. Call it last, and alone."
_WITHOUT_OUTPUT = ToolSpec(NAME, _DESCRIPTION, {"type": "object", "properties": _SHOWN, "required": ["summary"]})


def spec(card: Card, output: JsonObject | None) -> ToolSpec:
    """The envelope is shown without its bounds, which cost tokens in every request. `accept` holds a call to them."""
    if output is None:
        return _WITHOUT_OUTPUT
    own, shared = _parted(output)
    added = {"output": own}
    if card.cite:
        added["sources"] = field_sources.in_tool(card)
    schema = {"type": "object", "properties": _SHOWN | added, "required": ["summary", *added], **shared}
    return ToolSpec(NAME, _DESCRIPTION, schema)


def form(card: Card, output: JsonObject | None, *, sources: bool = True, note: str = "") -> ToolSpec:
    """The handoff as structured output. The values come first: a small model that quotes first gets them wrong."""
    own, shared = _parted(output or {})
    required = {"summary": _TEXT} if output is None else {"output": own, "summary": _TEXT}
    if output is not None and card.cite:
        by_path, defined = field_sources.in_form(card)
        required = {"output": own, "sources": by_path, "summary": _TEXT}
        shared["$defs"] = shared.get("$defs", {}) | defined
    optional = {"unresolved": {"type": "array", "items": _TEXT}, **({"established": _CITED} if sources else {})}
    schema = {"type": "object", "properties": required | optional, "required": [*required], **shared}
    return ToolSpec(NAME, note, schema, bounded=("sources",) if "sources" in required else ())


def form_due(
    card: Card, output: JsonObject | None, turns: Sequence[ModelTurn], tools: Collection[str], *, checked: bool
) -> ToolSpec | None:
    """The form, if the output is all that the next reply can be: there are no other tools, or it has done with them."""
    if output is None or (tools and not (turns and _has_done(turns[-1], tools))):
        return None
    # A model that cannot copy a quotation would fail the same way until its turns ran out.
    handed_back = sum(call.call.name == NAME for turn in turns for call in turn.calls)
    if handed_back >= TRIES_WITH_SOURCES:
        return form(card, output, sources=False)
    # A small model fills in every field that it is shown, and can go on quoting until its deadline, again and again.
    has_run_on = any(turn.reply.truncated for turn in turns)
    if not checked and (has_run_on or not tools):
        return form(card, output, sources=False)
    return form(card, output, note="" if checked else "Leave out `established` unless you were asked for sources.")


def _has_done(turn: ModelTurn, tools: Iterable[str]) -> bool:
    """One that wrote another call as text has not, and made to answer now it would have to invent the result."""
    text = turn.reply.text
    if turn.calls or not text.strip():
        return False
    if turn.reply.truncated and f'"{NAME}"' not in text:  # only a handoff shows where a cut reply was going
        return False
    return not any(wire_name(tool) in text or tool in text for tool in tools)


def _parted(output: JsonObject) -> tuple[JsonObject, JsonObject]:
    """A schema, and its definitions, which must stand at the root for `$ref` to find them."""
    shared: JsonObject = {key: output[key] for key in ("$defs", "definitions") if key in output}
    return {key: value for key, value in output.items() if key not in shared}, shared


async def accept(
    args: Json, output: JsonObject | None, configuration: Configuration, *, may_mend: bool = False
) -> Handoff | str:
    """The handoff with its fields' support, or what the model must repair.

    With `may_mend`, that includes the sources that support nothing.
    """
    card, given = configuration.card, None
    if card.cite and isinstance(args, dict):
        given, args = args.get("sources"), without(args, ["sources"])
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
    handoff = with_artifacts(Handoff.model_validate(args), configuration.workspace)
    handoff = citations.with_full_paths(handoff, configuration.sources)
    if problems := await citations.unfound(handoff, configuration.sources):
        return "; ".join(problems[:5])
    handoff, failed = await citations.without_flawed(handoff, configuration.sources)
    if output is not None and card.cite:
        by_path = field_sources.read(card, given, handoff.output)
        cited = await support.of_fields(output, handoff.output, card.cited, by_path, configuration.sources)
        handoff = handoff.model_copy(update={"cited": cited, "cites": True})
    if paths := [path for path, field in handoff.cited.items() if support.is_repairable(field)]:
        failed.insert(0, reasons(handoff, paths))
    if failed and may_mend:
        return f"{_SOURCES_FAILED}: {'; '.join(failed[:5])}"
    return handoff


def sources_were_handed_back(turns: Sequence[ModelTurn]) -> bool:
    answers = (call.result for turn in turns for call in turn.calls if call.call.name == NAME)
    return any(isinstance(answer, CallAnswered) and _SOURCES_FAILED in answer.message for answer in answers)


def reasons(handoff: Handoff, paths: Sequence[str]) -> str:
    """Some fields, each with why it is unsupported."""
    named = [f"{path} ({handoff.cited[path].reason})" for path in paths[:FIELDS_NAMED]]
    return "; ".join(named) + (f"; and {len(paths) - len(named)} more" if len(paths) > len(named) else "")


def as_released(configuration: Configuration, handoff: Handoff) -> Handoff:
    """With an `answer` template, the words come from the typed fields, and the model's own are dropped."""
    template = configuration.card.answer
    if template is None:
        return handoff
    answer = expressions.render_text(template, {**configuration.actor.scope, "output": handoff.output}).strip()
    sources = tuple(source for statement in handoff.established for source in statement.sources)
    established = (Statement(statement=answer, sources=sources),) if sources else ()
    return handoff.model_copy(update={"summary": answer, "established": established, "unresolved": ()})


def with_artifacts(handoff: Handoff, workspace: Workspace) -> Handoff:
    return handoff.model_copy(update={"artifacts": tuple(p for p in workspace.stored if within(p, workspace.step))})


def _without_nulls(args: Json) -> Json:
    """Models often send null for an optional field. The card's own output is left as it is."""
    if isinstance(args, list):
        return [_without_nulls(item) for item in args]
    if isinstance(args, dict):
        return {k: v if k == "output" else _without_nulls(v) for k, v in args.items() if v is not None}
    return args
