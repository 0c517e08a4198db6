"""Amazon Bedrock's Converse API."""

import os
from typing import Any

from botocore.config import Config  # type: ignore[import-untyped]
from botocore.credentials import Credentials  # type: ignore[import-untyped]
from botocore.exceptions import InvalidRegionError  # type: ignore[import-untyped]
from botocore.session import Session  # type: ignore[import-untyped]
from botocore.tokens import FrozenAuthToken  # type: ignore[import-untyped]
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from casework.errors import SetupError
from casework.models.clients import CONNECT_SECONDS, PLAIN, Endpoint
from casework.models.remote import Client


def client(endpoint: Endpoint) -> Client:
    env, model = endpoint.env, f"bedrock:{endpoint.name}"
    access, secret = env.get("AWS_ACCESS_KEY_ID", "").strip(), env.get("AWS_SECRET_ACCESS_KEY", "").strip()
    if not endpoint.key and not (access and secret):
        raise SetupError(
            f"{model} needs a key: set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or the model's `api_key` in casework.yaml."
        )
    if endpoint.key and endpoint.url.startswith("http:"):
        raise SetupError(f"{model} sends an API key only over TLS: set an address that starts with https://.")
    region = (env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "").strip()
    if not region and endpoint.key and endpoint.url:
        region = "us-east-1"  # unused: it only picks the address and enters a signature
    no_region = SetupError(f"{model} needs a region: set AWS_REGION to a name like us-east-1.")
    if not region:
        raise no_region
    credentials = None if endpoint.key else Credentials(access, secret, env.get("AWS_SESSION_TOKEN") or None)
    config = Config(
        signature_version="bearer" if endpoint.key else "v4",
        retries={"total_max_attempts": 1, "mode": "standard"},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=endpoint.seconds,
        max_pool_connections=64,
        defaults_mode="legacy",  # `auto` asks the instance metadata service
        ignore_configured_endpoint_urls=True,
    )
    try:
        session = _Session(credentials, endpoint.key)
        sdk = session.create_client("bedrock-runtime", region, endpoint_url=endpoint.url or None, config=config)
    except InvalidRegionError:
        raise no_region from None

    async def close() -> None:
        sdk.close()

    provider = BedrockProvider(bedrock_client=sdk)
    converse = BedrockConverseModel(endpoint.name, provider=provider, profile=PLAIN)
    return Client(converse, {"cache": True}, close)


class _Session(Session):  # type: ignore[misc]
    """Holds the credentials that it was given, and looks in no profile, file or metadata service for others."""

    def __init__(self, credentials: Any, token: str) -> None:
        # Each is (name in the config file, environment variable, default, conversion).
        fixed = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull, "csm_enabled": False}
        super().__init__(session_vars={name: (None, None, value, None) for name, value in fixed.items()})
        self._given = credentials
        self._token = FrozenAuthToken(token) if token else None

    def get_credentials(self) -> Any:
        return self._given

    def get_auth_token(self, **_: Any) -> Any:
        return self._token
