"""New databases start from a template, because migrating takes longer than most tests do.

The templates are made by the real migrations. A test that is marked `migrates` starts from nothing, and on SQLite so
does every other process.
"""

import asyncio
import sqlite3
import uuid
from contextlib import closing, contextmanager

import psycopg
import sqlalchemy as sa
from dbos import DBOS

from casework.store.database import Database
from casework.store.migrations import upgrade
from casework.store.store import Store

KEY = "k" * 32
"""What opens a database that comes from the Postgres template."""


class _Compiled(sa.util.LRUCache):
    """SQLAlchemy keeps compiled statements for each engine, and every command makes new engines."""

    def get(self, key, default=None):
        return super().get((type(key[0]), *key[1:]), default)

    def __setitem__(self, key, compiled):
        super().__setitem__((type(key[0]), *key[1:]), compiled)


COMPILE_ONCE = {"compiled_cache": _Compiled(2000)}


def sqlite_upgrade(file):
    """`migrations.upgrade`, but it gives an empty SQLite database the schema in its final form, DBOS's too."""
    with sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool).begin() as connection:
        upgrade(connection)
    DBOS.migrate(f"sqlite:///{file}")
    with closing(sqlite3.connect(file)) as template:
        statements = [each for each in template.iterdump() if each not in ("BEGIN TRANSACTION;", "COMMIT;")]

    def from_template(connection):
        if connection.dialect.name != "sqlite" or connection.exec_driver_sql("SELECT 1 FROM sqlite_master").first():
            return upgrade(connection)
        for statement in statements:
            connection.connection.driver_connection.execute(statement)
        return None

    return from_template


@contextmanager
def postgres_database(server, template="template0"):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def postgres_template(server):
    """Its name. It is as a first command with `KEY` leaves a database."""
    with postgres_database(server) as url:
        asyncio.run(Store.open(Database(url), KEY)).db.close()
        DBOS.migrate(url)
        yield sa.make_url(url).database
