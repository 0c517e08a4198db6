"""Signed webhooks, for automations and channels."""

from fastapi import FastAPI

from casework.service.deployment import Deployment


def install(app: FastAPI, deployment: Deployment) -> None:
    pass
