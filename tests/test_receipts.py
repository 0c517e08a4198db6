"""A receipt shows what was sent. Where a write may be a repeat, a person is asked and shown the earlier one."""

import json

import pytest

from casework.testing import call, handoff
from support.desk import ALLOW, ASK_FIRST

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database")]

BY_CASE = {"send": "${case.id}"}


def pay(amount):
    return call("office.send", document="pay", amount=amount)


def step(name, document, **more):
    return {"id": name, "tool": "office.send", "args": {"document": document}, **more}


def amounts(desk):
    return [sent["amount"] for sent in desk.calls("send")]


def revise(desk, name="late.txt"):
    return desk.project("cases", "add", "last", "37", desk.project.write(f"new/{name}", name))


def receipts(project):
    timeline = project("cases", "show", "last", "37")["timeline"]
    return [event["detail"] for event in timeline if event["kind"] == "Receipt"]


def earlier(approval):
    return [(each["outcome"], each["args"].get("amount")) for each in approval["earlier"]]


def another_packet(desk, text="Someone else's note."):
    desk.project.write("packets/37/note.txt", text)


def test_a_receipt_under_a_key_holds_what_was_sent(desk, project):
    desk.toolset(key=BY_CASE)
    project.write(
        "checks/paid.yaml",
        {"type": "rule", "rule": "receipts.exists(r, r.outcome == 'ok' && r.args.amount == output.amount)"},
    )
    project.agent(
        "teller", output={"type": "object"}, answer="We sent: pay ${output.amount}", checks={"draft": ["paid"]}
    )
    project("lock")
    desk.steps({"id": "work", "agent": "clerk"}, {"id": "tell", "agent": "teller"})
    desk.model.on("clerk", pay(100), "Paid.")
    desk.model.on("teller", handoff("Paid.", output={"amount": 100}))
    assert desk.run()["status"] == "completed"
    desk.model.on("clerk", pay(900), "Paid.")
    desk.model.on("teller", handoff("Paid.", output={"amount": 900}))

    revise(desk)

    assert amounts(desk) == [100]
    assert [(r["args"]["amount"], r.get("repeat", False)) for r in receipts(project)] == [(100, False), (100, True)]
    assert project("cases", "show", "last", "37")["steps"]["tell"]["status"] == "blocked"


def test_a_model_is_told_that_its_call_was_not_sent_before_it_hands_off(desk, project):
    desk.toolset(key=BY_CASE)
    desk.model.on("clerk", pay(100), [pay(900), handoff("Paid 900.")], "Paid 100.")

    desk.run()

    assert desk.last_results()[1]["sent_earlier"]["amount"] == 100
    assert project("cases", "show", "last", "37")["steps"]["work"]["summary"] == "Paid 100."


def test_a_model_is_shown_no_bound_argument_of_an_earlier_write(desk, project):
    desk.toolset(key=BY_CASE)
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    desk.model.on("clerk", pay(900), "Paid.")

    revise(desk)

    assert desk.last_results()[0]["sent_earlier"] == {"document": "pay", "amount": 100}
    assert '"args":{"document":"pay","amount":100}' in desk.model.requests[-1].messages[0].text.replace(" ", "")


def test_a_model_is_shown_no_bound_argument_of_an_edit(desk, project):
    project.policy(ASK_FIRST)
    desk.model.on("clerk", pay(900), "Paid.")
    desk.run()

    project("approvals", "approve", desk.pending[0]["id"], "--args", '{"document": "pay", "amount": 400}')

    assert desk.last_results()[0]["edited_by_approver"] == {"document": "pay", "amount": 400}


def test_a_model_is_shown_no_bound_argument_that_does_not_fit(desk, project):
    desk.toolset(bind={"send": {"packet": "${case.id}", "amount": "account-4417"}})
    desk.model.on("clerk", call("office.send", document="pay"), "Not paid.")

    desk.run()

    [result] = desk.last_results()
    assert result["outcome"] == "refused"
    assert "account-4417" not in result["message"]


def test_a_forged_bound_argument_does_not_make_a_repeat_another_call(desk, project):
    desk.toolset(key=BY_CASE)
    desk.model.on("clerk", pay(100), call("office.send", packet="99", document="pay", amount=100), "Paid.")

    desk.run()

    assert "already done" in desk.last_results()[-1]["note"]


@pytest.mark.parametrize("bound", [False, True])
def test_a_person_sees_what_was_proposed_and_not_sent(desk, project, bound):
    amount = {"amount": "${size(steps.files.output) == 1 ? 100 : 900}"} if bound else {}
    desk.toolset(key=BY_CASE, bind={"send": {"packet": "${case.id}", **amount}})
    desk.steps({"id": "files", "tool": "files.list"}, {"id": "work", "agent": "clerk"})
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    desk.model.on("clerk", pay(100 if bound else 900), "Paid.")

    revise(desk)

    assert receipts(project)[-1]["not_sent"] == {"packet": "37", "document": "pay", "amount": 900}
    shown = " ".join(project.text("cases", "show", "last", "37").out.split())
    assert "amount=900" in shown.partition("Proposed and not sent")[2]


def test_a_tool_step_whose_key_is_taken_says_that_it_was_not_sent(desk, project):
    desk.toolset(key=BY_CASE)
    desk.steps(step("one", "bill"), step("two", "form"))

    desk.run()

    assert "was not sent" in project("cases", "show", "last", "37")["steps"]["two"]["summary"]


@pytest.mark.parametrize(("decision", "sent"), [("approve", [100, 900]), ("reject", [100])])
def test_another_case_with_the_same_key_and_other_arguments_asks_a_person(desk, project, decision, sent):
    desk.toolset(key={"send": "${args.document}"})
    desk.model.on("clerk", pay(100), "Paid.")
    monday = desk.run()
    another_packet(desk)
    desk.model.on("clerk", pay(900), "Paid.")

    assert desk.run()["status"] == "paused"

    [asked] = desk.pending
    assert earlier(asked) == [("ok", 100)]
    assert asked["earlier"][0]["run"] == monday["id"]
    assert asked["group"] == "any reviewer"
    assert "amount=100" in project.text("approvals", "list").out
    project("approvals", decision, asked["id"])
    assert amounts(desk) == sent
    assert len({each["key"] for each in desk.calls("send")}) == len(sent)
    assert [r["args"]["amount"] for r in receipts(project)] == sent[1:]


@pytest.mark.parametrize("key", ["${case.id}", "${args.packet}"])
def test_an_id_that_recurs_with_other_files_asks_even_for_the_same_arguments(desk, project, key):
    desk.toolset(key={"send": key})
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    another_packet(desk)
    desk.run()
    project("approvals", "approve", desk.pending[0]["id"])
    assert amounts(desk) == [100, 100]

    desk.run("--again")

    assert (desk.pending, amounts(desk), receipts(project)[0]["repeat"]) == ([], [100, 100], True)


def test_a_key_of_the_business_holds_whatever_the_files(desk, project):
    desk.toolset(key={"send": "${args.document}"})
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    another_packet(desk, "Scanned again.")

    assert desk.run()["status"] == "completed"
    assert amounts(desk) == [100]
    assert receipts(project)[0]["repeat"] is True


def test_an_approval_given_before_the_key_was_taken_is_asked_again(desk, project):
    project.policy(ASK_FIRST)
    desk.toolset(key=BY_CASE)
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    another_packet(desk)
    desk.run()

    for asked in desk.pending:
        project("approvals", "approve", asked["id"])

    assert amounts(desk) == [100]
    assert [earlier(asked) for asked in desk.pending] == [[("ok", 100)]]


def test_the_earlier_write_of_a_purged_case_is_shown_no_more(desk, project):
    desk.toolset(key=BY_CASE)
    desk.model.on("clerk", call("office.send", document="a private matter"), "Sent.")
    monday = desk.run()
    another_packet(desk)
    desk.model.on("clerk", pay(1), "Paid.")
    desk.run()

    assert project("audit", "purge", monday["id"], "--yes").code == 0

    assert desk.pending[0]["earlier"] == []
    assert "private matter" not in json.dumps(project("cases", "show", "last", "37").json)


def test_distinct_steps_each_send_and_a_revision_repeats_none(desk, project):
    desk.steps(step("hold", "hold"), step("release", "release"), step("again", "hold"))

    assert desk.run()["status"] == "completed"
    assert revise(desk)["status"] == "completed"

    assert [document for _, document in desk.sent] == ["hold", "release", "hold"]
    assert len({sent["key"] for sent in desk.calls("send")}) == 3


def test_distinct_steps_each_send_through_child_runs(desk, project):
    project.workflow("hold", step("send", "hold"))
    project.write("tools/holder.yaml", {"type": "agent", "workflow": "hold"})
    project.policy(ALLOW, ALLOW | {"target": "tool:holder.run"})
    desk.steps({"id": "one", "tool": "holder.run"}, step("release", "release"), {"id": "two", "tool": "holder.run"})

    assert desk.run()["status"] == "completed"
    assert revise(desk)["status"] == "completed"

    assert [document for _, document in desk.sent] == ["hold", "release", "hold"]


def test_a_model_that_repeats_a_write_after_another_asks_a_person(desk, project):
    desk.model.on("clerk", *(call("office.send", document=name) for name in ("hold", "release", "hold")), "Done.")
    desk.run()

    project("approvals", "approve", desk.pending[0]["id"])

    assert revise(desk)["status"] == "completed"
    assert [name for _, name in desk.sent] == ["hold", "release", "hold"]


def test_a_reworded_write_after_a_revision_asks_a_person(desk, project):
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    desk.model.on("clerk", pay(101), "Paid.")

    assert revise(desk)["status"] == "paused"

    assert amounts(desk) == [100]
    assert earlier(desk.pending[0]) == [("ok", 100)]
    project("approvals", "approve", desk.pending[0]["id"])
    assert amounts(desk) == [100, 101]


def test_a_reworded_write_after_a_retry_asks_a_person(desk, project):
    project.agent("clerk", tools=["office.send"], limits={"turns": 1})
    desk.model.on("clerk", pay(100), pay(101), "Paid.")
    desk.run()

    assert project("runs", "retry", "last")["status"] == "paused"

    assert amounts(desk) == [100]
    assert earlier(desk.pending[0]) == [("ok", 100)]


def test_a_write_that_a_child_run_rewords_after_a_revision_asks_a_person(desk, project):
    project.write("tools/helper.yaml", {"type": "agent", "agent": "clerk"})
    project.policy(ALLOW, ALLOW | {"target": "tool:helper.run"})
    desk.steps({"id": "work", "tool": "helper.run", "args": {"task": "Pay."}})
    desk.model.on("clerk", pay(100), "Paid.")
    desk.run()
    desk.model.on("clerk", pay(101), "Paid.")

    revise(desk)

    assert amounts(desk) == [100]
    assert earlier(desk.pending[0]) == [("ok", 100)]


@pytest.mark.parametrize("nested", [False, True])
def test_a_tool_step_that_changes_or_changes_back_asks_a_person(desk, project, nested):
    args = {"document": "pay", "amount": "${size(steps.files.output) == 2 ? 900 : 100}"}
    paying = {"id": "pay", "tool": "office.send", "args": args}
    inner = {"id": "lines", "for_each": "['a']", "steps": [paying]}
    desk.steps({"id": "files", "tool": "files.list"}, inner if nested else paying)
    desk.run()

    revise(desk)
    assert amounts(desk) == [100]
    project("approvals", "approve", desk.pending[0]["id"])
    revise(desk, "later.txt")

    assert amounts(desk) == [100, 900]
    assert earlier(desk.pending[0]) == [("ok", 100), ("ok", 900)]


def test_a_step_that_takes_the_place_of_another_asks_a_person(desk):
    small, large = "size(steps.files.output) == 1", "size(steps.files.output) > 1"
    desk.steps({"id": "files", "tool": "files.list"}, step("a", "small", when=small), step("b", "large", when=large))
    desk.run()

    assert revise(desk)["status"] == "paused"
    assert len(desk.sent) == 1


def test_a_step_that_always_runs_asks_a_person_if_it_may_make_up_for_one_that_now_does_not(desk):
    deposit = step("deposit", "pay", when="size(steps.files.output) == 1", args={"document": "pay", "amount": 100})
    rest = {"document": "pay", "amount": "${steps.deposit.status == 'completed' ? 800 : 900}"}
    wait = {"id": "delivery", "wait": "3d", "when": deposit["when"]}
    desk.steps({"id": "files", "tool": "files.list"}, deposit, wait, step("rest", "pay", args=rest))
    desk.run()

    revise(desk)

    assert amounts(desk) == [100]
    assert (desk.pending[0]["args"]["amount"], earlier(desk.pending[0])) == (900, [("ok", 100)])


def test_an_approval_shows_what_was_sent_and_what_was_rejected_before(desk, project):
    project.policy(ASK_FIRST)
    desk.model.on("clerk", pay(900), "Done.")
    desk.run()
    assert desk.pending[0]["earlier"] == []
    project("approvals", "approve", desk.pending[0]["id"], "--args", '{"document": "pay", "amount": 400}')
    revise(desk)
    project("approvals", "reject", desk.pending[0]["id"], "--reason", "We paid 400.", "--as", "lead")

    revise(desk, "later.txt")

    [asked] = desk.pending
    assert earlier(asked) == [("ok", 400), ("rejected", 900)]
    assert asked["earlier"][1]["by"] == "lead"
    assert asked["earlier"][1]["reason"] == "We paid 400."


def test_an_approval_shows_a_write_that_was_sent_while_it_waited(desk, project):
    project.policy(ASK_FIRST)
    desk.model.on("clerk", [pay(1), pay(2)], "Done.")
    desk.run()

    project("approvals", "approve", next(a["id"] for a in desk.pending if a["args"]["amount"] == 1))

    assert earlier(desk.pending[0]) == [("ok", 1)]


def test_a_sign_off_shows_why_it_was_rejected_before(desk, project):
    desk.steps({"id": "sign", "approval": "leads"})
    desk.run()
    project("approvals", "reject", desk.pending[0]["id"], "--reason", "Unsigned.")

    project("runs", "retry", "last")

    assert [each["reason"] for each in desk.pending[0]["earlier"]] == ["Unsigned."]
