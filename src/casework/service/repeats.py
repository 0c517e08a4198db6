"""A request that starts one run, however often it is sent."""

from dataclasses import dataclass

import sqlalchemy as sa

from casework.errors import Conflict
from casework.service.access import Acting
from casework.store.server_tables.requests import requests
from casework.store.store import Store


@dataclass(frozen=True)
class Once:
    """A user's idempotency key, with a digest of what they asked for under it."""

    acting: Acting
    key: str
    request: bytes

    def earlier(self, connection: sa.Connection, store: Store) -> str | None:
        """The run that this request has already started."""
        own = self._row(connection, store)
        row = connection.execute(requests.select().filter_by(organization=own["organization"], key=own["key"])).first()
        if row and row.request != own["request"]:
            raise Conflict("This Idempotency-Key was used for another request. Give each request a key of its own.")
        return row.run if row else None

    def remember(self, connection: sa.Connection, store: Store, run: str) -> None:
        connection.execute(requests.insert(), self._row(connection, store) | {"run": run})

    def _row(self, connection: sa.Connection, store: Store) -> dict[str, str | bytes]:
        keys = store.keys(connection, self.acting.organization)
        return {
            "organization": self.acting.organization,
            "key": keys.mac("idempotency key", self.acting.user.name, self.key),
            "request": keys.mac("request", self.request),
        }
