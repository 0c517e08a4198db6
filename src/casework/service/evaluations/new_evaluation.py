"""Starting an evaluation: a dry run, with labels stored beside its cases."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from casework.definitions import setup
from casework.definitions.release import Release
from casework.definitions.workflow import ForEach, Workflow
from casework.documents import label_tables, open_cases
from casework.errors import UsageError, unknown
from casework.orchestration import intake
from casework.scoring.columns import LabelColumns
from casework.service.access import Acting, needs
from casework.service.deployment import Deployment
from casework.service.evaluations import earlier_cases
from casework.service.evaluations.labelled_input import LabelledInput, labelled
from casework.service.evaluations.labels_file import LabelsFile, require_none_in
from casework.service.evaluations.results import check_minimum, find_evaluation
from casework.service.evaluations.reviewed_cases import ReviewedCases
from casework.service.runs import new_run
from casework.store import audit
from casework.store.entries import Opened, Options
from casework.store.journal import NewStream
from casework.store.labels import DraftVersion, Terms, add_terms
from casework.store.streams import first_entry
from casework.values import Json, JsonObject
from casework.views.time_span import TimeSpan


@needs("work")
async def start(
    deployment: Deployment,
    acting: Acting,
    workflow: str,
    *,
    source: Path | None = None,
    labels: Path | None = None,
    params: Mapping[str, Json] | None = None,
    model: str | None = None,
    against: str | None = None,
    minimum: float | None = None,
    since: str | None = None,
    limit: int | None = None,
    cases_of: str | None = None,
    once: new_run.StartOnce | None = None,
) -> str:
    """Start a dry run that is scored against labels, and give its id without waiting for it.

    `cases_of` takes the input and labels of an earlier evaluation. With neither that nor an input, it is of the
    workflow's reviewed cases: those reviewed `since` a day, the latest first. Otherwise a `limit` takes labelled cases
    first.
    """
    if earlier := await new_run.started_by(deployment, once):
        return earlier
    store = deployment.store
    check_minimum(minimum)
    if (source is None) != (labels is None):
        raise UsageError("Give both an input and its labels, or neither to evaluate on the reviewed cases.")
    if source and cases_of:
        raise UsageError("Give an input and its labels, or an earlier evaluation's cases, and not both.")
    _check_choice(since, limit, is_reviewed=not (source or cases_of))
    release = await store.current_release(acting.organization)
    steps = _batch_steps(release, workflow)
    if against:
        find = partial(find_evaluation, store=store, acting=acting, name=against, workflow=workflow)
        against = (await store.db.read(find))[0].id
    with ExitStack() as stack:
        if source and labels:
            table = await asyncio.to_thread(label_tables.read, labels)
            file = LabelsFile(table, LabelColumns.of(release, steps), steps)
            file.require_outside(release)
            batches = await asyncio.to_thread(_batches, stack, file, source, limit)
            given = LabelledInput(batches, Terms(columns=file.columns), dict(params or {}))
        else:
            given, _ = await _stored_cases(deployment, acting, release, workflow, params or {}, since, limit, cases_of)
        run = await _prepare(deployment, acting, release, workflow, given, model=model)
        await run.stage()
    return await new_run.launch(
        deployment, acting, run.new, once, partial(run.record, against=against, minimum=minimum)
    )


@needs("work")
async def start_on_draft(
    deployment: Deployment,
    acting: Acting,
    workflow: str,
    live: Release,
    draft: Release,
    drafts: dict[str, DraftVersion],
    *,
    since: str | None,
    limit: int | None,
    cases_of: str | None,
    once: new_run.StartOnce | None,
) -> str:
    """Start an evaluation of a draft, against the live release on the same cases. The caller knows who may do so.

    Both are scored on the live release's columns, so a field that the draft no longer gives is one that got worse.
    """
    _check_choice(since, limit, is_reviewed=not cases_of)
    if draft.digest == live.digest:
        raise UsageError("These drafts change nothing that a workflow runs on, so there is nothing to compare.")
    if workflow in draft.workflows and workflow not in live.workflows:
        raise UsageError(f"The workflow '{workflow}' is new, so it has no cases yet and nothing to be compared with.")
    given, same = await _stored_cases(deployment, acting, live, workflow, {}, since, limit, cases_of)
    await asyncio.to_thread(require_none_in, draft, LabelColumns.of(draft, _batch_steps(draft, workflow)))
    params = _params_for(draft.workflows[workflow], live.workflows[workflow], given.params)
    after = await _prepare(deployment, acting, draft, workflow, replace(given, params=params), unpublished=True)
    before = None if same else await _prepare(deployment, acting, live, workflow, given)
    await deployment.store.db.write(
        partial(deployment.store.add_release, organization=acting.organization, release=draft)
    )
    for run in filter(None, (before, after)):
        await run.stage()
    scheduler = await deployment.scheduler()

    def record(connection: sa.Connection) -> None:
        if before:  # in the draft's transaction, so that neither starts alone
            before.record(connection)
            new_run.record_start(connection, acting, before.new)
            scheduler.take_up(connection, before.new.stream.id)
            scheduler.wake(connection, before.new.stream.id)
        against = before.new.stream.id if before else same
        after.record(connection, against=against, drafts=drafts, on_top_of=live.digest)

    return await new_run.launch(deployment, acting, after.new, once, record)


@dataclass(frozen=True)
class _PreparedEvaluation:
    """An evaluation that was checked, and is not yet stored."""

    new: NewStream
    opened: Opened
    release: Release
    given: LabelledInput

    async def stage(self) -> None:
        """Store it with its cases. A `for_each` that their workflow did not have is given those of the last."""
        count = len(_batch_steps(self.release, self.opened.workflow or ""))
        batches = [*self.given.batches, *[self.given.batches[-1]] * count][:count]
        await intake.stage_batches(self.new, self.release, self.opened, batches)

    def record(self, connection: sa.Connection, **terms: object) -> None:
        store, stream = self.new.store, self.new.stream
        add_terms(connection, stream, self.given.terms.model_copy(update=terms))
        if origins := self.given.origins:
            by = self.opened.user.name
            audit.record(connection, store, stream.organization, by, "evaluate", run=stream.id, streams=origins)


async def _prepare(
    deployment: Deployment,
    acting: Acting,
    release: Release,
    workflow: str,
    given: LabelledInput,
    *,
    model: str | None = None,
    unpublished: bool = False,
) -> _PreparedEvaluation:
    options = Options(model=model, dry_run=True, evaluation=True, unpublished=unpublished)
    params = setup.params(release.workflows[workflow], given.params)
    new, opened = await new_run.begin(deployment, acting, release, options, None, workflow=workflow, params=params)
    return _PreparedEvaluation(new, opened, release, given)


def _check_choice(since: str | None, limit: int | None, *, is_reviewed: bool) -> None:
    if limit is not None and limit < 1:
        raise UsageError("The limit is a number of cases, at least 1.")
    if since and not is_reviewed:
        raise UsageError("`since` chooses among reviewed cases, so it goes with no input and no labels.")


async def _stored_cases(
    deployment: Deployment,
    acting: Acting,
    release: Release,
    workflow: str,
    params: Mapping[str, Json],
    since: str | None,
    limit: int | None,
    cases_of: str | None,
) -> tuple[LabelledInput, str | None]:
    """The reviewed cases or an earlier evaluation's, with that one's id if it is already this release's result."""
    store, steps = deployment.store, _batch_steps(release, workflow)
    definition, known = release.workflows[workflow], LabelColumns.of(release, steps)
    await asyncio.to_thread(require_none_in, release, known)
    if not cases_of:
        span = TimeSpan.typed(since or "", "", time.time())
        reviewed = ReviewedCases(store, acting.organization, workflow, span.start or 0)
        return await reviewed.as_input(definition, known, len(steps), params, limit), None

    def read(connection: sa.Connection) -> tuple[LabelledInput, str | None]:
        run, terms = find_evaluation(connection, store, acting, cases_of, workflow)
        opened = first_entry(connection, store, run)
        if opened.workflow != workflow:
            raise UsageError(f"{run.id} is an evaluation of '{opened.workflow}', and not of '{workflow}'.")
        given = earlier_cases.as_input(connection, store, run, terms, known, limit)
        kept = {name: value for name, value in opened.params.items() if name in definition.params}
        is_same = (opened.release, opened.options.model, run.status) == (release.digest, None, "completed")
        return replace(given, params=kept | dict(params)), run.id if is_same else None

    return await store.db.read(read)


def _params_for(draft: Workflow, live: Workflow, given: JsonObject) -> JsonObject:
    """The parameters that a draft takes. One that stood at its default follows the draft's default."""
    kept = {}
    for name, value in given.items():
        was, now = live.params[name], draft.params.get(name)
        is_default = was.default is not None and value == setup.typed(was.default, was.type)
        if now and not (is_default and now.default is not None):
            kept[name] = value
    return kept


def _batch_steps(release: Release, workflow: str) -> list[ForEach]:
    if workflow not in release.workflows:
        raise UsageError(unknown("workflow", workflow, release.workflows))
    steps = [step for _, _, step in intake.input_steps(release, workflow)]
    if not steps:
        raise UsageError(f"The workflow '{workflow}' has no `for_each: input`, so it has no cases to score.")
    return steps


def _batches(stack: ExitStack, file: LabelsFile, source: Path, limit: int | None) -> list[list[intake.Arrival]]:
    batches = []
    for step in file.steps:
        cases = stack.enter_context(open_cases(source, intake.fields_of(step), file.is_only_labels))
        batches.append(file.without_labels(cases))
    cells = file.by_case(batches[0])
    taken = set(sorted((case.id for case in batches[0]), key=lambda name: not cells.get(name))[:limit])
    return [
        [labelled(intake.arrival_of(case), cells.get(case.id, {})) for case in cases if case.id in taken]
        for cases in batches
    ]
