"""OpenAI's Responses API, and the Chat Completions API that Azure, Ollama and many others serve."""

from urllib.parse import urlsplit

from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles import merge_profile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from casework.models.clients import Endpoint
from casework.models.remote import Client

_AS_GIVEN = OpenAIModelProfile(json_schema_transformer=None)
_NEEDS_RESPONSES = "openai_chat_function_tools_require_reasoning_off"


def client(endpoint: Endpoint) -> Client:
    name, sdk = endpoint.name, _sdk(endpoint)
    # Left to its default, the Responses API keeps every request on the provider's side.
    stateless = OpenAIResponsesModelSettings(openai_store=False, cache=True)
    match endpoint.provider:
        case "openai":
            responses = OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=sdk), profile=_AS_GIVEN)
            return Client(responses, stateless, sdk.close)
        case "azure":
            profile = AzureProvider.model_profile(name) or {}
            azure = OpenAICompatibleProvider("azure", openai_client=sdk, profile=lambda _: profile)
            if profile.get(_NEEDS_RESPONSES):
                return Client(OpenAIResponsesModel(name, provider=azure, profile=_AS_GIVEN), stateless, sdk.close)
            return Client(OpenAIChatModel(name, provider=azure, profile=_AS_GIVEN), {}, sdk.close)
        case "ollama":
            ollama = OllamaProvider(openai_client=sdk)
            return Client(OpenAIChatModel(name, provider=ollama, profile=_AS_GIVEN), {}, sdk.close)
        case _:
            other = OpenAICompatibleProvider("openai-compatible", openai_client=sdk)
            # Many servers ignore `max_completion_tokens`, which would unbound the spend. Only OpenAI's reasoning
            # models refuse `max_tokens`.
            lenient = OpenAIModelProfile(
                openai_chat_supports_max_completion_tokens=bool(
                    (other.model_profile(name) or {}).get("openai_supports_reasoning")
                ),
                openai_chat_function_tools_require_reasoning_off=False,
            )
            return Client(
                OpenAIChatModel(name, provider=other, profile=merge_profile(_AS_GIVEN, lenient)), {}, sdk.close
            )


def _sdk(endpoint: Endpoint) -> AsyncOpenAI:
    http = endpoint.http()
    url = endpoint.url.rstrip("/")
    if not urlsplit(url).path:
        url += {"azure": "/openai/v1", "ollama": "/v1"}.get(endpoint.provider, "")
    sdk = AsyncOpenAI(
        api_key=endpoint.key or "none",  # with no key at all, it would send the process's OPENAI_API_KEY
        base_url=url,
        http_client=http,
        timeout=http.timeout,
        max_retries=0,
    )
    # The constructor fills these from the process's environment, with no option to prevent it.
    own = endpoint.env if endpoint.provider == "openai" else {}
    sdk.organization, sdk.project = own.get("OPENAI_ORG_ID") or None, own.get("OPENAI_PROJECT_ID") or None
    sdk.admin_api_key = None
    sdk._custom_headers = {"api-key": endpoint.key} if endpoint.provider == "azure" else {}
    return sdk
