"""Large content, stored once within a stream and under its key."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from casework.errors import SetupError, Tampered
from casework.store.database import insert_new
from casework.store.store import Store, Stream
from casework.store.tables import blobs


@dataclass(frozen=True)
class Blob:
    """Sealed content whose row is yet to be inserted, in the transaction of the entry that refers to it."""

    stream: str
    id: str
    body: bytes | None


async def seal(store: Store, stream: Stream, content: bytes) -> Blob:
    name = stream.cipher.name(content)
    body = stream.cipher.seal(content, f"blob {name} of {stream.id}")
    if store.objects is None:
        return Blob(stream.id, name, body)
    await store.objects.put(f"{stream.id}/{name}", body)
    return Blob(stream.id, name, None)


def insert(connection: sa.Connection, new: Iterable[Blob]) -> None:
    for blob in new:
        insert_new(connection, blobs, stream=blob.stream, id=blob.id, body=blob.body)


async def fetch(store: Store, stream: Stream, name: str) -> bytes:
    query = sa.select(blobs.c.body).filter_by(stream=stream.id, id=name)
    row = await store.db.read(lambda connection: connection.execute(query).first())
    place = f"blob {name} of {stream.id}"
    if row is None:
        raise Tampered(f"The stored {place} is missing. Restore it from a backup.")
    if row.body is not None:
        return stream.cipher.open(row.body, place)
    if store.objects is None:
        raise SetupError("This content is in a blob store. Set CASEWORK_BLOB_URL.")
    return stream.cipher.open(await store.objects.get(f"{stream.id}/{name}"), place)
