import os
import uuid

import psycopg
import pytest
import sqlalchemy as sa

pytest_plugins = ["casework.testing"]


@pytest.fixture
def postgres_url():
    """A new, empty database on the server that CASEWORK_TEST_POSTGRES names."""
    server = os.environ.get("CASEWORK_TEST_POSTGRES")
    if not server:
        pytest.skip("set CASEWORK_TEST_POSTGRES to a Postgres URL")
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request, project):
    """Runs the test twice: with `project` on SQLite, and on Postgres."""
    if request.param == "postgres":
        project.env |= {"CASEWORK_DATABASE_URL": request.getfixturevalue("postgres_url"), "CASEWORK_KEY": "k" * 32}
    return request.param


@pytest.fixture
def desk(project):
    from support.desk import Desk  # after pytest has loaded casework.testing as a plugin

    return Desk(project)
