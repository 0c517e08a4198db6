"""What a stream has come to, as people and programs may see it. It is kept, sealed, beside the stream's row."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import NotRequired

import sqlalchemy as sa
from typing_extensions import TypedDict

from casework.errors import Tampered
from casework.store import filings, outputs, suspension, visibility
from casework.store.entries import CallAnswered, Ended, Handoff
from casework.store.keys import OrganizationKeys
from casework.store.state import State, StepState, within
from casework.store.store import Row, Store, Stream
from casework.store.streams import ENDED
from casework.store.tables import streams
from casework.values import Json, JsonObject, dumps, without
from casework.views.status import Status, public_status
from casework.views.unreadable import UnreadablePages, unreadable_of

ANSWER = "answer"
"""The one step of a run that asks an agent."""
UNREVIEWED = "The output is withheld, because it needs its review first."


def summarize(state: State, ended: Ended | None = None, detail: str | None = None) -> JsonObject:
    """Summarize a stream from what it released. A `for_each` is given as its fan-out, and is never copied."""
    summary: JsonObject = {"steps": steps_of(state.steps), "revision": state.revision}
    if ended := ended or state.ended:
        summary |= {"outcome": ended.outcome, "error": ended.error}
    if detail:
        summary["detail"] = detail
    if unreadable := unreadable_of(state):
        summary["unreadable"] = unreadable
    if state.opened.options.dry_run:
        unsent = [call.result for call in state.current_calls() if isinstance(call.result, CallAnswered)]
        summary["not_sent"] = [{"tool": call.tool, "args": call.args} for call in unsent if call.outcome == "not_sent"]
        summary["unapproved"] = [{"tool": call.tool, "groups": list(call.unasked)} for call in unsent if call.unasked]
        summary["not_asked"] = [
            {"step": path, "group": step.started.name, "why": step.started.configuration["why"]}
            for path, step in state.steps.items()
            if step.started.type == "review"
        ]
        summary["not_waited"] = [
            {"step": path, "wait": timer.wait} for path, timer in state.timers.items() if path in state.steps
        ]
    if state.opened.agent:
        step = state.steps.get(ANSWER)
        summary["task"] = state.opened.task
        summary["refused"] = bool(step and any(v.place == "request" and not v.passed for v in step.verdicts))
        summary["reported"] = {
            call.child.run: call.receipt.data.get("status")
            for call in state.calls.values()
            if call.child and call.receipt and isinstance(call.receipt.data, dict)
        }
    return summary


def steps_of(steps: dict[str, StepState], prefix: str = "") -> dict[str, JsonObject]:
    """The steps directly under a prefix, by id."""
    own = {path: step for path, step in steps.items() if path.startswith(prefix) and "/" not in path[len(prefix) :]}
    waiting = outputs.awaiting_review(steps)
    return {
        path[len(prefix) :]: _step(steps, path) | ({"awaits_review": True} if path in waiting else {}) for path in own
    }


def without_unreviewed(steps: dict[str, JsonObject], status: str) -> dict[str, JsonObject]:
    """Withhold an output that awaits its review, and those after it, which may repeat it. Its step takes `status`."""
    shown, withholding = {}, False
    for name, step in steps.items():
        shown[name] = step
        withholding = withholding or "awaits_review" in step
        if withholding:
            shown[name] = without(step, ("sources", "unresolved", "fanout", "proposed")) | {"output": {}, "summary": ""}
        if "awaits_review" in step:
            shown[name] = without(shown[name], ["awaits_review"]) | {"status": status, "summary": UNREVIEWED}
    return shown


def _step(steps: dict[str, StepState], path: str) -> JsonObject:
    step, parts = steps[path], [part for inner, part in steps.items() if within(inner, path)]
    ended = step.ended
    output = outputs.output_of(step)
    handoff = output.handoff if output else Handoff()
    shown: JsonObject = {
        "status": ended.status if ended else "running",
        "output": handoff.output,
        "summary": handoff.summary,
    }
    evidence = outputs.evidence_of(handoff)
    if handoff.cites or handoff.cited:
        shown |= evidence
    extras: JsonObject = {
        "error": ended and ended.error,
        "unresolved": list(handoff.unresolved),
        "sources": evidence["sources"],
        "out_of_date": step.out_of_date,
        "usd": sum(part.micro_usd for part in parts) / 1e6,
        "tokens": sum(part.tokens for part in parts),
        "fanout": step.fanout,
        "plan": _plan(step, [part for part in parts[1:] if _is_section_of(part, path)]),
    }
    if output and output.corrections:
        shown["proposed"] = output.proposed
    if step.started.type == "workflow" and step.completed:
        last = [inner for inner in steps_of(steps, path + "/").values() if inner["status"] != "skipped"][-1:]
        shown |= {key: last[0][key] for key in ("output", "summary", "fanout", "proposed") if last and key in last[0]}
        shown |= {key: last[0][key] for key in evidence if last and "support" in last[0] and key in last[0]}
    return shown | {key: value for key, value in extras.items() if value}


def _is_section_of(part: StepState, path: str) -> bool:
    return part.started.type == "section" and part.started.step.rpartition("/")[0] == path


def _plan(step: StepState, sections: list[StepState]) -> JsonObject | None:
    if "plan" not in step.started.configuration:
        return None
    done = [section for section in sections if section.completed or step.completed]
    names = [section.started.step.rpartition("/")[2] for section in sections]
    pending = done[-1].ended if done and not step.completed and visibility.shows_sections(step) else None
    return {
        "hash": step.started.configuration["plan"],
        "current": names[len(done)] if len(done) < len(names) else None,
        "last_completed": names[len(done) - 1] if done else None,
        "pending_handoff": pending.handoff.model_dump(mode="json", exclude_none=True) if pending else None,
    }


def text_of(keys: OrganizationKeys, sealed: bytes | None) -> str | None:
    """Open a searchable value, such as a case's id. An altered one reads as none, so that it hides nothing else."""
    try:
        return keys.open_searchable(sealed)
    except Tampered:
        return None


def seal(stream: Stream, summary: JsonObject) -> bytes:
    return stream.cipher.seal(dumps(summary).encode(), f"summary of {stream.id}")


def unseal(connection: sa.Connection, store: Store, row: Row) -> JsonObject:
    if row.key is None:
        return {"steps": {}, "error": "purged", "purged": True}
    if row.summary is None:
        return {"steps": {}}
    try:
        found: JsonObject = json.loads(store.stream(connection, row).cipher.open(row.summary, f"summary of {row.id}"))
        return found
    except Tampered as error:  # one damaged case must not hide the rest of its batch
        return {"steps": {}, "error": str(error)}


class CaseRow(TypedDict):
    """What every list shows of a case."""

    id: str
    status: Status
    outcome: str | None
    error: str | None
    waiting: NotRequired[str | None]
    out_of_date: NotRequired[bool]
    unreadable: NotRequired[list[UnreadablePages]]


def case_row(keys: OrganizationKeys, row: Row, summary: JsonObject, halted: str | None) -> CaseRow:
    """A case's row. Its summary is that of its last stop, so an outcome or an error counts only once it has ended."""
    shown = CaseRow(
        id=text_of(keys, row.name) or row.id, status=public_status(row.status, halted), outcome=None, error=None
    )
    if row.status in ENDED:
        shown["outcome"] = summary.get("outcome")
        shown["error"] = summary.get("error")
    if row.status in ("waiting", "paused"):
        shown["waiting"] = suspension.DETAIL if row.reason == suspension.REASON else summary.get("detail")
    if row.outdated:
        shown["out_of_date"] = True
    if "unreadable" in summary and row.status in (*ENDED, "waiting", "paused"):
        shown["unreadable"] = summary["unreadable"]
    return shown


def case_of(connection: sa.Connection, store: Store, row: Row, halted: str | None = None) -> JsonObject:
    """A case's row with its steps and, if a step has set any, its title, keys and times."""
    summary = unseal(connection, store, row)
    shown = case_row(store.keys(connection, row.organization), row, summary, halted)
    filed = filings.filing_of(connection, store, row).as_json() if row.filing else {}
    return {**shown, **filed, "steps": with_cases(connection, store, summary["steps"], shown["status"])}


def with_cases(
    connection: sa.Connection,
    store: Store,
    steps: dict[str, JsonObject],
    status: str,
    known: Mapping[str, list[JsonObject]] | None = None,
) -> dict[str, JsonObject]:
    """Put each fan-out's cases in place as its output, and give an unfinished step its stream's status.

    `known` has cases that are already read, by fan-out, so that a large batch is not held twice.
    """
    if status in ENDED:
        steps = without_unreviewed(steps, "blocked")
    shown = {}
    for name, step in steps.items():
        shown[name] = {key: value for key, value in step.items() if key != "fanout"}
        if step["status"] == "running":
            shown[name]["status"] = status if status in ("paused", "cancelled", "failed") else "running"
        elif "fanout" in step:
            cases = (known or {}).get(step["fanout"]) or _cases_in(connection, store, step["fanout"])
            shown[name]["output"] = _as_output(cases)
    return shown


def _cases_in(connection: sa.Connection, store: Store, fanout: str) -> Iterator[JsonObject]:
    rows = connection.execute(streams.select().filter_by(fanout=fanout).order_by(streams.c.position)).all()
    return (case_of(connection, store, row) for row in rows)


def in_expressions(step: JsonObject) -> JsonObject:
    """What an expression sees of a step. Every step has the same keys."""
    blank: JsonObject = {"support": {}, "unsupported": [], "sources": step.get("sources", [])}
    return blank | _in_output(step)


def _in_output(step: JsonObject) -> JsonObject:
    """What a `for_each`'s output holds of a case's step."""
    evidence = ("support", "unsupported", "sources") if "support" in step else ()
    return {key: step[key] for key in ("status", "output", "summary", "proposed", *evidence) if key in step}


def _as_output(cases: Iterable[JsonObject]) -> Json:
    return [
        {
            **{key: case[key] for key in ("id", "status", "outcome")},
            "steps": {name: _in_output(step) for name, step in case["steps"].items()},
        }
        for case in cases
        if not case.get("out_of_date")
    ]


def tally(connection: sa.Connection, store: Store, organization: str, which: sa.ColumnElement[bool]) -> dict[str, int]:
    """How many cases have each outcome, or, if they have none, each status."""
    keys, counts = store.keys(connection, organization), dict[str, int]()
    columns = streams.c.status, streams.c.outcome
    for status, outcome, count in connection.execute(
        sa.select(*columns, sa.func.count()).where(which).group_by(*columns)
    ):
        name = (text_of(keys, outcome) if status == "completed" else None) or public_status(status)
        counts[name] = counts.get(name, 0) + count
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
