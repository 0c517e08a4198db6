"""Ollama as it is really met: streaming, old, or behind something that passes only `/v1`."""

import asyncio

import pytest

from casework.models.messages import Misconfigured, ModelRequest, TooLong, UserMessage
from support.model_server import Held, ModelServer, Status

SHORT = ModelRequest("Be brief.", "Hello.", [UserMessage("Hello.")])
LONG = ModelRequest("Be brief.", "", [UserMessage("the " * 5000)])
plain_and_streamed = pytest.mark.parametrize("show", [None, lambda _: None], ids=["plain", "streamed"])


class Fixed(ModelServer):
    """Gives each path its own answer, or else serves it as usual."""

    def __init__(self, answers):
        super().__init__(lambda _: "Hello.")
        self.answers = answers

    def _answer(self, received):
        if received.path not in self.answers:
            return super()._answer(received)
        self.received.append(received)
        return self.answers[received.path]


NO_ROUTE = Status(404, {"Content-Type": "text/plain"}, b"404 page not found")
FROM_OLLAMA = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "qwen3",
    "system_fingerprint": "fp_ollama",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}],
}


async def test_text_is_shown_before_the_reply_ends(model_at):
    held, shown = Held(), asyncio.Event()
    with ModelServer(held) as server:
        reply = asyncio.create_task(model_at(server.url, "ollama").reply(SHORT, lambda text: text and shown.set()))
        try:
            await asyncio.wait_for(shown.wait(), 10)
        finally:
            held.go.set()
        assert (await reply).message.text == "Packet 37 lacks the bill."


@plain_and_streamed
async def test_a_reply_whose_counts_overflow_the_window_is_not_used(model_at, show):
    done = {"message": {"content": "1"}, "done": True, "done_reason": "stop"}
    body = Status(200, body=done | {"prompt_eval_count": 16_384, "eval_count": 2})
    with Fixed({"/api/chat": body}) as server, pytest.raises(TooLong):
        await model_at(server.url, "ollama").reply(LONG, show)


@plain_and_streamed
@pytest.mark.parametrize("refusal", [NO_ROUTE, Status(404, body={"error": "not found"}), Status(405), Status(501)])
async def test_a_server_with_only_v1_is_asked_there_from_then_on(model_at, show, refusal):
    with Fixed({"/api/chat": refusal}) as server:
        model = model_at(f"{server.url}/v1", "ollama", thinking=False)
        assert [(await model.reply(LONG, show)).message.text for _ in range(2)] == ["Hello."] * 2
    assert [each.path for each in server.received] == ["/api/chat", *["/v1/chat/completions"] * 2]
    assert server.received[1].body["reasoning_effort"] == "none"
    assert not {"num_ctx", "think"} & set(server.received[1].body)


@plain_and_streamed
async def test_ollamas_own_v1_is_not_trusted_with_a_prompt_that_it_may_cut(model_at, show):
    with Fixed({"/api/chat": NO_ROUTE, "/v1/chat/completions": Status(200, body=FROM_OLLAMA)}) as server:
        model = model_at(server.url, "ollama")
        assert (await model.reply(SHORT)).message.text == "Hello."
        with pytest.raises(Misconfigured, match=r"/api/chat.*openai-compatible"):
            await model.reply(LONG, show)
        server.answers.clear()
        assert (await model.reply(LONG, show)).message.text == "Hello."
    assert server.received[-1].path == "/api/chat"


async def test_a_model_that_ollama_lacks_is_not_looked_for_elsewhere(model_at):
    lacks = Status(404, body={"error": "model 'qwen3' not found"})
    with Fixed({"/api/chat": lacks}) as server, pytest.raises(Misconfigured, match="not found"):
        await model_at(server.url, "ollama").reply(SHORT)
    assert len(server.received) == 1


@plain_and_streamed
@pytest.mark.parametrize("version", ["0.9.3", "0.12.5-rc1"])
async def test_an_old_ollama_is_not_sent_a_prompt_that_it_may_cut_until_it_is_upgraded(model_at, show, version):
    with ModelServer(lambda _: "Hello.") as server:
        model, server.ollama_version = model_at(server.url, "ollama"), version
        assert (await model.reply(SHORT, show)).message.text == "Hello."
        with pytest.raises(Misconfigured, match=r"Upgrade it to 0\.12\.6"):
            await model.reply(LONG, show)
        assert len(server.received) == 1

        server.ollama_version = "0.13.0"
        assert (await model.reply(LONG, show)).message.text == "Hello."
