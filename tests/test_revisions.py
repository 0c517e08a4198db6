import pytest

from casework.testing import call
from support.desk import ALLOW, ASK_FIRST

pytestmark = pytest.mark.usefixtures("either_database")


@pytest.fixture
def add(desk, project):
    desk.packets("12")
    desk.model.on("clerk", "Nothing to do.")
    desk.model.on(
        "packet 37",
        call("office.send", document="bill"),
        lambda r: "Complete." if "bill.txt" in r.messages[0].text else "Asked.",
    )
    return lambda name="bill.txt", text="The bill.": project(
        "cases", "add", "last", "37", project.write(f"new/{name}", text)
    )


def test_new_files_review_that_case_alone_and_send_nothing_again(desk, project, add):
    desk.steps(
        {"id": "work", "agent": "clerk", "task": "On packet ${case.id}."},
        after=[{"id": "report", "agent": "clerk"}],
        outcome="steps.work.summary",
    )
    desk.run()
    desk.model.requests.clear()

    run = add()

    assert (run.code, [case["outcome"] for case in run["cases"]]) == (0, ["Nothing to do.", "Complete."])
    assert (desk.sent, {request.task for request in desk.model.requests}) == ([("37", "bill")], {"On packet 37."})
    assert '"tool": "office.send"' in desk.model.requests[0].messages[0].text
    assert run["steps"]["report"]["out_of_date"]
    case = project("cases", "show", "last", "37")
    assert (case["revision"], [revision["outcome"] for revision in case["earlier_revisions"]]) == (2, ["Asked."])


def test_adding_the_same_file_twice_changes_nothing_and_a_namesake_replaces_nothing(desk, project, add):
    desk.run()
    add()
    asked = len(desk.model.requests)

    assert (add().code, add("copy.txt").code, len(desk.model.requests)) == (0, 0, asked)
    add(text="Another bill.")

    case = project("cases", "show", "last", "37")
    assert (case["revision"], case["files"]) == (3, ["input/note.txt", "input/bill.txt", "input/bill (2).txt"])


def test_a_revision_voids_the_cases_stale_approval(desk, project, add):
    project.policy(ALLOW, ASK_FIRST)
    desk.run()
    [stale] = desk.pending
    desk.model.on("packet 37", "Complete.")

    assert add()["status"] == "completed"

    late = project("approvals", "approve", stale["id"])
    assert (desk.pending, late.code, "void" in late.err, desk.sent) == ([], 1, True, [])


def test_a_revision_asks_again_for_a_sign_off_of_the_whole_batch(desk, project, add):
    desk.steps(
        {"id": "work", "agent": "clerk", "task": "On packet ${case.id}."},
        after=[{"id": "sign", "approval": "leads", "task": "${steps.packets.output[1].steps.work.summary}"}],
    )
    desk.run()
    [stale] = desk.pending

    assert add().code == 3

    [fresh] = desk.pending
    assert (stale["task"], fresh["task"], project("approvals", "approve", stale["id"]).code) == (
        "Asked.",
        "Complete.",
        1,
    )


def test_a_revision_waits_for_an_unknown_effect(desk, project, add):
    desk.model.on("packet 37", call("office.send", document="lost"), "Done.")
    desk.run()

    assert (add().code, project("cases", "show", "last", "37")["revision"]) == (3, 1)
    project("effects", "resolve", project("effects", "list")[0]["id"], "--happened")

    case = project("cases", "show", "last", "37")
    assert (case["status"], case["revision"], len(desk.sent)) == ("completed", 2, 1)
