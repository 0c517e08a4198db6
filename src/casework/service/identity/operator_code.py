"""Python and commands run with the server's own rights, so only the operator installs them."""

import sqlalchemy as sa

from casework.agents.confinement import code_of, require_installed
from casework.definitions.folder import read_folder
from casework.definitions.release import Release
from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.store import audit
from casework.store.database import insert_new
from casework.store.server_tables.identity import installed_code
from casework.values import JsonObject

__all__ = ["install", "install_folder", "require_installed"]


def install(connection: sa.Connection, release: Release) -> list[str]:
    """Let every organization run this release's code, and give the names of what was not installed before."""
    code = code_of(release).items()
    return [name for name, digest in code if insert_new(connection, installed_code, name=name, digest=digest)]


@needs("operate")
async def install_folder(deployment: Deployment, acting: Acting) -> JsonObject:
    """Install the project folder's code, without running or publishing it."""
    store, release = deployment.store, read_folder(deployment.folder)

    def work(connection: sa.Connection) -> list[str]:
        if new := install(connection, release):
            audit.record(connection, store, acting.organization, acting.user.name, "code.install", files=new)
        return new

    return {"installed": await store.db.write(work), "code": code_of(release)}
