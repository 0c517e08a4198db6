"""Published agents and workflows, over A2A."""

from fastapi import FastAPI

from casework.service.deployment import Deployment


def install(app: FastAPI, deployment: Deployment) -> None:
    pass
