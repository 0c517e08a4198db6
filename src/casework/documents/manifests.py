"""A manifest's rows as cases."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from casework.documents import disk, limits, names, tables
from casework.documents.cases import InputCase, InputFile, Refused, gather
from casework.documents.disk import Root
from casework.documents.fields import FORMATS, BadCell, Field, as_text, convert
from casework.documents.tables import Table, key
from casework.errors import InputError, unknown
from casework.values import Json

# The last three are here to be refused as manifests, with the way out, rather than taken for a document.
SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".xls", ".ods", ".numbers"}


def read(path: Path, fields: Mapping[str, Field]) -> list[InputCase]:
    table = tables.load(str(path), _contents(path))
    columns = _columns(table)
    ids = _ids(table, columns["id"])
    values = _values(table, columns, fields)
    listed = columns.get("files") or [None] * len(ids)
    root = Root(path.parent)
    return [
        gather(case_id, {name: column[index] for name, column in values.items()}, _files(root, listed[index]))
        for index, case_id in enumerate(ids)
    ]


def named(path: Path) -> list[Path]:
    """The files and folders that a manifest lists, whether or not they exist or may be read."""
    root, cells = Root(path.parent), _columns(tables.load(str(path), _contents(path))).get("files") or []
    return list(dict.fromkeys(listed for cell in cells for listed in _paths(root, cell)))


def _contents(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.MANIFEST_BYTES:
            limit = limits.megabytes(limits.MANIFEST_BYTES)
            raise InputError(f"{path} is over the limit of {limit} for a manifest. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _columns(table: Table) -> dict[str, list[object]]:
    keys = [key(heading) or heading for heading in table.header]
    named = {name: index for index, name in enumerate(keys) if name}
    for index, name in enumerate(keys):
        if name and named[name] != index:
            raise InputError(f"{table.name}: columns {index + 1} and {named[name] + 1} are both '{name}'. Rename one.")
    first = min(named.values())  # what stands left of the table is its margin, or pandas' row numbers
    for number, cells in table.rows:
        for index, cell in enumerate(cells[first:], first):
            if (index >= len(keys) or not keys[index]) and as_text(cell):
                raise InputError(
                    f"{table.at(number)}: '{as_text(cell)[:80]}' is in column {index + 1}, which has no heading. "
                    "Give it one, or empty the cell."
                )
    return {name: [cells[i] if i < len(cells) else None for _, cells in table.rows] for name, i in named.items()}


def _ids(table: Table, cells: list[object]) -> list[str]:
    rows: dict[str, int] = {}
    for (number, _), cell in zip(table.rows, cells, strict=True):
        case_id = as_text(cell).strip(" \u200b\ufeff")
        if guarded := re.fullmatch(r'="(.*)"|\'([0-9]+)', case_id):  # how people keep Excel off their zeros
            case_id = guarded[1] or guarded[2] or ""
        if not case_id:
            raise InputError(f"{table.at(number)}: the id is empty. Fill it in, or delete the {table.unit}.")
        if re.fullmatch(r"(grand |sub-?)?totals?:?|sum:?|[\W_]+", case_id, re.IGNORECASE):
            raise InputError(
                f"{table.at(number)}: '{case_id}' looks like a footer, not a case. Delete the {table.unit}."
            )
        past_excel = table.unit == "row" and isinstance(cell, int) and cell >= 10**15  # it keeps fifteen digits
        if past_excel or re.fullmatch(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+", case_id):
            raise InputError(
                f"{table.at(number)}: the id {case_id} has lost digits to a spreadsheet's rounding. "
                "Format the column as text and enter the ids again."
            )
        if isinstance(cell, list | dict | bool) or len(case_id) > limits.ID_CHARACTERS or not case_id.isprintable():
            raise InputError(
                f"{table.at(number)}: an id is one line of text, of at most {limits.ID_CHARACTERS} characters."
            )
        if case_id in rows:
            raise InputError(
                f"{table.name}: {table.unit}s {rows[case_id]} and {number} both have the id '{case_id}'. "
                "Give each case one row, with its files in one cell."
            )
        rows[case_id] = number
    return list(rows)


def _values(table: Table, columns: dict[str, list[object]], fields: Mapping[str, Field]) -> dict[str, list[Json]]:
    values: dict[str, list[Json]] = {}
    for name, field in fields.items():
        if field.format is not None and field.format not in FORMATS[field.type]:
            choices = " or ".join(f"'{choice}'" for choice in FORMATS[field.type]) or "none"
            raise InputError(f"The field '{name}' has the format '{field.format}', but a {field.type} takes {choices}.")
        if key(name) not in columns:
            raise InputError(f"{table.name}: {unknown('column', key(name), columns)} The workflow's fields need it.")
        try:
            values[name] = convert(field, columns[key(name)])
        except BadCell as error:
            raise InputError(f"{table.at(table.rows[error.index][0])}, column '{name}': {error}") from None
    taken = {"id", "files", *map(key, fields)}
    for name, cells in columns.items():
        if name not in taken:
            values[name] = [cell if isinstance(cell, list | dict) else as_text(cell) for cell in cells]
    return values


def _paths(root: Root, cell: object) -> dict[Path, str]:
    items = [as_text(item) for item in cell] if isinstance(cell, list) else re.split(r"[;|\r\n]", as_text(cell))
    # Windows' "Copy as path" adds the quotes.
    written = (item.strip().strip('"').replace("\\", "/").replace("\0", "_") for item in items)
    return {_on_disk(root.folder / item): item for item in written if item}


def _files(root: Root, cell: object) -> Iterator[InputFile | Refused]:
    paths = _paths(root, cell)
    # Names start below the folder that the files share, as they do when that folder is the case.
    folders = [path if disk.is_folder(path) else path.parent for path in paths]
    shared = Path(os.path.commonpath(folders)) if folders else root.folder
    for path, item in paths.items():
        if re.match(r"[A-Za-z]:/|[a-z]+://", item):
            yield Refused(f"{names.printable(item)}: it leads out of the input's folder. List files relative to it.")
        else:
            yield from root.files(path, str(path.relative_to(shared)))


def _on_disk(path: Path) -> Path:
    """The path in the Unicode form that the disk has: macOS and a keyboard compose accents differently."""
    tidy = os.path.normpath(path)
    forms = (tidy, unicodedata.normalize("NFC", tidy), unicodedata.normalize("NFD", tidy))
    return next(filter(disk.is_there, map(type(path), forms)), type(path)(tidy))
