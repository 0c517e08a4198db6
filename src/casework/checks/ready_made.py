"""Checks that come with Casework, switched on by name. They are part of the runtime, so they need no pin."""

import calendar
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from casework.checks.ledger import observed
from casework.values import JsonObject, canonical

_MONTHS = {name.lower(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n}
_MONTHS["sept"] = 9
_MONTH = rf"(?P<name>{'|'.join(sorted(_MONTHS, key=len, reverse=True))})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?<!\d)(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)",
        r"(?<![\d.])(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{4}|\d\d)(?!\d)(?P<either>)",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? (?P<year>\d{{4}}))?",
        rf"\b{_MONTH} {_DAY}(?:,? (?P<year>\d{{4}}))?",
    )
]
_NUMBER = re.compile(r"(?P<minus>(?<![\w.])[-−][$€£]?)?(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?)")

Date = tuple[int | None, int, int]
Figure = Decimal | Date


@dataclass(frozen=True)
class ReadyMade:
    objection: Callable[[JsonObject], str | None]
    message: str


def _figures(text: str) -> Iterator[tuple[str, set[Figure]]]:
    """Each number and date as it is written, with every way to read it: 03/04/2026 has two."""
    for pattern in _DATES:
        for match in pattern.finditer(text):
            parts = match.groupdict()
            year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0) if parts["year"] else None
            month, day = _MONTHS[parts["name"].lower()] if "name" in parts else int(parts["month"]), int(parts["day"])
            yield match[0], {(year, month, day), *([(year, day, month)] if "either" in parts else [])}
        text = pattern.sub(" ", text)
    for match in _NUMBER.finditer(text):
        yield match[0], {Decimal(match["digits"].replace(",", "")) * (-1 if match["minus"] else 1)}


def _unsupported_figure(evidence: JsonObject) -> str | None:
    known: set[Figure] = set()
    for receipt in evidence["receipts"]:
        if receipt["outcome"] == "ok":
            for value in observed(receipt["data"]):
                known.update(figure for _, readings in _figures(str(value)) for figure in readings)
    for year, month, day in [figure for figure in known if isinstance(figure, tuple)]:
        known.update([(None, month, day), *([Decimal(year)] if year else [])])
    # What a successful lookup was asked about is supported only if the person asked about it too.
    asked = {figure for _, readings in _figures(evidence["request"]) for figure in readings}
    looked_up = " ".join(
        str(v) for r in evidence["receipts"] if r["outcome"] in ("ok", "empty") for v in observed(r["args"])
    )
    known.update(asked & {figure for _, readings in _figures(looked_up) for figure in readings})
    statements = [found["statement"] for found in evidence["established"]]
    said = [*map(str, _values([evidence["draft"], evidence["output"], statements, evidence["unresolved"]]))]
    missing = [written for text in said for written, readings in _figures(text) if not readings & known]
    return f"not in the evidence: {', '.join(dict.fromkeys(missing))}" if missing else None


def _values(output: object) -> Iterator[object]:
    if isinstance(output, dict | list):
        for item in output.values() if isinstance(output, dict) else output:
            yield from _values(item)
    else:
        yield output


def _no_source(evidence: JsonObject) -> str | None:
    usable = {
        r["id"] for r in evidence["receipts"] if r["outcome"] in ("ok", "empty") and r.get("origin") != "asserted"
    }
    sources = [source for statement in evidence["established"] for source in statement["sources"]]
    cited = any(source.get("quote") or source.get("receipt") in usable for source in sources)
    return None if cited else "the handoff's `established` cites no page and no successful receipt"


def _failed_retrieval(evidence: JsonObject) -> str | None:
    """A call that failed and then succeeded with the same arguments did not fail."""
    last = {(r["tool"], canonical(r["args"])): r for r in evidence["receipts"]}
    failed = [r["tool"] for r in last.values() if r["outcome"] not in ("ok", "empty")]
    return f"these calls failed: {', '.join(failed)}" if failed else None


CHECKS = {
    "numbers-in-evidence": ReadyMade(_unsupported_figure, "I could not find every number and date in the evidence."),
    "cites-a-source": ReadyMade(_no_source, "I could not tie the answer to a source."),
    "no-failed-retrieval": ReadyMade(_failed_retrieval, "A lookup that the answer depends on failed."),
}
