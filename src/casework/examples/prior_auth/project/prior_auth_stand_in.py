"""A stand-in for a model: plain rules and no AI. It reads the pages that it is given, in this example's wording only.

It judges earlier treatment by the first number of weeks that it finds. So it misses the policy's exception for a side
effect, and takes weeks that were prescribed for weeks that were taken. The review and the evaluation show both.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from casework import ModelError, ModelRequest, ToolCall

HEADING = re.compile(r"^@\w+ (input/.+), page (\d+) of .*\n", re.MULTILINE)
REST_OF_LINE = r"[ |]*([^|\n]*[^|\s])"
INTAKE = {
    "member_name": "(?:Member name|Patient):" + REST_OF_LINE,
    "member_id": "Member ID:" + REST_OF_LINE,
    "date_of_birth": r"Date of birth:[ |]*(\d{4}-\d\d-\d\d)",
    "urgent": r"([☐☒])(?:\[\?\])? Urgent",
    "drug": r"Drug requested:[ |]*(\w+)",
    "prescriber": "Prescriber:" + REST_OF_LINE,
}
NEEDS_A_MODEL = (
    "This agent needs a real model: the stand-in knows only this example's agents, with their own tools and fields. "
    "In casework.yaml, put `model: anthropic:claude-sonnet-5-5` in place of the `python` and `price` lines, and set "
    "ANTHROPIC_API_KEY in .env."
)

Fields = dict[str, Any]


@dataclass(frozen=True)
class Page:
    file: str
    number: int
    text: str


def reply(request: ModelRequest) -> str | list[ToolCall]:
    _, *parts = HEADING.split(request.messages[0].text)
    record = [Page(parts[at], int(parts[at + 1]), parts[at + 2]) for at in range(0, len(parts), 3)]
    ending = {spec.name: spec.schema for spec in request.specs}.get("handoff", {}).get("properties", {})
    fields = ending.get("output", {}).get("properties", {})
    if "prescriber" in fields:
        return intake(record)
    if "tuberculosis" not in fields:
        raise ModelError(NEEDS_A_MODEL)
    if not request.results:
        return [ToolCall("knowledge__search", {"query": "coverage policy criteria"})]
    hits = json.loads(request.results[0])["data"]
    return criteria(record, [Page(hit["path"], hit["page"], hit["text"]) for hit in hits])


def find(pattern: str, pages: list[Page]) -> tuple[str | None, Fields]:
    """The first match's group, and its source."""
    for page in pages:
        if found := re.search(pattern, page.text):
            return found[1].replace("[?]", ""), {"file": page.file, "page": page.number, "quote": found[0]}
    return None, {}


def handoff(summary: str, output: Fields, sources: Fields) -> list[ToolCall]:
    given = {path: source for path, source in sources.items() if source}
    return [ToolCall("handoff", {"summary": summary, "output": output, "sources": given})]


def forms_in(record: list[Page]) -> list[Page]:
    return [page for page in record if "Drug requested" in page.text]


def intake(record: list[Page]) -> list[ToolCall]:
    form = forms_in(record)[:1]
    output: Fields = {}
    sources: Fields = {}
    for field, pattern in INTAKE.items():
        output[field], sources[field] = find(pattern, form or record)
    output["urgent"] = {"☒": True, "☐": False}.get(output["urgent"])
    return handoff(f"A request for {output['drug']}." if form else "There is no request form.", output, sources)


def criteria(record: list[Page], policy: list[Page]) -> str | list[ToolCall]:
    def at_least(figure: str, rule: str) -> bool:
        return int(figure) >= int(re.findall(r"\d+", rule)[0])

    tests: dict[str, tuple[str, Callable[[str, str], bool]]] = {
        "Diagnosis": (r"Assessment: ([\w ]+)", lambda said, rule: said.lower() in rule),
        "Severity": (r"(\d+)% of the body surface", at_least),
        "Earlier treatment": (r"Methotrexate[^.\d]*(\d+) weeks[^.\n]*", at_least),
        "Tuberculosis": (r"Tuberculosis.* (Negative|Positive)", lambda said, _: said == "Negative"),
    }
    output: Fields = {}
    sources: Fields = {}
    member, _ = find(INTAKE["member_id"], forms_in(record))
    others = [page for page in record if member and find(INTAKE["member_id"], [page])[0] not in (None, member)]
    record = [page for page in record if page not in others]
    for name, (pattern, is_met) in tests.items():
        field = name.lower().replace(" ", "_")
        rule, sources[f"{field}.rule"] = find(f"(?<={name}: )(.+)", policy)
        if rule is None:
            return "The stand-in cannot read this policy."
        said, sources[f"{field}.met"] = find(pattern, record)
        output[field] = {"rule": rule, "met": None if said is None else is_met(said, rule)}
    met = sum(finding["met"] is True for finding in output.values())
    summary = f"{met} of {len(tests)} criteria are met."
    if odd := others or forms_in(record)[1:]:
        output["concern"] = "another patient's page" if others else "more than one request"
        summary += f" See {odd[0].file}, page {odd[0].number}."
    return handoff(summary, output, sources)
