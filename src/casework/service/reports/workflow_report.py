"""A workflow's report."""

import asyncio
import time
from collections.abc import Iterator

import sqlalchemy as sa

from casework.definitions import moments
from casework.definitions.release import Release
from casework.definitions.workflow import SetStep, WorkflowStep, walk
from casework.errors import NotFound, UsageError, unknown
from casework.service import older_runs, view_log
from casework.service.access import Acting, needs
from casework.service.cases.search import require_workflow
from casework.service.deployment import Deployment
from casework.store.streams import IS_WORKFLOW
from casework.store.tables import streams
from casework.values import MAX_PAGE, plain, timestamp
from casework.views import case_list, summaries
from casework.views import report as report_view
from casework.views.report import Period, WorkflowReport
from casework.views.report_counts import CaseCounter
from casework.views.time_span import TimeSpan

TOP = 50


@needs("view")
async def report(
    deployment: Deployment,
    acting: Acting,
    workflow: str,
    *,
    since: str = "",
    until: str = "",
    period: Period | None = None,
    by: str = "",
    top: int = TOP,
) -> WorkflowReport:
    """The figures of a workflow's real cases: in all, by period and, with `by`, for the `top` values of that key.

    `since` and `until` choose cases by when they were received. Each is a day in UTC, which is included, an ISO time,
    or a duration before now, such as `30d`.
    """
    store, now = deployment.store, time.time()
    workflow, key = plain(workflow), plain(by).strip() or None
    start, end = TimeSpan.typed(since, until, now)
    if not 1 <= top <= MAX_PAGE:
        raise UsageError(f"`top` is from 1 to {MAX_PAGE:,}.")
    await older_runs.catch_up(store, acting.organization)

    keys = await store.db.read(lambda connection: store.keys(connection, acting.organization))

    def counter(connection: sa.Connection) -> CaseCounter:
        return CaseCounter(connection, keys, acting.organization, workflow, start or 0, end or moments.LATEST, now)

    if not await store.db.read(lambda connection: counter(connection).has_any()):
        await require_workflow(deployment, acting, workflow)
    totals, values = await asyncio.gather(  # each goes through all the cases
        store.db.read(lambda connection: counter(connection).totals(key)),
        store.db.read(lambda connection: counter(connection).values(key, MAX_PAGE) if key else None),
    )
    first, last = (None if each is None else timestamp(each) for each in (start, end))
    found = await asyncio.to_thread(
        report_view.report, keys, workflow, totals, values, period=period, top=top, since=first, until=last
    )
    if key and found["by"]:
        if found["by"]["distinct"]:
            await view_log.note_report(deployment, acting, workflow, key)
        elif key not in (known := await key_names(deployment, acting, workflow)):
            hint = "" if known else " A `set` step gives a case its keys, and this workflow has given none."
            raise NotFound(f"There is {unknown('key', key[:100], known)}{hint}")
    return found


@needs("view")
async def key_names(deployment: Deployment, acting: Acting, workflow: str) -> list[str]:
    """The keys that the published workflow sets, and those that its latest cases have."""
    store = deployment.store
    await older_runs.catch_up(store, acting.organization)

    def work(connection: sa.Connection) -> set[str | None]:
        keys = store.keys(connection, acting.organization)
        counter = CaseCounter(connection, keys, acting.organization, plain(workflow), 0, 0, 0)
        return {summaries.text_of(keys, name) for name in counter.key_names(case_list.RECENT)}

    stored = filter(None, await store.db.read(work))
    return sorted({*stored, *_keys_set(await deployment.published(acting.organization), workflow)})


@needs("view")
async def latest_workflow(deployment: Deployment, acting: Acting) -> str | None:
    """The workflow that was last run for real."""
    query = sa.select(streams.c.title).filter_by(organization=acting.organization, kind="run", parent=None)
    query = query.where(~streams.c.trial, IS_WORKFLOW).order_by(streams.c.created_at.desc()).limit(1)
    title = await deployment.store.db.read(lambda connection: connection.scalar(query))
    return title.removeprefix("workflow:") if title else None


@needs("view")
async def counts_runs(deployment: Deployment, acting: Acting, workflow: str) -> bool:
    """Whether the workflow's latest case is a whole run, as it is when there is no `for_each`."""
    query = sa.select(streams.c.kind).filter_by(
        counted_in=f"workflow:{plain(workflow)}", organization=acting.organization, part=0
    )
    query = query.order_by(streams.c.received_at.desc()).limit(1)
    kind: str | None = await deployment.store.db.read(lambda connection: connection.scalar(query))
    return kind == "run"


def _keys_set(release: Release, workflow: str) -> Iterator[str]:
    for _, step in walk(release.workflows[workflow].steps) if workflow in release.workflows else ():
        if isinstance(step, SetStep):
            yield from step.set.keys or ()
        elif isinstance(step, WorkflowStep):
            yield from _keys_set(release, step.workflow)
