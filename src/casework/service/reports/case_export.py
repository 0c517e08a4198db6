"""The cases of all runs as a file, one row each."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Unpack

import sqlalchemy as sa

from casework.service import older_runs, view_log
from casework.service.access import Acting, needs
from casework.service.cases.search import require_workflow
from casework.service.deployment import Deployment
from casework.service.runs import exports
from casework.store.store import Store
from casework.store.streams import rows_by_id, title_of
from casework.store.tables import fanouts
from casework.values import JsonObject, plain
from casework.views import case_list
from casework.views.case_filter import CaseFilter
from casework.views.exported_cases import CaseExporter


@needs("view")
async def export_cases(deployment: Deployment, acting: Acting, to: Path, **wanted: Unpack[CaseFilter]) -> JsonObject:
    """A row for each case that the list of all runs' cases has with these filters, as .csv, .xlsx or .jsonl.

    Given a `workflow` that has no `for_each`, it has a row for each run.
    """
    store, workflow = deployment.store, plain(wanted.get("workflow", ""))
    exports.require_format(to)
    await older_runs.catch_up(store, acting.organization)
    names = await store.db.read(
        lambda connection: case_list.names(connection, store, acting.organization, wanted, whole_runs=bool(workflow))
    )
    if workflow and not names:
        await require_workflow(deployment, acting, workflow)
    await view_log.note_export(deployment, acting, names)
    count = await store.db.read(lambda connection: exports.save(_cases(connection, store, names), to))
    return {"file": str(to), "cases": count}


def _cases(connection: sa.Connection, store: Store, names: list[str]) -> Iterator[JsonObject]:
    exporter = CaseExporter(connection, store)
    step_among_several = lru_cache(exports.PAGE)(partial(_step_among_several, connection))
    for start in range(0, len(names), exports.PAGE):
        some = names[start : start + exports.PAGE]
        rows = rows_by_id(connection, some)
        page = [rows[name] for name in some if rows[name].key is not None]
        for row, case in zip(page, exporter.cases(page), strict=True):
            step = step_among_several(row.fanout) if row.fanout else None
            yield case | ({"for_each": step} if step else {}) | {"run": row.run, "workflow": title_of(row).name}


def _step_among_several(connection: sa.Connection, fanout: str) -> str | None:
    """A fan-out's step, if its run has another. An id can then have a row for each."""
    other = fanouts.alias()
    has_another = sa.exists().where(other.c.root == fanouts.c.root, other.c.id != fanout)
    step: str | None = connection.scalar(sa.select(fanouts.c.step).where(fanouts.c.id == fanout, has_another))
    return step
