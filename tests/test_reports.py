"""A workflow's figures."""

import time
from datetime import UTC, datetime

import pytest

from casework.testing import call, handoff
from casework.views import report_words
from support.desk import ALLOW, ASK_FIRST
from support.filed import DAY, FACTS, FILE, HOUR, INTAKE, NURSE, SIGN, Requests
from support.stored import every_table, sql

pytestmark = [pytest.mark.usefixtures("either_database"), pytest.mark.slow]

URGENT = "steps.intake.output.urgent"
OUTCOME = f"{URGENT} ? 'rush' : 'plain'"
LOOK = {"id": "look", "tool": "office.lookup", "args": {"packet": "${case.id}"}}


@pytest.fixture
def requests(desk):
    return Requests(desk)


@pytest.fixture
def report(project):
    """Gives the report, which must be the same when its facts are worked out as for an earlier release's runs."""

    def make(*arguments, workflow="batch"):
        kept = project("report", workflow, *arguments)
        assert kept.code == 0, kept
        blank = "counted_in = NULL, counted_as = NULL, part = NULL, touched = 0, sampled = NULL, micro_usd = 0"
        sql(project, f"UPDATE casework_streams SET {blank}, decided_at = NULL")
        sql(project, "DELETE FROM casework_corrected_fields")
        roots = "SELECT DISTINCT organization, root FROM casework_streams WHERE kind = 'run' AND NOT trial"
        sql(project, f"INSERT INTO casework_uncounted {roots}")
        assert _roughly(project("report", workflow, *arguments).json) == _roughly(kept.json)
        return kept.json

    return make


def _roughly(value):
    """With each turnaround in whole hours."""
    if isinstance(value, list):
        return [_roughly(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "median" in value:
        return {name: None if seconds is None else round(seconds / HOUR) for name, seconds in value.items()}
    return {name: _roughly(item) for name, item in value.items()}


def hours(shown):
    return tuple(_roughly(shown["turnaround"]).values())


def figures(shown, *names):
    return tuple(shown[name] for name in names)


def complete(requests, case, *arguments):
    [item] = [item for item in requests.inbox if item["case"] == case]
    result = requests.project("inbox", "complete", item["id"], *arguments)
    assert result.code in (0, 3), result


def test_a_report_counts_real_cases_by_how_they_stand(requests, desk, project, report, clock):
    desk.steps(INTAKE, FILE, LOOK, NURSE | {"when": "steps.intake.output.late"}, outcome=OUTCOME)
    desk.records({"down": "down"})
    requests.send(a={}, b={"urgent": True}, c={}, down={}, seen={"late": True, "urgent": True}, waits={"late": True})
    project("runs", "cancel", requests.send(dropped={"late": True})["id"])
    requests.send("--dry-run", tried={})
    project.write("labels.csv", "id,outcome\ntried,plain\n")
    assert project("eval", "batch", "--input", "in3", "--labels", "labels.csv").code == 0
    clock.advance(8 * DAY)
    complete(requests, "seen")

    shown = report()

    assert figures(shown, "cases", "decided", "open", "failed", "cancelled") == (7, 4, 1, 1, 1)
    assert shown["outcomes"] == {"plain": 2, "rush": 2}
    assert figures(shown, "untouched", "straight_through") == (3, 0.5)
    assert hours(shown) == (0, 8 * 24)
    assert figures(shown, "overdue", "late") == (2, 1)
    assert shown["overdue"] == len(requests.all("--overdue"))
    assert "50% (3 cases)" in project.text("report", "batch").out


def test_a_revision_or_a_retry_decides_a_case_anew_and_a_note_does_not(requests, desk, project, report, clock):
    desk.steps(INTAKE, FILE, LOOK)
    desk.records({"a": "down"})
    run = requests.send(a={})["id"]
    assert hours(report()) == (None, None)

    clock.advance(2 * HOUR)
    desk.records({})
    project("runs", "retry", run)
    assert hours(report()) == (2, 2)

    clock.advance(3 * HOUR)
    project("cases", "note", run, "a", "Called.")
    assert hours(report()) == (2, 2)

    requests.revise("a", name="Ann Li")
    assert hours(report()) == (5, 5)
    assert figures(report(), "cases", "straight_through") == (1, 1)


def test_only_a_persons_decision_keeps_a_case_from_going_straight_through(desk, project, report):
    send = {"id": "send", "tool": "office.send", "args": {"document": "lost"}}
    desk.toolset(reconcile={"send": "find_sent"})
    desk.steps(send)
    project.write("arrived", "")
    assert desk.run()["status"] == "completed"
    assert report()["straight_through"] == 1

    (project.folder / "arrived").unlink()
    desk.packets("38")
    desk.run("--skip-done")
    project("effects", "resolve", project("effects", "list").json[0]["id"], "--happened")
    assert figures(report(), "decided", "untouched") == (2, 1)

    project.policy(ALLOW, ASK_FIRST)
    desk.steps(send | {"args": {"document": "bill"}})
    desk.packets("39")
    desk.run("--skip-done")
    project("approvals", "approve", desk.pending[0]["id"])
    assert figures(report(), "decided", "untouched") == (3, 1)


def test_a_lists_rows_are_one_corrected_field_and_a_confirmation_is_no_correction(requests, desk, project, report):
    lines = {"lines": [{"what": "X-ray", "amount": 1}, {"what": "Visit", "amount": 2}]}
    project.agent("intake", output={"type": "object", "additionalProperties": True})
    desk.steps(INTAKE, NURSE | {"when": URGENT, "sample": 1})
    requests.send(a=lines, b=lines, c=lines, d=lines | {"urgent": True})
    complete(requests, "a", "--set", "lines.0.amount=5", "--set", "lines.1.amount=6")
    complete(requests, "b", "--set", 'name="Ann Lee"')
    complete(requests, "c")
    complete(requests, "d", "--set", "lines.1.amount=7", "--set", 'name="Bo"')

    shown = report()

    assert list(shown["corrected"].items()) == [("intake.lines.*.amount", 2), ("intake.name", 1)]
    assert shown["sampled"] == {"reviewed": 3, "wrong": 1, "error_rate": 0.333333, "interval": [0.061492, 0.79234]}
    assert report("--until", "2001-01-01")["corrected"] == {}


@pytest.mark.parametrize("after", [[], [{"id": "more", "for_each": "input", "steps": [LOOK]}]])
def test_corrections_are_counted_by_period_and_by_key(requests, desk, project, report, clock, after):
    desk.steps(INTAKE, FILE, NURSE, after=after)
    requests.send(a={}, b={"member": "M-2"})
    clock.advance(DAY)
    requests.send(c={}, d={"member": None})
    for case, change in ("a", 'name="Bo"'), ("b", "late=true"), ("c", 'name="Bo"'), ("d", "urgent=true"):
        complete(requests, case, "--set", change)

    shown = report("--by", "member", "--top", 1)

    by = shown["by"]
    assert [each["corrected"] for each in shown["periods"]] == [
        {"intake.late": 1, "intake.name": 1},
        {"intake.name": 1, "intake.urgent": 1},
    ]
    assert [each["corrected"] for each in (*by["values"], by["others"], by["without"])] == [
        {"intake.name": 2},
        {"intake.late": 1},
        {"intake.urgent": 1},
    ]


def test_a_case_that_several_steps_go_over_counts_once(requests, desk, project, report, clock):
    inner = {"id": "lines", "for_each": "['x', 'y']", "steps": [SIGN | {"when": "case.id == 'x'"}]}
    project.workflow(
        "batch",
        {"id": "first", "for_each": "input", "outcome": "'read'", "steps": [INTAKE, FILE]},
        {"id": "second", "for_each": "input", "outcome": "'checked'", "steps": [LOOK]},
        {"id": "third", "for_each": "['b', 'a provider']", "steps": [inner | {"when": "case.id == 'b'"}]},
    )
    requests.send(a={"member": "M-2"}, b={})
    assert figures(report(), "cases", "open", "outcomes") == (2, 1, {"checked": 1})

    clock.advance(4 * HOUR)
    project("approvals", "approve", desk.pending[0]["id"])
    shown = report("--by", "member")

    assert figures(shown, "cases", "outcomes", "straight_through") == (2, {"checked": 2}, 0.5)
    assert hours(shown) == (2, 4)
    assert [figures(each, "value", "cases", "untouched") for each in shown["by"]["values"]] == [
        ("M-1", 1, 0),
        ("M-2", 1, 1),
    ]


def test_a_case_is_not_decided_while_its_run_has_a_further_step_to_take_it_through(requests, desk, project, report):
    first = {"id": "first", "for_each": "input", "outcome": "'read'", "steps": [INTAKE]}
    second = {"id": "second", "for_each": "input", "when": "params.pay", "outcome": "'paid'", "steps": [LOOK]}
    project.workflow("batch", first, SIGN, second, params={"pay": {"type": "boolean", "default": True}})

    def standing():
        return figures(report(), "open", "failed", "cancelled", "outcomes")

    requests.send(a={})
    assert standing() == (1, 0, 0, {})
    project("approvals", "approve", desk.pending[0]["id"])
    requests.send(refused={})
    project("approvals", "reject", desk.pending[0]["id"])
    project("runs", "cancel", requests.send(dropped={})["id"])
    requests.send("--param", "pay=false", only_read={})
    project("approvals", "approve", desk.pending[0]["id"])
    assert standing() == (0, 1, 1, {"paid": 1, "read": 1})


@pytest.mark.parametrize("steps", [1, 2])
def test_an_arrival_is_open_from_its_receipt_as_in_the_list(tray, project, report, steps):
    project.workflow("batch", SIGN, *({"id": f"s{n}", "for_each": "input", "steps": [LOOK]} for n in range(steps)))
    tray.desk.run()
    assert report()["cases"] == len(project("cases", "list").json) == 0

    tray.drop("a.txt")
    tray.poll()
    assert figures(report(), "cases", "open") == (1, 1)


def test_a_case_has_come_to_a_person_when_work_inside_it_has(requests, desk, project, report):
    inside = [SIGN | {"when": "case.id == 'signs'"}, {"id": "rest", "wait": "1d", "when": "case.id == 'rests'"}]
    desk.steps(INTAKE, {"id": "lines", "for_each": "[case.id]", "steps": inside})
    requests.send(plain={}, signs={}, rests={})

    assert figures(report(), "open", "untouched", "straight_through") == (2, 1, 0.5)


def test_each_run_of_a_workflow_without_for_each_is_a_case(desk, project, report):
    project.workflow("single", {"id": "work", "agent": "clerk", "task": "Work."}, SIGN)
    desk.model.on("You are clerk", handoff("Done."))
    project("run", "single")
    project("approvals", "approve", desk.pending[0]["id"])
    project("run", "single")

    shown = report(workflow="single")

    assert figures(shown, "cases", "open", "outcomes", "straight_through") == (2, 1, {"completed": 1}, 0)


def test_a_decision_in_a_child_runs_case_counts_for_the_case_around_it(desk, project, report):
    project.write("tools/helper.yaml", {"type": "agent", "workflow": "signing"})
    project.workflow("signing", {"id": "all", "for_each": "['page']", "steps": [SIGN]})
    project.workflow("single", {"id": "work", "agent": "clerk", "task": "Work."})
    project.agent("clerk", tools=["helper.run"])
    project.policy(ALLOW | {"target": "tool:helper.run"})
    desk.model.on("You are clerk", call("helper.run", task="Sign."), "Asked.", "Signed.")
    project("run", "single")
    project("approvals", "approve", desk.pending[0]["id"])

    assert figures(report(workflow="single"), "decided", "straight_through") == (1, 0)


def test_cases_count_in_the_period_of_their_receipt(requests, project, report, clock):
    clock.advance(datetime(2041, 1, 30, 23, tzinfo=UTC).timestamp() - time.time())
    requests.send(a={}, b={})
    clock.advance(5 * DAY)
    requests.send(c={})

    def counts(*arguments):
        return {each["start"]: each["cases"] for each in project("report", "batch", *arguments)["periods"]}

    assert [each["cases"] for each in report()["periods"]] == [2, 0, 0, 0, 0, 1]
    assert counts("--period", "week") == {"2041-01-28": 2, "2041-02-04": 1}
    assert counts("--period", "month") == {"2041-01-01": 2, "2041-02-01": 1}
    assert counts("--since", "2041-01-30", "--until", "2041-01-30") == {"2041-01-30": 2}
    assert counts("--since", "2041-01-31") == counts("--since", "2d") == {"2041-02-04": 1}
    assert counts("--since", "2041-01-30T19:00:00-05:00") == {"2041-02-04": 1}
    assert project("report", "batch", "--since", "2041-02-01", "--until", "2041-01-01").code == 2


def test_a_span_is_read_as_people_type_it_or_is_refused(requests, project, clock):
    clock.advance(datetime(2041, 3, 31, 12, tzinfo=UTC).timestamp() - time.time())

    def span(since, until=""):
        shown = project("report", "batch", "--since", since, "--until", until).json
        return shown.get("error") or (shown["since"][:10], shown["until"] and shown["until"][:10])

    for day in "2041-03-25", "2041/3/25", "25.03.2041", "3/25/2041", "March 25, 2041", "2041-W13-1":
        assert span(day, day) == ("2041-03-25", "2041-03-26")
    assert span("2040", "2041-02") == ("2040-01-01", "2041-03-01")
    assert span("2041-W13", "2041-W13") == ("2041-03-25", "2041-04-01")
    assert span("yesterday", "Today") == ("2041-03-30", "2041-04-01")
    assert span("2w", "3 days ago") == ("2041-03-17", "2041-03-28")
    assert span("1y", "1 month") == ("2040-03-31", "2041-02-28")
    assert span("30m") == span("90s") == ("2041-03-31", None)
    assert "could be 2041-03-04 or 2041-04-03" in span("03/04/2041")
    assert "could be months or minutes" in span("3M")
    for wrong in (
        "2041-02-30",
        "2041-13",
        "March 25",
        "3/25/2041 17:00",
        "7",
        "5ms",
        "0001-01-01",
        "999999999y",
        "1.5mo",
    ):
        assert "Write a day" in span(wrong)


def test_a_workflow_that_was_never_run_has_an_empty_report(desk, project):
    assert figures(project("report", "batch").json, "cases", "periods", "straight_through") == (0, [], None)
    assert "Did you mean 'batch'" in project("report", "bacth")["error"]


def test_only_none_and_all_are_shown_as_round_shares():
    shares = 0, 0.0001, 0.001, 0.5, 0.9999, 1
    assert list(map(report_words.percent, shares)) == ["0%", "<0.1%", "0.1%", "50%", ">99.9%", "100%"]


def test_a_keys_rarer_values_are_counted_together(requests, project, report):
    members = {"a": "M-1", "b": "M-1", "c": "M-2", "d": "M-3", "e": None}
    requests.send(**{case: {"member": member} for case, member in members.items()})

    by = report("--by", "member", "--top", 1)["by"]

    assert [figures(each, "value", "cases") for each in by["values"]] == [("M-1", 2)]
    assert (by["distinct"], by["others"]["cases"], by["without"]["cases"]) == (3, 2, 1)
    assert "(2 other values)" in project.text("report", "batch", "--by", "member", "--top", 1).out
    assert project("report", "batch", "--by", "member", "--until", "2001-01-01")["by"]["values"] == []
    assert "Choose from: member" in project.text("report", "batch", "--by", "plan").err
    assert "Choose from: batch" in project.text("report", "claims").err


def test_a_keys_spellings_are_one_value(requests, report):
    members = {"a": "Aetna", "b": "Aetna", "c": "AETNA", "d": "aétna", "e": "Cigna", "f": "Cigna", "g": "Cigna"}
    requests.send(**{case: {"member": member} for case, member in members.items()})

    by = report("--by", "member", "--top", 1)["by"]

    assert [figures(each, "value", "cases") for each in by["values"]] == [("Aetna", 4)]
    assert (by["distinct"], by["others"]["cases"]) == (2, 3)


def test_a_purged_case_leaves_only_its_number(requests, desk, project, report):
    desk.steps(INTAKE, FILE, NURSE, outcome=OUTCOME)
    run = requests.send(a={"urgent": True, "member": "M-9"}, b={})["id"]
    complete(requests, "a", "--set", 'name="Bo"')
    complete(requests, "b")
    assert "intake.name" not in str(every_table(project))

    assert project("audit", "purge", run, "--case", "a", "--yes").code == 0
    shown = report("--by", "member")

    assert figures(shown, "cases", "purged", "outcomes", "corrected") == (1, 1, {"plain": 1}, {})
    assert [each["value"] for each in shown["by"]["values"]] == ["M-1"]


def test_an_attached_case_is_not_one_more(requests, desk, project, report):
    project.policy(ALLOW, {"subject": "organization", "target": "tool:cases.attach", "effect": "allow"})
    attach = {"id": "join", "tool": "cases.attach", "when": URGENT, "args": {"keys": {"member": "M-1"}}}
    desk.steps(INTAKE, FILE, attach, outcome="'attached'")
    requests.send(a={})
    assert figures(report(), "attached", "outcomes") == (0, {"attached": 1})
    requests.send(more={"urgent": True})

    assert figures(report(), "cases", "attached") == (1, 1)


def test_a_cases_cost_is_all_that_was_spent_for_it_and_unknown_without_a_price(requests, desk, project, report):
    project.settings({"default": {"price": {"input": 1000, "output": 1000}}})
    desk.steps(INTAKE, FILE, {"id": "again", "for_each": "['inner']", "steps": [INTAKE | {"id": "reread"}]})
    requests.facts["inner"] = FACTS
    requests.send(a={}, b={})
    requests.revise("a", name="Ann Li")
    spent = sum(requests.shown(case)["usd"] for case in "ab")

    assert spent > 0
    assert figures(report(), "usd", "usd_per_case") == pytest.approx((spent, spent / 2), abs=1e-6)

    project.settings({"default": {"price": None}})
    requests.send(c={"member": "M-2"})
    shown = report("--by", "member")
    assert figures(shown, "usd", "usd_per_case") == (None, None)
    assert [each["usd"] for each in shown["by"]["values"]] == [pytest.approx(spent), None]
