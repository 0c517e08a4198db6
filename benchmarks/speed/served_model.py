"""The scripted model behind Chat Completions, on a loopback port that this program prints."""

import asyncio
import json
import socket

import uvicorn
from work import think


async def app(scope, receive, send):
    body, more = b"", True
    while more:
        event = await receive()
        body, more = body + event.get("body", b""), event.get("more_body")
    request = json.loads(body)
    calls = [call for message in request["messages"] for call in message.get("tool_calls") or ()]
    last = json.loads(calls[-1]["function"]["arguments"]) if calls else None
    reply = await think(request["messages"][0]["content"], last)
    if isinstance(reply, str):
        choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    else:
        function = {"name": request["tools"][0]["function"]["name"], "arguments": json.dumps(reply)}
        call = {"id": f"c{len(calls)}", "type": "function", "function": function}
        choice = {
            "message": {"role": "assistant", "content": None, "tool_calls": [call]},
            "finish_reason": "tool_calls",
        }
    usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 512, "total_tokens": len(body) // 4 + 512}
    completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted", "usage": usage}
    answer = json.dumps(completion | {"choices": [{"index": 0, **choice}]}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": answer})


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(listener.getsockname()[1], flush=True)
        config = uvicorn.Config(app, lifespan="off", log_level="error", timeout_keep_alive=600)
        asyncio.run(uvicorn.Server(config).serve([listener]))
