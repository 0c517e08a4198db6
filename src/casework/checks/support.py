"""Computes each cited field's support from its source. No reason holds the field's value or the agent's words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from casework.checks import ledger, spellings
from casework.checks.citations import FLAWS, NoSuchSource, Sources
from casework.checks.passages import PageText, Span
from casework.definitions import output_fields
from casework.definitions.card import SECOND_STEP
from casework.documents import flaws
from casework.field_paths import is_under
from casework.store.entries import Citation, CitedField, Support
from casework.store.state import within
from casework.tools.workspace import Workspace, is_input
from casework.values import Json, JsonObject

_UNREADABLE = "it is empty, and not all of the input could be read"
_NOT_THERE = "the quotation is not on"
_MOST_SOUGHT = 20
"""How many misplaced quotations are looked for on other pages."""
_BEST_FIRST: tuple[Support, ...] = ("found", "quoted", "doubtful", "none")


async def of_fields(
    schema: JsonObject, output: Json, named: list[str], given: Mapping[str, Citation], sources: Sources
) -> dict[str, CitedField]:
    """The support of each field that is named. A source for a whole row serves the fields in it."""
    cited: dict[str, CitedField] = {}
    absence = None
    for path, value in output_fields.named_fields(schema, output, named).items():
        is_named = any(is_under(path, pattern) for pattern in named)
        if value in (None, [], {}) or (isinstance(value, str) and not value.strip()):
            absence = absence or await _absence(sources.workspace)
            if is_named or absence.support != "absent":  # an empty list may lack rows whose fields are named
                cited[path] = absence
        elif is_named:
            source = next((given[holder] for holder in _holders(path) if holder in given), None)
            is_judgement = isinstance(value, bool) or output_fields.is_choice(schema, path, value)
            cited[path] = await _field(value, source, sources, is_judgement=is_judgement)
    misplaced = [path for path, field in cited.items() if field.reason.startswith(_NOT_THERE)]
    for path in misplaced[:_MOST_SOUGHT]:
        cited[path] = await _with_its_page(cited[path], sources)
    return cited


def is_repairable(field: CitedField) -> bool:
    """Whether another source, or more reading, could support the field."""
    return field.support in ("doubtful", "none") and not field.reason.startswith(_UNREADABLE)


def _holders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(".")[0]


async def _field(value: Json, source: Citation | None, sources: Sources, *, is_judgement: bool) -> CitedField:
    if source is None:
        return CitedField(support="none", reason="it has no source")
    source = sources.in_full(source)
    try:
        if source.receipt is not None:
            field = await _in_receipt(value, source, sources, is_judgement=is_judgement)
        else:
            field = await _on_page(value, source, sources, is_judgement=is_judgement)
    except NoSuchSource as error:
        return CitedField(support="none", reason=str(error))
    return field.model_copy(update={"source": field.source or source})


async def _on_page(value: Json, source: Citation, sources: Sources, *, is_judgement: bool) -> CitedField:
    page = await sources.page(source)
    if not source.quote:
        return CitedField(support="seen", reason="it rests on the picture alone")
    text = sources.text_of(page)
    quotations = list(text.quotations(source.quote))
    if not quotations:
        return CitedField(support="none", reason=f"{_NOT_THERE} page {source.page} of {source.file}")
    if is_judgement:
        field = _best(text, quotations, "quoted")
    elif places := [at for at in text.values(value) if any(a <= at[0] and at[1] <= b for a, b in quotations)]:
        field = _best(text, places, "found")
    else:
        field = CitedField(support="none", reason="the value is not in the quotation", span=quotations[0])
    start, end = field.span or (0, 0)
    quotation = next((span for span in quotations if span[0] <= start and end <= span[1]), quotations[0])
    if field.support == "found" and text.flaw(quotation):
        # Others take this quotation as observed, so its other words keep the marks that the page gives them.
        marked = source.model_copy(update={"quote": flaws.excerpt(page.text, *quotation)})
        field = field.model_copy(update={"source": marked})
    return field.model_copy(update={"boxes": sources.boxes(page, start, end)})


async def _with_its_page(field: CitedField, sources: Sources) -> CitedField:
    """Models often name the wrong page. The reason gives the right one, if the step has read it."""
    workspace, quote = sources.workspace, field.source and field.source.quote
    read = await _read_so_far(workspace)
    for path in sorted({path for path, _ in read if is_input(path)} & workspace.journal.state.files.keys()):
        for page in await workspace.pages(path):
            if (path, page.number) in read and any(sources.text_of(page).quotations(quote or "")):
                return field.model_copy(update={"reason": f"{field.reason}, but on page {page.number} of {path}"})
    return field


def _best(text: PageText, places: list[Span], sound: Support) -> CitedField:
    """The verdict on the soundest of the places where something stands."""
    fields = []
    for span in places:
        flaw = text.flaw(span)
        if flaw is None:
            return CitedField(support=sound, span=span)
        support: Support = "doubtful" if flaw == "doubtful" else "none"
        fields.append(CitedField(support=support, reason=f"it rests on {FLAWS[flaw]}", span=span))
    return min(fields, key=_rank)


def _rank(field: CitedField) -> int:
    return _BEST_FIRST.index(field.support)


async def _in_receipt(value: Json, source: Citation, sources: Sources, *, is_judgement: bool) -> CitedField:
    receipt, data = await sources.receipt(source)
    if receipt.outcome not in ("ok", "empty"):
        return CitedField(support="none", reason=f"the call of receipt '{receipt.id}' did not succeed")
    items = list(ledger.findings(receipt.tool, data))
    if is_judgement:
        if receipt.tool in ledger.PAGE_TOOLS and any(flaws.find(str(item)) for item in items):
            return CitedField(
                support="none", reason="not all of that receipt's text is evidence, so it needs a quotation"
            )
        return CitedField(support="quoted")
    fields = []
    for item in items:
        if not isinstance(item, str):
            fields += [CitedField(support="found")] if spellings.same(value, item) else []
        elif places := sources.text(item).values(value):
            fields.append(_best(sources.text(item), places, "found").model_copy(update={"span": None}))
    missing = CitedField(support="none", reason=f"the value is not in receipt '{receipt.id}'")
    return min(fields, key=_rank, default=missing)


async def _absence(workspace: Workspace) -> CitedField:
    """The support of an empty field, which is that the agent was given every word of the input."""
    read = await _read_so_far(workspace)
    unreadable = None
    for path in filter(is_input, workspace.journal.state.files):
        if (path, 1) not in read:
            return CitedField(support="none", reason=f"it is empty, and page 1 of {path} was not read")
        for page in await workspace.pages(path):
            place = f"page {page.number} of {path}"
            if page.status == "unreadable":
                unreadable = unreadable or f"{place} is unreadable"
            elif read.get((path, page.number), -1) < len(page.text):
                return CitedField(support="none", reason=f"it is empty, and {place} was not read to its end")
            elif any(flaw.kind == "unread" for flaw in flaws.find(page.text)):
                unreadable = unreadable or f"{place} has something that was not read"
    if unreadable:
        return CitedField(support="none", reason=f"{_UNREADABLE}: {unreadable}")
    return CitedField(support="absent")


async def _read_so_far(workspace: Workspace) -> dict[tuple[str, int], float]:
    """By file and page, how far from its start this step has read with no gap."""
    stretches: dict[tuple[str, int], list[tuple[int, float]]] = defaultdict(list)
    for call in workspace.journal.state.current_calls():
        receipt = call.receipt
        if not (receipt and within(call.step, workspace.step) and not call.stale):
            continue
        if within(call.step, f"{workspace.step}/{SECOND_STEP}"):  # a step that resumes is judged again
            continue
        if (receipt.tool, receipt.outcome, receipt.origin) != ("files.read", "ok", "observed"):
            continue
        data, start = await ledger.data_of(workspace.journal, receipt), receipt.args.get("offset", 0)
        for page in data.get("pages", ()) if isinstance(data, dict) else ():
            is_cut = data.get("next", {}).get("page") == page["number"]
            stretches[data["path"], page["number"]].append((start, data["next"]["offset"] if is_cut else float("inf")))
            start = 0
    reached: dict[tuple[str, int], float] = {}
    for place, found in stretches.items():
        for start, end in sorted(found):
            if start <= reached.get(place, 0):
                reached[place] = max(reached.get(place, 0), end)
    return reached
