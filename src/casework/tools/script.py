"""Users' pure functions, run in Monty: a Python interpreter that can reach only what it is handed.

Each run is a fresh session in a worker process, so nothing carries over and a crash ends that run alone.
"""

import ast
import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import pydantic_monty as monty

from casework.errors import CaseworkError, DefinitionError
from casework.threads import parse_python
from casework.values import MAX_DEPTH, Json, too_deep

MEMORY_BYTES = 256 * 1024 * 1024
RECURSION_DEPTH = 200
FILE_OPERATIONS = 1000
RESULT_BYTES = 4 * 1024 * 1024
CAUSE_CHARACTERS = 300

# The interpreter stops itself at the time limit, except inside one long built-in call. That is stopped from outside.
_GRACE_SECONDS = 1.0

# The result becomes text inside the sandbox, where the limits apply: a small value that holds one list many times
# over can be vast when written out.
_CALL = """
import json as _casework_json
_casework_result = {function}(_casework_json.loads(_casework_argument))
_casework_json.dumps(_casework_result, allow_nan=False, ensure_ascii=False, separators=(",", ":"))[:{most}]
"""
_LINES_TO_RESULT = 4

_FUTURE_IMPORT = re.compile(r"^from __future__ import [\w, ]+", re.MULTILINE)

_READS = {
    *("open", "Path.read_text", "Path.read_bytes", "Path.exists", "Path.is_file", "Path.is_dir", "Path.is_symlink"),
    *("Path.iterdir", "Path.scan", "Path.resolve", "Path.absolute", "os.getenv", "os.environ"),
}


class ScriptError(CaseworkError):
    def __init__(self, summary: str, detail: str = "") -> None:
        super().__init__(f"{summary}: {detail}" if detail else f"{summary}.")
        self.summary = f"{summary}."
        """The line and the kind of failure. Unlike the whole message, it cannot quote what the script was given."""


class Scripts:
    """A pool of interpreters, one for each core at most, started on first use."""

    def __init__(self) -> None:
        self._pool: monty.AsyncMonty | None = None
        self._starting = asyncio.Lock()

    async def run(
        self,
        source: str,
        function: str,
        argument: Json,
        *,
        name: str,
        files: Mapping[str, bytes],
        now: datetime,
        timeout_seconds: float,
    ) -> Json:
        """Return `function(argument)`. Time spent waiting for a free interpreter does not count against the limit."""
        if not function.isidentifier():
            raise ScriptError(f"{name}: '{function}' is not a function's name")
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": timeout_seconds,
            "max_memory": MEMORY_BYTES,
            "max_recursion_depth": RECURSION_DEPTH,
            "max_suspensions": FILE_OPERATIONS,
        }
        frozen: monty.OSPolicy = {"datetime": now, "sleep": "zero", "random_start": {"seed": 0}}
        try:
            pool = await self._started()
            async with (
                pool.checkout(script_name=name, limits=limits, os_policy=frozen) as session,
                asyncio.timeout(timeout_seconds + _GRACE_SECONDS),
            ):
                text = await session.feed_run(
                    _clean(source) + "\n" + _CALL.format(function=function, most=RESULT_BYTES + 1),
                    inputs={"_casework_argument": json.dumps(argument)},
                    print_callback=_discard,
                    os=_read_only(files),
                )
        except (monty.MontyError, OSError, RuntimeError, ValueError, TypeError) as error:
            failure = _failure(error, name, function, _clean(source).count("\n") + 1, timeout_seconds)
        else:
            return _result(text, name)
        raise failure

    async def close(self) -> None:
        async with self._starting:
            pool, self._pool = self._pool, None
            if pool:
                await pool.__aexit__(None, None, None)

    async def _started(self) -> monty.AsyncMonty:
        async with self._starting:
            self._pool = self._pool or await monty.AsyncMonty().__aenter__()
            return self._pool


def check_syntax(source: str, function: str, name: str) -> None:
    """Refuse a script that could never be called. Of the script's own code, only its imports are run."""
    source = _clean(source)
    try:
        tree = parse_python(source)
        compile(tree, name, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise DefinitionError(f"{name}:{error.lineno or 1}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError):
        raise DefinitionError(f"{name}:1: this cannot be read as Python.") from None
    _check_signature(tree, function, name)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    with monty.Monty(max_processes=1, request_timeout=30) as pool, pool.checkout(script_name=name) as session:
        for node in imports:
            with _refusing(name, node.lineno - 1):
                session.feed_run(ast.unparse(node), print_callback=_discard)
        # Monty compiles all of a snippet before it runs any, and `feed_start` returns at the first call to the host.
        with _refusing(name, -1):
            session.feed_start("_casework_stop()\n" + _FUTURE_IMPORT.sub("pass", source))


@contextmanager
def _refusing(name: str, line_offset: int) -> Iterator[None]:
    try:
        yield
    except monty.MontyError as error:
        line = max(1, max(_lines(error), default=1) + line_offset)
        raise DefinitionError(f"{name}:{line}: a script cannot use this ({error}).") from None


def _check_signature(tree: ast.Module, function: str, name: str) -> None:
    found = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == function]
    if not found:
        raise DefinitionError(f"{name}:1: no function '{function}'. Define it with a plain `def`, at the top level.")
    takes = found[-1].args
    positional = len(takes.posonlyargs) + len(takes.args)
    if positional - len(takes.defaults) > 1 or not (positional or takes.vararg) or None in takes.kw_defaults:
        raise DefinitionError(f"{name}:{found[-1].lineno}: '{function}' must take one argument.")


def _clean(source: str) -> str:
    return source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _discard(_stream: str, _text: str) -> None:
    pass


def _read_only(files: Mapping[str, bytes]) -> monty.OsHandler:
    memory = monty.OSAccess([monty.MemoryFile(path, content) for path, content in files.items()])

    def handle(*, name: monty.OsFunction, args: tuple[Any, ...], kwargs: dict[str, Any], **rest: Any) -> Any:
        if name not in _READS or (name == "open" and set(args[1]) - set("rbt")):
            raise PermissionError("a script can only read its own files")
        return memory(name=name, args=args, kwargs=kwargs, **rest)

    return handle


def _lines(error: Exception) -> list[int]:
    """Outermost first."""
    if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        return [frame.line for frame in error.traceback()]
    return []


def _failure(error: Exception, name: str, function: str, last_line: int, seconds: float) -> ScriptError:
    lines = _lines(error)
    own = [line for line in lines if line <= last_line]
    place = f"{name}:{own[-1]}" if own else name
    cause = error.exception() if isinstance(error, monty.MontyError) else error
    detail = str(cause)[:CAUSE_CHARACTERS]
    if isinstance(cause, TimeoutError) or (isinstance(error, monty.MontyCrashedError) and error.timed_out):
        return ScriptError(f"{place}: ran past its time limit of {seconds:g} seconds")
    if isinstance(error, monty.MontyCrashedError):
        return ScriptError(f"{place}: the interpreter crashed")
    if isinstance(error, monty.MontySyntaxError) and lines and not own:
        return ScriptError(f"{name}:{last_line}: SyntaxError", "the script ends in the middle of a statement")
    if isinstance(cause, MemoryError):
        return ScriptError(f"{place}: ran past its memory limit of {MEMORY_BYTES >> 20} MB")
    if isinstance(error, monty.MontyRuntimeError) and lines == [last_line + _LINES_TO_RESULT]:
        return ScriptError(f"{place}: '{function}' returned something that is not plain JSON", detail)
    return ScriptError(f"{place}: {type(cause).__name__}", detail)


def _result(text: object, name: str) -> Json:
    if not isinstance(text, str):
        raise ScriptError(f"{name}: the script ended before its function was called")
    if len(text.encode()) > RESULT_BYTES:
        raise ScriptError(f"{name}: the result is larger than {RESULT_BYTES >> 20} MB")
    try:
        result = json.loads(text)
    except (ValueError, RecursionError):
        raise ScriptError(f"{name}: the result is not plain JSON") from None
    if too_deep(result):
        raise ScriptError(f"{name}: the result is nested more than {MAX_DEPTH} deep")
    return result
