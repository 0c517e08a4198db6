"""For tests of what a model is sent."""

import json
import os
from pathlib import Path

import pytest

from casework.models.messages import AssistantMessage, ToolResult

SMALL = {"default": {"context_tokens": 8000}}
SMALL_WINDOW = (8000 - 2000) * 3
"""In bytes, less the reply's share."""


def allow(target="tool:*", subject="organization"):
    return {"subject": subject, "target": target, "effect": "allow"}


def approval(target, subject="organization", **terms):
    return {"subject": subject, "target": target, "effect": "approval", "group": "leads", **terms}


def results(request):
    return [json.loads(text) for text in request.results]


def last(request):
    return json.loads(request.results[-1])


def size(request):
    """The bytes of all the text in a request, counted here and not by the product."""
    specs = [spec.name + spec.description + json.dumps(spec.schema) for spec in request.specs]
    calls = [c.name + json.dumps(c.args) for m in request.messages if isinstance(m, AssistantMessage) for c in m.calls]
    return len("".join([request.instructions, *specs, *calls, *(m.text for m in request.messages)]).encode())


def is_paired(request):
    """Each call is followed by exactly its own result, and no result stands alone."""
    waiting = []
    for message in request.messages:
        if isinstance(message, ToolResult):
            if not waiting or waiting.pop(0) != message.call_id:
                return False
        elif waiting:
            return False
        elif isinstance(message, AssistantMessage):
            waiting = [call.id for call in message.calls]
    return not waiting


def following(script):
    """A model that is a generator: it yields a reply, and is sent the next request. Compaction can't confuse it."""
    running = []

    def reply(request):
        if running:
            return running[0].send(request)
        running.append(script(request))
        return next(running[0])

    return reply


def sample(*path):
    if not (samples := os.environ.get("CASEWORK_TEST_SAMPLES")):
        pytest.skip("CASEWORK_TEST_SAMPLES is unset")
    return Path(samples, *path)


def on_the_wire(project, server, provider="anthropic:claude-sonnet-4-5", **more):
    project.settings({"default": {"model": provider, "base_url": server.url, "api_key": "k", **more}})
