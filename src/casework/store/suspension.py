"""Whether a stream may work. It may not while it, or a stream above it, was started from out-of-date results."""

import sqlalchemy as sa

from casework.store.tables import streams

SUSPENDED = "suspended"
"""Its parent will do the step that started it again, and may take it up."""
DROPPED = "dropped"
"""Nothing is about to take it up. A later retry or revision still can."""
REASON = "outdated"
"""In the row of a stream that stopped for either, before its end."""
DETAIL = "the results that it started from are out of date"

_COLUMNS = streams.c.parent, streams.c.outdated
_OWN = sa.select(*_COLUMNS).where(streams.c.id == sa.bindparam("stream")).cte("line", recursive=True)
_LINE = _OWN.union_all(sa.select(*_COLUMNS).join(_OWN, streams.c.id == _OWN.c.parent))
_MARKS = sa.select(_LINE.c.outdated).where(_LINE.c.outdated.is_not(None))


def of(connection: sa.Connection, stream: str) -> str | None:
    marks = set(connection.scalars(_MARKS, {"stream": stream}))
    if DROPPED in marks:
        return DROPPED
    return SUSPENDED if marks else None
