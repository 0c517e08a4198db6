"""A run's cases as a file, one row each. It holds only what was released."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from casework.documents import spool
from casework.documents.downloads import saved_as
from casework.errors import CaseworkError, UsageError
from casework.service import older_runs, view_log
from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.service.lookup import find_run
from casework.service.runs import sheets
from casework.service.runs.export_columns import ExportColumns
from casework.store.store import Row, Store
from casework.store.streams import cases_of, halted
from casework.store.tables import fanouts, streams
from casework.values import JsonObject
from casework.views.exported_cases import CaseExporter
from casework.views.status import public_status

FORMATS = (".csv", ".xlsx", ".jsonl")
PAGE = 200


@needs("view")
async def export(deployment: Deployment, acting: Acting, run: str, to: Path) -> JsonObject:
    """A row for each case, as .csv, .xlsx or .jsonl. The file is replaced whole, or is left as it was."""
    store = deployment.store
    require_format(to)
    run = await view_log.note(deployment, acting, run, action="export_cases")
    root = await store.db.read(lambda connection: find_run(connection, acting, run).root)
    await older_runs.catch_up(store, acting.organization, root)

    def work(connection: sa.Connection) -> JsonObject:
        row = find_run(connection, acting, run)
        count = save(_cases(connection, store, row), to)
        status = public_status(row.status, halted(connection, row.root))
        return {"run": row.id, "status": status, "dry_run": row.trial, "file": str(to), "cases": count}

    return await store.db.read(work)


def require_format(to: Path) -> None:
    if to.suffix.lower() not in FORMATS:
        raise UsageError(f"{to.name}: the file's name must end in .csv, .xlsx or .jsonl.")


def save(cases: Iterable[JsonObject], to: Path) -> int:
    """Replace a file with these cases, and give their number."""
    try:
        with saved_as(to) as file:
            return write(cases, to.suffix.lower(), file)
    except OSError as error:
        raise CaseworkError(f"{to} could not be written: {error.strerror}. Nothing was changed.") from None


def write(cases: Iterable[JsonObject], suffix: str, file: BinaryIO) -> int:
    """Write cases to a file, and give their number. One is in memory at a time."""
    count = 0
    if suffix == ".jsonl":
        for case in cases:
            count += 1
            file.write(json.dumps(case).encode() + b"\n")
        return count
    columns = ExportColumns()
    with spool.file() as lines:  # the header needs every case, and the run may be moving on meanwhile
        count = write(map(columns.note, cases), ".jsonl", lines)
        lines.seek(0)
        headings = columns.headings()
        every = (columns.cells(json.loads(line)) for line in lines)
        rows = ([cells[source].get(name) for source, name in headings] for cells in every)
        (sheets.write_csv if suffix == ".csv" else sheets.write_xlsx)(list(headings.values()), rows, file)
    return count


def _cases(connection: sa.Connection, store: Store, run: Row) -> Iterator[JsonObject]:
    exporter = CaseExporter(connection, store)
    if run.part is not None:  # its workflow has no `for_each`
        yield from exporter.cases([run])
    own = sa.select(streams.c.fanout, fanouts.c.step).join(fanouts, fanouts.c.id == streams.c.fanout)
    own = own.where(cases_of(run.id)).group_by(streams.c.fanout, fanouts.c.step)
    batches = connection.execute(own.order_by(sa.func.min(streams.c.created_at))).all()
    for fanout, step in batches:
        query = streams.select().where(cases_of(run.id), streams.c.fanout == fanout).order_by(streams.c.position)
        place = {"for_each": step} if len(batches) > 1 else {}
        after = -1
        while page := connection.execute(query.where(streams.c.position > after).limit(PAGE)).all():
            yield from (case | place for case in exporter.cases(page))
            after = page[-1].position
