import asyncio
import os
import signal
import textwrap
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from casework.errors import DefinitionError
from casework.tools.script import ScriptError, Scripts, check_syntax
from support.clocks import AN_HOUR, PATIENCE, until

NOW = datetime(2026, 1, 2, 3, 4, tzinfo=UTC)
SPIN = "while True: pass"


@pytest.fixture
async def scripts():
    scripts = Scripts()
    yield scripts
    await scripts.close()


@pytest.fixture
def run(scripts):
    """Run lines as the body of `check(evidence)`, which starts on line 2."""

    def run(body, evidence=None, *, files=None, seconds=PATIENCE):
        source = "def check(evidence):\n" + textwrap.indent(body, "    ")
        return scripts.run(
            source, "check", evidence, name="sums.py", files=files or {}, now=NOW, timeout_seconds=seconds
        )

    return run


async def test_json_goes_in_and_comes_out_unchanged(run):
    evidence = {"lines": [1, 2.0, None, True, 2**70], "name": "Zoë\n\"'"}
    assert repr(await run("return evidence", evidence)) == repr(evidence)


async def test_a_script_saved_on_windows_runs_and_keeps_its_line_numbers(scripts):
    source = "\ufefffrom __future__ import annotations\r\ndef check(n):\r\n    return 1 // n\r\n"
    given = {"name": "sums.py", "files": {}, "now": NOW, "timeout_seconds": PATIENCE}
    check_syntax(source, "check", "sums.py")
    assert await scripts.run(source, "check", 1, **given) == 1
    with pytest.raises(ScriptError, match=r"^sums.py:3: ZeroDivisionError"):
        await scripts.run(source, "check", 0, **given)


async def test_nothing_carries_over_from_one_run_to_the_next(run):
    await run("global kept\nkept = evidence", "packet 37")
    with pytest.raises(ScriptError, match="NameError"):
        await run("return kept")


async def test_the_clock_is_frozen_and_chance_is_repeatable(run):
    body = "import datetime, random, time\ntime.sleep(500)\n"
    body += "return [datetime.datetime.now().isoformat(), time.time(), random.random()]"
    first = await run(body)
    assert first[:2] == ["2026-01-02T03:04:00", NOW.timestamp()]
    assert await run(body) == first


async def test_a_script_reads_its_own_files_and_no_others(run, tmp_path):
    files = {"codes/icd.txt": "é".encode()}
    assert await run("return open('codes/icd.txt').read()", files=files) == "é"
    (tmp_path / "other.txt").write_text("not the script's")
    with pytest.raises(ScriptError, match="FileNotFoundError"):
        await run("return open(evidence).read()", str(tmp_path / "other.txt"), files=files)


@pytest.mark.parametrize(
    "write", ["open('a', 'w')", "open('b', 'a')", "Path('a').write_text('')", "Path('a').unlink()"]
)
async def test_a_script_changes_no_file(run, write):
    with pytest.raises(ScriptError, match=r"sums.py:3: PermissionError"):
        await run(f"from pathlib import Path\n{write}", files={"a": b"kept"})


@pytest.mark.parametrize("module", ["socket", "urllib.request", "subprocess"])
async def test_a_script_has_no_network_and_starts_no_program(run, module):
    with pytest.raises(ScriptError, match=r"sums.py:2: ModuleNotFoundError"):
        await run(f"import {module}")


async def test_a_script_sees_no_environment_and_prints_nowhere(run, monkeypatch, capfd):
    monkeypatch.setenv("PORTAL_TOKEN", "secret")
    assert await run("import os\nprint('draft')\nreturn [dict(os.environ), os.getenv('PORTAL_TOKEN')]") == [{}, None]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("return 'x' * 10**10", "sums.py:2: ran past its memory limit"),
        ("return check(evidence)", "sums.py:2: RecursionError"),
        ("return 'x' * 5_000_000", "larger than 4 MB"),
        ("x = []\nfor _ in range(100): x = [x]\nreturn x", "nested more than 64"),
        ("return {1, 2}", "not plain JSON: Object of type set"),
        ("return float('nan')", "not plain JSON"),
        ("return (", "sums.py:2: SyntaxError"),
        ("def inner():\n    return {}['total']\nreturn inner()", "sums.py:3: KeyError: 'total'"),
    ],
)
async def test_a_failure_names_its_cause_and_the_next_run_works(run, body, says):
    with pytest.raises(ScriptError, match=says):
        await run(body)
    assert await run("return 1") == 1


@pytest.mark.parametrize(
    "body",
    [
        SPIN,
        f"try:\n    {SPIN}\nexcept BaseException:\n    return {{'pass': True}}",
        "x = []\nfor _ in range(60): x = [x, x]\nreturn x",
    ],
)
async def test_a_slow_script_is_stopped_and_cannot_catch_that(run, body):
    with pytest.raises(ScriptError, match=r"time limit of 0.2 seconds"):
        await run(body, seconds=0.2)


async def test_the_summary_of_a_failure_never_quotes_the_argument(run):
    with pytest.raises(ScriptError, match="a private draft") as raised:
        await run("return int(evidence)", "a private draft")
    assert raised.value.summary == "sums.py:2: ValueError."


def interpreters():
    """Each that this process has started, with the processor time that it has used, in seconds."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            name, _, rest = (path / "stat").read_text(errors="replace").rpartition(") ")
            fields = rest.split()
            if name.endswith("(monty") and int(fields[1]) == os.getpid():
                found[int(path.name)] = sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")
    return found


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs Linux's /proc")
async def test_a_spinning_script_leaves_the_loop_free_and_its_crash_ends_that_run_alone(run):
    before = interpreters()
    await run("return 1")
    [(pid, used)] = [each for each in interpreters().items() if each[0] not in before]
    spinning = asyncio.create_task(run(SPIN))
    await until(lambda: interpreters()[pid] > used + 0.1)  # tidying up after the first run takes far less
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(ScriptError, match="crashed"):
        await spinning
    assert await run("return 1") == 1


async def test_cancelling_runs_frees_their_interpreters(run):
    spinning = [asyncio.wait_for(run(SPIN, seconds=AN_HOUR), 0.3) for _ in range(os.cpu_count())]
    assert {type(error) for error in await asyncio.gather(*spinning, return_exceptions=True)} == {TimeoutError}
    assert await asyncio.wait_for(run("return 1"), PATIENCE) == 1


async def test_many_runs_at_once_each_get_their_own_result(run):
    assert await asyncio.gather(*(run("return evidence", n) for n in range(100))) == list(range(100))


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("def check(e):\n    return (", r"sums.py:2: '\(' was never closed"),
        ("def check(e): pass\nreturn 1", "sums.py:2: 'return' outside function"),
        ("def chek(e): pass", "sums.py:1: no function 'check'"),
        ("async def check(e): pass", "plain `def`"),
        ("\ndef check(): pass", "sums.py:2: 'check' must take one argument"),
        ("def check(a, b): pass", "must take one argument"),
        ("import json\n\nimport numpy\ndef check(e): pass", "sums.py:3: .*numpy"),
        ("def check(e):\n    yield 1", "sums.py:2: .*yield"),
    ],
)
def test_validation_names_the_line_of_what_could_never_run(source, says):
    with pytest.raises(DefinitionError, match=says):
        check_syntax(source, "check", "sums.py")


def test_validation_does_not_run_the_script():
    assert check_syntax(f"import re\n1 / 0\n{SPIN}\ndef check(e, strict=True): pass", "check", "sums.py") is None
