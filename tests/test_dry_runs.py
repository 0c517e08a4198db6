import pytest

from casework.testing import call
from support.desk import ALLOW, ASK_FIRST

pytestmark = pytest.mark.slow

ASKS = call("office.lookup", packet="37"), call("office.send", document="bill"), "Asked."


def test_a_dry_run_reads_asks_nobody_and_lists_the_writes_that_it_held_back(desk, project, either_database):
    project.policy(ALLOW, ASK_FIRST)
    desk.steps(
        {"id": "work", "agent": "clerk"},
        {"id": "sign", "approval": "leads"},
        {"id": "again", "tool": "office.send", "args": {"document": "form"}},
    )
    desk.model.on("clerk", *ASKS)

    run = desk.run("--dry-run")

    assert (run.code, desk.sent, desk.pending, len(desk.calls("lookup"))) == (0, [], [], 1), run
    assert run["would_send"] == [
        {"case": "37", "tool": "office.send", "args": {"document": document, "packet": "37"}}
        for document in ("bill", "form")
    ]
    assert desk.last_results()[-1]["outcome"] == "not_sent"
    assert "A real run would send 2 writes" in project.text("runs", "show", "last").out


def test_a_dry_run_does_not_list_a_write_that_policy_denies(desk, project):
    project.policy(ALLOW, {"subject": "organization", "target": "tool:office.send", "effect": "deny"})
    desk.model.on("clerk", *ASKS)
    assert desk.run("--dry-run")["would_send"] == []


def test_a_dry_run_leaves_an_effects_key_for_the_real_run(desk):
    desk.toolset(key={"send": "${case.id}/${args.document}"})
    desk.model.on("clerk", *ASKS)
    assert len(desk.run("--dry-run")["would_send"]) == 1

    desk.run()

    assert desk.sent == [("37", "bill")]
    assert desk.run("--dry-run")["would_send"] == []


def test_a_dry_run_holds_back_a_child_runs_writes(desk, project):
    project.write("tools/helper.yaml", {"type": "agent", "agent": "clerk"})
    project.policy(ALLOW, {"subject": "organization", "target": "tool:helper.run", "effect": "allow"})
    desk.steps({"id": "work", "tool": "helper.run", "args": {"task": "Ask for the bill."}})
    desk.model.on("clerk", *ASKS)

    run = desk.run("--dry-run")

    assert desk.sent == []
    assert [(write["case"], write["tool"]) for write in run["would_send"]] == [("37", "office.send")]


@pytest.mark.parametrize(("tool", "args"), [("office.lookup", {"packet": "37"}), ("helper.run", {"task": "Look."})])
def test_a_dry_run_refuses_a_read_or_a_child_that_needs_an_approval(desk, project, tool, args):
    project.write("tools/helper.yaml", {"type": "agent", "agent": "clerk"})
    project.policy(ALLOW, ASK_FIRST | {"target": f"tool:{tool}"})
    desk.steps({"id": "look", "tool": tool, "args": args})

    run = desk.run("--dry-run")

    assert (desk.pending, desk.calls("lookup"), desk.model.requests) == ([], [], [])
    assert "needs the approval of leads, and a dry run asks nobody" in run["cases"][0]["error"]
    assert (run["unapproved"], run["would_send"]) == ([{"case": "37", "tool": tool, "groups": ["leads"]}], [])
    assert "Refused 1 call that a real run would ask approval for" in project.text("runs", "show", "last").out


def test_a_dry_run_does_not_wait_for_a_real_runs_unknown_effect(desk, project):
    desk.toolset(key={"send": "${case.id}/${args.document}"})
    desk.steps({"id": "ask", "tool": "office.send", "args": {"document": "lost"}})
    assert desk.run().code == 3

    run = desk.run("--dry-run")

    assert (run.code, len(run["would_send"]), len(desk.sent)) == (0, 1, 1)


def test_an_expression_that_wants_an_unsent_writes_output_is_told_why_there_is_none(desk):
    ask, sent = {"id": "ask", "tool": "office.send", "args": {"document": "bill"}}, "steps.ask.output.sent"
    desk.steps(ask, {"id": "file", "set": {"title": f"${{{sent}}}"}})
    assert "A dry run's write has no output" in desk.run("--dry-run")["cases"][0]["error"]
    desk.steps(ask, outcome=sent)
    assert "A dry run's write has no output" in desk.run("--dry-run")["cases"][0]["error"]
    desk.steps(ask, outcome=f"has({sent}) ? {sent} : 'unsent'")
    assert desk.run("--dry-run")["cases"][0]["outcome"] == "unsent"


def test_a_limit_tries_the_first_cases_and_estimates_the_whole_batch(desk, project):
    project.settings({"default": {"price": {"input": 100, "output": 100}}})
    desk.packets(*map(str, range(1, 10)))
    desk.model.on("clerk", *ASKS)

    run = desk.run("--limit", 2)

    assert [case["id"] for case in run["cases"]] == ["1", "2"]
    assert sorted(desk.sent) == [("1", "bill"), ("2", "bill")]
    assert run["usd"] > 0
    assert run["estimate"] == {"cases": 10, "usd": pytest.approx(run["usd"] * 5, abs=1e-3)}


def test_an_estimate_is_unknown_for_a_model_with_no_price(desk, project):
    desk.model.on("clerk", "Done.")
    assert desk.run("--limit", 5, "--dry-run")["estimate"] == {"cases": 1, "usd": None}
    assert "has no price" in project.text("runs", "show", "last").out


def test_a_limit_is_refused_where_there_are_no_cases(desk, project):
    project.workflow("single", {"id": "work", "agent": "clerk"})
    assert project("run", "single", "--limit", 1).code == 2
    assert desk.run("--limit", 0).code == 2
    assert project("runs", "list").json == []
