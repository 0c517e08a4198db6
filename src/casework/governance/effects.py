"""Effects: each commits its intent before it is sent, and is sent once for its key."""

import json
import time
from dataclasses import dataclass

import sqlalchemy as sa

from casework.errors import Conflict
from casework.store import blobs, signals
from casework.store.database import insert_new, lock
from casework.store.entries import EffectIntended, EffectResolved, Receipt
from casework.store.journal import Journal
from casework.store.pauses import Interruption, Pause
from casework.store.store import Purged, Row, Stream, new_id
from casework.store.tables import effects
from casework.values import Json, JsonObject, canonical, dumps, with_integers


class KeyTaken(Interruption):
    """Another call intended the same effect first."""


@dataclass(frozen=True)
class FirstResult:
    outcome: str
    data: Json
    asserted: bool = False


def key_for(journal: Journal, tool: str, args: JsonObject, declared: Json | None) -> str:
    """A declared key holds across runs. Without one, the same arguments are one effect within a case."""
    home = journal.state.opened.home or journal.stream.root
    named = [tool, home, with_integers(args)] if declared is None else [tool, declared]  # a model may write 5.0 for 5
    return journal.stream.keys.name(canonical(named))


def unseal(stream: Stream, row: Row) -> JsonObject:
    body: JsonObject = json.loads(stream.cipher.open(row.body, f"effect {row.key}"))
    return body


def _seal(stream: Stream, key: str, body: JsonObject) -> bytes:
    return stream.cipher.seal(dumps(body).encode(), f"effect {key}")


async def first_result(journal: Journal, key: str) -> FirstResult | None:
    """The result of the effect that already has this key, if one does. Pauses while its outcome is open."""
    store = journal.store
    row = await store.db.read(lambda connection: connection.execute(effects.select().filter_by(key=key)).first())
    if row is None:
        return None
    if row.status == "intended":
        wait = min(60, 0.1 + (time.time() - row.created_at) / 4)  # a keyed child run can take days
        raise Pause("backoff", "the same effect is being sent by another call", until=time.time() + wait)
    if row.status == "unknown":
        raise Pause("effect", f"the outcome of the same effect, {row.id}, is unknown")
    try:
        stream = await store.db.read(lambda connection: store.stream_by_id(connection, row.stream))
    except Purged:
        return FirstResult("ok", {"note": "This was done for a case that has since been purged."})
    body = unseal(stream, row)
    data = json.loads(await blobs.fetch(store, stream, body["blob"])) if body.get("blob") else body["data"]
    return FirstResult(body["outcome"], data, body.get("origin") == "asserted")


async def intend(journal: Journal, intent: EffectIntended) -> None:
    stream = journal.stream

    def take_key(connection: sa.Connection) -> None:
        lock(connection, stream.organization)
        signals.yield_to_urgent(connection, stream)
        body = _seal(stream, intent.key, {"call": intent.call, "tool": intent.tool, "args": intent.args})
        row = {"id": new_id("effect"), "organization": stream.organization, "stream": stream.id, "status": "intended"}
        if not insert_new(connection, effects, key=intent.key, body=body, created_at=time.time(), **row):
            raise KeyTaken

    # Commit before sending: after a crash, an intent with no receipt reads as "unknown", never as "not sent".
    await journal.append(intent, also=take_key)


async def yield_to_urgent(journal: Journal) -> None:
    """An effect that needs no intent still does not start while a cancellation waits."""
    await journal.store.db.read(lambda connection: signals.yield_to_urgent(connection, journal.stream))


def record(connection: sa.Connection, stream: Stream, intent: EffectIntended, receipt: Receipt) -> None:
    """Keep the table in step with a receipt. An effect that surely failed gives its key back."""
    if receipt.outcome == "failed":
        connection.execute(effects.delete().filter_by(key=intent.key))
        return
    body = {"call": intent.call, **receipt.model_dump(include={"tool", "args", "outcome", "data", "error", "origin"})}
    body["blob"] = receipt.artifact.blob if receipt.artifact else None
    status = "unknown" if receipt.outcome == "unknown" else "done"
    connection.execute(
        effects.update().filter_by(key=intent.key).values(status=status, body=_seal(stream, intent.key, body))
    )


def resolve(connection: sa.Connection, stream: Stream, key: str, resolved: EffectResolved) -> None:
    """Settle an unknown outcome, once. The caller holds the organization's lock."""
    unknown = sa.and_(effects.c.key == key, effects.c.status == "unknown")
    body = _seal(stream, key, {"outcome": "ok", "data": resolved.data})
    change = effects.update().values(status="done", body=body) if resolved.happened else effects.delete()
    if not connection.execute(change.where(unknown)).rowcount:
        raise Conflict("This effect has already been resolved. Nothing was changed.")
