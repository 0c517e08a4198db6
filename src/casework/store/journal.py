"""The append-only record of a run or a case, with its state."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from casework.errors import Tampered
from casework.store import blobs, chain
from casework.store.blobs import Blob
from casework.store.database import UnsureCommit, Work
from casework.store.entries import Claimed, Entry, File, Opened, Stamped
from casework.store.keys import Cipher, OrganizationKeys, new_secret
from casework.store.pauses import Fenced
from casework.store.state import State
from casework.store.store import Store, Stream, new_id
from casework.store.tables import entries, streams

COMMIT_ATTEMPTS = 5


def fold(history: Sequence[Stamped]) -> State:
    opened = history[0].entry
    if not isinstance(opened, Opened):
        raise Tampered("This stream is no run or case.")
    state = State(opened)
    for stamped in history[1:]:
        state.apply(stamped.entry)
    return state


class Journal:
    def __init__(self, store: Store, stream: Stream, history: Sequence[Stamped], head: chain.Head) -> None:
        self.store, self.stream = store, stream
        self.state = fold(history)
        self.last_at = history[-1].at
        claims = itertools.takewhile(lambda stamped: isinstance(stamped.entry, Claimed), reversed(history))
        self.fruitless_owners = {stamped.entry.worker for stamped in claims if isinstance(stamped.entry, Claimed)}
        """The workers that have claimed it since anything else was recorded."""
        self._head = head
        self._order = asyncio.Lock()

    @classmethod
    def read(cls, connection: sa.Connection, store: Store, stream: Stream) -> "Journal":
        return cls(store, stream, *chain.read(connection, stream))

    @classmethod
    async def load(cls, store: Store, stream: str) -> "Journal":
        return await store.db.read(
            lambda connection: cls.read(connection, store, store.stream_by_id(connection, stream))
        )

    async def append(self, *new: Entry, also: Work[Any] | None = None, content: Sequence[Blob] = ()) -> None:
        """Commit entries together with the rows that they change. If `also` raises, nothing is appended."""
        # A deadline can cancel the caller but not the commit, and the state must follow what was committed.
        await asyncio.shield(self._append(new, also, content))

    async def _append(self, new: Sequence[Entry], also: Work[Any] | None, content: Sequence[Blob]) -> None:
        async with self._order:
            rows, head = chain.link(self.stream, self._head, new)

            def work(connection: sa.Connection) -> None:
                chain.insert(connection, rows)
                blobs.insert(connection, content)
                if also:
                    also(connection)

            await self._commit(work, head)
            self._head = head
            for entry in new:
                self.state.apply(entry)

    async def _commit(self, work: Work[None], head: chain.Head) -> None:
        """A commit whose answer was lost is sent again. If the first went through, the second meets its entries."""
        db = self.store.db
        attempt = 1
        while True:
            try:
                return await db.write(work)
            except UnsureCommit:
                if attempt == COMMIT_ATTEMPTS or head == self._head:
                    raise
                attempt += 1
            except Fenced:
                if attempt == 1 or await db.read(self._stored_head) != head:
                    raise
                return None

    def _stored_head(self, connection: sa.Connection) -> chain.Head:
        query = sa.select(entries.c.seq, entries.c.mac).filter_by(stream=self.stream.id).order_by(entries.c.seq.desc())
        return chain.Head(*connection.execute(query.limit(1)).one())

    async def seal(self, content: bytes) -> Blob:
        return await blobs.seal(self.store, self.stream, content)

    async def fetch(self, blob: str) -> bytes:
        return await blobs.fetch(self.store, self.stream, blob)


@dataclass
class NewStream:
    """A stream that is being put together: it has its key, and can take files, before any row exists."""

    store: Store
    stream: Stream
    wrapped_key: bytes
    files: list[File]
    content: list[Blob]

    @classmethod
    def begin(
        cls,
        store: Store,
        organization: str,
        keys: OrganizationKeys,
        *,
        parent: Stream | None = None,
        fanout: str | None = None,
    ) -> "NewStream":
        kind = "case" if fanout else "run"
        name, secret = new_id(kind), new_secret()
        root, run = parent.root if parent else name, parent.run if parent and fanout else name
        stream = Stream(
            name, organization, kind, root, run, parent.id if parent else None, fanout, Cipher(secret), keys
        )
        return cls(store, stream, store.master.seal(secret, f"key of {name}"), [], [])

    async def add(self, content: bytes, path: str | None = None) -> str:
        blob = await blobs.seal(self.store, self.stream, content)
        self.content.append(blob)
        if path:
            self.files.append(File(path=path, blob=blob.id, size=len(content)))
        return blob.id

    def insert(self, connection: sa.Connection, opened: Opened, position: int = 0) -> None:
        """The stream is `staged`: nothing works on it until it is woken."""
        stream, now = self.stream, time.time()
        row = {
            **{
                name: getattr(stream, name)
                for name in ("id", "organization", "kind", "root", "run", "parent", "fanout")
            },
            "position": position,
            "conversation": opened.conversation,
            "title": f"workflow:{opened.workflow}" if opened.workflow else f"agent:{opened.agent}",
            "trial": opened.options.dry_run or opened.options.scenario is not None,
            "status": "staged",
            "again": False,
            "held": False,
            "key": self.wrapped_key,
            "name": stream.keys.label(opened.case.id) if opened.case and stream.fanout else None,
            "created_at": now,
            "updated_at": now,
        }
        connection.execute(streams.insert(), row)
        self.store.require_current_key(connection)
        blobs.insert(connection, self.content)
        opened = opened.model_copy(update={"files": tuple(self.files)})
        chain.insert(connection, chain.link(stream, chain.Head(), [opened])[0])
