"""`ask` and `chat`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from casework.cli.invocation import Invocation, exit_for
from casework.cli.runs import Model
from casework.errors import Conflict, InputError, UsageError

if TYPE_CHECKING:
    from casework.service.deployment import Deployment

app = typer.Typer()

Conversation = Annotated[str | None, typer.Option(metavar="ID", help="Go on with this conversation.")]
Files = Annotated[list[Path] | None, typer.Option("--file", help="Attach a file or a folder.")]


async def _turn(
    invocation: Invocation, deployment: "Deployment", agent: str, text: str, *, children: bool, **how: Any
) -> dict[str, Any]:
    from casework.cli.carrying import carry_on
    from casework.service import asks

    run = await asks.ask(deployment, invocation.acting, agent, text, **how)
    await carry_on(invocation, deployment, [run], children=children)
    return await asks.show_answer(deployment, invocation.acting, run)


@app.command()
def ask(
    context: typer.Context,
    agent: str,
    text: str,
    conversation: Conversation = None,
    file: Files = None,
    model: Model = None,
) -> None:
    """Ask an agent a question."""
    from casework.cli import reports
    from casework.definitions.folder import require_project

    invocation = Invocation.of(context)
    require_project(invocation.folder)
    files = [invocation.path(path) for path in file or ()]

    async def work() -> dict[str, Any]:
        async with invocation.deployment(publish=True) as deployment:
            return await _turn(
                invocation, deployment, agent, text, children=True, conversation=conversation, files=files, model=model
            )

    shown = invocation.wait(work())
    invocation.show(shown, lambda value: reports.answer(value, invocation.command))
    raise exit_for(shown["status"])


@app.command()
def chat(
    context: typer.Context, agent: str, conversation: Conversation = None, file: Files = None, model: Model = None
) -> None:
    """Talk with an agent. `/attach PATH` attaches a file to the next message, and Ctrl-D ends."""
    from contextlib import redirect_stdout

    from casework.cli import reports
    from casework.cli.carrying import carry_on
    from casework.definitions.folder import require_project
    from casework.threads import call_user_function

    invocation, screen = Invocation.of(context), sys.stdout
    require_project(invocation.folder)
    if invocation.json:
        raise UsageError("`chat` is for people. For JSON, use `ask --conversation`.")

    def prompt() -> str:
        print("> ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline()

    async def work() -> None:
        current, files, runs = conversation, [invocation.path(path) for path in file or ()], []
        async with invocation.deployment(publish=True) as deployment:
            while (line := await call_user_function(prompt)) and (text := line.strip()) not in ("/quit", "/exit"):
                if text.startswith("/attach "):
                    files.append(invocation.path(Path(text.removeprefix("/attach ").strip().strip("'\"")).expanduser()))
                elif text:
                    attached, files = files, []
                    try:
                        shown = await _turn(
                            invocation,
                            deployment,
                            agent,
                            text,
                            children=False,
                            conversation=current,
                            files=attached,
                            model=model,
                        )
                    except (InputError, Conflict) as error:
                        invocation.fail(str(error))
                        continue
                    current = shown["conversation"]
                    runs.append(shown["run"])
                    with redirect_stdout(screen):
                        reports.answer(shown, invocation.command)
            await carry_on(invocation, deployment, runs)  # a child that a turn left running
        if current:
            print(f"\nTo go on: {invocation.command} chat {agent} --conversation {current}", file=sys.stderr)

    invocation.wait(work())
