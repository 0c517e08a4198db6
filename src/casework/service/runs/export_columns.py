"""An export's columns, and each case's cells in them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from casework.documents.manifest_table import key
from casework.values import Json, JsonObject, dumps
from casework.views.summaries import UNREVIEWED

MAX_STEP_COLUMNS = 100
"""An output with more names than this is keyed by data, and goes whole into one column."""

_PARTICULARS = "received", "due", "decided", "title", "reviewer", "decision"
_PLACES = "run", "workflow", "dry_run", "out_of_date"

Column = tuple[str, str]
"""Where a cell comes from (the case, a key, its support or its manifest), and its name there."""


class ExportColumns:
    """A step has a column for its summary, and one for each field of its typed output. Every case is noted first."""

    def __init__(self) -> None:
        self._by_step: dict[str, dict[str, None]] = defaultdict(dict)
        self._supported: dict[str, dict[str, None]] = defaultdict(dict)
        self._whole: set[str] = set()
        self._optional: dict[str, None] = {}
        self._places: dict[str, None] = {}
        self._keys: dict[str, None] = {}
        self._manifest: dict[str, str] = {}  # each column's first spelling

    def note(self, case: JsonObject) -> JsonObject:
        self._optional |= dict.fromkeys(name for name in ("for_each", "waiting") if case.get(name))
        self._places |= dict.fromkeys(name for name in _PLACES if name in case)
        self._keys |= dict.fromkeys(case.get("keys", ()))
        for heading in case.get("manifest", ()):
            self._manifest.setdefault(_column(heading), heading)
        for name, step in case["steps"].items():
            self._by_step[name] |= dict.fromkeys(self._findings(name, step))
            self._supported[name] |= dict.fromkeys(self._support(name, step))
            if len(self._by_step[name]) > MAX_STEP_COLUMNS:
                self._whole.add(name)
                self._by_step[name] = dict.fromkeys([f"{name} (summary)", f"{name} (output)", f"{name} (unresolved)"])
                self._supported[name] = {name: None} if self._supported[name] else {}
        return case

    def headings(self) -> dict[Column, str]:
        """In order. A manifest's heading that is taken, in any case of letters, gets `(manifest)` after it."""
        findings = [name for names in self._by_step.values() for name in names]
        own = "id", "status", "outcome", *self._optional, *findings, "usd", "tokens", "error"
        found = {("case", name): name for name in (*own, *self._places, *_PARTICULARS)}
        found |= {("key", name): f"{name} (key)" for name in self._keys}
        found |= {("support", name): f"{name} (support)" for names in self._supported.values() for name in names}
        taken = {heading.casefold() for heading in found.values()}
        typed = {name.casefold() for name in self._manifest.values()}
        for column, name in self._manifest.items():
            heading = name
            while heading.casefold() in taken or (heading != name and heading.casefold() in typed):
                heading += " (manifest)"
            taken.add(heading.casefold())
            found["manifest", column] = heading
        return found

    def cells(self, case: JsonObject) -> dict[str, JsonObject]:
        """By where they come from, and then by name."""
        findings: JsonObject = {}
        support: JsonObject = {}
        for name, step in case["steps"].items():
            findings |= self._findings(name, step)
            support |= self._support(name, step)
        manifest = {_column(name): _cell(value) for name, value in case.get("manifest", {}).items()}
        return {"case": case | findings, "key": case.get("keys", {}), "support": support, "manifest": manifest}

    def _findings(self, name: str, step: JsonObject) -> JsonObject:
        output, cells = step["output"], {f"{name} (summary)": step["summary"] or None}
        if isinstance(output, dict) and name not in self._whole:
            for column, cell in _flat(name, output):
                while column in cells:  # {"a.b": 1, "a": {"b": 2}}
                    column += "'"
                cells[column] = cell
        elif output != {}:
            cells[f"{name} (output)"] = _cell(output)
        cells[f"{name} (unresolved)"] = _cell(step.get("unresolved"))
        return {column: cell for column, cell in cells.items() if cell is not None or "." in column}

    def _support(self, name: str, step: JsonObject) -> dict[str, str]:
        """By the column of each cited field. A column of several, such as a list's, names each by its place in it."""
        output = step["output"]
        if not step.get("support") or not output or step["summary"] == UNREVIEWED:
            return {}
        verdicts: dict[str, list[str]] = defaultdict(list)
        for path, support in step["support"].items():
            inner, column, rest = output, name, path.split(".")
            while rest and isinstance(inner, dict) and name not in self._whole:
                part = rest.pop(0)
                inner, column = inner.get(part), f"{column}.{part}"
            verdicts[column].append(f"{'.'.join(rest)}: {support}" if rest else support)
        return {column: "; ".join(each) for column, each in verdicts.items()}


@lru_cache(maxsize=1024)
def _column(heading: str) -> str:
    """`Member ID` in one run's manifest and `MEMBER_ID` in the next are one column, as they are to a workflow."""
    return key(heading) or heading


def _flat(prefix: str, fields: JsonObject) -> Iterator[tuple[str, Json]]:
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from _flat(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}", _cell(value)


def _cell(value: Json) -> Json:
    """A value as a cell holds it. A list of plain values is joined, unless that would blur where one ends."""
    if isinstance(value, list) and not any(isinstance(item, dict | list) or ";" in str(item) for item in value):
        return "; ".join(item if isinstance(item, str) else dumps(item) for item in value)
    return dumps(value) if isinstance(value, dict | list) else value
