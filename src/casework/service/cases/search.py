"""Finding cases across runs."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack, cast

import sqlalchemy as sa

from casework.errors import NotFound, Tampered, unknown
from casework.service import view_log
from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.store.keys import OrganizationKeys
from casework.store.tables import streams
from casework.values import plain
from casework.views import case_list
from casework.views.case_filter import CaseFilter
from casework.views.case_list import FiledCase, Found


@dataclass(frozen=True)
class CasesPage:
    """A page of cases, with what its filters can be set to."""

    found: list[Found]
    more: bool
    workflows: list[str]
    outcomes: list[str]


@needs("view")
async def find_cases(
    deployment: Deployment, acting: Acting, *, limit: int | None = None, offset: int = 0, **wanted: Unpack[CaseFilter]
) -> list[FiledCase]:
    """The cases of all real runs, the latest first. With `overdue`, those that were due first come first.

    `search` finds the cases whose id, title and keys hold each of its words, whole or as a word's start.
    `since` and `until` choose them by when they were received, as for a report.
    """
    found = await _find(deployment, acting, wanted, limit, offset)
    if wanted.get("workflow") and not found:
        await require_workflow(deployment, acting, plain(wanted["workflow"]))
    return [each.case for each in found]


@needs("view")
async def require_workflow(deployment: Deployment, acting: Acting, workflow: str) -> None:
    known = await known_workflows(deployment, acting)
    if acting.operator:  # whose folder is published only by its next run
        known = sorted({*known, *(file.stem for file in deployment.folder.glob("workflows/*.yaml"))})
    if workflow not in known:
        raise NotFound(f"There is {unknown('workflow', workflow[:100], known)}")


@needs("view")
async def cases_page(deployment: Deployment, acting: Acting, wanted: CaseFilter, limit: int, offset: int) -> CasesPage:
    store = deployment.store
    found = await _find(deployment, acting, wanted, limit + 1, offset)
    outcomes = await store.db.read(lambda c: case_list.recent_outcomes(c, store, acting.organization))
    return CasesPage(found[:limit], len(found) > limit, await known_workflows(deployment, acting), outcomes)


@needs("view")
async def seal_filter(deployment: Deployment, acting: Acting, wanted: CaseFilter) -> str:
    """A filter as text that an address, a browser's history and a proxy's log may hold."""
    return (await seal_filters(deployment, acting, [wanted]))[0]


@needs("view")
async def seal_filters(deployment: Deployment, acting: Acting, filters: list[CaseFilter]) -> list[str]:
    keys = await _keys(deployment, acting)
    sealed = (keys.seal(json.dumps(wanted).encode(), "filter of cases") for wanted in filters)
    return [base64.urlsafe_b64encode(each).decode().rstrip("=") for each in sealed]


@needs("view")
async def open_filter(deployment: Deployment, acting: Acting, sealed: str) -> CaseFilter:
    keys = await _keys(deployment, acting)
    with suppress(ValueError, Tampered):
        return cast(CaseFilter, json.loads(keys.open(base64.urlsafe_b64decode(sealed + "=="), "filter of cases")))
    raise NotFound("This link to a search is incomplete, or is another organization's. Search again.")


async def _find(
    deployment: Deployment, acting: Acting, wanted: CaseFilter, limit: int | None, offset: int
) -> list[Found]:
    store = deployment.store
    found = await store.db.read(lambda c: case_list.find(c, store, acting.organization, wanted, limit, offset))
    await view_log.note_cases(deployment, acting, [each.stream for each in found])
    return found


async def _keys(deployment: Deployment, acting: Acting) -> OrganizationKeys:
    return await deployment.store.db.read(lambda connection: deployment.store.keys(connection, acting.organization))


@needs("view")
async def known_workflows(deployment: Deployment, acting: Acting) -> list[str]:
    """Those that are published, and those of the latest runs."""
    store, names = deployment.store, set[str]()
    if await store.current_digest(acting.organization):
        names.update((await store.current_release(acting.organization)).workflows)
    query = sa.select(streams.c.title).filter_by(organization=acting.organization, kind="run")
    query = query.order_by(streams.c.created_at.desc()).limit(case_list.RECENT)
    titles = await store.db.read(lambda connection: set(connection.scalars(query)))
    return sorted(names | {title.removeprefix("workflow:") for title in titles if title.startswith("workflow:")})
