"""`drafts …`"""

import base64
import sys
from typing import Annotated

import typer

from casework.cli import changes, evaluations
from casework.cli.display import count, printable, say, section
from casework.cli.invocation import Invocation, Place
from casework.errors import UsageError
from casework.values import JsonObject

app = typer.Typer(help="Test, review and publish changes to a served organization.", no_args_is_help=True)

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, or folders of them.")]
SomePaths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Files, or folders of them.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why.")]


@app.command("list")
def list_drafts(context: typer.Context) -> None:
    """List the drafts."""
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use_all(drafts.list_drafts), changes.drafts)


@app.command("show")
def show_file(
    context: typer.Context,
    path: str,
    published: Annotated[bool, typer.Option("--published", help="The published file, even if it has a draft.")] = False,
) -> None:
    """Print a file's draft or, if it has none, the published file."""
    from casework.service.authoring import drafts

    def show(file: JsonObject) -> None:
        chosen = (None if published else file["draft"]) or file["published"] or {}
        if "text" in chosen:
            print(printable(chosen["text"]), end="")
        elif "base64" in chosen and not sys.stdout.isatty():
            sys.stdout.buffer.write(base64.b64decode(chosen["base64"]))
        else:
            raise UsageError(f"{path} is {'not text. Send it to a file' if 'base64' in chosen else 'absent there'}.")

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.read_file, path), show)


@app.command()
def test(
    context: typer.Context,
    paths: SomePaths = None,
    scenario: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this scenario.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Ask the real models, even where replies are saved.")] = False,
) -> None:
    """Run the scenarios with these drafts, or all of them, on top of what is published."""
    from casework.cli.scenarios import lines
    from casework.service.authoring import change_reviews

    def show(results: list[JsonObject]) -> None:
        for line, style in (line for result in results for line in lines(result)):
            say(line, style)

    invocation = Invocation.of(context)
    results = invocation.use(change_reviews.test, names=scenario or [], drafts=paths or ["."], live=live)
    invocation.show(results, show)
    raise typer.Exit(0 if all(result["passed"] for result in results) else 1)


@app.command("eval")
def evaluate(
    context: typer.Context,
    workflow: str,
    paths: SomePaths = None,
    cases_of: evaluations.CasesOf = None,
    since: evaluations.Since = None,
    limit: evaluations.Limit = None,
    every: evaluations.Every = False,
) -> None:
    """Evaluate these drafts, or all of them, against what is published. By default it uses the reviewed cases."""
    from casework.service.authoring import change_reviews
    from casework.service.evaluations import results
    from casework.views.evaluation import runs_of

    invocation = Invocation.of(context)
    choice = {"cases_of": cases_of, "since": since, "limit": limit}

    async def start(place: Place) -> list[str]:
        run = await invocation.call(place, change_reviews.evaluate, workflow, paths or [], **choice)
        return runs_of(await invocation.call(place, results.show_evaluation, run))

    evaluations.carry(invocation, start, every)


@app.command()
def submit(context: typer.Context, paths: SomePaths = None) -> None:
    """Ask for a review of these drafts, or of all that you have edited."""
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.submit, paths or []), changes.drafts)


@app.command()
def discard(context: typer.Context, paths: Paths) -> None:
    """Throw drafts away."""
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.discard, paths), lambda gone: say(f"Discarded {count(len(gone), 'draft')}."))


@app.command()
def review(context: typer.Context, paths: SomePaths = None) -> None:
    """Show what these drafts, or all that are submitted, would change."""
    import shlex

    from casework.service.authoring import change_reviews

    def show(found: JsonObject) -> None:
        for draft in found["drafts"]:
            say(f"{draft['path']}: {draft['change']} by {', '.join(draft['editors'])} ({draft['status']})", "bold")
            changes.diff(draft["diff"])
        if found["problems"]:
            return section("It cannot be published", found["problems"], "red")
        changes.meaning(found)
        for each in found["evaluations"]:
            say(f"Evaluation of {each['workflow']}: {each['id']}", "bold")
            if not each["current"]:
                say("  It is out of date, since the drafts or what is published have changed.\n", "yellow")
            elif against := each["result"]["against"]:
                evaluations.unapproved(each["result"])
                evaluations.comparison(against)
        section("Dropped, since nothing names them any more", found["dropped"])
        section("Only an admin can publish these", found["needs_admin"])
        section("Warnings", found["warnings"])
        words = [*(paths or []), "--seen", found["seen"], *["--pin"] * bool(found["pins"])]
        return say(f"To publish exactly this: {invocation.command} drafts publish {shlex.join(words)}")

    invocation = Invocation.of(context)
    invocation.show(invocation.use(change_reviews.review, paths or []), show)


@app.command("return")
def send_back(context: typer.Context, paths: Paths, reason: Reason) -> None:
    """Send submitted drafts back to their authors."""
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.send_back, paths, reason), changes.drafts)


@app.command()
def publish(
    context: typer.Context,
    seen: Annotated[str, typer.Option(metavar="CODE", help="The code that `drafts review` gave.")],
    paths: SomePaths = None,
    pin: Annotated[bool, typer.Option("--pin", help="As an admin, also pin the checks that they change.")] = False,
    reason: Reason = "",
) -> None:
    """Publish reviewed drafts together, if every scenario passes."""
    from casework.service.authoring import change_reviews

    invocation = Invocation.of(context)
    invocation.show(
        invocation.use(change_reviews.publish, seen, paths or [], pin=pin, reason=reason), changes.published
    )


@app.command()
def rules(
    context: typer.Context,
    self_publishing: Annotated[
        bool | None, typer.Option("--self-publishing/--second-person", help="As an admin, waive or restore the rule.")
    ] = None,
) -> None:
    """Show or set whether publishing needs a second person."""
    from casework.service.authoring import change_reviews

    invocation = Invocation.of(context)
    now = (
        invocation.use(change_reviews.rules)
        if self_publishing is None
        else invocation.use(change_reviews.set_rules, self_publishing)
    )
    may = "may" if now["self_publishing"] else "may not"
    invocation.show(now, lambda _: say(f"A publisher {may} publish a draft that they edited."))
