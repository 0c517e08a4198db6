"""A labels file, checked against its workflow and its input, and kept out of that input."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import PurePath

from casework.definitions.release import Release
from casework.definitions.workflow import ForEach
from casework.documents import InputCase, InputFile, belongings, limits, manifest_table, manifests
from casework.documents.fields import as_text
from casework.documents.label_tables import LabelTable
from casework.documents.manifest_table import key
from casework.errors import InputError
from casework.scoring import readings
from casework.scoring.columns import OUTCOME, LabelColumns, NoColumn
from casework.scoring.marks import any_row
from casework.service.evaluations import case_ids
from casework.store.labels import Cells
from casework.values import Json

_SHEET_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|NAME\?)")
_WAYS = {
    "number": "a number. Write it like 1234.5",
    "boolean": "true or false. Write yes or no",
    "date": "a date. Write it like 2024-01-31",
    "object": 'an object. Write it as JSON, like {"amount": 12.5}',
    "array": "a list. Write it as JSON, or with ; between its items",
}


@dataclass(frozen=True)
class LabelsFile:
    given: LabelTable
    known: LabelColumns
    steps: Sequence[ForEach]

    @cached_property
    def _headings(self) -> tuple[dict[str, str], dict[str, NoColumn]]:
        """By heading, the column that it means, or why it means none."""
        columns, faults = {}, {}
        for heading in self.given.columns:
            try:
                columns[heading] = self.known.named(heading)
            except NoColumn as fault:
                faults[heading] = fault
        return columns, faults

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._headings[0].values())

    @cached_property
    def _typed(self) -> set[str]:
        """The keys of the manifest's columns that the workflow declares."""
        return {key(name) for step in self.steps for name in step.fields}

    # Keeping labels out of the input

    def is_only_labels(self, file: InputFile) -> bool:
        """Whether a file holds labels, and is not the manifest too, by naming files or having a declared field."""
        headings = self._labelled_headings(file)
        return headings is not None and not any(
            key(each) in self._typed or belongings.HEADING.fullmatch(key(each)) for each in headings
        )

    def _labelled_headings(self, file: InputFile) -> list[str] | None:
        """The headings of a file that is this one, or another table of labels."""
        if manifests.is_table(file.name) or PurePath(self.given.table.name).name == PurePath(file.name).name:
            with suppress(InputError):
                if file.read() == self.given.content:
                    return list(filter(None, self.given.table.header))
        return _label_headings(file, self.known)

    def without_labels(self, cases: Sequence[InputCase]) -> list[InputCase]:
        """The cases with no file, no field and no cell that holds labels."""
        own = {key(heading) for heading in self._headings[0]}
        if clash := sorted(own & self._typed):
            raise InputError(f"'{clash[0]}' is both a field of the workflow and a column of labels. Rename the field.")
        hidden = own | {key(column) for column in self.known.declared() if "." in column}
        hidden -= self._typed
        kept = []
        for case in cases:
            files = tuple(file for file in case.files if self._labelled_headings(file) is None)
            fields = {name: value for name, value in case.fields.items() if key(name) not in hidden}
            row = {heading: cell for heading, cell in case.row.items() if key(heading) not in hidden}
            if files or not case.files or case.id in self.given.ids:
                kept.append(replace(case, files=files, fields=fields, row=row))
        return kept

    def require_outside(self, release: Release) -> None:
        _refuse_any(release, self._labelled_headings)

    # Checking

    def by_case(self, cases: Sequence[InputCase]) -> dict[str, Cells]:
        """The labels of each case that has a row. Raises `InputError` for whatever could not be scored."""
        self._check_headings(cases)
        cells: list[dict[str, Json]] = [{} for _ in self.given.ids]
        alike = defaultdict[str, list[Json]](list)
        for heading, column in self._headings[0].items():
            alike[any_row(column)] += self.given.columns[heading]
        for heading, column in self._headings[0].items():
            types, shown = self.known.types(column), readings.conventions(alike[any_row(column)])
            for index, cell in enumerate(self.given.columns[heading]):
                if cell is None:
                    continue
                if types == {"integer"} and "*" not in column:
                    cell = _whole(cell)
                if fault := _fault(cell, types, shown, is_list="*" in column):
                    raise InputError(f"{self.given.at(index)}, column '{heading}': '{as_text(cell)[:80]}' {fault}")
                cells[index][column] = cell
        if not any(cells):
            raise InputError(f"{self.given.table.name} has no labels. Fill in a column such as '{self._example}'.")
        return dict(zip(case_ids.meant(self.given, cases), cells, strict=True))

    @property
    def _example(self) -> str:
        return next(iter(self.known.declared()), OUTCOME)

    def _check_headings(self, cases: Sequence[InputCase]) -> None:
        columns, faults = self._headings
        name, in_manifest = self.given.table.name, {key(field) for case in cases[:1] for field in case.fields}
        spellings = [key(column) for column in self.known.declared()]
        for heading, fault in faults.items():
            # One table may be both. A misspelt label would then be a field, which agents see.
            is_field = key(heading) in in_manifest and not get_close_matches(key(heading), spellings, cutoff=0.85)
            is_dotted = heading.partition(".")[0].casefold() in map(str.casefold, self.known.schemas)
            if key(heading) != "files" and (is_dotted or not is_field):
                raise InputError(f"{name}: {fault}")
        meant: dict[str, str] = {}
        for heading, column in columns.items():
            if (other := meant.setdefault(column, heading)) != heading:
                raise InputError(f"{name}: the columns '{other}' and '{heading}' are both '{column}'. Remove one.")


def require_none_in(release: Release, known: LabelColumns) -> None:
    """Refuse a release that holds a table of labels."""
    _refuse_any(release, partial(_label_headings, known=known))


def _refuse_any(release: Release, label_headings: Callable[[InputFile], list[str] | None]) -> None:
    for path, content in release.files.items():
        if label_headings(InputFile(path, partial(bytes, content))):
            raise InputError(f"{path} holds labels, and agents can read it there. Move it out of its folder.")


def _label_headings(file: InputFile, known: LabelColumns) -> list[str] | None:
    """The headings of a table with an `id` and a `STEP.PATH`."""
    with suppress(InputError):
        if manifests.is_table(file.name) and len(content := file.read()) <= limits.MANIFEST_BYTES:
            headings = list(filter(None, manifest_table.load(file.name, content).header))
            return headings if any(_is_step_column(known, each) for each in headings) else None
    return None


def _is_step_column(known: LabelColumns, heading: str) -> bool:
    with suppress(NoColumn):
        return "." in known.named(heading)
    return False


def _whole(cell: Json) -> Json:
    """1,234 has only one reading as a whole number."""
    every = set(readings.numbers(cell).values())
    whole = [number for number in every if isinstance(number, Decimal) and number == int(number)]
    return int(whole[0]) if len(every) > len(whole) == 1 else cell


def _fault(cell: Json, types: set[str], shown: frozenset[str], *, is_list: bool) -> str | None:
    """Why no value of these types could be judged by a cell, if none could."""
    if readings.is_null(cell):
        return None
    if isinstance(cell, str) and _SHEET_ERROR.fullmatch(cell):
        return "is a spreadsheet's error. Mend the formula, or empty the cell."
    if is_list:
        if _is_broken(cell):
            return f"is not {_WAYS['array']}."
        items = readings.lists(cell)[-1]
        return next(filter(None, (_fault(item, types, shown, is_list=False) for item in items)), None)
    kind = "number" if types and types <= {"number", "integer"} else next(iter(types)) if len(types) == 1 else None
    figures = readings.numbers(cell) if kind == "number" else readings.dates(cell) or readings.bare_dates(cell)
    match kind:
        case "number" | "date":
            fits = bool(figures)
        case "boolean":
            fits = readings.truth(cell) is not None
        case "object":
            fits = isinstance(readings.structure(cell), dict)
        case "array":
            fits = not _is_broken(cell)
        case _:
            return None
    if not fits:
        return f"is not {_WAYS[kind]}, or `{readings.NULL}` if there should be none, or leave the cell empty."
    if kind in ("number", "date") and len(readings.meanings(figures, shown)) > 1:
        plain = (
            "with no separator between thousands, or with one more decimal place"
            if kind == "number"
            else "like 2024-01-31"
        )
        return f"can be read in two ways, and the rest of its column does not show which. Write it {plain}."
    return None


def _is_broken(cell: Json) -> bool:
    """Whether a cell begins as JSON and is none."""
    parsed = readings.structure(cell)
    return isinstance(parsed, str) and parsed[:1] in ("[", "{")
