"""What the demo shows when it ends, in at most 100 columns."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence

from casework.cli import reports
from casework.cli.display import brief, count, say
from casework.cli.invocation import Invocation
from casework.examples.claims.packets import STORY
from casework.values import JsonObject

WIDTH = 100
LISTED = 10


def finding(case: JsonObject) -> str | None:
    """A case that waits for an approval has no outcome yet, but its review has found what it will be."""
    if case["steps"].get("assess", {}).get("status") != "completed":
        return None
    return str(case["outcome"] or case["steps"]["findings"]["output"]["status"])


def next_commands(shown: JsonObject, invocation: Invocation, question: str, late_bill: str) -> list[str]:
    command, run = invocation.command, shown["run"]["id"]
    if "answer" not in shown:
        return [f"{command} runs {'resume' if shown['run']['status'] == 'paused' else 'retry'} {run}"]
    model = "" if shown["model"] == "stand-in" else f" --model {shlex.quote(shown['model'])}"
    approval = next((approval["id"] for approval in shown["approvals"] if approval["case"] == STORY), None)
    bill = os.path.relpath(invocation.folder / late_bill, invocation.started_in)
    return [
        f"{command} approvals approve {approval}" if approval else f"{command} cases show {run} {STORY}",
        f'{command} ask assistant "{question}"{model}',
        f"{command} cases add {run} {STORY} {shlex.quote(bill)}",
    ]


def show(shown: JsonObject) -> None:
    if "answer" not in shown:
        say(f"Packet {STORY} was not reviewed, so the demo stops here.\n", "red")
        return reports.run(shown["run"], shown["next"][0].rpartition(" runs ")[0])
    if shown["model"] == "stand-in":
        say("The model is a stand-in: plain rules, no AI. For a real one, add --model PROVIDER:NAME.\n", "dim")
    _batch(shown["run"]["cases"])
    if approvals := shown["approvals"]:
        say(f"\n{count(len(approvals), 'request')} waiting for approval. Nothing has been sent.", "bold")
        _rows([(a["case"], a["id"], f"ask {a['args']['provider']} for the {a['args']['document']}") for a in approvals])

    answer, careless = shown["answer"], shown["careless"]
    say(f'\n"{answer["question"]}"', "bold")
    _rows([("checked" if answer["status"] == "answered" else answer["status"], answer["answer"] or answer["error"])])
    say("\nThe same question, put to a stand-in that is careless on purpose", "bold")
    _rows([("its draft", careless["revealed_draft"]), (careless["status"], careless["answer"] or careless["error"])])

    say("\nNext: approve the request, ask again, then add the bill when it arrives", "bold")
    for command in shown["next"]:
        say(f"  {command}")
    return None


def _batch(cases: list[JsonObject]) -> None:
    found = {case["id"]: finding(case) or case["status"] for case in cases}
    tally = ", ".join(f"{number:,} {label}" for label, number in Counter(found.values()).most_common())
    say(f"{count(len(cases), 'claim packet')}: {tally}", "bold")
    _rows([(case["id"], found[case["id"]], _why(case)) for case in cases if found[case["id"]] != "complete"])


def _why(case: JsonObject) -> str:
    return str(case["error"] or case["steps"].get("assess", {}).get("summary") or case.get("waiting") or "")


def _rows(rows: Sequence[Sequence[str]]) -> None:
    """Columns in the order of their packets. The story's packet is never among those left out."""
    kept = sorted(rows, key=lambda row: row[0] != STORY)[:LISTED]
    kept.sort(key=lambda row: int(row[0]) if row[0].isdecimal() else 0)
    widths = [max(len(row[column]) for row in kept) for column in range(len(kept[0]) - 1)] if kept else []
    for row in kept:
        start = "  " + "".join(f"{cell:<{width}}  " for cell, width in zip(row, widths, strict=False))
        say(start + brief(row[-1], WIDTH - len(start)))
    if len(rows) > LISTED:
        say(f"  and {len(rows) - LISTED:,} more", "dim")
