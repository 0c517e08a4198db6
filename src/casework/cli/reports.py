"""How a run, a case, an answer and the inbox look to a person."""

import shlex
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from casework.cli.display import arguments, brief, cost, count, say, table
from casework.values import JsonObject, timestamp

if TYPE_CHECKING:  # a remote command loads no database code
    from casework.service.conversations.turns import Answer
    from casework.views.case import Case
    from casework.views.case_list import FiledCase
    from casework.views.inbox import Approval, Effect
    from casework.views.timeline import Event

LISTED = 20


def status(run: Mapping[str, Any]) -> str:
    """A run's status for a person."""
    return "failed" if run.get("all_failed") else str(run["status"])


def input_of(run: Mapping[str, Any]) -> str:
    """A run's input: its name, and how it begins."""
    if not (given := run.get("input")):
        return ""
    first = ", ".join(brief(each, 32) for each in given["first"]) + (", …" if given["more"] else "")
    return f"{given['name']} ({first})" if given["name"] and first else str(given["name"] or first)


def run(shown: JsonObject, command: str, *, every_case: bool = False) -> None:
    say(
        f"{shown['id']}  {shown.get('workflow') or shown.get('agent')}  {status(shown)}  {cost(shown)}".strip(),
        "bold",
    )
    if given := input_of(shown):
        say(f"Input: {given}", "dim")
    if shown["error"]:
        say(shown["error"], "red")
    if shown.get("all_failed"):
        say("No case came to a result.", "red")
    _unreadable(shown)
    if shown["steps"]:
        say()
        _steps(shown["steps"])
    if shown["cases"]:
        _cases(shown["cases"], every_case)
    if "skipped" in shown:
        say(f"\nLeft out {count(shown['skipped'], 'case')} that had been run before.")
    if "would_send" in shown:
        say(f"\nA dry run: nothing was sent. A real run would send {count(len(shown['would_send']), 'write')}.")
        if shown["would_send"]:
            table(
                ["Case", "Tool", "Arguments"],
                ((c["case"], c["tool"], arguments(c["args"])) for c in shown["would_send"]),
            )
    if reviews := shown.get("would_review"):
        say(f"\nNobody was asked. A real run would ask for {count(len(reviews), 'review')}.")
        table(["Case", "Step", "Group", "Why"], ((r["case"], r["step"], r["group"], r["why"]) for r in reviews))
    if waits := shown.get("would_wait"):
        say(f"\nNo time passed. A real run would pause for {count(len(waits), 'wait')}.")
        table(["Case", "Step", "Wait"], ((w["case"], w["step"], w["wait"]) for w in waits))
    if calls := shown.get("unapproved"):
        say(f"\nRefused {count(len(calls), 'call')} that a real run would ask approval for.", "yellow")
        table(["Case", "Tool", "Approvers"], ((c["case"], c["tool"], " and ".join(c["groups"])) for c in calls))
    if estimate := shown.get("estimate"):
        price = (
            "an unknown amount, as the model has no price"
            if estimate["usd"] is None
            else f"{'at least' if estimate.get('at_least') else 'about'} ${estimate['usd']:,.2f}"
        )
        say(f"\nAt this rate, all {estimate['cases']:,} cases would cost {price}.")
    if advice := _next(shown, command):
        say(f"\n{advice}")


def _steps(steps: dict[str, JsonObject]) -> None:
    rows = (
        (
            name,
            step["status"] + " (out of date)" * step.get("out_of_date", False),
            brief(step.get("error") or step["summary"], 400),
            cost(step),
        )
        for name, step in steps.items()
    )
    table(["Step", "Status", "Summary", "Cost"], rows)


def _cases(cases: list[JsonObject], every_case: bool) -> None:
    """The usual outcome is counted, and the exceptions are listed."""
    tally = Counter(case["outcome"] or case["status"] for case in cases)
    say(f"\n{count(len(cases), 'case')}: {', '.join(f'{n:,} {label}' for label, n in tally.most_common(8))}")
    usual = tally.most_common(1)[0][0]
    listed = cases
    if len(cases) > LISTED and not every_case:
        listed = [case for case in cases if case["status"] != "completed" or (case["outcome"] or "completed") != usual]
    shown = listed if every_case else listed[:LISTED]
    if shown:
        table(
            ["Case", "Status", "Outcome", "Latest", "Cost"],
            ((c["id"], c["status"], c["outcome"], _latest(c), cost(c)) for c in shown),
        )
    if len(shown) < len(cases):
        say(f"{len(cases) - len(shown):,} more are listed with --all.", "dim")
    unread = [case for case in cases if "unreadable" in case]
    for case in unread if every_case else unread[:LISTED]:
        _unreadable(case, f"Case {case['id']}: ")
    if len(unread) > LISTED and not every_case:
        say(f"{len(unread) - LISTED:,} more cases with unreadable pages are listed with --all.", "dim")


def _unreadable(shown: Mapping[str, Any], before: str = "") -> None:
    for each in shown.get("unreadable", ()):
        say(before + each["text"], "yellow")


def _latest(case: JsonObject) -> str:
    if (waiting := case.get("waiting") or "").startswith("waiting until"):
        return waiting
    summaries = [step["summary"] for step in case["steps"].values() if step["summary"]]
    return brief(case["error"] or (summaries[-1] if summaries else case.get("waiting")))


def _next(shown: JsonObject, command: str) -> str | None:
    if shown["status"] in ("partial", "failed"):
        return f"To try the failures again: {command} runs retry {shown['id']}"
    if shown["status"] != "paused":
        return None
    reasons = Counter(case["waiting"] for case in shown["cases"] if case.get("waiting"))
    if shown.get("waiting") not in (None, "waiting for its cases") and shown["waiting"] not in reasons:
        reasons[shown["waiting"]] = 0
    timed = [reasons.pop(why) for why in list(reasons) if why.startswith("waiting until")]
    lines = _waits(shown, sum(timed), command) if shown.get("waits_until") else []
    if timed and not reasons:
        return "\n".join(lines)
    lines += [f"{count(n, 'case')} paused: {why}." if n else f"Paused: {why}." for why, n in reasons.most_common(5)]
    if not all(why.startswith("waiting for") for why in reasons):
        return "\n".join([*lines, f"Then: {command} runs resume {shown['id']}"])
    only_approvals = reasons and all(" to approve " in why for why in reasons)
    return "\n".join([*lines, f"Next: {command} {'approvals' if only_approvals else 'inbox'} list"])


def cases(listed: "list[FiledCase]") -> None:
    """Print the cases of all runs."""

    def row(case: "FiledCase") -> tuple[str | None, ...]:
        about = "\n".join(filter(None, [case["title"], _keys(case["keys"])]))
        due = f"{case['due']}\noverdue" if case["overdue"] else case["due"]
        return case["run"], case["id"], about, case["status"], case["outcome"], due

    if not listed:
        return say("No case was found.")
    return table(["Run", "Case", "Title and keys", "Status", "Outcome", "Due"], map(row, listed))


def _keys(keys: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in keys.items())


def _waits(shown: JsonObject, cases: int, command: str) -> list[str]:
    until = shown["waits_until"]
    what = f"{cases:,} cases wait, the first" if cases > 1 else "1 case waits" if cases else "It waits"
    return [
        f"{what} until {until}.",
        "`casework serve` or `casework worker` carries it on. With neither running, once that time has come:",
        f"  {command} runs resume {shown['id']}",
    ]


def case(shown: "Case") -> None:
    """Print a case with its timeline."""
    revision = f"revision {shown['revision']}" if shown.get("revision", 1) > 1 else ""
    parts = f"Case {shown['id']}", shown["status"], shown["outcome"], revision, cost(shown)
    say("  ".join(filter(None, parts)), "bold")
    if about := "  ".join(filter(None, [shown.get("title"), _keys(shown.get("keys", {}))])):
        say(about)
    due = f", due {shown['due']}" if shown.get("due") else ""
    overdue = shown.get("overdue")
    say(f"Received {shown['received']}{due}{', overdue' if overdue else ''}", "red" if overdue else "dim")
    if note := shown["error"] or shown.get("waiting"):
        say(note)
    _unreadable(shown)
    say()
    timeline(shown.get("timeline", []))
    if aside := shown.get("set_aside"):
        say("\nSet aside", "bold")
        table(["File", "By", "Reason"], ((file["path"], file["by"], file["reason"]) for file in aside))
    if notes := shown.get("notes"):
        say("\nNotes", "bold")
        for each in notes:
            say(f"{each['by']}, {timestamp(each['at'])}", "dim")
            say(each["text"])
    if unsent := [event["detail"] for event in shown.get("timeline", []) if "not_sent" in event["detail"]]:
        say("\nProposed and not sent", "bold")
        table(
            ["Tool", "Not sent", "Sent earlier under the same key"],
            ((each["tool"], arguments(each["not_sent"]), arguments(each["args"])) for each in unsent),
        )
    if writes := shown.get("sent_by_other_work"):
        say("\nSent about this case by other work", "bold")
        table(
            ["Run", "Call", "Outcome"],
            ((w["run"], f"{w['tool']}({arguments(w['args'])})", w["outcome"]) for w in writes),
        )


def timeline(events: "list[Event]") -> None:
    """Print events as a table."""

    def what(event: "Event") -> str:
        detail = event["detail"]
        args = detail.get("not_sent", detail.get("args"))
        extra = f" ({arguments(args)})" if args else ""
        return brief(f"{event['text']}{extra} {detail.get('reason') or ''}", 400)

    table(["Step", "Origin", "What"], ((event["step"], event["origin"], what(event)) for event in events))


def answer(shown: "Answer", command: str) -> None:
    if shown["answer"]:
        say(shown["answer"])
    for source in shown["sources"]:
        place = f"{source['file']}, page {source['page']}" if "file" in source else f"receipt {source['receipt']}"
        quote = f": “{brief(source['quote'], 100)}”" if "quote" in source else ""
        say(f"  {source.get('path', 'source')}: {place}{quote}", "dim")
    if shown["status"] == "blocked" and shown["unsupported"]:
        say("Blocked, because a field is unsupported.", "red")
    elif shown["status"] == "blocked":
        say(f"Blocked by a check. An admin can see why: {command} audit reveal {shown['run']}", "red")
    elif shown["status"] == "failed":
        say(f"Failed: {shown['error']}", "red")
    elif shown["status"] != "answered":
        say(f"{shown['run']} is {shown['status']}: {shown['waiting']}.", "yellow")
    if left := shown.get("not_added"):
        say(f"This message did not add {brief(', '.join(left['files']), 100)} to any case. To do that:", "yellow")
        for case in [shlex.join([case["run"], case["id"]]) for case in left["cases"]] or ["RUN CASE"]:
            say(f"  {command} cases add {case} PATH")


def approvals(pending: list["Approval"]) -> None:
    def action(approval: "Approval") -> str:
        if approval["tool"] is None:
            return str(approval.get("error") or approval["task"])
        note = " [a checked step: arguments withheld]" if "withheld" in approval else ""
        return f"{approval['tool']}({arguments(approval['args'])}){note}"

    def proposed(approval: "Approval") -> str:
        return "\n".join([action(approval), *_background(approval)])

    def who(approval: "Approval") -> str:
        so_far = (
            f" ({len(approval['approved_by'])} of {approval['approvers']})" if approval.get("approvers", 1) > 1 else ""
        )
        return f"{approval['group']}{so_far}"

    if not pending:
        return say("Nothing waits for approval.")
    return table(["Id", "Case", "Proposed", "Decided by"], ((a["id"], a["case"], proposed(a), who(a)) for a in pending))


def _background(approval: "Approval") -> list[str]:
    lines = []
    if doubt := approval.get("doubt"):
        lines.append(doubt)
    if approval.get("edited_by"):
        lines.append(f"Edited by {approval['edited_by']}.")
    if refused := approval.get("refused_edit"):
        lines.append(f"An edit by {refused['by']} was refused: {refused['reason']}")
    for each in approval.get("earlier", ()):
        args = f" ({arguments(each['args'])})" if each["args"] else ""
        if each["outcome"] == "rejected":
            lines.append(f"Rejected earlier by {each['by']}{args}: {each['reason'] or 'no reason was given'}")
        else:
            sent = "Perhaps sent" if each["outcome"] == "unknown" else "Sent"
            lines.append(f"{sent} earlier{' in ' + each['run'] if each['other_case'] else ''}{args}")
    return [" ".join(line.splitlines()) for line in lines]


def effects(unknown: list["Effect"]) -> None:
    if not unknown:
        return say("No effect has an unknown outcome.")
    rows = ((e["id"], e["case"], f"{e['tool']}({arguments(e['args'])})", e["error"]) for e in unknown)
    return table(["Id", "Case", "Call", "Why it is unknown"], rows)
