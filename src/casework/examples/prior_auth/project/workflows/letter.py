"""The decision letter. No model writes it, and only a nurse's review can make it a denial."""

from typing import Any

VERDICTS = {True: "Met", False: "Not met", None: "Not shown by the record"}


def run(args: dict[str, Any]) -> dict[str, Any]:
    steps = args["steps"]
    request, review = steps["intake"]["output"], steps["nurse"]["output"]
    # The review is skipped only where every criterion is met, with evidence.
    outcome = "denied" if review.get("decision") == "deny" else "approved"
    reasons = reasons_of(steps, outcome) if review else ["It meets every criterion of the coverage policy."]
    if outcome == "denied" and not reasons:
        raise ValueError("A denial needs a reason. Add a file to the case, and a nurse is asked again.")

    drug, member = request["drug"] or "treatment", request["member_name"] or "your patient"
    if request["member_id"]:
        member += f" (member {request['member_id']})"
    lines = [f"Dear {request['prescriber'] or 'prescriber'},", "", f"The request for {drug} for {member} is {outcome}."]
    lines += ["", *[f"- {reason}" for reason in reasons], ""]
    if outcome == "denied":
        lines += [f"It was decided by {review['by']}, from {steps['gaps']['output']['size']}."]
        lines += ["To appeal, reply with any further records.", ""]
    # Words from a document must not make lines of their own.
    body = "\n".join(" ".join(line.split()) for line in [*lines, "Example Health Plan"])
    return {"outcome": outcome, "subject": outcome.capitalize(), "body": body}


def reasons_of(steps: dict[str, Any], outcome: str) -> list[str]:
    """The findings that bear the decision out, as the nurse left them, and the nurse's note."""
    findings = [finding for name, finding in steps["criteria"]["output"].items() if name != "concern"]
    grounds = [finding for finding in findings if (finding["met"] is True) == (outcome == "approved")]
    reasons = sorted(f"{VERDICTS[finding['met']]}: {finding['rule']}" for finding in grounds)
    notes = [steps[review]["output"].get("note", "").strip() for review in ("nurse", "reason")]
    return reasons + [f"The nurse's note: {note}" for note in notes if note]
