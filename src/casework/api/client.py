"""Run, ask and approve from Python."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from casework import settings
from casework.api.connection import Connection, segment
from casework.errors import SetupError
from casework.values import Json, plain
from casework.views.case_filter import CaseFilter

if TYPE_CHECKING:
    from casework.api.shapes import (
        Answer,
        Approval,
        Assignment,
        Case,
        Completion,
        Decision,
        InboxItem,
        ListedArrival,
        ListedItem,
        Note,
        PollReport,
        Run,
        SourceState,
    )
    from casework.views.case_list import FiledCase
    from casework.views.evaluation import EvaluationHeading, EvaluationResult
    from casework.views.report import Period, WorkflowReport

File = str | os.PathLike[str]


class Client:
    """A server's API. Results are the command line's JSON, and errors are those of `casework.errors`.

    with casework.Client() as client:  # CASEWORK_SERVER and CASEWORK_API_KEY
        run = client.run("review", input="packets/")
    """

    def __init__(self, server: str | None = None, api_key: str | None = None) -> None:
        if not (server := server or settings.SERVER.read(os.environ)):
            raise SetupError("Give the server's URL, or set CASEWORK_SERVER.")
        self._server = Connection(server, api_key or settings.API_KEY.read(os.environ))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.close()

    def run(
        self,
        workflow: str,
        *,
        input: File | None = None,
        params: Mapping[str, Any] | None = None,
        model: str | None = None,
        dry_run: bool = False,
        skip_done: bool = False,
        again: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> "Run":
        """Run a workflow until it ends or pauses. After `timeout` seconds it is given as it stands, and goes on.

        Input that was run before raises `AlreadyRun`. `skip_done` leaves it out, and `again` repeats its writes.
        """
        arguments = plain({"workflow": workflow, "params": dict(params or {}), "model": model, "dry_run": dry_run})
        arguments |= {"skip_done": skip_done, "again": again}
        uploads = {} if input is None else {"source": Path(input)}
        started = self._server.request("POST", "/runs", arguments, uploads, idempotency_key=idempotency_key)
        return self.wait(started["run"], timeout=timeout)

    def wait(self, run: str, *, timeout: float | None = None) -> "Run":
        """A run, once it has ended or paused, or as it stands after `timeout` seconds."""
        return cast("Run", self._settled(run, timeout, "/runs"))

    def evaluate(
        self,
        workflow: str,
        *,
        input: File | None = None,
        labels: File | None = None,
        params: Mapping[str, Any] | None = None,
        model: str | None = None,
        against: str | None = None,
        minimum: float | None = None,
        since: str | None = None,
        limit: int | None = None,
        cases_of: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> "EvaluationResult":
        """Score a dry run against labels or, with no input and no labels, against the workflow's reviewed cases.

        `cases_of` takes an earlier evaluation's input and labels. It waits as `run` does. `shortfalls`
        says why the result does not meet `minimum`.
        """
        arguments = {"workflow": workflow, "params": dict(params or {}), "model": model, "against": against}
        given = plain(arguments | {"minimum": minimum, "since": since, "limit": limit, "cases_of": cases_of})
        uploads = {name: Path(file) for name, file in (("source", input), ("labels", labels)) if file is not None}
        started = self._server.request("POST", "/evaluations", given, uploads, idempotency_key=idempotency_key)
        return self.evaluation(started["run"], timeout=timeout)

    def evaluation(self, evaluation: str, *, timeout: float | None = None) -> "EvaluationResult":
        """An evaluation, once it has ended or paused, or as it stands after `timeout` seconds."""
        return cast("EvaluationResult", self._settled(evaluation, timeout, "/evaluations"))

    def evaluations(self, workflow: str = "") -> list["EvaluationHeading"]:
        """The evaluations, newest first."""
        return self._server.pages("/evaluations", plain({"workflow": workflow}))

    def cases(self, *, limit: int | None = None, **wanted: Unpack[CaseFilter]) -> list["FiledCase"]:
        """The cases of all real runs, the latest first. `search` has words of a case's id, title or keys."""
        return self._server.pages("/cases", plain(dict(wanted)), limit)

    def export_cases(self, to: File, **wanted: Unpack[CaseFilter]) -> int:
        """Write a row for each case that `cases` finds to a .csv, .xlsx or .jsonl file. Gives their number."""
        return int(self._server.download("GET", "/cases/export", plain(dict(wanted)), {}, Path(to))["cases"])

    def export_run(self, run: str, to: File) -> int:
        """The same for the cases of one run."""
        return int(self._server.download("GET", f"/runs/{segment(run)}/export", {}, {}, Path(to))["cases"])

    def report(
        self,
        workflow: str,
        *,
        since: str | None = None,
        until: str | None = None,
        period: "Period | None" = None,
        by: str | None = None,
        top: int | None = None,
    ) -> "WorkflowReport":
        """A workflow's figures, for the cases received from the day `since` to the day `until`. `by` names a key."""
        given = {"since": since, "until": until, "period": period, "by": by, "top": top}
        wanted = plain({name: value for name, value in given.items() if value is not None})
        return cast("WorkflowReport", self._server.request("GET", f"/workflows/{segment(workflow)}/report", wanted))

    def case(self, run: str, case: str) -> "Case":
        """A case with its timeline."""
        return cast("Case", self._server.request("GET", _case_path(run, case)))

    def note(self, run: str, case: str, text: str) -> "Note":
        """Put a note on a case. Nothing runs again."""
        return cast("Note", self._server.request("POST", f"{_case_path(run, case)}/notes", plain({"text": text})))

    def cancel_case(self, run: str, case: str, *, reason: str, timeout: float | None = None) -> "Run":
        """Close a case that waits or has failed, for good, and wait for the rest of its run as `run` does."""
        cancelled = self._server.request("POST", f"{_case_path(run, case)}/cancel", plain({"reason": reason}))
        return self.wait(cancelled["run"], timeout=timeout)

    def add_files(self, run: str, case: str, files: Iterable[File], *, timeout: float | None = None) -> "Run":
        """Add files to a case, and wait for its new revision as `run` does."""
        uploads = {"files": [Path(file) for file in files]}
        added = self._server.request("POST", f"{_case_path(run, case)}/files", {}, uploads)
        return self.wait(added["run"], timeout=timeout)

    def remove_file(self, run: str, case: str, file: str, *, reason: str, timeout: float | None = None) -> "Run":
        """Set a case's file aside, and wait for its new revision as `run` does. The file stays on record."""
        arguments = plain({"file": file, "reason": reason})
        removed = self._server.request("POST", f"{_case_path(run, case)}/set-aside", arguments)
        return self.wait(removed["run"], timeout=timeout)

    def ask(
        self,
        agent: str,
        text: str,
        *,
        conversation: str | None = None,
        files: Iterable[File] = (),
        model: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> "Answer":
        """Ask an agent. Look at the `status`: an answer that a check withheld is `blocked`."""
        arguments = plain({"agent": agent, "text": text, "conversation": conversation, "model": model})
        uploads = {"files": paths} if (paths := [Path(file) for file in files]) else {}
        started = self._server.request("POST", "/asks", arguments, uploads, idempotency_key=idempotency_key)
        return self.answer(started["run"], timeout=timeout)

    def answer(self, run: str, *, timeout: float | None = None) -> "Answer":
        """The answer of a turn that was still running or paused."""
        return cast("Answer", self._settled(run, timeout, "/asks"))

    def inbox(
        self,
        *,
        search: str | None = None,
        kind: str | None = None,
        group: str | None = None,
        workflow: str | None = None,
        overdue: bool = False,
        mine: bool = False,
    ) -> list["ListedItem"]:
        """The approvals, unknown effects and reviews that wait: the soonest due first, and then the oldest."""
        filters = {"search": search, "kind": kind, "group": group, "workflow": workflow}
        return self._server.pages("/inbox", plain(filters | {"overdue": overdue, "mine": mine}))

    def claim(self, item: str) -> "Assignment":
        """Take an item for 15 minutes, or for 15 more. If someone else has it, `Conflict` says who."""
        return cast("Assignment", self._server.request("POST", f"/inbox/{segment(item)}/claim"))

    def assign(self, item: str, user: str) -> "Assignment":
        """Give an item to someone who can decide it, in place of whoever has it."""
        return cast("Assignment", self._server.request("POST", f"/inbox/{segment(item)}/assign", plain({"user": user})))

    def release(self, item: str) -> "Assignment":
        """End an item's claim or assignment."""
        return cast("Assignment", self._server.request("POST", f"/inbox/{segment(item)}/release"))

    def item(self, item: str) -> "InboxItem":
        """An inbox item in full."""
        return cast("InboxItem", self._server.request("GET", f"/inbox/{segment(item)}"))

    def complete(
        self, review: str, *, decision: str | None = None, corrections: Mapping[str, Any] | None = None, note: str = ""
    ) -> "Completion":
        """Complete a review. `corrections` maps a field's path to its right value. The run goes on by itself."""
        arguments = plain({"decision": decision, "corrections": dict(corrections or {}), "note": note})
        return cast("Completion", self._server.request("POST", f"/inbox/{segment(review)}", arguments))

    def approvals(self) -> list["Approval"]:
        """Every pending approval, oldest first."""
        return self._server.pages("/approvals", {})

    def approve(self, approval: str, *, args: Mapping[str, Any] | None = None, seen: str | None = None) -> "Decision":
        """Approve, with `args` in place of the proposed arguments if given. The run goes on by itself.

        It is refused if someone has edited them since you listed it, or since the `version` given as `seen`.
        """
        return self._decide(approval, decision="approve", args=None if args is None else dict(args), seen=seen)

    def reject(self, approval: str, *, reason: str | None = None, seen: str | None = None) -> "Decision":
        """Reject. The agent is told the reason."""
        return self._decide(approval, decision="reject", reason=reason, seen=seen)

    def arrivals(self, *, automation: str | None = None, status: str | None = None) -> list["ListedArrival"]:
        """What came to the folders, buckets and mailboxes, newest first."""
        given = {"automation": automation, "status": status}
        return self._server.pages("/arrivals", {name: value for name, value in given.items() if value})

    def sources(self) -> list["SourceState"]:
        """How each folder, bucket and mailbox stands."""
        return self._server.pages("/arrivals/sources", {})

    def poll(self, automation: str | None = None) -> "PollReport":
        """Poll one source now, or all of them. The runs go on by themselves."""
        return cast("PollReport", self._server.request("POST", "/arrivals/poll", {"automation": automation}))

    def retry_arrival(self, arrival: str) -> "ListedArrival":
        """Fetch a refused arrival again."""
        return cast("ListedArrival", self._server.request("POST", f"/arrivals/{segment(arrival)}/retry", {}))

    def dismiss_arrival(self, arrival: str) -> "ListedArrival":
        """Say that a refused arrival has been seen to."""
        return cast("ListedArrival", self._server.request("POST", f"/arrivals/{segment(arrival)}/dismiss", {}))

    def _decide(self, approval: str, **arguments: Json) -> "Decision":
        return cast("Decision", self._server.request("POST", f"/approvals/{segment(approval)}", plain(arguments)))

    def _settled(self, run: str, timeout: float | None, kind: str) -> Json:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while (left := deadline - time.monotonic()) > 0:
            if self._server.request("GET", f"/runs/{segment(run)}/progress", {"wait": min(left, 5)})["settled"]:
                break
        return self._server.request("GET", f"{kind}/{segment(run)}")


def _case_path(run: str, case: str) -> str:
    return f"/runs/{segment(run)}/cases/{segment(case)}"
