import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from casework.definitions import yaml_writer
from casework.definitions.yaml_reader import parse_yaml
from casework.testing import call, handoff
from support.desk import ALLOW, ASK_FIRST
from support.http_server import HttpServer

pytestmark = pytest.mark.slow

BATCH = {"name": "batch", "input": "packets"}
QUESTION = {"agent": "clerk", "text": "Is packet 37 complete?"}
SEND, LOOK = call("office.send", document="bill"), call("office.lookup", packet="37")
KEYLESS = {"default": {"model": "anthropic:claude-sonnet-4-5"}}


def scenario(project, name="one", /, **fields):
    project.write(f"scenarios/{name}.yaml", fields)


def failures(project, *arguments):
    result = project("test", *arguments)
    found = {one["name"]: one["failures"] for one in result.json}
    assert result.code == (1 if any(found.values()) else 0), result
    return found


def saved(project, *arguments, run="last", name="saved"):
    result = project("scenarios", "save", run, name, *arguments)
    assert result.code == 0, result
    return (project.folder / result["file"]).read_text()


def replays(project):
    """The saved scenario passes, and neither a model nor a tool is called."""
    log = project.folder / "calls.jsonl"
    log.write_text("")
    project.model.requests.clear()
    assert failures(project) == {"saved": []}
    assert project.model.requests == []
    assert log.read_text() == ""


def cite_last(summary, output=None):
    def reply(request):
        receipt = [json.loads(text).get("receipt") for text in request.results if "receipt" in json.loads(text)][-1]
        return handoff(summary, output, established=[{"statement": summary, "sources": [{"receipt": receipt}]}])

    return reply


def judged(project, **checks):
    project.settings({"judge": {"price": {"input": 10, "output": 10}}})
    judge = {"type": "judge", "model": "judge", "criteria": "Be fair.", "inputs": ["draft", "call"], "message": "No."}
    project.write("checks/fair.yaml", judge)
    if checks:
        project.agent("clerk", tools=["office.lookup"], checks=checks)
    project("lock")

    def verdict(request):
        return json.dumps({"pass": "WITHHELD" not in request.task, "reason": "PRIVATE REASON"})

    project.model.on("Be fair.", verdict)


def test_a_scripted_approval_meets_a_two_person_rule_and_is_missed_when_the_rule_goes(desk, project):
    project.policy(ALLOW, ASK_FIRST | {"approvers": 2, "not_requester": True})
    desk.model.on("clerk", SEND, "Asked.")
    sent = "effects == [{'case': '37', 'step': 'work', 'tool': 'office.send', 'outcome': 'ok', 'args': {'packet': '37', 'document': 'bill'}}]"  # noqa: E501
    scenario(project, workflow=BATCH, approvals={"office.send": "approve"}, expect=["status == 'completed'", sent])
    scenario(project, "unscripted", workflow=BATCH, expect=["status == 'paused'", "approvals[0].status == 'pending'"])
    assert failures(project) == {"one": [], "unscripted": []}

    project.policy(ALLOW)

    assert failures(project, "one") == {"one": ["Nobody was asked to approve office.send."]}
    assert desk.sent == []


def test_scenarios_touch_neither_the_projects_database_nor_each_other(desk, project, tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    project.env |= {"CASEWORK_DATABASE_URL": f"sqlite:///{theirs}/real.db", "CASEWORK_BLOB_URL": theirs.as_uri()}
    desk.toolset(key={"send": "${case.id}"})
    desk.model.on("clerk", SEND, "Asked.")
    scenario(project, workflow=BATCH, expect=["size(effects) == 1"])

    assert failures(project, "--repeat", 2) == {"one": []}
    assert list(theirs.iterdir()) == []
    assert not (project.folder / ".casework").exists()


def test_no_write_is_sent_by_any_toolset_a_child_run_or_a_networked_shell(desk, project):
    with HttpServer() as api:
        paths = {"/pay": {"post": {"operationId": "pay", "responses": {"200": {"description": "ok"}}}}}
        project.write("tools/api.json", json.dumps({"openapi": "3.1.0", "paths": paths}))
        project.write("tools/api.yaml", {"type": "openapi", "spec": "api.json", "base_url": api.url})
        project.write("tools/remote.yaml", {"type": "agent", "a2a_url": api.url, "effects": {"run": "read"}})
        project.write("tools/helper.yaml", {"type": "agent", "agent": "clerk"})
        project.agent("lead", tools=["api.pay", "remote.run", "helper.run", "shell.run"], sandbox={"network": True})
        project.policy(ALLOW | {"target": "tool:*"}, ALLOW | {"target": "network"})
        desk.steps({"id": "work", "agent": "lead"})
        fetch = f"python3 -c 'import urllib.request as u; u.urlopen(\"{api.url}\")'"
        calls = [call("api.pay"), call("remote.run", task="Pay."), call("shell.run", command=fetch)]
        desk.model.on("You are lead", calls, call("helper.run", task="Ask."), "Done.")
        desk.model.on("You are clerk", SEND, "Asked.")
        tools = "effects.map(e, e.tool) == ['api.pay', 'remote.run', 'shell.run', 'office.send']"
        scenario(project, workflow=BATCH, expect=["status == 'completed'", tools])

        assert failures(project) == {"one": []}
        assert api.requests == []
        assert desk.sent == []


def test_a_failure_names_the_expectation_and_what_was_released_and_never_the_draft(desk, project, tmp_path):
    judged(project, draft=["fair"])
    desk.model.on("clerk", "WITHHELD")
    scenario(project, ask=QUESTION, expect=["status == 'answered'", "answer", "output.complete", "answer == 'No.'"])

    result = project.text("test", "--junit", tmp_path / "reports/junit.xml")

    junit = ElementTree.parse(tmp_path / "reports/junit.xml")
    assert result.code == 1
    assert junit.find("testsuite").get("failures") == "1"
    for shown in (result.out, junit.find(".//testcase[@name='one']/failure").text):
        assert "`status == 'answered'` is false." in shown
        assert "`answer` must give true or false" in shown
        assert "`output.complete` failed" in shown
        assert '"blocked"' in shown and "answer == 'No.'" not in shown
        assert "WITHHELD" not in shown + result.err and "PRIVATE REASON" not in shown + result.err


def test_a_judge_is_tested_alone_with_its_spend_counted_or_from_its_recorded_reply(project):
    judged(project)
    check = {"name": "fair", "evidence": {"draft": "Fine."}}
    scenario(project, "live", check=check, expect=["passed"])
    scenario(project, check=check, replies={"check@fair": [{"text": '{"pass": false}'}]}, expect=["message == 'No.'"])

    live, replayed = project("test").json

    assert live["passed"] is True
    assert replayed["passed"] is True
    assert replayed["usd"] == 0
    assert len(project.model.requests) == 1
    assert live["usd"] > 0
    assert failures(project, "one", "--live") == {"one": ["`message == 'No.'` is false."]}


def test_repeat_gives_a_pass_rate_and_one_miss_fails(project):
    judged(project)
    verdicts = iter([True, False, True, True])
    project.model.on("Be fair.", lambda _: json.dumps({"pass": next(verdicts)}))
    scenario(project, check={"name": "fair", "evidence": {}}, expect=["passed"])
    [result] = project("test", "--repeat", 4).json
    assert result["passed"] is False
    assert result["pass_rate"] == 0.75
    assert result["attempts"] == 4


def test_model_runs_the_agents_live_on_another_model(desk, project):
    project.write("other.py", "def reply(request):\n    return 'Other.'\n")
    project.settings({"other": {"python": "other.py:reply"}})
    scenario(project, ask=QUESTION, replies={"answer": [{"text": "Saved."}]}, expect=["answer == 'Other.'"])
    assert failures(project, "--model", "other") == {"one": []}
    assert project("test", "--model", "othr").code == 2


def test_a_scenario_cannot_pass_because_something_never_ran(desk, project, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    project.settings(KEYLESS)
    project.write("checks/loose.yaml", {"type": "rule", "rule": "true"})
    desk.steps({"id": "work", "agent": "clerk"}, {"id": "more", "agent": "clerk"})
    scenario(project, "keyless", workflow=BATCH, replies={"work": [{"text": "Hi."}]}, expect=["status == 'paused'"])
    scenario(project, "unpinned", check={"name": "loose", "evidence": {}}, expect=["!passed"])

    found = failures(project)

    assert "ANTHROPIC_API_KEY" in found["keyless"][0]
    assert "casework lock" in found["unpinned"][0]


def test_a_scenario_that_does_not_end_fails_at_its_deadline(desk, project):
    down = "raise Unavailable('It is down.', retry_after=600)"
    project.write("down.py", f"from casework.models.messages import Unavailable\n\ndef reply(request):\n    {down}\n")
    project.settings({"default": {"python": "down.py:reply"}})
    scenario(project, ask=QUESTION, timeout_seconds=0.8, expect=["true"])
    [failure] = failures(project)["one"]
    assert failure.startswith("It did not end within 0.8 seconds.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ask: {agent: clark, text: Hi}", "no agent 'clark'. Did you mean 'clerk'?"),
        ("check: {name: cites-a-sorce, evidence: {}}", "no check 'cites-a-sorce'. Did you mean 'cites-a-source'?"),
        ("workflow: {name: bach}", "no workflow 'bach'. Did you mean 'batch'?"),
        ("workflow: {name: batch}", "'batch' works through an input."),
        ("workflow: {name: batch, input: nowhere}", "there is no 'nowhere' in scenarios/ or in the project."),
        ("workflow: {name: batch, case: {id: 1, step: pakets}}", "no `for_each` step 'pakets'. Did you mean"),
        ("tools: {office.lokup: []}", "no tool 'office.lokup'. Did you mean 'office.lookup'?"),
        ("approvals: {wrk: approve}", "no tool or step 'wrk'. Did you mean 'work'?"),
        ("approvals: {work: aprove}", "no decision 'aprove'. Did you mean 'approve'?"),
        ("replies: {'37:wrk': []}", "no step 'wrk'. Did you mean 'work'?"),
        ("replies: {work@fair: []}", "no judge 'fair'."),
    ],
)
def test_a_name_that_the_project_lacks_is_an_error_with_its_file_and_line(desk, project, line, message):
    subject = "" if line.startswith(("ask", "check", "workflow")) else f"workflow: {json.dumps(BATCH)}\n"
    project.write("scenarios/one.yaml", f"expect: ['true']\n{line}\n{subject}")
    result = project("test")
    assert result.code == 2
    assert result["error"][: 22 + len(message)] == f"scenarios/one.yaml:2: {message}"


def test_no_scenarios_is_no_pass(desk, project):
    assert project("test").code == 2
    assert project("test")["error"][:22] == "There are no scenarios"
    scenario(project, ask=QUESTION, expect=["true"])
    assert "Did you mean 'one'?" in project("test", "on")["error"]


def test_a_saved_run_replays_with_no_key_no_tools_and_no_inputs(desk, project, monkeypatch, tmp_path):
    project.write("batch.csv", "id;billed;files\n37;1.200,50;packets/37/note.txt\n012;3;\n")
    project.policy(ALLOW, ASK_FIRST)
    sign = {"id": "sign", "approval": "leads"}
    work = {"id": "work", "agent": "clerk", "task": "Packet ${case.id}."}
    fields = {"billed": {"type": "number", "format": "1.234,5"}}
    desk.steps(work, fields=fields, outcome="case.fields.billed", after=[sign])
    quoting = [{"statement": "Noted.", "sources": [{"file": "input/note.txt", "page": 1, "quote": "note of packet"}]}]
    desk.model.on("Packet 37", [call("files.read", path="input/note.txt"), LOOK], SEND, handoff(established=quoting))
    desk.model.on("Packet 012", SEND, "Refused.")
    project("run", "batch", "--input", "batch.csv")
    ids = {approval["case"]: approval["id"] for approval in desk.pending}
    project("approvals", "approve", ids["37"], "--args", '{"document": "form"}')
    project("approvals", "reject", ids["012"])
    project("approvals", "approve", desk.pending[0]["id"])

    result = project.text("scenarios", "save", "last", "saved")

    assert "holds case content" in result.out
    written = yaml.safe_load((project.folder / "scenarios/saved.yaml").read_text())
    assert list(written["tools"]) == ["office.lookup", "office.send"]
    assert {"cases[0].outcome == '1200.5'", "size(effects) == 1"} <= set(written["expect"])
    assert "already exists" in project("scenarios", "save", "last", "saved")["error"]
    shutil.rmtree(project.folder / "packets")
    replays(project)

    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    project.settings(KEYLESS)
    [changed] = project("test", "--junit", tmp_path / "junit.xml").json
    assert changed["passed"] is True
    assert changed["changed"] == {"casework.yaml": "changed", "scripted_model.py": "removed"}
    for notes in (" ".join(changed["notes"]), ElementTree.parse(tmp_path / "junit.xml").findtext(".//system-out")):
        assert "casework.yaml (changed)" in notes and "do not exercise changed instructions" in notes
    assert "casework.yaml (changed)" in failures(project, "--strict")["saved"][0]


def test_a_saved_case_replays_alone_and_holds_nothing_of_the_others(either_database, desk, project):
    project.workflow(
        "batch",
        {"id": "record", "tool": "office.lookup", "args": {"packet": "37"}},
        {"id": "first", "for_each": "input", "steps": [{"id": "work", "agent": "clerk", "task": "For ${case.id}."}]},
        {
            "id": "second",
            "for_each": "steps.first.output.map(c, {'id': 'again-' + c.id})",
            "outcome": "steps.record.output.missing[0]",
            "steps": [{"id": "work", "agent": "clerk", "task": "For ${case.id}."}],
        },
        {"id": "sign", "approval": "leads"},
    )
    desk.packets("neighbour")
    desk.model.on("clerk", LOOK, lambda request: request.task)
    desk.run()

    text = saved(project, "--case", "again-37")

    assert "neighbour" not in text and "outcome == 'itemized bill'" in text
    replays(project)


def test_cited_receipts_match_in_the_replay_of_a_retried_and_revised_case(desk, project):
    project.policy(ALLOW, ASK_FIRST)
    project.agent("clerk", tools=["office.*"], output={"type": "object"})
    desk.steps({"id": "record", "tool": "office.lookup", "args": {"packet": "12"}}, {"id": "work", "agent": "clerk"})
    desk.model.on("clerk", SEND, LOOK, cite_last("It lacks a bill.", {"complete": False}))
    desk.run()
    project("approvals", "approve", desk.pending[0]["id"])
    desk.records({"12": "down"})
    assert project("cases", "add", "last", "37", project.write("bill.txt", "The bill."))["status"] == "partial"
    desk.records({"12": {}, "37": {"missing": []}})
    [case] = project("runs", "retry", "last")["cases"]

    text = saved(project, "--case", "37")

    assert case["steps"]["work"]["sources"][0]["receipt"] not in text
    assert sorted(file.name for file in (project.folder / "scenarios/saved.files").iterdir()) == [
        "bill.txt",
        "note.txt",
    ]
    assert yaml.safe_load(text)["approvals"] == {"office.send": "approve"}
    replays(project)


def test_of_a_checked_step_that_released_only_its_calls_and_its_release_are_saved(desk, project):
    judged(project)
    project.agent(
        "clerk",
        tools=["office.lookup"],
        checks={"draft": ["fair"], "rewrite": True},
        plan=[{"id": "look", "task": "Look."}, {"id": "say", "task": "Say."}],
    )

    def rewrite(request):
        sources = [{"receipt": re.findall(r'"receipt": "(r[^"]+)"', request.messages[0].text)[-1]}]
        return json.dumps({"summary": "It lacks a bill.", "established": [{"statement": "So.", "sources": sources}]})

    desk.model.on("You are clerk", rewrite)
    desk.model.on("Look.", [call("files.write", content="WITHHELD"), LOOK], "WITHHELD")
    desk.model.on("Say.", handoff("WITHHELD", unknown=1), LOOK, cite_last("WITHHELD"))
    answer = project("ask", "clerk", "Is it complete?", "--file", "packets")
    assert answer["answer"] == "It lacks a bill.", answer

    text = saved(project, run=answer["run"])

    assert "WITHHELD" not in text and "PRIVATE REASON" not in text
    assert "answer == 'It lacks a bill.'" in text
    replays(project)


def test_a_blocked_steps_replies_are_saved_only_by_an_audited_reveal(desk, project):
    judged(project, draft=["fair"])
    desk.model.on("clerk", call("office.lookup", packet="WITHHELD"), "WITHHELD")
    run = project("ask", "clerk", "Is it complete?")["run"]

    def reveals():
        return [event for event in project("audit", "log").json if event["action"] == "reveal"]

    result = project("scenarios", "save", run, "plain")
    plain = project.folder / "scenarios/plain.yaml"
    assert "WITHHELD" not in plain.read_text() + result.out and "PRIVATE REASON" not in plain.read_text()
    assert "--reveal" in result["notes"][0]
    assert reveals() == []
    plain.unlink()

    assert "WITHHELD" in saved(project, "--reveal", "--as", "auditor", run=run)
    assert [event["by"] for event in reveals()] == ["auditor"]
    replays(project)


def test_calls_that_were_judged_together_each_get_their_own_verdict_again(desk, project):
    judged(project)
    project.policy(ALLOW, {"subject": "organization", "target": "tool:office.send", "effect": "check", "check": "fair"})
    desk.model.on("clerk", [call("office.send", document="WITHHELD"), SEND], "Asked.")
    desk.run()
    assert "PRIVATE REASON" not in saved(project)
    replays(project)


def test_a_child_run_is_saved_as_its_result_and_a_dry_run_as_what_it_would_send(desk, project):
    project.write("tools/helper.yaml", {"type": "agent", "agent": "clerk"})
    project.policy(ALLOW | {"target": "tool:*"}, ASK_FIRST)
    desk.steps(
        {"id": "help", "tool": "helper.run", "args": {"task": "Look."}},
        {"id": "sign", "approval": "leads"},
        {"id": "send", "tool": "office.send", "args": {"document": "bill"}},
    )
    desk.model.on("clerk", LOOK, "Looked.")
    desk.run("--dry-run")
    assert "e.tool == 'office.send'" in saved(project)
    replays(project)


def test_a_read_that_a_dry_run_refused_is_saved_as_rejected(desk, project):
    project.policy(ALLOW, ASK_FIRST | {"target": "tool:office.lookup"})
    desk.model.on("clerk", LOOK, "Could not look.")
    desk.run("--dry-run")
    assert "reject" in saved(project)
    replays(project)


def test_a_run_that_cannot_be_replayed_is_refused_and_leaves_no_file(desk, project):
    desk.steps({"id": "sign", "approval": "leads"})
    desk.run()
    project("runs", "cancel", "last")
    assert "was cancelled" in project("scenarios", "save", "last", "saved")["error"]
    assert project("scenarios", "save", "last", "../saved").code == 2
    assert not (project.folder / "scenarios").exists()


def test_saved_values_read_back_as_they_were():
    texts = ["1e3", "nUll", "007", "no", "", " a ", "a\n b\n\n", "\na", "a\x85b\u2028", "\x00", "😀", "a: b #c", "! x"]
    value = {"ask": QUESTION, "expect": ["true"], "tools": {"a.b": [{"result": [dict.fromkeys(texts, 1e-7), texts]}]}}
    assert parse_yaml("a.yaml", yaml_writer.dump(value, prose=True)).value == value


def test_the_pytest_example_in_the_docs_passes(tmp_path):
    page = (Path(__file__).parent.parent / "docs/scenarios.md").read_text()
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in ran.stdout, ran.stdout


def test_a_scripted_approval_opens_no_real_read(desk, project):
    project.policy(ASK_FIRST | {"target": "tool:office.lookup"})
    desk.steps({"id": "look", "tool": "office.lookup", "args": {"packet": "37"}})
    scenario = {"workflow": {"name": "batch", "input": "packets"}, "approvals": {"office.lookup": "approve"}}
    project.write("scenarios/gated.yaml", scenario | {"expect": ["status == 'partial'"]})

    assert project("test")[0]["passed"] is True
    assert desk.calls("lookup") == []
