"""Getting a deployment ready to serve."""

from functools import partial

from casework.errors import NotFound
from casework.service.access import Acting, needs
from casework.service.authoring import syncing
from casework.service.deployment import Deployment
from casework.service.identity import members
from casework.store.tables import organizations


@needs("operate")
async def prepare(deployment: Deployment, acting: Acting) -> bool:
    """Until the organization has a user, it starts from the project folder. Gives whether one was left unread."""
    await require_organization(deployment, acting)
    _ = deployment.runtime.hosts  # a malformed allow-list stops the start, and not the first run
    served = await deployment.store.db.read(partial(members.is_served, organization=acting.organization))
    has_folder = (deployment.folder / "casework.yaml").exists()
    if has_folder and not served:
        await syncing.push_folder(deployment, acting)
    await deployment.scheduler(standing=True)
    return has_folder and served


@needs("operate")
async def require_organization(deployment: Deployment, acting: Acting) -> None:
    query = organizations.select().filter_by(id=acting.organization)
    if not await deployment.store.db.read(lambda connection: connection.execute(query).first()):
        raise NotFound(f"There is no organization '{acting.organization}'. `casework organizations list` shows them.")
