"""Each organization's own chained stream, of what its people did outside any run."""

import time
from collections.abc import Iterator
from itertools import islice

import sqlalchemy as sa

from casework.store import chain
from casework.store.database import insert_new, lock
from casework.store.entries import Audited, Stamped
from casework.store.keys import new_secret
from casework.store.store import Store
from casework.store.tables import streams
from casework.values import Json


def stream_of(organization: str) -> str:
    return f"audit_{organization}"


def record(connection: sa.Connection, store: Store, organization: str, by: str, action: str, **about: Json) -> None:
    """`about` names things by their ids, so that it needs no purging."""
    lock(connection, organization)
    name, now = stream_of(organization), time.time()
    insert_new(
        connection,
        streams,
        **dict.fromkeys(("id", "root", "run"), name),
        **dict.fromkeys(("kind", "title", "status"), "audit"),
        **dict.fromkeys(("trial", "again", "held"), False),
        organization=organization,
        position=0,
        key=store.master.seal(new_secret(), f"key of {name}"),
        created_at=now,
        updated_at=now,
    )
    store.require_current_key(connection)
    chain.extend(connection, store.stream_by_id(connection, name), [Audited(by=by, action=action, about=about)])


def trail(
    connection: sa.Connection, store: Store, organization: str, limit: int | None = None, offset: int = 0
) -> list[Stamped]:
    row = connection.execute(streams.select().filter_by(id=stream_of(organization))).first()
    if row is None:
        return []
    stream = store.stream(connection, row)
    rows = chain.verified(connection, stream.keys, organization, stream.id, offset)
    return [chain.unseal(stream, each) for each in islice(rows, limit)]


def backwards(connection: sa.Connection, store: Store, organization: str, before: int | None) -> Iterator[Stamped]:
    """Newest first, read a page at a time."""
    last = chain.head_of(connection, stream_of(organization)).seq
    for end in range(last if before is None else min(last, before - 1), 0, -chain.PAGE):
        start = max(0, end - chain.PAGE)
        yield from reversed(trail(connection, store, organization, end - start, start))
