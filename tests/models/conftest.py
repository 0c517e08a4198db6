import pytest

from casework.definitions.settings import ModelDefinition
from casework.models.providers import connect

MODELS = {
    "anthropic": "anthropic:claude-sonnet-4-5",
    "openai": "openai:gpt-5",
    "google": "google:gemini-2.5-pro",
    "bedrock": "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "azure": "azure:gpt-4o",
    "ollama": "ollama:qwen3",
    "openai-compatible": "openai-compatible:smollm2",
}


@pytest.fixture(params=MODELS)
def provider(request):
    return request.param


@pytest.fixture
async def model_at():
    """Connect a provider's usual model, or a named one, to a loopback address."""
    opened = []

    def model_at(url, model, *, api_key="test-key", env=None, **settings):
        model = MODELS.get(model, model)
        if extra := {"google": "google.genai", "bedrock": "boto3"}.get(model.partition(":")[0]):
            pytest.importorskip(extra, reason="the provider's extra is not installed")
        if model.startswith("bedrock") and url and url.startswith("http:"):
            # Without TLS, boto sends no API key. It signs with these instead.
            signing = {"AWS_ACCESS_KEY_ID": api_key, "AWS_SECRET_ACCESS_KEY": "fake", "AWS_REGION": "us-east-1"}
            api_key, env = None, env or signing
        definition = ModelDefinition(model=model, base_url=url, **settings)
        opened.append(connect(definition, base_url=url, api_key=api_key, env=env or {}))
        return opened[-1]

    yield model_at
    for model in opened:
        await model.close()
