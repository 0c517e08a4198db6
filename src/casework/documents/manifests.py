"""A manifest's rows as cases."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from casework.documents import belongings, limits, manifest_table, names
from casework.documents.belongings import Rows
from casework.documents.cases import InputCase, Refused, gather
from casework.documents.fields import FORMATS, BadCell, Field, as_text, as_texts, convert
from casework.documents.manifest_table import NoTable, Table, key
from casework.documents.places import Folder, Found, Place
from casework.errors import InputError, unknown
from casework.values import Json

# The last three are here to be refused as manifests, with the way out, rather than taken for a document.
SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".xls", ".ods", ".numbers"}


def read(path: Path, fields: Mapping[str, Field]) -> list[InputCase]:
    """A manifest that was given by itself. It takes what it names, and its folder may hold other things."""
    table, place = manifest_table.load(str(path), contents(path)), Folder(path.parent)
    return _cases(table, _rows_alone(table, place, path.name), place, fields)


def named(path: Path) -> list[Path]:
    """The files and folders that `read` would take, whether or not they exist or may be read."""
    table, place = manifest_table.load(str(path), contents(path)), Folder(path.parent)
    return list(dict.fromkeys(place.path(name) for row in _rows_alone(table, place, path.name) for name in row))


def read_within(place: Place, loose: list[str], fields: Mapping[str, Field]) -> list[InputCase] | None:
    """The cases of a folder or zip that has a manifest among its `loose` files. Every other file must be in one."""
    if not (manifest := _manifest(place, [name for name in loose if is_table(name)])):
        return None
    table = _load(place, manifest)
    columns, files = columns_of(table), [name for name in place.listing() if name != manifest]
    rows = belongings.by_columns(columns, place, manifest) or belongings.by_ids(ids_of(table, columns["id"]), files)
    cases = _cases(table, rows, place, fields)
    belongings.require_all(manifest, rows, files)
    return cases


def is_table(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES


def _manifest(place: Place, sheets: list[str]) -> str | None:
    """The table that names other files of the input, or else the only one with an `id` column among documents."""
    with_ids, listers, naming = [], [], []
    for name in sheets:
        try:
            rows = belongings.by_columns(columns_of(_load(place, name)), place, name)
        except NoTable:
            continue
        except InputError:  # if it is the manifest, reading it says what is wrong
            rows = None
        with_ids.append(name)
        if rows is not None:
            listers.append(name)
        if any(place.holds(file) for row in rows or () for file in row):
            naming.append(name)
    if len(naming) > 1:
        first, second = map(names.printable, naming[:2])
        raise InputError(f"{first} and {second} both list the input's files. Keep one manifest.")
    if naming or len(sheets) == len(listers) == 1:
        return (naming or listers)[0]
    tables_here = set(sheets)
    if len(with_ids) == 1 and any(name not in tables_here for name in place.listing()):
        return with_ids[0]
    return None


def _load(place: Place, name: str) -> Table:
    file = next(place.files(name, name))
    try:
        data = b"" if isinstance(file, Refused) else file.read()
    except InputError as error:  # as a document, it fails its own case
        raise NoTable(str(error)) from None
    if len(data) > limits.MANIFEST_BYTES:
        raise NoTable(f"{name} is too large for a manifest.")
    return manifest_table.load(names.printable(name), data)


def _rows_alone(table: Table, place: Folder, manifest: str) -> Rows:
    columns = columns_of(table)
    rows = belongings.by_columns(columns, place, manifest)
    return belongings.beside(ids_of(table, columns["id"]), place, manifest) if rows is None else rows


def _cases(table: Table, rows: Rows, place: Place, fields: Mapping[str, Field]) -> list[InputCase]:
    columns = columns_of(table)
    ids, values = ids_of(table, columns["id"]), _values(table, columns, fields)
    names_by_heading = {heading: key(heading) or heading for heading in table.header if heading}
    typed = {heading: _as_typed(columns[name]) for heading, name in names_by_heading.items() if name != "id"}
    cases = []
    for index, case_id in enumerate(ids):
        case = gather(case_id, {name: column[index] for name, column in values.items()}, _files(place, rows[index]))
        cases.append(replace(case, row={heading: column[index] for heading, column in typed.items()}))
    return cases


def _as_typed(cells: list[object]) -> list[Json]:
    return [cell if isinstance(cell, list | dict) else text for cell, text in zip(cells, as_texts(cells), strict=True)]


def contents(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.MANIFEST_BYTES:
            limit = limits.megabytes(limits.MANIFEST_BYTES)
            raise InputError(f"{path} is over the limit of {limit} for a manifest. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def columns_of(table: Table) -> dict[str, list[object]]:
    keys = [key(heading) or heading for heading in table.header]
    named = {name: index for index, name in enumerate(keys) if name}
    for index, name in enumerate(keys):
        if name and named[name] != index:
            both = f"columns {index + 1} and {named[name] + 1} are both '{table.header[index]}'"
            raise InputError(f"{table.name}: {both}. Rename one.")
    first = min(named.values())  # what stands left of the table is its margin, or pandas' row numbers
    for number, cells in table.rows:
        for index, cell in enumerate(cells[first:], first):
            if (index >= len(keys) or not keys[index]) and as_text(cell):
                raise InputError(
                    f"{table.at(number)}: '{as_text(cell)[:80]}' is in column {index + 1}, which has no heading. "
                    "Give it one, or empty the cell."
                )
    return {name: [cells[i] if i < len(cells) else None for _, cells in table.rows] for name, i in named.items()}


def ids_of(table: Table, cells: list[object]) -> list[str]:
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
            values[name] = _as_typed(cells)
    return values


def _files(place: Place, row: Mapping[str, str]) -> Iterator[Found]:
    # Names start below the folder that the files share, as they do when that folder is the case.
    folders = [name if place.is_folder(name) else posixpath.dirname(name) for name in row]
    shared = posixpath.commonpath([folder.lstrip("/") for folder in folders] or [""])
    for name, written in row.items():
        if re.match(r"[A-Za-z]:/|[a-z]+://", written):
            yield Refused(f"{names.printable(written)}: it leads out of the input's folder. List files relative to it.")
        else:
            yield from place.files(name, name.removeprefix(shared))
