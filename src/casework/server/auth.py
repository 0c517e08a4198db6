"""Who is calling."""

from starlette.requests import HTTPConnection

from casework.errors import NotSignedIn
from casework.service.access import Acting
from casework.service.identity import signin

DEPLOYMENT = "casework.deployment"
"""In every request's scope, so that a mounted application finds it too."""


async def acting_of(request: HTTPConnection) -> Acting:
    """From `Authorization: Bearer`, with an API key or a session's token. Raises NotSignedIn."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise NotSignedIn("Sign in: send an API key as `Authorization: Bearer KEY`.")
    return await signin.authenticate(request.scope[DEPLOYMENT], token.strip())
