"""Carries Chat Completions over Ollama's own API.

Ollama's `/v1` runs in the server's window, 4,096 tokens on most machines, and silently drops what does not fit. Only
`/api/chat` takes a window, and can be told to refuse instead. A server that lacks it is asked at `/v1`.
"""

import json
import re
import uuid
from collections.abc import AsyncIterator, Callable

import httpx2

from casework.models.messages import Misconfigured
from casework.models.tokens import BYTES_PER_TOKEN
from casework.values import Json, JsonObject

_TOO_LONG = re.compile("exceeds (the )?(available |maximum )?context|longer than the context")
_NO_ROUTE = (403, 404, 405, 501)
_FINGERPRINT = re.compile(rb'"system_fingerprint": ?"fp_ollama"')
_VERSION = re.compile(r'"version": ?"(\d+)\.(\d+)\.(\d+)')
_SMALLEST_WINDOW = 2048
"""The default of Ollama's older versions."""
_REFUSES_SINCE = (0, 12, 6)
"""The first version that can be told to refuse a prompt that does not fit."""
_HEAD = {"id": "ollama", "created": 1, "model": "ollama"}


def native(http: httpx2.AsyncClient) -> httpx2.AsyncClient:
    """A client for OpenAI's SDK, which sends through `http`."""
    return httpx2.AsyncClient(transport=_Native(http), timeout=http.timeout, trust_env=False)


class _Native(httpx2.AsyncBaseTransport):
    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http = http
        self._only_v1 = False
        self._is_recent = False

    async def aclose(self) -> None:
        await self._http.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        asked = json.loads(await request.aread())
        if not self._only_v1 and (response := await self._at_api(request, _request(asked))):
            return response
        return await self._at_v1(request, asked)

    async def _post(self, request: httpx2.Request, path: str, body: JsonObject) -> httpx2.Response:
        headers = {"authorization": request.headers["authorization"]}
        sent = self._http.build_request("POST", request.url.copy_with(path=path), json=body, headers=headers)
        return await self._http.send(sent, stream=True)

    async def _at_api(self, request: httpx2.Request, body: JsonObject) -> httpx2.Response | None:
        """None if the server has no such route."""
        api = request.url.path.removesuffix("/chat/completions").removesuffix("/v1") + "/api"
        window = body["options"]["num_ctx"]
        if len(request.content) > window and not self._is_recent:  # a token is at least a byte
            headers = {"authorization": request.headers["authorization"]}
            version = await self._http.get(request.url.copy_with(path=f"{api}/version"), headers=headers)
            if not version.is_success and version.status_code not in _NO_ROUTE:
                return httpx2.Response(version.status_code, headers=_kept(version), content=version.content)
            _refuse_if_old(version.text)
            self._is_recent = True
        response = await self._post(request, f"{api}/chat", body)
        if body["stream"] and response.status_code == 200:
            events = _Events(response, window)
            return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=events)
        try:
            content = await response.aread()
        finally:
            await response.aclose()
        status, reply = response.status_code, _unless_cut(_parsed(content), window)
        match reply:
            case {"error": str(message)} if status not in _NO_ROUTE or "model" in message:
                error = _error(message)
                return httpx2.Response(400 if error["code"] else status, headers=_kept(response), json={"error": error})
            case {"message": dict(), "done": True}:
                return httpx2.Response(status, json=_completion(reply))
            case {"choices": list()}:  # it serves Chat Completions at any path
                self._only_v1 = True
        return None if status in _NO_ROUTE else httpx2.Response(status, headers=_kept(response), content=content)

    async def _at_v1(self, request: httpx2.Request, asked: JsonObject) -> httpx2.Response:
        body = {name: value for name, value in asked.items() if name not in ("num_ctx", "think")}
        if (think := asked.get("think")) is not None:
            body["reasoning_effort"] = {True: "medium", False: "none"}.get(think, think)
        response = await self._post(request, request.url.path, body)
        if response.status_code < 500:
            self._only_v1 = response.status_code not in _NO_ROUTE
        may_be_cut = len(request.content) > _SMALLEST_WINDOW * BYTES_PER_TOKEN
        stream = _Passed(response, self._refuse_v1 if may_be_cut else None)
        return httpx2.Response(response.status_code, headers=_kept(response), stream=stream)

    def _refuse_v1(self) -> None:
        self._only_v1 = False  # or a resumed run would not find a mended proxy
        raise Misconfigured(
            "Ollama answers only at /v1 here, where it can drop the start of a prompt without a word. Have the proxy "
            "pass /api/chat, or use `openai-compatible` with the server's real window as `context_tokens`."
        )


class _Passed(httpx2.AsyncByteStream):
    """A reply from `/v1`, as it came. `refuse` is called if Ollama itself made it, and not some other server."""

    def __init__(self, response: httpx2.Response, refuse: Callable[[], None] | None) -> None:
        self._response, self._refuse = response, refuse

    async def aclose(self) -> None:
        await self._response.aclose()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        seen = b""
        async for received in self._response.aiter_bytes():
            seen = seen[-64:] + received
            if self._refuse and _FINGERPRINT.search(seen):
                await self.aclose()
                self._refuse()
            yield received


class _Events(httpx2.AsyncByteStream):
    """Lines of JSON, as server-sent events."""

    def __init__(self, response: httpx2.Response, window: int) -> None:
        self._response, self._window = response, window

    async def aclose(self) -> None:
        await self._response.aclose()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        calls = 0
        async for line in self._lines():
            piece = _unless_cut(_parsed(line), self._window)
            if not isinstance(piece, dict):
                if line.strip():
                    return  # with no ending, the stream counts as lost
                continue
            if "error" in piece:
                chunk: JsonObject = {"error": _error(str(piece["error"]))}
            else:
                delta = _said(piece.get("message", {}), calls)
                calls += len(delta.get("tool_calls", ()))
                choice = {"index": 0, "delta": delta, "finish_reason": _ending(piece, calls)}
                chunk = _HEAD | {"object": "chat.completion.chunk", "choices": [choice], "usage": _usage(piece)}
            yield f"data: {json.dumps(chunk)}\n\n".encode()

    async def _lines(self) -> AsyncIterator[bytes]:
        rest = b""
        async for received in self._response.aiter_bytes():
            *lines, rest = (rest + received).split(b"\n")  # `aiter_lines` also splits at characters that text can hold
            for line in lines:
                yield line
        yield rest


def _refuse_if_old(answer: str) -> None:
    """Other servers give no version, and a build from source gives 0.0.0."""
    found = _VERSION.search(answer)
    if found and (0, 0, 0) < tuple(map(int, found.groups())) < _REFUSES_SINCE:
        version = ".".join(found.groups())
        raise Misconfigured(f"Ollama {version} can drop part of a long prompt. Upgrade it to 0.12.6 or later.")


def _kept(response: httpx2.Response) -> dict[str, str]:
    return {k: v for k, v in response.headers.items() if k not in ("content-length", "content-encoding")}


def _unless_cut(reply: Json, window: int) -> Json:
    """Counts that overflow the window show that text was dropped, as an old Ollama does to make room for its reply."""
    match reply:
        case {"prompt_eval_count": int(sent), "eval_count": int(made)} if sent + made > window + 1 or sent >= window:
            return {"error": "The prompt and its reply were longer than the context, so Ollama dropped part of them."}
    return reply


def _request(body: JsonObject) -> JsonObject:
    names = {call["id"]: call["function"]["name"] for each in body["messages"] for call in each.get("tool_calls", ())}
    options: JsonObject = {name: body[name] for name in ("num_ctx", "temperature") if name in body}
    options["num_predict"] = body.get("max_tokens") or body["max_completion_tokens"]
    request: JsonObject = {name: body[name] for name in ("model", "tools", "think") if name in body}
    if schema := body.get("response_format", {}).get("json_schema"):
        request["format"] = schema["schema"]
    messages = [_message(each, names) for each in body["messages"]]
    stream = bool(body.get("stream"))
    return request | {"messages": messages, "options": options, "stream": stream, "truncate": False, "shift": False}


def _message(message: JsonObject, names: dict[str, str]) -> JsonObject:
    content = message.get("content") or ""
    blocks: list[JsonObject] = [{"text": content}] if isinstance(content, str) else content
    text = "\n".join(block["text"] for block in blocks if "text" in block)
    optional = {
        "images": [block["image_url"]["url"].partition(",")[2] for block in blocks if "image_url" in block],
        "thinking": message.get("reasoning"),
        "tool_calls": [_call(call) for call in message.get("tool_calls", ())],
        "tool_call_id": message.get("tool_call_id"),
        "tool_name": names.get(message.get("tool_call_id", "")),
    }
    return {"role": message["role"], "content": text} | {name: value for name, value in optional.items() if value}


def _call(call: JsonObject) -> JsonObject:
    arguments = _parsed(call["function"]["arguments"])
    function = {"name": call["function"]["name"], "arguments": arguments if isinstance(arguments, dict) else {}}
    return {"id": call["id"], "function": function}


def _completion(reply: JsonObject) -> JsonObject:
    message = _said(reply["message"], 0)
    choice = {"index": 0, "message": message, "finish_reason": _ending(reply, len(message.get("tool_calls", ())))}
    return _HEAD | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}


def _said(message: JsonObject, earlier_calls: int) -> JsonObject:
    calls = [
        {
            "index": index,
            "id": call.get("id") or f"call_{uuid.uuid4().hex}",
            "type": "function",
            "function": {"name": call["function"]["name"], "arguments": json.dumps(call["function"]["arguments"])},
        }
        for index, call in enumerate(message.get("tool_calls") or (), earlier_calls)
    ]
    parts = {"content": message.get("content"), "reasoning": message.get("thinking"), "tool_calls": calls}
    return {"role": "assistant"} | {name: value for name, value in parts.items() if value}


def _ending(reply: JsonObject, calls: int) -> str | None:
    reason: str | None = reply.get("done_reason")
    return "tool_calls" if calls and reason == "stop" else reason


def _usage(reply: JsonObject) -> JsonObject | None:
    if not reply.get("done"):
        return None
    sent, made = reply.get("prompt_eval_count", 0), reply.get("eval_count", 0)
    return {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}


def _error(message: str) -> JsonObject:
    return {"message": message, "code": "context_length_exceeded" if _TOO_LONG.search(message) else None}


def _parsed(text: str | bytes) -> Json:
    try:
        return json.loads(text)
    except ValueError:
        return None
