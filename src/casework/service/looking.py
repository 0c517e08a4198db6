"""Putting on record that someone looked at a run's or a case's content."""

import sqlalchemy as sa

from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.service.finding import find_case, find_run
from casework.store import audit


@needs("view")
async def note(
    deployment: Deployment, acting: Acting, run: str, case: str | None = None, *, action: str = "view"
) -> str:
    """Call it before the content is read. Gives the run's id, so that `last` cannot move in between.

    The operator's looks are not recorded: whoever holds the database and its key can read it without us, and a
    command with no server then never waits for a write.
    """
    if acting.operator:
        return run
    store = deployment.store

    def work(connection: sa.Connection) -> str:
        row = find_run(connection, acting, run) if case is None else find_case(connection, store, acting, run, case)
        audit.record(connection, store, acting.organization, acting.user.name, action, run=row.run, stream=row.id)
        return str(row.run)

    return await store.db.write(work)
