"""A real MCP server, on the official SDK and in a process of its own.

    with McpServer(tmp_path, [tool("lookup"), tool("send", does="die")]) as server:
        McpToolset("claims", **server.settings)    # `url`, or with transport="stdio", `command`
        server.change("lookup", inputSchema={...})
        assert server.calls[0]["args"] == {...}

A tool is its wire form (`name`, `description`, `inputSchema`, …), so published lists can be served as they are.
It echoes its arguments as structured content, unless it has one of:

    returns   the wire form of its result
    rejects   a JSON-RPC error code to answer with
    does      "hang", "die" (SIGKILL mid-call), "wait" (until `release()`) or "environment"

Run as a program, it needs nothing from this folder, so `command` works from any directory.
"""

import gc
import json
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

# HTTP servers are forked from a process that has the SDK loaded, since importing it takes longer than most tests do.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["mcp.server", "mcp.server.stdio", "uvicorn"])


def tool(name, properties=None, **extra):
    schema = {"type": "object", "properties": properties or {}}
    return {"name": name, "description": f"The {name} tool.", "inputSchema": schema, **extra}


class McpServer:
    """`legacy` speaks the handshake protocols of before 2026. `notices` sends list-changed notices."""

    def __init__(self, folder, tools, *, transport="http", page_size=50, legacy=False, notices=True):
        self.folder = Path(tempfile.mkdtemp(prefix="mcp-", dir=folder))
        self.transport = transport
        self.command = [sys.executable, "-P", __file__, str(self.folder), transport]
        self.url = None
        self._process = None
        self._held = None
        self._state = {"tools": list(tools), "page_size": page_size, "legacy": legacy, "notices": notices}
        self.set()

    @property
    def settings(self):
        """What a toolset's definition needs in order to reach it."""
        return {"url": self.url} if self.transport == "http" else {"command": self.command}

    @property
    def calls(self):
        """Each `{tool, args, meta, headers}`, recorded before the tool acts."""
        return self._records("calls")

    @property
    def pages_listed(self):
        return len(self._records("lists"))

    @property
    def pids(self):
        """One for each time that it was started."""
        return self._records("pids")

    def set(self, **state):
        """Replace `tools` or `page_size`. `status=401` answers each HTTP call so, and `endless` pages for ever."""
        self._state.update(state)
        _write(self.folder / "state", json.dumps(self._state))

    def change(self, name, **fields):
        self.set(tools=[{**entry, **fields} if entry["name"] == name else entry for entry in self._state["tools"]])

    def release(self):
        (self.folder / "released").touch()

    def start(self):
        """Start the HTTP server, at the same address as before if it has run already."""
        self.stop()
        if not self._held:  # bound and never listening, so that nothing else takes the port while the server is down
            self._held = socket.socket()
            self._held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            self._held.bind(("127.0.0.1", 0))
        with socket.create_server(self._held.getsockname(), reuse_port=True) as listener:
            started = len(self.pids)
            self._process = _FORKS.Process(target=_serve, args=(self.folder, "http", listener), daemon=True)
            self._process.start()
        self.url = f"http://127.0.0.1:{self._held.getsockname()[1]}/mcp"
        while len(self.pids) == started:
            assert self._process.is_alive(), "the MCP server did not start"
            time.sleep(0.01)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.join()

    def __enter__(self):
        if self.transport == "http":
            self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        if self._held:
            self._held.close()

    def _records(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def _write(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def _serve(folder, transport, listener=None):
    gc.disable()  # it is short-lived, and this saves part of the imports' time
    import anyio
    import mcp_types as types
    from mcp import MCPError
    from mcp.server import NotificationOptions, Server
    from mcp.server.stdio import stdio_server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
    from mcp.shared.subscriptions import ToolsListChanged

    bus, sessions = InMemorySubscriptionBus(), []

    def state():
        return json.loads((folder / "state").read_text())

    def record(name, value):
        with (folder / name).open("a") as file:
            file.write(json.dumps(value) + "\n")

    async def list_tools(context, params):
        return types.ListToolsResult(tools=[])

    async def raw_pages(context, call_next):
        # Filled in after the SDK's own validation, so that broken tools can be served too.
        result = await call_next(context)
        if context.method != "tools/list":
            return result
        now, first = state(), int((context.params or {}).get("cursor") or 0)
        record("lists", first)
        sessions.append(context.session)
        last = first + now["page_size"]
        page = [
            {k: v for k, v in t.items() if k not in ("does", "returns", "rejects")} for t in now["tools"][first:last]
        ]
        more = {"nextCursor": str(last)} if last < len(now["tools"]) or now.get("endless") else {}
        return {**result, "tools": page, **more}

    async def call_tool(context, params):
        headers = dict(context.request.headers) if context.request else {}
        record("calls", {"tool": params.name, "args": params.arguments, "meta": params.meta, "headers": headers})
        entry = next((t for t in state()["tools"] if t["name"] == params.name), {"rejects": types.INVALID_PARAMS})
        if "rejects" in entry:
            raise MCPError(entry["rejects"], "The server says no.")
        match entry.get("does"):
            case "hang":
                await anyio.sleep_forever()
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "wait":
                while not (folder / "released").exists():
                    await anyio.sleep(0.01)
            case "environment":
                print("noise on stderr", file=sys.stderr, flush=True)
                return types.CallToolResult(content=[], structured_content={**os.environ, "cwd": str(Path.cwd())})
        result = entry.get("returns", {"structuredContent": params.arguments or {}})
        return types.CallToolResult.model_validate({"content": [], **result})

    async def announce_changes():
        known = state()["tools"]
        while state()["notices"]:
            await anyio.sleep(0.02)
            if known != (known := state()["tools"]):
                await bus.publish(ToolsListChanged())
                if state()["legacy"] and sessions:
                    await sessions[-1].send_tool_list_changed()

    server = Server(
        "test",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(bus) if state()["notices"] else None,
        get_tool_input_schema=lambda name: None,
    )
    server.middleware.append(raw_pages)

    async def over_stdio():
        async def handshake_only():
            # The SDK's server would settle on the new protocol at the first probe.
            async for line in anyio.wrap_file(sys.stdin):
                if state()["legacy"] and (message := json.loads(line)).get("method") == "server/discover":
                    error = {"code": types.METHOD_NOT_FOUND, "message": "Method not found"}
                    os.write(
                        stdout, json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}).encode() + b"\n"
                    )
                else:
                    yield line

        stdout = os.dup(1)
        async with stdio_server(stdin=handshake_only()) as streams:
            await server.run(*streams, server.create_initialization_options(NotificationOptions(tools_changed=True)))

    async def over_http():
        import uvicorn
        from starlette.responses import PlainTextResponse

        inner = server.streamable_http_app()

        async def app(scope, receive, send):
            method = dict(scope.get("headers", [])).get(b"mcp-method")
            status = 400 if method and state()["legacy"] else method == b"tools/call" and state().get("status")
            await (PlainTextResponse("No.", status) if status else inner)(scope, receive, send)

        await uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_keep_alive=3600)).serve([listener])

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(announce_changes)
            record("pids", os.getpid())
            await (over_http if transport == "http" else over_stdio)()
            tasks.cancel_scope.cancel()

    anyio.run(main)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2])
