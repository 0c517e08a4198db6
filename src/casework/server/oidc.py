"""Sign-in through an OIDC provider."""

from fastapi import FastAPI

from casework.service.deployment import Deployment


def install(app: FastAPI, deployment: Deployment) -> None:
    pass
