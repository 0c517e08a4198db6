"""Whether a request needs a nurse and why, and what to ask the prescriber for if the record lacks something."""

from typing import Any

HOW_TO_ANSWER = "Please reply with it, or fax it with the member's id and date of birth."


def run(args: dict[str, Any]) -> dict[str, Any]:
    steps, earlier = args["steps"], args["keys"].get("decision")
    request = steps["intake"]["output"]
    files = [file for file in steps["files"]["output"] if "page_count" in file]
    findings = {name: finding for name, finding in steps["criteria"]["output"].items() if name != "concern"}
    unmet = sorted(name.replace("_", " ") for name, finding in findings.items() if finding["met"] is not True)
    missing = sorted(one_line(finding["rule"]) for finding in findings.values() if finding["met"] is None)
    size = f"{sum(file['page_count'] for file in files)} page(s) in {len(files)} file(s)"

    warnings = []
    if earlier:
        # A review stands while its task and findings are unchanged, so the task gives the record's size.
        warnings.append(f"The files have changed since the decision to {earlier}, and may hold an appeal: {size}.")
    if steps["criteria"]["status"] == "skipped":
        warnings.append(f"There is no coverage policy for {one_line(request['drug'] or 'an unnamed drug')}.")
    elif not findings:
        warnings.append("The criteria could not be judged.")
    if concern := steps["criteria"]["output"].get("concern"):
        warnings.append(f"The record may hold {concern}.")
    if not (request["member_name"] and request["member_id"]):
        warnings.append("The member's name or id is missing.")
    if any(file.get("unreadable") for file in files):
        warnings.append("A page could not be read.")
    if unmet:
        warnings.append(f"Not shown to be met: {', '.join(unmet)}.")
    if missing:
        warnings.append("What is missing may have come as a new request, so search the cases for this member.")

    duty = "Check each finding, and decide. The letter gives the findings as you leave them, and your note."
    if not findings:
        duty = "Read the record, and decide. The letter gives your note as its reason."
    # The nurse's correction has this step run again, and it is then too late to ask.
    ask = bool(missing) and not earlier and "nurse" not in steps
    return {
        "needs_a_nurse": bool(warnings),
        "task": " ".join([*warnings, duty]),
        "unmet": unmet,
        "size": size,
        "decided_before": bool(earlier),
        "ask": ask,
        **(mails(request["member_name"] or "your patient", missing) if ask else {}),
    }


def mails(member: str, missing: list[str]) -> dict[str, str]:
    """The reminder lists nothing, so that it goes only once, even if a reply brings part of what is missing."""
    start, listed = f"To decide the request for {one_line(member)}, we", "\n".join(f"- {rule}" for rule in missing)
    return {
        "question": f"{start} need a record that shows this:\n\n{listed}\n\n{HOW_TO_ANSWER}",
        "reminder": f"{start} still need the record that we asked for.\n\n{HOW_TO_ANSWER}",
    }


def one_line(text: str) -> str:
    """Words from a document must not make lines of their own in a mail."""
    return " ".join(text.split())
