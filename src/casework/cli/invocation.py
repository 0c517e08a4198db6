"""One run of the command: its folder, its person and its output."""

import json
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from casework.errors import UsageError

if TYPE_CHECKING:
    from casework.service.access import Acting
    from casework.service.deployment import Deployment

T = TypeVar("T")

INTERRUPTED = 130
_EXIT_CODES = {"completed": 0, "answered": 0, "paused": 3, "running": 3, "blocked": 4}


class Invocation:
    def __init__(self) -> None:
        self.started_in = self.folder = Path.cwd()
        self.json = False
        self.name: str | None = None
        self._answered = False

    @classmethod
    def of(cls, context: typer.Context) -> "Invocation":
        return context.ensure_object(cls)

    def configure(self, folder: Path, as_json: bool, name: str | None) -> None:
        self.folder, self.json, self.name = folder.absolute(), as_json, name and name.strip()
        if name is not None and not (self.name and name.isprintable()):
            raise UsageError("--as needs a person's name.")

    @property
    def acting(self) -> "Acting":
        from casework.service.access import Acting

        return Acting.local_admin(self.name)

    @cached_property
    def env(self) -> dict[str, str]:
        """The process's environment, over the project's `.env`."""
        from dotenv import dotenv_values

        try:
            saved = dotenv_values(self.folder / ".env", encoding="utf-8-sig", interpolate=False)
        except UnicodeDecodeError:
            raise UsageError(".env is not UTF-8 text. Save it as UTF-8.") from None
        return {**{name: value for name, value in saved.items() if value is not None}, **os.environ}

    @property
    def command(self) -> str:
        """How to type another command for this project."""
        import shlex

        return (
            "casework"
            if self.folder == self.started_in
            else f"casework -C {shlex.quote(os.path.relpath(self.folder, self.started_in))}"
        )

    def path(self, given: Path) -> Path:
        """A file to read, from where the command was typed or else from the project folder."""
        here = self.started_in / given
        return here if here.exists() or not (self.folder / given).exists() else self.folder / given

    def wait(self, work: Awaitable[T]) -> T:
        """Run a command's work. Users' code runs in the project folder, and what it prints goes to standard error."""
        import asyncio

        from casework import telemetry

        async def main() -> T:
            return await work

        if self.folder.is_dir():
            os.chdir(self.folder)
        try:
            with telemetry.configured(self.env), redirect_stdout(sys.stderr):
                return asyncio.run(main())
        finally:
            os.chdir(self.started_in)

    @asynccontextmanager
    async def deployment(self, *, publish: bool = False) -> AsyncIterator["Deployment"]:
        """With `publish`, the folder is validated first and its policy becomes the current one."""
        from casework.definitions.folder import require_project
        from casework.service.deployment import Deployment

        if not self.env.get("CASEWORK_DATABASE_URL"):
            require_project(self.folder)
        async with Deployment.open(self.folder, self.env) as deployment:
            if publish and (self.folder / "casework.yaml").exists():
                from casework.service.project import publish_folder

                await publish_folder(deployment, self.acting)
            yield deployment

    def use(self, use_case: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> T:
        """Call a use case that starts no work."""

        async def work() -> T:
            async with self.deployment() as deployment:
                return await use_case(deployment, self.acting, *args, **kwargs)

        return self.wait(work())

    def show(self, value: T, for_people: Callable[[T], None]) -> None:
        self._answered = True
        if self.json:
            print(json.dumps(value, indent=2))
        else:
            for_people(value)

    def fail(self, message: str) -> None:
        from casework.cli.display import printable

        print(printable(message), file=sys.stderr)
        if self.json and not self._answered:
            print(json.dumps({"error": message}))


def exit_for(status: str) -> typer.Exit:
    return typer.Exit(_EXIT_CODES.get(status, 1))
