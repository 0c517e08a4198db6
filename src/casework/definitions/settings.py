"""casework.yaml"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from casework.definitions.base import Connection, Count, Definition, Identifier, Key, Seconds, fault, matching
from casework.errors import unknown
from casework.values import Json

FORMAT = 1
PROVIDERS = ("anthropic", "openai", "google", "bedrock", "azure", "ollama", "openai-compatible")
AUDIO_PROVIDERS = ("openai", "openai-compatible")
_OWN_FIELDS = {
    None: {"python", "context_tokens", "max_tokens", "price", "requests_per_minute", "fallback", "stream"},
    "transcription": {"usd_per_minute"},
    "speech": {"usd_per_million_characters"},
}


class SetupValue(Definition):
    type: Literal["secret", "string", "number", "boolean", "select"] = "string"
    label: str = ""
    required: bool = True
    default: Json = None
    options: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.type == "select") != bool(self.options):
            raise fault("`type: select` and `options` go together.", "options")
        if self.type == "secret" and self.default is not None:
            raise fault("a secret has no default, because this file is shared. Put it in .env.", "default")
        return self


class Price(Definition):
    """USD for a million tokens."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]


class ModelDefinition(Definition):
    model: str | None = None
    """`provider:name`."""
    python: Annotated[str, matching(r"[\w/-]+\.py:\w+", "must be FILE.py:FUNCTION.")] | None = None
    base_url: Connection | None = None
    api_key: Connection | None = None
    context_tokens: Annotated[int, Field(ge=1024)] = 128_000
    max_tokens: Count | None = None
    price: Price | None = None
    requests_per_minute: Count | None = None
    timeout_seconds: Seconds = 300
    fallback: tuple[str, ...] = ()
    """Other models of this project, tried in order while this one is unavailable."""
    stream: bool = True
    """False for an endpoint that refuses to stream."""
    audio: Literal["transcription", "speech"] | None = None
    """What it does for a card's `voice`. Such a model can do nothing else."""
    usd_per_minute: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    usd_per_million_characters: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None

    @property
    def name(self) -> str:
        return self.model or f"python:{self.python}"

    @property
    def reply_tokens(self) -> int:
        return self.max_tokens or min(8192, self.context_tokens // 4)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.model is None) == (self.python is None):
            raise fault("a model has either `model: provider:name` or `python: FILE.py:FUNCTION`.")
        for kind, fields in _OWN_FIELDS.items():
            if kind != self.audio and (field := min(fields & self.model_fields_set, default=None)):
                whose = f"with `audio: {kind}`" if kind else "with no `audio`"
                raise fault(f"`{field}` is for a model {whose}.", field)
        if self.reply_tokens > self.context_tokens // 2:
            raise fault("`max_tokens` can be at most half of `context_tokens`.", "max_tokens")
        if self.model is None:
            if self.base_url or self.api_key:
                raise fault("a Python model has no `base_url` or `api_key`.")
            return self
        provider, _, name = self.model.partition(":")
        if not name:
            raise fault(f"'{self.model}' must be provider:name, like anthropic:claude-sonnet-5-5.", "model")
        if provider not in PROVIDERS:
            raise fault(unknown("provider", provider, PROVIDERS), "model")
        if self.audio and provider not in AUDIO_PROVIDERS:
            raise fault(f"an audio model's provider is {' or '.join(AUDIO_PROVIDERS)}.", "model")
        if provider == "openai-compatible" and not self.base_url:
            raise fault("an openai-compatible model needs `base_url`.", "model")
        return self


class Settings(Definition):
    format: Count = FORMAT
    name: str = "project"
    setup: dict[Identifier, SetupValue] = Field(default_factory=dict)
    models: dict[Key, ModelDefinition] = Field(default_factory=dict)
    notify: dict[Key, tuple[Connection, ...]] = Field(default_factory=dict)
    """For each reviewer group, the Apprise URLs that are told of its approvals."""

    @model_validator(mode="before")
    @classmethod
    def _readable(cls, data: Json) -> Json:
        if isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise fault(f"this Casework reads formats up to {FORMAT}. Upgrade it.", "format")
        return data
