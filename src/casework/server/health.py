"""What a load balancer asks, and where the API is. None of it needs a sign-in."""

import asyncio

from fastapi import FastAPI

from casework.api.wire import PREFIX
from casework.errors import StoreError
from casework.orchestration import leases
from casework.service.deployment import Deployment

PATIENCE_SECONDS = 3


def install(app: FastAPI, deployment: Deployment) -> None:
    @app.get("/", tags=["server"])
    async def index() -> dict[str, str]:
        """Where the API is."""
        return {"name": "casework", "api": PREFIX, "openapi": str(app.openapi_url)}

    @app.get("/healthz", tags=["server"])
    async def health() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @app.get("/readyz", tags=["server"])
    async def readiness() -> dict[str, str | bool]:
        """The database answers. `workers` says whether any is alive; without one, runs are accepted and wait."""
        try:
            workers = await asyncio.wait_for(deployment.store.db.read(leases.any_standing), PATIENCE_SECONDS)
        except (StoreError, TimeoutError):
            raise StoreError("The database does not answer.") from None  # the cause could name its address
        if deployment.trouble:
            raise StoreError("The worker cannot use the database.")
        return {"status": "ready", "workers": workers}
