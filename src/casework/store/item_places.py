"""Where an inbox item stands: its case, and when that is due. Its row holds a copy, so that a list reads no case."""

from typing import Any

import sqlalchemy as sa

from casework.store.store import Row, Stream, stream_row
from casework.store.tables import approvals, effects, reviews

_WAITING = {approvals: "pending", reviews: "pending", effects: "unknown"}


def _of_case(table: sa.Table) -> list[sa.Select[*tuple[Any, ...]]]:
    rows = sa.select(sa.literal(table.name), table.c.id, table.c.stream)
    case = sa.bindparam("case", type_=sa.Text)
    waits = table.c.status == sa.literal_column(f"'{_WAITING[table]}'")  # as the partial index has it
    ours = table.c.organization == sa.bindparam("organization")
    return [rows.where(ours, waits, table.c.place == case), rows.where(table.c.home == case)]


_OF_CASE = sa.union_all(*(query for table in _WAITING for query in _of_case(table)))


def waiting(organization: str) -> sa.CompoundSelect[Any]:
    """The outermost case, or else the root, of each item that waits for a person."""
    return sa.union_all(
        *(
            sa.select(sa.func.coalesce(table.c.home, table.c.place)).filter_by(organization=organization, status=status)
            for table, status in _WAITING.items()
        )
    )


def columns(connection: sa.Connection, owner: Row) -> dict[str, Any]:
    """For an item of this stream: its case or else its root, the outermost case around that, and the due time."""
    line = [owner]
    while line[-1].parent not in (None, owner.root):
        line.append(stream_row(connection, line[-1].parent))
    cases = [row for row in line if row.kind == "case"]
    if not cases:
        return {"place": owner.root, "home": None, "due_at": None}
    place, home = cases[0], cases[-1]
    due_at = min((row.due_at for row in (place, home) if row.due_at is not None), default=None)
    return {"place": place.id, "home": None if home is place else home.id, "due_at": due_at}


def renew(connection: sa.Connection, case: Stream) -> None:
    """Give a case's new due time to the items that already wait for it."""
    tables = {table.name: table for table in _WAITING}
    for name, item, stream in connection.execute(_OF_CASE, {"organization": case.organization, "case": case.id}).all():
        placed = columns(connection, stream_row(connection, stream))
        connection.execute(tables[name].update().filter_by(id=item).values(placed))
