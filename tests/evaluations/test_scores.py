"""What `casework eval` runs, and what it says."""

import pytest

from casework.models.messages import BadRequest
from casework.testing import call, handoff
from support.desk import ALLOW, ASK_FIRST
from support.model_server import ModelServer, Status
from support.processes import Office, wait_for
from support.scored import BILL, READ, REVIEW, counts

pytestmark = pytest.mark.slow

SEND = {"id": "pay", "tool": "office.send", "args": {"document": "pay"}}


def refuse(_):
    raise BadRequest("No.")


def test_an_evaluation_scores_each_column_and_causes_no_write(either_database, scored, project):
    scored.gives(a={"total": 8.2, "payee": "Ann"}, b={"total": 5, "payee": "Bo"}, c=1, d=2)
    outcome = "steps.read.output.total > 6 ? 'high' : 'low'"
    scored.desk.steps(READ, {"id": "ok", "approval": "leads"}, SEND, outcome=outcome)
    head = ["id", "read.total", "read.payee", "outcome", "read.count"]
    scored.label(head, ["a", "$8.20", "ANN", "High"], ["b", "50", "", "high"], ["c", "", "null"])

    found = scored.evaluate()

    assert found.code == 0, found
    assert counts(found) == {"read.total": (1, 2), "read.payee": (2, 2), "outcome": (1, 2), "read.count": (0, 0)}
    assert found["fields"]["read.total"]["accuracy"] == 0.5
    assert found["fields"]["read.total"]["interval"] == pytest.approx([0.0945, 0.9055], abs=1e-4)
    assert found["fields"]["read.count"]["accuracy"] is None
    assert [found[name] for name in ("cases", "unlabelled", "to_review", "escaped", "against")] == [4, 1, 0, 1, None]
    assert [(each["case"], each["column"], each["label"], each["value"]) for each in found["wrong"]] == [
        ("b", "read.total", "50", 5),
        ("b", "outcome", "high", "low"),
    ]
    assert scored.desk.sent == project("inbox", "list").json == project("cases", "list").json == []
    assert project("evals", "show", "last").json == found.json
    assert [each["id"] for each in project("evals", "list").json] == [found["id"]]
    assert 'b read.total: 5, labelled "50"' in project.text("evals", "show", found["id"]).out
    assert project("audit", "verify")["ok"]


def test_it_waits_for_no_person_and_no_clock_and_makes_no_read_that_needs_an_approval(scored, project):
    project.policy(ALLOW | {"target": "tool:*"}, ASK_FIRST | {"target": "tool:office.*"})
    project.agent("clerk", tools=["office.lookup"])
    scored.model.on("clerk", call("office.lookup", packet="37"), "Could not look.")
    filing = {"id": "file", "set": {"keys": {"member": "m1"}, "due": "2020-01-01T00:00:00Z"}}
    scored.gives(a=1, b=2)
    scored.desk.steps(filing)
    assert project("run", "batch", "--input", "input").code == 0  # two real cases for `cases.attach` to choose from
    attach = {"id": "join", "tool": "cases.attach", "args": {"keys": {"member": "m1"}}}
    pauses = [{"id": "nap", "wait": "3d"}, {"id": "ok", "approval": "leads"}, REVIEW, SEND, attach]
    scored.desk.steps(filing, {"id": "look", "agent": "clerk"}, READ, *pauses, escalate="leads")
    scored.totals(a=1, b=3)

    found = scored.evaluate()

    assert (found.code, found["finished"], counts(found)) == (0, True, {"read.total": (1, 2)})
    assert project("inbox", "list").json == scored.desk.calls("lookup") == scored.desk.sent == []
    assert project("cases", "list", "--overdue").json == []
    assert found["unapproved"] == {"office.lookup": 2}
    assert "2 calls of office.lookup needed an approval" in project.text("evals", "show", "last").out


def test_an_unsupported_field_is_scored_on_its_value_if_reviewed_and_is_wrong_if_blocked(scored, project):
    project.agent("reader", output=BILL, cite=["total"])
    scored.gives(found=10, misread=10, lucky=7, guessed=8)
    source = {"total": {"file": "input/note.txt", "page": 1, "quote": "comes to 10"}}
    scored.sources = dict.fromkeys(scored.outputs, source)
    scored.totals(found=10, misread=11, lucky=7, guessed=9)

    blocked = scored.evaluate()
    scored.desk.steps(READ, REVIEW | {"when": "false"})
    reviewed = scored.evaluate()

    assert (counts(blocked), blocked["failed"], blocked["escaped"]) == ({"read.total": (1, 4)}, 2, 1)
    assert blocked["all_fields"]["unanswered"] == 2
    assert {each["case"]: each["value"] for each in blocked["wrong"]} == {"guessed": None, "lucky": None, "misread": 10}
    assert (counts(reviewed), reviewed["to_review"], reviewed["escaped"]) == ({"read.total": (2, 4)}, 2, 1)
    assert reviewed["fields"]["read.total"]["unsupported"] == {"wrong": 1, "right": 1}
    guessed, misread = reviewed["wrong"]
    assert (guessed["support"], guessed["to_review"]) == ("none", True)
    assert (misread["support"], misread["source"], misread["to_review"]) == ("found", source["total"], False)


def test_every_field_of_a_failed_case_is_wrong_and_none_escapes(scored):
    scored.gives(a=1)
    scored.project.agent("broken")
    scored.model.on("broken", refuse)
    scored.desk.steps(READ, {"id": "then", "agent": "broken"})
    scored.label(["id", "read.total", "read.payee"], ["a", "1", "null"])

    found = scored.evaluate()

    assert (found.code, found["failed"], found["escaped"]) == (0, 1, 0)
    assert counts(found) == {"read.total": (0, 1), "read.payee": (0, 1)}
    assert "Step 'then' failed" in found["wrong"][0]["error"]


@pytest.mark.parametrize(
    ("review", "expected"),
    [
        (REVIEW, [1, 0, 0, 0]),
        (REVIEW | {"when": "false"}, [0, 1, 0, 0]),
        (REVIEW | {"sample": 1.0}, [1, 0, 1, 0]),
        (REVIEW | {"of": "again"}, [1, 0, 0, 1]),
    ],
)
def test_it_tells_how_a_wrong_value_would_meet_a_person(scored, review, expected):
    scored.gives(a=1)
    scored.totals(a=2)
    scored.desk.steps(READ, READ | {"id": "again"}, review)

    found = scored.evaluate()

    assert [found[name] for name in ("to_review", "escaped", "caught_by_sample", "beyond_review")] == expected


def test_steps_of_a_nested_workflow_and_of_a_second_batch_are_scored(scored, project):
    scored.gives(a={"total": 1, "lines": [{"amount": 2}, {"amount": 3}]})
    project.workflow("inner", READ, REVIEW)
    project.workflow("plain", READ)
    second = {"id": "more", "for_each": "input", "steps": [READ | {"id": "late"}, READ | {"id": "no", "when": "false"}]}
    scored.desk.steps({"id": "sub", "workflow": "inner"}, {"id": "last", "workflow": "plain"}, after=[second])
    head = ["id", "sub/read.total", "sub.read.lines.*.amount", "last.total", "late.lines[0].amount", "no.total"]
    scored.label(head, ["a", 1, "3; 2", 1, 3, "null"])

    found = scored.evaluate()

    columns = "sub/read.total", "sub/read.lines.*.amount", "last.total", "late.lines.0.amount", "no.total"
    assert counts(found) == dict.fromkeys(columns, (1, 1))
    assert (found["cases"], found["to_review"]) == (1, 1)


def test_a_limit_takes_labelled_cases_first(scored):
    scored.gives(a=1, b=2, c=3, d=4)
    scored.totals(d=4, b=2, c=0)

    assert counts(scored.evaluate("--limit", 2)) == {"read.total": (1, 2)}
    assert sorted(request.task for request in scored.model.requests) == ["Read b", "Read c"]


def test_two_evaluations_are_compared_case_by_case_under_the_same_labels(scored, project):
    names = "abcdefgh"
    scored.totals(**dict.fromkeys(names, 1))
    scored.gives(**dict.fromkeys(names, 0) | {"h": 1})
    first = scored.evaluate()
    scored.gives(a=1, b=1, h=0)
    slight = scored.evaluate("--against", first["id"])["against"]
    scored.gives(**dict.fromkeys(names, 1))
    clear = scored.evaluate("--against", first["id"])
    scored.totals(**dict.fromkeys(names, 2))
    relabelled = scored.evaluate("--against", "last")["against"]

    assert (slight["better"], slight["worse"], slight["verdict"]) == (["a", "b"], ["h"], "unclear")
    assert "too small to tell from chance" in slight["summary"]
    assert (clear["against"]["verdict"], clear["against"]["p_value"]) == ("better", 1 / 64)
    assert project("evals", "show", first["id"], "--against", clear["id"])["against"]["verdict"] == "worse"
    assert (relabelled["cases"], relabelled["better"], relabelled["worse"]) == (8, [], [])


def test_model_runs_every_agent_on_another(scored, project):
    project.write("other.py", "from casework.testing import handoff\nreply = lambda _: [handoff(output={'total': 2})]")
    project.settings({"careful": {"python": "other.py:reply"}})
    scored.gives(a=1)
    scored.totals(a=2)
    scored.evaluate()

    found = scored.evaluate("--model", "careful", "--against", "last")

    assert (found["model"], found["against"]["better"]) == ("careful", ["a"])


def test_min_is_a_gate_on_each_column(scored, project):
    scored.gives(a={"total": 1, "payee": "2018-03-05"}, b=2)
    scored.totals(a=1, b=3)

    assert scored.evaluate("--min", 0.5).code == 0
    missed = project("evals", "show", "last", "--min", 0.51)
    assert (missed.code, missed["shortfalls"]) == (1, ["read.total has 1 of 2 right, which is under 51%."])
    assert scored.evaluate("--min", 90).code == scored.evaluate("--min", "nan").code == 2
    scored.label(["id", "read.total", "read.payee"], ["a", 1, "5/3/2018"])
    doubted = scored.evaluate("--min", 0.5)
    assert (doubted.code, doubted["all_fields"]["ambiguous"], doubted["ambiguous"][0]["case"]) == (1, 1, "a")


def test_a_cap_pauses_it_and_no_gate_passes_until_it_is_resumed(scored, project):
    project.settings({"default": {"price": {"input": 1000, "output": 1000}, "max_tokens": 100}})
    cap = {"subject": "organization", "target": "spend", "effect": "cap", "per": "run"}
    project.policy(ALLOW, cap | {"usd": 3})
    scored.desk.steps(READ, concurrency=1)
    scored.gives(**dict.fromkeys("abcdefghijkl", 1))
    scored.totals(**dict.fromkeys(scored.outputs, 1))

    capped = scored.evaluate("--min", 0)
    assert (capped.code, capped["finished"], capped["shortfalls"]) == (1, False, ["The evaluation has not finished."])
    assert 0 < capped["usd"] <= 3 and "Raise it" in capped["waiting"]
    assert capped["all_fields"]["labelled"] == 12 - capped["pending"] > 0
    project.policy(ALLOW, cap | {"usd": 100})
    resumed = project("evals", "resume", "last")

    assert (resumed.code, counts(resumed), len(scored.model.requests)) == (0, {"read.total": (12, 12)}, 12)


def test_it_says_which_cap_paused_its_cases(scored, project):
    project.settings({"default": {"price": {"input": 1000, "output": 1000}, "max_tokens": 100}})
    project.policy(ALLOW, {"subject": "organization", "target": "spend", "effect": "cap", "per": "case", "usd": 0.01})
    scored.gives(a=1)
    scored.totals(a=1)

    capped = scored.evaluate()

    assert (capped.code, capped["pending"]) == (3, 1)
    assert "$0.01" in capped["waiting"]


@pytest.mark.process
def test_it_tells_its_progress_and_after_a_kill_repeats_no_finished_call(project):
    with Office(project) as office:
        project.env["CASEWORK_LEASE_SECONDS"] = "2"
        project.agent("clerk", output=BILL)
        office.script = [[("handoff", handoff(output={"total": 1}).args)]]
        office.batch(3, concurrency=1)
        project.write("labels.csv", "id,work.total\n1,1\n2,1\n3,5\n")
        office.hold(lambda call: call["case"] == "2")
        process = office.spawn("eval", "batch", "--input", "cases.csv", "--labels", "labels.csv")
        wait_for(lambda: office.held)
        wait_for(lambda: "1 of 3 cases done." in process.said)
        process.kill()
        process.wait()
        office.release()

        assert project("evals", "show", "last")["pending"] == 2
        assert counts(project("evals", "resume", "last")) == {"work.total": (2, 3)}
        assert len(office.calls("model", case="1")) == 1


def test_it_goes_on_with_a_mended_key_and_never_with_another_model(scored, project):
    def reply(_):
        return Status(401) if len(server.received) < 3 else '{"summary": "Read.", "output": {"total": 1}}'

    def use(name, **settings):
        project.settings({"default": {"model": f"openai-compatible:{name}", "base_url": server.url, **settings}})

    scored.gives(a=1)
    scored.totals(a=1)
    project.agent("reader", output={"type": "object", "properties": {"total": {"type": "number"}}})
    with ModelServer(reply) as server:
        use("old")
        assert scored.evaluate().code == 3
        use("new")
        assert project("evals", "resume", "last").code == 3
        use("old", timeout_seconds=99)
        assert counts(project("evals", "resume", "last")) == {"read.total": (1, 1)}
    assert {received.body["model"] for received in server.received} == {"old"}


def test_last_is_the_workflows_own_and_never_the_one_that_is_shown(scored, project):
    scored.gives(a=1)
    scored.totals(a=1)
    project.workflow("other", {"id": "packets", "for_each": "input", "steps": [READ]})
    first = scored.evaluate()
    other = project("eval", "other", "--input", "input", "--labels", "labels.csv")

    second = project("eval", "batch", "--cases-of", "last", "--against", "last")

    assert (second["against"]["id"], counts(second)) == (first["id"], {"read.total": (1, 1)})
    assert project("evals", "show", "last", "--against", "last")["against"]["id"] == first["id"]
    assert "of 'other', and not of 'batch'" in project("eval", "batch", "--cases-of", other["id"]).err


def test_a_comparison_says_that_the_earlier_evaluation_is_not_done(scored, project):
    project.settings({"default": {"price": {"input": 1000, "output": 1000}, "max_tokens": 100}})
    project.policy(ALLOW, {"subject": "organization", "target": "spend", "effect": "cap", "per": "run", "usd": 3})
    scored.desk.steps(READ, concurrency=1)
    scored.gives(**dict.fromkeys("abcdefghijkl", 1))
    scored.totals(**dict.fromkeys(scored.outputs, 1))
    capped = scored.evaluate()
    project.policy(ALLOW)

    against = scored.evaluate("--against", "last")["against"]

    assert against["pending"] == capped["pending"] > 0
    assert against["summary"].startswith(f"So far, with {capped['pending']} not done in both")
