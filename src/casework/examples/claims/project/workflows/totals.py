"""The batch in numbers, so that the summary has nothing to count."""

from typing import Any

LISTED = 100


def run(args: dict[str, Any]) -> dict[str, Any]:
    counts: dict[str, int] = {}
    exceptions = []
    for packet in args["packets"]:
        outcome = packet["outcome"] or packet["status"]
        counts[outcome] = counts.get(outcome, 0) + 1
        if outcome != "complete":
            notes = [packet["steps"][step]["summary"] for step in ("assess", "request") if step in packet["steps"]]
            exceptions.append({"packet": packet["id"], "outcome": outcome, "notes": " ".join(notes).strip()})
    return {
        "packets": len(args["packets"]),
        "counts": counts,
        "exceptions": exceptions[:LISTED],
        "exceptions_not_listed": max(0, len(exceptions) - LISTED),
    }
