"""Noticing that a database is a restored backup, which knows nothing of the writes that were sent since."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from casework.store.database import insert_new, insert_rows
from casework.store.server_tables.automations import activity, messages
from casework.store.tables import origin, restored, streams

BACKUP = "backup"

# A dump cannot be marked. But its tables are made anew, with other ids, and its rows by another transaction.
_HERE = {
    "postgresql": sa.literal_column("tableoid::text || ' ' || xmin::text", sa.Text),
    "sqlite": sa.literal("live"),
}
_RESTORE = sa.select(restored.c.restore).where(restored.c.root == sa.bindparam("root"))


def mark_backup(file: Path) -> None:
    with closing(sqlite3.connect(file)) as copy, copy:
        copy.execute(f"UPDATE {origin.name} SET place = ?", (BACKUP,))


def is_in_place(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(origin.c.place == _HERE[connection.dialect.name]).select_from(origin)))


def settle_in(connection: sa.Connection, restore: str) -> None:
    """Note where this database is. If it was somewhere else before, it has been restored."""
    if not insert_new(connection, origin, id=1, place=""):
        connection.execute(origin.select().with_for_update())
        if is_in_place(connection):
            return  # another process was quicker
        doubt_open_work(connection, restore)
    connection.execute(origin.update().values(place=""))  # so that the row is this transaction's
    connection.execute(origin.update().values(place=_HERE[connection.dialect.name]))


def doubt_open_work(connection: sa.Connection, restore: str) -> int:
    """Gives the number of runs. A failed one is among them, since it may have been retried after the backup."""
    is_open = streams.c.status.not_in(("completed", "cancelled", "audit", "staged"))
    roots = set(connection.scalars(sa.select(streams.c.root).where(is_open, ~streams.c.trial).distinct()))
    unasked = connection.scalars(sa.select(messages.c.id).filter_by(status="received"))
    doubted = {*roots, *unasked, *connection.scalars(sa.select(restored.c.root))}
    connection.execute(restored.delete())
    insert_rows(connection, restored, [{"root": root, "restore": restore} for root in doubted])
    # A firing that looks missed may have happened, so each schedule starts from now.
    connection.execute(activity.update().values(schedule=None, next_at=None))
    return len(roots)


def doubt_of(connection: sa.Connection, root: str) -> str | None:
    """The id of the latest restore, if this run was open in a backup that was restored."""
    return connection.execute(_RESTORE, {"root": root}).scalar()


def pass_on(connection: sa.Connection, message: str, run: str) -> None:
    """A channel's message that waited in the backup may have had its turn since."""
    connection.execute(restored.update().filter_by(root=message).values(root=run))
