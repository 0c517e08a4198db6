"""A project folder that a test writes, and drives through the real command line."""

import io
import json
import os
import shutil
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from casework.cli.app import run
from casework.testing.models import ACTIVE, ScriptedModel
from casework.values import Json

_MODEL = """\
from pathlib import Path

from casework.testing.models import ACTIVE


def reply(request):
    return ACTIVE[str(Path(__file__).parent)](request)
"""


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Json:
        return json.loads(self.out)

    def __getitem__(self, key: str | int) -> Json:
        return self.json[key]


class Project:
    """Its `default` model is `model`. Commands run in this process, one at a time, on the real engine."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder, self.env = folder.absolute(), dict(env or {})
        self.model = ACTIVE[str(self.folder)] = ScriptedModel()
        self.write("scripted_model.py", _MODEL)
        self.settings()

    def copy(self, source: Path) -> None:
        """Take another project's files, less its state and secrets, and put each of its models on the script."""
        shutil.copytree(source, self.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        settings = yaml.safe_load((self.folder / "casework.yaml").read_text(encoding="utf-8"))
        self.settings(**settings | {"models": {alias: {} for alias in settings.get("models", ())}})

    def write(self, path: str, content: str | bytes | Json) -> Path:
        """Text is dedented, and a mapping is written as YAML."""
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(json.loads(json.dumps(content)), sort_keys=False)
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return file

    def settings(self, models: Mapping[str, Json] | None = None, **more: Json) -> None:
        """Write casework.yaml. A model that names no other is the scripted one."""
        scripted = {"python": "scripted_model.py:reply"}
        given = {"default": {}, **(models or {})}
        full = {
            alias: model if {"model", "python"} & model.keys() else scripted | model for alias, model in given.items()
        }
        self.write("casework.yaml", {"format": 1, **more, "models": full})

    def agent(self, name: str, instructions: str | None = None, **card: Json) -> None:
        """The instructions are "You are NAME." unless given."""
        front = yaml.safe_dump(json.loads(json.dumps(card)), sort_keys=False) if card else ""
        self.write(f"agents/{name}.md", f"---\n{front}---\n{instructions or f'You are {name}.'}\n")

    def workflow(self, name: str, *steps: Json, **more: Json) -> None:
        self.write(f"workflows/{name}.yaml", {**more, "steps": steps})

    def policy(self, *rules: Json) -> None:
        self.write("policy.yaml", {"rules": rules})

    def __call__(self, *arguments: object) -> Result:
        """Run a command with --json."""
        return self.text("--json", *arguments)

    def text(self, *arguments: object) -> Result:
        """Run a command as a person would. The environment's own CASEWORK_ settings are not used."""
        out, err = io.StringIO(), io.StringIO()
        with _environment(self.env), redirect_stdout(out), redirect_stderr(err):
            code = run(["-C", str(self.folder), *map(str, arguments)])
        return Result(code, out.getvalue(), err.getvalue())


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Touches only what differs. `mock.patch.dict` empties the environment for a moment, under every other thread."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CASEWORK_") and name not in settings]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        yield
