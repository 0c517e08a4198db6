"""`push`, `pull`, `drafts …` and `releases …`"""

import base64
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from casework.cli.invocation import Invocation, Place
from casework.errors import CaseworkError, UsageError
from casework.values import JsonObject

if TYPE_CHECKING:
    from casework.service.authoring.checkout import Checkout

app = typer.Typer()
drafting = typer.Typer(help="Test, review and publish changes to a served organization.", no_args_is_help=True)
releasing = typer.Typer(help="See what was published, and roll it back.", no_args_is_help=True)
app.add_typer(drafting, name="drafts")
app.add_typer(releasing, name="releases")

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, or folders of them.")]
SomePaths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Files, or folders of them.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why.")]


@app.command()
def push(
    context: typer.Context,
    submit: Annotated[bool, typer.Option("--submit", help="Also submit the drafts for review.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Where both sides changed a file, keep the folder's.")] = False,
) -> None:
    """Send the folder's changes to a server as drafts. With no server, install its code and publish it."""
    from casework.cli.display import count, say
    from casework.definitions import folder
    from casework.definitions.project import require_project
    from casework.service.authoring import syncing

    invocation = Invocation.of(context)
    require_project(invocation.folder)
    if submit and not invocation.server:
        raise UsageError("With no server, `push` publishes at once. Give --server, or leave out --submit.")

    async def as_drafts() -> JsonObject:
        files = folder.pick(invocation.folder)
        async with invocation.place() as place:
            checkout = await _checkout(invocation, place, contents=False)
            plan = checkout.plan(files, force=force, submit=submit)
            with tempfile.TemporaryDirectory(prefix="casework-") as temporary:
                (changes := Path(temporary, "changes.json")).write_text(plan.push.model_dump_json(), encoding="utf-8")
                drafts = await invocation.call(place, syncing.upload, changes)
        checkout.remember()
        return {"drafts": drafts, "behind": plan.behind}

    def show(pushed: JsonObject) -> None:
        if pushed.get("installed"):
            say(f"Installed {', '.join(pushed['installed'])}.")
        if pushed.get("drafts"):
            _drafts(pushed["drafts"])
        elif pushed.get("files"):
            _published(pushed)
        else:
            say("There was nothing new to send.")
        if behind := pushed["behind"]:
            say(f"{count(len(behind), 'file')} changed on the other side. `{invocation.command} pull` fetches that.")

    pushed = invocation.wait(as_drafts()) if invocation.server else invocation.use(syncing.push_folder, force=force)
    invocation.show(pushed, show)


@app.command()
def pull(
    context: typer.Context,
    drafts: Annotated[bool, typer.Option("--drafts", help="Take the drafts too, over what is published.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Where both sides changed a file, take the server's.")] = False,
) -> None:
    """Bring the published files into the folder, which may be new."""
    from casework.cli.display import say

    invocation = Invocation.of(context)

    async def work() -> JsonObject:
        async with invocation.place() as place:
            return (await _checkout(invocation, place, contents=True)).pull(drafts=drafts, force=force)

    def show(pulled: JsonObject) -> None:
        words = {"written": "Wrote", "deleted": "Deleted", "kept": "Kept your change to"}
        say("\n".join(f"{words[how]} {path}" for how in words for path in pulled[how]) or "The folder is up to date.")

    invocation.show(invocation.wait(work()), show)


async def _checkout(invocation: Invocation, place: Place, *, contents: bool) -> "Checkout":
    from casework.service.authoring import syncing
    from casework.service.authoring.checkout import Checkout, Remote

    with tempfile.TemporaryDirectory(prefix="casework-") as temporary:
        await invocation.call(place, syncing.download, to=(file := Path(temporary, "project.json")), contents=contents)
        try:
            return Checkout(invocation.folder, Remote.model_validate_json(file.read_bytes()))
        except ValueError:
            raise CaseworkError("What the server sent is not a project. Check its address.") from None


@drafting.command("list")
def list_drafts(context: typer.Context) -> None:
    """List the drafts."""
    from casework.service.access import MAX_PAGE
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    found: list[JsonObject] = []
    while page := invocation.use(drafts.list_drafts, limit=MAX_PAGE, offset=len(found)):
        found += page
    invocation.show(found, _drafts)


@drafting.command("show")
def show_file(
    context: typer.Context,
    path: str,
    published: Annotated[bool, typer.Option("--published", help="The published file, even if it has a draft.")] = False,
) -> None:
    """Print a file's draft or, if it has none, the published file."""
    from casework.cli.display import printable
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


@drafting.command()
def test(
    context: typer.Context,
    paths: SomePaths = None,
    scenario: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this scenario.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Ask the real models, even where replies are saved.")] = False,
) -> None:
    """Run the scenarios with these drafts, or all of them, on top of what is published."""
    from casework.cli.display import say
    from casework.cli.scenarios import lines
    from casework.service.authoring import reviews

    def show(results: list[JsonObject]) -> None:
        for line, style in (line for result in results for line in lines(result)):
            say(line, style)

    invocation = Invocation.of(context)
    results = invocation.use(reviews.test, names=scenario or [], drafts=paths or ["."], live=live)
    invocation.show(results, show)
    raise typer.Exit(0 if all(result["passed"] for result in results) else 1)


@drafting.command()
def submit(context: typer.Context, paths: SomePaths = None) -> None:
    """Ask for a review of these drafts, or of all that you have edited."""
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.submit, paths or []), _drafts)


@drafting.command()
def discard(context: typer.Context, paths: Paths) -> None:
    """Throw drafts away."""
    from casework.cli.display import count, say
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.discard, paths), lambda gone: say(f"Discarded {count(len(gone), 'draft')}."))


@drafting.command()
def review(context: typer.Context, paths: SomePaths = None) -> None:
    """Show what these drafts, or all that are submitted, would change."""
    import shlex

    from casework.cli.display import say
    from casework.service.authoring import reviews

    def show(found: JsonObject) -> None:
        for draft in found["drafts"]:
            say(f"{draft['path']}: {draft['change']} by {', '.join(draft['editors'])} ({draft['status']})", "bold")
            _diff(draft["diff"])
        if found["problems"]:
            return _section("It cannot be published", found["problems"], "red")
        _meaning(found)
        _section("Dropped, since nothing names them any more", found["dropped"])
        _section("Only an admin can publish these", found["needs_admin"])
        _section("Warnings", found["warnings"])
        words = [*(paths or []), "--seen", found["seen"], *["--pin"] * bool(found["pins"])]
        return say(f"To publish exactly this: {invocation.command} drafts publish {shlex.join(words)}")

    invocation = Invocation.of(context)
    invocation.show(invocation.use(reviews.review, paths or []), show)


@drafting.command("return")
def send_back(context: typer.Context, paths: Paths, reason: Reason) -> None:
    """Send submitted drafts back to their authors."""
    from casework.service.authoring import drafts

    invocation = Invocation.of(context)
    invocation.show(invocation.use(drafts.send_back, paths, reason), _drafts)


@drafting.command()
def publish(
    context: typer.Context,
    seen: Annotated[str, typer.Option(metavar="CODE", help="The code that `drafts review` gave.")],
    paths: SomePaths = None,
    pin: Annotated[bool, typer.Option("--pin", help="As an admin, also pin the checks that they change.")] = False,
    reason: Reason = "",
) -> None:
    """Publish reviewed drafts together, if every scenario passes."""
    from casework.service.authoring import reviews

    invocation = Invocation.of(context)
    invocation.show(invocation.use(reviews.publish, seen, paths or [], pin=pin, reason=reason), _published)


@drafting.command()
def rules(
    context: typer.Context,
    self_publishing: Annotated[
        bool | None, typer.Option("--self-publishing/--second-person", help="As an admin, waive or restore the rule.")
    ] = None,
) -> None:
    """Show or set whether publishing needs a second person."""
    from casework.cli.display import say
    from casework.service.authoring import reviews

    invocation = Invocation.of(context)
    now = (
        invocation.use(reviews.rules) if self_publishing is None else invocation.use(reviews.set_rules, self_publishing)
    )
    may = "may" if now["self_publishing"] else "may not"
    invocation.show(now, lambda _: say(f"A publisher {may} publish a draft that they edited."))


@releasing.command("list")
def list_releases(context: typer.Context, limit: Annotated[int, typer.Option(min=1, max=1000)] = 50) -> None:
    """List the publications, newest first."""
    from casework.cli.display import brief, table
    from casework.service.authoring import releases

    def cells(entry: JsonObject) -> tuple[object, ...]:
        return entry["number"], entry["at"], entry["by"], brief(", ".join(entry["files"])), _why(entry)

    invocation = Invocation.of(context)
    found = invocation.use(releases.list_releases, limit=limit)
    invocation.show(found, lambda _: table(["Number", "When", "By", "Files", "Why"], map(cells, found)))


@releasing.command("show")
def show_release(context: typer.Context, number: int) -> None:
    """Show what a publication changed."""
    from casework.cli.display import say
    from casework.service.authoring import releases

    def show(entry: JsonObject) -> None:
        say(
            f"Publication {number}, release {entry['release'][:19]}, {entry['at']}, by {entry['by'] or 'the operator'}."
        )
        say(_why(entry))
        for path, diff in entry["diffs"].items():
            say(path, "bold")
            _diff(diff)

    invocation = Invocation.of(context)
    invocation.show(invocation.use(releases.show, number), show)


@releasing.command()
def rollback(
    context: typer.Context,
    number: int,
    paths: SomePaths = None,
    current: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="The newest publication. Without it, nothing changes.")
    ] = None,
    reason: Reason = "",
) -> None:
    """Put the files, or only these, back as they were at a publication."""
    from casework.cli.display import say
    from casework.service.authoring import releases

    invocation = Invocation.of(context)
    newest = current or max((entry["number"] for entry in invocation.use(releases.list_releases, limit=1)), default=0)

    def show(result: JsonObject) -> None:
        _section("Files", result["files"])
        _meaning(result)
        if current:
            _published(result)
        else:
            say(f"Nothing has changed yet. To roll back, run this again with --current {newest}.")

    invocation.show(invocation.use(releases.roll_back, number, newest, paths or [], reason, not current), show)


def _drafts(drafts: list[JsonObject]) -> None:
    from casework.cli.display import say, table

    def cells(draft: JsonObject) -> tuple[str, ...]:
        notes = ["The published file has changed since."] * draft["stale"]
        notes += [f"{back['by']}: {back['reason']}"] if (back := draft["returned"]) else []
        return draft["path"], draft["change"], draft["status"], ", ".join(draft["editors"]), " ".join(notes)

    if drafts:
        table(["Draft", "Change", "Status", "Edited by", "Notes"], map(cells, drafts))
    else:
        say("There are no drafts.")


def _published(result: JsonObject) -> None:
    from casework.cli.display import count, say

    files = count(len(result["files"]), "file")
    say(f"Published {files} as publication {result['number']}. The release is {result['release'][:19]}.")


def _why(entry: JsonObject) -> str:
    back = f"Back to {entry['restores']}. " if "restores" in entry else ""
    edited = f"Edited by {', '.join(entry['editors'])}. " if "editors" in entry else ""
    return f"{back}{edited}{entry['reason']}".strip()


def _meaning(found: JsonObject) -> None:
    _section("Authority", found["authority"] or ["No change."])
    _section("Scenarios", found["scenarios"] or ["None is deleted or changed."])


def _section(title: str, lines: list[str], style: str = "") -> None:
    from casework.cli.display import say

    if lines:
        say(title, "bold")
        say("\n".join(f"  {line}" for line in lines) + "\n", style)


def _diff(text: str) -> None:
    from rich.text import Text

    from casework.cli.display import console, printable

    styles = {"+": "green", "-": "red", "@": "cyan"}
    lines = (Text(f"{line}\n", styles.get(line[:1], "")) for line in printable(text).split("\n"))
    console().print(Text().join(lines), soft_wrap=True)
