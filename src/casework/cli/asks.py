"""`ask` and `chat`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from casework.cli.invocation import Invocation, exit_for
from casework.cli.runs import Model
from casework.errors import UsageError

app = typer.Typer()

Conversation = Annotated[str | None, typer.Option(metavar="ID", help="Go on with this conversation.")]
Files = Annotated[list[Path] | None, typer.Option("--file", help="Attach a file or a folder.")]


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
    from casework.cli.carrying import carry_on
    from casework.service import asks

    invocation = Invocation.of(context)
    invocation.require_project()
    files = [invocation.path(path) for path in file or ()]

    async def work() -> dict[str, Any]:
        async with invocation.place(publish=True) as place:
            run = await invocation.call(
                place, asks.ask, agent, text, conversation=conversation, files=files, model=model
            )
            await carry_on(invocation, place, [run])
            return await invocation.call(place, asks.show_answer, run)

    shown = invocation.wait(work())
    invocation.show(shown, lambda value: reports.answer(value, invocation.command))
    raise exit_for(shown["status"])


@app.command()
def chat(
    context: typer.Context, agent: str, conversation: Conversation = None, file: Files = None, model: Model = None
) -> None:
    """Talk with an agent. `/attach PATH` attaches a file to the next message, and Ctrl-D ends."""
    import sys

    from casework.cli.chatting import Chat

    invocation, screen = Invocation.of(context), sys.stdout
    invocation.require_project()
    if invocation.json:
        raise UsageError("`chat` is for people. For JSON, use `ask --conversation`.")

    async def work() -> None:
        async with invocation.place(publish=True) as place:
            await Chat(invocation, place, agent, model, screen, conversation).hold(file or [])

    invocation.wait(work())
