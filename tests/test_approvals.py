import pytest

from casework.testing import call
from support.desk import ALLOW, ASK_FIRST

pytestmark = pytest.mark.usefixtures("either_database")


@pytest.fixture
def gated(desk):
    desk.project.policy(ALLOW, ASK_FIRST)
    desk.model.on("clerk", call("office.send", document="bill"), "Asked.")
    return desk


def test_a_gated_call_starts_only_after_approval(gated, project):
    run = gated.run()
    assert (run.code, run["status"], gated.sent) == (3, "paused", []), run
    [approval] = gated.pending
    assert {key: approval[key] for key in ("run", "case", "tool", "args", "group")} == {
        "run": run["id"],
        "case": "37",
        "tool": "office.send",
        "args": {"packet": "37", "document": "bill"},
        "group": "leads",
    }

    assert project("approvals", "approve", approval["id"]).code == 0

    assert gated.sent == [("37", "bill")]
    assert project("runs", "show", run["id"])["status"] == "completed"
    assert gated.pending == []
