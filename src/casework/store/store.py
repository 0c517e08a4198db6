"""An open database with its keys."""

import base64
import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa

from casework.definitions.release import Release
from casework.errors import NotFound, SetupError, Tampered, WrongKey
from casework.store import migrations
from casework.store.database import Database, insert_new
from casework.store.keys import Cipher, OrganizationKeys, new_key, new_secret, write_key_file
from casework.store.objects import ObjectStore
from casework.store.tables import organizations, releases, streams

LOCAL = "local"
"""The organization of commands that run with no server."""

Row: TypeAlias = sa.Row[*tuple[Any, ...]]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(7)}"


class Purged(NotFound):
    pass


@dataclass(frozen=True)
class Stream:
    """What never changes about a run's or a case's stream, with its keys."""

    id: str
    organization: str
    kind: str
    root: str
    run: str
    parent: str | None
    fanout: str | None
    cipher: Cipher
    keys: OrganizationKeys


class Store:
    def __init__(self, db: Database, master: Cipher, objects: ObjectStore | None) -> None:
        self.db = db
        self.master = master
        self.objects = objects
        self._keys: dict[str, OrganizationKeys] = {}
        self._releases: dict[tuple[str, str], Release] = {}

    @classmethod
    async def open(cls, db: Database, key: str | None, objects: ObjectStore | None = None) -> "Store":
        """Open or create the database. With a wrong or missing key, nothing in it changes."""
        try:
            revision = await db.read(migrations.revision)
            store = cls(db, Cipher.of_deployment(key or _key_from_file(db, create=revision is None)), objects)
            if revision is not None:
                await db.read(lambda connection: store.keys(connection, LOCAL))
            if revision != migrations.REVISIONS[-1]:
                await db.write(store._upgrade)
            return store
        except BaseException:
            db.close()
            raise

    def _upgrade(self, connection: sa.Connection) -> None:
        migrations.upgrade(connection)
        self.add_organization(connection, LOCAL)

    def add_organization(self, connection: sa.Connection, organization: str) -> bool:
        secret = self.master.seal(new_secret(), f"secret of {organization}")
        return insert_new(connection, organizations, id=organization, secret=secret)

    def keys(self, connection: sa.Connection, organization: str) -> OrganizationKeys:
        if organization not in self._keys:
            query = sa.select(organizations.c.secret).where(organizations.c.id == organization)
            try:
                secret = self.master.open(connection.execute(query).scalar_one(), f"secret of {organization}")
            except Tampered:
                raise WrongKey(
                    "This key does not open the database. Set CASEWORK_KEY to the key that it was made with, "
                    "or last rotated to. Nothing was changed."
                ) from None
            self._keys[organization] = OrganizationKeys(secret)
        return self._keys[organization]

    def stream(self, connection: sa.Connection, row: Row) -> Stream:
        if row.key is None:
            raise Purged(f"This {row.kind} was purged.")
        cipher = Cipher(self.master.open(row.key, f"key of {row.id}"))
        keys = self.keys(connection, row.organization)
        return Stream(row.id, row.organization, row.kind, row.root, row.run, row.parent, row.fanout, cipher, keys)

    def stream_by_id(self, connection: sa.Connection, stream: str) -> Stream:
        return self.stream(connection, stream_row(connection, stream))

    async def publish(self, organization: str, release: Release) -> None:
        """Store a release, and make its policy the current one."""
        self._releases[organization, release.digest] = release
        if await self.current_digest(organization) == release.digest:
            return

        def work(connection: sa.Connection) -> None:
            self.add_release(connection, organization, release)
            current = organizations.update().where(organizations.c.id == organization)
            connection.execute(current.values(release=release.digest, concurrency=release.policy.concurrency))

        await self.db.write(work)

    def add_release(self, connection: sa.Connection, organization: str, release: Release) -> None:
        packed = json.dumps({path: base64.b64encode(data).decode() for path, data in release.files.items()})
        sealed = self.keys(connection, organization).seal(packed.encode(), f"release {release.digest}")
        insert_new(connection, releases, organization=organization, digest=release.digest, files=sealed)

    async def current_digest(self, organization: str) -> str | None:
        return await self.db.read(lambda connection: connection.execute(_CURRENT, {"id": organization}).scalar())

    async def current_release(self, organization: str) -> Release:
        digest = await self.current_digest(organization)
        if digest is None:
            raise NotFound("Nothing has been published yet.")
        return await self.release(organization, digest)

    async def release(self, organization: str, digest: str) -> Release:
        def load(connection: sa.Connection) -> Release:
            query = sa.select(releases.c.files).filter_by(organization=organization, digest=digest)
            packed = self.keys(connection, organization).open(connection.scalar(query) or b"", f"release {digest}")
            return Release({path: base64.b64decode(data) for path, data in json.loads(packed).items()})

        if (organization, digest) not in self._releases:
            self._releases.setdefault((organization, digest), await self.db.read(load))
        return self._releases[organization, digest]


_CURRENT = sa.select(organizations.c.release).where(organizations.c.id == sa.bindparam("id"))
_STREAM = streams.select().where(streams.c.id == sa.bindparam("id"))


def stream_row(connection: sa.Connection, stream: str) -> Row:
    return connection.execute(_STREAM, {"id": stream}).one()


def key_file(db: Database) -> Path | None:
    return Path(str(db.url.database)).with_suffix(".key") if db.is_sqlite else None


def _key_from_file(db: Database, *, create: bool) -> str:
    path = key_file(db)
    if path is None:
        raise SetupError("Set CASEWORK_KEY to the key that every worker shares. `casework keys new` makes one.")
    if create:
        write_key_file(path, new_key())
    if not path.exists():
        raise WrongKey(f"The key file {path} is missing. Restore it, or set CASEWORK_KEY. Nothing was changed.")
    return path.read_text()
