"""What reports count of each case, kept in its row by the transactions that cause it.

A counted case is an id in a run's own `for_each` steps, or a whole run of a workflow that has none. Where several
steps go over one id, each of those streams is a *part* of the case. Work inside a case adds to the part around it.
"""

from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from casework.store.database import insert_new
from casework.store.store import Row, Stream, stream_row
from casework.store.tables import charges, corrected_fields, fanouts, streams

UNCOUNTED: dict[str, Any] = {"counted_in": None, "counted_as": None, "part": None}

_RUN = sa.select(
    streams.c.title, sa.select(sa.func.count()).where(fanouts.c.root == sa.bindparam("root")).scalar_subquery()
).where(streams.c.id == sa.bindparam("run"))


def _spent(which: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    is_priced = sa.func.count() == sa.func.count(charges.c.micro_usd)
    total = sa.func.coalesce(sa.func.sum(charges.c.micro_usd), 0)
    return sa.select(sa.case((is_priced, total))).where(which).correlate(streams).scalar_subquery()


COST = sa.case(
    (streams.c.part.is_(None), 0),
    (streams.c.kind == "case", _spent(charges.c.home == streams.c.id)),
    else_=_spent(charges.c.root == streams.c.id),
)
"""A row's `micro_usd`, for an update of that row."""


def first_part(title: str, stream: str) -> dict[str, Any]:
    """The columns of a stream that opens a case of the workflow with this title."""
    return {"counted_in": title, "counted_as": stream, "part": 0}


def place(connection: sa.Connection, rows: list[dict[str, Any]], *, opens_cases: bool) -> None:
    """Say in the new rows of one of a run's own fan-outs which case each is a part of.

    One whose id the run does not have yet is a new case, provided that the fan-out `opens_cases`.
    """
    run = rows[0]["run"]
    title, batches = connection.execute(_RUN, {"run": run, "root": rows[0]["root"]}).one()
    latest: dict[bytes, Row] = {}
    if batches > 1:
        named = streams.c.name.in_([row["name"] for row in rows])
        # `+ ''` keeps the database from going through the whole run for each few names.
        query = sa.select(streams.c.name, streams.c.counted_as, streams.c.part).where(named, streams.c.run + "" == run)
        earlier = connection.execute(query.where(streams.c.part.is_not(None)).order_by(streams.c.part))
        latest = {row.name: row for row in earlier}
    for row in rows:
        if before := latest.get(row["name"]):
            row.update(counted_in=title, counted_as=before.counted_as, part=before.part + 1)
        elif opens_cases:
            row.update(first_part(title, row["id"]))


def touch(connection: sa.Connection, stream: str) -> Row | None:
    """Note that a person has decided something in a stream. Gives the nearest part of a case that it is, or is inside.

    There can be a further one: a run that is one case may delegate to a workflow that has cases of its own.
    """
    rows = [stream_row(connection, stream)]
    while rows[-1].parent:
        rows.append(stream_row(connection, rows[-1].parent))
    parts = [row for row in rows if row.part is not None]
    for part in parts:
        connection.execute(streams.update().filter_by(id=part.id, touched=0).values(touched=1))
    return parts[0] if parts else None


def note_review(connection: sa.Connection, stream: Stream, fields: Collection[str], *, sampled: bool) -> None:
    """Note a completed review, with the fields that it corrected."""
    if (part := touch(connection, stream.id)) is None:
        return
    if sampled:
        connection.execute(streams.update().filter_by(id=part.id).values(sampled=int(bool(fields or part.sampled))))
    case = {name: getattr(part, name) for name in ("organization", "counted_in", "counted_as", "received_at")}
    for field in fields:
        insert_new(connection, corrected_fields, stream=stream.id, field=stream.keys.seal_searchable(field), **case)


def erase(connection: sa.Connection, purged: Iterable[str]) -> None:
    """Keep no more of these streams than that they were counted."""
    blank = {"part": None, "decided_at": None, "touched": 0, "sampled": None}
    connection.execute(streams.update().where(streams.c.id.in_(purged)).values(blank))
    connection.execute(corrected_fields.delete().where(corrected_fields.c.stream.in_(purged)))
