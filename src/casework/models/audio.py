"""Models that turn speech into text and text into speech, at OpenAI-compatible audio endpoints."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import httpx2
import openai
from pydantic_ai import exceptions as wire
from pydantic_core import from_json

from casework.definitions.settings import ModelDefinition
from casework.models import sounds
from casework.models.clients import Endpoint
from casework.models.clients.openai import sdk_for
from casework.models.failures import classify
from casework.models.messages import ModelError
from casework.models.prices import MILLION

T = TypeVar("T")

MAX_TRANSCRIPT_BYTES = 2**21
MAX_SPEECH_BYTES = 2**26
"""For one request. Its 4,096 characters take about 13 MB."""


@dataclass(frozen=True)
class Transcript:
    text: str
    seconds: float | None
    """The length that the endpoint says it charges for."""


class AudioModel:
    def __init__(self, endpoint: Endpoint, definition: ModelDefinition) -> None:
        self._sdk, self._name, self._definition = sdk_for(endpoint), endpoint.name, definition

    def usd(self, amount: float) -> float | None:
        """For so many seconds heard, or so many characters spoken."""
        per_minute, per_million = self._definition.usd_per_minute, self._definition.usd_per_million_characters
        if per_minute is not None:
            return math.ceil(amount) * per_minute / 60
        return None if per_million is None else amount * per_million / MILLION

    async def transcribe(self, recording: sounds.Recording, language: str | None) -> Transcript:
        async def send() -> Transcript:
            async with self._sdk.audio.transcriptions.with_streaming_response.create(
                model=self._name,
                file=(f"recording.{recording.format}", recording.content, f"audio/{recording.format}"),
                language=language or openai.omit,
                response_format="json",
            ) as response:
                body = from_json(await _read(response.http_response, MAX_TRANSCRIPT_BYTES), allow_inf_nan=False)
            seconds = (body.get("usage") or {}).get("seconds")
            return Transcript(body["text"].strip(), None if seconds is None else max(float(seconds), 0))

        return await self._attempt(send)

    async def speak(self, text: str, voice: str) -> sounds.Wave:
        async def send() -> sounds.Wave:
            async with self._sdk.audio.speech.with_streaming_response.create(
                model=self._name, input=text, voice=voice, response_format="wav"
            ) as response:
                return sounds.Wave.read(await _read(response.http_response, MAX_SPEECH_BYTES))

        return await self._attempt(send)

    async def aclose(self) -> None:
        await self._sdk.close()

    async def _attempt(self, send: Callable[[], Awaitable[T]]) -> T:
        name, seconds = self._definition.name, self._definition.timeout_seconds
        failure: ModelError
        try:
            async with asyncio.timeout(seconds):
                return await send()
        except Exception as error:
            failure = classify(_as_wire(error, name), name, seconds)
        raise failure  # outside the handler, so that it holds no reference to the provider's own message


def _as_wire(error: Exception, name: str) -> Exception:
    mapped: Exception
    match error:
        case openai.APIStatusError(code="insufficient_quota"):
            mapped = wire.ModelQuotaExceededError(name, "")
        case openai.APIStatusError():
            mapped = wire.ModelHTTPError(error.status_code, name, headers=error.response.headers)
        case openai.APITimeoutError() | httpx2.TimeoutException():
            mapped = wire.ModelTimeoutError(name, "")
        case openai.APIConnectionError() | httpx2.TransportError():
            mapped = wire.ModelConnectionError(name, "")
        case _:
            return error
    mapped.__cause__ = error
    return mapped


async def _read(response: httpx2.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            raise OverflowError
    return bytes(body)
