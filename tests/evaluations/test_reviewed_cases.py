"""Evaluating on what reviewers corrected and confirmed."""

import pytest

from casework.orchestration import intake
from casework.testing import call
from support.desk import ALLOW
from support.scored import BILL, LINE, READ, REVIEW, counts

pytestmark = pytest.mark.slow

SMALL = {"type": "object", "properties": {name: BILL["properties"][name] for name in ("total", "payee")}}
PROSE = "The sender seems to have added the total by hand at the very bottom."


@pytest.fixture
def reviewed(scored):
    scored.project.agent("reader", output=SMALL)
    scored.desk.steps(READ, REVIEW | {"when": "case.id != 'unseen'"})
    return scored


def test_corrections_and_confirmations_are_labels(either_database, reviewed, project):
    reviewed.gives(a=1, b=2, unseen=3)
    reviewed.review({"a": ["total=10"]})

    before = project("eval", "batch")
    reviewed.outputs |= {"a": {"total": 10}, "b": {"total": 2, "payee": "Made up"}}
    after = project("eval", "batch", "--against", before["id"])

    assert (before["cases"], before["labels_from"]) == (2, "reviews")
    assert counts(before) == {"read.total": (1, 2), "read.payee": (2, 2)}
    assert [(each["case"], each["label"], each["value"]) for each in before["wrong"]] == [("a", 10, 1)]
    assert (after["against"]["better"], after["against"]["worse"]) == (["a"], ["b"])
    assert [entry["action"] for entry in project("audit", "log").json].count("evaluate") == 2


def test_a_list_is_one_label_and_the_agents_own_prose_is_none(reviewed, project):
    line = LINE | {"properties": LINE["properties"] | {"why": {"type": "string"}}}
    properties = {"payee": {"type": "string"}, "lines": {"type": "array", "items": line}}
    project.agent("reader", output={"type": "object", "properties": properties})
    reviewed.gives(a={"payee": PROSE, "lines": [{"item": "x", "amount": 1, "why": PROSE}, {"item": "y", "amount": 2}]})
    reviewed.review({"a": ["lines.1.amount=20"]})
    reviewed.outputs["a"] = {
        "payee": "?",
        "lines": [{"item": "y", "amount": 20}, {"item": "x", "amount": 1, "why": ""}],
    }

    assert counts(project("eval", "batch")) == {"read.lines": (1, 1)}


def test_a_case_has_the_files_that_it_was_reviewed_with(reviewed, project):
    project.agent("reader", output=SMALL, reads="input")
    reviewed.gives(a=1)
    run = reviewed.review({})
    project.write("late.txt", "A late page.")
    reviewed.outputs["a"] = {"total": 2}
    project("cases", "add", run, "a", "late.txt")

    found = project("eval", "batch")

    assert "comes to 10" in str(reviewed.model.requests[-1].messages)
    assert "A late page" not in str(reviewed.model.requests[-1].messages)
    assert found["wrong"][0]["label"] == 1


def test_an_id_that_recurs_is_one_case_only_if_its_files_are_the_same(reviewed, project):
    reviewed.gives(a=1)
    reviewed.review({"a": ["total=10"]})
    second = reviewed.review({"a": ["total=20"]})
    project.write("input/a/note.txt", "Packet a comes to 30.")
    third = reviewed.review({"a": ["total=30"]})

    every = project("eval", "batch")
    reviewed.outputs["a"] = {"total": 30}
    latest = project("eval", "batch", "--limit", 1, "--against", "last")

    assert {each["case"]: each["label"] for each in every["wrong"]} == {f"a in {third}": 30, f"a in {second}": 20}
    assert (latest["cases"], latest["against"]["better"]) == (1, ["a"])
    assert project("eval", "batch", "--since", "2001-01-01")["cases"] == 2
    assert project("eval", "batch", "--since", "30d")["cases"] == 2
    assert "reviewed since then" in project("eval", "batch", "--since", "2100-01-01").err
    assert "`since` is 'May'" in project("eval", "batch", "--since", "May").err


def test_it_keeps_the_cases_parameters_and_names_a_field_that_is_gone(reviewed, project):
    steps = [READ | {"task": "Read ${case.id} for ${params.payer}"}, REVIEW]
    project.workflow(
        "batch", {"id": "packets", "for_each": "input", "steps": steps}, params={"payer": {"default": "x"}}
    )
    reviewed.gives(a=1)
    reviewed.review({}, "input", "--param", "payer=acme")
    project.agent("reader", output={"type": "object", "properties": {"total": {"type": "number"}}})

    assert project("eval", "batch")["retired"] == ["read.payee"]
    assert reviewed.model.requests[-1].task == "Read a for acme"
    reviewed.gives(b=1)
    project.write("input/a/note.txt", "Another.")
    reviewed.review({})
    assert "different values of 'payer'" in project("eval", "batch").err


def test_a_purge_takes_the_copies_and_a_hold_on_them_forbids_it(either_database, reviewed, project):
    reviewed.gives(a=1, b=2)
    run = reviewed.review({"a": ["total=10"]})
    first, second = project("eval", "batch")["id"], project("eval", "batch", "--against", "last")["id"]

    project("audit", "hold", first)
    assert "under legal hold" in project("audit", "purge", run, "--case", "a", "--yes").err
    project("audit", "release", first)
    purged = project("audit", "purge", run, "--case", "a", "--yes")

    assert sorted((each["run"], each["case"]) for each in purged["streams"]) == sorted(
        (r, "a") for r in (run, first, second)
    )
    shown = project("evals", "show", second)
    assert (shown["cases"], shown["wrong"], shown["against"]["cases"]) == (1, [], 1)
    project("audit", "purge", first, "--yes")
    assert project("evals", "show", second)["against"] is None
    assert "was purged" in project("evals", "show", first).err
    assert [each["id"] for each in project("evals", "list").json] == [second]
    assert project("eval", "batch")["cases"] == 1
    assert project("audit", "verify")["ok"]


def test_copies_that_a_dead_intake_left_are_purged_with_their_case(reviewed, project, monkeypatch):
    async def die(*arguments):
        await stage(*arguments)
        raise OSError("It died.")

    reviewed.gives(a=1)
    run, stage = reviewed.review({}), intake.stage_batches
    monkeypatch.setattr(intake, "stage_batches", die)
    assert "It died" in project("eval", "batch").err

    assert len(project("audit", "purge", run, "--case", "a", "--yes")["streams"]) == 2


def test_the_assistant_sees_the_real_case_and_not_its_copy(reviewed, project):
    reviewed.gives(a=1)
    run = reviewed.review({})
    evaluation = project("eval", "batch")["id"]
    project.policy(ALLOW, ALLOW | {"target": "tool:cases.*"})
    project.agent("assistant", tools=["cases.get"])
    project.model.on("assistant", [call("cases.get", case="a"), call("cases.get", case="a", run=evaluation)], "Done.")

    project("ask", "assistant", "How is a?")

    real, copy = project.model.requests[-1].results
    assert run in real and "total" not in copy
