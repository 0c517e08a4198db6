"""Signing in with a password, signing out, and taking up an invitation."""

from ipaddress import IPv6Address, ip_address, ip_network
from typing import Annotated

from fastapi import FastAPI, Form, Request
from pydantic import BaseModel, ConfigDict
from starlette.responses import Response

from casework.errors import CaseworkError, UsageError
from casework.server import signin_pages as pages
from casework.server.problems import json_response
from casework.service.deployment import Deployment
from casework.service.identity import signin
from casework.store.store import LOCAL

Field = Annotated[str, Form()]


class Credentials(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    password: str
    organization: str = LOCAL


class Session(BaseModel):
    token: str
    name: str
    expires_at: str


def install(app: FastAPI, deployment: Deployment) -> None:
    @app.post("/auth/signin", response_model=Session, tags=["sign-in"], openapi_extra={"security": []})
    async def sign_in(request: Request, given: Credentials) -> Response:
        """Exchange a password for a session's token, which is then sent like an API key."""
        address = _network(request.client.host if request.client else "")
        session = await signin.sign_in(deployment, given.organization, given.name, given.password, address=address)
        return json_response(session, headers=pages.PRIVATE)

    @app.post("/auth/signout", tags=["sign-in"])
    async def sign_out(request: Request) -> Response:
        """End the session whose token is sent."""
        await signin.sign_out(deployment, request.headers.get("authorization", "").partition(" ")[2])
        return json_response({})

    # Mail scanners and chat previews open links, so only the form's POST uses the invitation up.
    @app.get("/auth/invitation", include_in_schema=False)
    async def show_invitation(token: str = "") -> Response:
        try:
            return pages.invitation(token, await signin.invited(deployment, token))
        except CaseworkError as error:
            return pages.refused(error)

    @app.post("/auth/invitation", include_in_schema=False)
    async def accept_invitation(
        token: Field = "", name: Field = "", password: Field = "", again: Field = ""
    ) -> Response:
        try:
            user = await signin.invited(deployment, token)
            if password != again:
                raise UsageError("The two passwords differ.")
            return pages.signed_in(await signin.accept_invitation(deployment, token, password, name))
        except UsageError as error:
            return pages.invitation(token, user, name=name, problem=str(error))
        except CaseworkError as error:
            return pages.refused(error)


def _network(host: str) -> str:
    """One IPv6 caller has a whole /64 to choose addresses from."""
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((address.packed, 64), strict=False))
    return host
