import os
import uuid

import psycopg
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings

from support.clocks import AN_HOUR, PATIENCE, Clock

pytest_plugins = ["casework.testing"]

settings.register_profile("unhurried", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("unhurried")

# The product's own short waits, which a loaded machine could use up. A test of one of them sets it again.
SHORT_WAITS = {
    "casework.api.connection.CONNECT_SECONDS": PATIENCE,
    "casework.models.clients.CONNECT_SECONDS": PATIENCE,
    "casework.server.health.PATIENCE_SECONDS": PATIENCE,
    "casework.server.oidc.PROVIDER_SECONDS": PATIENCE,
    "casework.telemetry.EXPORT_SECONDS": PATIENCE,
    "casework.tools.http.CONNECT_SECONDS": PATIENCE,
    "casework.tools.mcp.LISTING_SECONDS": AN_HOUR,
}


@pytest.fixture(scope="session", autouse=True)
def unhurried():
    with pytest.MonkeyPatch.context() as patch:
        for name, seconds in SHORT_WAITS.items():
            patch.setattr(name, seconds)
        yield


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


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
